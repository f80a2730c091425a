//! The accesses that later work may yet race with.

use std::hash::Hash;
use std::sync::Arc;

use machine::Position;
use rustc_hash::FxHashMap;

use super::{Access, Bytes, Clock, Hazard, Manner, Stamp};

/// A history this small is not worth compacting. A record weighs one, and one more for so many runs of bytes.
const MIN_WEIGHT: usize = 256;
const RUNS_PER_WEIGHT: usize = 256;

/// Whoever made some accesses.
pub(crate) trait Actor {
    /// Actors with the same key are told apart in no report.
    type Key: Eq + Hash;

    fn key(&self) -> Self::Key;
}

struct Record<A> {
    epoch: u64,
    access: Access,
    actor: Arc<A>,
    /// For what may be a flag, all that it hands over.
    released: Option<Clock>,
}

/// The records of one allocation: by chain, and in each by ascending epoch.
type Records<A> = Vec<(usize, Vec<Record<A>>)>;

/// Accesses, by the address of their allocation.
pub(crate) struct History<A> {
    allocations: FxHashMap<u64, Records<A>>,
    /// The work whose flags were read and handed nothing over: for each chain, the last.
    bare_flags: Clock,
    weight: usize,
    weight_when_compacted: usize,
}

/// One of the two accesses of a conflict.
pub(crate) struct Side<A> {
    pub actor: Arc<A>,
    pub stamp: Stamp,
    pub manner: Manner,
    pub position: Option<Position>,
}

/// Two accesses that share bytes, and that something is wrong with.
pub(crate) struct Conflict<A> {
    pub hazard: Hazard,
    /// In the order in which they ran.
    pub sides: [Side<A>; 2],
    pub base: u64,
    pub bytes: Bytes,
}

impl<A> Default for History<A> {
    fn default() -> History<A> {
        History { allocations: FxHashMap::default(), bare_flags: Clock::default(), weight: 0, weight_when_compacted: 0 }
    }
}

fn weight(access: &Access) -> usize {
    1 + access.bytes.runs().len() / RUNS_PER_WEIGHT
}

impl<A: Actor> History<A> {
    /// Holds one step's accesses against those that `clock` does not cover, and adds to `clock` what its flags hand over.
    /// Of each chain it gives only the last conflict of each hazard, since a wait for that one mends the rest.
    pub fn check(&mut self, actor: &Arc<A>, stamp: Stamp, clock: &mut Clock, accesses: &[Access]) -> Vec<Conflict<A>> {
        let unfenced = self.follow_flags(clock, accesses);
        let mut conflicts: Vec<Conflict<A>> = Vec::new();
        for access in accesses {
            for (earlier, record) in self.unordered(access.base, clock) {
                let hazard = match record.access.manner.hazard(access.manner) {
                    None => continue,
                    Some(Hazard::Race) if unfenced.covers(earlier) => Hazard::NoAcquireFence,
                    Some(_) if unfenced.covers(earlier) => continue,
                    Some(Hazard::Race) if self.bare_flags.covers(earlier) => Hazard::NoReleaseFence,
                    Some(hazard) => hazard,
                };
                let is_alike =
                    |known: &Conflict<A>| known.hazard == hazard && known.sides[0].stamp.chain == earlier.chain;
                let is_mended = |known: &Conflict<A>| is_alike(known) && known.sides[0].stamp.epoch >= earlier.epoch;
                if conflicts.iter().any(is_mended) || !record.access.bytes.overlaps(&access.bytes) {
                    continue;
                }
                let bytes = record.access.shared_with(access);
                if bytes.runs().is_empty() {
                    continue;
                }
                conflicts.retain(|known| !is_alike(known));
                let side = |actor: &Arc<A>, stamp, access: &Access| Side {
                    actor: actor.clone(),
                    stamp,
                    manner: access.manner,
                    position: access.position,
                };
                conflicts.push(Conflict {
                    hazard,
                    sides: [side(&record.actor, earlier, &record.access), side(actor, stamp, access)],
                    base: access.base,
                    bytes,
                });
            }
        }
        clock.join(&unfenced);
        conflicts
    }

    /// Adds to `clock` what the flags that `accesses` read hand over. Returns what they would, had their reader a fence.
    pub fn follow_flags(&mut self, clock: &mut Clock, accesses: &[Access]) -> Clock {
        let mut acquired = Clock::default();
        let mut unfenced = Clock::default();
        let mut bare = Clock::default();
        for access in accesses.iter().filter(|access| access.manner.may_read_flag()) {
            for (stamp, record) in self.unordered(access.base, clock) {
                let flag = record.access.manner;
                if !access.manner.reads_flag_of(flag) || !record.access.bytes.overlaps(&access.bytes) {
                    continue;
                }
                match record.released.as_ref().filter(|_| flag.releases_to(access.manner.strength)) {
                    Some(released) if access.manner.acquires_from(flag) => acquired.join(released),
                    Some(released) => unfenced.join(released),
                    None => bare.include(stamp),
                }
            }
        }
        clock.join(&acquired);
        self.bare_flags.join(&bare);
        unfenced
    }

