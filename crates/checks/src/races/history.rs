//! The footprints that one line of memory remembers.

use ir::Pc;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::clocks::Clocks;
use super::footprint::{AccessFlags, Footprint};

/// Shorter logs are not worth pruning.
const MIN_TO_PRUNE: usize = 32;

const WRITES: usize = 0;
const READS: usize = 1;
const ATOMICS: usize = 2;

/// Footprints, oldest first.
type Log = SmallVec<[Footprint; 1]>;

/// Accesses that cannot race with each other share a log, so that none has to look through its own kind.
#[derive(Default)]
#[repr(C)]
pub(super) struct Line {
    /// For each log, at least the bytes that its footprints have. With none, it is empty whatever it still holds.
    bytes: [u64; 3],
    latest: u32,
    writes: Log,
    reads: Log,
    atomics: Option<Box<Log>>,
}

impl Line {
    /// Empties the line if all of it is from before `time`.
    #[inline(always)]
    pub fn forget_before(&mut self, time: u32) {
        if self.latest < time {
            self.bytes = [0; 3];
        }
    }

    /// The logs that can hold a rival of an access to `bytes` in `flags`.
    #[inline(always)]
    pub fn rivals(&self, bytes: u64, flags: AccessFlags) -> [&[Footprint]; 3] {
        let only_if = |holds: bool| if holds { bytes } else { 0 };
        [
            self.touching(WRITES, bytes),
            self.touching(READS, only_if(flags.contains(AccessFlags::WRITES))),
            self.touching(ATOMICS, only_if(!flags.is_atomic())),
        ]
    }

    /// Whether the threads of `store` have read all its bytes since they were last written, at `load` if that is known.
    pub fn was_read_by(&self, store: &Footprint, load: Option<Pc>) -> bool {
        let own = self
            .touching(READS, store.bytes)
            .iter()
            .filter(|read| read.same_warp(store) && read.lanes & store.lanes != 0)
            .filter(|read| load.is_none_or(|load| load == read.position.pc));
        own.fold(0, |bytes, read| bytes | read.bytes) & store.bytes == store.bytes
    }

    /// In each log, the last footprint on `bytes` that `is_wanted`.
    pub fn last_of_each_log(
        &self,
        bytes: u64,
        is_wanted: impl Fn(&Footprint) -> bool,
    ) -> impl Iterator<Item = &Footprint> {
        let logs = [READS, WRITES, ATOMICS].into_iter().map(move |log| self.touching(log, bytes));
        logs.filter_map(move |log| log.iter().rfind(|old| old.bytes & bytes != 0 && is_wanted(old)))
    }

    /// A plain write stands for all before it: whatever races with them later races with it too, or a race has been
    /// reported already. Writes that it only `repeats` were no error, so they stay.
    #[inline(always)]
    pub fn record(&mut self, new: Footprint, repeats: bool, clocks: &Clocks, keeps_every_read: bool) {
        self.latest = new.time;
        if new.flags == AccessFlags::WRITES {
            self.erase(READS, new.bytes);
            if !repeats {
                self.erase(WRITES, new.bytes);
                self.erase(ATOMICS, new.bytes);
            }
        }
        let own = match new.flags {
            flags if flags.is_atomic() => ATOMICS,
            flags if flags.contains(AccessFlags::WRITES) => WRITES,
            _ => READS,
        };
        let was_empty = self.bytes[own] == 0;
        self.bytes[own] |= new.bytes;
        let log = self.log_mut(own);
        if was_empty {
            log.clear();
        } else if let Some(last) = log.last_mut().filter(|last| last.is_continued_by(&new)) {
            return (last.bytes, last.lanes) = (last.bytes | new.bytes, last.lanes | new.lanes);
        } else if log.len() >= MIN_TO_PRUNE && log.len() == log.capacity() {
            prune(log, clocks, keeps_every_read && own != WRITES);
        }
        log.push(new);
    }

    /// For a write that is remembered elsewhere.
    pub fn erase_all(&mut self, bytes: u64) {
        [WRITES, READS, ATOMICS].into_iter().for_each(|log| self.erase(log, bytes));
    }

    /// Settles the open guess that was read at `time`.
    pub fn close_guess(&mut self, time: u32, confirmed: bool) {
        let is_it = |read: &&mut Footprint| read.time == time && read.flags.contains(AccessFlags::OPEN_GUESS);
        if let Some(read) = self.reads.iter_mut().rfind(is_it) {
            read.flags -= AccessFlags::OPEN_GUESS;
            read.flags.set(AccessFlags::IDLE, confirmed);
        }
    }

    /// All of a log, if any of it may have one of `bytes`.
    #[inline(always)]
    fn touching(&self, log: usize, bytes: u64) -> &[Footprint] {
        match log {
            _ if self.bytes[log] & bytes == 0 => &[],
            WRITES => &self.writes,
            READS => &self.reads,
            _ => self.atomics.as_deref().map_or(&[], |log| log),
        }
    }

    #[inline(always)]
    fn log_mut(&mut self, log: usize) -> &mut Log {
        match log {
            WRITES => &mut self.writes,
            READS => &mut self.reads,
            _ => self.atomics.get_or_insert_default(),
        }
    }

    #[inline(always)]
    fn erase(&mut self, log: usize, bytes: u64) {
        let had = self.bytes[log];
        self.bytes[log] &= !bytes;
        if had & bytes != 0 && had & !bytes != 0 {
            self.log_mut(log).retain(|footprint| {
                footprint.bytes &= !bytes;
                footprint.bytes != 0
            });
        }
    }
}

/// Drops what a later footprint of the same instruction stands for: one by the same thread, or, among blocks that ended
/// without signalling anyone and so race with everything to come, one by any of them.
#[cold]
fn prune(log: &mut Log, clocks: &Clocks, only_repeats: bool) {
    let mut seen_lanes = FxHashMap::default();
    let mut silent_bytes = FxHashMap::default();
    for old in log.iter_mut().rev() {
        if !only_repeats && clocks.ended_silently(old.block) {
            let covered = silent_bytes.entry((old.position, old.flags)).or_insert(0);
            (old.bytes, *covered) = (old.bytes & !*covered, *covered | old.bytes);
        } else if !old.flags.contains(AccessFlags::OPEN_GUESS) {
            let instance = (old.position, only_repeats.then_some(old.time));
            let seen = seen_lanes.entry((old.block, old.warp, old.bytes, old.spread, old.flags, instance)).or_insert(0);
            let unseen = old.lanes & !*seen;
            *seen |= old.lanes;
            old.lanes = if old.is_together() || unseen == 0 { unseen } else { old.lanes };
        }
    }
    log.retain(|old| old.bytes != 0 && old.lanes != 0);
    log.reserve(log.len());
}
