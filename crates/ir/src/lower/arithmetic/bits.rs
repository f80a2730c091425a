//! Logic, shifts and bit fields.

use ptx::{Literal, Operand};

use super::compare::{EQUAL, NOT_EQUAL};
use super::integer::INTEGERS;
use super::{Lowering, destinations};
use crate::Type::{Pred, S32, S64, U16, U32, U64};
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{Mode, Operation, Value};

/// For each mode of `prmt`, the selectors that the two low bits of its last operand choose among.
const PERMUTE_MODES: [(&str, u64); 6] = [
    ("f4e", 0x6543_5432_4321_3210),
    ("b4e", 0x0123_7012_6701_5670),
    ("rc8", 0x3333_2222_1111_0000),
    ("ecl", 0x3333_3222_3211_3210),
    ("ecr", 0x3210_2210_1110_0000),
    ("rc16", 0x3232_1010_3232_1010),
];

impl Lowering<'_, '_> {
    pub(super) fn bits(&mut self, opcode: &str) -> Lowered {
        match opcode {
            "and" => self.logic::<2>(Operation::And),
            "or" => self.logic::<2>(Operation::Or),
            "xor" => self.logic::<2>(Operation::Xor),
            "not" => self.logic::<1>(Operation::Not),
            "cnot" => self.cnot(),
            "lop3" => self.lop3(),
            "shl" => self.shift(Operation::ShiftLeft),
            "shr" => self.shift(Operation::ShiftRight),
            "shf" => {
                let left = self.either("l", "r")?;
                let wrap = self.either("wrap", "clamp")?;
                self.three_words(Operation::FunnelShift { left, wrap })
            }
            "fns" => self.three_words(Operation::NthSetBit),
            "prmt" => self.prmt(),
            "popc" => self.count(Operation::CountOnes),
            "clz" => self.count(Operation::LeadingZeros),
            "bfind" => self.bfind(),
            "brev" => {
                let ty = self.type_among(&[U32, U64])?;
                self.uniform::<1>(Operation::ReverseBits, ty, Mode::default())
            }
            "bfe" => {
                let ty = self.type_among(&[U32, S32, U64, S64])?;
                let (d, inputs) = self.operands(ty, [ty, U32, U32])?;
                self.emit(Operation::ExtractField, ty, d, &inputs)
            }
            "bfi" => {
                let ty = self.type_among(&[U32, U64])?;
                let (d, inputs) = self.operands(ty, [ty, ty, U32, U32])?;
                self.emit(Operation::InsertField, ty, d, &inputs)
            }
            "bmsk" => {
                let wrap = self.either("wrap", "clamp")?;
                let ty = self.type_among(&[U32])?;
                let (d, [a, b]) = self.operands(ty, [ty; 2])?;
                let inputs = [self.word(!0), self.word(0), self.within_word(a, wrap), self.within_word(b, wrap)];
                self.emit(Operation::InsertField, ty, d, &inputs)
            }
            "szext" => {
                let wrap = self.either("wrap", "clamp")?;
                let ty = self.type_among(&[U32, S32])?;
                let (d, [a, b]) = self.operands(ty, [ty, U32])?;
                let inputs = [a, self.word(0), self.within_word(b, wrap)];
                self.emit(Operation::ExtractField, ty, d, &inputs)
            }
            _ => Err(Refusal::Unsupported),
        }
    }

    /// A bit count under `.wrap` or `.clamp`.
    pub(super) fn within_word(&mut self, count: Value, wrap: bool) -> Value {
        let (operation, limit) = if wrap { (Operation::And, self.word(31)) } else { (Operation::Min, self.word(32)) };
        self.step(operation, U32, &[count, limit])
    }

    fn logic<const N: usize>(&mut self, operation: Operation) -> Lowered {
        let ty = self.type_among(&[Pred, U16, U32, U64])?;
        self.uniform::<N>(operation, ty, Mode::default())
    }

