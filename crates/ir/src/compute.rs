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
    Min,
    Max,
    And,
    Or,
    Xor,
    Not,
    ShiftLeft,
    ShiftRight,
    /// Gives one predicate.
    Compare(Comparison),
    Convert {
        from: Type,
    },
}

/// The outcomes for which a comparison holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub less: bool,
    pub equal: bool,
    pub greater: bool,
    pub unordered: bool,
}

/// The default is what an instruction does with no modifier, or with `.rn`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    pub rounding: Rounding,
    pub flush_subnormals: bool,
    pub saturate: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rounding {
    #[default]
    NearestEven,
    TowardZero,
    Down,
    Up,
}
