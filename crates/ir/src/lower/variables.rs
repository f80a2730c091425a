//! Sizes and places of declared variables, and the bits of literals.

use ptx::{Literal, StateSpace, Statement, Variable};

use crate::{Texture, Type};

/// Frames and argument areas are multiples of this.
pub(super) const STACK_ALIGNMENT: u32 = 16;

const MAX_VARIABLE_BYTES: u64 = 1 << 31;

fn element_bytes(variable: &Variable) -> Result<u32, String> {
    let scalar = match variable.ty.as_str() {
        "b128" => 16,
        "texref" => Texture::DESCRIPTOR_BYTES,
        name => Type::named(name).ok_or_else(|| format!("`.{name}` is not a type for a variable in memory"))?.bytes(),
    };
    Ok(scalar * variable.vector)
}

pub(crate) fn size_of(variable: &Variable) -> Result<u32, String> {
    let element = u64::from(element_bytes(variable)?);
    let size = match variable.dimensions[..] {
        [0] => element * variable.initializer.len() as u64,
        _ => variable.dimensions.iter().fold(element, |size, dimension| size.saturating_mul(*dimension)),
    };
    if size > MAX_VARIABLE_BYTES {
        return Err(format!("`{}` is larger than the limit of 2 GiB", variable.name));
    }
    Ok(size as u32)
}

pub(super) fn alignment_of(variable: &Variable) -> Result<u32, String> {
    Ok(variable.align.unwrap_or(1).max(element_bytes(variable)?))
}

/// Lays variables out one after another.
#[derive(Clone, Copy, Default)]
pub(super) struct Packing {
    pub end: u32,
}

impl Packing {
    /// Returns the variable's offset and size.
    pub fn place(&mut self, variable: &Variable) -> Result<(u32, u32), String> {
        let size = size_of(variable)?;
        let alignment = alignment_of(variable)?;
        let offset = u64::from(self.end).next_multiple_of(alignment.into());
        if offset + u64::from(size) > 1 << 24 {
            return Err(format!("`{}` takes its frame past the limit of 16 MiB", variable.name));
        }
        self.end = offset as u32 + size;
        Ok((offset as u32, size))
    }

    /// The furthest end that the stack variables of `body` reach; sibling scopes share their room.
    pub fn extent(mut self, body: &[Statement]) -> u32 {
        let mut extent = 0;
        for statement in body {
            match statement {
                // Lowering reports a variable that does not fit, with its position.
                Statement::Variable(variable) if is_on_stack(variable) => _ = self.place(variable),
                Statement::Block(inner) => extent = extent.max(self.extent(inner)),
                _ => {}
            }
        }
        extent.max(self.end)
    }
}

pub(super) fn local_bytes(body: &[Statement]) -> u32 {
    let size = |statement: &Statement| match statement {
        Statement::Variable(variable) if variable.space == StateSpace::Local => size_of(variable).ok(),
        _ => None,
    };
    body.iter().filter_map(size).fold(0, u32::saturating_add)
}

pub(super) fn is_on_stack(variable: &Variable) -> bool {
    matches!(variable.space, StateSpace::Local | StateSpace::Param)
}

pub(crate) fn literal_bits(literal: Literal, ty: Type) -> u64 {
    match (literal, ty) {
        (Literal::Integer(value), Type::Pred) => u64::from(if value == 0 { 0 } else { u32::MAX }),
        (Literal::Integer(value), Type::F32) => (value as f32).to_bits().into(),
        (Literal::Integer(value), Type::F64) => (value as f64).to_bits(),
        (Literal::Integer(value), _) => value as u64,
        (Literal::Single(bits), Type::F64) => f64::from(f32::from_bits(bits)).to_bits(),
        (Literal::Single(bits), _) => bits.into(),
        (Literal::Double(bits), _) if ty.is_wide() => bits,
        (Literal::Double(bits), _) => (f64::from_bits(bits) as f32).to_bits().into(),
    }
}
