//! What a lane is known to have found, if it takes one edge of a branch.

use rustc_hash::FxHashSet;

use super::addresses::{Linear, Term};
use super::effects::Effect;
use super::function::Function;
use crate::code::{BlockSet, Register, Step, Value};

/// How many `and`s, `or`s and `not`s of predicates are looked through.
const DEPTH: usize = 6;

/// A `setp` of two operands, and the result that it had.
pub struct Comparison<'f, 'a> {
    step: &'f Step<'a>,
    holds: bool,
}

impl<'a> Comparison<'_, 'a> {
    /// `Some(true)` if the operands were equal, and `Some(false)` if they differed.
    fn equality(&self) -> Option<bool> {
        let is_equal = ["eq", "equ"].iter().any(|name| self.step.has(name));
        (is_equal || ["ne", "neu"].iter().any(|name| self.step.has(name))).then_some(is_equal == self.holds)
    }

    fn either_way(&self) -> [(Value<'a>, Value<'a>); 2] {
        [(self.step.value(1), self.step.value(2)), (self.step.value(2), self.step.value(1))]
    }
}

impl<'a> Function<'a> {
    pub fn known_on_edge(&self, from: usize, to: usize) -> Vec<Comparison<'_, 'a>> {
        let [taken, _] = self.flow.blocks[from].successors[..] else { return Vec::new() };
        let branch = &self.code.steps[self.flow.last(from)];
        let (Some(predicate), Some(guard)) = (branch.guard, &branch.instruction.guard) else { return Vec::new() };
        self.implied(predicate, (to == taken) != guard.negated, DEPTH)
    }

    fn implied(&self, predicate: Register, holds: bool, depth: usize) -> Vec<Comparison<'_, 'a>> {
        let Some(step) = self.code.sole_definition(predicate).filter(|_| depth > 0) else { return Vec::new() };
        let inputs = |holds| step.reads.iter().flat_map(|&input| self.implied(input, holds, depth - 1)).collect();
        let is_plain = step.values.iter().all(|value| matches!(value, Value::Register(_)));
        match step.opcode() {
            "setp" if step.values.len() == 3 && step.writes.len() == 1 => vec![Comparison { step, holds }],
            "not" if is_plain => inputs(!holds),
            "and" if is_plain && holds => inputs(true),
            "or" if is_plain && !holds => inputs(false),
            _ => Vec::new(),
        }
    }

    /// A register, and all that are copied into it.
    pub fn origins(&self, value: Value) -> FxHashSet<Register> {
        let mut origins = FxHashSet::default();
        let mut waiting = vec![value];
        while let Some(value) = waiting.pop() {
            if let Value::Register(register) = value
                && origins.insert(register)
            {
                let definitions = self.code.definitions[register].iter().map(|&step| &self.code.steps[step]);
                waiting.extend(definitions.filter(|step| step.is("mov") || step.is("cvt")).map(|step| step.value(1)));
            }
        }
        origins
    }

    /// Whether the comparison shows that another lane has just won: a compare-and-swap found the value changed since it
    /// was read, or a store was found overwritten. Whoever wins goes on, so a loop that turns only then waits for nobody.
    pub fn shows_lost_race(&self, comparison: &Comparison) -> bool {
        let has_lost = |(found, wanted)| {
            let wanted = self.origins(wanted);
            let reads = self.origins(found).into_iter().flat_map(|register| &self.code.definitions[register]);
            reads.filter_map(|&read| self.hoped_for(read)).any(|hope| !self.origins(hope).is_disjoint(&wanted))
        };
        comparison.equality() == Some(false) && comparison.either_way().into_iter().any(has_lost)
    }

    /// What a read will find unless another thread has come between.
    fn hoped_for(&self, index: usize) -> Option<Value<'a>> {
        let read = &self.code.steps[index];
        let is_there = |other: &&Step| other.address.is_some() && self.have_one_address(other, read);
        if read.is("atom") && read.has("cas") {
            let sources = self.origins(read.value(2)).into_iter().flat_map(|it| &self.code.definitions[it]);
            return sources.map(|&step| &self.code.steps[step]).find(is_there).map(|_| read.value(2));
        }
        let start = self.flow.blocks[self.flow.block_of(index)].steps.start;
        let previous = (start..index).rfind(|&step| matches!(self.effects[step], Effect::Access(_)))?;
        Some(&self.code.steps[previous]).filter(|step| step.is("st") && is_there(step)).map(|store| store.value(1))
    }

    fn have_one_address(&self, one: &Step<'a>, other: &Step<'a>) -> bool {
        let form = |step: &Step<'a>| {
            let (base, offset) = step.address?;
            Some(self.addresses.linear(base)?.plus(1, &Linear::number(offset)))
        };
        one.address == other.address || form(one).is_some_and(|own| Some(own) == form(other))
    }

    /// Whether it orders a counter, to which each turn of the loop `body` adds, against a bound that is loaded.
    pub fn is_counting(&self, comparison: &Comparison, body: &BlockSet) -> bool {
        let is_loaded = |bound| {
            let mut steps = self.origins(bound).into_iter().flat_map(|register| &self.code.definitions[register]);
            steps.any(|&step| matches!(self.effects[step], Effect::Access(_)))
        };
        let is_counter = |value| {
            let origins = self.origins(value);
            let steps = origins.iter().flat_map(|&register| &self.code.definitions[register]);
            steps.filter(|&&step| body[self.flow.block_of(step)]).map(|&step| &self.code.steps[step]).any(|step| {
                let adds_to_itself = |&input: &Register| self.origins(Value::Register(input)).contains(&step.writes[0]);
                step.is("add") && step.guard.is_none() && step.reads.iter().any(adds_to_itself)
            })
        };
        comparison.equality().is_none()
            && comparison.either_way().into_iter().any(|(counter, bound)| is_counter(counter) && is_loaded(bound))
    }

    /// If only one lane of a warp can have found this, a form that is 0 in that lane.
    pub fn sole_lane(&self, comparison: &Comparison<'_, 'a>) -> Option<Linear<'a>> {
        let [(left, right), _] = comparison.either_way();
        let mut form = self.addresses.linear(left)?.plus(u32::MAX, &self.addresses.linear(right)?);
        // Thread 0 is a lane 0.
        if form.terms.remove(&Term::FirstThread).is_some() && form.terms.is_empty() {
            form.constant &= 31;
        }
        (comparison.equality() == Some(true) && form.per_lane % 2 == 1).then_some(form)
    }
}
