//! `scan`: gathers the PTX of its targets, and reports the suspects in it.

mod commands;
pub mod input;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Args;
use migrate::scan::Survey;
use report::{Gap, Report, Severity};

use crate::arguments::{Compiler, Output};
use crate::error::{Context, Result};
use crate::output::Files;
use crate::{CLEAN, FAULTY, NO_VERDICT, say};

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
}

pub fn perform(options: &Options) -> Result<u8> {
    // Read first, since the new report may take its place.
    let run = options.report.as_deref().map(read_report).transpose();
    let files = Files::create(&options.output)?;
    let survey = run.and_then(|run| survey(options, run)).unwrap_or_else(|gap| Survey::new(&[], vec![gap]));
    say(&survey.render(&options.output.terminal()));
    files.write(&survey.report(), || survey.to_json())?;
    Ok(match () {
        () if survey.count(Severity::Error) > 0 => FAULTY,
        () if !survey.gaps.is_empty() => NO_VERDICT,
        () => CLEAN,
    })
}

fn survey(options: &Options, run: Option<Report>) -> Result<Survey> {
    let inputs = input::classify(&options.words, options.compiler.arch.as_ref(), options.compiler.install_toolchain)?;
    let harvest = input::scan_all(inputs)?;
    let mut survey = Survey::new(&harvest.kernels, harvest.gaps);
    if harvest.kernels.is_empty() && survey.gaps.is_empty() {
        survey.gaps.push(
            Gap::new("there is no kernel to scan").with_help("a template is compiled only where it is instantiated"),
        );
    }
    survey.not_analysed.extend(harvest.without_ptx);
    run.iter().for_each(|run| survey.mark(run));
    Ok(survey)
}

fn read_report(path: &Path) -> Result<Report> {
    let text = crate::input::read_text(path).context(|| format!("cannot read `{}`", path.display()))?;
    let report = Report::from_json(&text).context(|| format!("`{}` is not a report of `check`", path.display()))?;
    match report.mode {
        report::Mode::Check => Ok(report),
        _ => Err(Gap::new(format!("`{}` is the report of a run with no checks", path.display()))
            .with_help("make it with `warpcheck check --json FILE`")),
    }
}
