//! Integer arithmetic on shapes with offsets, which touches no lane.
//!
//! Each rule splits an operation in two: one on offsets, which differ from block to block, and one on shapes, which
//! does not, and is remembered.

use ir::{Comparison, Compute, Mode, Operation, Type};
use rustc_hash::FxHashMap;

use super::GANG_WARPS;
use super::shapes::{ShapeId, Shaped, Shapes};
use crate::Row;

/// Which rule fits an instruction.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    Integer {
        operation: Operation,
        is_wide: bool,
        is_signed: bool,
    },
    /// None does, but the result may still have a shape.
    Unknown,
    /// Floats have none.
    Float,
}

/// An operation on the words of two lanes, without sign.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Binary {
    Add,
    Mul,
    And,
    Or,
    Xor,
    ShiftRight,
    Div,
    Rem,
}

/// The shapes that have been derived from others.
#[derive(Default)]
pub(super) struct Derivations(FxHashMap<(Binary, Shaped, Shaped), Shaped>);

/// All that it takes to apply a rule once.
pub(super) struct Algebra<'a> {
    pub shapes: &'a mut Shapes,
    pub derivations: &'a mut Derivations,
    /// How many more derivations the instruction may cause. One whose shapes differ in every block uses them up.
    pub allowance: &'a mut u32,
}

/// A number of 64 bits in each lane: a shape's word plus a base.
#[derive(Clone, Copy)]
struct Linear {
    shape: ShapeId,
    base: u64,
}

impl Rule {
    pub fn of(compute: &Compute) -> Rule {
        use Type::{Pred, S32, S64, U32, U64};
        let Compute { operation, ty, .. } = *compute;
        let integer = |ty: Type| Rule::Integer { operation, is_wide: ty.is_wide(), is_signed: ty.is_signed() };
        match (operation, ty) {
            (Operation::Move | Operation::Select, _) => integer(ty),
            _ if ty.is_float() => Rule::Float,
            _ if compute.mode != Mode::default() || compute.outputs.len() != 1 => Rule::Unknown,
            (Operation::Convert { from: U32 | S32 | U64 | S64 }, U32 | S32) => {
                Rule::Integer { operation: Operation::Move, is_wide: false, is_signed: false }
            }
            (Operation::Convert { from: from @ (U32 | S32) }, U64 | S64) => integer(from),
            (Operation::Convert { .. }, _) => Rule::Unknown,
            (_, Pred | U32 | S32 | U64 | S64) => integer(ty),
            _ => Rule::Unknown,
        }
    }
}

impl Binary {
    #[inline(always)]
    fn apply(self, a: u32, b: u32) -> u32 {
        match self {
            Binary::Add => a.wrapping_add(b),
            Binary::Mul => a.wrapping_mul(b),
            Binary::And => a & b,
            Binary::Or => a | b,
            Binary::Xor => a ^ b,
            Binary::ShiftRight => a >> b,
            Binary::Div => a / b,
            Binary::Rem => a % b,
        }
    }
}

