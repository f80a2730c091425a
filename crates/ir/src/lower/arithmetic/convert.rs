//! `cvt`: between any two scalar types, and into and out of packed pairs.

use super::Lowering;
use crate::Type::{Bf16, E4m3, E5m2, F32, S32, Tf32, U32};
use crate::refusal::{Lowered, Refusal};
use crate::{Mode, Operation, Rounding, Type};

/// The elements of a type, and whether it packs two.
fn elements_named(name: &str) -> Option<(Type, bool)> {
    match name {
        "tf32" => Some((Tf32, false)),
        "e4m3x2" => Some((E4m3, true)),
        "e5m2x2" => Some((E5m2, true)),
        "pred" => None,
        _ => Type::named(name).map(|ty| (ty.element(), ty.element() != ty)),
    }
}

impl Lowering<'_, '_> {
    pub(super) fn cvt(&mut self) -> Lowered {
        if self.modifiers.take("pack") {
            return self.saturate_and_pack();
        }
        let (to, to_pair) = self.modifiers.take_map(elements_named).ok_or(Refusal::Unsupported)?;
        let (from, from_pair) = self.modifiers.take_map(elements_named).ok_or(Refusal::Unsupported)?;
        let to_integer = self.integer_rounding();
        let rounding =
            to_integer.or_else(|| self.rounding()).or_else(|| self.choice(&[("rna", Rounding::NearestAway)]));
        let mode = Mode {
            rounding: rounding.unwrap_or_default(),
            flush_subnormals: self.modifiers.take("ftz"),
            saturate: self.modifiers.take("sat"),
            relu: to.is_float() && self.modifiers.take("relu"),
            finite: to.is_float() && self.modifiers.take("satfinite"),
            ..Mode::default()
        };
        if to_pair {
            return self.convert_pair(to, from, from_pair, mode);
        }
        let (d, [a]) = self.operands(to, [from])?;
        let is_plain = mode == Mode { rounding: mode.rounding, ..Mode::default() };
        match (to, from) {
            _ if from_pair => Err(Refusal::Unsupported),
            _ if to.is_float() && to_integer.is_some() && to != from => Err(Refusal::Unsupported),
            _ if to.is_float() && to_integer.is_some() => self.emit_with(mode, Operation::RoundToInteger, to, d, &[a]),
            // These two only move bits, so even a NaN comes through as it is.
            _ if is_plain && to == from && to.bytes() >= 4 => self.emit(Operation::Move, to, d, &[a]),
            (F32, Bf16) if is_plain => {
                let amount = self.word(16);
                self.emit(Operation::ShiftLeft, U32, d, &[a, amount])
            }
            _ => self.emit_with(mode, Operation::Convert { from }, to, d, &[a]),
        }
    }

    fn convert_pair(&mut self, to: Type, from: Type, from_pair: bool, mode: Mode) -> Lowered {
        let (d, [high, low]) = if from_pair {
            let (d, [pair]) = self.operands(U32, [U32])?;
            (d, [self.lowered_by(pair, from.bits()), pair])
        } else {
            self.operands(U32, [from; 2])?
        };
        let [high, low] = [high, low].map(|element| self.step_with(mode, Operation::Convert { from }, to, &[element]));
        self.join(d, low, high, to.bits())
    }

    fn saturate_and_pack(&mut self) -> Lowered {
        let narrow = |name: &str| {
            let (letter, bits) = name.split_at_checked(1).filter(|(letter, _)| matches!(*letter, "s" | "u"))?;
            Some((letter == "s", bits.parse().ok().filter(|bits| matches!(bits, 2u32 | 4 | 8 | 16))?))
        };
        let (signed, bits) = self.modifiers.take_map(narrow).ok_or(Refusal::Unsupported)?;
        if !(self.modifiers.take("sat") && self.modifiers.take("s32")) {
            return Err(Refusal::Unsupported);
        }
        let has_rest = self.modifiers.take("b32");
        let (destination, sources) = self.split(2 + usize::from(has_rest))?;
        let [a, b, mut packed] = self.inputs(sources, [S32; 3])?;
        let least: i32 = if signed { -1 << (bits - 1) } else { 0 };
        let [least, most, zero, length] = [least, least + (1 << bits) - 1, 0, bits as i32].map(|n| self.word(n as u32));
        for value in [a, b] {
            let raised = self.step(Operation::Max, S32, &[value, least]);
            let clamped = self.step(Operation::Min, S32, &[raised, most]);
            let shifted = self.step(Operation::ShiftLeft, U32, &[packed, length]);
            packed = self.step(Operation::InsertField, U32, &[clamped, shifted, zero, length]);
        }
        let d = self.code.output(destination, U32)?;
        self.emit(Operation::Move, U32, d, &[packed])
    }
}