    fn three_words(&mut self, operation: Operation) -> Lowered {
        let ty = self.type_among(&[U32])?;
        self.uniform::<3>(operation, ty, Mode::default())
    }

    fn shift(&mut self, operation: Operation) -> Lowered {
        let ty = self.type_among(&INTEGERS)?;
        let (d, inputs) = self.operands(ty, [ty, U32])?;
        self.emit(operation, ty, d, &inputs)
    }

    fn count(&mut self, operation: Operation) -> Lowered {
        let ty = self.type_among(&[U32, U64])?;
        let (d, inputs) = self.operands(U32, [ty])?;
        self.emit(operation, ty, d, &inputs)
    }

    fn cnot(&mut self) -> Lowered {
        let ty = self.type_among(&[U16, U32, U64])?;
        let (d, [a]) = self.operands(ty, [ty])?;
        let [zero, one] = [0, 1].map(|bits| self.code.constant(bits, ty));
        let is_zero = self.step(Operation::Compare(EQUAL), ty, &[a, zero]);
        self.emit(Operation::Select, ty, d, &[one, zero, is_zero])
    }

    fn lop3(&mut self) -> Lowered {
        let logic = self.boolean();
        let ty = self.type_among(&[U32])?;
        let (destination, sources) = self.split(4 + usize::from(logic.is_some()))?;
        let Operand::Literal(Literal::Integer(table @ 0..=255)) = sources[3] else {
            return malformed("the table of `lop3` must be a constant from 0 to 255");
        };
        let (word, predicate) = destinations(destination);
        let d = self.code.output(word, ty)?;
        let inputs = self.inputs(sources, [ty; 3])?;
        self.emit(Operation::TruthTable(table as u8), ty, d, &inputs)?;
        match (logic, predicate) {
            (None, None) => Ok(()),
            (Some(logic), Some(predicate)) => {
                let p = self.code.output(predicate, Pred)?;
                let q = self.code.input(&sources[4], Pred)?;
                let zero = self.word(0);
                let any_set = self.step(Operation::Compare(NOT_EQUAL), ty, &[d, zero]);
                self.emit(logic, Pred, p, &[any_set, q])
            }
            _ => malformed("`lop3` gives a predicate exactly when it has `.and` or `.or`"),
        }
    }

    fn prmt(&mut self) -> Lowered {
        let Some(selectors) = self.choice(&PERMUTE_MODES) else { return self.three_words(Operation::Permute) };
        let ty = self.type_among(&[U32])?;
        let (d, [a, b, c]) = self.operands(ty, [ty; 3])?;
        let index_and_size = [self.field(U32, c, 0, 2), self.word(16)];
        let lookup = [self.code.constant(selectors, U64), self.step(Operation::Mul, U32, &index_and_size)];
        let selector = Value::word(self.step(Operation::ShiftRight, U64, &lookup).reg);
        self.emit(Operation::Permute, ty, d, &[a, b, selector])
    }

    fn bfind(&mut self) -> Lowered {
        let as_shift = self.modifiers.take("shiftamt");
        let ty = self.type_among(&[U32, S32, U64, S64])?;
        let (d, [mut a]) = self.operands(U32, [ty])?;
        let top = self.word(ty.bits() - 1);
        if ty.is_signed() {
            let sign = self.step(Operation::ShiftRight, ty, &[a, top]);
            a = self.step(Operation::Xor, ty, &[a, sign]);
        }
        let zeros = self.step(Operation::LeadingZeros, ty, &[a]);
        if !as_shift {
            return self.emit(Operation::Sub, U32, d, &[top, zeros]);
        }
        let width = self.word(ty.bits());
        let all_ones_if_none = self.step(Operation::Compare(EQUAL), U32, &[zeros, width]);
        self.emit(Operation::Or, U32, d, &[zeros, all_ones_if_none])
    }
}
