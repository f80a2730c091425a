//! `scan`: gathers the PTX of its targets, and reports the suspects in it.

mod commands;
pub mod input;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use migrate::scan::Survey;
use report::{Gap, Report, Severity, Terminal};

use crate::arguments::Output;
use crate::compile::Architecture;
use crate::error::{Context, Result};
use crate::{CLEAN, FAULTY, NO_VERDICT, cannot_write, say, terminal};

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
    /// The architecture to compile for [default: compute_75, or compute_60 if maskless shuffles need it]
    #[arg(long)]
    arch: Option<Architecture>,
    /// If nvcc is missing, first do what `warpcheck toolchain install` does
    #[arg(long)]
    install_toolchain: bool,
}

pub fn perform(options: &Options) -> Result<u8> {
    // Read first, since the new report may take its place.
    let run = options.report.as_deref().map(read_report).transpose();
    let json = Json::create(&options.output)?;
    let survey = run.and_then(|run| survey(options, run)).unwrap_or_else(|gap| Survey::new(&[], vec![gap]));
    say(&survey.render(&terminal_for(&options.output)));
    json.write(&survey.to_json())?;
    Ok(match () {
        () if survey.count(Severity::Error) > 0 => FAULTY,
        () if !survey.gaps.is_empty() => NO_VERDICT,
        () => CLEAN,
    })
}

fn survey(options: &Options, run: Option<Report>) -> Result<Survey> {
    let inputs = input::classify(&options.words, options.arch.as_ref(), options.install_toolchain)?;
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
    let text = fs::read_to_string(path).context(|| format!("cannot read `{}`", path.display()))?;
    let report = Report::from_json(&text).context(|| format!("`{}` is not a report of `check`", path.display()))?;
    match report.mode {
        report::Mode::Check => Ok(report),
        _ => Err(Gap::new(format!("`{}` is the report of a run with no checks", path.display()))
            .with_help("make it with `warpcheck check --json FILE`")),
    }
}

pub fn terminal_for(output: &Output) -> Terminal {
    Terminal { print_limit: if output.print_limit == 0 { usize::MAX } else { output.print_limit }, ..terminal() }
}

/// Where `--json` goes. It is made before the work, so that an older report is never taken for this one.
pub struct Json<'a>(Option<(&'a Path, File)>);

impl Json<'_> {
    pub fn create(output: &Output) -> Result<Json<'_>> {
        let create = |path| File::create(path).context(|| cannot_write(path)).map(|file| (path, file));
        output.json.as_deref().map(create).transpose().map(Json)
    }

    pub fn write(self, text: &str) -> Result<()> {
        self.0.map_or(Ok(()), |(path, mut file)| file.write_all(text.as_bytes()).context(|| cannot_write(path)))
    }
}
