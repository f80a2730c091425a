//! A warp's access to one place, with its bounds checked and its pattern known.

use std::ops::Range;

use ir::Space;

use crate::simd::{Portable, Simd};
use crate::{AllocationId, BlockId, Mask, Row, View, WarpId, first_lane, lanes};

/// Patterns are found for each 16 lanes, because a warp in a 16x16 block spans two rows.
pub(crate) const HALF: usize = 16;
const HALVES: [Mask; 2] = [0x0000_ffff, 0xffff_0000];

/// Something with bounds of its own that an address can lie in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryObject {
    Global(AllocationId),
    /// The kernel's shared variable with this index.
    Shared(u32),
    Local,
    Arguments,
}

/// The generic addresses of a place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    pub object: MemoryObject,
    pub base: u64,
    pub size: u32,
}

impl Region {
    #[inline(always)]
    pub fn in_window(space: Space, object: MemoryObject, address: u32, size: u32) -> Region {
        Region { object, base: u64::from(space.window().unwrap_or(0)) << 32 | u64::from(address), size }
    }

    #[inline(always)]
    pub fn holds(&self, address: u64, size: u32) -> bool {
        self.size.checked_sub(size).is_some_and(|last| address.wrapping_sub(self.base) <= last.into())
    }
}

/// How the addresses of some lanes relate to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// All at one offset.
    Broadcast,
    /// Each lane's bytes follow those of the lane before, whether that lane takes part or not.
    Contiguous,
    Scattered,
}

/// The lanes of an access that lie in one half of the warp.
#[derive(Clone, Copy, Debug)]
pub struct Half {
    pub lanes: Mask,
    pub shape: Shape,
    /// That of its first lane.
    pub offset: u32,
}

/// What one warp instruction touches in one memory object.
#[derive(Clone, Debug)]
pub struct Access {
    pub object: MemoryObject,
    /// The generic address at which the place starts.
    pub base: u64,
    /// The other block of the cluster whose shared memory it is in. `base` is as that block knows it.
    pub peer: Option<BlockId>,
    pub lanes: Mask,
    /// Each lane's offset in the place. Its address, though not always its offset, is a multiple of the size.
    pub offsets: Row,
    /// Bytes for each lane.
    pub size: u32,
    /// Either may have no lanes.
    pub halves: [Half; 2],
}

/// Offsets that an access touches, at least one: the first and the last, and those between that the pattern has.
#[derive(Clone, Debug)]
pub struct Span {
    pub bytes: Range<usize>,
    /// A bit for each offset, modulo 64.
    pub pattern: u64,
}

impl Span {
    #[inline(always)]
    pub fn solid(bytes: Range<usize>) -> Span {
        Span { bytes, pattern: u64::MAX }
    }
}

/// Four bits for each of the low 16.
#[inline(always)]
pub fn bytes_of_words(words: u32) -> u64 {
    let spread = |bits: u64, (shift, kept): (u32, u64)| (bits | bits << shift) & kept;
    let steps = [(24, 0xff_0000_00ff), (12, 0xf_000f_000f_000f), (6, 0x303_0303_0303_0303), (3, 0x1111_1111_1111_1111)];
    steps.into_iter().fold(u64::from(words & 0xffff), spread) * 0xf
}

impl Half {
    #[inline(always)]
    fn new(simd: impl Simd, index: usize, lanes: Mask, offsets: &Row, size: u32) -> Half {
        let lanes = lanes & HALVES[index];
        let words = &offsets.0.as_chunks::<HALF>().0[index];
        let own = lanes >> (HALF * index);
        let first = first_lane(lanes) % HALF;
        let offset = words[first];
        let origin = offset.wrapping_sub(first as u32 * size);
        let shape = if own & !simd.equal(words, &[offset; HALF]) == 0 {
            Shape::Broadcast
        } else if own & !simd.equal(words, simd.ramp([origin; 2], size).half(0)) == 0 {
            Shape::Contiguous
        } else {
            Shape::Scattered
        };
        Half { lanes, shape, offset }
    }

