//! Runs a command with the stand-in in place of the CUDA runtime, and gathers what its processes report.

mod absent;
mod events;
pub mod executable;
mod stand_in;
mod streams;

use std::ffi::OsString;
use std::fmt::{self, Display, Formatter};
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use device::Settings;
use regex_lite::Regex;
use report::{EVENTS_VARIABLE, Event, NoVerdict, Report, SETTINGS_VARIABLE};
use signal_hook::consts::SIGPIPE;
use signal_hook::low_level::signal_name;

use crate::cache;
use crate::error::{Context, Result};
use crate::process::interrupt::{self, join};
use crate::process::{self};
use events::Listener;
use streams::Input;

/// Wrong results can send host code into an endless loop, so a later run gets this much time, and so many first runs'.
const PATIENCE: (Duration, u32) = (Duration::from_secs(30), 50);

/// Sees each event as it happens.
pub type Announcer = Arc<dyn Fn(&Event) + Send + Sync>;

/// A command to run under the stand-in.
pub struct Program {
    path: PathBuf,
    arguments: Vec<OsString>,
    fail_regex: Option<Regex>,
    keeps_input: bool,
    /// Once it has run: what it read, and how long it took.
    first_run: Option<(Input, Duration)>,
}

/// How a run of the program ended.
#[derive(Default)]
pub struct Ending {
    status: ExitStatus,
    /// A line of output that says it failed.
    complaint: Option<String>,
}

impl Program {
    pub fn new(
        name: OsString,
        arguments: &[OsString],
        fail_regex: Option<Regex>,
        keeps_input: bool,
    ) -> Result<Program> {
        let path = executable::locate(&name)?;
        executable::vet(&path)?;
        Ok(Program { path, arguments: arguments.into(), fail_regex, keeps_input, first_run: None })
    }

    /// Gives it nothing to read, and as long as it takes.
    pub fn without_input(self) -> Program {
        Program { first_run: Some((Input::Unkept, Duration::from_secs(86_400))), ..self }
    }

    /// Its output is hidden if the settings are quiet.
    pub fn run(&mut self, settings: &Settings, announce: Announcer, report: &mut Report) -> Result<Ending> {
        interrupt::check()?;
        let scratch = cache::scratch()?;
        let socket = scratch.path().join("events");
        let (input, stdin) = match &self.first_run {
            Some((input, _)) => input.again().map(|stdin| (Input::Unkept, stdin)),
            None if self.keeps_input => Input::keep(),
            None => Ok((Input::Unkept, Stdio::inherit())),
        }
        .context(|| "cannot keep the program's input for another run".into())?;
        let output = || match (&self.fail_regex, settings.quiet) {
            (Some(_), _) => Stdio::piped(),
            (None, true) => Stdio::null(),
            (None, false) => Stdio::inherit(),
        };
        let mut command = Command::new(&self.path);
        command.args(&self.arguments).stdin(stdin).stdout(output()).stderr(output());
        command.env("LD_PRELOAD", stand_in::preload_list(&self.path, scratch.path())?).env(EVENTS_VARIABLE, &socket);
        // What kernels print is hidden with the rest, and may be what says that the program failed.
        let theirs = Settings { quiet: false, ..settings.clone() };
        command.env(SETTINGS_VARIABLE, serde_json::to_string(&theirs).expect("settings are plain data"));

        let listener =
            Listener::bind(&socket, announce).context(|| "cannot listen for the program's reports".into())?;
        let start = Instant::now();
        let patience = self.first_run.as_ref().map(|(_, time)| PATIENCE.0 + PATIENCE.1 * *time);
        let ending = self.attend(command, patience, settings.quiet, report);
        listener.finish()?.into_iter().for_each(|transcript| report.add_transcript(transcript));
        if patience.is_some_and(|patience| start.elapsed() >= patience) {
            report.add_gap(NoVerdict::new("the program ran for far longer than at first, and was stopped"));
        }
        self.first_run.get_or_insert((input, start.elapsed()));
        ending
    }

    fn attend(
        &self,
        mut command: Command,
        patience: Option<Duration>,
        is_hidden: bool,
        report: &mut Report,
    ) -> Result<Ending> {
        let mut child = command.spawn().context(|| format!("cannot start `{}`", self.path.display()))?;
        drop(command);
        let shown = |stream: Box<dyn Write + Send>| if is_hidden { Box::new(io::sink()) } else { stream };
        let mut searches = Vec::new();
        if let (Some(regex), Some(stdout), Some(stderr)) = (&self.fail_regex, child.stdout.take(), child.stderr.take())
        {
            searches.push(streams::search(stdout, shown(Box::new(io::stdout())), regex.clone()));
            searches.push(streams::search(stderr, shown(Box::new(io::stderr())), regex.clone()));
        }
        let status = process::wait_for_program(&child, patience);
        if process::end_all() {
            report.also_left_out.insert("what was left to do in processes that outlived the command".into());
        }
        let status = status?;
        let complaints: Vec<Option<String>> = searches.into_iter().map(join).collect::<Result<_>>()?;
        Ok(Ending { status, complaint: complaints.into_iter().flatten().next() })
    }
}

impl Ending {
    pub fn has_failed(&self) -> bool {
        !self.status.success() || self.complaint.is_some()
    }

    /// Whether a signal ended it, so that it never came to a verdict of its own.
    pub fn has_crashed(&self) -> bool {
        self.status.signal().is_some()
    }

    /// Whether whoever read its output went away, as `head` does. That is no failure of its own.
    pub fn lost_its_reader(&self) -> bool {
        i32::from(self.code()) == 128 + SIGPIPE && streams::is_output_closed()
    }

    /// The exit status, as a shell would give it.
    pub fn code(&self) -> u8 {
        self.status.code().or(self.status.signal().map(|signal| 128 + signal)).unwrap_or_default() as u8
    }
}

impl Display for Ending {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match (self.status.signal(), &self.complaint) {
            (Some(signal), _) => write!(out, "was killed by {}", signal_name(signal).unwrap_or("a signal")),
            (None, Some(line)) if self.status.success() => write!(out, "printed `{line}`"),
            (None, _) => write!(out, "exited with status {}", self.code()),
        }
    }
}
