//! Bits, shifts, comparisons and predicates.

use super::flags::{A, B, C};
use super::lowering::Lowering;
use super::operand::Operand;
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{Comparison, Operation, Reg, Type};

pub(super) fn lower(code: &mut Lowering, opcode: &str, modifiers: &mut Modifiers) -> Option<Lowered> {
    Some(match opcode {
        "LOP" => code.bitwise(modifiers),
        "SHL" | "R2A" => code.shift(Operation::ShiftLeft, modifiers),
        "SHR" => code.shift(Operation::ShiftRight, modifiers),
        "BFE" | "BFI" => code.bit_field(opcode == "BFI", modifiers),
        "POPC" | "FLO" => code.count(opcode == "FLO", modifiers),
        "SEL" => code.of_three(Operation::Select, [0, 1, 2]),
        "PRMT" => code.of_three(Operation::Permute, [0, 2, 1]),
        "ISET" if code.section.is_tesla() => code.tesla_compare(modifiers),
        "ISET" | "ISETP" | "ICMP" => code.fermi_compare(opcode, modifiers),
        "PSETP" => code.combine_predicates(modifiers),
        _ => return None,
    })
}

fn connective(name: &str) -> Option<Operation> {
    match name {
        "AND" => Some(Operation::And),
        "OR" => Some(Operation::Or),
        "XOR" => Some(Operation::Xor),
        _ => None,
    }
}

fn comparison(name: &str) -> Option<Comparison> {
    let bits = ["F", "LT", "EQ", "LE", "GT", "NE", "GE", "T"].iter().position(|known| *known == name)?;
    Some(Comparison { less: bits & 1 != 0, equal: bits & 2 != 0, greater: bits & 4 != 0, unordered: false })
}

