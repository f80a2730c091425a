//! Which bits of a computation's result depend on the undefined bits of its inputs.

use ir::{Compute, Operation, Reg, Type, Value};
use machine::{Active, Executable, Mask, Registers, Row, lanes};
use smallvec::SmallVec;

use super::registers::{Tainted, TaintedRegisters};

/// A computation that has a tainted input.
pub(super) struct Inputs<'a> {
    pub compute: &'a Compute,
    pub active: &'a Active<'a>,
    /// The lanes that its guard lets through.
    pub lanes: Mask,
    pub taints: &'a TaintedRegisters,
}

impl Inputs<'_> {
    /// A taint for each register that is written. `scratch` is as large as the kernel's registers.
    pub fn results(&self, executable: &Executable, scratch: &mut Registers) -> SmallVec<[(Reg, Tainted); 2]> {
        let outputs = self.compute.outputs.iter().flat_map(|value| value.regs());
        let Some(data) = moved_inputs(self.compute) else {
            let words = self.compute.outputs.iter().flat_map(|value| value.regs().zip([false, true]));
            return words.map(|(reg, is_high)| (reg, self.computed(is_high))).collect();
        };
        // Each bit of such a result follows single bits, so trying them as all zeros and as all ones finds which.
        let (moved, controls) = self.compute.inputs.split_at(data);
        let mut try_with = |fill: u32| -> SmallVec<[Row; 2]> {
            for reg in self.compute.inputs.iter().flat_map(|value| value.regs()) {
                let row = &self.active.registers[reg];
                let taint = self.taints.get(reg, self.lanes);
                scratch[reg] = Row::from_fn(|lane| row[lane] & !taint.bits(lane) | fill & taint.bits(lane));
            }
            executable.compute(self.active.position.pc, scratch, self.lanes);
            outputs.clone().map(|reg| scratch[reg]).collect()
        };
        let zeros = try_with(0);
        let ones = try_with(u32::MAX);
        let sources = self.any(moved);
        let control = self.any(controls).computed();
        // Padding moves by whole bytes. Any other shift is arithmetic.
        let is_arithmetic = |lane: &usize| match self.compute.operation {
            Operation::ShiftLeft | Operation::ShiftRight => {
                !self.active.registers[controls[0].reg][*lane].is_multiple_of(8)
            }
            operation => operation == Operation::Not,
        };
        let scaled = lanes(sources.lanes).filter(is_arithmetic).fold(0, |all, lane| all | 1 << lane);
        let sources = sources.within(scaled).computed().or(sources);
        let result = |index: usize| control.or(sources.with_bits(|lane, _| zeros[index][lane] ^ ones[index][lane]));
        outputs.enumerate().map(|(index, reg)| (reg, result(index))).collect()
    }

    /// The taint of the low or the high word of the result.
    fn computed(&self, is_high: bool) -> Tainted {
        let Compute { operation, ty, ref inputs, .. } = *self.compute;
        let read = if let Operation::Convert { from } = operation { from } else { ty };
        let significant = u32::MAX >> 32u32.saturating_sub(read.bits());
        let taint = |inputs: &[Value]| self.any(inputs).with_bits(|_, bits| bits & significant);
        let sources = match (operation, &inputs[..]) {
            // Not for floats: an undefined value may be a NaN or an infinity.
            (Operation::Mul | Operation::MulWide | Operation::MulAdd, [a, b, addend @ ..]) if !ty.is_float() => {
                taint(&inputs[..2]).within(!(self.surely_zero(a) | self.surely_zero(b))).or(taint(addend))
            }
            _ => taint(inputs),
        };
        let word = |high: bool| {
            self.taints
                .any_of(inputs.iter().map(|input| if high { input.reg.high() } else { input.reg }), sources.lanes)
        };
        let is_plain = !ty.is_float() && !self.compute.mode.saturate;
        let result = match (operation, ty) {
            (Operation::Xor | Operation::TruthTable(_), _) => word(is_high),
            // Carries only go up.
            (Operation::Add | Operation::Sub | Operation::Mul | Operation::MulAdd, _) if is_plain => {
                let carried = if is_high { word(false).computed() } else { Tainted::default() };
                word(is_high).with_bits(|_, bits| bits | bits.wrapping_neg()).or(carried)
            }
            (Operation::Compare(_), _) => return sources.computed().decided(),
            (Operation::Convert { .. }, _) => return sources.computed(),
            (_, Type::F16x2 | Type::Bf16x2) => {
                let halves = |bits: u32| [0xffff, 0xffff_0000].into_iter().filter(|half| bits & half != 0).sum();
                return sources.computed().with_bits(|lane, _| halves(sources.bits(lane)));
            }
            _ => return sources.computed(),
        };
        // Compilers compute with a narrow value and the padding above it in one go, which leaves that padding.
        let whole = lanes(result.lanes)
            .filter(|lane| result.bits(*lane) & 1 != 0 && !is_high)
            .fold(0, |all, lane| all | 1 << lane);
        result.within(whole).computed().with_bits(|lane, _| result.bits(lane)).or(result)
    }

    fn any(&self, values: &[Value]) -> Tainted {
        self.taints.any_of(values.iter().flat_map(|value| value.regs()), self.lanes)
    }

    fn surely_zero(&self, value: &Value) -> Mask {
        let spare = 64 - self.compute.ty.bits();
        let zeros = lanes(self.lanes).filter(|lane| self.active.registers.get(*value, *lane) << spare == 0);
        zeros.fold(0, |all, lane| all | 1 << lane) & !self.any(&[*value]).lanes
    }
}

/// If it only moves and masks bits: how many of its first inputs they come from. The rest say how.
fn moved_inputs(compute: &Compute) -> Option<usize> {
    use Operation::*;
    match compute.operation {
        Move | Not | ReverseBits | ShiftLeft | ShiftRight | ExtractField => Some(1),
        Select | And | Or | InsertField | FunnelShift { .. } | Permute => Some(2),
        Convert { from } if !from.is_float() && !compute.ty.is_float() && !compute.mode.saturate => Some(1),
        _ => None,
    }
}
