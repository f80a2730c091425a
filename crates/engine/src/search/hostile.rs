//! The few schedules that every check tries on a launch whose outcome could depend on one.

use ir::Op;
use machine::Plan;

use super::classifier::OutcomeClassifier;
use super::replayer::Replayer;
use crate::schedules::Choices;
use crate::schedules::{HoldPoints, Pattern, Policy, Priorities};
use checks::Findings;

/// What they may cost together: runs like the reference run, and instructions for a short one.
const RUNS: u64 = 2;
pub(super) const MIN_WORK: u64 = 1_000_000;
const MAX_SITES: usize = 12;
const SEEDS: u64 = 8;

/// Returns about how many points the launch has.
pub(super) fn attack(
    replayer: &mut Replayer,
    classifier: &mut OutcomeClassifier,
    findings: &mut Findings,
    min_work: u64,
) -> u32 {
    // The first few go straight for the instructions that can show a schedule, and are tried whatever they cost.
    let turns = Pattern { policy: Policy::Turns, places: HoldPoints::Sites };
    let mut first_pass = turns.begin();
    let trial = replayer.steer(&mut first_pass);
    let length = first_pass.points;
    let sites = first_pass.sites.len().min(MAX_SITES);
    classifier.sites = first_pass.sites;
    trial
        .iter()
        .for_each(|trial| classifier.classify(replayer, trial, Some(&Choices::Pattern(turns)), false, findings));

    let may_part = replayer.context().model.is_independent();
    if !may_part && !replayer.context().kernel().is_machine_code() {
        let flipped =
            replayer.run(Plan { fallthrough_first: !replayer.reference.job.fallthrough_first(), ..replayer.plan() });
        flipped.iter().for_each(|trial| classifier.classify(replayer, trial, None, false, findings));
    }
    let parting: &[Policy] =
        if replayer.has_run(Op::sees_convergence) { &[Policy::LowestAhead, Policy::HighestAhead] } else { &[] };
    // A pipeline goes wrong where one of its stages runs as far ahead as it can.
    let is_pipeline =
        replayer.has_run(|op| op.is_counted_barrier() || op.order().is_some_and(|order| order.on_mbarrier));
    let extremes: &[Policy] = if is_pipeline { &[Policy::Ascending, Policy::Descending] } else { &[] };
    let aimed = parting
        .iter()
        .chain(extremes)
        .chain(&[Policy::Reverse])
        .map(|&policy| Pattern { policy, places: HoldPoints::Sites });
    let general =
        [Policy::Split, Policy::SplitDown, Policy::Turns].map(|policy| Pattern { policy, places: HoldPoints::All });
    let at_each = |policies: &'static [Policy]| {
        (0..sites).flat_map(move |site| {
            policies.iter().map(move |&policy| Pattern { policy, places: HoldPoints::Site(site) })
        })
    };
    let patterns = aimed.chain(at_each(parting)).chain(at_each(&[Policy::Turns, Policy::Straggle])).chain(general);
    let patterns = patterns.map(|pattern| (Choices::Pattern(pattern), pattern.policy.parts_lanes()));
    let seeds = (0..SEEDS).map(|seed| (Choices::Priorities { seed, length }, Priorities::width(seed) < 32));

    // Shrinking has an allowance of its own, so only the trials count against this.
    let mut left = replayer.allowance(RUNS, min_work) - replayer.work;
    for (index, (choices, parts_lanes)) in patterns.chain(seeds).enumerate() {
        if classifier.has_error || classifier.is_sated(replayer) || left == 0 && index > parting.len() + extremes.len()
        {
            break;
        } else if may_part || !parts_lanes {
            let before = replayer.work;
            let trial = replayer.steer(&mut *choices.strategy());
            left = left.saturating_sub(replayer.work - before);
            trial.iter().for_each(|trial| classifier.classify(replayer, trial, Some(&choices), parts_lanes, findings));
        }
    }
    length
}
