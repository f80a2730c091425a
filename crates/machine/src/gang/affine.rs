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
    Move,
    Select,
    Compare {
        holds: Comparison,
        is_wide: bool,
        is_signed: bool,
    },
    Extend {
        is_signed: bool,
    },
    MulWide {
        is_signed: bool,
    },
    Add,
    Sub,
    Mul,
    MulAdd,
    Not,
    ShiftLeft,
    ShiftRight {
        is_signed: bool,
    },
    Bitwise(Binary),
    Divide(Binary),
    Extreme {
        is_least: bool,
        is_signed: bool,
    },
    WideAdd,
    WideSub,
    WideMul,
    WideMulAdd,
    WideShiftLeft,
    WideShiftRight,
    WideBitwise(Binary),
    /// None does, but the result may still have a shape.
    Unknown,
    /// Floats have none.
    Float,
}

/// An operation on the words of two lanes, without sign.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Binary {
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

/// What one instruction has asked for.
#[derive(Clone, Copy)]
pub(super) struct Habit {
    /// How many more derivations it may cause. One whose shapes differ in every block uses them up.
    pub allowance: u32,
    /// The last one that it needed.
    last: (Binary, Shaped, Shaped, Shaped),
}

impl Habit {
    pub fn new(allowance: u32) -> Habit {
        Habit { allowance, last: (Binary::Add, Shaped::default(), Shaped::default(), Shaped::default()) }
    }
}

/// All that it takes to apply a rule once.
pub(super) struct Algebra<'a> {
    pub shapes: &'a mut Shapes,
    pub derivations: &'a mut Derivations,
    pub habit: &'a mut Habit,
}

/// A number of 64 bits in each lane: a shape's word plus a base.
#[derive(Clone, Copy)]
struct Linear {
    shape: ShapeId,
    base: u64,
}

