//! Findings as data, and their renderers.

mod event;
mod finding;
mod json;
mod report;
mod site;
mod terminal;
mod transcript;

pub use event::{Event, Gap, Mode};
pub use finding::{Finding, Kind, Severity};
pub use report::{Report, Verdict};
pub use site::{Frame, Site};
pub use terminal::Terminal;
pub use transcript::Transcript;

/// The environment variable that gives a process its [`Mode`], as `check` or `run`.
pub const MODE_VARIABLE: &str = "WARPCHECK_MODE";
/// The environment variable that names a Unix stream socket. A process that uses CUDA connects to it once, and writes
/// one [`Event`] a line, as JSON.
pub const EVENTS_VARIABLE: &str = "WARPCHECK_EVENTS";
