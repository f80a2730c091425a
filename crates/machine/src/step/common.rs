//! The arithmetic that most instructions are, in a form that inlines into the step as a few vector instructions.

use ir::{Comparison, Compute, Mode, Operation, Reg, Type};

use crate::{Mask, Registers, Row};

/// What a GPU makes of every single-precision NaN result.
const CANONICAL_NAN: u32 = 0x7fff_ffff;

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
    CompareUnsigned(Comparison),
    CompareSigned(Comparison),
    CompareFloat(Comparison),
    AddFloat,
    SubFloat,
    MulFloat,
    MulAddFloat,
    MoveWide,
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
    pub fn execute(&self, registers: &mut Registers, lanes: Mask) {
        let [a, b, c] = self.inputs;
        // Names one lane's word of each register, and computes one result or both halves of one from them.
        macro_rules! row {
            ($($name:ident = $reg:expr),* => $word:expr) => {{
                $(let $name = &registers[$reg];)*
                Row::from_fn(#[inline(always)] |lane| { $(let $name = $name[lane];)* $word })
            }};
        }
        macro_rules! word {
            ($($name:ident),* => $word:expr) => {{
                let row = row!($($name = $name),* => $word);
                registers.write(self.result, lanes, &row);
            }};
        }
        macro_rules! wide {
            ($low:expr, $high:expr) => {{
                let (low, high) = ($low, $high);
                registers.write(self.result, lanes, &low);
                registers.write(self.result.high(), lanes, &high);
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
            Code::ShiftLeft => word!(a, b => a.unbounded_shl(b)),
            Code::ShiftRightUnsigned => word!(a, b => a.unbounded_shr(b)),
            Code::ShiftRightSigned => word!(a, b => (a as i32 >> b.min(31)) as u32),
            Code::CompareUnsigned(holds) => word!(a, b => compare(holds, a, b)),
            Code::CompareSigned(holds) => word!(a, b => compare(holds, a as i32, b as i32)),
            Code::CompareFloat(holds) => word!(a, b => {
                compare(holds, float(a), float(b)) | all(holds.unordered) & all(float(a).is_nan() | float(b).is_nan())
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
            Code::ShiftLeftWide => wide!(
                row!(low = a, by = b => low.unbounded_shl(by)),
                row!(low = a, high = a.high(), by = b => {
                    high.unbounded_shl(by) | low.unbounded_shr(32u32.wrapping_sub(by)) | low.unbounded_shl(by.wrapping_sub(32))
                })
            ),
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

#[inline(always)]
fn all(holds: bool) -> u32 {
    u32::from(holds).wrapping_neg()
}

#[inline(always)]
fn compare<T: PartialOrd>(holds: Comparison, a: T, b: T) -> u32 {
    all(holds.less) & all(a < b) | all(holds.equal) & all(a == b) | all(holds.greater) & all(a > b)
}

#[inline(always)]
fn canonical(value: f32) -> u32 {
    if value.is_nan() { CANONICAL_NAN } else { value.to_bits() }
}
