//! The arithmetic that most instructions are, in a form that inlines into the step as a few vector instructions.

use std::ops::Range;

use ir::{Comparison, Compute, Mode, Operation, Type};

use crate::arithmetic::{Places, sweep};
use crate::simd::Simd;
use crate::{Mask, Row};

/// What a GPU makes of every single-precision NaN result.
const CANONICAL_NAN: u32 = 0x7fff_ffff;

/// A frequent computation.
#[derive(Clone, Copy)]
pub(crate) enum Common {
    Move,
    Select,
    Add,
    Sub,
    Mul,
    MulAdd,
    And,
    Or,
    Xor,
    Not,
    ShiftLeft,
    ShiftRightUnsigned,
    ShiftRightSigned,
    MinUnsigned,
    MinSigned,
    MaxUnsigned,
    MaxSigned,
    CompareUnsigned(Comparison),
    CompareSigned(Comparison),
    CompareShort { holds: Comparison, is_signed: bool },
    CompareFloat(Comparison),
    AddFloat,
    SubFloat,
    MulFloat,
    MulAddFloat,
    MoveWide,
    SelectWide,
    AndWide,
    OrWide,
    XorWide,
    AddWide,
    ShiftLeftWide,
    MulWideUnsigned,
    MulWideSigned,
    ExtendUnsigned,
    ExtendSigned,
}

impl Common {
    pub fn decode(compute: &Compute) -> Option<Common> {
        use Operation as O;
        use Type::{F32, Pred, S16, S32, S64, U16, U32, U64};
        Some(match (compute.operation, compute.ty) {
            _ if compute.outputs.len() != 1 || compute.mode != Mode::default() => return None,
            (O::Move, ty) if ty.is_wide() => Common::MoveWide,
            (O::Move, _) | (O::Convert { from: U32 | S32 | U64 | S64 }, U32 | S32) => Common::Move,
            (O::Select, ty) if ty.is_wide() => Common::SelectWide,
            (O::Select, _) => Common::Select,
            (O::Add, U16 | S16 | U32 | S32) => Common::Add,
            (O::Sub, U16 | S16 | U32 | S32) => Common::Sub,
            (O::Mul, U16 | S16 | U32 | S32) => Common::Mul,
            (O::MulAdd, U16 | S16 | U32 | S32) => Common::MulAdd,
            (O::And, U16 | U32 | Pred) => Common::And,
            (O::Or, U16 | U32 | Pred) => Common::Or,
            (O::Xor, U16 | U32 | Pred) => Common::Xor,
            (O::Not, U16 | U32 | Pred) => Common::Not,
            (O::ShiftLeft, U16 | U32) => Common::ShiftLeft,
            (O::ShiftRight, U32) => Common::ShiftRightUnsigned,
            (O::ShiftRight, S32) => Common::ShiftRightSigned,
            (O::Min, U32) => Common::MinUnsigned,
            (O::Min, S32) => Common::MinSigned,
            (O::Max, U32) => Common::MaxUnsigned,
            (O::Max, S32) => Common::MaxSigned,
            (O::Compare(comparison), U32) => Common::CompareUnsigned(comparison),
            (O::Compare(comparison), S32) => Common::CompareSigned(comparison),
            (O::Compare(holds), ty @ (U16 | S16)) => Common::CompareShort { holds, is_signed: ty.is_signed() },
            (O::Compare(comparison), F32) => Common::CompareFloat(comparison),
            (O::Add, F32) => Common::AddFloat,
            (O::Sub, F32) => Common::SubFloat,
            (O::Mul, F32) => Common::MulFloat,
            (O::MulAdd, F32) => Common::MulAddFloat,
            (O::And, U64) => Common::AndWide,
            (O::Or, U64) => Common::OrWide,
            (O::Xor, U64) => Common::XorWide,
            (O::Add, U64 | S64) => Common::AddWide,
            (O::ShiftLeft, U64) => Common::ShiftLeftWide,
            (O::MulWide, U32) => Common::MulWideUnsigned,
            (O::MulWide, S32) => Common::MulWideSigned,
            (O::Convert { from: U32 }, U64 | S64) => Common::ExtendUnsigned,
            (O::Convert { from: S32 }, U64 | S64) => Common::ExtendSigned,
            _ => return None,
        })
    }

