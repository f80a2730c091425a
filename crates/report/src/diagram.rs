//! The work around a stream race, for a page to draw.

use serde::{Deserialize, Serialize};

use crate::{Finding, Frame};

/// A lane for each stream, the waits that are there, and the one that is missing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagram {
    /// These two tell which finding it is of.
    pub message: String,
    pub sites: Vec<Frame>,
    pub lanes: Vec<String>,
    /// In the order of issue.
    pub steps: Vec<DiagramStep>,
    /// The two steps that race.
    pub missing: [usize; 2],
}

/// One piece of work, or one of the host's waits or accesses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiagramStep {
    pub lane: usize,
    pub label: String,
    /// Such as "a.cu:12"; empty if that is unknown.
    pub line: String,
    /// The steps that it waits for.
    pub after: Vec<usize>,
}

impl Diagram {
    pub(crate) fn is_of(&self, finding: &Finding) -> bool {
        self.message == finding.message && self.sites.iter().eq(finding.sites.iter().map(|site| &site.frame))
    }
}
