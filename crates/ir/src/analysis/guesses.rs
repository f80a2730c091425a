//! Which loads may supply the value that a compare-and-swap expects. Only a run can tell whether one does.

use rustc_hash::FxHashSet;

use crate::{Kernel, Op, Reg, Space};

pub(super) fn mark(kernel: &mut Kernel) {
    let ops = || kernel.code.iter().rev().map(|instruction| &instruction.op);
    let expected = ops().filter_map(|op| if let Op::Atomic(atomic) = op { atomic.expected } else { None });
    let mut feeding: FxHashSet<Reg> = expected.map(|value| value.reg).collect();
    // Unoptimised code passes the value through the stack, where we lose track of which is which.
    let mut through_stack = false;
    let mut known = (false, 0);
    while known != (through_stack, feeding.len()) {
        known = (through_stack, feeding.len());
        for op in ops() {
            match op {
                Op::Store(store) if through_stack && store.address.space == Space::Local => {
                    feeding.extend(&store.registers)
                }
                _ if !op.outputs().iter().any(|reg| feeding.contains(reg)) => {}
                Op::Load(load) => through_stack |= load.address.space == Space::Local,
                Op::Compute(_) => feeding.extend(op.inputs()),
                _ => {}
            }
        }
    }
    for instruction in &mut kernel.code {
        if let Op::Load(load) = &mut instruction.op {
            load.order.may_be_guess = load.bytes() <= 8 && load.registers.iter().any(|reg| feeding.contains(reg));
        }
    }
}
