//! Looks for a schedule under which an error that has been found changes the result.
//!
//! For a race, the lanes of its first access are held back, so that the second overtakes it.

use machine::{Plan, first_lane};

use super::lab::Lab;
use super::strategies::{Habit, Pattern, Places};
use super::token::Choices;
use crate::findings::{Findings, Lead};

const RUNS: u64 = 4;
const LEAST_WORK: u64 = 1_000_000;
const MOST_FINDINGS: usize = 8;
const MOST_LEADS: usize = 6;
/// Not every other outcome is one that the program's own check minds, so a few are kept.
const MOST_OUTCOMES: usize = 4;

pub(super) fn prove_all(lab: &mut Lab, leads: &[(usize, Lead)], findings: &mut Findings) {
    let mut ids: Vec<usize> = leads.iter().map(|(id, _)| *id).filter(|id| !findings.has_witness(*id)).collect();
    ids.sort();
    ids.dedup();
    for &id in ids.iter().take(MOST_FINDINGS) {
        let own = leads.iter().filter(|(own, _)| *own == id).take(MOST_LEADS).flat_map(|(_, lead)| steered(*lead));
        // With two errors in a launch, a schedule that aims at neither proves neither.
        let general =
            [Habit::Split, Habit::SplitDown, Habit::Reverse, Habit::Turns].into_iter().filter(|_| ids.len() == 1);
        prove(lab, own.chain(general.map(|habit| Pattern { habit, places: Places::All })), id, findings);
    }
}

fn steered(lead: Lead) -> Vec<Pattern> {
    let at = |habit, lanes| Pattern { habit, places: Places::Lead(Lead { lanes, ..lead }) };
    match lead.warp {
        Some(_) if lead.lanes.is_power_of_two() => vec![at(Habit::Turns, lead.lanes)],
        Some(_) => vec![at(Habit::Turns, lead.lanes), at(Habit::Turns, 1 << first_lane(lead.lanes))],
        None => vec![at(Habit::LowestAhead, lead.lanes), at(Habit::HighestAhead, lead.lanes)],
    }
}

fn prove(lab: &mut Lab, patterns: impl Iterator<Item = Pattern>, id: usize, findings: &mut Findings) {
    let (allowance, mut outcomes) = (lab.allowance(RUNS, LEAST_WORK), Vec::new());
    for pattern in patterns {
        let trial = lab.steer(&mut pattern.begin());
        if let Some(trial) = trial.filter(|trial| trial.digest != 0 && !outcomes.contains(&trial.digest)) {
            let maker = (pattern.places == Places::All).then_some(Choices::Pattern(pattern));
            let is_first = outcomes.is_empty();
            let witness = lab.witness(&trial, maker.as_ref(), |shorter| {
                shorter.digest == trial.digest || is_first && shorter.digest != 0
            });
            findings.prove(id, witness);
            outcomes.push(trial.digest);
        }
        if lab.work > allowance || outcomes.len() == MOST_OUTCOMES {
            break;
        }
    }
    if outcomes.is_empty() && !lab.scene().model.is_independent() && !lab.scene().kernel().is_machine_code() {
        let flipped = lab.run(Plan { fallthrough_first: !lab.baseline.fallthrough_first, ..lab.plan() });
        flipped
            .iter()
            .filter(|trial| trial.digest != 0)
            .for_each(|trial| findings.prove(id, lab.as_it_is(trial, None)));
    }
}
