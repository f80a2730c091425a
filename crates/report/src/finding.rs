//! One fault, with everything a renderer needs to explain it.

use serde::{Deserialize, Serialize};

use crate::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    LockstepRace,
    DataRace,
    InvalidMask,
    InactiveLaneRead,
    UninitializedRead,
    ConvergenceAssumed,
    BarrierDivergence,
    Deadlock,
    OutOfBounds,
    Misaligned,
    Assertion,
    ProgramFailed,
}

/// Only errors make a verdict faulty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    /// The kernel's name as its author wrote it; empty if the finding is about the whole program.
    pub kernel: String,
    /// The headline: what is wrong, in one line.
    pub message: String,
    /// The sides of the fault in the order they ran, then any further lines with the same cause.
    pub sites: Vec<Site>,
    /// Why it is a fault, and why it may have gone unseen.
    pub notes: Vec<String>,
    /// What to change. Lines after the first are code.
    pub help: Option<String>,
    /// How many warp instructions showed it, over all launches.
    pub count: u64,
}
