//! Races between warps, from the accesses of probes on one sample. They decide how wide a sync has to be.

use std::collections::BTreeMap;
use std::rc::Rc;

use ir::{Kernel, Op};
use machine::lanes;
use report::RaceScope;
use rustc_hash::FxHashSet;

use super::candidate::{Candidate, Key, Rule};
use super::conflict::{Access, Conflict};
use super::probe::Trace;
use super::provenance::Provenance;

/// Whether a kernel has a barrier or a launch bound, which only a block of several warps would need.
pub fn are_expected(kernel: &Kernel) -> bool {
    kernel.max_threads.is_some_and(|threads| threads > 32)
        || kernel.code.iter().any(|it| matches!(it.op, Op::Barrier(_)))
}

/// Whether the last warp stores to shared memory that the first leaves alone.
pub fn have_own_shared_memory(traces: &[Trace]) -> bool {
    let stored = |trace: &Trace| {
        let stores = trace.accesses().filter(|access| access.is_shared && access.kind.writes());
        FxHashSet::from_iter(stores.flat_map(|it| lanes(it.footprint.lanes).map(|lane| it.footprint.addresses[lane])))
    };
    matches!(traces, [first, .., last] if !stored(last).is_subset(&stored(first)))
}

/// The races among warps of one block, as far as they pass the same barriers.
pub fn within_block(traces: &[Trace]) -> Vec<Candidate> {
    let mut found = BTreeMap::new();
    for (index, one) in traces.iter().enumerate() {
        // Warps that are far apart meet as the first and the last do.
        let others = traces.iter().enumerate().skip(index + 1);
        for (_, other) in others.filter(|(far, _)| index == 0 || *far == index + 1) {
            let shared = one.stops.iter().zip(&other.stops).take_while(|(a, b)| a.position() == b.position()).count();
            for (ours, theirs) in one.intervals.iter().zip(&other.intervals).take(shared + 1) {
                add_all(&mut found, (one, ours.iter().map(Rc::as_ref)), (other, theirs.iter().map(Rc::as_ref)));
            }
        }
    }
    unless_meant_for_one(found)
}

/// The races between a warp of one block and a warp of another, which no barrier orders.
pub fn between_blocks(one: &Trace, other: &Trace) -> Vec<Candidate> {
    let global = |trace| Trace::accesses(trace).filter(|access| !access.is_shared);
    let mut found = BTreeMap::new();
    add_all(&mut found, (one, global(one)), (other, global(other)));
    unless_meant_for_one(found).into_iter().map(|it| Candidate { scope: RaceScope::Grid, ..it }).collect()
}

/// Tries each pair of accesses in which at least one writes.
fn add_all<'t>(
    found: &mut BTreeMap<Key, Candidate>,
    (one, ours): (&Trace, impl Iterator<Item = &'t Access>),
    (other, theirs): (&Trace, impl Iterator<Item = &'t Access>),
) {
    let theirs = Vec::from_iter(theirs);
    let their_writes = Vec::from_iter(theirs.iter().copied().filter(|access| access.kind.writes()));
    for first in ours {
        let seconds = if first.kind.writes() { &theirs } else { &their_writes };
        seconds.iter().for_each(|second| add(found, (one, first), (other, second)));
    }
}

/// Warps run in any order, so the sides are put in the order of the code.
fn add(found: &mut BTreeMap<Key, Candidate>, one: (&Trace, &Access), other: (&Trace, &Access)) {
    let [first, second] = if one.1.at <= other.1.at { [one, other] } else { [other, one] };
    let reader = if first.1.kind.writes() { second.0 } else { first.0 };
    let candidate = Conflict::between(first.1, second.1, |_, _| true).and_then(|it| it.resolve(&reader.slice));
    candidate.into_iter().for_each(|candidate| _ = found.entry(candidate.key()).or_insert(candidate));
}

/// Code in which all warps store their own values to the same places is meant for a launch that has only one.
fn unless_meant_for_one(found: BTreeMap<Key, Candidate>) -> Vec<Candidate> {
    let overwrites = |it: &Candidate| it.rule == Rule::Overwrite && !it.addresses.has(Provenance::LOADED);
    if found.values().any(overwrites) { Vec::new() } else { found.into_values().collect() }
}
