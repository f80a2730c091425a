//! The registers and predicates that an instruction writes and reads, as far as its text shows.

use super::listing::Instruction;

/// Opcodes whose first operand is not a result.
const NO_RESULT: [&str; 10] = ["BRA", "BRX", "JMP", "RET", "CALL", "BAR", "WARPSYNC", "NANOSLEEP", "EXIT", "BREAK"];

impl Instruction<'_> {
    pub fn written(&self) -> Vec<String> {
        let words = if self.has("128") { 4 } else { 1 + u32::from(self.has("64") || self.has("WIDE")) };
        self.operands[..self.results()].iter().flat_map(|operand| named(operand, words)).collect()
    }

    pub fn read(&self) -> Vec<String> {
        self.operands[self.results()..].iter().chain(&self.guard).flat_map(|operand| named(operand, 1)).collect()
    }

    /// How many of the first operands are results.
    fn results(&self) -> usize {
        if self.operands.first().is_none_or(|first| first.contains('[')) || NO_RESULT.contains(&self.opcode()) {
            return 0;
        }
        let is_predicate =
            |index: usize| self.operands.get(index).is_some_and(|text| text.trim_start_matches('U').starts_with('P'));
        let register_follows =
            is_predicate(0) && ["ATOM", "SHFL", "LOP"].iter().any(|start| self.opcode().starts_with(start));
        self.operands.len().min(1 + usize::from(register_follows || is_predicate(1)))
    }
}

/// The registers in an operand; a general one stands for `words` of them in a row.
fn named(operand: &str, words: u32) -> Vec<String> {
    let register = |word: &str| {
        let (file, number) = word.split_at(word.find(|character: char| character.is_ascii_digit())?);
        let count = match file {
            "R" | "UR" => words,
            "P" | "UP" => 1,
            _ => return None,
        };
        let first: u32 = number.parse().ok()?;
        Some((0..count).map(|offset| format!("{file}{}", first.saturating_add(offset))).collect::<Vec<_>>())
    };
    operand.split(|character: char| !character.is_ascii_alphanumeric()).filter_map(register).flatten().collect()
}
