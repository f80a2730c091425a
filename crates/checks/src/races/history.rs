//! The footprints that one line of memory remembers.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::clocks::Clocks;
use super::footprint::{Footprint, Role};

/// Shorter logs are not worth pruning.
const LEAST_TO_PRUNE: usize = 32;

/// Footprints, oldest first.
#[derive(Default)]
pub(super) struct Log {
    /// At least the bytes that any of them has.
    bytes: u64,
    footprints: SmallVec<[Footprint; 1]>,
}

/// Accesses that cannot race with each other share a log, so that none has to look through its own kind.
#[derive(Default)]
pub(super) struct Line {
    latest: u32,
    reads: Log,
    writes: Log,
    atomics: Option<Box<Log>>,
}

impl Line {
    /// Empties the line if all of it is from before `time`.
    #[inline(always)]
    pub fn forget_before(&mut self, time: u32) {
        if self.latest < time {
            self.reads.clear();
            self.writes.clear();
            self.atomics.iter_mut().for_each(|log| log.clear());
        }
    }

    #[inline(always)]
    pub fn may_conflict(&self, new: &Footprint) -> bool {
        self.rivals(new).iter().flatten().any(|log| log.bytes & new.bytes != 0)
    }

    /// The footprints that share bytes with `new`, from the logs that can hold a rival of its.
    #[inline(always)]
    pub fn overlapping(&self, new: &Footprint) -> impl Iterator<Item = &Footprint> {
        let bytes = new.bytes;
        self.rivals(new).into_iter().flatten().flat_map(move |log| log.touching(bytes))
    }

    /// In each log, the last footprint on `bytes` that `is_wanted`.
    pub fn last_of_each_log(
        &self,
        bytes: u64,
        is_wanted: impl Fn(&Footprint) -> bool,
    ) -> impl Iterator<Item = &Footprint> {
        let logs = [Some(&self.reads), Some(&self.writes), self.atomics.as_deref()].into_iter().flatten();
        logs.filter_map(move |log| log.touching(bytes).rfind(|footprint| is_wanted(footprint)))
    }

    #[inline(always)]
    fn rivals(&self, new: &Footprint) -> [Option<&Log>; 3] {
        let reads = new.role.contains(Role::WRITES).then_some(&self.reads);
        [Some(&self.writes), reads, self.atomics.as_deref().filter(|_| !new.role.is_atomic())]
    }

    /// A plain write stands for all before it: whatever races with them later races with it too, or a race has been
    /// reported already. Writes that it only `repeats` were no error, so they stay.
    #[inline(always)]
    pub fn record(&mut self, new: Footprint, repeats: bool, clocks: &Clocks) {
        self.latest = new.time;
        if new.role == Role::WRITES {
            self.reads.erase(new.bytes);
            if !repeats {
                self.writes.erase(new.bytes);
                self.atomics.iter_mut().for_each(|log| log.erase(new.bytes));
            }
        }
        let log = match new.role {
            role if role.is_atomic() => self.atomics.get_or_insert_default(),
            role if role.contains(Role::WRITES) => &mut self.writes,
            _ => &mut self.reads,
        };
        log.bytes |= new.bytes;
        if let Some(last) = log.footprints.last_mut().filter(|last| last.is_continued_by(&new)) {
            return (last.bytes, last.lanes) = (last.bytes | new.bytes, last.lanes | new.lanes);
        } else if log.footprints.len() >= LEAST_TO_PRUNE && log.footprints.len() == log.footprints.capacity() {
            log.prune(clocks);
        }
        log.footprints.push(new);
    }

    /// Settles the open guess that was read at `time`.
    pub fn close_guess(&mut self, time: u32, confirmed: bool) {
        let is_it = |read: &&mut Footprint| read.time == time && read.role.contains(Role::OPEN_GUESS);
        if let Some(read) = self.reads.footprints.iter_mut().rfind(is_it) {
            read.role -= Role::OPEN_GUESS;
            read.role.set(Role::IDLE, confirmed);
        }
    }
}

impl Log {
    #[inline(always)]
    fn touching(&self, bytes: u64) -> impl DoubleEndedIterator<Item = &Footprint> {
        let footprints = if self.bytes & bytes == 0 { &[] } else { &self.footprints[..] };
        footprints.iter().filter(move |footprint| footprint.bytes & bytes != 0)
    }

    #[inline(always)]
    fn clear(&mut self) {
        self.bytes = 0;
        self.footprints.clear();
    }

    #[inline(always)]
    fn erase(&mut self, bytes: u64) {
        if self.bytes & !bytes == 0 {
            self.clear();
        } else if self.bytes & bytes != 0 {
            self.bytes &= !bytes;
            self.footprints.retain(|footprint| {
                footprint.bytes &= !bytes;
                footprint.bytes != 0
            });
        }
    }

    /// Drops what a later footprint in the same role stands for: one by the same thread, or, among blocks that ended
    /// without signalling anyone and so race with everything to come, one by any of them.
    #[cold]
    fn prune(&mut self, clocks: &Clocks) {
        let (mut seen_lanes, mut silent_bytes) = (FxHashMap::default(), FxHashMap::default());
        for old in self.footprints.iter_mut().rev() {
            if clocks.ended_silently(old.block) {
                let covered = silent_bytes.entry(old.role).or_insert(0);
                (old.bytes, *covered) = (old.bytes & !*covered, *covered | old.bytes);
            } else if !old.role.contains(Role::OPEN_GUESS) {
                let seen = seen_lanes.entry((old.block, old.warp, old.bytes, old.spread, old.role)).or_insert(0);
                let unseen = old.lanes & !*seen;
                *seen |= old.lanes;
                old.lanes = if old.is_together() || unseen == 0 { unseen } else { old.lanes };
            }
        }
        self.footprints.retain(|old| old.bytes != 0 && old.lanes != 0);
        self.footprints.reserve(self.footprints.len());
    }
}
