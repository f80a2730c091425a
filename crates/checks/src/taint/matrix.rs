//! Which elements of a matrix instruction's result depend on a tainted input. A row of A reaches only that row of the
//! product and a column of B only that column, so padding that nobody wrote does no harm.

use ir::{Fragment, Matrix, Product};
use machine::{ALL_LANES, Mask, lanes};

use super::registers::{Tainted, TaintedRegisters};

pub(super) fn propagate(matrix: &Matrix, taints: &mut TaintedRegisters, written: Mask) {
    if matrix.inputs.iter().flat_map(Fragment::regs).all(|reg| taints.lanes(reg) == 0) {
        return matrix.result.regs().for_each(|reg| taints.clear(reg, written));
    }
    let mut inputs: Vec<Vec<Option<u32>>> = matrix.inputs.iter().map(|input| origins(input, taints)).collect();
    let mut result = inputs.pop().expect("there is an input");
    if let (Some(Product { m, n, k, .. }), [a, b]) = (matrix.product, &inputs[..]) {
        let rows: Vec<_> = a.chunks(k).map(|row| row.iter().find_map(|origin| *origin)).collect();
        let column = |b: &[Option<u32>], column: usize| b[column..].iter().step_by(n).find_map(|origin| *origin);
        let columns: Vec<_> = b.chunks(k * n).flat_map(|b| (0..n).map(move |index| column(b, index))).collect();
        for (index, origin) in result.iter_mut().enumerate() {
            *origin = origin.or(rows[index / n]).or(columns[index / (m * n) * n + index % n]);
        }
    }
    for slots in matrix.result.by_register() {
        let mut tainted = Tainted::default();
        for (lane, offset) in matrix.result.lanes.into_iter().enumerate() {
            let origin = slots.iter().find_map(|slot| *result.get(usize::from(offset + slot.offset))?);
            origin.into_iter().for_each(|origin| tainted.add(lane, origin, u32::MAX));
        }
        let tainted = if matrix.product.is_some() { tainted.computed() } else { tainted };
        slots[0].value.regs().for_each(|reg| taints.set(reg, written, &tainted));
    }
}

/// The origin of each element's taint.
fn origins(fragment: &Fragment, taints: &TaintedRegisters) -> Vec<Option<u32>> {
    let mut origins = vec![None; fragment.size()];
    for slot in &fragment.slots {
        let tainted = taints.any_of(slot.value.regs(), ALL_LANES);
        for lane in lanes(tainted.lanes) {
            origins[usize::from(fragment.lanes[lane] + slot.offset)] = tainted.origin(lane);
        }
    }
    origins
}
