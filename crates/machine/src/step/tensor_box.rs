//! Where each element of a tensor's box lies, in global memory and in shared memory.

use ir::{BULK_GRANULE, TensorMap};

use crate::memory::swizzled;

/// What an H100 fills in for a NaN, whatever the type.
pub(super) const FILLED_NAN: u64 = 0x7ff7_7ff7_7ff7_7ff7;

/// Bytes of the box that are neighbours in both memories.
pub(super) struct Run {
    pub global: Global,
    /// From the start of the box.
    pub shared: u32,
    pub bytes: u32,
}

/// Where a run lies in the tensor, with its address.
pub(super) enum Global {
    Inside(u64),
    /// Past the end of a row, but in the same 16 bytes. A load fills it in, and yet an H200 stores it.
    Overhang(u64),
    Outside,
}

/// Why a GPU aborts a copy of the box at `corner`, if it does.
pub(super) fn objection(map: &TensorMap, corner: &[i32], stores: bool) -> Option<String> {
    let start = i64::from(corner[0]) * i64::from(map.element_type().0.bytes());
    if corner.len() != map.rank {
        Some(format!("a copy of {} dimensions whose tensor map has {}", corner.len(), map.rank))
    } else if start % i64::from(BULK_GRANULE) != 0 {
        Some(format!("a tensor copy whose box starts {start} bytes into a row, which is not a multiple of 16"))
    } else if stores && corner.iter().any(|coordinate| *coordinate < 0) {
        Some("a copy to a tensor at a negative coordinate".into())
    } else {
        None
    }
}

/// The room that the box takes in shared memory, where a swizzled row fills its whole span.
pub(super) fn spanned_bytes(map: &TensorMap) -> u32 {
    map.box_bytes() as u32 / row_bytes(map) * pitch(map)
}

/// The box at `corner`, which is known to fit in shared memory from `address` on.
pub(super) fn runs(map: &TensorMap, corner: &[i32], address: u32) -> Vec<Run> {
    let element = i64::from(map.element_type().0.bytes());
    let chunk = if map.swizzle == 0 { row_bytes(map) } else { BULK_GRANULE };
    let end = map.sizes[0] * element as u64;
    let edges = [0, end, end.next_multiple_of(BULK_GRANULE.into())];
    let mut runs = Vec::new();
    for row in 0..map.box_bytes() as u32 / row_bytes(map) {
        let row_address = row_address(map, corner, row);
        for first in (0..row_bytes(map)).step_by(chunk as usize) {
            let shared = swizzled(address + row * pitch(map) + first, map.swizzle.into(), 0) - address;
            let start = i64::from(corner[0]) * element + i64::from(first);
            let [inside, overhang, outside] = edges.map(|edge| (edge as i64 - start).clamp(0, chunk.into()) as u32);
            let at = |skip: u32| row_address.map(|row| row.wrapping_add_signed(start + i64::from(skip)));
            let parts = [
                (0..inside, Global::Outside),
                (inside..overhang, at(inside).map_or(Global::Outside, Global::Inside)),
                (overhang..outside, at(overhang).map_or(Global::Outside, Global::Overhang)),
                (outside..chunk, Global::Outside),
            ];
            for (bytes, global) in parts.into_iter().filter(|(bytes, _)| !bytes.is_empty()) {
                runs.push(Run { global, shared: shared + bytes.start, bytes: bytes.len() as u32 });
            }
        }
    }
    runs
}

/// To nearest, as the copy engine loads a `tf32`.
pub(super) fn round_to_tf32(word: &mut [u8; 4]) {
    let bits = u32::from_le_bytes(*word);
    let rounded = if f32::from_bits(bits).is_nan() { u32::MAX >> 1 } else { bits + 0xfff + (bits >> 13 & 1) };
    *word = (rounded >> 13 << 13).to_le_bytes();
}

/// Where the tensor's row starts that this row of the box is part of; `None` if it is outside.
fn row_address(map: &TensorMap, corner: &[i32], mut row: u32) -> Option<u64> {
    let mut address = map.address;
    for (axis, start) in corner.iter().enumerate().skip(1) {
        let index = i64::from(*start) + i64::from(row % map.count(axis) * map.steps[axis]);
        let index = u64::try_from(index).ok().filter(|index| *index < map.sizes[axis])?;
        address = address.wrapping_add(index.wrapping_mul(map.strides[axis - 1]));
        row /= map.count(axis);
    }
    Some(address)
}

fn row_bytes(map: &TensorMap) -> u32 {
    map.count(0) * map.element_type().0.bytes()
}

fn pitch(map: &TensorMap) -> u32 {
    if map.swizzle == 0 { row_bytes(map) } else { BULK_GRANULE << map.swizzle }
}
