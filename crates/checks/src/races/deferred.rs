//! Accesses to a shared variable that has seen only their kind since the last barrier: plain reads, or atomics whose
//! results are dropped.
//!
//! They race with nothing so far, and most are followed by a barrier before any other kind. So they are only listed,
//! and leave their footprints if another comes first after all.

use machine::{Access, Active, BlockId, Half, MemoryObject, Position, Row, Shape, WarpId, first_lane};

use super::Detector;

use super::footprint::{AccessFlags, Footprint, LINE_BYTES};
use crate::pages::grown;

/// A longer list is turned into footprints, of which repeats are dropped.
const MAX_LISTED: usize = 4096;

/// An access that has left no footprint yet.
#[derive(Clone, Copy)]
pub(super) struct Listed {
    pub warp: u32,
    pub position: Position,
    pub time: u32,
    pub size: u32,
    pub halves: [Half; 2],
    /// Where in its first line the variable starts.
    skew: u8,
}

/// What has been put off for one shared variable of one block.
#[derive(Default)]
pub(super) struct Variable {
    /// The time of the barrier that the rest is about.
    barrier: u32,
    pub is_closed: bool,
    pub flags: AccessFlags,
    pub listed: Vec<Listed>,
    /// The offsets of those that have a scattered half.
    offsets: Vec<Row>,
}

/// All the accesses that have been put off.
pub(super) struct Deferred {
    /// For each block's slot, one for each shared variable.
    variables: Vec<Variable>,
    per_block: usize,
}

impl Listed {
    #[inline(always)]
    pub fn new(warp: WarpId, position: Position, access: &Access, time: u32) -> Listed {
        Listed {
            warp: warp.index,
            position,
            time,
            size: access.size,
            halves: access.halves,
            skew: (access.base % LINE_BYTES) as u8,
        }
    }

    /// Gives `visit` each footprint and its line.
    #[inline(always)]
    pub fn footprints(
        &self,
        block: BlockId,
        offsets: Option<Row>,
        flags: AccessFlags,
        mut visit: impl FnMut(u64, Footprint),
    ) {
        let author = (WarpId { block, index: self.warp }, self.position);
        for Half { lanes: all, shape, offset } in self.halves {
            let mut rest = all;
            while rest != 0 {
                let first = first_lane(rest);
                let (lanes, offset) = match (shape, &offsets) {
                    (Shape::Scattered, Some(offsets)) => (1 << first, offsets[first]),
                    _ => (rest, offset + (first - first_lane(all)) as u32 * self.size),
                };
                let offset = offset + u32::from(self.skew);
                let footprint = Footprint::new(author, lanes, shape, offset.into(), self.size, flags, self.time);
                rest &= !footprint.lanes;
                visit(u64::from(offset) / LINE_BYTES, footprint);
            }
        }
    }

    #[inline(always)]
    pub fn is_scattered(&self) -> bool {
        self.halves[0].shape == Shape::Scattered || self.halves[1].shape == Shape::Scattered
    }
}

impl Deferred {
    pub fn new(per_block: usize) -> Deferred {
        Deferred { variables: Vec::new(), per_block }
    }

    /// What has been done to a variable since `barrier`, the time of its block's last one.
    #[inline(always)]
    pub fn since(&mut self, barrier: u32, block: BlockId, variable: u32) -> &mut Variable {
        let variable = grown(&mut self.variables, block.slot as usize * self.per_block + variable as usize);
        if variable.barrier != barrier {
            (variable.barrier, variable.is_closed) = (barrier, false);
            variable.listed.clear();
            variable.offsets.clear();
        }
        variable
    }
}

impl Variable {
    /// Says whether the access could be put off.
    #[inline(always)]
    pub fn defer(&mut self, active: &Active, access: &Access, flags: AccessFlags, time: u32) -> bool {
        if self.listed.is_empty() {
            self.flags = flags;
        }

        if self.is_closed || self.flags != flags || self.listed.len() == MAX_LISTED {
            return false;
        }
        let listed = Listed::new(active.warp, active.position, access, time);
        if listed.is_scattered() {
            self.offsets.push(access.offsets);
        }
        self.listed.push(listed);
        true
    }

    /// Ends the putting off until the next barrier, and says whether there are accesses to catch up with.
    #[inline(always)]
    pub fn close(&mut self) -> bool {
        self.is_closed = true;
        !self.listed.is_empty()
    }
}

impl Detector<'_> {
    /// Says whether the read could be put off.
    #[inline(always)]
    pub(super) fn defer(&mut self, active: &Active, access: &Access) -> bool {
        let MemoryObject::Shared(variable) = access.object else { return false };
        if !self.is_deferrable[active.position.pc.index()] {
            return false;
        }
        self.begin(active, access, None);
        let barrier = self.clocks.block(active.warp.block).barrier;
        let now = self.clocks.now();
        (self.in_flight.is_unused() || self.in_flight.hit(active.warp.block, access) == 0)
            && self.deferred.since(barrier, active.warp.block, variable).defer(
                active,
                access,
                AccessFlags::empty(),
                now,
            )
    }

    /// Comes before any footprint in the place of `access`.
    #[inline(always)]
    pub(super) fn catch_up(&mut self, active: &Active, access: &Access) {
        let (block, MemoryObject::Shared(variable)) = (active.warp.block, access.object) else { return };
        if self.deferred.since(self.clocks.block(block).barrier, block, variable).close() {
            self.record_deferred(block, variable);
        }
    }

    #[inline(never)]
    fn record_deferred(&mut self, block: BlockId, variable: u32) {
        let barrier = self.clocks.block(block).barrier;
        let mut check_and_record = |line, footprint| {
            let line = self.histories.line(block, MemoryObject::Shared(variable), line);
            line.forget_before(barrier);
            line.record(footprint, false, &self.clocks, self.keeps_every_read);
        };
        let list = self.deferred.since(barrier, block, variable);
        let flags = list.flags;
        let mut rows = list.offsets.drain(..);
        for listed in list.listed.drain(..) {
            listed.footprints(
                block,
                listed.is_scattered().then(|| rows.next()).flatten(),
                flags,
                &mut check_and_record,
            );
        }
    }
}
