//! What is known of a register as an address, in every launch: what it points into, and how it depends on the lane.

use std::collections::BTreeMap;

use super::divergence::{Divergence, reads_fixed_memory};
use crate::code::{Code, Flow, Register, Step, Value};

/// What a pointer was made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root<'a> {
    Unknown,
    /// The distance from a variable, which leads out of it when it is added to that.
    Distance,
    /// The thread's own stack.
    Local,
    Variable(&'a str),
    /// The argument at an offset into a parameter. Two of them may overlap in any way.
    Argument(&'a str, i64),
}

/// A number that is the same in all lanes of a warp, from the kernel's start to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Term<'a> {
    Symbol(&'a str),
    Loaded(&'a str, i64),
    Result(Register),
    /// `threadIdx.x` of the warp's lane 0.
    FirstThread,
}

/// A sum of multiples of terms and of the lane's number, modulo 2^32. Addresses that differ there, differ.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Linear<'a> {
    pub terms: BTreeMap<Term<'a>, u32>,
    pub per_lane: u32,
    pub constant: u32,
}

/// The roots and linear forms of one function's registers.
pub struct Addresses<'a> {
    roots: Vec<Option<Root<'a>>>,
    forms: Vec<Option<Linear<'a>>>,
    /// The block is taken to have one dimension, since the kernel could not tell its threads apart in another.
    is_flat: bool,
}

impl<'a> Linear<'a> {
    fn term(term: Term<'a>) -> Linear<'a> {
        Linear { terms: BTreeMap::from([(term, 1)]), ..Linear::default() }
    }

    pub fn number(constant: i64) -> Linear<'a> {
        Linear { constant: constant as u32, ..Linear::default() }
    }

    fn lane() -> Linear<'a> {
        Linear { per_lane: 1, ..Linear::default() }
    }

    fn thread() -> Linear<'a> {
        Linear::term(Term::FirstThread).plus(1, &Linear::lane())
    }

    fn as_number(&self) -> Option<u32> {
        (self.terms.is_empty() && self.per_lane == 0).then_some(self.constant)
    }

    /// Adds `factor` times `other`.
    pub fn plus(mut self, factor: u32, other: &Linear<'a>) -> Linear<'a> {
        let add = |sum: &mut u32, part: u32| *sum = sum.wrapping_add(part.wrapping_mul(factor));
        other.terms.iter().for_each(|(term, part)| add(self.terms.entry(*term).or_default(), *part));
        add(&mut self.per_lane, other.per_lane);
        add(&mut self.constant, other.constant);
        self.terms.retain(|_, factor| *factor != 0);
        self
    }

    /// Whether no lane's `bytes` here overlap another lane's `other_bytes` at `other`.
    pub fn is_apart_from(&self, bytes: u32, other: &Linear<'a>, other_bytes: u32) -> bool {
        let is_apart = |lanes: i32| {
            let distance = other.constant.wrapping_sub(self.constant);
            let distance = distance.wrapping_add(self.per_lane.wrapping_mul(lanes as u32));
            distance >= bytes && distance.wrapping_neg() >= other_bytes
        };
        self.per_lane == other.per_lane && self.terms == other.terms && (1..32).all(|it| is_apart(it) && is_apart(-it))
    }
}

impl<'a> Addresses<'a> {
    pub fn new(code: &Code<'a>, flow: &Flow, divergence: &Divergence, is_flat: bool) -> Addresses<'a> {
        let count = code.definitions.len();
        let mut known = Addresses { roots: vec![None; count], forms: vec![None; count], is_flat };
        let steps = || flow.order.iter().flat_map(|&block| &code.steps[flow.blocks[block].steps.clone()]);
        for step in steps() {
            if let Value::Register(register) = step.value(0)
                && code.sole_definition(register).is_some_and(|sole| std::ptr::eq(sole, step))
            {
                let is_fixed = || !divergence.reads_varying(step) && known.has_fixed_result(code, step);
                let opaque = || is_fixed().then(|| Linear::term(Term::Result(register)));
                known.forms[register] = known.result(code, step, register).or_else(opaque);
            }
        }

        code.parameters.iter().for_each(|&register| known.roots[register] = Some(Root::Unknown));
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for step in steps() {
                let Some(root) = known.root_of_result(step) else { continue };
                for &register in &step.writes {
                    let old = known.roots[register];
                    known.roots[register] = Some(match old {
                        Some(Root::Distance) => Root::Distance,
                        Some(old) if old != root && root != Root::Distance => Root::Unknown,
                        _ => root,
                    });
                    has_changed |= known.roots[register] != old;
                }
            }
        }
        known
    }

