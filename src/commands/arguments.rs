//! The command line. Our own options go to clap; the words between them are the target and nvcc's flags.

use std::ffi::OsString;

use clap::{CommandFactory, Parser};
use report::Mode;

use super::job::{Job, options, replay};
use super::{audit, build, explain, fix, merge, rewrite, scan, toolchain};
use crate::nvcc::wrapper;
use crate::output::Output;
use crate::process::isolation::supervisor;

const EXAMPLES: &str = "\
Examples:
  warpcheck check reduce.cu                      build a program with nvcc, and check it
  warpcheck check a.cu b.cpp -Iinc -DN=4 -- 100  with nvcc's flags, and arguments for the program
  warpcheck check ./tests                        an executable, best built with `-lineinfo`
  warpcheck build -- make                        run your own build so that it can be checked
  warpcheck check -- ctest -R reduce             any command; all its processes go into one report
  warpcheck check -- python train_step.py        Triton, Numba, CuPy, PyCUDA or PyTorch
  warpcheck compare reduce.cu                    run it as every generation of GPUs would
  warpcheck check k.ptx --block 32 --arg 'i32[32]' --print-buffers

Exit status of `check`: 0 clean, 1 faulty, 2 no verdict.
`run` exits as the program does, or with 1 if a fault stops it, or with 2 if warpcheck cannot go on.";

/// A command, with its options.
#[derive(Parser)]
#[command(version, about, long_about = None, after_help = EXAMPLES)]
pub enum Command {
    /// Run with every check on, and give a verdict
    #[command(after_help = EXAMPLES, override_usage = "warpcheck check [OPTIONS] [TARGET]... [-- ARGS...]")]
    Check(Job),
    /// Only run; the exit status is the program's
    #[command(after_help = EXAMPLES, override_usage = "warpcheck run [OPTIONS] [TARGET]... [-- ARGS...]")]
    Run(Job),
    /// Run under every model; show what differs, and where it first does
    #[command(override_usage = "warpcheck compare [OPTIONS] [TARGET]... [-- ARGS...]")]
    Compare(Job),
    /// Check, and search schedules in depth; for a small launch, all of them
    #[command(override_usage = "warpcheck explore [OPTIONS] [TARGET]... [-- ARGS...]")]
    Explore {
        #[command(flatten, next_help_heading = "Search")]
        options: options::Exploration,
        #[command(flatten, next_help_heading = "Options")]
        job: Job,
    },
    /// Find reliance on lockstep without running anything
    #[command(override_usage = "warpcheck scan [OPTIONS] TARGET...")]
    Scan(scan::Options),
    /// Print a verified patch for what `check` and `scan` find
    #[command(override_usage = "warpcheck fix [OPTIONS] FILE.cu... [-- ARGS...]\n       \
        warpcheck fix [OPTIONS] --build COMMAND [-- TESTS...]")]
    Fix(fix::Options),
    /// Give the rule behind a kind of finding, a small example and its repair
    Explain(explain::Options),
    /// Make one report of several
    Merge(merge::Options),
    /// Run a Make, CMake or autoconf build so that its output can be checked
    #[command(override_usage = "warpcheck build [OPTIONS] -- COMMAND...")]
    Build(build::Options),
    /// What such a build runs as nvcc
    #[command(hide = true)]
    Nvcc(wrapper::Call),
    /// Build for a real GPU with lockstep written into the PTX, and no change to the source
    #[command(override_usage = "warpcheck harden [OPTIONS] -- COMMAND...\n       \
        warpcheck harden [OPTIONS] IN.ptx -o OUT.ptx")]
    Harden(rewrite::harden::Options),
    /// Build with the delays that make a report's faults show on a real GPU
    #[command(override_usage = "warpcheck provoke [OPTIONS] REPORT -- COMMAND...")]
    Provoke(rewrite::provoke::Options),
    /// What those two builds run as nvcc
    #[command(hide = true)]
    RewritingNvcc(wrapper::Call),
    /// What that nvcc runs as cicc
    #[command(hide = true)]
    Cicc(wrapper::Call),
    /// What a hidden run is started under
    #[command(hide = true)]
    Isolate(supervisor::Options),
    /// Say which code in a binary each GPU will load, and how it will be scheduled
    Audit(audit::Options),
    /// Install or find the CUDA compiler
    #[command(subcommand)]
    Toolchain(toolchain::Action),
    /// Print a script that makes a shell complete commands and options
    Completions { shell: clap_complete::Shell },
}

/// A command line that was refused, or that asked for help.
pub struct Usage {
    pub error: clap::Error,
    /// The report that it asked for all the same.
    pub report: Option<(Mode, Box<Output>)>,
}

pub fn parse(mut line: impl Iterator<Item = OsString>) -> Result<Command, Usage> {
    let mut ours: Vec<OsString> = line.by_ref().take(2).collect();
    let mode = match ours.get(1).and_then(|verb| verb.to_str()) {
        Some("check" | "explore" | "scan" | "fix") => Mode::Check,
        Some("run" | "compare") => Mode::Run,
        _ => {
            return Command::try_parse_from(ours.into_iter().chain(line))
                .map_err(|error| Usage { error, report: None });
        }
    };

    let definition = Command::command();
    let options = definition.find_subcommand(&ours[1]).expect("it is a command");
    let mut words = Vec::new();
    let mut before_program = line.by_ref().take_while(|word| word != "--");
    while let Some(word) = before_program.next() {
        let text = word.to_string_lossy().into_owned();
        let name = text.split('=').next().and_then(|flag| flag.strip_prefix("--"));
        match options.get_arguments().find(|option| name.is_some() && option.get_long() == name) {
            Some(option) => {
                let value_follows = option.get_action().takes_values() && !text.contains('=');
                ours.push(word);
                ours.extend(value_follows.then(|| before_program.next()).flatten());
            }
            None if text == "--help" || text == "-h" => ours.push(word),
            None => words.push(word),
        }
    }

    let mut command = Command::try_parse_from(ours.iter().chain([&"--".into()]).chain(&words))
        .map_err(|error| Usage { error, report: Some((mode, Output::salvaged(&ours).into())) })?;
    if let Command::Check(job) | Command::Run(job) | Command::Compare(job) | Command::Explore { job, .. } = &mut command
    {
        job.program_arguments = line.collect();
        job.command_line = replay::command_line(&definition, &ours[2..], job);
        job.compiler.is_for_w1_token = job.schedule.replays_w1_token() && job.compiler.gpu.is_none();
    } else if let Command::Fix(options) = &mut command {
        options.program_arguments = line.collect();
    } else if let Command::Scan(options) = &mut command {
        options.words.extend(line);
    }
    Ok(command)
}

pub fn completions(shell: clap_complete::Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "warpcheck", &mut script);
    script
}
