//! The fast path: up to eight warps of a block run as one gang, with one dispatch for all their lanes.
//!
//! A gang runs its warps side by side, where the default schedule runs them one after another. The result is the same
//! only if the block has no race, so a [`Monitor`] must see to that. Anything that is not plainly harmless, from a bad
//! address to an instruction that is not known here, ends the run in a [`Doubt`]. The caller then undoes the launch
//! and gives it to the plain step, which alone explains faults.
//!
//! Most integers in a kernel are a fixed pattern over the lanes plus a number, and are kept so (`shapes`, `affine`).
//! Then an address costs a few scalar operations, and an access one test of its bounds.

mod affine;
mod atomic;
mod collective;
mod compute;
mod control;
mod local;
mod locate;
mod matrix;
mod moves;
mod paths;
mod program;
mod runner;
mod shapes;
mod slots;
mod tensor;
mod transfer;
mod unset;
mod values;

use std::ops::Range;

pub use atomic::Updates;
use ir::{Copies, Order};
pub(crate) use program::Program;
pub use runner::{Runner, Sharing, Totals};
pub use shapes::ShapeId;

use crate::{Mask, MemoryObject, Position, Row, View};

/// The most warps in a gang. A value then takes 1 KB, so that the live ones stay in the first cache.
pub const GANG_WARPS: usize = 8;

/// Some lanes of each warp of a gang.
pub type Masks = [Mask; GANG_WARPS];

/// Why gangs cannot vouch for a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The order of the warps matters, so gangs of one warp each may still do.
    TooWide,
    /// The order of the blocks matters, so one runner may still do.
    NeedsOneThread,
    /// One block writes what another touches, so they cannot be checked each by itself.
    BlocksConflict,
    Other(&'static str),
}

/// What an access does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Load,
    Store,
    Atomic,
}

/// What one instruction of a gang is about to touch, within the bounds of one shared variable or allocation.
pub struct GangAccess<'a> {
    pub position: Position,
    pub usage: Usage,
    pub order: &'a Order,
    pub object: MemoryObject,
    /// Bytes for each lane.
    pub size: u32,
    /// The index in its block of the gang's first warp.
    pub first_warp: u32,
    /// One for each warp of the gang.
    pub masks: &'a [Mask],
    /// A lane's offset in the object is its word of these plus `start`, wrapping.
    pub rows: &'a [Row],
    pub start: u32,
    /// Names `rows`, if other accesses may have the same.
    pub shape: Option<ShapeId>,
    /// No lane touches a byte outside these.
    pub reach: Range<u32>,
    /// For each warp, bounds on its words of `rows`, if they are known.
    pub ranges: Option<&'a [(u32, u32)]>,
    /// Whether every byte of `reach` is touched.
    pub is_dense: bool,
}

impl GangAccess<'_> {
    /// That of each lane.
    #[inline(always)]
    pub fn offsets(&self) -> impl Iterator<Item = u32> {
        let start = self.start;
        self.masks
            .iter()
            .zip(self.rows)
            .flat_map(move |(mask, row)| crate::lanes(*mask).map(move |lane| row[lane].wrapping_add(start)))
    }
}

/// Whether a monitor wants to see more of an instruction's accesses to the same object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    Lasting,
    Spent,
}

/// Watches the gangs of one block after another, and may doubt them.
pub trait Monitor {
    /// `memory` is the whole object, as it was before.
    fn access(&mut self, access: &GangAccess, memory: View) -> Result<Interest, Doubt>;

    /// All the threads of these warps have met in a `__syncwarp`.
    fn warps_synchronised(&mut self, warps: u32);

    /// All the live threads of the gang that starts at `first_warp` commit their copies, or wait for them.
    fn copies(&mut self, first_warp: u32, copies: Copies) -> Result<(), Doubt>;

    fn block_synchronised(&mut self) -> Result<(), Doubt>;

    /// Comes now and then in a long loop, with the count of all the runner's blocks.
    fn poll(&mut self, warp_instructions: u64) -> Result<(), Doubt>;
}

/// A bit for each warp that has any lanes.
#[inline(always)]
fn warps_of(masks: &Masks) -> u32 {
    crate::simd::nonzero(masks)
}

/// From the first warp that has any lanes to the last. There must be one.
#[inline(always)]
fn span(masks: &Masks) -> Range<usize> {
    let warps = warps_of(masks);
    warps.trailing_zeros() as usize..(u32::BITS - warps.leading_zeros()) as usize
}

/// Each warp that has any lanes, with those.
#[inline(always)]
fn active(masks: &Masks) -> impl Iterator<Item = (usize, Mask)> {
    crate::lanes(warps_of(masks)).map(
        #[inline(always)]
        |warp| (warp % GANG_WARPS, masks[warp % GANG_WARPS]),
    )
}

#[inline(always)]
fn both(a: &Masks, b: &Masks) -> Masks {
    std::array::from_fn(|warp| a[warp] & b[warp])
}

#[inline(always)]
fn without(a: &Masks, b: &Masks) -> Masks {
    std::array::from_fn(|warp| a[warp] & !b[warp])
}

const NOBODY: Masks = [0; GANG_WARPS];
const FIRST_WARP: Masks = [Mask::MAX, 0, 0, 0, 0, 0, 0, 0];
