//! A warp's access to one place, with its bounds checked and its pattern known.

use std::ops::Range;

use ir::Space;

use crate::simd::{Portable, Simd};
use crate::{AllocationId, Mask, Row, first_lane, lanes};

/// Patterns are found for each 16 lanes, because a warp in a 16x16 block spans two rows.
const HALF: usize = 16;
const HALVES: [Mask; 2] = [0x0000_ffff, 0xffff_0000];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Global(AllocationId),
    /// The kernel's shared variable with this index.
    Shared(u32),
    Local,
    Arguments,
}

/// The generic addresses of a place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    pub place: Place,
    pub base: u64,
    pub size: u32,
}

impl Region {
    #[inline(always)]
    pub fn in_window(space: Space, place: Place, address: u32, size: u32) -> Region {
        Region { place, base: u64::from(space.window().unwrap_or(0)) << 32 | u64::from(address), size }
    }

    #[inline(always)]
    pub fn holds(&self, address: u64, size: u32) -> bool {
        self.size.checked_sub(size).is_some_and(|last| address.wrapping_sub(self.base) <= last.into())
    }
}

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

#[derive(Clone, Debug)]
pub struct Access {
    pub place: Place,
    /// The generic address at which the place starts.
    pub base: u64,
    pub lanes: Mask,
    /// Each lane's offset in the place. Its address, though not always its offset, is a multiple of the size.
    pub offsets: Row,
    /// Bytes for each lane.
    pub size: u32,
    /// Either may have no lanes.
    pub halves: [Half; 2],
}

impl Half {
    #[inline(always)]
    fn new(simd: impl Simd, index: usize, lanes: Mask, offsets: &Row, size: u32) -> Half {
        let (lanes, words) = (lanes & HALVES[index], &offsets.0.as_chunks::<HALF>().0[index]);
        let (own, first) = (lanes >> (HALF * index), first_lane(lanes) % HALF);
        let offset = words[first];
        let origin = offset.wrapping_sub(first as u32 * size);
        let shape = if own & !simd.equal(words, &[offset; HALF]) == 0 {
            Shape::Broadcast
        } else if own & !simd.equal(words, &ramp(origin, size)) == 0 {
            Shape::Contiguous
        } else {
            Shape::Scattered
        };
        Half { lanes, shape, offset }
    }

    /// The bytes of all 16 lanes, if the half is contiguous and they are all in bounds.
    #[inline(always)]
    fn window(&self, size: u32, len: usize) -> Option<Range<usize>> {
        let start = (self.offset as usize).checked_sub(size as usize * (first_lane(self.lanes) % HALF))?;
        let end = start + size as usize * HALF;
        (self.shape == Shape::Contiguous && end <= len).then_some(start..end)
    }
}

#[inline(always)]
fn ramp(origin: u32, size: u32) -> [u32; HALF] {
    let mut words = [origin; HALF];
    for (lane, word) in words.iter_mut().enumerate() {
        *word = word.wrapping_add((lane as u32) << size.trailing_zeros());
    }
    words
}

impl Access {
    #[inline(always)]
    pub(crate) fn new(simd: impl Simd, region: Region, lanes: Mask, offsets: Row, size: u32) -> Access {
        let halves = [Half::new(simd, 0, lanes, &offsets, size), Half::new(simd, 1, lanes, &offsets, size)];
        Access { place: region.place, base: region.base, lanes, offsets, size, halves }
    }