    pub fn root(&self, value: Value<'a>) -> Root<'a> {
        self.root_so_far(value).filter(|root| *root != Root::Distance).unwrap_or(Root::Unknown)
    }

    pub fn linear(&self, value: Value<'a>) -> Option<Linear<'a>> {
        match value {
            Value::Register(register) => self.forms[register].clone(),
            Value::Constant(number) => Some(Linear::number(number)),
            Value::Symbol("%laneid", 0) => Some(Linear::lane()),
            Value::Symbol("%tid.x", 0) if self.is_flat => Some(Linear::thread()),
            Value::Symbol(name, offset) if !name.starts_with('%') => {
                Some(Linear::term(Term::Symbol(name)).plus(1, &Linear::number(offset)))
            }
            _ => None,
        }
    }

    fn has_fixed_result(&self, code: &Code, step: &Step) -> bool {
        (step.is_pure() || step.is("ld") && reads_fixed_memory(code, step))
            && step.reads.iter().all(|&register| self.forms[register].is_some())
    }

    fn result(&self, code: &Code, step: &Step<'a>, result: Register) -> Option<Linear<'a>> {
        let is_exact = |modifier: &ptx::Name| {
            let widths = ["b32", "u32", "s32", "b64", "u64", "s64"];
            widths.contains(&modifier.as_str())
                || ["lo", "wide", "to", "global", "shared", "param"].contains(&modifier.as_str())
        };
        if !step.instruction.modifiers.iter().all(is_exact) {
            return None;
        }
        let input = |operand| self.linear(step.value(operand));
        let number = |operand| input(operand)?.as_number();
        let scaled = |factor, operand| Some(Linear::default().plus(factor, &input(operand)?));
        let product = || {
            let is_uniform = |operand| input(operand).is_some_and(|form| form.per_lane == 0);
            let opaque = || (is_uniform(1) && is_uniform(2)).then(|| Linear::term(Term::Result(result)));
            number(2).and_then(|it| scaled(it, 1)).or_else(|| scaled(number(1)?, 2)).or_else(opaque)
        };
        let is_thread = || input(1) == Some(Linear::thread());
        match (step.opcode(), step.address) {
            ("mov" | "cvt" | "cvta", _) => input(1),
            ("add", _) => Some(input(1)?.plus(1, &input(2)?)),
            ("sub", _) => Some(input(1)?.plus(u32::MAX, &input(2)?)),
            ("mul", _) => product(),
            ("mad", _) => Some(product()?.plus(1, &input(3)?)),
            ("shl", _) => scaled(1u32.checked_shl(number(2)?)?, 1),
            ("and", _) if is_thread() && number(2)? == 31 => Some(Linear::lane()),
            ("and", _) if is_thread() && number(2)? & 31 == 0 => Some(Linear::term(Term::Result(result))),
            ("shr", _) if is_thread() && number(2)? >= 5 => Some(Linear::term(Term::Result(result))),
            ("ld", Some((Value::Symbol(name, 0), offset))) if reads_fixed_memory(code, step) => {
                Some(Linear::term(Term::Loaded(name, offset)))
            }
            _ => None,
        }
    }

    /// `None` until some value has come to it.
    fn root_so_far(&self, value: Value<'a>) -> Option<Root<'a>> {
        match value {
            Value::Register(register) => self.roots[register],
            Value::Symbol(name, _) if !name.starts_with('%') => Some(Root::Variable(name)),
            _ => Some(Root::Unknown),
        }
    }

    /// As in C++, adding to a pointer does not lead out of what it points into.
    fn root_of_result(&self, step: &Step<'a>) -> Option<Root<'a>> {
        let input = |operand| self.root_so_far(step.value(operand));
        Some(match (step.opcode(), step.address) {
            ("cvta", _) if step.has("local") => Root::Local,
            ("mov" | "cvt" | "cvta", _) => input(1)?,
            ("mad", _) => input(3)?,
            ("add", _) => match (input(1)?, input(2)?) {
                (Root::Distance, _) | (_, Root::Distance) => Root::Distance,
                (root, Root::Unknown) | (Root::Unknown, root) => root,
                (Root::Argument(..), Root::Argument(..)) => Root::Unknown,
                (root, Root::Argument(..)) | (Root::Argument(..), root) => root,
                _ => Root::Unknown,
            },
            ("sub" | "or", _) if matches!(step.value(2), Value::Constant(_)) => input(1)?,
            ("sub", _) if !matches!(input(2)?, Root::Unknown | Root::Argument(..)) => Root::Distance,
            ("neg", _) if !matches!(input(1)?, Root::Unknown | Root::Argument(..)) => Root::Distance,
            ("selp", _) if input(1)? == input(2)? => input(1)?,
            ("ld", Some((Value::Symbol(name, 0), offset))) if step.has("param") && step.has("u64") => {
                Root::Argument(name, offset)
            }
            _ => Root::Unknown,
        })
    }
}
