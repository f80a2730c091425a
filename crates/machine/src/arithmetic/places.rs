//! Where a computation finds its operands among rows, so that the same code serves one warp or several.

use ir::{Compute, Value};

use crate::Row;

/// The rows of one word of an input.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    /// The first warp's.
    pub first: u32,
    /// 1, or 0 if that row serves all warps.
    pub stride: u32,
}

/// The low and the high word of each operand.
#[derive(Clone, Copy, Default)]
pub(crate) struct Places {
    pub inputs: [[Place; 2]; 4],
    /// The first warp's rows, which the others' follow.
    pub outputs: [[u32; 2]; 2],
}

impl Place {
    #[inline(always)]
    pub fn of(self, warp: usize) -> usize {
        self.first as usize + self.stride as usize * warp
    }
}

impl Places {
    /// Those in one warp's registers.
    pub fn of(compute: &Compute) -> Option<Places> {
        let words = |value: &Value| [value.reg.0, value.reg.high().0];
        let mut places = Places::default();
        for (index, input) in compute.inputs.iter().enumerate() {
            *places.inputs.get_mut(index)? = words(input).map(|first| Place { first, stride: 0 });
        }
        for (index, output) in compute.outputs.iter().enumerate() {
            *places.outputs.get_mut(index)? = words(output);
        }
        Some(places)
    }

    /// One lane's value of an input.
    #[inline]
    pub fn get(&self, rows: &[Row], input: usize, is_wide: bool, (warp, lane): (usize, usize)) -> u64 {
        let [low, high] = self.inputs[input];
        let high = if is_wide { rows[high.of(warp)][lane] } else { 0 };
        u64::from(high) << 32 | u64::from(rows[low.of(warp)][lane])
    }

    #[inline]
    pub fn set(&self, rows: &mut [Row], output: usize, is_wide: bool, (warp, lane): (usize, usize), bits: u64) {
        let [low, high] = self.outputs[output];
        rows[low as usize + warp].0[lane] = bits as u32;
        if is_wide {
            rows[high as usize + warp].0[lane] = (bits >> 32) as u32;
        }
    }
}
