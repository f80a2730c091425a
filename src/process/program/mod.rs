//! Runs a command with the stand-in in place of the CUDA runtime, and gathers what its processes report.

mod absent;
mod ending;
mod events;
pub mod executable;
pub mod python;
mod review;
mod stand_in;
mod stdin;
mod stdout;
mod words;

use std::ffi::{OsStr, OsString};
use std::io::Seek;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use device::Settings;
use regex_lite::Regex;
use report::{EVENTS_VARIABLE, Event, Finding, Invocation, Mode, NoVerdict, Report, SETTINGS_VARIABLE, Severity};
use tempfile::TempDir;

use super::isolation::{self, Sandbox};
use super::{end_all, interrupt, wait_for_program};
use crate::cache;
use crate::error::{Context, Result};
pub use ending::Ending;
use events::{Account, Listener};
use review::Wanted;
use stdin::{Input, Keeper};
use stdout::Readers;

/// Wrong results can send host code into an endless loop, so a later run gets this much time, and so many first runs'.
const PATIENCE: (Duration, u32) = (Duration::from_secs(10), 50);

/// Sees each event as it happens.
pub type Announcer = Arc<dyn Fn(&Event) + Send + Sync>;

/// A command to run under the stand-in.
pub struct Program {
    path: PathBuf,
    arguments: Vec<OsString>,
    fail_regex: Option<Regex>,
    keeps_input: bool,
    pub isolates: Isolates,
    /// Which findings fail a test, for a process that asks.
    pub wanted: Wanted,
    pub first_run: Option<FirstRun>,
    /// It lasts for all runs, since the environment of the first one's processes names it.
    scratch: TempDir,
    /// The variables that lead the loader to our libraries, and Python to our package.
    pub loader: Vec<(&'static str, OsString)>,
}

/// Which runs are isolated, where that can be had.
#[derive(Clone, Copy, PartialEq)]
pub enum Isolates {
    Nothing,
    HiddenRuns,
    AllRuns,
}

/// What later runs need to know of the first.
pub struct FirstRun {
    input: Input,
    pub started: SystemTime,
    pub time: Duration,
    /// Those that found something which a schedule shows.
    pub processes: Vec<Process>,
}

/// One process of the first run.
pub struct Process {
    /// `None` if it is the command itself, or did not say.
    pub invocation: Option<Invocation>,
    /// From its first CUDA call to its end.
    pub time: Duration,
    /// Those that have a witness.
    pub findings: Vec<Finding>,
}

/// What to run, and for how long.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    /// By default, the whole command.
    pub process: Option<&'a Invocation>,
    /// An isolated run does not see the files that were made after this.
    pub as_of: Option<SystemTime>,
    pub limit: Option<Duration>,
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
        let scratch = cache::scratch()?;
        let library_path = stand_in::library_path(scratch.path())?;
        let preloaded = stand_in::preload_list(&path, scratch.path(), &library_path)?;
        let mut loader = vec![("LD_PRELOAD", preloaded), ("LD_LIBRARY_PATH", library_path)];
        loader.extend(python::variables(scratch.path())?);
        let arguments = arguments.into();
        Ok(Program {
            path,
            arguments,
            fail_regex,
            keeps_input,
            isolates: Isolates::HiddenRuns,
            wanted: Arc::new(|_| false),
            first_run: None,
            scratch,
            loader,
        })
    }

    /// Has the loader, and so the linker, look in `folder` after all others.
    pub fn with_libraries_in(mut self, folder: &Path) -> Program {
        for (_, path) in self.loader.iter_mut().filter(|(name, _)| *name == "LD_LIBRARY_PATH") {
            path.extend([":".as_ref(), folder.as_os_str()]);
        }
        self
    }

    /// Gives it nothing to read, and as long as it takes.
    pub fn without_input(self) -> Program {
        let time = Duration::from_secs(86_400);
        let first_run = FirstRun { input: Input::Unkept, started: SystemTime::now(), time, processes: Vec::new() };
        Program { first_run: Some(first_run), ..self }
    }

    /// Runs the whole command. If the settings are quiet the run is hidden: it shows no output, and is isolated.
    pub fn run(&mut self, settings: &Settings, announce: Announcer, report: &mut Report) -> Result<Ending> {
        if let Some(FirstRun { time, .. }) = self.first_run {
            let scope = Scope { limit: Some(PATIENCE.0 + PATIENCE.1 * time), ..Scope::default() };
            return self.run_again(scope, settings, announce, report);
        }
        let (keeper, stdin) = match self.keeps_input {
            true => Keeper::start().context(cannot_keep_input)?,
            false => (Keeper::Known(Input::Unkept), Stdio::inherit()),
        };
        let started = SystemTime::now();
        let start = Instant::now();
        let (ending, processes) = self.execute(Scope::default(), stdin, settings, announce, report)?;
        self.first_run = Some(FirstRun { input: keeper.finish(), started, time: start.elapsed(), processes });
        Ok(ending)
    }

    /// A run after the first, with the same input. The report has a gap if that or the time limit could not be kept.
    pub fn run_again(
        &self,
        scope: Scope,
        settings: &Settings,
        announce: Announcer,
        report: &mut Report,
    ) -> Result<Ending> {
        let mut bait = None;
        let stdin = match (scope.process.map(|process| &process.input), &self.first_run) {
            (Some(Some((path, offset))), _) => stdin::open_at(path.as_ref(), *offset).map(Stdio::from),
            (Some(None), _) => stdin::bait().and_then(|file| bait.insert(file).try_clone()).map(Stdio::from),
            (None, first_run) => first_run.as_ref().map_or(&Input::Unkept, |run| &run.input).again(),
        };
        let stdin = match stdin.context(cannot_keep_input) {
            Ok(stdin) => stdin,
            Err(gap) => {
                report.add_gap(gap);
                return Ok(Ending::default());
            }
        };
        let start = Instant::now();
        let (ending, _) = self.execute(scope, stdin, settings, announce, report)?;
        if scope.limit.is_some_and(|limit| start.elapsed() >= limit) {
            report.add_gap(NoVerdict::new("the program ran for far longer than at first, and was stopped"));
        } else if bait.is_some_and(|mut file| file.stream_position().is_ok_and(|offset| offset > 0)) {
            report.add_gap(NoVerdict::new("the program wants input that was not kept"));
        }
        Ok(ending)
    }

    fn execute(
        &self,
        scope: Scope,
        stdin: Stdio,
        settings: &Settings,
        announce: Announcer,
        report: &mut Report,
    ) -> Result<(Ending, Vec<Process>)> {
        interrupt::check()?;
        let is_wanted = self.isolates == Isolates::AllRuns || settings.quiet && self.isolates == Isolates::HiddenRuns;
        let is_isolated = is_wanted && isolation::is_available();
        let sandbox = is_isolated.then(Sandbox::new).transpose()?;
        let mut command = self.command(scope, sandbox.as_ref());
        // What kernels print is hidden with the rest, and may be what says that the program failed.
        let theirs = Settings { quiet: false, ..settings.clone() };
        command.env(SETTINGS_VARIABLE, serde_json::to_string(&theirs).expect("settings are plain data")).stdin(stdin);

        // A hidden run is to fail only where the program's own check does.
        let wanted: Wanted = if settings.quiet { Arc::new(|_| false) } else { self.wanted.clone() };
        let listener = Listener::bind(&self.socket(), announce, wanted);
        let listener = listener.context(|| "cannot listen for the program's reports".into())?;
        let ending = self.attend(command, scope, settings, report);
        let mut processes = Vec::new();
        for Account { invocation, transcript, time, is_reviewed, .. } in listener.finish()? {
            // An error that has failed its test is not worth running all the tests again.
            let is_open = |it: &&Finding| it.witness.is_some() && !(is_reviewed && it.severity == Severity::Error);
            let findings = Vec::from_iter(transcript.findings().filter(is_open).cloned());
            let invocation = invocation.filter(|invocation| !self.is_itself(invocation));
            processes.extend((!findings.is_empty()).then_some(Process { invocation, time, findings }));
            report.add_transcript(transcript);
        }
        let mut ending = ending?;
        ending.outputs.extend(sandbox.iter().flat_map(Sandbox::written));
        Ok((ending, processes))
    }

    fn command(&self, scope: Scope, sandbox: Option<&Sandbox>) -> Command {
        let (program, name, arguments) = match scope.process.map(|it| (it, it.arguments.split_first())) {
            Some((process, Some((name, arguments)))) => (&*process.executable, &**name, arguments),
            _ => (self.path.as_os_str(), self.path.as_os_str(), &self.arguments[..]),
        };
        let mut command = match sandbox {
            Some(sandbox) => sandbox.command(program, name, scope.as_of, &self.socket()),
            None => Command::new(program),
        };
        command.arg0(name).args(arguments);
        match scope.process {
            Some(process) => {
                command.current_dir(&process.folder).env_clear().envs(process.environment.iter().filter_map(variable))
            }
            None => command.envs(self.loader.clone()).env(EVENTS_VARIABLE, self.socket()),
        };
        command
    }

    fn attend(&self, mut command: Command, scope: Scope, settings: &Settings, report: &mut Report) -> Result<Ending> {
        let is_read = settings.quiet || settings.mode == Mode::Check;
        let readers = is_read.then(|| Readers::attach(&mut command, settings.quiet, self.fail_regex.as_ref()));
        let readers = readers.transpose().context(|| "cannot read the program's output".into())?;
        let child = match command.spawn().context(|| format!("cannot start `{}`", self.path.display())) {
            // Its folder may be gone by now.
            Err(gap) if scope.process.is_some() => {
                report.add_gap(gap);
                return Ok(Ending::default());
            }
            child => child?,
        };
        drop(command);
        let status = wait_for_program(&child, scope.limit);
        if end_all() {
            report.also_left_out.insert("what was left to do in processes that outlived the command".into());
        }
        let output = readers.map(Readers::finish).transpose();
        let status = status?;
        let (words, digest) = output?.unwrap_or_default();
        Ok(Ending { status, words, outputs: [(PathBuf::new(), digest)].into() })
    }

    fn socket(&self) -> PathBuf {
        self.scratch.path().join("events")
    }

    fn is_itself(&self, process: &Invocation) -> bool {
        process.arguments.get(1..) == Some(&self.arguments[..])
            && self.path.canonicalize().is_ok_and(|path| path == Path::new(&process.executable))
    }
}

fn variable(assignment: &OsString) -> Option<(&OsStr, &OsStr)> {
    let mut parts = assignment.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    parts.next().zip(parts.next())
}

fn cannot_keep_input() -> String {
    "cannot keep the program's input for another run".into()
}
