//! Declarations of variables, registers and parameters.

use super::{Parser, Result, error};
use crate::lexer::TokenKind;
use crate::{Linkage, Name, Position, StateSpace, Variable, limits};

fn state_space(text: &str) -> Option<StateSpace> {
    Some(match text {
        ".reg" => StateSpace::Reg,
        ".param" => StateSpace::Param,
        ".local" => StateSpace::Local,
        ".shared" => StateSpace::Shared,
        ".global" => StateSpace::Global,
        ".const" => StateSpace::Const,
        ".tex" => StateSpace::Tex,
        _ => return None,
    })
}

const TYPES: &[&str] = &[
    ".b8",
    ".b16",
    ".b32",
    ".b64",
    ".b128",
    ".u8",
    ".u16",
    ".u32",
    ".u64",
    ".s8",
    ".s16",
    ".s32",
    ".s64",
    ".f16",
    ".f16x2",
    ".bf16",
    ".bf16x2",
    ".f32",
    ".f64",
    ".pred",
    ".texref",
    ".samplerref",
    ".surfref",
];

impl<'a> Parser<'a> {
    /// A whole declaration. `wanted` names what else could have stood here, should it not be one.
    pub(super) fn variables(&mut self, linkage: Linkage, wanted: &str) -> Result<Vec<Variable>> {
        let common = self.qualifiers(linkage, wanted)?;
        let variables = self.separated(|parser| {
            let mut variable = parser.declarator(common.clone())?;
            if parser.eat("=") {
                parser.initializer(&mut variable)?;
            }
            Ok(variable)
        })?;
        self.expect(";")?;
        Ok(variables)
    }

    pub(super) fn parameter(&mut self) -> Result<Variable> {
        let qualifiers = self.qualifiers(Linkage::Internal, "a parameter")?;
        self.declarator(qualifiers)
    }

    /// All that comes before the name, as a variable that has none yet.
    fn qualifiers(&mut self, linkage: Linkage, wanted: &str) -> Result<Variable> {
        let align = if self.at(".align") { Some(self.alignment()?) } else { None };
        let Some(space) = state_space(self.token.text) else { return self.expected(wanted) };
        let mut variable = Variable {
            name: Name::default(),
            space,
            linkage,
            ty: Name::default(),
            vector: 1,
            align,
            dimensions: Vec::new(),
            range: None,
            managed: false,
            initializer: Vec::new(),
            position: self.advance().position,
        };
        loop {
            match self.token.text {
                ".align" => variable.align = Some(self.alignment()?),
                ".attribute" => variable.managed |= self.attributes()?.contains(&".managed"),
                ".ptr" => self.pointee()?,
                ".v2" | ".v4" | ".v8" => variable.vector = u32::from(self.advance().text.as_bytes()[2] - b'0'),
                _ if !variable.ty.is_empty() => return Ok(variable),
                ty if TYPES.contains(&ty) => variable.ty = self.advance().text[1..].into(),
                _ => return self.expected("a type"),
            }
        }
    }

    fn alignment(&mut self) -> Result<u32> {
        self.expect(".align")?;
        let position = self.token.position;
        match self.count::<u32>()? {
            bytes if bytes.is_power_of_two() => Ok(bytes),
            bytes => error(position, format!("the alignment {bytes} is not a power of two")),
        }
    }

    /// `.ptr .global .align 16` is about what a parameter points to, not about the parameter, and is dropped.
    fn pointee(&mut self) -> Result<()> {
        self.expect(".ptr")?;
        if state_space(self.token.text).is_some() {
            self.advance();
        }
        if self.at(".align") {
            self.alignment()?;
        }
        Ok(())
    }

    /// `name`, `name<5>` or `name[2][3]`.
    fn declarator(&mut self, mut variable: Variable) -> Result<Variable> {
        variable.position = self.token.position;
        variable.name = self.word()?.into();
        variable.range = self.range()?;
        let mut elements = 1u64;
        while self.eat("[") {
            let position = self.token.position;
            if variable.dimensions.len() == limits::DIMENSIONS {
                return error(
                    position,
                    format!("the array has more than the limit of {} dimensions", limits::DIMENSIONS),
                );
            }
            let dimension = match if self.at("]") { 0 } else { self.integer()? } {
                0 if variable.dimensions.is_empty() => 0,
                length @ 1.. => length as u64,
                _ => return error(position, "this length of the array must be given, and be positive"),
            };
            elements = elements.saturating_mul(dimension.max(1));
            check_elements(elements, position)?;
            variable.dimensions.push(dimension);
            self.expect("]")?;
        }
        Ok(variable)
    }

    /// The `<5>` after a name, if it is there.
    pub(super) fn range(&mut self) -> Result<Option<u32>> {
        if !self.eat("<") {
            return Ok(None);
        }
        let position = self.token.position;
        let count = self.count()?;
        if count > limits::REGISTER_RANGE {
            return error(position, format!("the range is longer than the limit of {} names", limits::REGISTER_RANGE));
        }
        self.expect(">")?;
        Ok(Some(count))
    }

    /// The names in `.attribute(.managed, .unified(1, 2))`.
    pub(super) fn attributes(&mut self) -> Result<Vec<&'a str>> {
        self.expect(".attribute")?;
        self.expect("(")?;
        self.list_until(")", |parser| {
            let name = parser.take(TokenKind::Dotted, "an attribute")?;
            if parser.eat("(") {
                parser.list_until(")", Self::integer)?;
            }
            Ok(name)
        })
    }
}

pub(super) fn check_elements(elements: u64, position: Position) -> Result<()> {
    if elements > limits::ARRAY_ELEMENTS {
        return error(position, format!("the array is larger than the limit of {} elements", limits::ARRAY_ELEMENTS));
    }
    Ok(())
}