impl Algebra<'_> {
    /// The low and the high word of the result, from those of the inputs.
    #[inline(always)]
    pub fn apply(&mut self, rule: Rule, [a, b, c, _]: &[[Shaped; 2]; 4]) -> Option<[Shaped; 2]> {
        let Rule::Integer { operation, is_wide, is_signed } = rule else { return None };
        let word = match operation {
            Operation::Move => return Some(*a),
            Operation::Select => return Some(if c[0].as_uniform()? != 0 { *a } else { *b }),
            Operation::Compare(holds) => self.compare(holds, [a, b], is_wide, is_signed)?,
            Operation::Convert { .. } => return self.words_of(self.extended(a[0], is_signed)?),
            Operation::MulWide if !is_wide => {
                let product = self.wide_product(self.extended(a[0], is_signed)?, self.extended(b[0], is_signed)?)?;
                return self.words_of(product);
            }
            _ if is_wide => return self.apply_wide(operation, [a, b, c]),
            Operation::Add => self.sum(a[0], b[0])?,
            Operation::Sub => {
                let negated = self.product(b[0], Shaped::uniform(u32::MAX))?;
                self.sum(a[0], negated)?
            }
            Operation::Mul => self.product(a[0], b[0])?,
            Operation::MulAdd => {
                let product = self.product(a[0], b[0])?;
                self.sum(product, c[0])?
            }
            Operation::Not => self.product(a[0], Shaped::uniform(u32::MAX))?.plus(u32::MAX),
            Operation::ShiftLeft => self.product(a[0], Shaped::uniform(1u32.unbounded_shl(b[0].as_uniform()?)))?,
            Operation::ShiftRight => self.shift_right(a[0], b[0].as_uniform()?, is_signed)?,
            Operation::And => self.bitwise(Binary::And, a[0], b[0])?,
            Operation::Or => self.bitwise(Binary::Or, a[0], b[0])?,
            Operation::Xor => self.bitwise(Binary::Xor, a[0], b[0])?,
            Operation::Div => self.divide(Binary::Div, a[0], b[0].as_uniform()?)?,
            Operation::Rem => self.divide(Binary::Rem, a[0], b[0].as_uniform()?)?,
            Operation::Min | Operation::Max => {
                let is_less = self.compare(Comparison::LESS, [a, b], false, is_signed)?.offset != 0;
                if is_less == (operation == Operation::Min) { a[0] } else { b[0] }
            }
            _ => return None,
        };
        Some([word, Shaped::default()])
    }

    #[inline(always)]
    fn apply_wide(&mut self, operation: Operation, [a, b, c]: [&[Shaped; 2]; 3]) -> Option<[Shaped; 2]> {
        let number = |base: u64| Linear { shape: ShapeId::FLAT, base };
        let x = self.linear(a)?;
        let y = self.linear(b)?;
        let result = match operation {
            Operation::Add => self.wide_sum(x, y)?,
            Operation::Sub => {
                let negated = self.wide_product(y, number(u64::MAX))?;
                self.wide_sum(x, negated)?
            }
            Operation::Mul => self.wide_product(x, y)?,
            Operation::MulAdd => {
                let product = self.wide_product(x, y)?;
                self.wide_sum(product, self.linear(c)?)?
            }
            Operation::ShiftLeft => self.wide_product(x, number(1u64.unbounded_shl(b[0].as_uniform()?)))?,
            Operation::And | Operation::Or => {
                let binary = if operation == Operation::And { Binary::And } else { Binary::Or };
                return Some([self.bitwise(binary, a[0], b[0])?, self.bitwise(binary, a[1], b[1])?]);
            }
            Operation::ShiftRight if x.base >> 32 == 0 => {
                return Some([self.shift_right(a[0], b[0].as_uniform()?, false)?, Shaped::default()]);
            }
            _ => return None,
        };
        self.words_of(result)
    }

    #[inline(always)]
    fn sum(&mut self, a: Shaped, b: Shaped) -> Option<Shaped> {
        match (a.as_uniform(), b.as_uniform()) {
            (_, Some(word)) => Some(a.plus(word)),
            (Some(word), _) => Some(b.plus(word)),
            _ => Some(self.derive(Binary::Add, bare(a.shape), bare(b.shape))?.plus(a.offset).plus(b.offset)),
        }
    }

    #[inline(always)]
    fn product(&mut self, a: Shaped, b: Shaped) -> Option<Shaped> {
        let (value, factor) = with_uniform(a, b)?;
        Some(self.scaled(value.shape, factor)?.plus(value.offset.wrapping_mul(factor)))
    }

    #[inline(always)]
    fn scaled(&mut self, shape: ShapeId, factor: u32) -> Option<Shaped> {
        if shape == ShapeId::FLAT || factor == 1 {
            return Some(bare(shape));
        }
        self.derive(Binary::Mul, bare(shape), Shaped::uniform(factor))
    }

    #[inline(always)]
    fn wide_sum(&mut self, a: Linear, b: Linear) -> Option<Linear> {
        let base = a.base.wrapping_add(b.base);
        match (a.shape, b.shape) {
            (shape, ShapeId::FLAT) | (ShapeId::FLAT, shape) => Some(Linear { shape, base }),
            _ if (self.extent(a.shape) | self.extent(b.shape)) >> 30 != 0 => None,
            _ => {
                let sum = self.derive(Binary::Add, bare(a.shape), bare(b.shape))?;
                Some(Linear { shape: sum.shape, base: base.wrapping_add(sum.offset.into()) })
            }
        }
    }

    #[inline(always)]
    fn wide_product(&mut self, a: Linear, b: Linear) -> Option<Linear> {
        let (value, factor) = match (a.shape, b.shape) {
            (_, ShapeId::FLAT) => (a, b.base),
            (ShapeId::FLAT, _) => (b, a.base),
            _ => return None,
        };
        // Then the offset that comes with the new shape is a true number, and has not wrapped.
        (factor as i64)
            .unsigned_abs()
            .checked_mul(self.extent(value.shape).into())
            .filter(|extent| extent >> 31 == 0)?;
        let scaled = self.scaled(value.shape, factor as u32)?;
        let base = value.base.wrapping_mul(factor).wrapping_add_signed((scaled.offset as i32).into());
        Some(Linear { shape: scaled.shape, base })
    }

    #[inline(always)]
    fn bitwise(&mut self, binary: Binary, a: Shaped, b: Shaped) -> Option<Shaped> {
        let (value, operand) = with_uniform(a, b)?;
        let (fixed, varying, mask) = self.split(value)?;
        let low = match (binary, operand & mask) {
            (Binary::And, 0) => Shaped::default(),
            (Binary::And, bits) if bits == mask => varying,
            (Binary::Or | Binary::Xor, 0) => varying,
            (_, bits) => self.derive(binary, varying, Shaped::uniform(bits))?,
        };
        Some(low.plus(binary.apply(fixed, operand) & !mask))
    }

    #[inline(always)]
    fn shift_right(&mut self, value: Shaped, by: u32, is_signed: bool) -> Option<Shaped> {
        let (fixed, varying, mask) = self.split(value)?;
        let low = match mask.unbounded_shr(by) {
            0 => Shaped::default(),
            _ => self.derive(Binary::ShiftRight, varying, Shaped::uniform(by))?,
        };
        Some(low.plus(if is_signed { (fixed as i32).unbounded_shr(by) as u32 } else { fixed.unbounded_shr(by) }))
    }

    /// For positive numbers only, where the sign makes no difference.
    #[inline(always)]
    fn divide(&mut self, binary: Binary, value: Shaped, divisor: u32) -> Option<Shaped> {
        let extent = self.extent(value.shape);
        if divisor as i32 <= 0 || value.offset.checked_add(extent)? >> 31 != 0 {
            return None;
        }
        let rest = Shaped { offset: value.offset % divisor, ..value };
        let low = match binary {
            _ if rest.offset + extent >= divisor => self.derive(binary, rest, Shaped::uniform(divisor))?,
            Binary::Rem => rest,
            _ => Shaped::default(),
        };
        Some(if binary == Binary::Div { low.plus(value.offset / divisor) } else { low })
    }

    /// The result, if the two ranges show that it is the same in every lane.
    #[inline(always)]
    fn compare(&self, holds: Comparison, [a, b]: [&[Shaped; 2]; 2], is_wide: bool, is_signed: bool) -> Option<Shaped> {
        let range = |value: &[Shaped; 2]| {
            let value = if is_wide { self.linear(value)? } else { self.extended(value[0], is_signed)? };
            let least = value.base ^ u64::from(is_signed) << 63;
            Some((least, least.checked_add(self.extent(value.shape).into())?))
        };
        let (a_least, a_most) = range(a)?;
        let (b_least, b_most) = range(b)?;
        let less = a_least < b_most;
        let greater = a_most > b_least;
        let equal = a_least <= b_most && b_least <= a_most;
        let may_hold = less & holds.less | equal & holds.equal | greater & holds.greater;
        let may_fail = less & !holds.less | equal & !holds.equal | greater & !holds.greater;
        (may_hold != may_fail).then(|| Shaped::uniform(u32::from(may_hold).wrapping_neg()))
    }

    /// The high bits that all lanes share, the low bits, and a mask of those.
    #[inline(always)]
    fn split(&self, value: Shaped) -> Option<(u32, Shaped, u32)> {
        let last = value.offset.checked_add(self.extent(value.shape))?;
        let mask = u32::MAX.unbounded_shr((value.offset ^ last).leading_zeros());
        (mask >> 31 == 0).then_some((value.offset & !mask, Shaped { offset: value.offset & mask, ..value }, mask))
    }

    #[inline(always)]
    fn extended(&self, value: Shaped, is_signed: bool) -> Option<Linear> {
        let sign = u32::from(is_signed) << 31;
        (value.offset ^ sign).checked_add(self.extent(value.shape))?;
        Some(Linear { shape: value.shape, base: u64::from(value.offset ^ sign).wrapping_sub(sign.into()) })
    }

    #[inline(always)]
    fn linear(&self, [low, high]: &[Shaped; 2]) -> Option<Linear> {
        low.offset.checked_add(self.extent(low.shape))?;
        Some(Linear { shape: low.shape, base: u64::from(high.as_uniform()?) << 32 | u64::from(low.offset) })
    }

    #[inline(always)]
    fn words_of(&self, Linear { shape, base }: Linear) -> Option<[Shaped; 2]> {
        (base as u32).checked_add(self.extent(shape))?;
        Some([Shaped { shape, offset: base as u32 }, Shaped::uniform((base >> 32) as u32)])
    }

    #[inline(always)]
    fn extent(&self, shape: ShapeId) -> u32 {
        self.shapes.get(shape).extent
    }

    /// `a` must not be uniform.
    #[inline(never)]
    fn derive(&mut self, binary: Binary, a: Shaped, b: Shaped) -> Option<Shaped> {
        match self.derivations.0.get(&(binary, a, b)) {
            Some(known) => Some(*known),
            None => self.derive_anew(binary, a, b),
        }
    }

    #[cold]
    fn derive_anew(&mut self, binary: Binary, a: Shaped, b: Shaped) -> Option<Shaped> {
        *self.allowance = self.allowance.checked_sub(1)?;
        let warps = self.shapes.get(a.shape).rows.len();
        let mut rows = [Row::default(); GANG_WARPS];
        for (warp, row) in rows[..warps].iter_mut().enumerate() {
            let [a, b] = [a, b].map(|value| self.shapes.row(value, warp));
            *row = Row::from_fn(|lane| binary.apply(a[lane], b[lane]));
        }
        let result = self.shapes.intern(&rows[..warps])?;
        self.derivations.0.insert((binary, a, b), result);
        Some(result)
    }
}

#[inline(always)]
fn bare(shape: ShapeId) -> Shaped {
    Shaped { shape, offset: 0 }
}

/// For an operation that commutes: one operand, and the other's word if it is the same in all lanes.
#[inline(always)]
fn with_uniform(a: Shaped, b: Shaped) -> Option<(Shaped, u32)> {
    b.as_uniform().map(|word| (a, word)).or(a.as_uniform().map(|word| (b, word)))
}
