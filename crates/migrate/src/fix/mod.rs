//! Edits CUDA C++ so that it no longer relies on lockstep.
//!
//! What a check and a scan find becomes a list of `problem`s, each with its needs. `repair` meets those with edits to the
//! parsed `source`, and `verify` has the result built and run. Whatever is still wrong then adds to the needs, and the
//! patch is made afresh from the original, until it holds or the problem is given up with advice.

mod cuda8;
mod diff;
mod edits;
mod gather;
mod outcome;
mod problem;
mod repair;
mod source;
mod uniformity;
mod verify;

use std::path::PathBuf;

use report::{NoVerdict, Report, Snapshot};

use crate::scan::Scanned;
pub use outcome::{Declined, Evidence, Mended, Outcome};
pub use source::{File, normalised};
use source::{Project, Source};
pub use uniformity::{Reading, readings};

/// What one build of the project showed. Its paths are those of the original files.
pub struct Observation {
    pub kernels: Vec<Scanned>,
    /// A digest of the device code.
    pub code: u64,
    /// The check's report, if there is a program to run.
    pub report: Option<Report>,
    /// The user's files that went into it.
    pub inputs: Vec<PathBuf>,
}

/// What a run in lockstep left behind.
#[derive(PartialEq)]
pub struct Output {
    pub memory: Vec<Snapshot>,
    /// It ran to its end, and its own check passed.
    pub passed: bool,
}

/// Builds and runs a scratch copy of the project.
pub trait Builder {
    /// Rebuilds everything with `changed` in place of the originals. The inner error is the build's own failure.
    fn observe(&mut self, changed: &[&File]) -> Result<Result<Observation, NoVerdict>, NoVerdict>;

    /// Compiles the project with `marked` in place of the originals, and returns the [`readings`] of all its device code.
    /// `None` if it does not build.
    fn read_marks(&mut self, marked: &[&File]) -> Result<Option<Vec<Reading>>, NoVerdict>;

    /// Runs what was built last as a GPU from before Volta would.
    fn run_in_lockstep(&mut self) -> Result<Output, NoVerdict>;
}

/// `original` is of the builder's last build, which had no changes. Only `files` are edited.
pub fn mend(
    builder: &mut dyn Builder,
    original: Observation,
    files: Vec<File>,
    keep_cuda8: bool,
) -> Result<Outcome, NoVerdict> {
    let sources = Source::parse_all(&files);
    let project = Project::new(&sources);
    verify::settle(builder, &project, &original, keep_cuda8)
}
