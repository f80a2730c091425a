//! What probes see, before it is put into words.

use ir::Pc;
use report::Kind;

use super::provenance::Provenance;

/// The rule that a suspect breaks, named for the breach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rule {
    /// Lanes talk through memory with nothing between them.
    Race,
    /// Lanes write one address in one instruction.
    Overwrite,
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
    pub fn kind(self) -> Kind {
        match self {
            Rule::Race | Rule::Overwrite => Kind::LockstepRace,
            Rule::Maskless | Rule::ActiveMask => Kind::ConvergenceAssumed,
            Rule::OutsideMask | Rule::HeldBack => Kind::InvalidMask,
            Rule::AbsentLane => Kind::InactiveLaneRead,
            Rule::Barrier => Kind::BarrierDivergence,
        }
    }
}

/// Why a suspect may be innocent. The slightest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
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
}

impl Candidate {
    pub fn new(rule: Rule, at: [Position; 2], doubt: Option<Doubt>) -> Candidate {
        Candidate { rule, at, who: [0; 2], value: 0, doubt, addresses: Provenance::NONE, is_channel: false }
    }
}

/// The doubt that `provenance` casts, where `arguments` is the part of it that leaves things to the launch.
pub fn doubt_of(provenance: Provenance, arguments: Provenance) -> Option<Doubt> {
    provenance
        .has(Provenance::LOADED)
        .then_some(Doubt::Loaded)
        .or(provenance.has(arguments).then_some(Doubt::Arguments))
}
