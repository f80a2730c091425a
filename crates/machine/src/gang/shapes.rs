//! Patterns of integers over a gang's lanes, such as that of `threadIdx.x % 16 * 4`. Each is kept once, and has a number.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{GANG_WARPS, Masks};
use crate::memory::HALF;
use crate::simd::{Portable, Simd};
use crate::{Row, WARP_SIZE};

/// With 1 KB each.
const MAX_SHAPES: usize = 1 << 14;
const LINE_BYTES: u32 = 64;
const MAX_LINES: usize = 64;

/// The number of a shape, for as long as one [`super::Runner`] lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ShapeId(pub u32);

/// In each lane, a shape's word plus an offset, wrapping.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(align(8))]
pub(super) struct Shaped {
    pub shape: ShapeId,
    pub offset: u32,
}

/// A word for each lane, of which the least is 0.
pub(super) struct Shape {
    pub rows: Box<[Row]>,
    /// The greatest word, and the bits that any has.
    pub extent: u32,
    pub bits: u32,
    /// For each warp, its least and its greatest word.
    pub ranges: [(u32, u32); GANG_WARPS],
    pub layouts: [Layout; GANG_WARPS],
    /// By how much each lane's word is above the one before, if that is the same for all.
    pub step: Option<u32>,
    /// Whether all warps have the same words.
    pub repeats: bool,
    /// That of every half, if they all have the same.
    pub spacing: Spacing,
    /// If the words are addresses, the cache lines that they lie in, unless those are many.
    pub lines: Box<[u32]>,
    /// The lanes whose word is 0. For a predicate, these are the true ones.
    pub zeros: Masks,
}

/// How a warp's words lie if they are addresses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Layout {
    pub halves: [Spacing; 2],
    /// The second half has the words of the first.
    pub has_twins: bool,
}

/// How far apart the words of 16 lanes are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spacing {
    Zero,
    Four,
    Other,
}

/// All the shapes that a launch has had.
pub(super) struct Shapes {
    all: Vec<Shape>,
    by_hash: FxHashMap<u64, ShapeId>,
}

impl ShapeId {
    /// All zeros, for any number of warps.
    pub const FLAT: ShapeId = ShapeId(0);
}

impl Shaped {
    #[inline(always)]
    pub fn uniform(word: u32) -> Shaped {
        Shaped { shape: ShapeId::FLAT, offset: word }
    }

    #[inline(always)]
    pub fn as_uniform(self) -> Option<u32> {
        (self.shape == ShapeId::FLAT).then_some(self.offset)
    }

    #[inline(always)]
    pub fn plus(self, word: u32) -> Shaped {
        Shaped { offset: self.offset.wrapping_add(word), ..self }
    }
}

impl Layout {
    #[inline(always)]
    pub fn of(simd: impl Simd, row: &Row) -> Layout {
        // Most rows that have no layout show it at their ends.
        if ![0, 4 * (HALF as u32 - 1)].contains(&row[HALF - 1].wrapping_sub(row[0])) && row[0] != row[HALF] {
            return Layout { halves: [Spacing::Other; 2], has_twins: false };
        }
        let firsts = [row[0], row[HALF]];
        let flat = simd.ramp(firsts, 0);
        let words = simd.ramp(firsts, 4);
        let mut halves = [Spacing::Other; 2];
        for (half, spacing) in halves.iter_mut().enumerate() {
            if simd.equal(row.half(half), words.half(half)) == 0xffff {
                *spacing = Spacing::Four;
            } else if simd.equal(row.half(half), flat.half(half)) == 0xffff {
                *spacing = Spacing::Zero;
            }
        }
        Layout { halves, has_twins: simd.equal(row.half(0), row.half(1)) == 0xffff }
    }
}

impl Shape {
    fn new(rows: Box<[Row]>) -> Shape {
        let row = |warp: usize| rows.get(warp).unwrap_or(&rows[0]);
        let range =
            |row: &Row| row.0.iter().fold((u32::MAX, 0), |(least, most), word| (least.min(*word), most.max(*word)));
        let ranges: [(u32, u32); GANG_WARPS] = std::array::from_fn(|warp| range(row(warp)));
        let step = rows[0][1];
        let is_ramp = (0..)
            .zip(rows.iter().flat_map(|row| &row.0))
            .all(|(index, word): (u64, _)| u64::from(*word) == index * u64::from(step));
        let layouts: [Layout; GANG_WARPS] = std::array::from_fn(|warp| Layout::of(Portable, row(warp)));
        let mut lines: Vec<u32> =
            rows.iter().flat_map(|row| row.0).map(|word| word / LINE_BYTES * LINE_BYTES).collect();
        lines.dedup();
        let first = layouts[0].halves[0];
        Shape {
            spacing: if layouts.iter().all(|layout| layout.halves == [first; 2]) { first } else { Spacing::Other },
            lines: if lines.len() <= MAX_LINES { lines.into() } else { Box::default() },
            step: is_ramp.then_some(step),
            extent: ranges.iter().fold(0, |all, (_, most)| all.max(*most)),
            bits: rows.iter().fold(0, |all, row| row.0.iter().fold(all, |all, word| all | word)),
            ranges,
            layouts,
            repeats: rows.iter().all(|row| *row == rows[0]),
            zeros: std::array::from_fn(|warp| Portable.lanes_where(|lane| row(warp)[lane] == 0)),
            rows,
        }
    }
}

impl Shapes {
    pub fn new() -> Shapes {
        Shapes { all: vec![Shape::new([Row::default(); GANG_WARPS].into())], by_hash: FxHashMap::default() }
    }

    #[inline(always)]
    pub fn get(&self, id: ShapeId) -> &Shape {
        &self.all[id.0 as usize]
    }

    #[inline(always)]
    pub fn row(&self, value: Shaped, warp: usize) -> Row {
        let row = &self.get(value.shape).rows[warp];
        Row::from_fn(|lane| row[lane].wrapping_add(value.offset))
    }

    /// These words, as a shape and an offset. If they lie less than 2^31 apart, the offset is the least of them.
    pub fn intern(&mut self, rows: &[Row]) -> Option<Shaped> {
        let first = rows[0][0];
        let distances = rows.iter().flat_map(|row| &row.0).map(|word| word.wrapping_sub(first) as i32);
        let offset = first.wrapping_add_signed(distances.min().unwrap_or(0));
        let rows: Box<[Row]> = rows.iter().map(|row| Row::from_fn(|lane| row[lane].wrapping_sub(offset))).collect();
        if rows.iter().all(|row| row.0 == [0; WARP_SIZE]) {
            return Some(Shaped::uniform(offset));
        }
        let hash = rows.iter().fold(0, |hash, row| FxBuildHasher.hash_one((hash, row.0)));
        if let Some(&shape) = self.by_hash.get(&hash).filter(|known| self.get(**known).rows == rows) {
            return Some(Shaped { shape, offset });
        } else if self.all.len() == MAX_SHAPES {
            return None;
        }
        let shape = ShapeId(self.all.len() as u32);
        self.all.push(Shape::new(rows));
        self.by_hash.insert(hash, shape);
        Some(Shaped { shape, offset })
    }
}
