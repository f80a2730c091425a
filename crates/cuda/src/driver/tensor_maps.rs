//! Tensor map object management.

use device::{Code, MAX_TENSOR_RANK, Result, TensorMap, require};

use crate::foreign::Ptr;
use crate::process::context;

/// A `CUtensorMap`.
type Encoded = [u8; TensorMap::BYTES];

/// For each `CUtensorMapDataType` of an H100, the number that the PTX ISA gives that type.
const ELEMENTS: [u8; 13] = [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 11, 12];

fn store(place: Ptr<Encoded>, map: TensorMap) -> Result {
    require(context()?.gpu().has_clusters(), Code::NotSupported)?;
    require(map.is_valid(), Code::InvalidValue)?;
    place.set(map.encode())
}

/// The first `count` values, and zeros after them.
fn padded<T: Copy + Default>(values: Ptr<T>, count: usize) -> Result<[T; MAX_TENSOR_RANK]> {
    let mut all = [T::default(); MAX_TENSOR_RANK];
    if count > 0 {
        all[..count].copy_from_slice(&values.get_all(count)?);
    }
    Ok(all)
}

export! {
    fn cuTensorMapEncodeTiled(
        place: Ptr<Encoded>, element: u32, rank: u32, address: u64, sizes: Ptr<u64>, strides: Ptr<u64>,
        box_sizes: Ptr<u32>, steps: Ptr<u32>, interleave: u32, swizzle: u32, promotion: u32, fill: u32
    ) {
        let rank = rank as usize;
        let are_known = interleave <= 2 && swizzle <= 3 && promotion <= 3 && fill <= 1;
        require(are_known && (1..=MAX_TENSOR_RANK).contains(&rank), Code::InvalidValue)?;
        store(place, TensorMap {
            address,
            rank,
            element: *ELEMENTS.get(element as usize).ok_or(Code::InvalidValue)?,
            interleave: interleave as u8,
            swizzle: swizzle as u8,
            fills_with_nan: fill == 1,
            strides: padded(strides, rank - 1)?,
            sizes: padded(sizes, rank)?,
            box_sizes: padded(box_sizes, rank)?,
            steps: padded(steps, rank)?,
        })
    }

    fn cuTensorMapReplaceAddress(place: Ptr<Encoded>, address: u64) {
        let map = TensorMap::decode(&place.get()?).ok_or(Code::InvalidValue)?;
        store(place, TensorMap { address, ..map })
    }
}
