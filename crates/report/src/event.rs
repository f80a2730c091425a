//! What a device tells whoever started it, as it happens.

use serde::{Deserialize, Serialize};

use crate::{Coverage, Diagram, Exploration, Finding, Parting, Recording, Site, Snapshot};

/// Whether kernels are checked, or only run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Check,
    Run,
}

/// One message from a device, in the order in which things happen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "events are sent, not stored")]
pub enum Event {
    LaunchStarted {
        kernel: String,
    },
    /// The same, for one that a filter leaves out.
    UncheckedLaunchStarted {
        kernel: String,
    },
    /// A launch that never sends this was cut short, and so was not checked in full.
    LaunchEnded {
        warp_instructions: u64,
    },
    /// A library's call has issued work that is computed on the host, with no launch.
    LibraryCalled,
    /// `--stop-after` ends the process, whose exit status then says nothing about the program.
    StoppedEarly,
    Progress(Progress),
    /// A finding is sent when it is made, and again under the same `id` when it has grown.
    Finding {
        id: usize,
        #[serde(with = "with_detail")]
        finding: Finding,
    },
    /// Findings that stand if the launch is cut short now. They replace those sent in this way before.
    Withheld(Vec<Finding>),
    Coverage(Coverage),
    /// The text of a source file that may not be there when the report is written.
    Source {
        file: String,
        text: String,
    },
    /// One line of a trace.
    Step(String),
    Explored(Exploration),
    Snapshot(Snapshot),
    Parted(Parting),
    Recorded(Recording),
    Drawn(Diagram),
    /// The launch that a schedule's token names has come.
    ScheduleApplied,
    /// A launch with no error could come out otherwise under another schedule.
    CanShowSchedule {
        is_searched: bool,
    },
    /// Something that the verdict says nothing about, although it would by default.
    LeftOut(String),
    /// A test has ended, and its process waits for one line: a JSON string with what has failed since it last asked.
    Review,
    /// Names a file beside the socket. Once the process has ended, it holds the events that were never sent.
    Backlog(String),
    /// Something stands in the way of a verdict.
    NoVerdict(NoVerdict),
    /// The device cannot go on and ends the process, whose exit status then says nothing about the program.
    Halted,
}

/// How far a launch has come that has taken long.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub kernel: String,
    pub block: u64,
    pub blocks: u64,
    /// Whether it is being run again, under another schedule.
    pub is_rerun: bool,
}

/// A reason for "no verdict": bad input, a limit, or something that warpcheck does not model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NoVerdict {
    /// The cause.
    pub message: String,
    pub site: Option<Box<Site>>,
    /// The next step.
    pub help: Option<String>,
}

impl NoVerdict {
    pub fn new(message: impl Into<String>) -> NoVerdict {
        NoVerdict { message: message.into(), site: None, help: None }
    }

    pub fn with_help(self, help: impl Into<String>) -> NoVerdict {
        NoVerdict { help: Some(help.into()), ..self }
    }
}

/// A finding leaves its detail out of reports, but not out of events.
mod with_detail {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::Finding;

    pub fn serialize<S: Serializer>(finding: &Finding, serializer: S) -> Result<S::Ok, S::Error> {
        (finding, finding.detail).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Finding, D::Error> {
        let (finding, detail) = Deserialize::deserialize(deserializer)?;
        Ok(Finding { detail, ..finding })
    }
}
