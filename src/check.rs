//! `check`, `explore` and `run`: one run of the target, and what the program's own check says of other schedules.

use std::sync::Arc;
use std::time::{Duration, Instant};

use device::{Record, Scheduling, Search, Settings, Token};
use report::{Finding, Gap, Kind, Mode, Report, Severity, Verdict, Witness};

use crate::accept::Acceptance;
use crate::arguments::Job;
use crate::error::Result;
use crate::program::Ending;
use crate::subject::Subject;

/// After so many runs of the whole program and so much time, only each finding's first schedule is tried.
const RERUNS: usize = 24;
const PATIENCE: Duration = Duration::from_secs(20);

/// Returns the program's exit status.
pub fn perform(job: &Job, search: Search, acceptance: &Arc<Acceptance>, report: &mut Report) -> Result<u8> {
    let mut subject = Subject::of(job, false)?;
    let mut settings = job.schedule.settings(report.mode, subject.usual_model())?;
    settings.filter = job.filters.filter();
    // Other schedules are measured against the default one.
    settings.search = if settings.scheduling.token.is_some() { Search::None } else { search };
    settings.record = job.output.html.as_ref().map(|_| Record::Findings);
    let (wanted, known) = (job.judging.filter(), acceptance.clone());
    let ending = subject.run(&settings, move |finding| wanted(finding) && !known.may_accept(finding), report);
    let outcome = ending.and_then(|ending| {
        if report.mode == Mode::Check && ending.lost_its_reader() {
            return Err(Gap::new("the program was stopped because its output was closed")
                .with_help("let whatever reads the output read all of it"));
        }
        vet_options(&settings, report)?;
        if report.mode == Mode::Check {
            Jury {
                subject: &mut subject,
                settings: &settings,
                usual: &ending,
                reruns: 0,
                start: Instant::now(),
                is_repeatable: None,
            }
            .sit(report)?;
            // A known fault must not explain a new failure away.
            acceptance.sift(report);
            judge_ending(&ending, report);
        }
        Ok(ending.code())
    });

    let (wanted, count) = (job.judging.filter(), report.findings.len());
    report.revise_findings(|finding| {
        finding.witness.iter_mut().for_each(|witness| witness.alternatives.clear());
        wanted(finding)
    });
    if report.findings.len() < count {
        report.also_left_out.insert(format!("what `--only` hides: {} more found", count - report.findings.len()));
        // The fault that stopped the program may be among those.
        if report.halted && report.verdict() == Verdict::Clean {
            report.add_gap(Gap::new("the program was stopped by a fault that `--only` hides"));
        }
    }
    outcome
}

/// An option that came to nothing would let its user believe what was not tested.
fn vet_options(settings: &Settings, report: &mut Report) -> Result<()> {
    if settings.scheduling.token.as_ref().is_some_and(|token| token.launch.is_some())
        && !report.schedule_applied
        && (!report.halted || report.gaps.is_empty())
    {
        // They come of the default schedule, and would be taken for what the token shows.
        report.revise_findings(|_| false);
        return Err(Gap::new("the schedule is for a launch that this run did not make")
            .with_help("replay a token on the program that it came from, with the same flags and input"));
    }
    match settings
        .kernel_models
        .iter()
        .find(|(name, _)| !report.kernels_run().any(|kernel| device::answers_to(kernel, name)))
    {
        Some((name, _)) if !report.halted => {
            Err(Gap::new(format!("`--model` names `{name}`, but no such kernel was launched")))
        }
        _ => Ok(()),
    }
}

/// A failure counts against the program only when nothing else explains it.
fn judge_ending(ending: &Ending, report: &mut Report) {
    if report.verdict() == Verdict::Faulty || report.halted || !report.gaps.is_empty() {
        return;
    }
    if report.launches.is_empty() && !report.launches_not_checked.is_empty() {
        report.add_gap(Gap::new("the filters leave no launch to check").with_help(
            "name one of the kernels below; `kne=`, `kns=` and `regex=` test the mangled name, and launches are \
             counted in each process",
        ));
    } else if report.launches.is_empty() {
        report.add_gap(Gap::new(format!("no kernel was launched before the program {ending}")).with_help(
            "if it should have launched one, see that it has the input it needs, and that it is built with \
             `-cudart shared`: warpcheck cannot see into a statically linked runtime",
        ));
    } else if ending.has_failed() {
        report.add_finding(Finding {
            kind: Kind::ProgramFailed,
            severity: Severity::Error,
            kernel: String::new(),
            message: format!("the program {ending}"),
            sites: Vec::new(),
            notes: vec!["no fault was found in its kernels; its own output may say what went wrong".into()],
            help: None,
            count: 1,
            witness: None,
        });
    }
}

/// Runs the program under witnesses' schedules. An outcome that varies is an error if it turns the program's verdict.
struct Jury<'j, 'a> {
    subject: &'j mut Subject<'a>,
    settings: &'j Settings,
    usual: &'j Ending,
    reruns: usize,
    start: Instant,
    /// Whether the program ends as it did when it is merely run again, once that is known.
    is_repeatable: Option<bool>,
}

impl Jury<'_, '_> {
    fn sit(&mut self, report: &mut Report) -> Result<()> {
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
            match self.hear(finding, report.launches.get(&finding.kernel).copied().unwrap_or(1))? {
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
    fn hear(&mut self, finding: &mut Finding, launches: u64) -> Result<Option<bool>> {
        let Some(first) = finding.witness.as_mut().filter(|_| self.subject.may_rerun) else { return Ok(None) };
        let (alternatives, mut has_heard_all) = (std::mem::take(&mut first.alternatives), true);
        for (index, witness) in [first.clone()].into_iter().chain(alternatives).enumerate() {
            if index > 0 && self.reruns >= RERUNS && self.start.elapsed() > PATIENCE {
                return Ok(None);
            }
            let token: Token = witness.schedule.parse().map_err(Gap::new)?;
            // A later launch may overwrite what one went wrong with.
            for token in [token.clone()].into_iter().chain((launches > 1).then(|| token.for_all_alike())) {
                self.reruns += 1;
                let (schedule, fallthrough_first) = (token.to_string(), token.fallthrough_first);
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
                    outcome => has_heard_all &= outcome.is_some(),
                }
            }
        }
        Ok(has_heard_all.then_some(false))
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
