//! What users write on command lines: nvcc's flags, and the values of `--arg`.
#![no_main]
#![allow(dead_code, reason = "the executable is no library, so its files are included whole")]

#[path = "../../src/nvcc/architecture.rs"]
mod architecture;
#[path = "../../src/commands/job/kernel/argument.rs"]
mod argument;
#[path = "../../src/nvcc/command_line.rs"]
mod command_line;
#[path = "../../src/commands/job/kernel/element.rs"]
mod element;
#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/nvcc/flags.rs"]
mod flags;
#[path = "../../src/input.rs"]
mod input;

use std::ffi::OsString;
use std::path::Path;

use architecture::Architecture;
use argument::Argument;
use command_line::{CommandLine, REPLACED};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(argument) = text.parse::<Argument>() {
        argument.layout(8);
    }
    // With no slash, an options file can only be one of the seeds.
    let words = text.split([' ', '/']).map(OsString::from);
    let line = CommandLine::parse(words, Path::new("corpus/options"));
    line.project_architecture();
    assert!(line.without(&REPLACED).iter().all(|argument| !argument.is(&REPLACED)));
});
