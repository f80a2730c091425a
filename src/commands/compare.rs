//! `compare`: runs the target under every model, and finds where the runs part.

use device::{Model, Record, Scheduling, Search, Settings};
use report::recording::Topic;
use report::{Mode, NoVerdict, Report, Run, Severity};

use crate::commands::job::Job;
use crate::commands::job::subject::Subject;
use crate::error::Result;

/// The schedules that stand for what Volta may do.
const HOSTILE: [&str; 6] = ["split", "split-down", "reverse", "turns", "lowest-ahead", "seed-1"];

pub fn perform(job: &Job, report: &mut Report) -> Result<()> {
    if !job.schedule.is_default() {
        return Err(NoVerdict::new("`compare` picks its own models and schedules")
            .with_help("use `run` or `check` for one of them"));
    }
    let mut subject = Subject::of(job, true)?;
    let settings =
        Settings { snapshots: true, scheduling: Scheduling::default(), ..job.schedule.settings(Mode::Run, &subject)? };
    // Machine code says itself which side is the taken one.
    let may_flip = subject.usual_model() == Model::Volta;
    let mut run = |name: String, scheduling: Scheduling, report: &mut Report| -> Result<(Run, Scheduling)> {
        let (own, ending) = subject.run_unseen(Settings { scheduling: scheduling.clone(), ..settings.clone() })?;
        if let Some(gap) = own.gaps.first() {
            return Err(gap.clone());
        }
        let fault = own.findings.iter().find(|finding| finding.severity == Severity::Error).cloned();
        if scheduling == Scheduling::default() {
            report.launches.clone_from(&own.launches);
            fault.iter().for_each(|fault| report.add_finding(fault.clone()));
        }
        let status = (!own.halted).then(|| ending.code().max(ending.has_failed().into()));
        Ok((Run { name, options: scheduling.options(), memory: own.snapshots, status, fault }, scheduling))
    };

    let mut columns = Vec::new();
    for model in Model::ALL {
        let usual = run(model.name().into(), Scheduling { model, ..Scheduling::default() }, report)?;
        let flipped = Scheduling { model, fallthrough_first: true, token: None };
        let flipped = (model.has_stack() && may_flip)
            .then(|| run(format!("{} flipped", model.name()), flipped, report))
            .transpose()?;
        let flipped = flipped.filter(|(flipped, _)| !flipped.ends_like(&usual.0));
        columns.extend([usual].into_iter().chain(flipped));
    }
    let volta = columns.last().expect("volta is a model").0.clone();
    if report.launches.is_empty() {
        return Err(NoVerdict::new("no kernel was launched, so there is nothing to compare"));
    }
    // One column stands for them all: the one that does most harm.
    let mut hostile = Vec::new();
    for name in HOSTILE {
        hostile.push(run("hostile".into(), Scheduling { token: name.parse().ok(), ..Scheduling::default() }, report)?);
        if hostile.last().is_some_and(|(run, _)| run.status != volta.status) {
            break;
        }
    }
    columns.extend(hostile.into_iter().min_by_key(|(run, _)| (run.status == volta.status, run.ends_like(&volta))));

    let differing = columns.iter().enumerate().filter(|(_, (run, _))| !run.ends_like(&volta));
    let others: Vec<_> = differing.map(|(index, (_, scheduling))| (index, scheduling.clone())).collect();
    let contrast =
        |others| Settings { mode: Mode::Check, search: Search::Contrast(others), snapshots: false, ..settings.clone() };
    if !others.is_empty() {
        report.comparison.partings = subject.run_unseen(contrast(others))?.0.comparison.partings;
    }
    if job.output.html.is_some() {
        let runs = columns.iter().map(|(run, scheduling)| (run.name.clone(), scheduling.clone())).collect();
        let launches = report.comparison.partings.iter().map(|parting| parting.launch).collect();
        let compared = Settings { record: Some(Record::Runs { runs, launches }), ..contrast(Vec::new()) };
        report.recordings = subject.run_unseen(compared)?.0.recordings;
        if volta.fault.is_some() {
            let own = Settings { record: Some(Record::Findings), snapshots: false, ..settings.clone() };
            let recordings = subject.run_unseen(own)?.0.recordings;
            report.recordings.extend(recordings.into_iter().filter(|recording| recording.topic != Topic::Kernel));
        }
    }
    report.comparison.runs = columns.into_iter().map(|(run, _)| run).collect();
    Ok(())
}
