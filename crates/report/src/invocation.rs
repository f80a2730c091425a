//! How a process under test was started, so that it can be started again.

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