impl Lowering<'_> {
    fn bitwise(&mut self, modifiers: &mut Modifiers) -> Lowered {
        let ty = self.integer_type(modifiers);
        let operation = modifiers.take_map(connective);
        if operation.is_none() && !modifiers.take("PASS_B") {
            return Err(Refusal::Unsupported);
        }
        let [to, a, b] = self.operands()?;
        let inputs = self.read_all([a, b], ty)?;
        let result = operation.map_or(inputs[1], |operation| self.apply(operation, &inputs));
        self.write(&to, result)
    }

    fn shift(&mut self, operation: Operation, modifiers: &mut Modifiers) -> Lowered {
        let ty = self.integer_type(modifiers);
        let wraps = modifiers.take("W");
        if let (Ok([to, value]), "R2A") = (self.operands(), self.statement().opcode()) {
            let value = self.read(&value, ty)?;
            return self.write(&to, value);
        }
        let [to, value, amount] = self.operands()?;
        let [value, amount] = self.read_all([value, amount], ty)?;
        let amount = if wraps { self.with_word(Operation::And, amount, 31) } else { amount };
        let result = self.typed(operation, ty, &[value, amount]);
        self.write(&to, result)
    }

    /// One operand holds the field's position in its low byte, and its length in the next.
    fn bit_field(&mut self, inserts: bool, modifiers: &mut Modifiers) -> Lowered {
        let ty = self.integer_type(modifiers);
        let reverses = !inserts && modifiers.take("BREV");
        let (to, sources, rest) = match inserts {
            true => self.operands().map(|[to, value, place, rest]| (to, [value, place], Some(rest)))?,
            false => self.operands().map(|[to, value, place]| (to, [value, place], None))?,
        };
        let [value, place] = self.read_all(sources, ty)?;
        let value = if reverses { self.apply(Operation::ReverseBits, &[value]) } else { value };
        let [position, length] = [0, 8].map(|shift| self.field(place, shift, Type::U8));
        let result = match rest.map(|rest| self.read(&rest, ty)).transpose()? {
            Some(rest) => self.apply(Operation::InsertField, &[value, rest, position, length]),
            None => self.typed(Operation::ExtractField, ty, &[value, position, length]),
        };
        self.write(&to, result)
    }

    fn count(&mut self, finds_leading_one: bool, modifiers: &mut Modifiers) -> Lowered {
        let ty = self.integer_type(modifiers);
        if !finds_leading_one {
            let [to, a, b] = self.operands()?;
            let inputs = self.read_all([a, b], ty)?;
            let both = self.apply(Operation::And, &inputs);
            let ones = self.apply(Operation::CountOnes, &[both]);
            return self.write(&to, ones);
        }
        let [to, value] = self.operands()?;
        let value = self.read(&value, ty)?;
        // In a signed value, the leading bit that differs from the sign.
        let sign = self.bits(value, 31, ty.is_signed().into(), true);
        let magnitude = self.apply(Operation::Xor, &[value, sign]);
        let inputs = [self.word(31), self.apply(Operation::LeadingZeros, &[magnitude])];
        let position = self.apply(Operation::Sub, &inputs);
        self.write(&to, position)
    }

    fn of_three(&mut self, operation: Operation, order: [usize; 3]) -> Lowered {
        let [to, a, b, c] = self.operands()?;
        let sources = self.read_all([a, b, c], Type::U32)?;
        let result = self.apply(operation, &order.map(|index| sources[index]));
        self.write(&to, result)
    }

    fn tesla_compare(&mut self, modifiers: &mut Modifiers) -> Lowered {
        let ty = self.integer_type(modifiers);
        let operands = self.statement().operands.split_last();
        let Some((how, operands)) = operands.and_then(|(last, rest)| Some((comparison(last)?, rest))) else {
            return malformed("`ISET` ends with a comparison such as `LT`");
        };
        let [to, a, b] = self.exactly(operands)?;
        let inputs = self.read_all([a, b], ty)?;
        let holds = self.typed(Operation::Compare(how), ty, &inputs);
        self.write(&to, holds)
    }

    fn fermi_compare(&mut self, opcode: &str, modifiers: &mut Modifiers) -> Lowered {
        let ty = self.integer_type(modifiers);
        let how = modifiers.take_map(comparison).ok_or(Refusal::Unsupported)?;
        if opcode == "ICMP" {
            let [to, a, b, tested] = self.operands()?;
            let [a, b, tested] = self.read_all([a, b, tested], ty)?;
            let zero = self.word(0);
            let holds = self.typed(Operation::Compare(how), ty, &[tested, zero]);
            let result = self.apply(Operation::Select, &[a, b, holds]);
            return self.write(&to, result);
        }
        let extends = modifiers.take("X");
        let operation = modifiers.take_map(connective).unwrap_or(Operation::And);
        let (to, opposite, sources) = match opcode {
            "ISETP" => self.operands().map(|[p, q, a, b, c]| (p, Some(q), [a, b, c]))?,
            _ => self.operands().map(|[to, a, b, c]| (to, None, [a, b, c]))?,
        };
        let [a, b, other] = self.read_all(sources, ty)?;
        let holds = if extends {
            self.compare_high_words(how, ty, [a, b])
        } else {
            self.typed(Operation::Compare(how), ty, &[a, b])
        };
        self.write_both([Some(to), opposite], holds, operation, other)
    }

    /// If these are equal, the flags of the low words' difference decide.
    fn compare_high_words(&mut self, how: Comparison, ty: Type, words: [Reg; 2]) -> Reg {
        let flags = self.flags(0);
        let borrowed = self.with_word(Operation::Compare(Comparison::EQUAL), flags.carry, 0);
        let outcomes = [(how.less, B), (how.equal, A), (how.greater, !(A | B))];
        let table = outcomes.iter().filter(|(wanted, _)| *wanted).fold(0, |table, (_, rows)| table | rows);
        let by_low = self.apply(Operation::TruthTable(table), &[flags.zero, borrowed, borrowed]);
        let [tied, by_high] = [Comparison::EQUAL, how].map(|how| self.typed(Operation::Compare(how), ty, &words));
        self.apply(Operation::TruthTable(A & B | !A & C), &[tied, by_low, by_high])
    }

    fn combine_predicates(&mut self, modifiers: &mut Modifiers) -> Lowered {
        let [first, second] = [(); 2].map(|()| modifiers.take_map(connective).unwrap_or(Operation::And));
        let mut operands = self.statement().operands.clone();
        operands.extend((operands.len() == 4).then(|| "pt".into()));
        let [p, q, a, b, c] = self.exactly(&operands)?;
        let [a, b, other] = self.read_all([a, b, c], Type::U32)?;
        let holds = self.apply(first, &[a, b]);
        self.write_both([Some(p), Some(q)], holds, second, other)
    }

    /// The first destination gets `holds` combined with `other`, and the second gets the same of its opposite.
    fn write_both(
        &mut self,
        destinations: [Option<Operand>; 2],
        holds: Reg,
        operation: Operation,
        other: Reg,
    ) -> Lowered {
        let fails = self.apply(Operation::Not, &[holds]);
        let results = [holds, fails].map(|outcome| self.apply(operation, &[outcome, other]));
        destinations.iter().flatten().zip(results).try_for_each(|(to, result)| self.write(to, result))
    }
}
