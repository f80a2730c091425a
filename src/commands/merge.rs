//! `merge`: one report from several, such as those of a search's shards.

use std::path::PathBuf;

use clap::Args;
use report::{Mode, NoVerdict, Report};

use crate::error::{Context, Result};
use crate::input;
use crate::output::Output;

/// The options of `merge`.
#[derive(Args)]
pub struct Options {
    /// Files that `--json` wrote for `check` or `explore`
    #[arg(required = true, value_name = "REPORT")]
    reports: Vec<PathBuf>,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten, next_help_heading = "Known findings")]
    pub accepting: crate::output::accept::Options,
}

impl Options {
    /// Then a failure must leave the file alone.
    pub fn replaces_a_report(&self) -> bool {
        let result = self.output.json.as_ref().and_then(|path| path.canonicalize().ok());
        result.is_some() && self.reports.iter().any(|path| path.canonicalize().ok() == result)
    }
}

/// All are read before any is written, so the result may take the place of one.
pub fn read(options: &Options) -> Result<Report> {
    let mut merged = Report::new(Mode::Check);
    for path in &options.reports {
        let text = input::read_text(path).context(|| format!("cannot read `{}`", path.display()))?;
        let report = Report::from_json(&text)
            .map_err(|cause| NoVerdict::new(format!("`{}` is not a report: {cause}", path.display())))?;
        if report.mode != Mode::Check {
            return Err(NoVerdict::new(format!("`{}` is not from `check` or `explore`", path.display())));
        }
        merged.merge(report);
    }
    Ok(merged)
}
