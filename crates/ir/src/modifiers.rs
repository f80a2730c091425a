//! An instruction's modifiers, taken in any order. One that nobody takes makes the instruction unsupported.

use smallvec::SmallVec;

use crate::Type;
use crate::refusal::{Lowered, Refusal};

/// Those of an instruction's modifiers that have yet to be taken.
pub(crate) struct Modifiers<'a>(SmallVec<[&'a str; 8]>);

impl<'a> Modifiers<'a> {
    pub fn new(instruction: &'a ptx::Instruction) -> Modifiers<'a> {
        Modifiers::of(instruction.modifiers.iter().map(|modifier| modifier.as_str()))
    }

    pub fn of(names: impl Iterator<Item = &'a str>) -> Modifiers<'a> {
        Modifiers(names.collect())
    }

    pub fn take(&mut self, name: &str) -> bool {
        self.take_map(|modifier| (modifier == name).then_some(())).is_some()
    }

    /// Takes the first modifier that `meaning` knows.
    pub fn take_map<T>(&mut self, meaning: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (index, found) = self.0.iter().enumerate().find_map(|(index, name)| Some((index, meaning(name)?)))?;
        self.0.remove(index);
        Some(found)
    }

    /// Takes the next type.
    pub fn ty(&mut self) -> Lowered<Type> {
        self.take_map(Type::named).ok_or(Refusal::Unsupported)
    }

    /// Drops the modifiers that cannot change what an instruction does.
    pub fn ignore(&mut self, is_hint: impl Fn(&str) -> bool) {
        self.0.retain(|modifier| !is_hint(modifier));
    }

    pub fn finish(&self) -> Lowered {
        if self.0.is_empty() { Ok(()) } else { Err(Refusal::Unsupported) }
    }
}
