//! Condition codes: Tesla's `C0` to `C3`, and Fermi's one `CC`.

use super::lowering::Lowering;
use super::operand::Operand;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{Comparison, Operation, Reg, Type};

/// The inputs of a truth table.
pub(super) const A: u8 = 0xf0;
pub(super) const B: u8 = 0xcc;
pub(super) const C: u8 = 0xaa;

/// The carry is 0 or 1, and the others are predicates.
#[derive(Clone, Copy)]
pub(super) struct Flags {
    pub zero: Reg,
    pub sign: Reg,
    pub overflow: Reg,
    pub carry: Reg,
}

/// What only an addition can say.
pub(super) struct Sum {
    pub carry: Reg,
    pub overflow: Reg,
    /// For the high word of a wider sum on Fermi, whether the words below were zero.
    pub zero_so_far: Option<Reg>,
}

impl Lowering<'_> {
    pub fn flags(&mut self, number: u32) -> Flags {
        *self.flags.entry(number).or_insert_with(|| {
            let [zero, sign, overflow, carry] = [(); 4].map(|()| self.file.allocate(false).reg);
            Flags { zero, sign, overflow, carry }
        })
    }

    /// If the statement asks for it.
    pub fn set_flags(&mut self, destination: &Operand, result: Reg, sum: Option<Sum>) {
        let Some(number) = self.sets_flags else { return };
        let flags = self.flags(number);
        let nothing = self.word(0);
        let Sum { carry, overflow, zero_so_far } =
            sum.unwrap_or(Sum { carry: nothing, overflow: nothing, zero_so_far: None });
        let ty = if self.is_half(destination) { Type::S16 } else { Type::S32 };
        let sign = self.typed(Operation::Compare(Comparison::LESS), ty, &[result, nothing]);
        let zero = self.typed(Operation::Compare(Comparison::EQUAL), ty, &[result, nothing]);
        let zero = zero_so_far.map_or(zero, |so_far| self.apply(Operation::And, &[zero, so_far]));
        for (to, from) in [(flags.zero, zero), (flags.sign, sign), (flags.overflow, overflow), (flags.carry, carry)] {
            self.copy(to, from);
        }
    }

    /// Whether the result has 16 bits. Where it is dropped, only the statement's sources can tell.
    pub fn is_half(&self, destination: &Operand) -> bool {
        let statement = self.statement();
        let widens = ["IMUL", "IMAD", "I2I"].iter().any(|opcode| statement.opcode().starts_with(opcode));
        let is_narrow = statement.modifiers().any(|modifier| matches!(modifier, "U16" | "S16"));
        destination.part.is_some() || is_narrow && !widens
    }

    /// A predicate for a test such as `C0.NE`. No integer result is unordered, so the tests that end in U add nothing.
    pub fn condition(&mut self, text: &str) -> Lowered<Reg> {
        let (number, test) = match text.split_once('.') {
            Some(("CC" | "C0", test)) => (0, test),
            Some(("C1", test)) => (1, test),
            Some(("C2", test)) => (2, test),
            Some(("C3", test)) => (3, test),
            _ => return malformed(format!("`{text}` is neither a predicate nor a test of a condition code")),
        };
        let Flags { zero, sign, overflow, carry } = self.flags(number);
        let signed = match test {
            "F" | "FALSE" | "NAN" => Some(0),
            "T" | "TRUE" | "NUM" => Some(!0),
            "EQ" | "EQU" => Some(A),
            "NE" | "NEU" => Some(!A),
            "LT" | "LTU" => Some(B ^ C),
            "GE" | "GEU" => Some(!(B ^ C)),
            "LE" | "LEU" => Some(A | (B ^ C)),
            "GT" | "GTU" => Some(!(A | (B ^ C))),
            "SIGN" | "SFT" => Some(B),
            "NOT_SIGN" | "SFF" => Some(!B),
            "OFT" => Some(C),
            "OFF" => Some(!C),
            _ => None,
        };
        if let Some(table) = signed {
            return Ok(self.apply(Operation::TruthTable(table), &[zero, sign, overflow]));
        }
        let table = match test {
            "CARRY" | "HS" => B,
            "NOT_CARRY" | "LO" => !B,
            "HI" => B & !A,
            "LS" => !B | A,
            _ => return Err(Refusal::Undefined(format!("the test `{text}`"))),
        };
        let carried = self.with_word(Operation::Compare(Comparison::EQUAL), carry, 1);
        Ok(self.apply(Operation::TruthTable(table), &[zero, carried, carried]))
    }
}
