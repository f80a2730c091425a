//! The arithmetic that most instructions are, in a form that inlines into the step as a few vector instructions.

use ir::{Comparison, Compute, Mode, Operation, Reg, Type};

use crate::simd::Simd;
use crate::{Mask, Registers, Row};

/// What a GPU makes of every single-precision NaN result.
const CANONICAL_NAN: u32 = 0x7fff_ffff;

/// A frequent computation, decoded.
#[derive(Clone, Copy)]
pub(super) struct Common {
    code: Code,
    result: Reg,
    inputs: [Reg; 3],
}

#[derive(Clone, Copy)]
enum Code {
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
    CompareFloat(Comparison),
    AddFloat,
    SubFloat,
    MulFloat,
    MulAddFloat,
    MoveWide,
    AddWide,
    /// Adds a word, extended and shifted, to a wide value.
    AddScaled(Scale),
    ShiftLeftWide,
    MulWideUnsigned,
    MulWideSigned,
    ExtendUnsigned,
    ExtendSigned,
}

/// Turns an index into an offset in bytes.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    pub signed: bool,
    pub shift: u8,
}

impl Common {
    pub fn add_scaled(result: Reg, index: Reg, scale: Scale, base: Reg) -> Common {
        Common { code: Code::AddScaled(scale), result, inputs: [index, base, base] }
    }

    pub fn decode(compute: &Compute) -> Option<Common> {
        use Operation as O;
        use Type::{F32, Pred, S32, S64, U32, U64};
        let [result] = compute.outputs[..] else { return None };
        let code = match (compute.operation, compute.ty) {
            _ if compute.mode != Mode::default() => return None,
            (O::Move, ty) if ty.is_wide() => Code::MoveWide,
            (O::Move, _) | (O::Convert { from: U32 | S32 | U64 | S64 }, U32 | S32) => Code::Move,
            (O::Select, ty) if !ty.is_wide() => Code::Select,
            (O::Add, U32 | S32) => Code::Add,
            (O::Sub, U32 | S32) => Code::Sub,
            (O::Mul, U32 | S32) => Code::Mul,
            (O::MulAdd, U32 | S32) => Code::MulAdd,
            (O::And, U32 | Pred) => Code::And,
            (O::Or, U32 | Pred) => Code::Or,
            (O::Xor, U32 | Pred) => Code::Xor,
            (O::Not, U32 | Pred) => Code::Not,
            (O::ShiftLeft, U32) => Code::ShiftLeft,
            (O::ShiftRight, U32) => Code::ShiftRightUnsigned,
            (O::ShiftRight, S32) => Code::ShiftRightSigned,
            (O::Min, U32) => Code::MinUnsigned,
            (O::Min, S32) => Code::MinSigned,
            (O::Max, U32) => Code::MaxUnsigned,
            (O::Max, S32) => Code::MaxSigned,
            (O::Compare(comparison), U32) => Code::CompareUnsigned(comparison),
            (O::Compare(comparison), S32) => Code::CompareSigned(comparison),
            (O::Compare(comparison), F32) => Code::CompareFloat(comparison),
            (O::Add, F32) => Code::AddFloat,
            (O::Sub, F32) => Code::SubFloat,
            (O::Mul, F32) => Code::MulFloat,
            (O::MulAdd, F32) => Code::MulAddFloat,
            (O::Add, U64 | S64) => Code::AddWide,
            (O::ShiftLeft, U64) => Code::ShiftLeftWide,
            (O::MulWide, U32) => Code::MulWideUnsigned,
            (O::MulWide, S32) => Code::MulWideSigned,
            (O::Convert { from: U32 }, U64 | S64) => Code::ExtendUnsigned,
            (O::Convert { from: S32 }, U64 | S64) => Code::ExtendSigned,
            _ => return None,
        };
        let inputs = std::array::from_fn(|index| compute.inputs.get(index).unwrap_or(&result).reg);
        Some(Common { code, result: result.reg, inputs })
    }

