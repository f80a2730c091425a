//! Runs the program under witnesses' schedules. An outcome that varies is an error if it turns the program's verdict.

use std::time::{Duration, Instant};

use device::{Scheduling, Settings, Token};
use report::{Finding, Kind, Mode, NoVerdict, Report, Severity, Witness};

use crate::commands::job::subject::Subject;
use crate::error::Result;
use crate::process::program::Ending;

/// After so many runs of the whole program and so much time, only each finding's first schedule is tried.
const RERUNS: usize = 24;
const PATIENCE: Duration = Duration::from_secs(20);

/// Asks the program's own check whether another schedule does harm.
pub struct ProgramOracle<'j, 'a> {
    subject: &'j mut Subject<'a>,
    settings: &'j Settings,
    usual: &'j Ending,
    reruns: usize,
    start: Instant,
    /// Whether the program ends as it did when it is merely run again, once that is known.
    is_repeatable: Option<bool>,
}

impl<'j, 'a> ProgramOracle<'j, 'a> {
    /// `usual` is how the program ended under the default schedule.
    pub fn new(subject: &'j mut Subject<'a>, settings: &'j Settings, usual: &'j Ending) -> ProgramOracle<'j, 'a> {
        ProgramOracle { subject, settings, usual, reruns: 0, start: Instant::now(), is_repeatable: None }
    }

    pub fn confirm(&mut self, report: &mut Report) -> Result<()> {
        let mut findings: Vec<&mut Finding> =
            report.findings.iter_mut().filter(|finding| finding.witness.is_some()).collect();
        // What shows with every warp kept whole is not the active mask's doing.
        findings.sort_by_key(|finding| (finding.severity == Severity::Error, finding.kind == Kind::ConvergenceAssumed));
        let mut explained: Vec<String> = Vec::new();
        for finding in findings {
            let is_note = finding.severity == Severity::Note;
            if is_note && explained.contains(&finding.kernel) {
                continue;
            }
            match self.try_witnesses(finding, report.launches.get(&finding.kernel).copied().unwrap_or(1))? {
                Some(true) if is_note => {
                    finding.severity = Severity::Error;
                    explained.push(finding.kernel.clone());
                }
                _ if !is_note => {}
                Some(_) => {
                    finding.excuse("the program's own check passes under these schedules too, so this may be meant")
                }
                None => {
                    finding.excuse(match self.subject.may_rerun {
                        true => "this may be meant; the program's own check could not judge all of these schedules",
                        false => "this may be meant, as where atomics hand out slots; with `--rerun` the program's own check decides",
                    });
                    report.also_left_out.insert("whether the program minds the outcomes that vary".into());
                }
            }
        }
        // A kernel whose outcome varies needs only one finding to say so.
        let errors = report.findings.iter().filter(|finding| finding.severity == Severity::Error);
        let mut spoken_for: Vec<String> = errors.map(|finding| finding.kernel.clone()).collect();
        report.revise_findings(|finding| {
            finding.severity != Severity::Note || finding.witness.is_none() || {
                let is_first = !spoken_for.contains(&finding.kernel);
                spoken_for.push(finding.kernel.clone());
                is_first
            }
        });
        Ok(())
    }

    /// Whether one of the finding's schedules turns the program's verdict, and so becomes its witness; `None` if unknown.
    fn try_witnesses(&mut self, finding: &mut Finding, launches: u64) -> Result<Option<bool>> {
        let Some(first) = finding.witness.as_mut().filter(|_| self.subject.may_rerun) else { return Ok(None) };
        let alternatives = std::mem::take(&mut first.alternatives);
        let mut has_tried_all = true;
        for (index, witness) in [first.clone()].into_iter().chain(alternatives).enumerate() {
            if index > 0 && self.reruns >= RERUNS && self.start.elapsed() > PATIENCE {
                return Ok(None);
            }
            let token: Token = witness.schedule.parse().map_err(NoVerdict::new)?;
            // A later launch may overwrite what one went wrong with.
            for token in [token.clone()].into_iter().chain((launches > 1).then(|| token.for_all_alike())) {
                self.reruns += 1;
                let schedule = token.to_string();
                let fallthrough_first = token.fallthrough_first;
                match self.rerun(Scheduling { token: Some(token), fallthrough_first, ..self.settings.scheduling })? {
                    Some((has_failed, words)) if has_failed != self.usual.has_failed() => {
                        if !self.is_repeatable()? {
                            return Ok(None);
                        }
                        *first = Witness {
                            schedule,
                            program: Some(format!("under this schedule the program {words}")),
                            ..witness
                        };
                        return Ok(Some(true));
                    }
                    outcome => has_tried_all &= outcome.is_some(),
                }
            }
        }
        Ok(has_tried_all.then_some(false))
    }

    fn is_repeatable(&mut self) -> Result<bool> {
        if self.is_repeatable.is_none() {
            let ending = self.rerun(self.settings.scheduling.clone())?;
            self.is_repeatable = Some(ending.is_some_and(|(has_failed, _)| has_failed == self.usual.has_failed()));
        }
        Ok(self.is_repeatable == Some(true))
    }

    /// Whether the program failed, and how it ended; `None` if the run says nothing about it.
    fn rerun(&mut self, scheduling: Scheduling) -> Result<Option<(bool, String)>> {
        let (report, ending) =
            self.subject.run_unseen(Settings { mode: Mode::Run, scheduling, record: None, ..self.settings.clone() })?;
        Ok(match report.findings.first().filter(|_| report.halted) {
            Some(fault) => Some((true, format!("was stopped in `{}`: {}", fault.kernel, fault.message))),
            None => report.gaps.is_empty().then(|| (ending.has_failed(), ending.to_string())),
        })
    }
}
