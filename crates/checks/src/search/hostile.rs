//! The few schedules that every check tries on a launch whose outcome could depend on one.

use ir::Op;
use machine::Plan;

use super::judge::Judge;
use super::lab::Lab;
use super::strategies::{Habit, Pattern, Places, Priorities};
use super::token::Choices;
use crate::findings::Findings;

/// What they may cost together: runs like the baseline, and instructions for a short one.
const RUNS: u64 = 3;
const LEAST_WORK: u64 = 1_000_000;
const MOST_SITES: usize = 12;
const SEEDS: u64 = 8;

/// Returns about how many points the launch has.
pub(super) fn attack(lab: &mut Lab, judge: &mut Judge, findings: &mut Findings) -> u32 {
    // Shrinking has an allowance of its own, so only the trials count against this.
    let mut left = lab.allowance(RUNS, LEAST_WORK) - lab.work;
    let turns = Pattern { habit: Habit::Turns, places: Places::All };
    let mut survey = turns.begin();
    let trial = lab.steer(&mut survey);
    judge.sites = survey.sites;
    let length = trial.as_ref().map_or(0, |trial| trial.switches.len() as u32);
    trial.iter().for_each(|trial| judge.hear(lab, trial, Some(&Choices::Pattern(turns)), false, findings));

    let may_part = lab.scene().model.is_independent();
    if !may_part && !lab.scene().kernel().is_machine_code() {
        let flipped = lab.run(Plan { fallthrough_first: !lab.baseline.fallthrough_first, ..lab.plan() });
        flipped.iter().for_each(|trial| judge.hear(lab, trial, None, false, findings));
    }
    let general = [Habit::Split, Habit::Reverse, Habit::SplitDown].map(|habit| Pattern { habit, places: Places::All });
    let at_sites = |habits: &'static [Habit]| {
        (0..judge.sites.len().min(MOST_SITES))
            .flat_map(move |site| habits.iter().map(move |&habit| Pattern { habit, places: Places::Site(site) }))
    };
    let parting: &[Habit] =
        if lab.has_run(Op::sees_convergence) { &[Habit::LowestAhead, Habit::HighestAhead] } else { &[] };
    let patterns = general.into_iter().chain(at_sites(parting)).chain(at_sites(&[Habit::Turns, Habit::Straggle]));
    let patterns = patterns.map(|pattern| (Choices::Pattern(pattern), pattern.habit.parts_lanes()));
    let seeds = (0..SEEDS).map(|seed| (Choices::Priorities { seed, length }, Priorities::width(seed) < 32));

    for (choices, parts_lanes) in
        patterns.chain(seeds).filter(|(_, parts_lanes)| may_part || !parts_lanes).collect::<Vec<_>>()
    {
        if judge.has_error || left == 0 {
            break;
        }
        let before = lab.work;
        let trial = lab.steer(&mut *choices.strategy());
        left = left.saturating_sub(lab.work - before);
        trial.iter().for_each(|trial| judge.hear(lab, trial, Some(&choices), parts_lanes, findings));
    }
    length
}
