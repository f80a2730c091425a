//! How a process under test, and warpcheck itself, were started, so that they can be started again.

use std::ffi::OsString;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// A process's command line, folder, environment and input, as they were when it began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invocation {
    pub executable: OsString,
    /// The first is the name that it was called by.
    pub arguments: Vec<OsString>,
    pub folder: OsString,
    /// Each is `NAME=VALUE`.
    pub environment: Vec<OsString>,
    /// Its standard input and the offset in it, if that is a regular file.
    pub input: Option<(OsString, u64)>,
    pub started: SystemTime,
}

/// The parts of warpcheck's own command line that a replay needs, each quoted for a shell.
#[derive(Clone, Debug, Default)]
pub struct CommandLine {
    /// The target, with the options that say how it is built and run.
    pub target: String,
    /// The options that a schedule's token takes the place of.
    pub scheduling: String,
    /// From the `--` on.
    pub arguments: String,
}

impl CommandLine {
    pub(crate) fn with(&self, verb: &str, scheduling: &str) -> String {
        let parts = ["warpcheck", verb, &self.target, scheduling, &self.arguments];
        Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(" ")
    }
}
