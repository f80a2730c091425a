//! A target that is ready to run, as often as a command needs.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use device::{Model, Settings};
use report::{Event, Finding, Report, Severity};

use crate::commands::job::target::Target;
use crate::commands::job::{Job, kernel};
use crate::error::Result;
use crate::nvcc::compile;
use crate::output::{progress, say, terminal};
use crate::process::interrupt;
use crate::process::program::{Announcer, Ending, Program};

/// A target that has been built, and can be run.
pub struct Subject<'a> {
    kind: Kind<'a>,
    /// Whether its user has agreed to its side effects happening again.
    pub may_rerun: bool,
    _build: Option<compile::Kept>,
}

enum Kind<'a> {
    Program(Box<Program>),
    Kernel(&'a Path, &'a kernel::Options),
}

impl<'a> Subject<'a> {
    /// Builds it if need be. If `must_rerun`, its input is kept whatever the options say.
    pub fn of(job: &'a Job, must_rerun: bool) -> Result<Subject<'a>> {
        interrupt::set_timeout(job.timeout);
        let target = Target::of(job)?;
        let judging = &job.judging;
        let may_rerun = must_rerun || judging.rerun || !judging.no_rerun && matches!(target, Target::Sources(_));
        let program = |path, arguments| {
            Ok(Kind::Program(Program::new(path, arguments, judging.fail_regex.clone(), may_rerun)?.into()))
        };
        let mut build = None;
        let kind: Result<Kind> = match target {
            Target::Sources(request) => {
                program(build.insert(compile::build(&request)?).executable.clone().into(), &job.program_arguments[..])
            }
            Target::Command { program: name, arguments } => program(name.into(), arguments),
            Target::Kernel(path) => Ok(Kind::Kernel(path, &job.kernel)),
        };
        Ok(Subject { kind: kind?, may_rerun, _build: build })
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
        let announced = Mutex::new(HashSet::new());
        let is_checking = settings.mode == report::Mode::Check;
        let announce = move |event: &Event| match event {
            Event::Step(line) => say(&format!("{line}\n")),
            Event::Finding { finding, .. } if is_checking && finding.severity == Severity::Error && wanted(finding) => {
                let notice = terminal().notice(finding);
                if announced.lock().unwrap_or_else(PoisonError::into_inner).insert(notice.clone()) {
                    say(&notice);
                }
            }
            _ => {}
        };
        self.start(settings, Arc::new(announce), report)
    }

    /// A run with the same input and no output.
    pub fn run_unseen(&mut self, settings: Settings) -> Result<(Report, Ending)> {
        let mut report = Report::new(settings.mode);
        let ending = self.start(&Settings { quiet: true, trace: false, ..settings }, Arc::new(|_| ()), &mut report)?;
        Ok((report, ending))
    }

    fn start(&mut self, settings: &Settings, announce: Announcer, report: &mut Report) -> Result<Ending> {
        let line = progress::Line::default();
        let announce = Arc::new(move |event: &Event| {
            line.follow(event);
            announce(event);
        });
        match &mut self.kind {
            Kind::Program(program) => program.run(settings, announce, report),
            Kind::Kernel(path, options) => {
                kernel::run(path, options, settings, announce, report).map(|()| Ending::default())
            }
        }
    }
}
