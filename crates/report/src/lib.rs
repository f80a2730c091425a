//! Findings as data, and their renderers.

mod event;
mod finding;
mod site;

pub use event::{Event, Gap, Mode};
pub use finding::{Finding, Kind, Severity};
pub use site::{Frame, Site};
