//! A warp's access to one place, with its bounds checked and its pattern known.

use ir::Space;

use crate::simd::Simd;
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
    shapes: [Shape; 2],
}

impl Access {
    #[inline(always)]
    pub(crate) fn new(
        simd: impl Simd,
        Region { place, base, .. }: Region,
        lanes: Mask,
        offsets: Row,
        size: u32,
    ) -> Access {
        let first = [first_lane(lanes & HALVES[0]), first_lane(lanes & HALVES[1])];
        let by_half = |words: [u32; 2]| Row::from_fn(|lane| words[lane / HALF]);
        let first_offsets = by_half([offsets[first[0]], offsets[first[1]]]);
        let first_lanes = by_half([first[0] as u32, first[1] as u32]);
        let shift = size.trailing_zeros();
        let apart = lanes & simd.lanes_where(|lane| offsets[lane] != first_offsets[lane]);
        let out_of_step = lanes
            & simd.lanes_where(|lane| {
                offsets[lane].wrapping_sub(first_offsets[lane])
                    != (lane as u32).wrapping_sub(first_lanes[lane]) << shift
            });
        let shape = |half: Mask| match (apart & half, out_of_step & half) {
            (0, _) => Shape::Broadcast,
            (_, 0) => Shape::Contiguous,
            _ => Shape::Scattered,
        };
        Access { place, base, lanes, offsets, size, shapes: [shape(HALVES[0]), shape(HALVES[1])] }
    }

    #[inline(always)]
    pub fn address(&self, lane: usize) -> u64 {
        self.base + u64::from(self.offsets[lane])
    }

    /// The lanes of each half of the warp that has any, and their pattern.
    #[inline(always)]
    pub fn halves(&self) -> impl Iterator<Item = (Mask, Shape)> {
        (0..2).map(|half| (self.lanes & HALVES[half], self.shapes[half])).filter(|(lanes, _)| *lanes != 0)
    }

    #[inline(always)]
    pub fn uniform_offset(&self) -> Option<u32> {
        let (first, last) = (self.offsets[first_lane(self.lanes)], self.offsets[self.lanes.checked_ilog2()? as usize]);
        (self.shapes == [Shape::Broadcast; 2] && first == last).then_some(first)
    }

    /// Each lane's `size` bytes at `skip` past its offset, zero-extended.
    #[inline(always)]
    pub(crate) fn read(&self, memory: &[u8], skip: u32, size: u32) -> Row {
        let mut row = Row::default();
        for (half, words) in row.0.as_chunks_mut::<HALF>().0.iter_mut().enumerate() {
            let active = self.lanes & HALVES[half];
            let at = |lane: usize| (self.offsets[lane] + skip) as usize;
            match (self.shapes[half], self.window(half, memory.len())) {
                _ if active == 0 => {}
                (Shape::Broadcast, _) => *words = [read_le(memory, at(first_lane(active)), size) as u32; HALF],
                (_, Some(start)) if size == 4 => {
                    let bytes = memory[start..start + 4 * HALF].as_chunks().0;
                    *words = std::array::from_fn(|lane| u32::from_le_bytes(bytes[lane]));
                }
                _ => lanes(active).for_each(|lane| words[lane % HALF] = read_le(memory, at(lane), size) as u32),
            }
        }
        row
    }

    /// Writes the low `size` bytes of each lane's word, and says whether that changed anything.
    /// Where lanes collide the lowest one's value stays, as on hardware.
    #[inline(always)]
    pub(crate) fn write(&self, memory: &mut [u8], skip: u32, size: u32, row: &Row) -> bool {
        let mut difference = 0;
        for (half, words) in row.0.as_chunks::<HALF>().0.iter().enumerate().rev() {
            let mut active = self.lanes & HALVES[half];
            if let Some(start) = self.window(half, memory.len()).filter(|_| size == 4 && active == HALVES[half]) {
                for (old, word) in memory[start..start + 4 * HALF].as_chunks_mut().0.iter_mut().zip(words) {
                    difference |= u32::from_le_bytes(*old) ^ word;
                    *old = word.to_le_bytes();
                }
                continue;
            }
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
        }
        difference != 0
    }

    /// Where the 16 words of a contiguous half start, if all of them are in bounds.
    #[inline(always)]
    fn window(&self, half: usize, len: usize) -> Option<usize> {
        let first = first_lane(self.lanes & HALVES[half]);
        let start = (self.offsets[first] as usize).checked_sub(4 * (first % HALF))?;
        (self.shapes[half] == Shape::Contiguous && self.size == 4 && start + 4 * HALF <= len).then_some(start)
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
