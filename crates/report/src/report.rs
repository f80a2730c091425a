//! Everything that one command found, over all its processes, and the verdict that follows.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::{Finding, Gap, Mode, Severity, Transcript};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Clean,
    Faulty,
    Incomplete,
}

#[derive(Debug)]
pub struct Report {
    pub mode: Mode,
    /// Errors first; within a severity, in the order they were found.
    pub findings: Vec<Finding>,
    pub gaps: Vec<Gap>,
    /// How often each kernel was launched.
    pub launches: BTreeMap<String, u64>,
    pub warp_instructions: u64,
    /// Whether a device ended its process.
    pub halted: bool,
    /// The array arguments of a lone kernel after its launch, if they were asked for.
    pub buffers: Option<Vec<Vec<serde_json::Value>>>,
}

impl Report {
    pub fn new(mode: Mode) -> Report {
        Report {
            mode,
            findings: Vec::new(),
            gaps: Vec::new(),
            launches: BTreeMap::new(),
            warp_instructions: 0,
            halted: false,
            buffers: None,
        }
    }

    /// Adds all that one process said, once it will say no more.
    pub fn add_transcript(&mut self, transcript: Transcript) {
        let Transcript { findings, gaps, launches, running, warp_instructions, halted } = transcript;
        let stop_is_explained = !gaps.is_empty() || (halted && findings.values().any(Finding::is_error));
        findings.into_values().for_each(|finding| self.add_finding(finding));
        gaps.into_iter().for_each(|gap| self.add_gap(gap));
        if !stop_is_explained {
            if let Some(kernel) = running.last() {
                self.add_gap(Gap::new(format!("a launch of `{kernel}` was cut short")));
            } else if halted {
                self.add_gap(Gap::new("the device stopped the program and gave no reason"));
            }
        }
        for (kernel, count) in launches {
            *self.launches.entry(kernel).or_default() += count;
        }
        self.warp_instructions += warp_instructions;
        self.halted |= halted;
    }

    /// One cause gives one finding, however many processes and template instances show it.
    pub fn add_finding(&mut self, finding: Finding) {
        match self.findings.iter_mut().find(|known| known.has_same_cause(&finding)) {
            Some(known) => known.count += finding.count,
            None => {
                let place = self.findings.partition_point(|known| known.severity <= finding.severity);
                self.findings.insert(place, finding);
            }
        }
    }

    pub fn add_gap(&mut self, gap: Gap) {
        if !self.gaps.contains(&gap) {
            self.gaps.push(gap);
        }
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    /// An error stands even if the run was cut short. What was not checked is never clean.
    pub fn verdict(&self) -> Verdict {
        if self.count(Severity::Error) > 0 {
            Verdict::Faulty
        } else if self.mode == Mode::Check && self.gaps.is_empty() && !self.launches.is_empty() {
            Verdict::Clean
        } else {
            Verdict::Incomplete
        }
    }

    /// What the verdict says nothing about.
    pub(crate) fn left_out(&self) -> &'static [&'static str] {
        match self.mode {
            Mode::Check => {
                &["races between streams or with the host", "other schedules", "inputs and kernels that did not run"]
            }
            Mode::Run => &["all checks"],
        }
    }
}

impl Finding {
    fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    fn has_same_cause(&self, other: &Finding) -> bool {
        (self.kind, self.severity) == (other.kind, other.severity)
            && self.lines() == other.lines()
            && (!self.sites.is_empty() || self.message == other.message)
    }

    fn lines(&self) -> BTreeSet<(&str, u32)> {
        self.sites.iter().map(|site| (site.frame.file.as_str(), site.frame.line)).collect()
    }
}

impl Gap {
    pub fn new(message: impl Into<String>) -> Gap {
        Gap { message: message.into(), site: None, help: None }
    }

    pub fn with_help(self, help: impl Into<String>) -> Gap {
        Gap { help: Some(help.into()), ..self }
    }
}
