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

/// Every block of a grid may read, or add to, one line of global memory. It remembers so many.
const MAX_GLOBAL_CLAIMS: usize = 8;

/// What one piece of work does to one line.
pub(super) struct Claim {
    pub bytes: u64,
    pub flags: AccessFlags,
    pub work: Rc<Work>,
}

/// By the line's address, divided by its size; the oldest first.
#[derive(Default)]
pub(super) struct Claims(FxHashMap<u64, SmallVec<[Claim; 1]>>);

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
        self.0.is_empty()
    }

    /// Those that an access would race with, if their work were not over.
    pub fn rivals(&self, bytes: RacyBytes, flags: AccessFlags) -> impl Iterator<Item = &Claim> {
        self.0.get(&bytes.line).into_iter().flatten().filter(move |claim| {
            claim.bytes & bytes.bits != 0
                && (claim.flags | flags).contains(AccessFlags::WRITES)
                && !(claim.flags & flags).contains(AccessFlags::STRONG)
        })
    }

    pub fn add(&mut self, line: u64, new: Claim, object: MemoryObject) {
        let claims = self.0.entry(line).or_default();
        claims.retain(|old| {
            old.bytes &= if new.stands_for(old) { !new.bytes } else { u64::MAX };
            old.bytes != 0
        });
        if claims.len() >= MAX_GLOBAL_CLAIMS
            && matches!(object, MemoryObject::Global(_))
            && let Some(oldest) = claims.iter().position(|old| old.flags != AccessFlags::WRITES)
        {
            claims.remove(oldest);
        }
        claims.push(new);
    }

    /// The first copy of `block` that nobody has waited for, and its line.
    pub fn first_unawaited(&self, kernel: &Kernel, block: BlockId) -> Option<(u64, &Claim)> {
        let all = self.0.iter().flat_map(|(line, claims)| claims.iter().map(move |claim| (*line, claim)));
        let is_own_copy =
            |begun: &Footprint| begun.block == block.index && matches!(kernel[begun.position.pc].op, Op::Bulk(_));
        all.filter(|(_, claim)| is_own_copy(&claim.work.begun) && !claim.due().is_some_and(Due::is_awaited))
            .min_by_key(|(line, claim)| (claim.work.begun.time, *line))
    }
}
