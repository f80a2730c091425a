//! Other schedules, where they can matter.
//!
//! A launch with no race has one outcome unless it runs a strong access, sees which lanes are together, counts arrivals
//! at a barrier or reads the clock. Only such a launch, or one with a race, is run again in the `replayer`: to `proof` an
//! error, under `hostile` schedules, to `explore` it, or to find a `parting` from another model.
//!
//! These are interleavings. No run reorders one thread's accesses, as weak memory may; the race check covers that.

mod classifier;
mod exhaustive;
mod explore;
mod hostile;
pub(crate) mod parting;
mod proof;
mod replayer;

mod witness;

use std::time::Instant;

use classifier::OutcomeClassifier;
use explore::Explorer;
use ir::AtomicOperation::{Add, And, Max, Min, Or, Xor};
use ir::{Kernel, Op};
use machine::Memory;
pub(crate) use replayer::{ReferenceRun, Replayer, Trial};
use report::{Event, short};
use rustc_hash::FxHashMap;

use crate::schedules::{LaunchName, is_site};
use crate::settings::Search;
use checks::GlobalTaint;
use checks::{Findings, Summary};

/// How many launches are searched: of one kernel and shape, and of one kernel.
const HOSTILE_LAUNCHES: (u64, u32) = (2, 6);
const EXPLORED_LAUNCHES: (u64, u32) = (16, 64);

/// Decides which launches get other schedules.
pub(crate) struct Searcher {
    search: Search,
    start: Instant,
    launches: u64,
    /// By mangled name, how many of a kernel's launches have been searched.
    searched: FxHashMap<String, u32>,
    /// By fingerprint, how many launches a filter has left out.
    passed_over: FxHashMap<u32, u64>,
}

impl Searcher {
    pub fn new(search: Search) -> Searcher {
        Searcher {
            search,
            start: Instant::now(),
            launches: 0,
            searched: FxHashMap::default(),
            passed_over: FxHashMap::default(),
        }
    }

    /// Whether the launch must run for its sake, even if it only repeats another.
    pub fn needs_every_launch(&self) -> bool {
        matches!(self.search, Search::Contrast(_))
    }

    pub fn search(
        &mut self,
        reference: ReferenceRun,
        first: &Summary,
        memory: &mut Memory,
        taint: &mut GlobalTaint,
        findings: &mut Findings,
    ) {
        self.launches += 1;
        let leads = &first.leads;
        let context = reference.job.context;
        if matches!(self.search, Search::None) || reference.outcome.end.is_err() {
            return;
        } else if context.kernel().uses_heap() {
            return findings.send(Event::LeftOut(format!(
                "other schedules of `{}`, which uses the heap",
                short(&context.kernel_name())
            )));
        } else if let Search::Contrast(others) = &mut self.search {
            let replayer = &mut Replayer::new(reference, memory, taint);
            let mut part = |(run, other): &(usize, _)| parting::find(replayer, *run, other, self.launches);
            return others.retain(|other| part(other).map(|parting| findings.send(Event::Parted(parting))).is_none());
        } else if !matches!(reference.outcome.end, Ok(None)) {
            return;
        }

        let exploring = if let Search::Explore(options) = self.search { Some(options) } else { None };
        let mut classifier = OutcomeClassifier::new(first.has_error);
        let is_sensitive = first.has_race
            || reference.has_run(can_show_schedule) && (exploring.is_some() || !only_tallies(&reference));
        let is_wanted = (exploring.is_some() || is_sensitive && !classifier.has_error)
            && self.admits(context.kernel(), reference.job.name);
        if exploring.is_some() && !is_wanted {
            findings.send(Event::LeftOut(format!(
                "other schedules of the later launches of `{}`",
                short(&context.kernel_name())
            )));
        }
        if leads.is_empty() && !is_wanted {
            return;
        }
        let replayer = &mut Replayer::new(reference, memory, taint);
        proof::prove_all(replayer, leads, findings);
        let length = (is_wanted && is_sensitive).then(|| hostile::attack(replayer, &mut classifier, findings));
        if let Some(options) = exploring.filter(|_| is_wanted) {
            let exploration = Explorer { replayer, classifier: &mut classifier, findings, options, start: self.start }
                .explore(length);
            findings.send(Event::Explored(exploration));
        }
    }

    pub fn pass_over(&mut self, name: LaunchName) {
        *self.passed_over.entry(name.fingerprint).or_default() += 1;
    }

    fn admits(&mut self, kernel: &Kernel, name: LaunchName) -> bool {
        let (of_shape, of_kernel) =
            if matches!(self.search, Search::Explore(_)) { EXPLORED_LAUNCHES } else { HOSTILE_LAUNCHES };
        name.ordinal <= of_shape + self.passed_over.get(&name.fingerprint).unwrap_or(&0) && {
            let searched = self.searched.entry(kernel.name.clone()).or_default();
            *searched += 1;
            *searched <= of_kernel
        }
    }
}

/// Whether all that could show a schedule is one commutative operation on integers, whose results nobody reads.
fn only_tallies(reference: &ReferenceRun) -> bool {
    let tally = |op: &Op| match op {
        Op::Atomic(atomic) if atomic.result.is_none() && !atomic.ty.is_float() => Some((atomic.operation, atomic.ty)),
        _ => None,
    };
    let first = reference.job.context.kernel().code.iter().find_map(|instruction| tally(&instruction.op));
    matches!(first, Some((Add | Min | Max | And | Or | Xor, _)))
        && !reference.has_run(|op| can_show_schedule(op) && tally(op) != first)
}

fn can_show_schedule(op: &Op) -> bool {
    is_site(op) || matches!(op, Op::Clock(_) | Op::Barrier(ir::Barrier { count: Some(_), .. }))
}
