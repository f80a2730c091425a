//! One fault, with everything a renderer needs to explain it.

use serde::{Deserialize, Serialize};

use crate::{Awaited, Detail, Route, Site};

/// The class of a fault, by the name that users filter and accept it by.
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
    ScheduleDependent,
    OutOfBounds,
    Misaligned,
    Assertion,
    ProgramFailed,
    StreamRace,
    ApiError,
}

/// Only errors make a verdict faulty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

/// One fault: what is wrong, where, why, and what to change.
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub witness: Option<Witness>,
    /// Each way by which a kernel came to it; empty if that is not known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<Route>,
    #[serde(skip)]
    pub detail: Detail,
}

/// A schedule that shows a fault.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    /// The token that replays it.
    pub schedule: String,
    /// Where it leaves the default schedule: the first few places at which lanes are held back.
    pub switches: Vec<Site>,
    pub switch_count: usize,
    /// Whether the fault showed only once lanes on one path were parted, as Volta and later may do.
    pub parts_lanes: bool,
    /// The first value that is not as under the default schedule, or what happens instead.
    pub difference: Option<String>,
    /// How the whole program fared under it, if that was tried.
    pub program: Option<String>,
    /// Schedules with other outcomes, for the program's own check to choose from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub alternatives: Vec<Witness>,
}

impl Finding {
    /// An error that has been seen once.
    pub fn new(kind: Kind, kernel: String, message: impl Into<String>, sites: Vec<Site>) -> Finding {
        Finding {
            kind,
            severity: Severity::Error,
            kernel,
            message: message.into(),
            sites,
            notes: Vec::new(),
            help: None,
            count: 1,
            witness: None,
            routes: Vec::new(),
            detail: Detail::None,
        }
    }

    /// Says why it need not be mended, in place of how to.
    pub fn excuse(&mut self, reason: &str) {
        (self.notes, self.help) = (vec![reason.into()], None);
    }

    /// Whether it is of what Volta changes: the lanes of a warp may part, and masks make them wait.
    pub fn is_about_migration(&self) -> bool {
        matches!(self.kind, Kind::LockstepRace | Kind::ConvergenceAssumed | Kind::InvalidMask)
            || self.witness.as_ref().is_some_and(|witness| witness.parts_lanes)
            || self.detail == Detail::Deadlock(Awaited::Lanes)
    }

    pub fn is_leak(&self) -> bool {
        (self.kind, self.severity) == (Kind::ApiError, Severity::Note)
    }

    pub(crate) fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn has_same_cause(&self, other: &Finding) -> bool {
        let is_within = |one: &[Site], all: &[Site]| one.iter().all(|site| all.iter().any(|it| it.same_line(site)));
        (self.kind, self.severity) == (other.kind, other.severity)
            && is_within(&self.sites, &other.sites)
            && is_within(&other.sites, &self.sites)
            && (!self.sites.is_empty() || self.message == other.message)
    }

    /// Whether it has the same cause in the same kernel.
    pub fn repeats(&self, other: &Finding) -> bool {
        self.has_same_cause(other)
            && without_template_arguments(&self.kernel) == without_template_arguments(&other.kernel)
    }
}

/// A finding stands for all of a template's instances, and is named after whichever ran first.
pub(crate) fn without_template_arguments(name: &str) -> String {
    let mut depth = 0;
    let is_outside = |c: &char| {
        let before = depth;
        depth += i32::from(*c == '<') - i32::from(*c == '>' && depth > 0);
        before == 0 && depth == 0
    };
    name.chars().filter(is_outside).collect()
}

impl Kind {
    pub fn name(self) -> String {
        serde_json::to_value(self).ok().and_then(|name| name.as_str().map(String::from)).expect("a kind is a name")
    }

    pub fn named(name: &str) -> Option<Kind> {
        serde_json::from_value(name.into()).ok()
    }

    /// Whether the default schedule can hide it, so that it takes a witness to show its harm.
    pub fn needs_witness(self) -> bool {
        matches!(
            self,
            Kind::LockstepRace | Kind::DataRace | Kind::ConvergenceAssumed | Kind::ScheduleDependent | Kind::StreamRace
        )
    }
}
