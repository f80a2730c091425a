//! Instructions at which threads meet.

use crate::{AtomicOperation, Matrix, Reg, Type, Value};

/// An operation among the lanes of a warp.
#[derive(Clone, Debug, PartialEq)]
pub struct Collective {
    pub kind: CollectiveKind,
    /// The member mask. The forms from before Volta have none, and take whoever is active.
    pub members: Option<Reg>,
    /// What each lane contributes.
    pub value: Option<Value>,
    /// A shuffle's lane operand, then its clamp and segment mask.
    pub route: Option<(Reg, Reg)>,
    pub result: Option<Reg>,
    pub predicate: Option<Reg>,
    pub matrix: Option<Box<Matrix>>,
}

/// Lanes at different instructions meet if this and their masks agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CollectiveKind {
    /// `bar.warp.sync`, the only one that orders memory.
    Sync,
    Shuffle(ShuffleMode),
    Vote(VoteMode),
    MatchAny(Type),
    MatchAll(Type),
    Reduce(AtomicOperation, Type),
    Elect,
    /// All 32 lanes promise to be at this very instruction.
    Matrix,
}

/// How a shuffle picks each lane's source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShuffleMode {
    Index,
    Up,
    Down,
    Butterfly,
}

/// What a vote asks of the lanes' predicates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VoteMode {
    All,
    Any,
    Uniform,
    Ballot,
}

/// A barrier among the threads of a block.
#[derive(Clone, Debug, PartialEq)]
pub struct Barrier {
    pub id: Reg,
    /// How many threads take part; all of the block if `None`.
    pub count: Option<Reg>,
    /// The lanes of a warp promise to be at this very instruction.
    pub aligned: bool,
    /// False for `arrive`.
    pub waits: bool,
    pub reduction: Option<BarrierReduction>,
}

/// The vote that a `bar.red` takes among the threads that arrive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BarrierReduction {
    pub tally: Tally,
    pub predicate: Reg,
    pub result: Reg,
}

/// What a [`BarrierReduction`] asks of the threads' predicates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tally {
    Count,
    All,
    Any,
}
