//! How a run of the program ended, and whether that counts as failing.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use signal_hook::consts::SIGPIPE;
use signal_hook::low_level::signal_name;

use super::stdout;
use super::words::Words;

/// How a run of the program ended.
#[derive(Default)]
pub struct Ending {
    pub(super) status: ExitStatus,
    pub words: Words,
    /// A digest of its standard output, under the empty path, and of each file that an isolated run wrote.
    pub outputs: BTreeMap<PathBuf, u64>,
}

impl Ending {
    pub fn has_failed(&self) -> bool {
        !self.status.success() || self.words.failure.is_some()
    }

    /// Whether a signal ended it, so that it never came to a verdict of its own.
    pub fn has_crashed(&self) -> bool {
        self.status.signal().is_some()
    }

    /// Whether whoever read its output went away, as `head` does. That is no failure of its own.
    pub fn lost_its_reader(&self) -> bool {
        i32::from(self.code()) == 128 + SIGPIPE && stdout::is_closed()
    }

    /// The exit status, as a shell would give it.
    pub fn code(&self) -> u8 {
        self.status.code().or(self.status.signal().map(|signal| 128 + signal)).unwrap_or_default() as u8
    }
}

impl Display for Ending {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match (self.status.signal(), &self.words.failure) {
            (Some(signal), _) => write!(out, "was killed by {}", signal_name(signal).unwrap_or("a signal")),
            (None, Some(line)) if self.status.success() => write!(out, "printed `{line}`"),
            (None, _) => write!(out, "exited with status {}", self.code()),
        }
    }
}
