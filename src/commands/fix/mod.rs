//! `fix`: has the project mended in a scratch copy, and prints or writes the patch.

mod builder;
mod copy;
mod write;

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZero;
use std::time::Duration;

use clap::Args;
use migrate::fix::Outcome;
use regex_lite::Regex;

use crate::error::{Context, Result};
use crate::nvcc::Compiler;
use crate::output::{Files, Output, say};
use crate::{CLEAN, FAULTY, NO_VERDICT};
use builder::Scratch;

/// The options of `fix`.
#[derive(Args)]
pub struct Options {
    /// Source files with any of nvcc's flags. With `--build` there are none, and ARGS is the command that runs the tests
    #[arg(value_name = "TARGET")]
    words: Vec<OsString>,
    #[arg(skip)]
    pub program_arguments: Vec<OsString>,
    /// Edit the files, in place of printing a diff
    #[arg(long)]
    write: bool,
    /// The shell command that builds the project in the current folder
    #[arg(long, value_name = "COMMAND")]
    build: Option<OsString>,
    /// Keep the files compiling with toolkits that have no `__syncwarp`
    #[arg(long)]
    keep_cuda8: bool,
    /// The program has also failed if a line of its output matches
    #[arg(long, value_name = "REGEX")]
    fail_regex: Option<Regex>,
    /// Stop after a time such as 90s or 5m, and change nothing
    #[arg(long, value_name = "TIME", value_parser = crate::commands::job::options::duration)]
    timeout: Option<Duration>,
    /// Give no verdict if a process that launches kernels comes to use more memory than this, such as 500M or 8G
    #[arg(long, value_name = "SIZE", value_parser = crate::commands::job::options::size)]
    max_memory: Option<u64>,
    /// The most threads that a launch may use [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    compiler: Compiler,
}

pub fn perform(options: &Options) -> Result<u8> {
    if options.output.html.is_some() || options.output.is_for_ci() {
        return Err(report::NoVerdict::new("`fix` writes no page, SARIF or JUnit").with_help("`check` and `scan` do"));
    }
    let reports = Files::create(&options.output)?;
    crate::process::interrupt::set_timeout(options.timeout);
    let here = env::current_dir().context(|| "cannot find the current folder".into())?;
    let mended = Scratch::open(options, &here).and_then(|(mut scratch, original, files)| {
        migrate::fix::mend(&mut scratch, original, files, options.keep_cuda8)
    });
    let failed = |gap| Outcome { gaps: vec![gap], ..Outcome::default() };
    let mut outcome = mended.unwrap_or_else(failed);

    // Before the files change, since it quotes their lines.
    let mut text = outcome.render(&options.output.terminal());
    let base = outcome.base(&here);
    let mut printed = Ok(());
    if !options.write {
        printed = io::stdout().write_all(&outcome.diff(base)).context(|| "cannot print the diff".into());
        text.extend((base != here).then(|| format!("apply the diff in `{}`\n", base.display())));
    } else if let Err(gap) = write::replace(&outcome.files) {
        outcome = failed(gap);
        text = outcome.render(&options.output.terminal());
    }
    say(&text);
    reports.write(&report::Report::default(), || outcome.to_json(base))?;
    printed?;
    Ok(match () {
        () if !outcome.declined.is_empty() => FAULTY,
        () if !outcome.gaps.is_empty() => NO_VERDICT,
        () => CLEAN,
    })
}
