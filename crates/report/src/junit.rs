//! JUnit XML, for the test tab of a CI server: a case for each finding and each gap, or one that passes.

use std::time::Duration;

use quick_xml::escape::escape;

use crate::terminal::summary;
use crate::{Finding, Report, Repository, Severity, Terminal, printable};

struct Case {
    class: String,
    name: String,
    /// The name of its element, and its `message`. A case that passes has neither.
    outcome: Option<(&'static str, String)>,
    text: String,
}

impl Report {
    /// All cases come of one run, and servers add their times up, so each gets an equal share of `time`.
    pub fn to_junit(&self, repository: &Repository, time: Duration) -> String {
        let terminal = Terminal::plain(&repository.here);
        let closing = summary::closing_lines(self, &terminal).concat();
        let case = |finding: &Finding, outcome| Case {
            class: finding.kind.name(),
            name: title(finding, repository),
            outcome,
            text: terminal.finding(finding),
        };
        let failure = |it: &Finding| (it.severity == Severity::Error).then(|| ("failure", it.message.clone()));
        let mut cases: Vec<Case> = self.findings.iter().map(|finding| case(finding, failure(finding))).collect();
        cases.extend(self.suppressions.findings.iter().map(|suppressed| {
            let reasons = suppressed.by.iter().map(|by| format!("suppressed by {}: {}", by.place(), by.reason));
            case(&suppressed.finding, Some(("skipped", Vec::from_iter(reasons).join("; "))))
        }));
        cases.extend(self.gaps.iter().map(|gap| {
            let name = gap.message.lines().next().unwrap_or_default().to_owned();
            Case { class: "no-verdict".into(), outcome: Some(("error", name.clone())), name, text: terminal.gap(gap) }
        }));
        if self.count(Severity::Error) == 0 && self.gaps.is_empty() {
            cases.push(Case {
                class: "verdict".into(),
                name: "no errors".into(),
                outcome: None,
                text: closing.clone(),
            });
        }

        let count = |wanted| cases.iter().filter(|case| matches!(case.outcome, Some((it, _)) if it == wanted)).count();
        let totals = format!(r#"tests="{}" failures="{}" errors="{}""#, cases.len(), count("failure"), count("error"));
        let totals = format!(r#"{totals} time="{:.3}""#, time.as_secs_f64());
        let share = time.as_secs_f64() / cases.len() as f64;
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"warpcheck\" {totals}>\n  \
             <testsuite name=\"warpcheck\" {totals} skipped=\"{}\">\n{}    <system-out>{}</system-out>\n  \
             </testsuite>\n</testsuites>\n",
            count("skipped"),
            String::from_iter(cases.iter().map(|case| case.to_xml(share))),
            text(&closing)
        )
    }
}

impl Case {
    fn to_xml(&self, seconds: f64) -> String {
        let class = &self.class;
        let name = text(&self.name);
        let body = text(&self.text);
        let inner = match &self.outcome {
            Some((element, message)) => format!(r#"<{element} message="{}">{body}</{element}>"#, text(message)),
            None => format!("<system-out>{body}</system-out>"),
        };
        let attributes = format!(r#"classname="warpcheck.{class}" name="{name}" time="{seconds:.3}""#);
        format!("    <testcase {attributes}>\n      {inner}\n    </testcase>\n")
    }
}

/// Servers take cases of one name for one, and findings of a kind differ in their lines.
fn title(finding: &Finding, repository: &Repository) -> String {
    let mut places: Vec<_> = finding.sites.iter().map(|it| (repository.name(&it.frame.file), it.frame.line)).collect();
    places.sort();
    places.dedup();
    let places = Vec::from_iter(places.iter().map(|(file, line)| format!("{file}:{line}"))).join(", ");
    if places.is_empty() { finding.message.clone() } else { format!("{places}: {}", finding.message) }
}

/// XML cannot hold control characters, or these two, in any form.
fn text(text: &str) -> String {
    escape(printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).into_owned()
}
