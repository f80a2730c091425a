//! What each function needs, with all that it calls.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;

use super::barriers;
use super::effects::{Access, Effect};
use super::function::{Callee, Function};

/// Whom an instruction, or any in a call, may wait for. The later ones stand for the earlier too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Awaited {
    Nobody,
    Warp,
    /// The lanes of some mask.
    Members,
}

/// A module's functions, and their needs by their numbers.
pub struct Needs<'a> {
    pub functions: Vec<Function<'a>>,
    /// The steps that get a barrier in front.
    pub barriers: Vec<FixedBitSet>,
    /// Its own accesses, as a caller sees them.
    accesses: Vec<FxHashSet<Access<'a>>>,
    /// The rest take in all that it calls.
    awaited: Vec<Awaited>,
    /// It has a barrier, or an instruction that takes the mask.
    pub needs_lockstep: Vec<bool>,
    /// It is no kernel, and its lanes may have to give up rejoining each other.
    pub may_disband: Vec<bool>,
}

impl<'a> Needs<'a> {
    pub fn new(functions: Vec<Function<'a>>) -> Needs<'a> {
        let own_accesses = |function: &Function<'a>| {
            let own = function.effects.iter().enumerate().filter_map(|(step, effect)| match effect {
                Effect::Access(access) => Some(access.seen_from_outside()),
                Effect::Call => {
                    matches!(function.calls[&step], Callee::Runtime | Callee::Elsewhere(_)).then_some(Access::ANYTHING)
                }
                _ => None,
            });
            own.collect()
        };
        let mut needs = Needs {
            accesses: functions.iter().map(own_accesses).collect(),
            functions,
            barriers: Vec::new(),
            awaited: Vec::new(),
            needs_lockstep: Vec::new(),
            may_disband: Vec::new(),
        };
        needs.barriers =
            needs.functions.iter().map(|it| barriers::place(it, |step| needs.accesses(it, step))).collect();
        needs.awaited =
            needs.greatest_reached(|_, it| it.effects.iter().map(awaited_by).max().unwrap_or(Awaited::Nobody));
        needs.needs_lockstep = needs.greatest_reached(|number, function| {
            !needs.barriers[number].is_clear() || function.effects.iter().any(|it| matches!(it, Effect::SeesCompany))
        });
        needs.may_disband = needs.greatest_reached(|_, function| {
            let mut parted = function.flow.steps(&function.parted);
            !function.code.function.is_kernel && parted.any(|step| needs.awaited(function, step) != Awaited::Nobody)
        });
        needs
    }

    /// Whether hardened callers call a copy of it that takes their mask.
    pub fn takes_mask(&self, function: usize) -> bool {
        self.needs_lockstep[function] || self.may_disband[function]
    }

    /// Whether it has an instruction with no mask, or a volatile access that needs a barrier. Those are seldom innocent.
    pub fn shows_reliance(&self, function: &Function) -> bool {
        function.reach.iter().any(|&reached| {
            let Function { code, effects, .. } = &self.functions[reached];
            effects.iter().any(|effect| matches!(effect, Effect::SeesCompany))
                || self.barriers[reached].ones().any(|step| code.steps[step].has("volatile"))
        })
    }

    /// Those of one step.
    pub fn accesses<'f>(&'f self, function: &'f Function<'a>, step: usize) -> Vec<&'f Access<'a>> {
        match (&function.effects[step], function.calls.get(&step)) {
            (Effect::Access(access), _) => vec![access],
            (_, Some(Callee::Runtime | Callee::Elsewhere(_))) => vec![&Access::ANYTHING],
            (_, Some(callee)) => {
                let reached = callee.functions().iter().flat_map(|&callee| &self.functions[callee].reach);
                Vec::from_iter(FxHashSet::from_iter(reached.flat_map(|&function| &self.accesses[function])))
            }
            _ => Vec::new(),
        }
    }

    pub fn awaited(&self, function: &Function, step: usize) -> Awaited {
        let called = function.callees(step).iter().map(|&callee| self.awaited[callee]);
        called.fold(awaited_by(&function.effects[step]), Ord::max)
    }

    /// For each function, the greatest of `own` over all that it reaches.
    fn greatest_reached<T: Copy + Ord>(&self, own: impl Fn(usize, &Function<'a>) -> T) -> Vec<T> {
        let own = Vec::from_iter(self.functions.iter().enumerate().map(|(number, function)| own(number, function)));
        let greatest =
            |(function, start): (&Function, &T)| function.reach.iter().map(|&it| own[it]).fold(*start, Ord::max);
        self.functions.iter().zip(&own).map(greatest).collect()
    }
}

fn awaited_by(effect: &Effect) -> Awaited {
    match effect {
        Effect::Wait(wait) if wait.members.is_some() => Awaited::Members,
        Effect::Wait(_) => Awaited::Warp,
        _ => Awaited::Nobody,
    }
}