    pub fn record(&mut self, actor: &Arc<A>, stamp: Stamp, clock: &Clock, accesses: Vec<Access>) {
        for access in accesses {
            // Most allocations get one record, and there may be millions of them.
            let chains = self.allocations.entry(access.base).or_insert_with(|| Vec::with_capacity(1));
            let index = chains.iter().position(|(chain, _)| *chain == stamp.chain).unwrap_or_else(|| {
                chains.push((stamp.chain, Vec::with_capacity(1)));
                chains.len() - 1
            });
            let released = access.manner.may_release().then(|| clock.clone());
            let records = &mut chains[index].1;
            // A loop of launches repeats its accesses, and the latest stands for them all.
            let is_repeated = |last: &Record<A>| last.access == access && last.actor.key() == actor.key();
            if records.last().is_some_and(is_repeated) {
                records.pop();
            } else {
                self.weight += weight(&access);
            }
            records.push(Record { epoch: stamp.epoch, access, actor: actor.clone(), released });
        }
    }

    pub fn forget(&mut self, base: u64) {
        self.allocations.remove(&base);
    }

    /// The accesses to one allocation that `clock` does not cover.
    pub fn in_flight(&self, base: u64, clock: &Clock) -> impl Iterator<Item = (&Arc<A>, &Access)> {
        self.unordered(base, clock).map(|(_, record)| (&record.actor, &record.access))
    }

    /// In each chain, the latest first.
    fn unordered(&self, base: u64, clock: &Clock) -> impl Iterator<Item = (Stamp, &Record<A>)> {
        self.allocations.get(&base).into_iter().flatten().flat_map(|(chain, records)| {
            let stamped = records.iter().rev().map(|record| (Stamp { chain: *chain, epoch: record.epoch }, record));
            stamped.take_while(|(stamp, _)| !clock.covers(*stamp))
        })
    }

    pub fn has_grown(&self) -> bool {
        self.weight > MIN_WEIGHT.max(2 * self.weight_when_compacted)
    }

    /// Drops what can show no new race, so that the history grows with the bytes touched and not with the work done.
    /// All future work is ordered after `floor`, and its clock is made of `live` ones and of epochs that are yet to come.
    pub fn compact<'a>(&mut self, floor: &Clock, live: impl Iterator<Item = &'a Clock>) {
        let mut cuts: Vec<Vec<u64>> = Vec::new();
        let mut cut_at = |clock: &Clock| {
            for stamp in clock.stamps().rev() {
                cuts.resize(cuts.len().max(stamp.chain + 1), Vec::new());
                cuts[stamp.chain].push(stamp.epoch);
            }
        };
        live.for_each(&mut cut_at);
        let records = self.allocations.values().flatten().flat_map(|(_, records)| records);
        records.filter_map(|record| record.released.as_ref()).for_each(cut_at);
        cuts.iter_mut().for_each(|cuts| cuts.sort_unstable());

        self.weight = 0;
        self.allocations.retain(|_, chains| {
            chains.retain_mut(|(chain, records)| {
                records.retain(|record| record.epoch > floor.get(*chain));
                *records = merged(std::mem::take(records), cuts.get(*chain).map_or(&[], Vec::as_slice));
                self.weight += records.iter().map(|record| weight(&record.access)).sum::<usize>();
                !records.is_empty()
            });
            !chains.is_empty()
        });
        self.weight_when_compacted = self.weight;
    }
}

/// The records of one chain, less the bytes that a later one of the same kind has too: whatever races with the earlier
/// races with the later. Epochs that no clock can tell apart, since none of `cuts` lies between them, become one.
fn merged<A: Actor>(records: Vec<Record<A>>, cuts: &[u64]) -> Vec<Record<A>> {
    let mut kept: Vec<Record<A>> = Vec::with_capacity(1);
    // For each kind: the bytes of those kept, and the index of the earliest.
    let mut kinds: FxHashMap<_, (Bytes, usize)> = FxHashMap::default();
    for mut record in records.into_iter().rev() {
        record.epoch = cuts.get(cuts.partition_point(|cut| *cut < record.epoch)).copied().unwrap_or(record.epoch);
        let kind = (record.actor.key(), record.access.position, record.access.manner);
        let (covered, earliest) = kinds.entry(kind).or_insert((Bytes::default(), usize::MAX));
        record.access.bytes = record.access.bytes.without(covered);
        if record.access.bytes.runs().is_empty() {
            continue;
        }
        *covered = covered.union(&record.access.bytes);
        match kept.get_mut(*earliest).filter(|later| later.epoch == record.epoch) {
            Some(later) => {
                later.access.bytes = later.access.bytes.union(&record.access.bytes);
                // To make this one late makes both late.
                later.actor = record.actor;
            }
            None => {
                *earliest = kept.len();
                kept.push(record);
            }
        }
    }
    kept.reverse();
    kept
}
