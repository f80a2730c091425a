//! Findings that the user has accepted, and by what means. They do not count towards the verdict.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::Finding;

/// How the user accepted a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Means {
    Comment,
    Configuration,
    Baseline,
}

/// One comment, one table of `warpcheck.toml` or one entry of a baseline.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Suppression {
    pub means: Means,
    /// From the repository's root.
    pub file: String,
    /// An entry of a baseline has none. Its reason says which it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    pub reason: String,
}

/// An accepted finding, with everything that accepts it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suppressed {
    #[serde(flatten)]
    pub finding: Finding,
    pub by: Vec<Suppression>,
}

/// The accepted findings of a report, and the suppressions that matched nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Suppressions {
    #[serde(rename = "suppressed")]
    pub findings: Vec<Suppressed>,
    #[serde(rename = "unused_suppressions")]
    pub unused: BTreeSet<Suppression>,
}

impl Suppression {
    pub fn place(&self) -> String {
        self.line.map_or(self.file.clone(), |line| format!("{}:{line}", self.file))
    }
}

impl Suppressed {
    pub fn is_by(&self, means: Means) -> bool {
        self.by.iter().any(|suppression| suppression.means == means)
    }
}

impl Suppressions {
    pub fn used(&self) -> BTreeSet<Suppression> {
        self.findings.iter().flat_map(|suppressed| suppressed.by.iter().cloned()).collect()
    }

    /// Those of `offered` that no finding has used count as unused.
    pub fn offer(&mut self, offered: impl IntoIterator<Item = Suppression>) {
        self.unused.extend(offered);
        self.unused = &self.unused - &self.used();
    }

    pub(crate) fn merge(&mut self, other: Suppressions) {
        for new in other.findings {
            match self.findings.iter_mut().find(|known| known.finding.repeats(&new.finding)) {
                Some(known) => {
                    known.finding.count += new.finding.count;
                    known.by = BTreeSet::from_iter(known.by.drain(..).chain(new.by)).into_iter().collect();
                }
                None => self.findings.push(new),
            }
        }
        self.offer(other.unused);
    }
}
