//! What `check`, `run`, `compare` and `explore` share: their options, and the target that they run.

mod filter;
mod kernel;
pub mod options;
pub mod replay;
pub mod subject;
mod target;

use std::ffi::OsString;
use std::time::Duration;

use clap::Args;
use report::CommandLine;

use crate::nvcc::Compiler;
use crate::output::{Output, accept};

/// A target, and the options that say how to run it.
#[derive(Args)]
pub struct Job {
    /// Source files with any of nvcc's flags (-I, -D, -G...), an executable, or a .ptx or .sass file.
    /// With no target, ARGS is the command to run
    #[arg(value_name = "TARGET")]
    pub words: Vec<OsString>,
    #[arg(skip)]
    pub program_arguments: Vec<OsString>,
    #[arg(skip)]
    pub command_line: CommandLine,
    /// Stop after a time such as 90s or 5m, and report what was found until then
    #[arg(long, value_name = "TIME", value_parser = options::duration)]
    pub timeout: Option<Duration>,

    #[command(flatten)]
    pub output: Output,
    #[command(flatten, next_help_heading = "Scheduling")]
    pub schedule: options::Schedule,
    #[command(flatten, next_help_heading = "Judging")]
    pub judging: options::Judging,
    #[command(flatten, next_help_heading = "Filters, for `check` and `explore`")]
    pub filters: filter::Options,
    #[command(flatten, next_help_heading = "Known findings, for `check` and `explore`")]
    pub accepting: accept::Options,
    #[command(flatten, next_help_heading = "The GPU, and source files")]
    pub compiler: Compiler,
    #[command(flatten, next_help_heading = "One kernel in a .ptx or .sass file")]
    pub kernel: kernel::Options,
}
