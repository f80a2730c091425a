//! What a device tells whoever started it, as it happens.

use serde::{Deserialize, Serialize};

use crate::{Finding, Site};

/// Whether kernels are checked, or only run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Check,
    Run,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    LaunchStarted {
        kernel: String,
    },
    /// A launch that never sends this was cut short, and so was not checked in full.
    LaunchEnded {
        warp_instructions: u64,
    },
    /// A finding is sent when it is made, and again under the same `id` when it has grown.
    Finding {
        id: usize,
        finding: Finding,
    },
    /// Something stands in the way of a verdict.
    Gap(Gap),
    /// The device cannot go on and ends the process, whose exit status then says nothing about the program.
    Halted,
}

/// A reason for "no verdict": bad input, a limit, or something that warpcheck does not model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    /// The cause.
    pub message: String,
    pub site: Option<Box<Site>>,
    /// The next step.
    pub help: Option<String>,
}