impl Rule {
    pub fn of(compute: &Compute) -> Rule {
        use Operation as O;
        use Type::{Pred, S32, S64, U32, U64};
        let Compute { operation, ty, .. } = *compute;
        let is_wide = ty.is_wide();
        let is_signed = ty.is_signed();
        let by_width = |narrow: Rule, wide: Rule| if is_wide { wide } else { narrow };
        let bitwise = |binary: Binary| by_width(Rule::Bitwise(binary), Rule::WideBitwise(binary));
        match operation {
            O::Move => Rule::Move,
            O::Select => Rule::Select,
            _ if ty.is_float() => Rule::Float,
            _ if compute.mode != Mode::default() || !matches!(ty, Pred | U32 | S32 | U64 | S64) => Rule::Unknown,
            O::Convert { from: U32 | S32 | U64 | S64 } if matches!(ty, U32 | S32) => Rule::Move,
            O::Convert { from: from @ (U32 | S32) } if is_wide => Rule::Extend { is_signed: from.is_signed() },
            O::Compare(holds) => Rule::Compare { holds, is_wide, is_signed },
            O::Add => by_width(Rule::Add, Rule::WideAdd),
            O::Sub => by_width(Rule::Sub, Rule::WideSub),
            O::Mul => by_width(Rule::Mul, Rule::WideMul),
            O::MulAdd => by_width(Rule::MulAdd, Rule::WideMulAdd),
            O::ShiftLeft => by_width(Rule::ShiftLeft, Rule::WideShiftLeft),
            O::ShiftRight => by_width(Rule::ShiftRight { is_signed }, Rule::WideShiftRight),
            O::And => bitwise(Binary::And),
            O::Or => bitwise(Binary::Or),
            O::Xor => bitwise(Binary::Xor),
            _ if is_wide => Rule::Unknown,
            O::MulWide => Rule::MulWide { is_signed },
            O::Not => Rule::Not,
            O::Div => Rule::Divide(Binary::Div),
            O::Rem => Rule::Divide(Binary::Rem),
            O::Min | O::Max => Rule::Extreme { is_least: operation == O::Min, is_signed },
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
    /// The low and the high word of the result. `input` gives those of each input, if they have shapes.
    #[inline(always)]
    pub fn apply(&mut self, rule: Rule, input: impl Fn(usize, usize) -> Option<Shaped>) -> Option<(Shaped, Shaped)> {
        let a = input(0, 0)?;
        let b = input(1, 0)?;
        let minus_one = Shaped::uniform(u32::MAX);
        let number = |base: u64| Linear { shape: ShapeId::FLAT, base };
        macro_rules! wide {
            ($input:literal) => {
                self.linear(input($input, 0)?, input($input, 1)?)?
            };
        }
        let word = match rule {
            Rule::Move => return Some((a, input(0, 1)?)),
            Rule::Select if input(2, 0)?.as_uniform()? != 0 => return Some((a, input(0, 1)?)),
            Rule::Select => return Some((b, input(1, 1)?)),
            Rule::Compare { holds, is_wide: true, is_signed } => self.compare(holds, wide!(0), wide!(1), is_signed)?,
            Rule::Compare { holds, is_signed, .. } => {
                self.compare(holds, self.extended(a, is_signed)?, self.extended(b, is_signed)?, is_signed)?
            }
            Rule::Add => self.sum(a, b)?,
            Rule::Sub => {
                let negated = self.product(b, minus_one)?;
                self.sum(a, negated)?
            }
            Rule::Mul => self.product(a, b)?,
            Rule::MulAdd => {
                let addend = input(2, 0)?;
                let product = self.product(a, b)?;
                self.sum(product, addend)?
            }
            Rule::Not => self.product(a, minus_one)?.plus(u32::MAX),
            Rule::ShiftLeft => self.product(a, Shaped::uniform(1u32.unbounded_shl(b.as_uniform()?)))?,
            Rule::ShiftRight { is_signed } => self.shift_right(a, b.as_uniform()?, is_signed)?,
            Rule::Bitwise(binary) => self.bitwise(binary, a, b)?,
            Rule::Divide(binary) => self.divide(binary, a, b.as_uniform()?)?,
            Rule::Extreme { is_least, is_signed } => {
                let less = self.compare(
                    Comparison::LESS,
                    self.extended(a, is_signed)?,
                    self.extended(b, is_signed)?,
                    is_signed,
                )?;
                if (less.offset != 0) == is_least { a } else { b }
            }
            Rule::Extend { is_signed } => return self.words_of(self.extended(a, is_signed)?),
            Rule::MulWide { is_signed } => {
                let product = self.wide_product(self.extended(a, is_signed)?, self.extended(b, is_signed)?)?;
                return self.words_of(product);
            }
            Rule::WideAdd => {
                let sum = self.wide_sum(wide!(0), wide!(1))?;
                return self.words_of(sum);
            }
            Rule::WideSub => {
                let negated = self.wide_product(wide!(1), number(u64::MAX))?;
                let difference = self.wide_sum(wide!(0), negated)?;
                return self.words_of(difference);
            }
            Rule::WideMul => {
                let product = self.wide_product(wide!(0), wide!(1))?;
                return self.words_of(product);
            }
            Rule::WideMulAdd => {
                let product = self.wide_product(wide!(0), wide!(1))?;
                let sum = self.wide_sum(product, wide!(2))?;
                return self.words_of(sum);
            }
            Rule::WideShiftLeft => {
                let product = self.wide_product(wide!(0), number(1u64.unbounded_shl(b.as_uniform()?)))?;
                return self.words_of(product);
            }
            Rule::WideShiftRight if wide!(0).base >> 32 == 0 => self.shift_right(a, b.as_uniform()?, false)?,
            Rule::WideBitwise(binary) => {
                return Some((self.bitwise(binary, a, b)?, self.bitwise(binary, input(0, 1)?, input(1, 1)?)?));
            }
            Rule::WideShiftRight | Rule::Unknown | Rule::Float => return None,
        };
        Some((word, Shaped::default()))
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
    fn compare(&self, holds: Comparison, a: Linear, b: Linear, is_signed: bool) -> Option<Shaped> {
        let range = |value: Linear| {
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
    fn linear(&self, low: Shaped, high: Shaped) -> Option<Linear> {
        low.offset.checked_add(self.extent(low.shape))?;
        Some(Linear { shape: low.shape, base: u64::from(high.as_uniform()?) << 32 | u64::from(low.offset) })
    }

    #[inline(always)]
    fn words_of(&self, Linear { shape, base }: Linear) -> Option<(Shaped, Shaped)> {
        (base as u32).checked_add(self.extent(shape))?;
        Some((Shaped { shape, offset: base as u32 }, Shaped::uniform((base >> 32) as u32)))
    }

    #[inline(always)]
    fn extent(&self, shape: ShapeId) -> u32 {
        self.shapes.get(shape).extent
    }

    /// `a` must not be uniform.
    #[inline(always)]
    fn derive(&mut self, binary: Binary, a: Shaped, b: Shaped) -> Option<Shaped> {
        let last = &self.habit.last;
        if (last.0, last.1, last.2) == (binary, a, b) {
            return Some(last.3);
        }
        let result = self.derivations.derive(self.shapes, &mut self.habit.allowance, binary, a, b)?;
        self.habit.last = (binary, a, b, result);
        Some(result)
    }
}

impl Derivations {
    #[inline(never)]
    fn derive(
        &mut self,
        shapes: &mut Shapes,
        allowance: &mut u32,
        binary: Binary,
        a: Shaped,
        b: Shaped,
    ) -> Option<Shaped> {
        if let Some(known) = self.0.get(&(binary, a, b)) {
            return Some(*known);
        }

        *allowance = allowance.checked_sub(1)?;
        let warps = shapes.get(a.shape).rows.len();
        let mut rows = [Row::default(); GANG_WARPS];
        for (warp, row) in rows[..warps].iter_mut().enumerate() {
            let [a, b] = [a, b].map(|value| shapes.row(value, warp));
            *row = Row::from_fn(|lane| binary.apply(a[lane], b[lane]));
        }
        let result = shapes.intern(&rows[..warps])?;
        self.0.insert((binary, a, b), result);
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
