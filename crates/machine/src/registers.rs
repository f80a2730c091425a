//! A warp's registers: 32 lanes side by side.

use std::ops::{Index, IndexMut};

use ir::{Address, Reg, Value};

use crate::simd::{HalfRow, Portable, Simd};

pub const WARP_SIZE: usize = 32;

/// A set of lanes; bit 0 is lane 0.
pub type Mask = u32;

pub const ALL_LANES: Mask = u32::MAX;

/// The lanes of `mask`, in ascending order.
#[inline(always)]
pub fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let lane = (mask != 0).then_some(first_lane(mask));
            mask &= mask.wrapping_sub(1);
            lane
        },
    )
}

/// The lowest lane of a mask that is not empty.
#[inline(always)]
pub fn first_lane(mask: Mask) -> usize {
    mask.trailing_zeros() as usize % WARP_SIZE
}

/// One word for each lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, align(64))]
pub struct Row(pub [u32; WARP_SIZE]);

impl Row {
    #[inline(always)]
    pub fn splat(word: u32) -> Row {
        Row([word; WARP_SIZE])
    }

    /// A plain loop, which the compiler turns into vector instructions once it is inlined.
    #[inline(always)]
    pub fn from_fn(mut word: impl FnMut(usize) -> u32) -> Row {
        let mut row = Row::splat(0);
        for lane in 0..WARP_SIZE {
            row.0[lane] = word(lane);
        }
        row
    }

    #[inline(always)]
    pub(crate) fn of_halves(halves: [HalfRow; 2]) -> Row {
        Row(bytemuck::cast(halves))
    }

    #[inline(always)]
    pub(crate) fn halves_mut(&mut self) -> &mut [HalfRow; 2] {
        bytemuck::cast_mut(&mut self.0)
    }

    #[inline(always)]
    pub(crate) fn half(&self, index: usize) -> &HalfRow {
        &self.0.as_chunks().0[index]
    }

    /// Takes the lanes of `mask` from `new`.
    #[inline(always)]
    pub fn blend(&mut self, mask: Mask, new: &Row) {
        Portable.write(self, mask, new);
    }
}

impl Index<usize> for Row {
    type Output = u32;

    #[inline(always)]
    fn index(&self, lane: usize) -> &u32 {
        &self.0[lane]
    }
}

/// All the registers of one warp.
#[derive(Clone, Debug, Default)]
pub struct Registers(Vec<Row>);

impl Registers {
    pub fn new(count: u32) -> Registers {
        Registers(vec![Row::splat(0); count as usize])
    }

    #[inline(always)]
    pub(crate) fn rows(&mut self) -> &mut [Row] {
        &mut self.0
    }

    /// Writes the lanes of `mask`, and leaves the others as they are.
    #[inline(always)]
    pub(crate) fn write(&mut self, reg: Reg, mask: Mask, row: &Row) {
        self[reg].blend(mask, row);
    }

    /// One lane's value.
    #[inline]
    pub fn get(&self, value: Value, lane: usize) -> u64 {
        let high = if value.wide { self[value.reg.high()][lane] } else { 0 };
        u64::from(high) << 32 | u64::from(self[value.reg][lane])
    }

    /// One lane's generic address.
    pub fn address(&self, address: &Address, lane: usize) -> u64 {
        let sum = self.get(address.base, lane).wrapping_add_signed(address.offset.into());
        address.space.window().map_or(sum, |window| u64::from(window) << 32 | u64::from(sum as u32))
    }

    #[inline]
    pub(crate) fn set(&mut self, value: Value, lane: usize, bits: u64) {
        self[value.reg].0[lane] = bits as u32;
        if value.wide {
            self[value.reg.high()].0[lane] = (bits >> 32) as u32;
        }
    }
}

impl Index<Reg> for Registers {
    type Output = Row;

    #[inline(always)]
    fn index(&self, reg: Reg) -> &Row {
        &self.0[reg.index()]
    }
}

impl IndexMut<Reg> for Registers {
    #[inline(always)]
    fn index_mut(&mut self, reg: Reg) -> &mut Row {
        &mut self.0[reg.index()]
    }
}
