//! What probes see, before it is put into words.

use ir::{Op, Pc};
use report::{AccessKind, MissingOrder, RaceScope};

use super::provenance::Provenance;

/// The rule that a suspect breaks, named for the breach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rule {
    /// Threads talk through memory with nothing between them.
    Race,
    /// Threads write one address in one instruction.
    Overwrite,
    /// The same, where each writes back what it read there, changed.
    LostUpdate,
    /// A thread reads what an asynchronous copy may still be writing.
    CopyInFlight,
    Maskless,
    ActiveMask,
    /// A lane passes a mask that does not name it.
    OutsideMask,
    /// A mask names lanes that wait elsewhere.
    HeldBack,
    /// A value shuffled from a lane that took no part goes to memory.
    AbsentLane,
    Barrier,
}

impl Rule {
    /// What a race of this kind lacks; `None` if it is no race.
    pub fn missing(self) -> Option<MissingOrder> {
        match self {
            Rule::Race => Some(MissingOrder::Barrier),
            Rule::Overwrite => Some(MissingOrder::SingleWriter),
            Rule::LostUpdate => Some(MissingOrder::Atomic),
            Rule::CopyInFlight => Some(MissingOrder::CopyWait),
            Rule::Maskless
            | Rule::ActiveMask
            | Rule::OutsideMask
            | Rule::HeldBack
            | Rule::AbsentLane
            | Rule::Barrier => None,
        }
    }

    pub fn is_race(self) -> bool {
        self.missing().is_some()
    }

    pub fn is_wrong_mask(self) -> bool {
        matches!(self, Rule::OutsideMask | Rule::HeldBack)
    }
}

/// Why a suspect may be innocent. The slightest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// It is between warps or blocks, and only a launch says how many there are.
    Launch,
    Uniform,
    Loaded,
    Arguments,
    Shape,
    /// A flag, a computed mask or something not analysed may order the accesses.
    Order,
    /// Whether it matters depends on what the code means to do.
    Intent,
}

/// An instruction, in one chain of calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub pc: Pc,
    /// An index into [`Calls`].
    pub context: usize,
}

/// The chains of calls that probes have made. Context 0 is the kernel's own body.
#[derive(Default)]
pub struct Calls(Vec<Position>);

impl Calls {
    pub fn enter(&mut self, call: Position) -> usize {
        1 + self.0.iter().position(|known| *known == call).unwrap_or_else(|| {
            self.0.push(call);
            self.0.len() - 1
        })
    }

    pub fn caller(&self, context: usize) -> Option<Position> {
        context.checked_sub(1).map(|index| self.0[index])
    }

    /// The position, then the calls that led to it.
    pub fn chain(&self, position: Position) -> impl Iterator<Item = Position> {
        std::iter::successors(Some(position), |inner| self.caller(inner.context))
    }
}

/// A breach of a rule that a probe saw, before the search has weighed it.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub rule: Rule,
    /// For a race, the smallest group that holds both threads.
    pub scope: RaceScope,
    pub at: [Position; 2],
    /// A lane or a thread at each of the two.
    pub who: [u32; 2],
    /// The address, or the mask.
    pub value: u64,
    pub doubt: Option<Doubt>,
    /// What the two addresses of a race were computed from.
    pub addresses: Provenance,
    /// It is in shared or volatile memory, where lanes are likely to talk.
    pub is_channel: bool,
    /// It did not show in the first turn of a loop, or may not.
    pub takes_turns: bool,
}

/// What tells one candidate from another.
pub type Key = (Rule, RaceScope, [Position; 2]);

impl Candidate {
    pub fn new(rule: Rule, at: [Position; 2], doubt: Option<Doubt>) -> Candidate {
        Candidate {
            rule,
            scope: RaceScope::Warp,
            at,
            who: [0; 2],
            value: 0,
            doubt,
            addresses: Provenance::NONE,
            is_channel: false,
            takes_turns: false,
        }
    }

    pub fn key(&self) -> Key {
        (self.rule, self.scope, self.at)
    }
}

pub fn access_kind(op: &Op) -> AccessKind {
    match op {
        Op::Atomic(_) => AccessKind::Atomic,
        Op::Store(_) => AccessKind::Write,
        _ => AccessKind::Read,
    }
}

/// The doubt that `provenance` casts, where `arguments` is the part of it that leaves things to the launch.
pub fn doubt_of(provenance: Provenance, arguments: Provenance) -> Option<Doubt> {
    provenance
        .has(Provenance::LOADED)
        .then_some(Doubt::Loaded)
        .or(provenance.has(arguments).then_some(Doubt::Arguments))
}
