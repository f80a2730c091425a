//! The registers that hold a value from the start: constants, arguments and a thread's place in the grid.

use ir::{InitialValue, Special};

use crate::{Launch, Row, WARP_SIZE, WarpId};

pub(crate) fn row(initial: InitialValue, launch: &Launch, warp: WarpId) -> Row {
    let special = match initial {
        InitialValue::Word(word) => return Row::splat(word),
        InitialValue::Argument(offset) => {
            let byte = |index| launch.arguments.get(offset as usize + index).copied().unwrap_or(0);
            return Row::splat(u32::from_le_bytes(std::array::from_fn(byte)));
        }
        InitialValue::Special(special) => special,
    };
    match special {
        Special::ThreadIndex(axis) => {
            Row::from_fn(|lane| launch.thread_index(warp.index * WARP_SIZE as u32 + lane as u32)[axis])
        }
        Special::BlockSize(axis) => Row::splat(launch.block[axis]),
        Special::BlockIndex(axis) => Row::splat(launch.block_index(warp.block.index)[axis]),
        Special::GridSize(axis) => Row::splat(launch.grid[axis]),
        Special::ClusterSize(axis) => Row::splat(launch.cluster_shape()[axis]),
        Special::HasClusters => Row::splat(if launch.cluster.is_some() { u32::MAX } else { 0 }),
        Special::Lane => Row::from_fn(|lane| lane as u32),
        Special::Warp => Row::splat(warp.index),
        Special::LaneMask { below, own, above } => Row::from_fn(|lane| {
            let bit = 1u32 << lane;
            (u32::from(below) * (bit - 1)) | (u32::from(own) * bit) | (u32::from(above) * !(bit | (bit - 1)))
        }),
        Special::Multiprocessors => Row::splat(launch.limits.multiprocessors.unwrap_or(1)),
        Special::GridId => Row::splat(launch.id),
        Special::DynamicSharedBytes => Row::splat(launch.shared_bytes),
        Special::GridWorkspace { high } => Row::splat((launch.grid_workspace >> if high { 32 } else { 0 }) as u32),
    }
}

pub(super) fn differs_between_blocks(initial: InitialValue) -> bool {
    matches!(initial, InitialValue::Special(Special::BlockIndex(_)))
}
