//! The lines that close a report: what it left out, and the verdict.

use anstyle::{AnsiColor, Style};

use super::{Terminal, distinct};
use crate::{Means, Mode, OtherSchedules, Report, Severity, Suppressions, Verdict, counted, printable, short};

/// The JSON has them all.
const MAX_LISTED: usize = 5;

pub fn closing_lines(report: &Report, terminal: &Terminal) -> Vec<String> {
    let mut lines = Vec::new();
    let hidden = report.findings.len().saturating_sub(terminal.print_limit);
    if hidden > 0 {
        let findings = counted(hidden as u64, "more finding", "more findings");
        lines.push(format!("not shown: {findings}; `--print-limit 0` shows all\n"));
    }
    lines.extend(suppressions(report));
    if report.mode == Mode::Check {
        let filtered = report.launches_not_checked.iter();
        let filtered = filtered.map(|(kernel, count)| format!("{count} of `{}`", printable(&short(kernel))));
        lines.extend(listed("launches that filters left out", filtered.collect()));
        if report.has_checked_work() {
            let kernels = report.kernels_not_run().into_iter().map(|kernel| format!("`{}`", printable(&short(kernel))));
            lines.extend(listed("kernels that never ran", distinct(kernels)));
            let places = report.coverage.lines_not_reached().into_iter();
            let places = places.map(|place| format!("{}:{}", terminal.path(&place.file), place.line));
            lines.extend(listed("synchronising lines never reached", places.collect()));
            if let OtherSchedules { could_differ: all @ 1.., tried } = report.other_schedules {
                let launches = counted(all, "launch", "launches");
                lines.push(format!(
                    "other schedules: tried on {tried} of {launches} whose result could depend on one\n"
                ));
            }
            if !report.explorations.is_empty() {
                lines.push("the search is of interleavings, not of the reorderings that weak memory allows\n".into());
            }
            lines.push(format!("not checked: {}\n", report.left_out().join("; ")));
        }
        lines.push(verdict(report, terminal.colour));
    } else if !report.comparison.runs.is_empty() {
        lines.push(
            match report.verdict() {
                Verdict::Clean => {
                    "the runs agree, which is no proof: `warpcheck check` finds races that none of them shows\n"
                }
                Verdict::Faulty if report.comparison.differs() => "the runs differ\n",
                Verdict::Faulty => "the runs agree, and all stop at a fault\n",
                Verdict::Incomplete => "no verdict\n",
            }
            .into(),
        );
    }
    lines
}

fn suppressions(report: &Report) -> impl Iterator<Item = String> {
    let Suppressions { findings, unused } = &report.suppressions;
    let all_means =
        [(Means::Comment, "comments"), (Means::Configuration, "the configuration"), (Means::Baseline, "the baseline")];
    let counts = all_means.into_iter().filter_map(|(means, name)| {
        let count = findings.iter().filter(|it| it.by.first().is_some_and(|by| by.means == means)).count() as u64;
        (count > 0).then(|| format!("{} by {name}", counted(count, "finding", "findings")))
    });
    let (stale, unused): (Vec<_>, Vec<_>) = unused.iter().partition(|unused| unused.means == Means::Baseline);
    let lists = [
        listed("suppressed", counts.collect()),
        listed("warning: unused suppressions", unused.iter().map(|it| printable(&it.place())).collect()),
        listed("in the baseline, and not found", stale.iter().map(|it| printable(&it.reason)).collect()),
    ];
    lists.into_iter().flatten()
}

fn listed(title: &str, items: Vec<String>) -> Option<String> {
    let shown = items[..items.len().min(MAX_LISTED)].join(", ");
    let more = if items.len() > MAX_LISTED { format!(" and {} more", items.len() - MAX_LISTED) } else { String::new() };
    (!items.is_empty()).then(|| format!("{title}: {shown}{more}\n"))
}

fn verdict(report: &Report, colour: bool) -> String {
    let (word, hue) = match report.verdict() {
        Verdict::Clean => ("clean", AnsiColor::BrightGreen),
        Verdict::Faulty => ("faulty", AnsiColor::BrightRed),
        Verdict::Incomplete => ("no verdict", AnsiColor::BrightYellow),
    };
    let style = if colour { hue.on_default().bold() } else { Style::new() };
    if !report.has_checked_work() && report.findings.is_empty() {
        return format!("{style}{word}{style:#}: nothing was checked\n");
    }

    let mut tally = vec![counted(report.count(Severity::Error) as u64, "error", "errors")];
    for (severity, one, many) in [(Severity::Warning, "warning", "warnings"), (Severity::Note, "note", "notes")] {
        let count = report.count(severity) as u64;
        tally.extend((count > 0).then(|| counted(count, one, many)));
    }
    let suppressed = report.suppressions.findings.len();
    tally.extend((suppressed > 0).then(|| format!("{suppressed} suppressed")));
    let launches = counted(report.launches.values().sum(), "launch", "launches");
    let kernels = counted(report.launches.len() as u64, "kernel", "kernels");
    let calls = counted(report.library_calls, "library call", "library calls");
    let work = match report.library_calls {
        0 => format!("{launches} of {kernels}"),
        _ if report.launches.is_empty() => calls,
        _ => format!("{launches} of {kernels}, and {calls}"),
    };
    let caveat = match report.gaps.is_empty() && !report.halted {
        true if report.stopped_early => ", after which the program was stopped",
        true => "",
        false => ", but the check did not finish",
    };
    format!("{style}{word}{style:#}: {} in {work}{caveat}\n", tally.join(", "))
}
