//! One module for each command, and the steps that lead from a command's work to its report and exit status.

pub mod arguments;
mod audit;
mod build;
mod check;
mod compare;
pub mod explain;
mod fix;
mod job;
mod merge;
mod rewrite;
mod scan;
mod toolchain;

use std::iter;
use std::sync::Arc;

use device::Search;
use report::{Mode, NoVerdict, Report, Verdict};

use crate::error::{Context, Result};
use crate::nvcc::wrapper::{self, rewriting};
use crate::output::accept::{self, Acceptance};
use crate::output::{Files, Output, print, say, unless_reader_left};
use crate::process::isolation::supervisor;
use crate::{CLEAN, FAULTY, NO_VERDICT};
use arguments::Command;
use job::Job;

/// Returns the exit status.
pub fn execute(command: Command) -> Result<u8> {
    match command {
        Command::Check(job) => checked(&job, Search::Hostile),
        Command::Run(job) => unchecked(&job, |report| check::perform(&job, Search::None, &Arc::default(), report)),
        Command::Explore { job, options } => checked(&job, Search::Explore(options.exploring())),
        Command::Compare(job) => unchecked(&job, |report| compare::perform(&job, report).and(Ok(CLEAN))),
        Command::Merge(options) => merged(&options),
        Command::Scan(options) => scan::perform(&options),
        Command::Fix(options) => fix::perform(&options),
        Command::Explain(options) => explain::perform(&options).and(Ok(CLEAN)),
        Command::Build(options) => build::run(&options).inspect(|summary| say(summary)).and(Ok(CLEAN)),
        Command::Nvcc(call) => wrapper::run(call),
        Command::Harden(options) => rewrite::harden::perform(&options),
        Command::Provoke(options) => rewrite::provoke::perform(&options).and(Ok(CLEAN)),
        Command::RewritingNvcc(call) => rewriting::nvcc(call),
        Command::Cicc(call) => rewriting::cicc(call, rewrite::rewrite_module),
        Command::Isolate(options) => supervisor::run(options),
        Command::Audit(options) => audit::run(&options),
        Command::Toolchain(command) => toolchain::perform(command).and(Ok(CLEAN)),
        Command::Completions { shell } => print(&arguments::completions(shell)).and(Ok(CLEAN)),
    }
}

/// Lets `work` fill the report, and gives it out. `work` returns the exit status of the program under test.
fn reported(output: &Output, mode: Mode, work: impl FnOnce(&mut Report) -> Result<u8>) -> Result<u8> {
    let files = Files::create(output)?;
    let mut report = Report::new(mode);
    let program_status = work(&mut report).unwrap_or_else(|gap| {
        report.add_gap(gap);
        NO_VERDICT
    });

    say(&output.terminal().render(&report));
    files.write(&report, || report.to_json())?;
    Ok(match (report.is_judged(), report.verdict()) {
        (true, Verdict::Clean) => CLEAN,
        (true, Verdict::Faulty) => FAULTY,
        (true, Verdict::Incomplete) => NO_VERDICT,
        (false, Verdict::Faulty) if report.halted => FAULTY,
        (false, _) if !report.gaps.is_empty() => NO_VERDICT,
        (false, _) => program_status,
    })
}

/// The same for the commands whose findings may be accepted.
fn judged(
    output: &Output,
    accepting: &accept::Options,
    work: impl FnOnce(&Arc<Acceptance>, &mut Report) -> Result<u8>,
) -> Result<u8> {
    reported(output, Mode::Check, |report| {
        let acceptance = Arc::new(accepting.read(output.repository()?)?);
        let status = work(&acceptance, report).unwrap_or_else(|gap| {
            report.add_gap(gap);
            NO_VERDICT
        });
        acceptance.finish(report, iter::empty());
        Ok(status)
    })
}

fn checked(job: &Job, search: Search) -> Result<u8> {
    judged(&job.output, &job.accepting, |acceptance, report| {
        report.command_line = Some(job.command_line.clone());
        check::perform(job, search, acceptance, report)
    })
}

fn merged(options: &merge::Options) -> Result<u8> {
    match merge::read(options) {
        Err(gap) if options.replaces_a_report() => Err(gap),
        merged => judged(&options.output, &options.accepting, |_, report| {
            *report = merged?;
            Ok(CLEAN)
        }),
    }
}

fn unchecked(job: &Job, work: impl FnOnce(&mut Report) -> Result<u8>) -> Result<u8> {
    let is_plain = job.filters.is_empty() && job.accepting.is_empty() && !job.output.is_for_ci();
    reported(&job.output, Mode::Run, |report| match is_plain {
        true => {
            report.command_line = Some(job.command_line.clone());
            work(report)
        }
        false => Err(NoVerdict::new("filters, baselines, SARIF and JUnit apply only to `check` and `explore`")),
    })
}

/// Prints the help or the complaint, and writes the reports that were asked for all the same.
pub fn refuse(usage: arguments::Usage) -> Result<u8> {
    unless_reader_left(usage.error.print()).context(|| "cannot print the usage".into())?;
    if !usage.error.use_stderr() {
        return Ok(CLEAN);
    }
    if let Some((mode, output)) = usage.report {
        let mut report = Report::new(mode);
        report.add_gap(NoVerdict::new(usage.error.to_string().trim_start_matches("error: ").trim_end()));
        Files::create(&output)?.write(&report, || report.to_json())?;
    }
    Ok(NO_VERDICT)
}