    #[inline(always)]
    pub fn execute(&self, simd: impl Simd, registers: &mut Registers, lanes: Mask) {
        let [a, b, c] = self.inputs;
        // Names one lane's word of each register, and computes one result or both halves of one from them.
        macro_rules! row {
            ($($name:ident = $reg:expr),* => $word:expr) => {{
                $(let $name = &registers[$reg];)*
                Row::from_fn(#[inline(always)] |lane| { $(let $name = $name[lane];)* $word })
            }};
        }
        macro_rules! word {
            ($($name:ident),* => $word:expr) => {
                word!(row!($($name = $name),* => $word))
            };
            ($row:expr) => {{
                let row = $row;
                simd.write(&mut registers[self.result], lanes, &row);
            }};
        }
        macro_rules! wide {
            ($low:expr, $high:expr) => {{
                let low = $low;
                let high = $high;
                simd.write(&mut registers[self.result], lanes, &low);
                simd.write(&mut registers[self.result.high()], lanes, &high);
            }};
        }
        let float = f32::from_bits;
        match self.code {
            Code::Move => word!(a => a),
            Code::Select => word!(a, b, c => a & c | b & !c),
            Code::Add => word!(a, b => a.wrapping_add(b)),
            Code::Sub => word!(a, b => a.wrapping_sub(b)),
            Code::Mul => word!(a, b => a.wrapping_mul(b)),
            Code::MulAdd => word!(a, b, c => a.wrapping_mul(b).wrapping_add(c)),
            Code::And => word!(a, b => a & b),
            Code::Or => word!(a, b => a | b),
            Code::Xor => word!(a, b => a ^ b),
            Code::Not => word!(a => !a),
            Code::ShiftLeft => word!(simd.shift_left(&registers[a], &registers[b])),
            Code::ShiftRightUnsigned => word!(simd.shift_right(&registers[a], &registers[b])),
            Code::ShiftRightSigned => word!(simd.shift_right_signed(&registers[a], &registers[b])),
            Code::MinUnsigned => word!(a, b => a.min(b)),
            Code::MinSigned => word!(a, b => (a as i32).min(b as i32) as u32),
            Code::MaxUnsigned => word!(a, b => a.max(b)),
            Code::MaxSigned => word!(a, b => (a as i32).max(b as i32) as u32),
            Code::CompareUnsigned(holds) => word!(a, b => compare(holds, a, b)),
            Code::CompareSigned(holds) => word!(a, b => compare(holds, a as i32, b as i32)),
            Code::CompareFloat(holds) => word!(a, b => {
                compare(holds, float(a), float(b)) | truth(holds.unordered) & truth(float(a).is_nan() | float(b).is_nan())
            }),
            Code::AddFloat => word!(a, b => canonical(float(a) + float(b))),
            Code::SubFloat => word!(a, b => canonical(float(a) - float(b))),
            Code::MulFloat => word!(a, b => canonical(float(a) * float(b))),
            Code::MulAddFloat => word!(a, b, c => canonical(float(a).mul_add(float(b), float(c)))),
            Code::MoveWide => wide!(registers[a], registers[a.high()]),
            Code::AddWide => wide!(
                row!(x = a, y = b => x.wrapping_add(y)),
                row!(x = a, y = b, p = a.high(), q = b.high() => p.wrapping_add(q).wrapping_add((x.wrapping_add(y) < x).into()))
            ),
            Code::AddScaled(Scale { signed, shift }) => {
                let shift = u32::from(shift) % 32;
                let signs = truth(signed);
                let low = row!(index = a, base = b => base.wrapping_add(index << shift));
                let high = row!(index = a, base = b, upper = b.high() => {
                    let sign = (index as i32 >> 31) as u32 & signs;
                    let carries = base.wrapping_add(index << shift) < base;
                    upper.wrapping_add(index >> 1 >> (31 - shift) | sign << shift).wrapping_add(carries.into())
                });
                wide!(low, high)
            }
            Code::ShiftLeftWide => {
                let low = &registers[a];
                let by = &registers[b];
                let high = simd.shift_left(&registers[a.high()], by);
                let carried = simd.shift_right(low, &row!(by = b => 32u32.wrapping_sub(by)));
                let moved = simd.shift_left(low, &row!(by = b => by.wrapping_sub(32)));
                wide!(simd.shift_left(low, by), Row::from_fn(|lane| high[lane] | carried[lane] | moved[lane]))
            }
            Code::MulWideUnsigned => wide!(
                row!(x = a, y = b => x.wrapping_mul(y)),
                row!(x = a, y = b => ((u64::from(x) * u64::from(y)) >> 32) as u32)
            ),
            Code::MulWideSigned => wide!(
                row!(x = a, y = b => x.wrapping_mul(y)),
                row!(x = a, y = b => ((i64::from(x as i32) * i64::from(y as i32)) >> 32) as u32)
            ),
            Code::ExtendUnsigned => wide!(registers[a], Row::splat(0)),
            Code::ExtendSigned => wide!(registers[a], row!(x = a => (x as i32 >> 31) as u32)),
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
