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
mod sample;
mod selection;
mod usage;
mod witness;

use std::time::Instant;

use classifier::OutcomeClassifier;
use explore::Explorer;
use ir::AtomicOperation::{Add, And, Max, Min, Or, Xor};
use ir::Op;
use machine::Memory;
pub(crate) use replayer::{ReferenceRun, Replayer, Trial};
use report::{Event, short};
use selection::Selection;

use crate::schedules::is_site;
use crate::settings::Search;
use checks::GlobalTaint;
use checks::{Findings, Summary};

/// Decides which launches get other schedules.
pub(crate) struct Searcher {
    search: Search,
    start: Instant,
    launches: u64,
    pub selection: Selection,
}

impl Searcher {
    pub fn new(search: Search) -> Searcher {
        Searcher { search, start: Instant::now(), launches: 0, selection: Selection::default() }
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
        } else if let Search::Contrast(others) = &mut self.search {
            let replayer = &mut Replayer::new(reference, memory, taint);
            let mut part = |(run, other): &(usize, _)| parting::find(replayer, *run, other, self.launches);
            return others.retain(|other| part(other).map(|parting| findings.send(Event::Parted(parting))).is_none());
        } else if !matches!(reference.outcome.end, Ok(None)) {
            return;
        }

        let exploring = if let Search::Explore(options) = self.search { Some(options) } else { None };
        let mut classifier = OutcomeClassifier::new(first);
        let is_sensitive = first.has_race
            || reference.has_run(can_show_schedule) && (exploring.is_some() || !only_tallies(&reference));
        let is_wanted = (exploring.is_some() || is_sensitive && !classifier.has_error)
            && self.selection.admits(&reference, exploring.is_some());
        if is_sensitive && !classifier.has_error {
            findings.send(Event::CanShowSchedule { is_searched: is_wanted });
        }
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
        replayer.settles = !classifier.has_error;
        let before = replayer.work;
        let is_settled = is_wanted && is_sensitive && exploring.is_none() && sample::attack(replayer, findings);
        let length = (is_wanted && is_sensitive && !is_settled)
            .then(|| hostile::attack(replayer, &mut classifier, findings, hostile::MIN_WORK));
        self.selection.charge(context.executable.id, replayer.work - before);
        if let Some(options) = exploring.filter(|_| is_wanted) {
            let exploration = Explorer { replayer, classifier: &mut classifier, findings, options, start: self.start }
                .explore(length);
            findings.send(Event::Explored(exploration));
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
    is_site(op) || matches!(op, Op::Clock(_))
}
