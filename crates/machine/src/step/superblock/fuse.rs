//! Nearly every access to global memory comes after an index times a size, added to a pointer. That becomes one operation.

use ir::{Compute, Mode, Op, Operation, Type, Value};

use super::Readers;
use super::trace::Item;
use crate::step::common::Scale;
use crate::{Executable, Registers, Row};

/// The sum keeps its item, with the index as its first input.
pub(super) fn addresses(items: &mut Vec<Item>, executable: &Executable, registers: &Registers) {
    items.dedup_by(|sum, product| {
        let are_together = (sum.joins, sum.lanes) == (product.joins, product.lanes) && product.scale.is_none();
        let (Op::Compute(add), Op::Compute(multiply), true) = (&sum.op, &product.op, are_together) else {
            return false;
        };
        let Some((scale, base)) = scale(multiply, executable, registers).zip(base(add, multiply, &executable.readers))
        else {
            return false;
        };
        let fused = Compute::new(Operation::Add, add.ty, add.outputs[0], &[multiply.inputs[0], base]);
        (product.op, product.scale) = (Op::Compute(fused), Some(scale));
        true
    });
}

fn scale(multiply: &Compute, executable: &Executable, registers: &Registers) -> Option<Scale> {
    let (Operation::MulWide, Type::U32 | Type::S32, [_, size]) =
        (multiply.operation, multiply.ty, &multiply.inputs[..])
    else {
        return None;
    };
    let sizes = &registers[size.reg];
    let signed = multiply.ty.is_signed();
    let is_constant = executable.is_invariant(size.reg) && *sizes == Row::splat(sizes[0]);
    (is_constant && sizes[0].is_power_of_two() && sizes[0] < 1 << 31)
        .then(|| Scale { signed, shift: sizes[0].ilog2() as u8 })
}

/// What `add` adds the product to, if nothing else reads that.
fn base(add: &Compute, multiply: &Compute, readers: &Readers) -> Option<Value> {
    let product = multiply.outputs[0];
    let (Operation::Add, Type::U64 | Type::S64, &[a, b]) = (add.operation, add.ty, &add.inputs[..]) else {
        return None;
    };
    let base = if a == product { b } else { (b == product).then_some(a)? };
    Some(base).filter(|_| add.mode == Mode::default() && readers.are(product, 1))
}
