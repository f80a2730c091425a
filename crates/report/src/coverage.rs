//! What a program holds that a run did not reach.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Line {
    pub file: String,
    pub line: u32,
}

/// It only grows, so those of several launches and processes add up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// The kernels that the program holds.
    pub kernels: BTreeSet<String>,
    /// The lines at which threads synchronise, in the kernels that ran.
    pub synchronising: BTreeSet<Line>,
    /// Those of them that some thread came to.
    pub reached: BTreeSet<Line>,
    /// The lines at which some thread touched shared or global memory.
    pub accessed: BTreeSet<Line>,
}

impl Coverage {
    pub fn add(&mut self, other: Coverage) {
        self.kernels.extend(other.kernels);
        self.synchronising.extend(other.synchronising);
        self.reached.extend(other.reached);
        self.accessed.extend(other.accessed);
    }

    pub fn lines_not_reached(&self) -> Vec<&Line> {
        self.synchronising.difference(&self.reached).collect()
    }
}