    /// The part of it that `lanes` make.
    pub fn within(&self, lanes: Mask) -> Access {
        let region = Region { place: self.place, base: self.base, size: 0 };
        Access::new(Portable, region, self.lanes & lanes, self.offsets, self.size)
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

    /// Gives `visit` the bytes that are touched, as few ranges of offsets, each with the lanes that touch it.
    #[inline(always)]
    pub fn for_each_span(&self, mut visit: impl FnMut(Mask, Range<usize>)) {
        let (size, [low, high]) = (self.size as usize, self.halves);
        if self.is_dense() && high.offset as usize == low.offset as usize + HALF * size {
            return visit(self.lanes, low.offset as usize..high.offset as usize + HALF * size);
        }
        for half in self.halves.iter().filter(|half| half.lanes != 0) {
            let (start, run) = (half.offset as usize, half.lanes >> first_lane(half.lanes));
            match half.shape {
                Shape::Broadcast => visit(half.lanes, start..start + size),
                Shape::Contiguous if run & (run + 1) == 0 => {
                    visit(half.lanes, start..start + size * run.trailing_ones() as usize)
                }
                _ => lanes(half.lanes).for_each(|lane| {
                    let start = self.offsets[lane] as usize;
                    visit(1 << lane, start..start + size)
                }),
            }
        }
    }

    /// Each lane's `size` bytes at `skip` past its offset, zero-extended.
    #[inline(always)]
    pub(crate) fn read(&self, memory: &[u8], skip: u32, size: u32) -> Row {
        let mut row = Row::default();
        for (half, words) in self.halves.iter().zip(row.0.as_chunks_mut::<HALF>().0).filter(|(half, _)| half.lanes != 0)
        {
            let word = |offset: u32| read_le(memory, (offset + skip) as usize, size) as u32;
            match (half.shape, half.window(self.size, memory.len())) {
                (Shape::Broadcast, _) => *words = [word(half.offset); HALF],
                (_, Some(window)) if self.size == 4 && size == 4 => {
                    *words = bytemuck::pod_read_unaligned(&memory[window])
                }
                _ => lanes(half.lanes).for_each(|lane| words[lane % HALF] = word(self.offsets[lane])),
            }
        }
        row
    }

    /// The same in few instructions, where all 32 lanes read a word.
    #[inline(always)]
    pub(crate) fn read_words(&self, memory: &[u8], row: &mut Row) {
        let word = |offset: u32| bytemuck::pod_read_unaligned(&memory[offset as usize..offset as usize + 4]);
        for index in 0..2 {
            let (half, words) = (&self.halves[index], &mut row.0.as_chunks_mut::<HALF>().0[index]);
            let start = half.offset as usize;
            match half.shape {
                Shape::Broadcast => *words = [word(half.offset); HALF],
                Shape::Contiguous => *words = bytemuck::pod_read_unaligned(&memory[start..start + 4 * HALF]),
                Shape::Scattered => (0..HALF).for_each(|lane| words[lane] = word(self.offsets[HALF * index + lane])),
            }
        }
    }

    /// Writes the low `size` bytes of each lane's word, and says whether that changed anything.
    /// Where lanes collide the lowest one's value stays, as on hardware.
    #[inline(always)]
    pub(crate) fn write(&self, memory: &mut [u8], skip: u32, size: u32, row: &Row) -> bool {
        let (mut difference, mut active) = (0, self.lanes);
        while let Some(lane) = active.checked_ilog2() {
            active ^= 1 << lane;
            let (at, word) = ((self.offsets[lane as usize] + skip) as usize, row[lane as usize]);
            difference |= (read_le(memory, at, size) as u32 ^ word) << (32 - 8 * size);
            match size {
                1 => memory[at] = word as u8,
                2 => memory[at..at + 2].copy_from_slice(&(word as u16).to_le_bytes()),
                _ => memory[at..at + 4].copy_from_slice(&word.to_le_bytes()),
            }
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
    pub(crate) fn write_words(&self, simd: impl Simd, memory: &mut [u8], row: &Row) -> bool {
        let mut same = HALVES[0];
        for index in [1, 0] {
            let (start, words) = (self.halves[index].offset as usize, &row.0.as_chunks::<HALF>().0[index]);
            let bytes = &mut memory[start..start + 4 * HALF];
            same &= simd.equal(&bytemuck::pod_read_unaligned(bytes), words);
            bytes.copy_from_slice(bytemuck::bytes_of(words));
        }
        same != HALVES[0]
    }
}

/// The little-endian number in 1, 2, 4 or 8 bytes.
#[inline(always)]
pub fn read_le(memory: &[u8], at: usize, size: u32) -> u64 {
    fn bytes<const N: usize>(memory: &[u8], at: usize) -> [u8; N] {
        std::array::from_fn(|index| memory[at..at + N][index])
    }
    match size {
        4 => u32::from_le_bytes(bytes(memory, at)).into(),
        1 => memory[at].into(),
        2 => u16::from_le_bytes(bytes(memory, at)).into(),
        _ => u64::from_le_bytes(bytes(memory, at)),
    }
}
