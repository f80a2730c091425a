//! The bytes that asynchronous work reads or writes, line by line.

use std::rc::Rc;

use ir::{Kernel, Op};
use machine::{Active, BlockId, Mask, MemoryObject, WarpId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Lapse, Spot, Work};
use crate::races::clocks::Clocks;
use crate::races::conflict::{Race, RaceClass, RacyBytes};
use crate::races::footprint::{AccessFlags, Footprint};
use crate::races::tracker::Due;

/// Reads, writes and reductions.
const KINDS: [AccessFlags; 3] =
    [AccessFlags::empty(), AccessFlags::WRITES, AccessFlags::WRITES.union(AccessFlags::STRONG)];

/// What one piece of work does to one line.
pub(super) struct Claim {
    pub bytes: u64,
    pub flags: AccessFlags,
    pub work: Rc<Work>,
}

/// The claims of one kind on one line, the oldest first.
type Log = SmallVec<[Claim; 1]>;

/// For each of the [`KINDS`], by the line's address, divided by its size.
#[derive(Default)]
pub(super) struct Claims([FxHashMap<u64, Log>; 3]);

impl Claim {
    fn due(&self) -> Option<&Due> {
        Some(&self.work.dues.get()?[usize::from(self.flags.contains(AccessFlags::WRITES))])
    }

    /// The lanes of `wanted` for which the work may not be over.
    pub fn pending_for(&self, clocks: &Clocks, warp: WarpId, wanted: Mask) -> Mask {
        self.due().map_or(wanted, |due| due.pending_for(clocks, warp, wanted))
    }

    /// Whether that goes for all the lanes.
    pub fn is_open(&self, clocks: &Clocks, active: &Active) -> bool {
        self.pending_for(clocks, active.warp, active.lanes) == active.lanes
    }

    pub fn race_with(&self, new: Footprint, spot: Spot) -> Race {
        let spot = Spot { bytes: RacyBytes { bits: spot.bytes.bits & self.bytes, ..spot.bytes }, ..spot };
        spot.race([Footprint { flags: self.flags, ..self.work.begun }, new], Lapse::NotAwaited, RaceClass::Race)
    }

    /// Whether all that would race with `earlier` on the bytes of both also races with this.
    fn stands_for(&self, earlier: &Claim) -> bool {
        let follows = |(own, other): (&Due, &Due)| own.tracker.is(&other.tracker) && own.number >= other.number;
        self.flags == AccessFlags::WRITES
            || self.flags == earlier.flags && self.due().zip(earlier.due()).is_some_and(follows)
    }
}

impl Claims {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(FxHashMap::is_empty)
    }

    /// Those that an access would race with, if their work were not over.
    pub fn rivals(&self, bytes: RacyBytes, flags: AccessFlags) -> impl Iterator<Item = &Claim> {
        let conflict = move |kind: &AccessFlags| {
            (*kind | flags).contains(AccessFlags::WRITES) && !(*kind & flags).contains(AccessFlags::STRONG)
        };
        let tables = KINDS.into_iter().zip(&self.0).filter(move |(kind, _)| conflict(kind));
        let logs = tables.filter_map(move |(_, table)| table.get(&bytes.line));
        logs.flatten().filter(move |claim| claim.bytes & bytes.bits != 0)
    }

    pub fn add(&mut self, line: u64, new: Claim, object: MemoryObject, clocks: &Clocks) {
        if new.flags == AccessFlags::WRITES {
            self.0.iter_mut().filter_map(|table| table.get_mut(&line)).for_each(|log| supersede(log, 0, &new));
        }
        let kind = KINDS.iter().rposition(|kind| new.flags.contains(*kind)).unwrap_or(0);
        let log = self.0[kind].entry(line).or_default();
        // Every block of a grid may read, or add to, one line of global memory, and none stands for another.
        let is_global = matches!(object, MemoryObject::Global(_));
        let is_foreign = |old: &Claim| is_global && old.work.begun.block != new.work.begun.block;
        let own = log.iter().rposition(is_foreign).map_or(0, |last| last + 1);
        supersede(log, own, &new);
        if is_global && log.spilled() && log.len() == log.capacity() {
            prune(log, clocks);
        }
        log.push(new);
    }

    /// The first copy of `block` that nobody has waited for, and its line.
    pub fn first_unawaited(&self, kernel: &Kernel, block: BlockId) -> Option<(u64, &Claim)> {
        let all = self.0.iter().flatten().flat_map(|(line, log)| log.iter().map(move |claim| (*line, claim)));
        let is_own_copy =
            |begun: &Footprint| begun.block == block.index && matches!(kernel[begun.position.pc].op, Op::Bulk(_));
        all.filter(|(_, claim)| is_own_copy(&claim.work.begun) && !claim.due().is_some_and(Due::is_awaited))
            .min_by_key(|(line, claim)| (claim.work.begun.time, *line))
    }
}

/// Takes the bytes of `new` from the claims that it stands for, from the one at `start` on.
fn supersede(log: &mut Log, start: usize, new: &Claim) {
    for index in (start..log.len()).rev() {
        if new.stands_for(&log[index]) {
            log[index].bytes &= !new.bytes;
        }
        if log[index].bytes == 0 {
            log.remove(index);
        }
    }
}

/// A block that has ended without signalling anyone races with all that is to come, so one of them stands for all.
#[cold]
fn prune(log: &mut Log, clocks: &Clocks) {
    let mut covered = 0;
    for claim in log.iter_mut().rev().filter(|claim| clocks.ended_silently(claim.work.begun.block)) {
        (claim.bytes, covered) = (claim.bytes & !covered, covered | claim.bytes);
    }
    log.retain(|claim| claim.bytes != 0);
    log.reserve(log.len());
}
