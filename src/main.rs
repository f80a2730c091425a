//! The `warpcheck` executable: from a command line to a report and an exit status.
//!
//! - [`commands`]: the command line, and what each command does.
//! - [`nvcc`]: finding, installing and running the compiler.
//! - [`process`]: running the program under test, and seeing that nothing outlives us.
//! - [`output`]: which findings are accepted, and where the report goes.

mod cache;
mod commands;
mod error;
mod input;
mod nvcc;
mod output;
mod process;

use std::env;
use std::process::ExitCode;

use commands::arguments::{self, Command};
use output::{say, terminal};

const CLEAN: u8 = 0;
const FAULTY: u8 = 1;
const NO_VERDICT: u8 = 2;

fn main() -> ExitCode {
    let status = match arguments::parse(env::args_os()) {
        // These run under another warpcheck, which sees to their processes.
        Ok(command @ (Command::Nvcc(_) | Command::RewritingNvcc(_) | Command::Cicc(_) | Command::Isolate(_))) => {
            commands::execute(command)
        }
        Ok(command) => process::guarded(|| commands::execute(command)),
        Err(usage) => commands::refuse(usage),
    };
    ExitCode::from(status.unwrap_or_else(|gap| {
        say(&(terminal().gap(&gap) + "\n"));
        NO_VERDICT
    }))
}
