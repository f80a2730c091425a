//! What one warp instruction did to one line of memory.

use ir::{Order, Scope, Strength};
use machine::{Mask, Position, Shape, WarpId, bytes_of_words, first_lane, lanes};

pub(super) const LINE_BYTES: u64 = 64;

bitflags::bitflags! {
    /// What kind of access left a footprint.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub(crate) struct AccessFlags: u8 {
        const WRITES = 1;
        /// Atomic, relaxed or volatile.
        const STRONG = 1 << 1;
        /// Volatile, and no flag's read.
        const VOLATILE = 1 << 2;
        /// Strong only towards its own block or cluster.
        const BLOCK_SCOPE = 1 << 3;
        /// A strong read whose value its thread gets.
        const OBSERVES = 1 << 4;
        /// It reads a flag; or, with `VOLATILE`, it is the write after a fence, and so may raise one.
        const FLAG = 1 << 5;
        /// A read that a compare-and-swap may yet show to be a guess.
        const OPEN_GUESS = 1 << 6;
        /// A read that was only a guess, a store that puts back what its thread read, or what a compare-and-swap leaves alone.
        const IDLE = 1 << 7;
    }
}

impl AccessFlags {
    #[inline(always)]
    pub fn of(order: Order, is_shared_by_blocks: bool, writes: bool, returns_value: bool) -> AccessFlags {
        let mut flags = if writes { AccessFlags::WRITES } else { AccessFlags::empty() };
        if order.is_strong() {
            flags |= AccessFlags::STRONG;
            flags.set(AccessFlags::VOLATILE, order.strength == Strength::Volatile && !order.reads_flag);
            flags.set(
                AccessFlags::BLOCK_SCOPE,
                matches!(order.strength, Strength::Atomic(Scope::Block | Scope::Cluster))
                    && is_shared_by_blocks
                    && !order.on_mbarrier,
            );
            flags.set(AccessFlags::OBSERVES, returns_value);
            flags.set(AccessFlags::FLAG, order.reads_flag);
        }
        flags
    }

    pub fn reads_flag(self) -> bool {
        self & (AccessFlags::FLAG | AccessFlags::VOLATILE) == AccessFlags::FLAG
    }

    /// Volatile, with no sign of being a flag.
    pub fn is_bare_volatile(self) -> bool {
        self & (AccessFlags::FLAG | AccessFlags::VOLATILE) == AccessFlags::VOLATILE
    }

    /// Two such accesses never race, wherever their threads are.
    #[inline(always)]
    pub fn is_atomic(self) -> bool {
        self & (AccessFlags::STRONG | AccessFlags::VOLATILE | AccessFlags::BLOCK_SCOPE) == AccessFlags::STRONG
    }
}

/// Which lane touched which bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Spread {
    /// Each lane touched `1 << shift` bytes; or, if that is the whole line, all lanes touched the same ones.
    shift: u8,
    /// The lane that would touch the line's first byte.
    origin: i8,
}

impl Spread {
    const TOGETHER: Spread = Spread { shift: LINE_BYTES.ilog2() as u8, origin: 0 };
}

/// Which lanes of one warp instruction touched which bytes of one line, and when.
#[derive(Clone, Copy, Debug)]
pub(super) struct Footprint {
    /// One bit for each byte of the line.
    pub bytes: u64,
    pub time: u32,
    pub block: u32,
    pub position: Position,
    pub lanes: Mask,
    pub warp: u8,
    pub spread: Spread,
    pub flags: AccessFlags,
}

impl Footprint {
    /// The footprint of as many of `wanted` as lie in the line of the first, which is at `offset`.
    #[inline(always)]
    pub fn new(
        (warp, position): (WarpId, Position),
        wanted: Mask,
        shape: Shape,
        offset: u64,
        size: u32,
        flags: AccessFlags,
        time: u32,
    ) -> Footprint {
        let start = (offset % LINE_BYTES) as u32;
        let element = u64::MAX >> (64 - size);
        let mut lanes = wanted;
        let mut bytes = element << start;
        let mut spread = Spread::TOGETHER;
        if shape == Shape::Contiguous {
            let first = first_lane(wanted) as u32;
            let shift = size.trailing_zeros();
            let room = (LINE_BYTES as u32 - start) >> shift;
            let run = (wanted >> first) & !Mask::MAX.unbounded_shl(room);
            lanes = run << first;
            bytes = if run & run.wrapping_add(1) == 0 {
                u64::MAX >> (64 - (run.trailing_ones() << shift)) << start
            } else if size == 4 {
                bytes_of_words(run) << start
            } else {
                self::lanes(run).fold(0, |bytes, lane| bytes | element << (start + ((lane as u32) << shift)))
            };
            spread = Spread { shift: shift as u8, origin: first as i8 - (start >> shift) as i8 };
        }
        let block = warp.block.index;
        let warp = warp.index as u8;
        Footprint { bytes, time, block, position, lanes, warp, spread, flags }
    }

    #[inline(always)]
    pub fn same_warp(&self, other: &Footprint) -> bool {
        (self.block, self.warp) == (other.block, other.warp)
    }

    /// Whether every byte that both touch is touched by one and the same thread.
    #[inline(always)]
    pub fn same_threads(&self, other: &Footprint) -> bool {
        self.same_warp(other)
            && self.spread == other.spread
            && (!self.is_together() || (self.lanes | other.lanes).is_power_of_two())
    }

    /// Whether the two differ only in which lanes of one contiguous pattern they have.
    #[inline(always)]
    pub fn is_continued_by(&self, other: &Footprint) -> bool {
        !other.is_together()
            && self.same_warp(other)
            && (self.time, self.position, self.spread, self.flags)
                == (other.time, other.position, other.spread, other.flags)
    }

    #[inline(always)]
    pub fn is_together(&self) -> bool {
        self.spread == Spread::TOGETHER
    }

    /// The lanes that touch `byte`, which must be one of the footprint's.
    pub fn lanes_at(&self, byte: u32) -> Mask {
        if self.is_together() {
            self.lanes
        } else {
            1 << (i32::from(self.spread.origin) + (byte >> self.spread.shift) as i32)
        }
    }

    /// The lanes that touch any of `bytes`.
    pub fn lanes_within(&self, bytes: u64) -> Mask {
        let mut rest = bytes & self.bytes;
        let mut lanes = 0;
        while rest != 0 {
            lanes |= self.lanes_at(rest.trailing_zeros());
            rest &= !self.element_at(rest.trailing_zeros());
        }
        lanes
    }

    /// The bytes that the same lanes touch as touch `byte`.
    pub fn element_at(&self, byte: u32) -> u64 {
        let size = 1 << self.spread.shift;
        (u64::MAX >> (64 - size) << (byte & !(size - 1))) & self.bytes
    }
}
