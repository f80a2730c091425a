//! A window into one launch: what a few warps did, step by step, in one run or in several side by side.
//!
//! Masks have a bit for each lane. What repeats is kept once, in a table of the recording, and named by its index.

use serde::{Deserialize, Serialize};

use crate::{Finding, Frame, Kind, Line};

/// The steps of a few warps in one launch, as the page's timeline shows them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    pub topic: Topic,
    pub kernel: String,
    /// The launch's shape, in words.
    pub launch: String,
    pub warps: Vec<String>,
    pub code: Vec<Statement>,
    /// A number for each lane, in hexadecimal: `a,b,,d`, where some may be missing, or `first+stride`.
    pub rows: Vec<String>,
    /// The others are held against the first.
    pub tracks: Vec<Track>,
}

/// What a recording was made to show.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "about", rename_all = "lowercase")]
pub enum Topic {
    /// A kernel's first launch, for its own sake.
    Kernel,
    /// Several models and schedules, in the launch with this number.
    Comparison { launch: u64 },
    /// The finding of this kind whose sites begin so, and the token of the witness that was replayed.
    Finding { kind: Kind, sites: Vec<Frame>, schedule: Option<String> },
}

/// An instruction that a recording's steps refer to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    /// Its line in the user's code, then the first few that called it.
    pub lines: Vec<Line>,
    pub text: String,
    /// What a trace calls its place.
    pub label: String,
    pub reads: Vec<Register>,
    pub writes: Vec<Register>,
}

/// A register that a statement reads or writes, by its name in the PTX.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Register {
    pub name: String,
    /// 1 for a predicate.
    pub bits: u32,
    /// `None` if the code does not tell.
    #[serde(default, skip_serializing_if = "is_default")]
    pub holds: Option<Number>,
    /// It is no operand, but the 64-bit value of which the statement shuffles one half.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_whole: bool,
}

/// A kind of number. A register may hold two of a float, or half of one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Number {
    Signed,
    Unsigned,
    F16,
    Bf16,
    F32,
    F64,
}

/// One run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Track {
    pub title: String,
    /// The options with which `run` repeats it.
    pub options: String,
    /// Whether it is the one that shows the fault.
    pub fails: bool,
    /// Whether its model keeps a reconvergence stack.
    pub has_stack: bool,
    pub steps: Vec<Step>,
    /// The number of the step that shows best how it differs from another run.
    pub start: Option<u64>,
    /// In which order a race's two accesses come in it.
    pub gist: Option<String>,
    /// Whether the warps took more steps after the last of these.
    pub goes_on: bool,
    /// What came of it.
    pub ending: Option<String>,
}

/// Lanes of one warp run one statement together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    /// Counts the steps of the recording's warps, from 0. Where it jumps, steps were left out.
    pub number: u64,
    pub warp: usize,
    pub statement: usize,
    pub lanes: u32,
    /// The row that says how often each lane has been here before.
    pub turns: usize,
    /// Rows for the statement's registers: those it reads as they were before, then those it writes as they were after.
    pub values: Vec<usize>,
    /// The lanes that exist and have not exited. Those in none of the sets below wait for their turn.
    pub live: u32,
    /// Those of `lanes` whose guard is false.
    #[serde(skip_serializing_if = "is_default")]
    pub guarded: u32,
    /// The schedule holds them back.
    #[serde(skip_serializing_if = "is_default")]
    pub held: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub rejoining: u32,
    /// They wait at a collective or a barrier.
    #[serde(skip_serializing_if = "is_default")]
    pub blocked: u32,
    /// Lanes that are set aside, with the statement at which they go on; the next comes first.
    #[serde(skip_serializing_if = "is_default")]
    pub suspended: Vec<(u32, usize)>,
    /// Lanes that are to rejoin, with the statement at which; the innermost come first.
    #[serde(skip_serializing_if = "is_default")]
    pub joins: Vec<(u32, usize)>,
    /// `None` if it only computes.
    #[serde(skip_serializing_if = "is_default")]
    pub action: Option<Action>,
    #[serde(skip_serializing_if = "is_default")]
    pub marks: Vec<Mark>,
    #[serde(skip_serializing_if = "is_default")]
    pub in_flight: InFlight,
}

/// Asynchronous work that nobody has waited for, once a step is over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InFlight {
    /// Those of the whole block.
    pub copies: usize,
    /// The warp's own.
    pub products: usize,
}

/// What a step did beyond writing registers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Action {
    /// `offsets` is a row of bytes from the start of `place`; `bad` lanes are out of bounds or misaligned.
    Access {
        verb: String,
        place: String,
        is_private: bool,
        offsets: usize,
        size: u32,
        bad: u32,
    },
    /// `members` is the row of masks, if it takes one.
    Collective {
        name: String,
        members: Option<usize>,
        route: Option<Route>,
    },
    Branch {
        taken: u32,
    },
    Barrier {
        waits: bool,
    },
    /// It starts asynchronous work, such as a "bulk copy".
    Begin {
        work: String,
    },
    /// Such as "exit" or "fence".
    Other {
        name: String,
    },
}

/// Where a shuffle's values come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    /// The row of the lanes that are read.
    pub sources: usize,
    /// The lanes that name one out of range, and so keep their own value.
    pub clamped: u32,
    pub width: u32,
}

/// Says why a step matters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub label: String,
    pub lanes: u32,
    /// Which of the finding's sites this is, if it is one.
    pub site: Option<usize>,
    /// The one of `lanes` that is meant, if that is not the finding's example.
    pub lane: Option<u32>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Topic {
    pub fn of(finding: &Finding, schedule: Option<&str>) -> Topic {
        let sites = finding.sites.iter().take(2).map(|site| site.frame.clone()).collect();
        Topic::Finding { kind: finding.kind, sites, schedule: schedule.map(String::from) }
    }
}
