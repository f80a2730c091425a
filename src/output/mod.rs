//! Where every command's report goes: the terminal, and a file for each format that was asked for.

pub mod accept;
pub mod progress;
pub mod replace;

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use report::{Report, Repository, Terminal};

use crate::error::{Context, Result};
use replace::Replaceable;

pub const CONFIGURATION: &str = "warpcheck.toml";

/// The options that say where a report goes.
#[derive(Args, Default)]
pub struct Output {
    /// Also write the report to FILE, as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// For `fix`, which runs `check`: the details of the report's findings, which are no part of its schema
    #[arg(long, value_name = "FILE", hide = true)]
    pub details: Option<PathBuf>,
    /// Also write a page to FILE that shows the source and the lanes, step by step
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Also write the findings to FILE as SARIF 2.1.0, for code scanning
    #[arg(long, value_name = "FILE")]
    pub sarif: Option<PathBuf>,
    /// Also write them to FILE as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Paths in those and in baselines start here [default: the root of the Git checkout, or the current folder]
    #[arg(long, value_name = "FOLDER")]
    pub source_root: Option<PathBuf>,
    /// Show at most N findings; 0 shows all
    #[arg(long, value_name = "N", default_value_t = 100)]
    pub print_limit: usize,
}

/// A report's files. They are tried before the work, so that a bad path costs no run.
pub struct Files<'a> {
    json: Destination<'a>,
    details: Destination<'a>,
    html: Destination<'a>,
    sarif: Destination<'a>,
    junit: Destination<'a>,
    repository: Repository,
    started: Instant,
}

impl Files<'_> {
    pub fn create(output: &Output) -> Result<Files<'_>> {
        Ok(Files {
            json: Destination::create(output.json.as_deref())?,
            details: Destination::create(output.details.as_deref())?,
            html: Destination::create(output.html.as_deref())?,
            sarif: Destination::create(output.sarif.as_deref())?,
            junit: Destination::create(output.junit.as_deref())?,
            repository: output.repository()?,
            started: Instant::now(),
        })
    }

    /// Each command has JSON of its own.
    pub fn write(self, report: &Report, json: impl FnOnce() -> String) -> Result<()> {
        self.json.write(json)?;
        self.details.write(|| report.details_to_json())?;
        self.sarif.write(|| report.to_sarif(&self.repository, crate::commands::explain::rule))?;
        self.junit.write(|| report.to_junit(&self.repository, self.started.elapsed()))?;
        self.html.write(|| report.to_html(&terminal().folder))
    }
}

/// A file, if an option asks for it.
pub struct Destination<'a>(Option<(&'a Path, Replaceable)>);

impl Destination<'_> {
    pub fn create(path: Option<&Path>) -> Result<Destination<'_>> {
        let create = |path| Replaceable::open(path).context(|| cannot_write(path)).map(|file| (path, file));
        path.map(create).transpose().map(Destination)
    }

    pub fn write(self, text: impl FnOnce() -> String) -> Result<()> {
        self.0.map_or(Ok(()), |(path, file)| file.write(text().as_bytes()).context(|| cannot_write(path)))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the report to `{}`", path.display())
}

impl Output {
    /// The files that a refused command line names.
    pub fn salvaged(options: &[OsString]) -> Output {
        let path = |flag: &str| {
            let apart = options.windows(2).find(|pair| pair[0] == flag).and_then(|pair| pair[1].to_str());
            let joined = || options.iter().find_map(|word| word.to_str()?.strip_prefix(flag)?.strip_prefix('='));
            apart.filter(|path| !path.starts_with('-')).or_else(joined).map(PathBuf::from)
        };
        let [json, html, sarif, junit] = ["--json", "--html", "--sarif", "--junit"].map(path);
        Output { json, html, sarif, junit, ..Output::default() }
    }

    /// Whether a format is asked for that holds only findings.
    pub fn is_for_ci(&self) -> bool {
        self.sarif.is_some() || self.junit.is_some()
    }

    pub fn repository(&self) -> Result<Repository> {
        let here = terminal().folder;
        let holding = |name| here.ancestors().find(|folder| folder.join(name).exists());
        let root = match &self.source_root {
            Some(root) => root.canonicalize().context(|| format!("cannot find the folder `{}`", root.display()))?,
            None => holding(".git").or_else(|| holding(CONFIGURATION)).unwrap_or(&here).into(),
        };
        Ok(Repository { root, here })
    }

    pub fn terminal(&self) -> Terminal {
        Terminal { print_limit: if self.print_limit == 0 { usize::MAX } else { self.print_limit }, ..terminal() }
    }
}

pub fn terminal() -> Terminal {
    let colour = io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    Terminal { colour, folder: env::current_dir().unwrap_or_default(), print_limit: usize::MAX }
}

/// Writes to standard output.
pub fn print(bytes: &[u8]) -> Result<()> {
    unless_reader_left(io::stdout().write_all(bytes)).context(|| "cannot write to standard output".into())
}

/// A reader that leaves early, as `head` does, has all that it wants.
pub fn unless_reader_left(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// Unlike `eprint!`, this does not panic on a closed pipe: the exit status and the files still matter then.
pub fn say(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
