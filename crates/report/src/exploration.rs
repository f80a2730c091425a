//! What a search of one launch's schedules came to.

use serde::{Deserialize, Serialize};

/// The schedules that were tried on one launch, and their distinct results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exploration {
    pub kernel: String,
    /// Names the launch, as a schedule's token does.
    pub launch: String,
    /// How many ran to their end.
    pub schedules: u64,
    /// Whether no two of them are equivalent, and only a bound kept any out.
    pub exhaustive: bool,
    /// What stopped the search, if it did not try everything.
    pub bound: Option<String>,
    /// The shards of the search that this covers, counted from 1, and how many there are.
    pub shards: Vec<u32>,
    pub shard_count: u32,
    /// The default schedule's comes first.
    pub outcomes: Vec<Outcome>,
}

/// One distinct result of a launch, with a schedule that gives it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// Equal for equal outcomes of one launch.
    pub digest: String,
    pub schedule: String,
    /// `None` for the default schedule's.
    pub difference: Option<String>,
    /// How many schedules gave it.
    pub count: u64,
}

impl Exploration {
    pub fn has_tried_all(&self) -> bool {
        self.exhaustive && self.bound.is_none() && self.shards.len() == self.shard_count as usize
    }

    /// Whether `other` is another part of the same search.
    pub(crate) fn lacks(&self, other: &Exploration) -> bool {
        (&self.launch, self.exhaustive, self.shard_count) == (&other.launch, other.exhaustive, other.shard_count)
            && !other.shards.iter().any(|shard| self.shards.contains(shard))
    }

    pub(crate) fn add(&mut self, other: Exploration) {
        self.schedules += other.schedules;
        self.bound = self.bound.take().or(other.bound);
        self.shards.extend(other.shards);
        self.shards.sort();
        for outcome in other.outcomes {
            match self.outcomes.iter_mut().find(|known| known.digest == outcome.digest) {
                Some(known) => known.count += outcome.count,
                None => self.outcomes.push(outcome),
            }
        }
    }
}

/// How many of the launches that could come out otherwise under another schedule were tried under some.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OtherSchedules {
    pub could_differ: u64,
    pub tried: u64,
}

impl OtherSchedules {
    pub(crate) fn add(&mut self, other: OtherSchedules) {
        self.could_differ += other.could_differ;
        self.tried += other.tried;
    }
}
