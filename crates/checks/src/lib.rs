//! Observers that turn the machine's events into findings. They run nothing themselves.
//!
//! Each check has a file or a folder, whose header says how it works and what it can miss. [`AllChecks`] hands each
//! event to those that want it.

mod barriers;
mod bounds;
mod context;
mod deadlock;
mod faults;
mod findings;
mod masks;
mod observer;
pub mod pages;
mod peers;
mod races;
mod screen;
mod taint;
mod traps;
mod writable;

pub use context::{LaunchContext, lanes_that, site};
pub use faults::explain_fault;
pub use findings::{Draft, Findings, Lead, Sink, Summary};
pub use masks::intrinsic;
pub use observer::{Aftermath, AllChecks};
pub use races::{RacyReads, Usage};
pub use screen::{Marks, Plane, Screen};
pub use taint::{Following, GlobalTaint, Mark, OutsideRead, Shadow, Shadows, TaintJournal};
pub use writable::Writable;
