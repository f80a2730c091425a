//! What bulk copies and `wgmma` touch. Unlike an [`Access`], it has no pattern by lanes.

use std::ops::Range;

use ir::{BULK_GRANULE, TensorMap};

use super::{Access, MemoryObject, Region};
use crate::simd::Portable;
use crate::{BlockId, Row, WARP_SIZE};

/// A memory object that such an instruction reaches.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub object: MemoryObject,
    /// The generic address at which it starts.
    pub base: u64,
    pub size: u32,
    /// See [`Access::peer`].
    pub peer: Option<BlockId>,
}

/// Bytes that a copy moves together, by their offsets.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    /// `None` for what lies outside a tensor, and is filled in.
    pub from: Option<u32>,
    pub to: u32,
    pub bytes: u32,
}

/// One thread's bulk copy. An end is `None` if it is a tensor, and the box lies wholly outside it.
pub struct Transfer {
    pub from: Option<Place>,
    pub to: Option<Place>,
    /// The tensor map, and its offset.
    pub map: Option<(Place, u32)>,
    pub pieces: Vec<Piece>,
}

/// A factor of one warp's `wgmma`, in shared memory. Its lines are the rows of A, or the columns of B.
pub struct Factor {
    pub place: Place,
    pub lines: u32,
    pub is_transposed: bool,
    /// The offset of every 16 bytes. A chunk is part of one line; or, if it is transposed, an element of each of eight.
    pub chunks: Vec<u32>,
}

impl Place {
    /// The bytes as if the lanes of a warp had touched them side by side.
    pub fn accesses(self, runs: Vec<Range<u32>>) -> impl Iterator<Item = Access> {
        let region = Region { object: self.object, base: self.base, size: self.size };
        runs.into_iter().flat_map(move |Range { start, end }| {
            let size = 1 << (start | end | BULK_GRANULE).trailing_zeros();
            (start..end).step_by(size as usize * WARP_SIZE).map(move |first| {
                let lanes = !u32::MAX.unbounded_shl((end - first) / size);
                let offsets = Row::from_fn(|lane| first.wrapping_add(lane as u32 * size));
                Access { peer: self.peer, ..Access::new(Portable, region, lanes, offsets, size) }
            })
        })
    }
}

impl Transfer {
    pub fn read(&self) -> Vec<Range<u32>> {
        runs(self.pieces.iter().filter_map(|piece| piece.from.map(|from| from..from + piece.bytes)))
    }

    pub fn read_of_map(&self) -> Vec<Range<u32>> {
        self.map.iter().map(|(_, offset)| *offset..offset + TensorMap::BYTES as u32).collect()
    }

    pub fn written(&self) -> Vec<Range<u32>> {
        runs(self.pieces.iter().map(|piece| piece.to..piece.to + piece.bytes))
    }
}

impl Factor {
    pub fn read(&self) -> Vec<Range<u32>> {
        runs(self.chunks.iter().map(|chunk| *chunk..chunk + BULK_GRANULE))
    }

    /// The lines that the chunk with this index belongs to.
    pub fn lines_of(&self, chunk: usize) -> Range<usize> {
        let abreast = if self.is_transposed { 8 } else { 1 };
        let first = chunk / (self.chunks.len() * abreast / self.lines as usize) * abreast;
        first..first + abreast
    }
}

/// The same bytes in ascending runs that do not touch.
fn runs(ranges: impl Iterator<Item = Range<u32>>) -> Vec<Range<u32>> {
    let mut all: Vec<_> = ranges.collect();
    all.sort_unstable_by_key(|run| run.start);
    all.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    all
}

/// Where the chunk at a shared address goes, if chunks trade places within spans of `16 << mode` bytes. The pattern
/// starts anew `phase` lines of 128 bytes after each multiple of 1024.
pub(crate) fn swizzled(address: u32, mode: u32, phase: u32) -> u32 {
    address ^ ((address >> 7).wrapping_sub(phase) & ((1 << mode) - 1)) << 4
}
