//! The `warpcheck` executable: from a command line to a report and an exit status.

mod arguments;
mod audit;
mod build;
mod cache;
mod check;
mod compare;
mod compile;
mod error;
mod fix;
mod interrupt;
mod kernel;
mod merge;
mod options;
mod program;
mod scan;
mod stubs;
mod subject;
mod target;
mod toolchain;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use device::Search;
use report::{Mode, Report, Terminal, Verdict};

use arguments::{Command, Job, Output, ToolchainCommand};
use error::{Context, Result};

const CLEAN: u8 = 0;
const FAULTY: u8 = 1;
const NO_VERDICT: u8 = 2;

fn main() -> ExitCode {
    let status = match arguments::parse(env::args_os()) {
        Ok(Command::Check(job)) => perform(Mode::Check, &job, Search::Hostile),
        Ok(Command::Run(job)) => perform(Mode::Run, &job, Search::None),
        Ok(Command::Explore { job, options }) => perform(Mode::Check, &job, Search::Explore(options.exploring())),
        Ok(Command::Compare(job)) => {
            reported(&job.output, Report::new(Mode::Run), |report| compare::perform(&job, report).and(Ok(CLEAN)))
        }
        Ok(Command::Merge(options)) => {
            merge::read(&options).and_then(|report| reported(&options.output, report, |_| Ok(CLEAN)))
        }
        Ok(Command::Scan(options)) => scan::perform(&options),
        Ok(Command::Fix(options)) => fix::perform(&options),
        Ok(Command::Build(options)) => build::run(&options).inspect(|summary| say(summary)).and(Ok(CLEAN)),
        Ok(Command::Nvcc(call)) => build::wrapper::run(call),
        Ok(Command::Audit(options)) => audit::run(&options),
        Ok(Command::Toolchain(command)) => manage_toolchain(command),
        Err(usage) => refuse(usage),
    };
    ExitCode::from(status.unwrap_or_else(|gap| {
        say(&(terminal().gap(&gap) + "\n"));
        NO_VERDICT
    }))
}

/// Lets `work` fill the report, and gives it out. `work` returns the exit status of the program under test.
fn reported(output: &Output, mut report: Report, work: impl FnOnce(&mut Report) -> Result<u8>) -> Result<u8> {
    // Made first, so that a bad path costs no run, and an older report is never taken for this one.
    let json =
        output.json.as_deref().map(|path| File::create(path).context(|| cannot_write(path)).map(|file| (path, file)));
    let json = json.transpose()?;

    let program_status = work(&mut report).unwrap_or_else(|gap| {
        report.add_gap(gap);
        NO_VERDICT
    });

    let print_limit = if output.print_limit == 0 { usize::MAX } else { output.print_limit };
    say(&Terminal { print_limit, ..terminal() }.render(&report));
    if let Some((path, mut file)) = json {
        file.write_all(report.to_json().as_bytes()).context(|| cannot_write(path))?;
    }
    Ok(match (report.is_judged(), report.verdict()) {
        (true, Verdict::Clean) => CLEAN,
        (true, Verdict::Faulty) => FAULTY,
        (true, Verdict::Incomplete) => NO_VERDICT,
        (false, Verdict::Faulty) if report.halted => FAULTY,
        (false, _) if !report.gaps.is_empty() => NO_VERDICT,
        (false, _) => program_status,
    })
}

fn perform(mode: Mode, job: &Job, search: Search) -> Result<u8> {
    reported(&job.output, Report::new(mode), |report| check::perform(job, search, report))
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
