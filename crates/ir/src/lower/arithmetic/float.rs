//! Floating-point arithmetic, in every width.

use super::Lowering;
use crate::Type::{F32, F64, U32, U64};
use crate::refusal::{Lowered, Refusal};
use crate::{Approximation, Mode, Operation, Rounding, Type};

const ROUNDINGS: [(&str, Rounding); 4] =
    [("rn", Rounding::NearestEven), ("rz", Rounding::TowardZero), ("rm", Rounding::Down), ("rp", Rounding::Up)];

impl Lowering<'_, '_> {
    pub(super) fn float(&mut self, opcode: &str) -> Lowered {
        let ty = self.modifiers.ty()?;
        let mut mode = Mode { flush_subnormals: ty != F64 && self.modifiers.take("ftz"), ..Mode::default() };
        if self.modifiers.take("approx") {
            mode.flush_subnormals |= self.modifiers.take("ftz");
            return self.approximate(opcode, ty, mode);
        }
        if matches!(opcode, "add" | "sub" | "mul" | "fma" | "mad" | "div" | "rcp" | "sqrt") {
            mode.rounding = self.rounding().unwrap_or_default();
            if ty.element().bytes() == 2 && mode.rounding != Rounding::NearestEven {
                return Err(Refusal::Unsupported);
            }
            mode.saturate = ty != F64 && self.modifiers.take("sat");
            mode.relu = ty.element().bytes() == 2 && self.modifiers.take("relu");
        }
        match opcode {
            "add" => self.elementwise::<2>(Operation::Add, ty, mode),
            "sub" => self.elementwise::<2>(Operation::Sub, ty, mode),
            "mul" => self.elementwise::<2>(Operation::Mul, ty, mode),
            "fma" | "mad" => self.elementwise::<3>(Operation::MulAdd, ty, mode),
            "div" => {
                // The exact quotient is within the error that `.full` allows.
                self.modifiers.take("full");
                self.elementwise::<2>(Operation::Div, ty, mode)
            }
            "rcp" if matches!(ty, F32 | F64) => {
                let one = self.code.constant(if ty == F32 { 1f32.to_bits().into() } else { 1f64.to_bits() }, ty);
                let (d, [a]) = self.operands(ty, [ty])?;
                self.emit_with(mode, Operation::Div, ty, d, &[one, a])
            }
            "sqrt" => self.elementwise::<1>(Operation::Sqrt, ty, mode),
            "abs" => self.elementwise::<1>(Operation::Abs, ty, mode),
            "neg" => self.elementwise::<1>(Operation::Neg, ty, mode),
            // The forms with three sources came after sm_90.
            "min" | "max" if self.instruction.operands.len() != 4 => {
                mode.keep_nan = ty != F64 && self.modifiers.take("NaN");
                mode.xor_sign = ty != F64 && self.modifiers.take("xorsign") && self.modifiers.take("abs");
                self.elementwise::<2>(if opcode == "min" { Operation::Min } else { Operation::Max }, ty, mode)
            }
            "copysign" if matches!(ty, F32 | F64) => self.copysign(ty),
            _ => Err(Refusal::Unsupported),
        }
    }

    pub(super) fn rounding(&mut self) -> Option<Rounding> {
        self.choice(&ROUNDINGS)
    }

    /// Takes `.rni` or one of its kin.
    pub(super) fn integer_rounding(&mut self) -> Option<Rounding> {
        self.modifiers.take_map(|name| Some(ROUNDINGS.iter().find(|known| name.strip_suffix('i') == Some(known.0))?.1))
    }

    /// A packed instruction becomes one operation for each half.
    fn elementwise<const N: usize>(&mut self, operation: Operation, ty: Type, mode: Mode) -> Lowered {
        if ty.element() == ty {
            return self.uniform::<N>(operation, ty, mode);
        }
        let (d, pairs) = self.operands(ty, [ty; N])?;
        let [low, high] = [0, 16].map(|position| {
            let halves = pairs.map(|pair| self.lowered_by(pair, position));
            self.step_with(mode, operation, ty.element(), &halves)
        });
        self.join(d, low, high, 16)
    }

    fn approximate(&mut self, opcode: &str, ty: Type, mode: Mode) -> Lowered {
        let function = match opcode {
            "sqrt" => return self.elementwise::<1>(Operation::Sqrt, ty, mode),
            "div" => return self.elementwise::<2>(Operation::Approximate(Approximation::Quotient), ty, mode),
            "rcp" => Approximation::Reciprocal,
            "rsqrt" => Approximation::ReciprocalSqrt,
            "sin" => Approximation::Sin,
            "cos" => Approximation::Cos,
            "lg2" => Approximation::Log2,
            "ex2" => Approximation::Exp2,
            "tanh" => Approximation::Tanh,
            _ => return Err(Refusal::Unsupported),
        };
        self.elementwise::<1>(Operation::Approximate(function), ty, mode)
    }

    fn copysign(&mut self, ty: Type) -> Lowered {
        let (d, [sign, magnitude]) = self.operands(ty, [ty; 2])?;
        let bits = if ty.is_wide() { U64 } else { U32 };
        let sign_bit = 1u64 << (ty.bits() - 1);
        let parts = [(sign, sign_bit), (magnitude, sign_bit - 1)].map(|(value, mask)| {
            let mask = self.code.constant(mask, bits);
            self.step(Operation::And, bits, &[value, mask])
        });
        self.emit(Operation::Or, bits, d, &parts)
    }
}
