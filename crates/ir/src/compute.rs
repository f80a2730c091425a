//! Instructions that only turn a lane's registers into other registers.

use smallvec::SmallVec;

use crate::{Type, Value};

/// Every input is read before any output is written, so a register may be both.
#[derive(Clone, Debug, PartialEq)]
pub struct Compute {
    pub operation: Operation,
    /// The type of the inputs; for a conversion, of the result.
    pub ty: Type,
    pub mode: Mode,
    pub outputs: SmallVec<[Value; 2]>,
    pub inputs: SmallVec<[Value; 4]>,
}

impl Compute {
    pub fn new(operation: Operation, ty: Type, output: Value, inputs: &[Value]) -> Compute {
        Compute { operation, ty, mode: Mode::default(), outputs: [output][..].into(), inputs: inputs.into() }
    }
}

/// What a [`Compute`] does with its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Move,
    /// The first input where the third, a predicate, is true; otherwise the second.
    Select,
    Add,
    Sub,
    /// For integers, the low half of the product.
    Mul,
    /// The whole product, twice as wide as the inputs.
    MulWide,
    /// For integers the low half; for floats, fused.
    MulAdd,
    Div,
    Min,
    Max,
    /// Gives one predicate.
    Compare(Comparison),
    Convert {
        from: Type,
    },

    // Integers only. Bit positions, lengths and counts are 32 bits wide whatever the type.
    And,
    Or,
    Xor,
    Not,
    ShiftLeft,
    ShiftRight,
    MulHigh,
    Rem,
    /// Adds two values and a carry of 0 or 1. The second output is the carry out.
    AddWithCarry,
    CountOnes,
    LeadingZeros,
    ReverseBits,
    /// From a mask, a first position and a signed rank: where the set bit of that rank is, or all ones.
    NthSetBit,
    /// From a value, a position and a length: that field, extended as the type says.
    ExtractField,
    /// From a field, a value, a position and a length: the value with the field put there.
    InsertField,
    /// Any function of three bits, applied to each position. `0xf0`, `0xcc` and `0xaa` give the three inputs.
    TruthTable(u8),
    /// From a low word, a high word and an amount: shifts the pair and keeps the word it moved toward.
    FunnelShift {
        left: bool,
        /// Takes the amount modulo 32, instead of stopping at 32.
        wrap: bool,
    },
    /// Picks four of the eight bytes of two words, each by a nibble of the third.
    Permute,
    /// Multiplies the first input's parts by the second's lowest bytes, and adds them all to the third.
    DotProduct {
        part: Type,
        byte: Type,
    },
    Video(Video),

    // Floats only.
    Abs,
    Neg,
    Sqrt,
    RoundToInteger,
    Approximate(Approximation),
}

/// Functions for which the ISA promises only a bound on the error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Approximation {
    /// The first input times the reciprocal of the second.
    Quotient,
    Reciprocal,
    ReciprocalSqrt,
    Sin,
    Cos,
    Log2,
    Exp2,
    Tanh,
}

/// Exact arithmetic on the parts of two words, combined with a third. The instruction's type is that of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Video {
    pub operation: VideoOperation,
    /// The type of each input's parts: one word, two halves or four bytes.
    pub parts: [Type; 2],
    /// A bit for each part of the destination that gets a result.
    pub mask: u8,
    pub combine: Combine,
}

/// What a video instruction does with each pair of parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VideoOperation {
    Add,
    Sub,
    Average,
    Distance,
    Min,
    Max,
    ShiftLeft,
    ShiftRight,
    Compare(Comparison),
    MulAdd { negate_product: bool, negate_addend: bool, plus_one: bool, shift: u8 },
}

/// What a video instruction does with its results and its third input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    /// The results replace their parts of it.
    Merge,
    Add,
    Min,
    Max,
}

/// The outcomes for which a comparison holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub less: bool,
    pub equal: bool,
    pub greater: bool,
    pub unordered: bool,
}

impl Comparison {
    pub const LESS: Comparison = Comparison { less: true, equal: false, greater: false, unordered: false };
    pub const EQUAL: Comparison = Comparison { less: false, equal: true, greater: false, unordered: false };
}

/// The default is what an instruction does with no modifier, or with `.rn`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    pub rounding: Rounding,
    pub flush_subnormals: bool,
    /// Clamps an integer to its type's range, and a float to 0 to 1.
    pub saturate: bool,
    /// Turns a negative result into zero.
    pub relu: bool,
    /// Turns an infinite result into the largest finite one.
    pub finite: bool,
    /// A minimum or maximum is NaN if either input is.
    pub keep_nan: bool,
    /// A minimum or maximum is of the magnitudes, with the sign of the product.
    pub xor_sign: bool,
}

/// Which way an inexact result goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rounding {
    #[default]
    NearestEven,
    NearestAway,
    TowardZero,
    Down,
    Up,
}
