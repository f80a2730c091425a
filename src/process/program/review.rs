//! Tells a process that runs tests what has failed in the one that has just ended.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use report::{Event, Finding, NoVerdict, Severity, Terminal};

use crate::output::terminal;

/// Says whether a finding counts: the user has neither accepted it nor filtered it out.
pub type Wanted = Arc<dyn Fn(&Finding) -> bool + Send + Sync>;

/// What one process has shown since it last asked. A finding that shows again is sent again, with a higher count.
#[derive(Default)]
pub struct Unreviewed {
    findings: BTreeMap<usize, Finding>,
    gaps: Vec<NoVerdict>,
}

impl Unreviewed {
    pub fn note(&mut self, event: &Event) {
        match event {
            Event::Finding { id, finding } => _ = self.findings.insert(*id, finding.clone()),
            Event::NoVerdict(gap) if !self.gaps.contains(gap) => self.gaps.push(gap.clone()),
            _ => {}
        }
    }

    /// Empty if nothing keeps the test from passing.
    pub fn review(&mut self, wanted: &Wanted) -> String {
        let Unreviewed { findings, gaps } = mem::take(self);
        let terminal = Terminal::plain(&terminal().folder);
        let errors = findings.values().filter(|finding| finding.severity == Severity::Error && wanted(finding));
        let parts = errors.map(|finding| terminal.finding(finding)).chain(gaps.iter().map(|gap| terminal.gap(gap)));
        Vec::from_iter(parts).join("\n\n")
    }
}