    /// The bytes of all 16 lanes, if the half is contiguous and they are all in bounds.
    #[inline(always)]
    pub(crate) fn window(&self, size: u32, len: usize) -> Option<Range<usize>> {
        let start = (self.offset as usize).checked_sub(size as usize * (first_lane(self.lanes) % HALF))?;
        let end = start + size as usize * HALF;
        (self.shape == Shape::Contiguous && end <= len).then_some(start..end)
    }
}

impl Access {
    #[inline(always)]
    pub(crate) fn new(simd: impl Simd, region: Region, lanes: Mask, offsets: Row, size: u32) -> Access {
        let halves = [Half::new(simd, 0, lanes, &offsets, size), Half::new(simd, 1, lanes, &offsets, size)];
        Access { object: region.object, base: region.base, peer: None, lanes, offsets, size, halves }
    }

    /// The part of it that `lanes` make.
    pub fn within(&self, lanes: Mask) -> Access {
        let region = Region { object: self.object, base: self.base, size: 0 };
        Access { peer: self.peer, ..Access::new(Portable, region, self.lanes & lanes, self.offsets, self.size) }
    }

    /// The block whose shared memory it is in, if it is made by `warp`.
    #[inline(always)]
    pub fn owner(&self, warp: WarpId) -> BlockId {
        self.peer.unwrap_or(warp.block)
    }

    #[inline(always)]
    pub fn address(&self, lane: usize) -> u64 {
        self.base + u64::from(self.offsets[lane])
    }

    #[inline(always)]
    pub fn uniform_offset(&self) -> Option<u32> {
        let [low, high] = self.halves;
        let offset = if low.lanes == 0 { high.offset } else { low.offset };
        let are_broadcasts = low.shape == Shape::Broadcast && high.shape == Shape::Broadcast;
        (are_broadcasts && (high.lanes == 0 || high.offset == offset)).then_some(offset)
    }

    /// Gives `visit` the lanes in groups, each of which is a broadcast or contiguous.
    #[inline(always)]
    pub fn for_each_group(&self, mut visit: impl FnMut(Mask, Shape)) {
        for (index, Half { lanes: mut rest, shape, .. }) in self.halves.into_iter().enumerate() {
            let followers = if shape == Shape::Scattered { rest & self.followers(index) } else { 0 };
            while rest != 0 {
                let first = first_lane(rest);
                let (lanes, shape) = match shape {
                    Shape::Scattered => match (followers >> first >> 1).trailing_ones() {
                        0 => (1 << first, Shape::Broadcast),
                        followers => (!(!1 << followers) << first, Shape::Contiguous),
                    },
                    _ => (rest, shape),
                };
                visit(lanes, shape);
                rest &= !lanes;
            }
        }
    }

    /// The lanes of a half whose bytes follow those of the lane before.
    #[inline(always)]
    fn followers(&self, half: usize) -> Mask {
        let offsets = self.offsets.half(half);
        let mut followers = 0;
        for lane in 1..HALF {
            followers |= Mask::from(offsets[lane] == offsets[lane - 1].wrapping_add(self.size)) << lane;
        }
        followers << (half * HALF)
    }

    /// Gives `visit` the bytes that are touched, in few spans.
    #[inline(always)]
    pub fn for_each_span(&self, mut visit: impl FnMut(Span)) {
        let size = self.size as usize;
        let [low, high] = self.halves;
        if self.is_dense() && high.offset as usize == low.offset as usize + HALF * size {
            return visit(Span::solid(low.offset as usize..high.offset as usize + HALF * size));
        }
        self.for_each_group(
            #[inline(always)]
            |mut rest, shape| {
                while rest != 0 {
                    let first = first_lane(rest);
                    let start = self.offsets[first_lane(rest)] as usize;
                    let run = if shape == Shape::Broadcast { 1 } else { rest >> first };
                    let count = run.trailing_ones() as usize;
                    let (span, served) = if size == 4 && run >> count != 0 {
                        let pattern = bytes_of_words(run).rotate_left(start as u32);
                        (Span { bytes: start..start + 4 * (1 + run.ilog2() as usize), pattern }, rest)
                    } else {
                        let neighbours = rest & !rest.wrapping_add(1 << first);
                        (Span::solid(start..start + size * count), if run == 1 { rest } else { neighbours })
                    };
                    visit(span);
                    rest &= !served;
                }
            },
        );
    }

