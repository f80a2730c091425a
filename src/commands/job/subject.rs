//! A target that is ready to run, as often as a command needs.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use device::{Model, Settings};
use report::{Event, Finding, NoVerdict, Report, Severity};

use crate::commands::job::target::Target;
use crate::commands::job::{Job, kernel};
use crate::error::Result;
use crate::nvcc::compile;
use crate::nvcc::toolchain::jit;
use crate::output::{progress, say, terminal};
use crate::process::program::{Announcer, Ending, Program, executable, python};
use crate::process::{interrupt, isolation};

/// A target that has been built, and can be run.
pub struct Subject<'a> {
    kind: Kind<'a>,
    pub reruns: Reruns,
    /// For [`Settings::gpu`].
    pub gpu: Option<u32>,
    _build: Option<compile::Kept>,
}

/// When a program may be run again.
#[derive(Clone, Copy, PartialEq)]
pub enum Reruns {
    Never,
    IfIsolated,
    /// Its user has agreed to its side effects happening again.
    Always,
}

enum Kind<'a> {
    Program(Box<Program>),
    Kernel(&'a Path, &'a kernel::Options),
}

impl<'a> Subject<'a> {
    /// Builds it if need be. If `must_rerun`, all its runs are to be hidden.
    pub fn of(job: &'a Job, must_rerun: bool) -> Result<Subject<'a>> {
        interrupt::set_timeout(job.timeout);
        let target = Target::of(job)?;
        let judging = &job.judging;
        let reruns = judging.reruns();
        let program = |path: OsString, arguments| {
            if must_rerun && reruns != Reruns::Always && !isolation::is_available() {
                return Err(NoVerdict::new("this system refuses the `ptrace` that would isolate the program's runs")
                    .with_help("give `--rerun` if its side effects may happen in each of them"));
            }
            jit::provide(&executable::locate(&path)?, job.compiler.install_toolchain)?;
            let keeps_input = must_rerun || reruns != Reruns::Never;
            let mut program = Program::new(path, arguments, judging.fail_regex.clone(), keeps_input)?;
            program.isolates = judging.isolates();
            program.loader.extend(job.compiler.install_toolchain.then(|| (python::MAY_INSTALL_VARIABLE, "1".into())));
            Ok(Kind::Program(program.into()))
        };
        let mut build = None;
        let kind: Result<Kind> = match target {
            Target::Sources(request) => {
                program(build.insert(compile::build(&request)?).executable.clone().into(), &job.program_arguments[..])
            }
            Target::Command { program: name, arguments } => program(name.into(), arguments),
            Target::Kernel(path) => Ok(Kind::Kernel(path, &job.kernel)),
        };
        let gpu = job.compiler.capability(build.as_ref().and_then(|build| build.architecture));
        Ok(Subject { kind: kind?, reruns, gpu, _build: build })
    }

    /// `None` for a lone kernel.
    pub fn program(&self) -> Option<&Program> {
        match &self.kind {
            Kind::Program(program) => Some(program),
            Kind::Kernel(..) => None,
        }
    }

    /// The model that it runs under unless the user names one.
    pub fn usual_model(&self) -> Model {
        match self.kind {
            Kind::Kernel(path, options) => kernel::listed_model(path, options).unwrap_or(Model::Volta),
            Kind::Program(_) => Model::Volta,
        }
    }

    /// The run that the user sees. An error that is `wanted` is announced as soon as it is found.
    pub fn run(
        &mut self,
        settings: &Settings,
        wanted: impl Fn(&Finding) -> bool + Send + Sync + 'static,
        report: &mut Report,
    ) -> Result<Ending> {
        let wanted = Arc::new(wanted);
        if let Kind::Program(program) = &mut self.kind {
            program.wanted = wanted.clone();
        }
        let announced = Mutex::new(HashSet::new());
        let is_checking = settings.mode == report::Mode::Check;
        let announce = move |event: &Event| match event {
            Event::Step(line) => say(&format!("{line}\n")),
            // The program may yet fetch the error, which makes it a warning.
            Event::Finding { finding, .. } if finding.kind == report::Kind::ApiError => {}
            Event::Finding { finding, .. } if is_checking && finding.severity == Severity::Error && wanted(finding) => {
                let notice = terminal().notice(finding);
                if announced.lock().unwrap_or_else(PoisonError::into_inner).insert(notice.clone()) {
                    say(&notice);
                }
            }
            _ => {}
        };
        self.start(settings, progress::announcer(announce), report)
    }

    /// A run with the same input and no output.
    pub fn run_unseen(&mut self, settings: Settings) -> Result<(Report, Ending)> {
        let mut report = Report::new(settings.mode);
        let ending =
            self.start(&Settings { quiet: true, trace: false, ..settings }, progress::announcer(|_| ()), &mut report)?;
        Ok((report, ending))
    }

    fn start(&mut self, settings: &Settings, announce: Announcer, report: &mut Report) -> Result<Ending> {
        match &mut self.kind {
            Kind::Program(program) => program.run(settings, announce, report),
            Kind::Kernel(path, options) => {
                kernel::run(path, options, settings, announce, report).map(|()| Ending::default())
            }
        }
    }
}
