//! `scan`: gathers the PTX of its targets, and reports the suspects in it.

mod database;
pub mod input;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Args;
use migrate::scan::ScanReport;
use report::{Mode, NoVerdict, Report, Severity};

use crate::error::{Context, Result};
use crate::nvcc::Compiler;
use crate::output::accept::{self, Acceptance};
use crate::output::{Files, Output, say};
use crate::{CLEAN, FAULTY, NO_VERDICT};

/// The options of `scan`.
#[derive(Args)]
pub struct Options {
    /// Source files with any of nvcc's flags, folders of them, a compile_commands.json, .ptx files, or built files
    #[arg(value_name = "TARGET")]
    pub words: Vec<OsString>,
    /// Mark each suspect as confirmed, cleared or never reached by this report of `check --json`
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    compiler: Compiler,
    #[command(flatten, next_help_heading = "Known findings")]
    accepting: accept::Options,
}

pub fn perform(options: &Options) -> Result<u8> {
    // Read first, since the new report may take its place.
    let run = options.report.as_deref().map(read_report).transpose();
    let files = Files::create(&options.output)?;
    let scan = options
        .accepting
        .read(options.output.repository()?)
        .and_then(|acceptance| Ok(sifted(scan(options, run?)?, &acceptance.for_scan())));
    let scan = scan.unwrap_or_else(|gap| ScanReport::new(&[], vec![gap]));
    say(&scan.render(&options.output.terminal()));
    files.write(&scan.report(), || scan.to_json())?;
    Ok(match () {
        () if scan.count(Severity::Error) > 0 => FAULTY,
        () if !scan.gaps.is_empty() => NO_VERDICT,
        () => CLEAN,
    })
}

fn scan(options: &Options, run: Option<Report>) -> Result<ScanReport> {
    let inputs = input::classify(&options.words, &options.compiler)?;
    let results = input::scan_all(inputs, migrate::scan::module)?;
    let mut scan = ScanReport::new(&results.kernels, results.gaps);
    if results.kernels.is_empty() && scan.gaps.is_empty() {
        scan.gaps.push(
            NoVerdict::new("there is no kernel to scan")
                .with_help("a template is compiled only where it is instantiated"),
        );
    }
    scan.not_analysed.extend(results.without_ptx);
    run.iter().for_each(|run| scan.mark(run));
    Ok(scan)
}

fn sifted(mut scan: ScanReport, acceptance: &Acceptance) -> ScanReport {
    scan.groups.iter_mut().for_each(|group| acceptance.quote(&mut group.finding));
    let findings = scan.groups.iter().map(|group| group.finding.clone()).collect();
    let mut report = Report { findings, gaps: scan.gaps, ..Report::new(Mode::Run) };
    acceptance.finish(&mut report, scan.kernels.keys().cloned());
    let Report { suppressions, gaps, .. } = report;
    scan.groups.retain(|group| suppressions.findings.iter().all(|suppressed| suppressed.finding != group.finding));
    ScanReport { suppressions, gaps, ..scan }
}

pub fn read_report(path: &Path) -> Result<Report> {
    let text = crate::input::read_text(path).context(|| format!("cannot read `{}`", path.display()))?;
    let report = Report::from_json(&text).context(|| format!("`{}` is not a report of `check`", path.display()))?;
    match report.mode {
        Mode::Check => Ok(report),
        _ => Err(NoVerdict::new(format!("`{}` is the report of a run with no checks", path.display()))
            .with_help("make it with `warpcheck check --json FILE`")),
    }
}
