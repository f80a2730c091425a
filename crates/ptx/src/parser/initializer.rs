//! The initial values of variables, flattened into the order in which they lie in memory.

use super::variable::check_elements;
use super::{Parser, Result, error};
use crate::lexer::TokenKind;
use crate::{Initializer, Literal, Position, Variable};

impl Parser<'_> {
    /// What follows `=`.
    pub(super) fn initializer(&mut self, variable: &mut Variable) -> Result<()> {
        if variable.ty.ends_with("ref") {
            return self.opaque_fields();
        }
        let mut shape = variable.dimensions.clone();
        if variable.vector > 1 {
            shape.push(variable.vector.into());
        }
        let length = self.elements(&shape, 0, &mut variable.initializer)?;
        if let Some(open @ 0) = variable.dimensions.first_mut() {
            *open = length;
        }
        Ok(())
    }

    /// Reads a value of the given shape that begins at the flat index `start`. Returns its outermost length.
    fn elements(&mut self, shape: &[u64], start: u64, flat: &mut Vec<Initializer>) -> Result<u64> {
        let position = self.token.position;
        let Some((&dimension, inner)) = shape.split_first() else {
            // Filling gaps only when a value follows makes a huge array with a few values free.
            let gap = start.saturating_sub(flat.len() as u64);
            self.expand(gap, size_of::<Initializer>(), position, "the zeros before this value")?;
            flat.resize(start as usize, Initializer::Literal(Literal::Integer(0)));
            flat.push(self.element()?);
            return Ok(1);
        };
        self.expect("{")?;
        let stride: u64 = inner.iter().product();
        let mut length = 0;
        self.list_until("}", |parser| {
            if length == dimension && dimension != 0 {
                return error(parser.token.position, format!("too many values: there is room for {dimension}"));
            }
            check_elements((length + 1) * stride, position)?;
            parser.nested(|parser| parser.elements(inner, start + length * stride, flat))?;
            length += 1;
            Ok(())
        })?;
        Ok(length)
    }

    fn element(&mut self) -> Result<Initializer> {
        let position = self.token.position;
        let value = self.address_or_literal()?;
        match value {
            Initializer::Literal(Literal::Integer(mask)) if self.eat("(") => self.masked(mask, position),
            _ => Ok(value),
        }
    }

    /// What follows `0xFF00(`: a value of which only that byte is wanted.
    fn masked(&mut self, mask: i64, position: Position) -> Result<Initializer> {
        let Some(index) = (0..8).find(|index| mask == 0xff << (8 * index)) else {
            return error(position, "a mask must select one whole byte, as `0xFF00` does");
        };
        let mut value = self.address_or_literal()?;
        match &mut value {
            Initializer::Address { byte, .. } => *byte = Some(index),
            Initializer::Literal(Literal::Integer(bits)) => *bits = (*bits >> (8 * index)) & 0xff,
            Initializer::Literal(_) => return error(position, "a mask applies only to an address or an integer"),
        }
        self.expect(")")?;
        Ok(value)
    }

    fn address_or_literal(&mut self) -> Result<Initializer> {
        if !self.token.is_name() {
            return self.literal().map(Initializer::Literal);
        }
        let mut symbol = self.word()?;
        let generic = symbol == "generic" && self.eat("(");
        if generic {
            symbol = self.word()?;
            self.expect(")")?;
        }
        let offset = self.displacement()?.unwrap_or(0);
        Ok(Initializer::Address { symbol: symbol.into(), offset, generic, byte: None })
    }

    /// `{ filter_mode = nearest }`, of a texture, sampler or surface. The tree has no place for it.
    fn opaque_fields(&mut self) -> Result<()> {
        self.expect("{")?;
        let field = |parser: &mut Self| {
            parser.take(TokenKind::Word, "a field")?;
            parser.expect("=")?;
            parser.address_or_literal()
        };
        self.list_until("}", field).map(drop)
    }
}
