//! A launch's course: how it is run, run again and recorded. The machine does the running, and the checks the judging.
//!
//! [`Engine::launch`] takes a launch through its `stages`: the `memo` of repeated launches, `parallel` blocks or a serial
//! `run`, the `search` for other `schedules`, and the `timeline` for a page.

mod accesses;
mod coverage;
mod early;
mod engine;
mod filter;
mod journal;
mod memo;
mod meter;
mod outsiders;
mod parallel;
mod run;
mod schedules;
mod search;
mod settings;
mod stages;
mod timeline;
mod trace;
mod value_types;
mod waiting;

pub use accesses::Accessed;
pub use checks::{Mark, OutsideRead, Sink, site};
pub use engine::{Engine, LaunchOptions, Launched, Progress, Statistics};
pub use filter::{Filter, KernelNames, answers_to};

pub use schedules::{LaunchName, Token};
pub use settings::{Budget, Exploring, FastPaths, Record, Scheduling, Search, Settings};
pub use waiting::{Meanwhile, Waiting};

/// How the names of our threads begin, by which they are told from those of the program that they run in.
pub const OWN_THREAD_PREFIX: &str = "warpcheck-";

pub fn own_thread(name: &str) -> std::thread::Builder {
    std::thread::Builder::new().name(format!("{OWN_THREAD_PREFIX}{name}"))
}