    /// For each of some warps, computes the lanes of its mask.
    #[inline(always)]
    pub fn execute(
        self,
        simd: impl Simd,
        rows: &mut [Row],
        places: &Places,
        warps: (Range<usize>, impl Fn(usize) -> Mask),
    ) {
        let [[a, a_high], [b, b_high], [c, _], _] = places.inputs;
        let [low, high] = places.outputs[0];
        // Names a warp's row of each input, and computes one result or both halves of one from them.
        macro_rules! rows {
            ($($name:ident),* => $low:expr) => {
                sweep(simd, rows, ([$($name),*], [low]), warps, #[inline(always)] |[$($name),*]| [$low])
            };
            ($($name:ident),* => $low:expr, $high:expr) => {
                sweep(simd, rows, ([$($name),*], [low, high]), warps, #[inline(always)] |[$($name),*]| [$low, $high])
            };
        }
        // The same within a row, for one lane's words.
        macro_rules! row {
            ($($name:ident),* => $word:expr) => {
                Row::from_fn(#[inline(always)] |lane| { $(let $name = $name[lane];)* $word })
            };
        }
        macro_rules! word {
            ($($name:ident),* => $word:expr) => {
                rows!($($name),* => row!($($name),* => $word))
            };
        }
        let float = f32::from_bits;
        match self {
            Common::Move => word!(a => a),
            Common::Select => word!(a, b, c => a & c | b & !c),
            Common::Add => word!(a, b => a.wrapping_add(b)),
            Common::Sub => word!(a, b => a.wrapping_sub(b)),
            Common::Mul => word!(a, b => a.wrapping_mul(b)),
            Common::MulAdd => word!(a, b, c => a.wrapping_mul(b).wrapping_add(c)),
            Common::And => word!(a, b => a & b),
            Common::Or => word!(a, b => a | b),
            Common::Xor => word!(a, b => a ^ b),
            Common::Not => word!(a => !a),
            Common::ShiftLeft => rows!(a, b => simd.shift_left(a, b)),
            Common::ShiftRightUnsigned => rows!(a, b => simd.shift_right(a, b)),
            Common::ShiftRightSigned => rows!(a, b => simd.shift_right_signed(a, b)),
            Common::MinUnsigned => word!(a, b => a.min(b)),
            Common::MinSigned => word!(a, b => (a as i32).min(b as i32) as u32),
            Common::MaxUnsigned => word!(a, b => a.max(b)),
            Common::MaxSigned => word!(a, b => (a as i32).max(b as i32) as u32),
            Common::CompareUnsigned(holds) => word!(a, b => compare(holds, a, b)),
            Common::CompareSigned(holds) => word!(a, b => compare(holds, a as i32, b as i32)),
            Common::CompareShort { holds, is_signed } => {
                let sign = u32::from(is_signed) << 31;
                word!(a, b => compare(holds, a << 16 ^ sign, b << 16 ^ sign))
            }
            Common::CompareFloat(holds) => word!(a, b => {
                compare(holds, float(a), float(b)) | truth(holds.unordered) & truth(float(a).is_nan() | float(b).is_nan())
            }),
            Common::AddFloat => word!(a, b => canonical(float(a) + float(b))),
            Common::SubFloat => word!(a, b => canonical(float(a) - float(b))),
            Common::MulFloat => word!(a, b => canonical(float(a) * float(b))),
            Common::MulAddFloat => word!(a, b, c => canonical(float(a).mul_add(float(b), float(c)))),
            Common::MoveWide => rows!(a, a_high => *a, *a_high),
            Common::SelectWide => rows!(a, b, a_high, b_high, c =>
                row!(a, b, c => a & c | b & !c),
                row!(a_high, b_high, c => a_high & c | b_high & !c)
            ),
            Common::AndWide => {
                rows!(a, b, a_high, b_high => row!(a, b => a & b), row!(a_high, b_high => a_high & b_high))
            }
            Common::OrWide => {
                rows!(a, b, a_high, b_high => row!(a, b => a | b), row!(a_high, b_high => a_high | b_high))
            }
            Common::XorWide => {
                rows!(a, b, a_high, b_high => row!(a, b => a ^ b), row!(a_high, b_high => a_high ^ b_high))
            }
            Common::AddWide => rows!(a, b, a_high, b_high =>
                row!(a, b => a.wrapping_add(b)),
                row!(a, b, a_high, b_high => a_high.wrapping_add(b_high).wrapping_add((a.wrapping_add(b) < a).into()))
            ),
            Common::ShiftLeftWide => rows!(a, a_high, b => simd.shift_left(a, b), {
                let high = simd.shift_left(a_high, b);
                let carried = simd.shift_right(a, &row!(b => 32u32.wrapping_sub(b)));
                let moved = simd.shift_left(a, &row!(b => b.wrapping_sub(32)));
                row!(high, carried, moved => high | carried | moved)
            }),
            Common::MulWideUnsigned => rows!(a, b =>
                row!(a, b => a.wrapping_mul(b)),
                row!(a, b => ((u64::from(a) * u64::from(b)) >> 32) as u32)
            ),
            Common::MulWideSigned => rows!(a, b =>
                row!(a, b => a.wrapping_mul(b)),
                row!(a, b => ((i64::from(a as i32) * i64::from(b as i32)) >> 32) as u32)
            ),
            Common::ExtendUnsigned => rows!(a => *a, Row::splat(0)),
            Common::ExtendSigned => rows!(a => *a, row!(a => (a as i32 >> 31) as u32)),
        }
    }
}

/// As a predicate holds it.
#[inline(always)]
pub(super) fn truth(holds: bool) -> u32 {
    u32::from(holds).wrapping_neg()
}

#[inline(always)]
fn compare<T: PartialOrd>(holds: Comparison, a: T, b: T) -> u32 {
    truth(holds.less) & truth(a < b) | truth(holds.equal) & truth(a == b) | truth(holds.greater) & truth(a > b)
}

#[inline(always)]
fn canonical(value: f32) -> u32 {
    if value.is_nan() { CANONICAL_NAN } else { value.to_bits() }
}
