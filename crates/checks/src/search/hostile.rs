//! The few schedules that every check tries on a launch whose outcome could depend on one.

use ir::Op;
use machine::Plan;

use super::judge::Judge;
use super::lab::Lab;
use super::strategies::{Habit, Pattern, Places, Priorities};
use super::token::Choices;
use crate::findings::Findings;

/// What they may cost together: runs like the baseline, and instructions for a short one.
const RUNS: u64 = 2;
const LEAST_WORK: u64 = 1_000_000;
const MOST_SITES: usize = 12;
const SEEDS: u64 = 8;

/// Returns about how many points the launch has.
pub(super) fn attack(lab: &mut Lab, judge: &mut Judge, findings: &mut Findings) -> u32 {
    // The first few go straight for the instructions that can show a schedule, and are tried whatever they cost.
    let turns = Pattern { habit: Habit::Turns, places: Places::Sites };
    let mut survey = turns.begin();
    let trial = lab.steer(&mut survey);
    let (length, sites) = (survey.points, survey.sites.len().min(MOST_SITES));
    judge.sites = survey.sites;
    trial.iter().for_each(|trial| judge.hear(lab, trial, Some(&Choices::Pattern(turns)), false, findings));

    let may_part = lab.scene().model.is_independent();
    if !may_part && !lab.scene().kernel().is_machine_code() {
        let flipped = lab.run(Plan { fallthrough_first: !lab.baseline.fallthrough_first, ..lab.plan() });
        flipped.iter().for_each(|trial| judge.hear(lab, trial, None, false, findings));
    }
    let parting: &[Habit] =
        if lab.has_run(Op::sees_convergence) { &[Habit::LowestAhead, Habit::HighestAhead] } else { &[] };
    let aimed = parting.iter().chain(&[Habit::Reverse]).map(|&habit| Pattern { habit, places: Places::Sites });
    let general = [Habit::Split, Habit::SplitDown, Habit::Turns].map(|habit| Pattern { habit, places: Places::All });
    let at_each = |habits: &'static [Habit]| {
        (0..sites).flat_map(move |site| habits.iter().map(move |&habit| Pattern { habit, places: Places::Site(site) }))
    };
    let patterns = aimed.chain(at_each(parting)).chain(at_each(&[Habit::Turns, Habit::Straggle])).chain(general);
    let patterns = patterns.map(|pattern| (Choices::Pattern(pattern), pattern.habit.parts_lanes()));
    let seeds = (0..SEEDS).map(|seed| (Choices::Priorities { seed, length }, Priorities::width(seed) < 32));

    // Shrinking has an allowance of its own, so only the trials count against this.
    let mut left = lab.allowance(RUNS, LEAST_WORK) - lab.work;
    for (index, (choices, parts_lanes)) in patterns.chain(seeds).enumerate() {
        if judge.has_error || left == 0 && index > parting.len() {
            break;
        } else if may_part || !parts_lanes {
            let before = lab.work;
            let trial = lab.steer(&mut *choices.strategy());
            left = left.saturating_sub(lab.work - before);
            trial.iter().for_each(|trial| judge.hear(lab, trial, Some(&choices), parts_lanes, findings));
        }
    }
    length
}
