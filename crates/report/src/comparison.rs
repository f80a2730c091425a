//! One program's runs under several models and schedules, side by side.

use serde::{Deserialize, Serialize};

use crate::{Finding, RaceScope, Site};

/// Device memory after one launch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub kernel: String,
    /// Equal for equal memory.
    pub digest: String,
    /// The smallest group that holds all the threads of the launch.
    pub span: RaceScope,
}

/// How a program fared under one model and schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The heading of its column.
    pub name: String,
    /// The options with which `run` repeats it.
    pub options: String,
    pub memory: Vec<Snapshot>,
    /// The program's exit status, or the fault that stopped it.
    pub status: Option<u8>,
    pub fault: Option<Finding>,
}

/// Where a run first leaves the one under the default schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parting {
    /// The index of that run among those compared.
    pub run: usize,
    /// Counted from 1.
    pub launch: u64,
    pub kernel: String,
    /// The first instruction at which lanes get other values.
    pub site: Option<Site>,
    /// What comes of it.
    pub difference: String,
    pub reason: String,
}

/// Several runs of one program, and the launches in which their results part.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub runs: Vec<Run>,
    pub partings: Vec<Parting>,
}

impl Run {
    pub fn ends_like(&self, other: &Run) -> bool {
        let fault = |run: &Run| run.fault.as_ref().map(|fault| fault.kind);
        (&self.memory, self.status, fault(self)) == (&other.memory, other.status, fault(other))
    }
}

impl Comparison {
    pub fn differs(&self) -> bool {
        self.runs.windows(2).any(|pair| !pair[0].ends_like(&pair[1]))
    }
}
