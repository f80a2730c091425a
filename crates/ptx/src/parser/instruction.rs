//! Instructions and their operands. All opcodes share one grammar, but for the parentheses of `call`.

use super::{Parser, Result};
use crate::lexer::TokenKind;
use crate::{Guard, Instruction, Name, Operand, Position};

impl Parser<'_> {
    pub(super) fn guarded_instruction(&mut self) -> Result<Instruction> {
        let position = self.advance().position;
        let guard = Guard { negated: self.eat("!"), predicate: self.take(TokenKind::Word, "a predicate")?.into() };
        let opcode = self.take(TokenKind::Word, "an instruction")?;
        self.instruction(Some(guard), opcode, position)
    }

    /// What follows the opcode, up to and including the semicolon.
    pub(super) fn instruction(
        &mut self,
        guard: Option<Guard>,
        opcode: &str,
        position: Position,
    ) -> Result<Instruction> {
        let mut modifiers = Vec::new();
        while self.token.kind == TokenKind::Dotted {
            modifiers.push(self.advance().text[1..].into());
        }
        let operands = match opcode {
            _ if self.at("}") => return self.expected("`;`"),
            "call" => self.list_until(";", Self::call_operand)?,
            _ => self.list_until(";", Self::operand)?,
        };
        Ok(Instruction { guard, opcode: opcode.into(), modifiers, operands, position, location: self.lines.current })
    }

    fn call_operand(&mut self) -> Result<Operand> {
        if self.eat("(") { self.list_until(")", Self::scalar).map(Operand::List) } else { self.scalar() }
    }

    fn operand(&mut self) -> Result<Operand> {
        if self.eat("[") {
            return self.address();
        }
        let first = self.vector_or_scalar()?;
        if self.eat("|") { Ok(Operand::Pair(first.into(), self.scalar()?.into())) } else { Ok(first) }
    }

    fn vector_or_scalar(&mut self) -> Result<Operand> {
        if !self.eat("{") {
            return self.scalar();
        }
        let elements = self.separated(Self::scalar)?;
        self.expect("}")?;
        Ok(Operand::Vector(elements))
    }

    fn scalar(&mut self) -> Result<Operand> {
        match self.token.text {
            "_" => self.expect("_").map(|()| Operand::Sink),
            _ if self.token.is_name() => {
                let name = self.selected_name();
                Ok(match self.displacement()? {
                    Some(offset) => Operand::Offset(name, offset),
                    None if self.eat("[") => {
                        let index = self.integer()?;
                        self.expect("]")?;
                        Operand::Offset(name, index)
                    }
                    None => Operand::Name(name),
                })
            }
            sign @ ("!" | "-") if self.peek().is_name() => {
                self.advance();
                let name = self.selected_name();
                Ok(if sign == "!" { Operand::Not(name) } else { Operand::Minus(name) })
            }
            _ if self.at_constant() => self.literal().map(Operand::Literal),
            _ => self.expected("an operand"),
        }
    }

    /// A name with its selector, if it has one: `%tid.x`. A dotted word on a later line is the next statement.
    fn selected_name(&mut self) -> Name {
        let word = self.advance();
        let mut name = Name::new(word.text);
        while self.token.kind == TokenKind::Dotted && self.token.position.line == word.position.line {
            name.push_str(self.advance().text);
        }
        name
    }

    /// What follows `[`.
    fn address(&mut self) -> Result<Operand> {
        let base = self.token.is_name().then(|| self.selected_name());
        let address = match base {
            Some(handle) if self.eat(",") => {
                let mut parts = self.separated(Self::vector_or_scalar)?;
                parts.insert(0, Operand::Name(handle));
                Operand::Coordinates(parts)
            }
            Some(_) => Operand::Address { base, offset: self.displacement()?.unwrap_or(0) },
            None if self.at_constant() => Operand::Address { base, offset: self.integer()? },
            None => return self.expected("an address"),
        };
        self.expect("]")?;
        // This only repeats an attribute of the variable.
        self.eat(".unified");
        Ok(address)
    }
}
