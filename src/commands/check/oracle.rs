//! Lets the program's own check decide what only it can know: whether an outcome that varies is wrong.
//!
//! A note or a warning with a witness becomes an error if one of its schedules turns the program's verdict.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use device::{Settings, Token};
use report::{Finding, Invocation, Kind, NoVerdict, Report, Severity, Witness};

use super::judge::{Judge, Opinion};
use crate::commands::job::subject::Reruns;
use crate::error::Result;
use crate::process::isolation;
use crate::process::program::{Ending, Process, Program};

const MAY_BE_MEANT: &str = "this may be meant, as where atomics hand out slots";

/// Asks the program's own check whether another schedule does harm.
pub struct ProgramOracle<'a> {
    /// `None` for a lone kernel, which has no check.
    program: Option<&'a Program>,
    reruns: Reruns,
    settings: &'a Settings,
    /// Whether the command passed at first.
    has_passed: bool,
    /// Whether an error was found, which may stop a run that has no checks.
    has_error: bool,
    /// By the number of their process; the whole command's has none.
    judges: HashMap<Option<usize>, Judge<'a>>,
}

/// What came of a finding's schedules.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Outcome {
    Passes,
    /// Those that could be tried passed.
    PassesSoFar,
    /// None could be judged, for this reason.
    Undecided(&'static str),
    Fails,
}

impl<'a> ProgramOracle<'a> {
    /// `usual` is how the program ended under the default schedule.
    pub fn new(program: Option<&'a Program>, reruns: Reruns, settings: &'a Settings, usual: &Ending) -> Self {
        ProgramOracle {
            program,
            reruns,
            settings,
            has_passed: !usual.has_failed(),
            has_error: false,
            judges: HashMap::new(),
        }
    }

    pub fn confirm(&mut self, report: &mut Report) -> Result<()> {
        self.has_error = report.count(Severity::Error) > 0;
        let mut findings = report.take_findings_by_kernel();
        let outcomes = self.try_all(&mut findings, report);
        // A kernel whose outcome varies needs only one finding to say so.
        let errors = findings.iter().filter(|finding| finding.severity == Severity::Error);
        let mut spoken_for: Vec<String> = errors.map(|finding| finding.kernel.clone()).collect();
        for (index, mut finding) in findings.into_iter().enumerate() {
            let outcome = outcomes.as_ref().ok().and_then(|outcomes| outcomes.get(&index).copied());
            if finding.severity == Severity::Note && finding.witness.is_some() && finding.kind != Kind::StreamRace {
                if spoken_for.contains(&finding.kernel) {
                    continue;
                }
                spoken_for.push(finding.kernel.clone());
                outcome.inspect(|&outcome| self.explain(&mut finding, outcome));
            }
            if finding.severity != Severity::Error && outcome.is_some_and(|outcome| outcome != Outcome::Passes) {
                report.also_left_out.insert("whether the program minds the outcomes that vary".into());
            }
            report.add_finding(finding);
        }
        outcomes.map(drop)
    }

    /// Returns the outcomes by the findings' places. What is undecided goes first, since the time is bounded.
    fn try_all(&mut self, findings: &mut [Finding], report: &Report) -> Result<HashMap<usize, Outcome>> {
        let mut order = Vec::from_iter((0..findings.len()).filter(|&index| findings[index].witness.is_some()));
        // What shows with every warp kept whole is not the active mask's doing.
        order.sort_by_key(|&index| {
            let Finding { severity, kind, .. } = findings[index];
            (severity == Severity::Error, severity, kind == Kind::ConvergenceAssumed)
        });
        let mut outcomes = HashMap::new();
        let mut explained: Vec<String> = Vec::new();
        for index in order {
            let (earlier, [finding, ..]) = findings.split_at_mut(index) else { continue };
            let is_settled = match finding.severity {
                Severity::Error => earlier.iter().any(|other| other.has_same_cause(finding)),
                Severity::Warning | Severity::Note => explained.contains(&finding.kernel),
            };
            if is_settled {
                continue;
            }
            let outcome = self.try_finding(finding, report)?;
            if outcome == Outcome::Fails && finding.severity != Severity::Error {
                finding.severity = Severity::Error;
                explained.push(finding.kernel.clone());
            }
            outcomes.insert(index, outcome);
        }
        Ok(outcomes)
    }

    /// Tries it in each process that showed it, since one test may check what another does not.
    fn try_finding(&mut self, finding: &mut Finding, report: &Report) -> Result<Outcome> {
        let Some(program) = self.program else { return Ok(Outcome::PassesSoFar) };
        if self.reruns == Reruns::Never {
            return Ok(Outcome::Undecided("`--no-rerun` keeps the program's own check from deciding"));
        } else if self.reruns == Reruns::IfIsolated && !isolation::is_available() {
            return Ok(Outcome::Undecided(
                "the program was not run again, since this system refuses the `ptrace` that would isolate it; with \
                 `--rerun` its own check decides, and its side effects happen again",
            ));
        }
        let mut worst = Outcome::Passes;
        let processes = program.first_run.iter().flat_map(|run| &run.processes);
        for (number, process) in processes.enumerate() {
            for own in Vec::from_iter(process.findings.iter().filter(|own| own.repeats(finding))) {
                let is_launched_again = report.launches.get(&own.kernel).is_some_and(|count| *count > 1);
                let (outcome, witness) = self.try_witnesses(own, (number, process), is_launched_again)?;
                finding.witness = witness.or(finding.witness.take());
                // An error stands whatever the program says, so one process is enough for it.
                if outcome == Outcome::Fails || finding.severity == Severity::Error {
                    return Ok(outcome);
                }
                worst = if outcome > worst { outcome } else { worst };
            }
        }
        Ok(worst)
    }

