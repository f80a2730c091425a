//! The loop of a computation over warps. It tests each operand's bounds once, since a test for each warp would take as
//! long as the arithmetic.
#![allow(unsafe_code, reason = "a vector primitive")]

use std::ops::Range;

use super::Place;
use crate::simd::Simd;
use crate::{Mask, Row};

/// For each of `warps`, writes the lanes of its mask with what `compute` makes of its rows. An output may be an input.
#[inline(always)]
pub(crate) fn sweep<const INPUTS: usize, const OUTPUTS: usize>(
    simd: impl Simd,
    rows: &mut [Row],
    (inputs, outputs): ([Place; INPUTS], [u32; OUTPUTS]),
    (warps, mask_of): (Range<usize>, impl Fn(usize) -> Mask),
    compute: impl Fn([&Row; INPUTS]) -> [Row; OUTPUTS],
) {
    // A warp's number has few bits, so that no index can overflow.
    let last = usize::from(warps.end.saturating_sub(1) as u8);
    let mut most = 0;
    for input in &inputs {
        most = most.max(input.of(last));
    }
    for output in &outputs {
        most = most.max(*output as usize + last);
    }
    assert!(most < rows.len() && warps.end <= last + 1, "an operand leaves the registers");
    for warp in warps {
        let mask = mask_of(warp);
        if mask == 0 {
            continue;
        }
        let mut own = [&rows[most]; INPUTS];
        for input in 0..INPUTS {
            // SAFETY: no warp's row comes after that of the last, which is in bounds.
            own[input] = unsafe { rows.get_unchecked(inputs[input].of(warp)) };
        }
        let results = compute(own);
        for output in 0..OUTPUTS {
            // SAFETY: as above.
            simd.write(unsafe { rows.get_unchecked_mut(outputs[output] as usize + warp) }, mask, &results[output]);
        }
    }
}