    /// Each lane's `size` bytes at `skip` past its offset, zero-extended.
    #[inline(always)]
    pub(crate) fn read(&self, simd: impl Simd, memory: View, skip: u32, size: u32) -> Row {
        let mut row = Row::default();
        for (half, words) in self.halves.iter().zip(row.0.as_chunks_mut::<HALF>().0).filter(|(half, _)| half.lanes != 0)
        {
            let word = |offset: u32| memory.load((offset + skip) as usize, size) as u32;
            match (half.shape, half.window(self.size, memory.len())) {
                (Shape::Broadcast, _) => *words = [word(half.offset); HALF],
                (_, Some(window)) if self.size == 4 && size == 4 => *words = memory.load_half_row(simd, window.start),
                _ if size == 4 => lanes(half.lanes)
                    .for_each(|lane| words[lane % HALF] = memory.load((self.offsets[lane] + skip) as usize, 4) as u32),
                _ => lanes(half.lanes).for_each(|lane| words[lane % HALF] = word(self.offsets[lane])),
            }
        }
        row
    }

    /// The same in few instructions, where all 32 lanes read a word, and both halves are contiguous or both broadcasts.
    #[inline(always)]
    pub(crate) fn read_regular(&self, simd: impl Simd, memory: View) -> Row {
        let [low, high] = [self.halves[0].offset as usize, self.halves[1].offset as usize];
        if self.halves[0].shape == Shape::Broadcast {
            simd.ramp([memory.load(low, 4) as u32, memory.load(high, 4) as u32], 0)
        } else {
            Row::of_halves([memory.load_half_row(simd, low), memory.load_half_row(simd, high)])
        }
    }

    /// Writes the low `size` bytes of each lane's word, and says whether that changed anything.
    /// Where lanes collide the lowest one's value stays, as on hardware.
    #[inline(always)]
    pub(crate) fn write(&self, memory: View, skip: u32, size: u32, row: &Row) -> bool {
        // Each gets a loop of its own.
        match size {
            1 => self.write_lanes(memory, skip, 1, row),
            2 => self.write_lanes(memory, skip, 2, row),
            _ => self.write_lanes(memory, skip, 4, row),
        }
    }

    #[inline(always)]
    fn write_lanes(&self, memory: View, skip: u32, size: u32, row: &Row) -> bool {
        // With all the reads first, their cache misses overlap.
        let at = |lane: usize| (self.offsets[lane] + skip) as usize;
        let differs = |lane| (memory.load(at(lane), size) as u32 ^ row[lane]) << (32 - 8 * size);
        let difference = lanes(self.lanes).fold(0, |all, lane| all | differs(lane));
        let mut active = self.lanes;
        while let Some(lane) = active.checked_ilog2().map(|lane| lane as usize) {
            active ^= 1 << lane;
            memory.store(at(lane), size, row[lane].into());
        }
        difference != 0
    }

    /// Whether all 32 lanes take part, and each half is contiguous.
    #[inline(always)]
    pub(crate) fn is_dense(&self) -> bool {
        self.lanes == Mask::MAX
            && self.halves[0].shape == Shape::Contiguous
            && self.halves[1].shape == Shape::Contiguous
    }

    /// [`Access::write`] in few instructions, for a dense access to words.
    #[inline(always)]
    pub(crate) fn write_words(&self, simd: impl Simd, memory: View, row: &Row) -> bool {
        let changes = !simd.same(&self.read_regular(simd, memory), row);
        for index in [1, 0] {
            memory.store_half_row(simd, self.halves[index].offset as usize, row.half(index));
        }
        changes
    }
}