    /// Also returns the witness that turns the program's verdict, if one does.
    fn try_witnesses(
        &mut self,
        finding: &Finding,
        process: (usize, &'a Process),
        mut is_launched_again: bool,
    ) -> Result<(Outcome, Option<Witness>)> {
        let witnesses = finding.witness.iter().flat_map(|first| [first].into_iter().chain(&first.alternatives));
        let mut opinions = Vec::new();
        for witness in witnesses {
            let token: Token = witness.schedule.parse().map_err(NoVerdict::new)?;
            // A later launch may overwrite what one went wrong with.
            for token in [token.clone()].into_iter().chain(is_launched_again.then(|| token.for_all_alike())) {
                let opinion =
                    match self.ask(&token, process, finding.severity != Severity::Error, opinions.is_empty())? {
                        // The race is an error already, and any other result shows it.
                        Opinion::Defers if finding.kind == Kind::StreamRace && finding.severity != Severity::Note => {
                            Opinion::Minds("leaves other output".into())
                        }
                        opinion => opinion,
                    };
                match opinion {
                    Opinion::Minds(words) => {
                        let program = Some(format!("under this schedule the program {words}"));
                        let schedule = token.to_string();
                        let witness = Witness { schedule, program, alternatives: Vec::new(), ..witness.clone() };
                        return Ok((Outcome::Fails, Some(witness)));
                    }
                    opinion => {
                        // A host that tries a launch until it comes out right never ends if all go wrong.
                        is_launched_again &= opinion != Opinion::TookTooLong;
                        opinions.push(opinion);
                    }
                }
            }
        }
        let outcome = match opinions.iter().filter(|opinion| **opinion == Opinion::Passes).count() {
            count if count == opinions.len() => Outcome::Passes,
            1.. => Outcome::PassesSoFar,
            0 if opinions.contains(&Opinion::Stopped) => Outcome::PassesSoFar,
            0 if opinions.contains(&Opinion::FailsAnyway) => {
                Outcome::Undecided(match self.has_passed && !self.has_error {
                    true => {
                        "the program fails when it is run again in isolation; if it needs the network, give `--no-isolation`"
                    }
                    false => "the program fails or is stopped under the default schedule too; mend that first",
                })
            }
            0 if opinions[0] == Opinion::TookTooLong => {
                Outcome::Undecided("under this schedule the program ran for far longer, and was stopped")
            }
            0 if opinions[0] == Opinion::NotAsked => Outcome::Undecided(
                "the time for running the program again was used up; check this kernel alone with `--kernel-name`",
            ),
            0 => Outcome::Undecided(
                "the program does not do the same when it is run again; if it needs the network, give `--no-isolation`",
            ),
        };
        Ok((outcome, None))
    }

    /// Asks the process concerned, and the whole command only where that process cannot say what we need to know.
    fn ask(
        &mut self,
        token: &Token,
        process: (usize, &'a Process),
        is_needed: bool,
        is_first: bool,
    ) -> Result<Opinion> {
        let (number, Process { invocation, time, .. }) = process;
        let is_last_word = self.reruns != Reruns::Always;
        let ask = |judge: &mut Judge| match judge.has_time_left(is_needed && is_first) {
            true => judge.ask(token, is_last_word),
            false => Ok(Opinion::NotAsked),
        };
        if let Some(invocation) = invocation {
            match ask(self.judge(Some(number), Some((invocation, *time)))?)? {
                Opinion::Defers | Opinion::CannotTell if is_needed => {}
                Opinion::FailsAnyway if is_needed && self.has_passed => {}
                opinion => return Ok(opinion),
            }
        }
        ask(self.judge(None, None)?)
    }

    fn judge(&mut self, number: Option<usize>, process: Option<(&'a Invocation, Duration)>) -> Result<&mut Judge<'a>> {
        let program = self.program.expect("only a program has processes");
        Ok(match self.judges.entry(number) {
            Entry::Occupied(judge) => judge.into_mut(),
            Entry::Vacant(place) => place.insert(Judge::new(program, self.settings, process, self.has_passed)?),
        })
    }

    /// Says of a note why it is no error.
    fn explain(&self, note: &mut Finding, outcome: Outcome) {
        match outcome {
            Outcome::Passes => {
                note.excuse("the program's own check passes under these schedules too, so this may be meant")
            }
            Outcome::PassesSoFar if self.program.is_none() => note.excuse(MAY_BE_MEANT),
            Outcome::PassesSoFar => {
                note.excuse("this may be meant; the program's own check could not judge all of these schedules")
            }
            Outcome::Undecided(reason) => {
                note.severity = Severity::Warning;
                note.notes = vec![MAY_BE_MEANT.into(), format!("it is undecided: {reason}")];
            }
            Outcome::Fails => {}
        }
    }
}
