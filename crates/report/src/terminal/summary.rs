//! The lines that close a report: what it left out, and the verdict.

use anstyle::{AnsiColor, Style};

use super::Terminal;
use crate::{Mode, Report, Severity, Verdict};

pub fn closing_lines(report: &Report, terminal: &Terminal) -> Vec<String> {
    let mut lines = Vec::new();
    let hidden = report.findings.len().saturating_sub(terminal.print_limit);
    if hidden > 0 {
        let findings = counted(hidden as u64, "more finding", "more findings");
        lines.push(format!("not shown: {findings}; `--print-limit 0` shows all\n"));
    }
    if report.mode == Mode::Check {
        if !report.launches.is_empty() {
            lines.push(format!("not checked: {}\n", report.left_out().join("; ")));
        }
        lines.push(verdict(report, terminal.colour));
    }
    lines
}

fn verdict(report: &Report, colour: bool) -> String {
    let (word, hue) = match report.verdict() {
        Verdict::Clean => ("clean", AnsiColor::BrightGreen),
        Verdict::Faulty => ("faulty", AnsiColor::BrightRed),
        Verdict::Incomplete => ("no verdict", AnsiColor::BrightYellow),
    };
    let style = if colour { hue.on_default().bold() } else { Style::new() };
    if report.launches.is_empty() {
        return format!("{style}{word}{style:#}: nothing was checked\n");
    }

    let mut tally = vec![counted(report.count(Severity::Error) as u64, "error", "errors")];
    for (severity, one, many) in [(Severity::Warning, "warning", "warnings"), (Severity::Note, "note", "notes")] {
        let count = report.count(severity) as u64;
        tally.extend((count > 0).then(|| counted(count, one, many)));
    }
    let launches = counted(report.launches.values().sum(), "launch", "launches");
    let kernels = counted(report.launches.len() as u64, "kernel", "kernels");
    let caveat = if report.gaps.is_empty() && !report.halted { "" } else { ", but the check did not finish" };
    format!("{style}{word}{style:#}: {} in {launches} of {kernels}{caveat}\n", tally.join(", "))
}

fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
