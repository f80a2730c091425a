//! Which lanes of a computation's result depend on a tainted input.

use ir::{Compute, Operation, Value};
use machine::{Mask, Registers, lanes};

use super::registers::{Tainted, TaintedRegisters};

pub(super) fn result(compute: &Compute, registers: &Registers, taints: &TaintedRegisters, active: Mask) -> Tainted {
    let taint = |value: &Value| value.regs().fold(Tainted::default(), |all, reg| all.or(taints.get(reg, active)));
    let any = |inputs: &[Value]| inputs.iter().map(taint).fold(Tainted::default(), Tainted::or);
    let all_inputs = any(&compute.inputs);
    if all_inputs.lanes == 0 {
        return all_inputs;
    }
    let all_ones = u64::MAX >> (64 - 8 * compute.ty.bytes());
    // The lanes in which `value` is known to be `bits`.
    let surely = |value: &Value, bits: u64| -> Mask {
        let equal = lanes(active).filter(|lane| registers.get(*value, *lane) & all_ones == bits);
        equal.fold(0, |all, lane| all | 1 << lane) & !taint(value).lanes
    };
    let unless_either_is =
        |bits| any(&compute.inputs[..2]).within(!(surely(&compute.inputs[0], bits) | surely(&compute.inputs[1], bits)));
    match (compute.operation, &compute.inputs[..]) {
        (Operation::Select, [yes, no, condition]) => {
            let chose_no = surely(condition, 0);
            taint(condition).or(taint(yes).within(!chose_no)).or(taint(no).within(chose_no))
        }
        (Operation::And, _) => unless_either_is(0),
        (Operation::Or, _) => unless_either_is(all_ones),
        // Not for floats: an undefined value may be a NaN or an infinity.
        (Operation::Mul | Operation::MulWide | Operation::MulAdd, [_, _, addend @ ..]) if !compute.ty.is_float() => {
            unless_either_is(0).or(any(addend))
        }
        _ => all_inputs,
    }
}
