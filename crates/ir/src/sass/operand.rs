//! The syntax of one operand.

use crate::{NamedRegister, Reg, Type, Value};

/// Tesla's compiler reads this register for zero, as no thread has that many.
const TESLA_ZERO: u32 = 124;

/// A machine register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Register {
    General(u32),
    /// Tesla's 16-bit address registers.
    Address(u32),
    Predicate(u32),
    /// `RZ` and `A0`, and Tesla's `o [0x7f]`: it reads as zero, and what is written is dropped.
    Zero,
    /// `pt`
    True,
}

impl Register {
    pub fn named(self, reg: Reg) -> Option<NamedRegister> {
        let (name, ty) = match self {
            Register::General(index) => (format!("R{index}"), Type::U32),
            Register::Address(index) => (format!("A{index}"), Type::U16),
            Register::Predicate(index) => (format!("P{index}"), Type::Pred),
            Register::Zero | Register::True => return None,
        };
        Some(NamedRegister { name: name.into(), value: Value::word(reg), ty })
    }
}

/// The memory that an operand in brackets names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Area {
    /// Bare brackets: the opcode says which.
    Implied,
    Constant(u32),
    Shared,
    Global,
    Local,
}

/// An operand in memory, at a register plus an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Memory {
    pub area: Area,
    pub base: Register,
    pub offset: i32,
    /// `+++`: the offset is added to the base after the access, and not for it.
    pub advances: bool,
}

/// Where an operand's bits are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    Register(Register),
    Number(u32),
    Memory(Memory),
}

/// An operand's storage, with the part of it that is meant and the signs that apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Operand {
    pub storage: Storage,
    pub negated: bool,
    /// `~` or `!`
    pub inverted: bool,
    pub absolute: bool,
    /// The bit at which a half or a byte of a register begins.
    pub shift: u32,
    /// The type of a half, or of a part of memory.
    pub part: Option<Type>,
}

pub(super) fn integer_type(name: &str) -> Option<Type> {
    let types = [Type::U8, Type::S8, Type::U16, Type::S16, Type::U32, Type::S32];
    ["U8", "S8", "U16", "S16", "U32", "S32"].iter().position(|known| *known == name).map(|index| types[index])
}

pub(super) fn number(text: &str) -> Option<u32> {
    match text.strip_prefix('-') {
        Some(magnitude) => u32::from_str_radix(magnitude.strip_prefix("0x")?, 16).ok().map(u32::wrapping_neg),
        None => u32::from_str_radix(text.strip_prefix("0x")?, 16).ok(),
    }
}

impl Operand {
    pub fn parse(text: &str) -> Option<Operand> {
        let plain =
            |storage| Operand { storage, negated: false, inverted: false, absolute: false, shift: 0, part: None };
        if let Some(number) = number(text) {
            return Some(plain(Storage::Number(number)));
        }
        let negated = text.starts_with('-');
        let inverted = text.starts_with(['~', '!']);
        let bare = text[usize::from(negated || inverted)..].replace('|', "");
        let (name, suffix) = bare.split_once('.').unwrap_or((&bare, ""));
        let (name, shift, part) = match name.split_at_checked(name.len().checked_sub(1)?)? {
            (whole, "L") => (whole, 0, Some(Type::U16)),
            (whole, "H") => (whole, 16, Some(Type::U16)),
            _ => (name, 0, None),
        };
        let storage = register(name).map(Storage::Register).or_else(|| memory(name).map(Storage::Memory))?;
        let operand = Operand { negated, inverted, absolute: text.contains('|'), shift, part, ..plain(storage) };
        Some(match suffix {
            // `.CC` belongs to the whole statement, which has taken note of it.
            "" | "B0" | "H0" | "CC" => operand,
            "B1" => Operand { shift: 8, ..operand },
            "B2" | "H1" => Operand { shift: 16, ..operand },
            "B3" => Operand { shift: 24, ..operand },
            _ => Operand { part: Some(integer_type(suffix)?), ..operand },
        })
    }

    pub fn is_predicate(&self) -> bool {
        matches!(self.storage, Storage::Register(Register::Predicate(_) | Register::True))
    }
}

fn register(name: &str) -> Option<Register> {
    match name {
        "RZ" | "A0" | "o[0x7f]" => return Some(Register::Zero),
        "pt" | "PT" => return Some(Register::True),
        _ => {}
    }
    let (file, index) = name.split_at_checked(1)?;
    match (file, index.parse().ok()?) {
        ("R", TESLA_ZERO) => Some(Register::Zero),
        ("R", index @ ..128) => Some(Register::General(index)),
        ("A", index @ ..8) => Some(Register::Address(index)),
        ("P", index @ ..7) => Some(Register::Predicate(index)),
        _ => None,
    }
}

fn memory(text: &str) -> Option<Memory> {
    let (area, inside) = text.strip_suffix(']')?.rsplit_once('[')?;
    let area = match area {
        "" => Area::Implied,
        "g" => Area::Shared,
        "global14" => Area::Global,
        "local" => Area::Local,
        _ => Area::Constant(number(area.strip_prefix("c[")?.strip_suffix(']')?)?),
    };
    if let Some(offset) = number(inside) {
        return Some(Memory { area, base: Register::Zero, offset: offset as i32, advances: false });
    }
    let (base, offset) = inside.split_at(inside.find(['+', '-']).unwrap_or(inside.len()));
    let amount = if offset.is_empty() { 0 } else { number(offset.trim_start_matches('+'))? };
    Some(Memory { area, base: register(base)?, offset: amount as i32, advances: offset.starts_with("+++") })
}
