//! Findings as data, and their renderers.

mod baseline;
mod comparison;
mod coverage;
mod detail;
mod diagram;
mod event;
mod exploration;
mod finding;
mod html;
mod invocation;
mod json;
mod junit;
mod names;
pub mod recording;
mod report;
mod repository;
mod route;
mod sarif;
mod site;
mod source;
mod suppression;
mod terminal;
mod transcript;
mod words;

pub use baseline::{Baseline, Known};
pub use comparison::{Comparison, Parting, Run, Snapshot};
pub use coverage::{Coverage, Line};
pub use detail::{AccessKind, Awaited, Detail, Doubt, MissingOrder, Race, RaceScope};
pub use diagram::{Diagram, DiagramStep};
pub use event::{Event, Mode, NoVerdict, Progress};
pub use exploration::{Exploration, OtherSchedules, Outcome};
pub use finding::{Finding, Kind, Severity, Witness};
pub use invocation::{CommandLine, Invocation};
pub use names::short;
pub use recording::Recording;
pub use report::{MAX_LEAK_SITES, Report, Verdict};
pub use repository::Repository;
pub use route::{Call, Route};
pub use site::{Frame, Lanes, Site, python_client_of};
pub use source::Source;
pub use suppression::{Means, Suppressed, Suppression, Suppressions};
pub use terminal::Terminal;
pub use transcript::Transcript;
pub use words::{counted, printable};

/// The environment variable that gives a process its device's settings, as JSON.
pub const SETTINGS_VARIABLE: &str = "WARPCHECK_SETTINGS";
/// The environment variable that names a Unix stream socket. A process that uses CUDA connects to it once, and writes
/// lines of JSON: its [`Invocation`] or `null`, and then one for each [`Event`].
pub const EVENTS_VARIABLE: &str = "WARPCHECK_EVENTS";
/// The environment variable that names the folder with warpcheck's Python package.
pub const PYTHON_VARIABLE: &str = "WARPCHECK_PYTHON";
