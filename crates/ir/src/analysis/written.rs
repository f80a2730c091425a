//! Which pointers a kernel can write through. Memory that none of them reaches is only read, and cannot race.
//!
//! The search follows the high word of each written address back through the code, ignoring control flow.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{BulkEnd, Compute, InitialValue, Kernel, Op, Operation, Reg};

/// A 64-bit value, known at launch, that may be a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointer {
    /// At this offset in the arguments.
    Argument(u32),
    Constant(u64),
}

pub(super) fn pointers(kernel: &Kernel) -> Option<Vec<Pointer>> {
    let initial_values: FxHashMap<Reg, InitialValue> = kernel.initial_values.iter().copied().collect();
    let mut definitions: FxHashMap<Reg, Vec<&Op>> = FxHashMap::default();
    let mut pending = Vec::new();
    for op in kernel.code.iter().map(|instruction| &instruction.op) {
        for reg in op.outputs() {
            definitions.entry(reg).or_default().push(op);
        }
        let written = match op {
            Op::Load(_) => None,
            Op::Bulk(copy) => match &copy.to {
                BulkEnd::Linear(address) => Some(address),
                BulkEnd::Tensor { .. } => return None,
            },
            _ => op.address(),
        };
        let written = written.filter(|address| address.base.wide);
        pending.extend(written.map(|address| address.base.reg.high()));
    }

    let mut pointers = Vec::new();
    let mut seen = FxHashSet::default();
    while let Some(high) = pending.pop() {
        if !seen.insert(high) {
            continue;
        }
        let low = initial_values.get(&Reg(high.0.wrapping_sub(1)));
        match (initial_values.get(&high), low) {
            (Some(InitialValue::Argument(offset)), _) => pointers.push(Pointer::Argument(offset.checked_sub(4)?)),
            (Some(InitialValue::Word(high)), Some(InitialValue::Word(low))) => {
                pointers.push(Pointer::Constant(u64::from(*high) << 32 | u64::from(*low)));
            }
            (Some(InitialValue::Word(high)), _) => pointers.push(Pointer::Constant(u64::from(*high) << 32)),
            (Some(InitialValue::Special(_)), _) => return None,
            (None, _) => {}
        }
        for op in definitions.get(&high).into_iter().flatten() {
            let Op::Compute(compute) = op else { return None };
            pending.extend(pointer_inputs(compute, &initial_values)?);
        }
    }
    Some(pointers)
}

/// The high words through which a pointer could pass into the result; `None` if there is no telling.
fn pointer_inputs(compute: &Compute, initial_values: &FxHashMap<Reg, InitialValue>) -> Option<Vec<Reg>> {
    let wide_inputs =
        |skip| compute.inputs.iter().skip(skip).filter(|input| input.wide).map(|input| input.reg.high()).collect();
    match compute.operation {
        Operation::Move if !compute.ty.is_wide() => Some(vec![compute.inputs[0].reg]),
        _ if !compute.outputs[0].wide => None,
        // A scaled value is an index.
        Operation::Mul | Operation::MulWide => Some(Vec::new()),
        Operation::MulAdd => Some(wide_inputs(2)),
        Operation::ShiftLeft => {
            matches!(initial_values.get(&compute.inputs[1].reg), Some(InitialValue::Word(1..32))).then(Vec::new)
        }
        _ => Some(wide_inputs(0)),
    }
}
