//! What a device is asked to do with each launch.

use std::num::NonZero;
use std::time::Duration;

use machine::{Model, Outcome};
use report::Mode;
use serde::{Deserialize, Serialize};

use crate::filter::{Filter, answers_to};
use crate::schedules::{LaunchName, Token};

/// What a device is to do with each launch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    pub mode: Mode,
    /// The launches that it leaves out are only run, whatever the mode.
    pub filter: Filter,
    /// The process is ended when it comes to the launch after this many.
    pub stop_after: Option<NonZero<u64>>,
    /// The GPU that the program sees: 80 for `sm_80`. If `None`, the device decides from the code that it is given.
    pub gpu: Option<u32>,
    pub scheduling: Scheduling,
    /// Models for single kernels, by name.
    pub kernel_models: Vec<(String, Model)>,
    /// Which other schedules a checked launch is tried under.
    pub search: Search,
    pub max_steps: Option<u64>,
    /// In bytes, for the whole process.
    pub max_memory: Option<u64>,
    /// The most that a launch may use; by default, one for each core.
    pub threads: Option<NonZero<usize>>,
    pub fast_paths: FastPaths,
    /// Reports every step.
    pub trace: bool,
    /// Reports a digest of device memory after each launch.
    pub snapshots: bool,
    /// What to record for a page.
    pub record: Option<Record>,
    /// Looks for stream races in any mode, and has every launch list its bytes even while there is one stream.
    pub lists_every_access: bool,
    /// Drops what kernels print.
    pub quiet: bool,
}

/// When the engine leaves the plain step, which defines every result, for a faster way to the same one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum FastPaths {
    Never,
    #[default]
    WhenWorthwhile,
    /// However small the launch is, so that tests reach them.
    Always,
}

/// What to record for a page.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Record {
    /// A window around each finding, and the start of each kernel.
    Findings,
    /// These runs by their names, in the launches with these numbers; with no numbers, in each kernel's first.
    Runs { runs: Vec<(String, Scheduling)>, launches: Vec<u64> },
}

/// All that decides one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scheduling {
    pub model: Model,
    pub fallthrough_first: bool,
    pub token: Option<Token>,
}

/// Which other schedules a checked launch is tried under.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Search {
    None,
    /// A few that are likely to do harm, and those that prove a finding.
    #[default]
    Hostile,
    Explore(Exploring),
    /// Finds where each of these first parts from the device's own. Each has the number by which to report that.
    Contrast(Vec<(usize, Scheduling)>),
}

/// The options of `explore`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Exploring {
    pub exhaustive: bool,
    pub budget: Budget,
    pub seed: u64,
    /// Which part of the search to do, counted from 1, and of how many.
    pub shard: (u32, u32),
}

/// How much `explore` may try.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Budget {
    /// For each launch.
    Schedules(u64),
    /// For all the launches of a process.
    Time(Duration),
}

impl Scheduling {
    /// The options with which `run` repeats it.
    pub fn options(&self) -> String {
        match &self.token {
            Some(token) if token.launch.is_some() || self.model == Model::Volta => format!("--schedule {token}"),
            token => {
                let order = if self.fallthrough_first { " --branch-order fallthrough-first" } else { "" };
                let schedule = token.as_ref().map(|token| format!(" --schedule {token}")).unwrap_or_default();
                format!("--model {}{order}{schedule}", self.model.name())
            }
        }
    }
}

impl Settings {
    pub fn new(mode: Mode) -> Settings {
        Settings { mode, ..Settings::default() }
    }

    /// The limit on steps, if a launch has gone past it.
    pub(crate) fn steps_passed(&self, outcome: &Outcome) -> Option<u64> {
        self.max_steps.filter(|most| outcome.warp_instructions > *most)
    }

    /// Whether a token is for this very launch.
    pub(crate) fn singles_out(&self, name: LaunchName) -> bool {
        self.scheduling.token.as_ref().is_some_and(|token| token.launch == Some(name))
    }

    pub(crate) fn model_of(&self, kernel: &str) -> Model {
        let own = self.kernel_models.iter().rfind(|(name, _)| answers_to(kernel, name));
        own.map_or(self.scheduling.model, |(_, model)| *model)
    }
}
