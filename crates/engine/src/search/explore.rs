//! A search in depth: many random schedules, or one of each class of equivalent ones. It lists every outcome.

use std::time::Instant;

use ir::Op;
use machine::Launch;
use report::{Exploration, Outcome};

use super::classifier::OutcomeClassifier;
use super::exhaustive::Exhaustive;
use super::replayer::{Replayer, Trial};
use crate::schedules::Choices;
use crate::schedules::Priorities;
use crate::settings::{Budget, Exploring};
use checks::Findings;

/// Only the schedules of the first few outcomes are shrunk, and only so many outcomes are listed.
const MAX_SHRUNK: usize = 16;
const MAX_OUTCOMES: usize = 10_000;
/// The machine lets this many warps overtake each other.
const MAX_WARPS: u64 = 128;

/// The search in depth of one launch.
pub(super) struct Explorer<'e, 'a> {
    pub replayer: &'e mut Replayer<'a>,
    pub classifier: &'e mut OutcomeClassifier,
    pub findings: &'e mut Findings,
    pub options: Exploring,
    /// When the process's time began to count.
    pub start: Instant,
}

impl Explorer<'_, '_> {
    /// `length` is about how many points the launch has; `None` if no schedule can matter.
    pub fn explore(&mut self, length: Option<u32>) -> Exploration {
        let replayer = &*self.replayer;
        let (shard, shard_count) = self.options.shard;
        let usual = Trial {
            switches: Vec::new(),
            fallthrough_first: replayer.reference.job.fallthrough_first(),
            digest: 0,
            difference: None,
            errors: Vec::new(),
            races: Vec::new(),
            fault: None,
        };
        let mut exploration = Exploration {
            kernel: replayer.context().kernel_name(),
            launch: replayer.reference.job.ticket.name.to_string(),
            schedules: 0,
            exhaustive: self.options.exhaustive || length.is_none(),
            bound: None,
            shards: vec![shard],
            shard_count,
            outcomes: vec![Outcome {
                digest: digest(&usual),
                schedule: replayer.as_it_is(&usual, None).schedule,
                difference: None,
                count: 0,
            }],
        };
        match length {
            None if shard == 1 => self.count(&mut exploration, &usual, None, false),
            None => {}
            Some(_) if self.options.exhaustive => exploration.bound = self.try_all(&mut exploration),
            Some(length) => exploration.bound = Some(self.sample(&mut exploration, length)),
        }
        exploration
    }

    /// Returns the bound that stopped it.
    fn sample(&mut self, exploration: &mut Exploration, length: u32) -> String {
        let (shard, shard_count) = self.options.shard;
        for index in (u64::from(shard) - 1..).step_by(shard_count as usize) {
            if let Some(bound) = self.bound(index, exploration) {
                return bound;
            }
            let seed = self.options.seed.wrapping_shl(32).wrapping_add(index);
            let choices = Choices::Priorities { seed, length };
            if let Some(trial) = self.replayer.steer(&mut *choices.strategy()) {
                self.count(exploration, &trial, Some(&choices), Priorities::width(seed) < 32);
            }
        }
        unreachable!("every budget ends")
    }

    /// Returns the bound that stopped it, if one did.
    fn try_all(&mut self, exploration: &mut Exploration) -> Option<String> {
        let context = self.replayer.context();
        if warps(context.launch) > MAX_WARPS {
            return Some(format!("the limit of {MAX_WARPS} warps in a launch"));
        }
        let mut search = Exhaustive::new(context.launch, self.options.shard);
        for run in 0.. {
            if let Some(bound) = self.bound(run, exploration) {
                return Some(bound);
            }
            match self.replayer.steer(&mut search) {
                Some(trial) if search.is_ours() => self.count(exploration, &trial, None, true),
                None if !search.gave_up() => {
                    return Some("a run that took too long, or came to something that is not modelled".into());
                }
                _ => {}
            }
            if !search.next_run() {
                break;
            }
        }
        let is_unenumerated = |op: &Op| {
            op.sees_convergence() || matches!(op, Op::Clock(_) | Op::Barrier(ir::Barrier { count: Some(_), .. }))
        };
        self.replayer
            .has_run(is_unenumerated)
            .then(|| "what it does not vary: active masks, clocks, and who meets at a counted barrier".into())
    }

    fn bound(&self, runs: u64, exploration: &Exploration) -> Option<String> {
        match self.options.budget {
            _ if exploration.outcomes.len() == MAX_OUTCOMES => Some(format!("the limit of {MAX_OUTCOMES} outcomes")),
            Budget::Schedules(most) => (runs >= most).then(|| format!("the budget of {most} runs")),
            Budget::Time(most) => {
                (self.start.elapsed() >= most).then(|| format!("the budget of {} seconds", most.as_secs()))
            }
        }
    }

    fn count(&mut self, exploration: &mut Exploration, trial: &Trial, maker: Option<&Choices>, parts_lanes: bool) {
        exploration.schedules += 1;
        self.classifier.classify(self.replayer, trial, maker, parts_lanes, self.findings);
        let outcomes = &mut exploration.outcomes;
        let digest = digest(trial);
        if let Some(known) = outcomes.iter_mut().find(|known| known.digest == digest) {
            return known.count += 1;
        }
        let witness = match outcomes.len() < MAX_SHRUNK {
            true => self.replayer.witness(trial, maker, |shorter| shorter.digest == trial.digest),
            false => self.replayer.as_it_is(trial, maker),
        };
        outcomes.push(Outcome { digest, schedule: witness.schedule, difference: witness.difference, count: 1 });
    }
}

fn digest(trial: &Trial) -> String {
    format!("{:016x}", trial.digest)
}

fn warps(launch: &Launch) -> u64 {
    launch.blocks().saturating_mul(launch.warps_per_block().into())
}
