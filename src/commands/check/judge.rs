//! One process, or the whole command, run again in hiding to see whether its own check minds a schedule.
//!
//! A run under the schedule is held against a *control*: a hidden run under the default one. So what isolation itself
//! changes, and what was wrong already, is never blamed on the schedule.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use device::{Scheduling, Settings, Token};
use report::{Invocation, Mode, Report};

use crate::error::Result;
use crate::output::progress;
use crate::process::program::{Ending, Program, Scope};

/// One run gets this much time, and so many times what the first took. Wrong results can make host code loop for ever.
const LIMIT: (Duration, u32) = (Duration::from_secs(2), 4);
/// The same for all the runs of one judge.
const BUDGET: (Duration, u32) = (Duration::from_secs(10), 4);
/// So many budgets may be spent so that each undecided finding gets its first schedule.
const OVERDRAFT: u32 = 3;

/// What a judge says of a schedule.
#[derive(PartialEq)]
pub enum Opinion {
    /// The check comes out otherwise. The words follow "the program".
    Minds(String),
    Passes,
    /// It passes, but leaves other output, which only whoever reads that can judge.
    Defers,
    /// It fails with and without the schedule, in the same way.
    FailsAnyway,
    /// It could not be run as it was at first.
    CannotTell,
    TookTooLong,
    /// `--stop-after` ended it before it failed, but its own check may have been yet to come.
    Stopped,
    /// There was no time left to ask.
    NotAsked,
}

/// A program that has run once, and can be asked about schedules.
pub struct Judge<'a> {
    program: &'a Program,
    settings: &'a Settings,
    /// `None` for the whole command.
    process: Option<&'a Invocation>,
    /// When its first run began, unless it needs files that were made later.
    as_of: Option<SystemTime>,
    /// How long its first run took, as far as is known.
    time: Duration,
    /// The first is the reference. The second is run only to see what varies by itself.
    controls: Vec<Run>,
    spent: Duration,
}

/// One hidden run.
struct Run {
    report: Report,
    ending: Ending,
    time: Duration,
}

impl<'a> Judge<'a> {
    /// Runs the control. `should_pass` says that the command passed at first.
    pub fn new(
        program: &'a Program,
        settings: &'a Settings,
        process: Option<(&'a Invocation, Duration)>,
        should_pass: bool,
    ) -> Result<Judge<'a>> {
        let first = program.first_run.as_ref().expect("the program has run");
        let mut judge = Judge {
            program,
            settings,
            process: process.map(|(invocation, _)| invocation),
            as_of: Some(process.map_or(first.started, |(invocation, _)| invocation.started)),
            time: first.time,
            controls: Vec::new(),
            spent: Duration::ZERO,
        };
        // What the first run made is hidden, so that the program does not find its work done. But it may need a file
        // that it has since replaced with a new one.
        let mut control = judge.run(None)?;
        if !control.is_complete() || should_pass && control.has_failed() {
            judge.as_of = None;
            control = judge.run(None)?;
        }
        judge.time = process.map_or(first.time, |(_, time)| time).max(control.time);
        judge.controls.push(control);
        Ok(judge)
    }

    pub fn has_time_left(&self, may_overdraw: bool) -> bool {
        self.spent < (BUDGET.0 + BUDGET.1 * self.time) * if may_overdraw { OVERDRAFT } else { 1 }
    }

    /// With `is_last_word`, a check that passes and says so is not doubted for other output.
    pub fn ask(&mut self, token: &Token, is_last_word: bool) -> Result<Opinion> {
        if !self.controls[0].is_complete() {
            return Ok(Opinion::CannotTell);
        }
        let trial = self.run(Some(token))?;
        if trial.time >= self.limit() {
            return Ok(Opinion::TookTooLong);
        } else if !trial.is_complete() || !trial.report.schedule_applied {
            return Ok(Opinion::CannotTell);
        }
        if let Some(difference) = trial.verdict_beside(&self.controls[0]) {
            // A program may fail now and then by itself.
            self.control_again()?;
            let again = self.run(Some(token))?;
            let is_steady = self.controls[1].verdict_beside(&self.controls[0]).is_none()
                && again.is_complete()
                && again.verdict_beside(&self.controls[1]).is_some();
            return Ok(if is_steady { Opinion::Minds(difference) } else { Opinion::CannotTell });
        } else if trial.has_failed() {
            return Ok(Opinion::FailsAnyway);
        } else if trial.report.stopped_early {
            return Ok(Opinion::Stopped);
        }

        let changed = trial.outputs_unlike(&self.controls[0]);
        if self.process.is_none() || changed.is_empty() || is_last_word && trial.ending.words.give_a_verdict() {
            return Ok(Opinion::Passes);
        }
        // Output that holds times differs in every run.
        self.control_again()?;
        let varying = self.controls[1].outputs_unlike(&self.controls[0]);
        Ok(if changed.iter().all(|name| varying.contains(name)) { Opinion::Passes } else { Opinion::Defers })
    }

    fn control_again(&mut self) -> Result<()> {
        if self.controls.len() == 1 {
            let control = self.run(None)?;
            self.controls.push(control);
        }
        Ok(())
    }

    fn limit(&self) -> Duration {
        LIMIT.0 + LIMIT.1 * self.time
    }

    fn run(&mut self, token: Option<&Token>) -> Result<Run> {
        let usual = self.settings.scheduling.clone();
        let scheduling = token.map_or(usual.clone(), |token| Scheduling {
            token: Some(token.clone()),
            fallthrough_first: token.fallthrough_first,
            ..usual
        });
        let settings =
            Settings { mode: Mode::Run, scheduling, record: None, quiet: true, trace: false, ..self.settings.clone() };
        let scope = Scope { process: self.process, as_of: self.as_of, limit: Some(self.limit()) };
        let mut report = Report::new(Mode::Run);
        let start = Instant::now();
        let ending = self.program.run_again(scope, &settings, progress::announcer(|_| ()), &mut report)?;
        let time = start.elapsed();
        self.spent += time;
        Ok(Run { report, ending, time })
    }
}

impl Run {
    /// Whether it came to work on the device, and then to an end of its own.
    fn is_complete(&self) -> bool {
        self.report.gaps.is_empty() && (self.report.kernels_run().next().is_some() || self.report.library_calls > 0)
    }

    /// The fault that stopped it.
    fn stop(&self) -> Option<&report::Finding> {
        self.report.findings.first().filter(|_| self.report.halted)
    }

    fn has_failed(&self) -> bool {
        self.stop().is_some() || self.ending.has_failed()
    }

    /// How its verdict differs from the control's, in words that follow "the program".
    fn verdict_beside(&self, control: &Run) -> Option<String> {
        match self.stop() {
            Some(fault) if !control.stop().is_some_and(|usual| usual.repeats(fault)) => {
                Some(format!("was stopped in `{}`: {}", fault.kernel, fault.message))
            }
            None if self.ending.code() != control.ending.code() => Some(self.ending.to_string()),
            _ if control.has_failed() && !self.has_failed() => Some("passed".into()),
            _ => self.ending.words.worse_than(&control.ending.words),
        }
    }

    fn outputs_unlike(&self, other: &Run) -> Vec<PathBuf> {
        let ours = &self.ending.outputs;
        let theirs = &other.ending.outputs;
        ours.keys().chain(theirs.keys()).filter(|name| ours.get(*name) != theirs.get(*name)).cloned().collect()
    }
}
