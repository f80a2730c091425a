//! `check`, `explore` and `run`: one run of the target, and what the program's own check says of other schedules.

mod judge;
mod oracle;
mod streams;

use std::sync::Arc;

use device::{Record, Search, Settings};
use report::{Finding, Kind, Mode, NoVerdict, Report, Severity, Site, Verdict};

use crate::commands::job::Job;
use crate::commands::job::subject::Subject;
use crate::error::Result;
use crate::output::accept::Acceptance;
use crate::process::program::Ending;
use oracle::ProgramOracle;

/// Returns the program's exit status.
pub fn perform(job: &Job, search: Search, acceptance: &Arc<Acceptance>, report: &mut Report) -> Result<u8> {
    let mut subject = Subject::of(job, false)?;
    let mut settings = job.schedule.settings(report.mode, &subject)?;
    settings.filter = job.filters.filter();
    settings.stop_after = job.filters.stop_after;
    // Other schedules are measured against the default one.
    settings.search = if settings.scheduling.token.is_some() { Search::None } else { search };
    settings.record = job.output.html.as_ref().map(|_| Record::Findings);
    let wanted = job.judging.filter();
    let known = acceptance.clone();
    let ending = subject.run(&settings, move |finding| wanted(finding) && !known.may_accept(finding), report);
    let outcome = ending.and_then(|ending| {
        if report.mode == Mode::Check && ending.lost_its_reader() {
            return Err(NoVerdict::new("the program was stopped because its output was closed")
                .with_help("let whatever reads the output read all of it"));
        }
        vet_options(&settings, report)?;
        if report.mode == Mode::Check {
            ProgramOracle::new(subject.program(), subject.reruns, &settings, &ending).confirm(report)?;
            streams::settle(&subject, &settings, &ending, report)?;
            // A known fault must not explain a new failure away.
            acceptance.sift(report);
            judge_ending(&ending, report);
        }
        Ok(ending)
    });

    keep_only_wanted(job, report, report.mode == Mode::Check && outcome.as_ref().is_ok_and(Ending::has_crashed));
    outcome.map(|ending| ending.code())
}

fn keep_only_wanted(job: &Job, report: &mut Report, has_crashed: bool) {
    let wanted = job.judging.filter();
    let count = report.findings.len();
    report.revise_findings(|finding| {
        finding.witness.iter_mut().for_each(|witness| witness.alternatives.clear());
        wanted(finding)
    });
    if report.findings.len() < count {
        report.also_left_out.insert(format!("what `--only` hides: {} more found", count - report.findings.len()));
        // The fault that stopped the program may be among those.
        if (report.halted || has_crashed) && report.verdict() == Verdict::Clean {
            report.add_gap(NoVerdict::new("the program was stopped by a fault that `--only` hides"));
        }
    }
}

/// An option that came to nothing would let its user believe what was not tested.
fn vet_options(settings: &Settings, report: &mut Report) -> Result<()> {
    if settings.scheduling.token.as_ref().is_some_and(|token| token.launch.is_some())
        && !report.schedule_applied
        && (!report.halted || report.gaps.is_empty())
    {
        let gap = match report.findings.iter().rfind(|it| report.halted && it.severity == Severity::Error) {
            Some(fault) => stopped_early(fault, report.mode),
            None => NoVerdict::new("the schedule is for a launch that this run did not make")
                .with_help("replay a token on the program that it came from, with the same flags and input"),
        };
        // They come of the default schedule, and would be taken for what the token shows.
        report.revise_findings(|_| false);
        return Err(gap);
    }
    match settings
        .kernel_models
        .iter()
        .find(|(name, _)| !report.kernels_run().any(|kernel| device::answers_to(kernel, name)))
    {
        Some((name, _)) if !report.halted => {
            Err(NoVerdict::new(format!("`--model` names `{name}`, but no such kernel was launched")))
        }
        _ => Ok(()),
    }
}

fn stopped_early(fault: &Finding, mode: Mode) -> NoVerdict {
    let help = match (mode, fault.kind) {
        (Mode::Run, Kind::OutOfBounds | Kind::Misaligned) => {
            "replay the schedule with `check` in place of `run`, which goes on after a bad access"
        }
        _ => "mend this fault first",
    };
    let message = format!("a fault stopped the program before the schedule's launch came: {}", fault.message);
    NoVerdict { site: fault.sites.first().cloned().map(Box::new), ..NoVerdict::new(message).with_help(help) }
}

/// A failure counts against the program only when nothing else explains it.
fn judge_ending(ending: &Ending, report: &mut Report) {
    if report.verdict() == Verdict::Faulty || report.halted || !report.gaps.is_empty() {
        return;
    }
    if report.launches.is_empty() && !report.launches_not_checked.is_empty() {
        report.add_gap(NoVerdict::new("the filters leave no launch to check").with_help(
            "name one of the kernels below; `kne=`, `kns=` and `regex=` test the mangled name, and launches are \
             counted in each process",
        ));
    } else if !report.has_checked_work() && ending.has_failed() {
        let gap = NoVerdict::new(format!("no kernel was launched before the program {ending}"));
        let site = ending.words.assertion.clone().map(Box::new);
        let help = "mend that failure first: the program's own output may say what it lacks";
        report.add_gap(NoVerdict { site, ..gap.with_help(help) });
    } else if !report.has_checked_work() {
        report.add_gap(NoVerdict::new(format!("no kernel was launched before the program {ending}")).with_help(
            "if it should have launched one, see that it has the input it needs, and that nothing clears its \
             environment: warpcheck reaches it through LD_PRELOAD",
        ));
    } else if report.stopped_early && ending.code() != 0 {
        report.add_gap(
            NoVerdict::new(format!("the command {ending}, perhaps because `--stop-after` ended one of its processes"))
                .with_help("check that program on its own, or leave the option out"),
        );
    } else if ending.has_failed() {
        let mut finding = Finding::new(Kind::ProgramFailed, String::new(), format!("the program {ending}"), Vec::new());
        finding.notes.push("no fault was found in its kernels; its own output may say what went wrong".into());
        // A baseline knows this finding by its having no site.
        finding.notes.extend(
            ending
                .words
                .assertion
                .iter()
                .map(|Site { frame, label, .. }| format!("at {}:{}, {label}", frame.file, frame.line)),
        );
        if ending.code() == 0 {
            finding.help = Some("if that line is no failure, say which lines are with `--fail-regex`".into());
        }
        report.add_finding(finding);
    }
}
