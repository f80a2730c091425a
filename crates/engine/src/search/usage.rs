//! Decides the races in which one side only reads, by replays that follow the values read.
//!
//! A value made of two taints keeps only one origin. So a read is cleared only by a replay in which no other was used.

use std::sync::Arc;

use checks::{AllChecks, Findings, Following, GlobalTaint, LaunchContext, RacyReads, Usage};
use machine::{Model, Plan, Position, Strategy};
use rustc_hash::FxHashMap;

use super::replayer::Replayer;
use crate::run::never_pauses;

/// What no replay has cleared by then is an error.
const MAX_REPLAYS: u32 = 12;
/// A read that was dropped in so many batches of its showings is taken to be dropped in the rest.
const MAX_BATCHES: u32 = 3;

impl Replayer<'_> {
    /// The model, the order of branches and the strategy repeat the run that `findings` has the suspects of.
    pub(crate) fn settle(
        &mut self,
        findings: &mut Findings,
        (model, fallthrough_first): (Model, bool),
        strategy: impl Fn() -> Option<Box<dyn Strategy>>,
    ) {
        let mut reads = std::mem::take(&mut findings.suspects.reads);
        let mut known = reads.clone();
        let mut batches = 1;
        findings.settle(|_| None);
        for _ in 0..MAX_REPLAYS {
            let readers = findings.suspects.readers();
            if readers.is_empty() {
                return;
            }
            let mut strategy = strategy();
            let plan = Plan {
                model,
                fallthrough_first,
                strategy: strategy.as_deref_mut().map(|it| it as &mut dyn Strategy),
                ..self.plan()
            };
            let mut seen = Findings::new(Arc::new(drop));
            seen.suspects.known = known;
            let (usages, has_ended) = self.follow(plan, Following::new(&reads, &readers), &mut seen);
            known = std::mem::take(&mut seen.suspects.known);

            let is_error = |read| usages.get(&read).is_some_and(|usage| *usage >= readers[&read]);
            let more: RacyReads = std::mem::take(&mut seen.suspects.reads);
            if usages.keys().any(|read| is_error(*read)) {
                findings.settle(|read| is_error(read).then(|| usages[&read]));
            } else if !has_ended {
                return;
            } else if usages.values().any(|usage| *usage == Usage::Steers) {
                findings.settle(|read| usages.get(&read).copied().filter(|usage| *usage == Usage::Steers));
            } else if more.is_empty() || batches == MAX_BATCHES {
                findings.settle(|read| usages.get(&read).copied());
            } else {
                known.extend(&more);
                reads = more;
                batches += 1;
            }
        }
    }

    /// Also says whether the replay ran to its end.
    fn follow(
        &mut self,
        plan: Plan,
        following: Following,
        findings: &mut Findings,
    ) -> (FxHashMap<Position, Usage>, bool) {
        let job = self.job();
        let context = LaunchContext { model: plan.model, ..job.context };
        let mut taint = GlobalTaint::default();
        for allocation in self.reference.outcome.touched.iter().filter_map(|id| self.memory.get(*id)) {
            taint.define(allocation, 0..allocation.size as usize);
        }
        let checks = AllChecks::new(context, self.memory, findings, &mut taint).following(following);
        let execution = job.run_with(checks, plan, self.memory, &mut never_pauses);
        execution.undo.expect("a checked run can be undone").swap(self.memory, &mut taint);
        self.work += execution.outcome.warp_instructions;
        (execution.usages, matches!(execution.outcome.end, Ok(None)))
    }
}
