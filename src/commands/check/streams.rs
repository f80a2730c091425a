//! Settles what one run leaves open about stream races.

use std::time::Duration;

use device::Settings;
use report::{Detail, Doubt, Finding, Kind, Mode, NoVerdict, Report, Severity};

use super::judge::{Judge, Opinion};
use crate::commands::job::subject::{Reruns, Subject};
use crate::error::Result;
use crate::output::progress;
use crate::process::isolation;
use crate::process::program::{Ending, Program, Scope};

/// The second run gets this much time, and so many times what the first took.
const LIMIT: (Duration, u32) = (Duration::from_secs(10), 4);

/// For after the oracle has tried the witnesses.
pub fn settle(subject: &Subject, settings: &Settings, ending: &Ending, report: &mut Report) -> Result<()> {
    let may_rerun =
        subject.reruns != Reruns::Never && (subject.reruns != Reruns::IfIsolated || isolation::is_available());
    if let Some(program) = subject.program().filter(|_| may_rerun && report.findings.iter().any(is_unlisted)) {
        list_every_access(program, settings, ending, report)?;
    }
    if report.findings.iter().any(is_unlisted) {
        report.add_gap(NoVerdict::new("a stream race is undecided, since the program could not be run again").with_help(
            "give `--rerun`, or `--no-isolation` if it needs the network; or create the streams before the first launch",
        ));
    }
    let is_unexplained = ending.has_failed() && report.count(Severity::Error) == 0;
    report.revise_findings(|finding| {
        if is_unexplained && finding.detail == Detail::Doubtful(Doubt::HostMayHaveOrdered) {
            finding.severity = Severity::Error;
            finding.notes.push(format!("it ran in the other order here, and the program {ending}"));
        }
        // The device offers the other order for every race, but it is a witness only if it changes the result.
        finding.witness.take_if(|witness| finding.kind == Kind::StreamRace && witness.program.is_none());
        finding.severity == Severity::Error || finding.detail != Detail::Doubtful(Doubt::UnseenLoads)
    });
    Ok(())
}

fn is_unlisted(finding: &Finding) -> bool {
    finding.detail == Detail::Doubtful(Doubt::UnlistedBytes)
}

/// Runs the program again, with no other check, and takes the stream races of that run in place of the undecided ones.
fn list_every_access(program: &Program, settings: &Settings, ending: &Ending, report: &mut Report) -> Result<()> {
    let Some(first) = &program.first_run else { return Ok(()) };
    let listing = Settings { mode: Mode::Run, lists_every_access: true, quiet: true, trace: false, ..settings.clone() };
    for as_of in [Some(first.started), None] {
        let mut second = Report::new(Mode::Run);
        let scope = Scope { process: None, as_of, limit: Some(LIMIT.0 + LIMIT.1 * first.time) };
        program.run_again(scope, &listing, progress::announcer(|_| ()), &mut second)?;
        let went_as_far =
            second.gaps.is_empty() && report.kernels_run().all(|kernel| second.launches.contains_key(kernel));
        if !went_as_far {
            continue;
        }
        report.revise_findings(|finding| !is_unlisted(finding));
        second
            .findings
            .retain(|new| new.kind == Kind::StreamRace && !report.findings.iter().any(|old| old.repeats(new)));
        for mut finding in second.findings {
            if let Some(witness) = &mut finding.witness {
                let token = witness.schedule.parse().map_err(NoVerdict::new)?;
                let opinion = Judge::new(program, settings, None, !ending.has_failed())?.ask(&token, true)?;
                if let Opinion::Minds(words) = opinion {
                    witness.program = Some(format!("under this schedule the program {words}"));
                }
            }
            report.add_finding(finding);
        }
        report.diagrams.extend(second.diagrams);
        break;
    }
    Ok(())
}
