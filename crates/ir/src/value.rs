//! Registers, and the types of what they hold.

/// One 32-bit word in each lane. Constants, kernel parameters and special registers are registers too.
///
/// A narrower value sits in the low bits, and the rest are unspecified. A predicate is all ones or all zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(pub u32);

impl Reg {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// Where the high half of a 64-bit value lives.
    #[inline]
    pub fn high(self) -> Reg {
        Reg(self.0 + 1)
    }
}

/// An operand: one register, or two in a row for 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    pub reg: Reg,
    pub wide: bool,
}

impl Value {
    #[inline]
    pub fn word(reg: Reg) -> Value {
        Value { reg, wide: false }
    }

    #[inline]
    pub fn regs(self) -> impl Iterator<Item = Reg> + Clone {
        (self.reg.0..=self.reg.0 + u32::from(self.wide)).map(Reg)
    }
}

/// PTX's untyped `.bN` are the unsigned types here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Pred,
    U8,
    S8,
    U16,
    S16,
    U32,
    S32,
    U64,
    S64,
    F16,
    F16x2,
    Bf16,
    Bf16x2,
    F32,
    F64,
    /// This and the two 8-bit floats exist only as an end of a conversion.
    Tf32,
    E4m3,
    E5m2,
}

impl Type {
    /// The type that a PTX modifier names.
    pub fn named(name: &str) -> Option<Type> {
        Some(match name {
            "pred" => Type::Pred,
            "b8" | "u8" => Type::U8,
            "s8" => Type::S8,
            "b16" | "u16" => Type::U16,
            "s16" => Type::S16,
            "b32" | "u32" => Type::U32,
            "s32" => Type::S32,
            "b64" | "u64" => Type::U64,
            "s64" => Type::S64,
            "f16" => Type::F16,
            "f16x2" => Type::F16x2,
            "bf16" => Type::Bf16,
            "bf16x2" => Type::Bf16x2,
            "f32" => Type::F32,
            "f64" => Type::F64,
            _ => return None,
        })
    }

    #[inline]
    pub fn bytes(self) -> u32 {
        match self {
            Type::U8 | Type::S8 | Type::E4m3 | Type::E5m2 => 1,
            Type::U16 | Type::S16 | Type::F16 | Type::Bf16 => 2,
            Type::Pred | Type::U32 | Type::S32 | Type::F16x2 | Type::Bf16x2 | Type::F32 | Type::Tf32 => 4,
            Type::U64 | Type::S64 | Type::F64 => 8,
        }
    }

    #[inline]
    pub fn bits(self) -> u32 {
        self.bytes() * 8
    }

    /// The type of one half of a packed pair; any other type is its own element.
    #[inline]
    pub fn element(self) -> Type {
        match self {
            Type::F16x2 => Type::F16,
            Type::Bf16x2 => Type::Bf16,
            scalar => scalar,
        }
    }

    #[inline]
    pub fn is_wide(self) -> bool {
        self.bytes() == 8
    }

    #[inline]
    pub fn is_signed(self) -> bool {
        matches!(self, Type::S8 | Type::S16 | Type::S32 | Type::S64)
    }

    #[inline]
    pub fn is_float(self) -> bool {
        !self.is_signed() && !matches!(self, Type::Pred | Type::U8 | Type::U16 | Type::U32 | Type::U64)
    }
}
