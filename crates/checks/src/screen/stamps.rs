//! For each unit of memory, who in the block last wrote it and last read it, and when. These are FastTrack's epochs,
//! with "several" where it would keep a vector clock.

use machine::{AllocationId, WARP_SIZE};

use super::log::{Kind, Logged};
use crate::pages::{ByAllocation, grown};

const PAGE_UNITS: usize = 1024;
/// More are given back between blocks.
const MAX_PAGES: usize = 2048;

/// The low bits of a stamp are a thread, several lanes of one warp, or anyone. Then comes this flag, and then the time.
const WHO: u32 = 0x7ff;
const LANES_OF_WARP: u32 = 1024;
const ANYONE: u32 = WHO;
const IS_ATOMIC: u32 = 1 << 11;
const TICK: u32 = 1 << 12;

#[derive(Clone, Copy, Default)]
struct Cell {
    write: u32,
    read: u32,
}

/// The stamps of some objects.
pub(super) struct Stamps {
    /// A unit has 2 to the power of this many bytes.
    shift: u32,
    /// Shared variables are numbered as if they were allocations.
    pages: ByAllocation<Vec<Option<Box<[Cell; PAGE_UNITS]>>>>,
    page_count: usize,
    now: u32,
    began: u32,
    /// For each warp, the last time that it met, or that the block did.
    met: [u32; 32],
    barrier: u32,
}

impl Stamps {
    pub fn new(shift: u32) -> Stamps {
        Stamps { shift, pages: ByAllocation::default(), page_count: 0, now: 0, began: 0, met: [0; _], barrier: 0 }
    }

    /// Forgets all that has been.
    pub fn begin(&mut self) {
        if self.now >> 31 != 0 || self.page_count > MAX_PAGES {
            *self = Stamps::new(self.shift);
        }
        self.now += TICK;
        (self.began, self.barrier, self.met) = (self.now, self.now, [self.now; _]);
    }

    /// Says whether it is ordered after all that it must be.
    pub fn apply(&mut self, logged: &Logged) -> bool {
        let kind = logged.entry.kind;
        if !logged.entry.is_access() {
            let Some(now) = self.now.checked_add(TICK) else { return false };
            self.now = now;
            let warps = if kind == Kind::Barrier { u32::MAX } else { logged.entry.start };
            machine::lanes(warps).for_each(|warp| self.met[warp] = now);
            self.barrier = if kind == Kind::Barrier { now } else { self.barrier };
            return true;
        }
        let Stamps { now, began, .. } = *self;
        match kind {
            Kind::Read | Kind::CachedRead => self.visit(logged, |cell, accessor| {
                let is_fresh = kind == Kind::Read || cell.write < began;
                cell.read = accessor.joined(cell.read);
                accessor.follows(cell.write) & is_fresh
            }),
            Kind::Write | Kind::Copy => self.visit(logged, |cell, accessor| {
                let is_ordered = accessor.follows(cell.write) & accessor.follows(cell.read);
                cell.write = now | if kind == Kind::Copy { ANYONE } else { accessor.thread };
                is_ordered
            }),
            _ => self.visit(logged, |cell, accessor| {
                let is_ordered =
                    (cell.write & IS_ATOMIC != 0 || accessor.follows(cell.write)) & accessor.follows(cell.read);
                // Later atomics must follow a plain write too, as they must a read.
                if cell.write & IS_ATOMIC == 0 {
                    cell.read = cell.read.max(cell.write);
                }
                cell.write = accessor.joined(cell.write) | IS_ATOMIC;
                is_ordered
            }),
        }
    }

    #[inline(always)]
    fn visit(&mut self, logged: &Logged, step: impl Fn(&mut Cell, Accessor) -> bool) -> bool {
        let Stamps { shift, now, barrier, ref met, ref mut page_count, .. } = *self;
        let pages = self.pages.of(AllocationId(logged.entry.object));
        let size = u32::from(logged.entry.size);
        let mut is_ordered = true;
        logged.for_each_thread(
            #[inline(always)]
            |thread, offset| {
                let accessor = Accessor { thread, now, barrier, met: met[thread as usize / WARP_SIZE % 32] };
                for unit in (offset >> shift) as usize..((offset + size - 1) >> shift) as usize + 1 {
                    let page = grown(pages, unit / PAGE_UNITS).get_or_insert_with(|| new_page(page_count));
                    is_ordered &= step(&mut page[unit % PAGE_UNITS], accessor);
                }
            },
        );
        is_ordered
    }
}

#[cold]
fn new_page(count: &mut usize) -> Box<[Cell; PAGE_UNITS]> {
    *count += 1;
    Box::new([Cell::default(); _])
}

/// A thread, and the times that order others before it.
#[derive(Clone, Copy)]
struct Accessor {
    thread: u32,
    now: u32,
    barrier: u32,
    met: u32,
}

impl Accessor {
    #[inline(always)]
    fn follows(self, stamp: u32) -> bool {
        (stamp < self.barrier) | (stamp & WHO == self.thread) | (stamp < self.met) & self.is_own_warp(stamp)
    }

    /// A stamp for this thread and whoever of `stamp` it does not follow.
    #[inline(always)]
    fn joined(self, stamp: u32) -> u32 {
        let several = if self.is_own_warp(stamp) { LANES_OF_WARP + self.thread / 32 } else { ANYONE };
        self.now | if self.follows(stamp) { self.thread } else { several }
    }

    #[inline(always)]
    fn is_own_warp(self, stamp: u32) -> bool {
        ((stamp & WHO) / 32 == self.thread / 32) | (stamp & WHO == LANES_OF_WARP + self.thread / 32)
    }
}
