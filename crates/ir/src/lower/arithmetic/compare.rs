//! Comparison and selection.

use ptx::Operand;

use super::{Lowering, destinations};
use crate::Type::{Bf16, F16, F32, F64, Pred, S32, U32};
use crate::refusal::{Lowered, Refusal};
use crate::{Comparison, Mode, Operation, Type, Value};

const NEVER: Comparison = Comparison { less: false, equal: false, greater: false, unordered: false };
const LESS: Comparison = Comparison::LESS;
const AT_MOST: Comparison = Comparison { equal: true, ..LESS };
const GREATER: Comparison = Comparison { greater: true, ..NEVER };
const AT_LEAST: Comparison = Comparison { equal: true, ..GREATER };
const ORDERED: Comparison = Comparison { less: true, ..AT_LEAST };
const UNORDERED: Comparison = Comparison { unordered: true, ..NEVER };
pub(super) const EQUAL: Comparison = Comparison::EQUAL;
pub(super) const NOT_EQUAL: Comparison = Comparison { less: true, ..GREATER };

fn comparison_named(name: &str) -> Option<Comparison> {
    let ordered = |name| match name {
        "eq" => Some(EQUAL),
        "ne" => Some(NOT_EQUAL),
        "lt" | "lo" => Some(LESS),
        "le" | "ls" => Some(AT_MOST),
        "gt" | "hi" => Some(GREATER),
        "ge" | "hs" => Some(AT_LEAST),
        "num" => Some(ORDERED),
        "nan" => Some(UNORDERED),
        _ => None,
    };
    ordered(name).or_else(|| Some(Comparison { unordered: true, ..ordered(name.strip_suffix('u')?)? }))
}

/// What `setp` and `set` have in common.
struct Test {
    compare: Operation,
    ty: Type,
    mode: Mode,
    sides: [Value; 2],
    /// The boolean operation that follows, and its other input.
    then: Option<(Operation, Value)>,
}

impl Test {
    fn is_packed(&self) -> bool {
        self.ty.element() != self.ty
    }
}

impl<'a> Lowering<'a, '_> {
    pub(super) fn comparison(&mut self) -> Lowered<Comparison> {
        self.modifiers.take_map(comparison_named).ok_or(Refusal::Unsupported)
    }

    pub(super) fn boolean(&mut self) -> Option<Operation> {
        self.choice(&[("and", Operation::And), ("or", Operation::Or), ("xor", Operation::Xor)])
    }

    fn flushing(&mut self) -> Mode {
        Mode { flush_subnormals: self.modifiers.take("ftz"), ..Mode::default() }
    }

    fn test(&mut self) -> Lowered<(&'a Operand, Test)> {
        let compare = Operation::Compare(self.comparison()?);
        let logic = self.boolean();
        let mode = self.flushing();
        let ty = self.modifiers.ty()?;
        let (destination, sources) = self.split(2 + usize::from(logic.is_some()))?;
        let [a, b, c] = self.inputs(sources, [ty, ty, Pred])?;
        Ok((destination, Test { compare, ty, mode, sides: [a, b], then: logic.map(|logic| (logic, c)) }))
    }

    /// A test's first or second outcome: of a pair's two halves, or else of the comparison and its opposite.
    fn outcome(&mut self, test: &Test, second: bool) -> Value {
        let sides = test.sides.map(|side| self.lowered_by(side, if second && test.is_packed() { 16 } else { 0 }));
        let mut holds = self.step_with(test.mode, test.compare, test.ty.element(), &sides);
        if second && !test.is_packed() {
            holds = self.step(Operation::Not, Pred, &[holds]);
        }
        test.then.map_or(holds, |(logic, other)| self.step(logic, Pred, &[holds, other]))
    }

    pub(super) fn setp(&mut self) -> Lowered {
        let (destination, test) = self.test()?;
        let (first, second) = destinations(destination);
        let p = self.code.output(first, Pred)?;
        if second.is_none() && test.then.is_none() {
            return self.emit_with(test.mode, test.compare, test.ty.element(), p, &test.sides);
        }
        let first_outcome = self.outcome(&test, false);
        if let Some(second) = second {
            let q = self.code.output(second, Pred)?;
            let second_outcome = self.outcome(&test, true);
            self.emit(Operation::Move, Pred, q, &[second_outcome])?;
        }
        self.emit(Operation::Move, Pred, p, &[first_outcome])
    }

    pub(super) fn set(&mut self) -> Lowered {
        let result = self.modifiers.ty()?;
        let truth = self.word(match result.element() {
            F16 => 0x3c00,
            Bf16 => 0x3f80,
            F32 => 1f32.to_bits(),
            _ if result.is_wide() => return Err(Refusal::Unsupported),
            _ => !0,
        });
        let (destination, test) = self.test()?;
        let d = self.code.output(destination, result)?;
        let low = self.outcome(&test, false);
        if !test.is_packed() {
            return self.emit(Operation::And, U32, d, &[low, truth]);
        }
        let [low, high] = [low, self.outcome(&test, true)].map(|half| self.step(Operation::And, U32, &[half, truth]));
        self.join(d, low, high, 16)
    }

    pub(super) fn selp(&mut self) -> Lowered {
        let ty = self.modifiers.ty()?;
        let (d, inputs) = self.operands(ty, [ty, ty, Pred])?;
        self.emit(Operation::Select, ty, d, &inputs)
    }

    pub(super) fn slct(&mut self) -> Lowered {
        let mode = self.flushing();
        let ty = self.modifiers.ty()?;
        let tested = self.type_among(&[S32, F32])?;
        let (d, [a, b, c]) = self.operands(ty, [ty, ty, tested])?;
        let zero = self.word(0);
        let not_negative = self.step_with(mode, Operation::Compare(AT_LEAST), tested, &[c, zero]);
        self.emit(Operation::Select, ty, d, &[a, b, not_negative])
    }

    pub(super) fn testp(&mut self) -> Lowered {
        // How the magnitude compares with infinity, and whether the value must be subnormal.
        let classes = [
            ("finite", (LESS, None)),
            ("infinite", (EQUAL, None)),
            ("number", (ORDERED, None)),
            ("notanumber", (UNORDERED, None)),
            ("normal", (LESS, Some(false))),
            ("subnormal", (LESS, Some(true))),
        ];
        let (comparison, subnormal) = self.choice(&classes).ok_or(Refusal::Unsupported)?;
        let ty = self.type_among(&[F32, F64])?;
        let (p, [a]) = self.operands(Pred, [ty])?;
        let [zero, smallest_normal, infinity] = match ty {
            F32 => [0.0, f32::MIN_POSITIVE, f32::INFINITY].map(|bound| self.word(bound.to_bits())),
            _ => [0.0, f64::MIN_POSITIVE, f64::INFINITY].map(|bound| self.code.constant(bound.to_bits(), ty)),
        };
        let magnitude = self.step(Operation::Abs, ty, &[a]);
        let mut compare = |comparison, bound| self.step(Operation::Compare(comparison), ty, &[magnitude, bound]);
        let in_class = compare(comparison, infinity);
        let Some(wanted) = subnormal else { return self.emit(Operation::Move, Pred, p, &[in_class]) };
        let bounds = [compare(GREATER, zero), compare(LESS, smallest_normal)];
        let is_subnormal = self.step(Operation::And, Pred, &bounds);
        self.emit(if wanted { Operation::And } else { Operation::Xor }, Pred, p, &[in_class, is_subnormal])
    }
}
