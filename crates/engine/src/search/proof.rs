//! Looks for a schedule under which an error that has been found changes the result.
//!
//! For a race, the lanes of its first access are held back, so that the second overtakes it.

use machine::{Plan, first_lane};

use super::replayer::{Replayer, Trial};
use crate::schedules::Choices;
use crate::schedules::{HoldPoints, Pattern, Policy};
use checks::{Findings, Lead};

const RUNS: u64 = 4;
const MIN_WORK: u64 = 1_000_000;
const MAX_FINDINGS: usize = 8;
const MAX_LEADS: usize = 6;
/// Not every other outcome is one that the program's own check minds, so a few are kept.
const MAX_OUTCOMES: usize = 4;

pub(super) fn prove_all(replayer: &mut Replayer, leads: &[(usize, Lead)], findings: &mut Findings) {
    let mut ids: Vec<usize> = leads.iter().map(|(id, _)| *id).filter(|id| !findings.has_witness(*id)).collect();
    ids.sort();
    ids.dedup();
    for &id in ids.iter().take(MAX_FINDINGS) {
        let leads: Vec<Lead> = leads.iter().filter(|(own, _)| *own == id).map(|(_, lead)| *lead).collect();
        let own = leads.iter().take(MAX_LEADS).flat_map(|lead| steered(*lead));
        // With two errors in a launch, a schedule that aims at neither proves neither.
        let general =
            [Policy::Split, Policy::SplitDown, Policy::Reverse, Policy::Turns].into_iter().filter(|_| ids.len() == 1);
        prove(
            replayer,
            own.chain(general.map(|policy| Pattern { policy, places: HoldPoints::All })),
            (id, &leads),
            findings,
        );
    }
}

fn steered(lead: Lead) -> Vec<Pattern> {
    let at = |policy, lanes| Pattern { policy, places: HoldPoints::Lead(Lead { lanes, ..lead }) };
    match lead.warp {
        Some(_) if lead.lanes.is_power_of_two() => vec![at(Policy::Turns, lead.lanes)],
        Some(_) => vec![at(Policy::Turns, lead.lanes), at(Policy::Turns, 1 << first_lane(lead.lanes))],
        None => vec![at(Policy::LowestAhead, lead.lanes), at(Policy::HighestAhead, lead.lanes)],
    }
}

fn prove(
    replayer: &mut Replayer,
    patterns: impl Iterator<Item = Pattern>,
    (id, leads): (usize, &[Lead]),
    findings: &mut Findings,
) {
    // Another outcome proves this finding only if its own two accesses have changed places.
    let is_own = |trial: &Trial| {
        leads.iter().any(|lead| lead.overtaker.is_none_or(|first| trial.races.contains(&[first, lead.position])))
    };
    let allowance = replayer.allowance(RUNS, MIN_WORK);
    let mut outcomes = Vec::new();
    for pattern in patterns {
        let trial = replayer.steer(&mut pattern.begin());
        if let Some(trial) =
            trial.filter(|trial| trial.digest != 0 && is_own(trial) && !outcomes.contains(&trial.digest))
        {
            let maker = (pattern.places == HoldPoints::All).then_some(Choices::Pattern(pattern));
            let is_first = outcomes.is_empty();
            let witness = replayer.witness(&trial, maker.as_ref(), |shorter| {
                is_own(shorter) && (shorter.digest == trial.digest || is_first && shorter.digest != 0)
            });
            findings.prove(id, witness);
            outcomes.push(trial.digest);
        }
        if replayer.work > allowance || outcomes.len() == MAX_OUTCOMES {
            break;
        }
    }
    if outcomes.is_empty()
        && !replayer.context().model.is_independent()
        && !replayer.context().kernel().is_machine_code()
    {
        let flipped =
            replayer.run(Plan { fallthrough_first: !replayer.reference.job.fallthrough_first(), ..replayer.plan() });
        flipped
            .iter()
            .filter(|trial| trial.digest != 0 && is_own(trial))
            .for_each(|trial| findings.prove(id, replayer.as_it_is(trial, None)));
    }
}
