//! The `warpcheck` executable: from a command line to a report and an exit status.

mod arguments;
mod build;
mod cache;
mod compile;
mod error;
mod interrupt;
mod kernel;
mod program;
mod stubs;
mod target;
mod toolchain;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use report::{Mode, Report, Terminal, Verdict};

use arguments::{Command, Job, ToolchainCommand};
use error::{Context, Result};
use target::Target;

const CLEAN: u8 = 0;
const FAULTY: u8 = 1;
const NO_VERDICT: u8 = 2;

fn main() -> ExitCode {
    let status = match arguments::parse(env::args_os()) {
        Ok(Command::Check(job)) => perform(Mode::Check, &job),
        Ok(Command::Run(job)) => perform(Mode::Run, &job),
        Ok(Command::Build(options)) => build::run(&options).inspect(|summary| say(summary)).and(Ok(CLEAN)),
        Ok(Command::Nvcc(call)) => build::wrapper::run(call),
        Ok(Command::Toolchain(command)) => manage_toolchain(command),
        Err(usage) => refuse(usage),
    };
    ExitCode::from(status.unwrap_or_else(|gap| {
        say(&(terminal().gap(&gap) + "\n"));
        NO_VERDICT
    }))
}

fn perform(mode: Mode, job: &Job) -> Result<u8> {
    // Made first, so that a bad path costs no run, and an older report is never taken for this one.
    let json =
        job.json.as_deref().map(|path| File::create(path).context(|| cannot_write(path)).map(|file| (path, file)));
    let json = json.transpose()?;

    let mut report = Report::new(mode);
    let program_status = execute(job, &mut report).unwrap_or_else(|gap| {
        report.add_gap(gap);
        NO_VERDICT
    });

    let print_limit = if job.print_limit == 0 { usize::MAX } else { job.print_limit };
    say(&Terminal { print_limit, ..terminal() }.render(&report));
    if let Some((path, mut file)) = json {
        file.write_all(report.to_json().as_bytes()).context(|| cannot_write(path))?;
    }
    Ok(match (mode, report.verdict()) {
        (Mode::Check, Verdict::Clean) => CLEAN,
        (Mode::Check, Verdict::Faulty) => FAULTY,
        (Mode::Check, Verdict::Incomplete) => NO_VERDICT,
        (Mode::Run, Verdict::Faulty) if report.halted => FAULTY,
        (Mode::Run, _) if !report.gaps.is_empty() => NO_VERDICT,
        (Mode::Run, _) => program_status,
    })
}

/// Returns the exit status of the program under test.
fn execute(job: &Job, report: &mut Report) -> Result<u8> {
    match Target::of(job)? {
        Target::Sources(request) => program::run(compile::build(&request)?.as_os_str(), &job.program_arguments, report),
        Target::Command { program, arguments } => program::run(program, arguments, report),
        Target::Ptx(path) => kernel::run(path, &job.kernel, report).map(|()| 0),
    }
}

fn manage_toolchain(command: ToolchainCommand) -> Result<u8> {
    match command {
        ToolchainCommand::Install => match toolchain::pinned()? {
            Some(nvcc) => say(&format!("The toolchain is already installed: {}\n", nvcc.display())),
            None => drop(toolchain::install()?),
        },
        ToolchainCommand::Path => {
            let nvcc = toolchain::find(false)?;
            let folder = nvcc.parent().unwrap_or(&nvcc);
            writeln!(io::stdout(), "{}", folder.display()).context(|| "cannot print the path".into())?;
        }
    }
    Ok(CLEAN)
}

fn refuse(usage: arguments::Usage) -> Result<u8> {
    usage.error.print().context(|| "cannot print the usage".into())?;
    if !usage.error.use_stderr() {
        return Ok(CLEAN);
    }
    if let Some((mode, path)) = usage.json {
        let mut report = Report::new(mode);
        report.add_gap(report::Gap::new(usage.error.to_string().trim_start_matches("error: ").trim_end()));
        fs::write(&path, report.to_json()).context(|| cannot_write(&path))?;
    }
    Ok(NO_VERDICT)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the report to `{}`", path.display())
}

fn terminal() -> Terminal {
    let colour = io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    Terminal { colour, folder: env::current_dir().unwrap_or_default(), print_limit: usize::MAX }
}

/// Unlike `eprint!`, this does not panic on a closed pipe: the exit status and the JSON still matter then.
fn say(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
