//! Everything that one command found, over all its processes, and the verdict that follows.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use serde::{Deserialize, Serialize};

use crate::{
    CommandLine, Comparison, Coverage, Detail, Diagram, Exploration, Finding, Kind, MissingOrder, Mode, NoVerdict,
    OtherSchedules, RaceScope, Recording, Severity, Snapshot, Suppressions, Transcript, counted, short,
};

/// The most lines that the one note on leaks shows.
pub const MAX_LEAK_SITES: usize = 8;

/// The answer of a check, which decides the exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Clean,
    Faulty,
    Incomplete,
}

/// All that one command found, ran and left out.
#[derive(Debug, Default)]
pub struct Report {
    pub mode: Mode,
    /// Errors first; within a severity, in the order they were found.
    pub findings: Vec<Finding>,
    /// What further kernels showed of those findings, through a function that they share. To accept a fault in one
    /// kernel must not hide it in the next.
    pub in_other_kernels: Vec<Finding>,
    pub suppressions: Suppressions,
    pub gaps: Vec<NoVerdict>,
    /// How often each kernel was launched.
    pub launches: BTreeMap<String, u64>,
    /// The launches that filters left out, which are not among those.
    pub launches_not_checked: BTreeMap<String, u64>,
    /// The computations of cuBLAS and cuRAND, which are checked too.
    pub library_calls: u64,
    /// Whether `--stop-after` ended a process.
    pub stopped_early: bool,
    pub warp_instructions: u64,
    pub other_schedules: OtherSchedules,
    /// Whether a device ended its process.
    pub halted: bool,
    pub coverage: Coverage,
    /// What this report says nothing about, beyond what none does.
    pub also_left_out: BTreeSet<String>,
    pub explorations: Vec<Exploration>,
    /// Device memory after each launch, if that was asked for.
    pub snapshots: Vec<Snapshot>,
    /// Empty unless runs were compared.
    pub comparison: Comparison,
    /// Windows into launches, if a page was asked for.
    pub recordings: Vec<Recording>,
    /// The streams around each stream race, likewise.
    pub diagrams: Vec<Diagram>,
    /// For the page's commands, if the report is of one target.
    pub command_line: Option<CommandLine>,
    /// Whether the launch came that a schedule's token names.
    pub schedule_applied: bool,
    /// The array arguments of a lone kernel after its launch, if they were asked for.
    pub buffers: Option<Vec<Vec<serde_json::Value>>>,
}

impl Report {
    pub fn new(mode: Mode) -> Report {
        Report { mode, ..Report::default() }
    }

    /// Adds all that one process said, once it will say no more.
    pub fn add_transcript(&mut self, transcript: Transcript) {
        let Transcript { findings, gaps, launches, running, warp_instructions, halted, .. } = transcript;
        let stop_is_explained = !gaps.is_empty() || (halted && findings.values().any(Finding::is_error));
        let mut findings = Vec::from_iter(findings.into_values().chain(transcript.withheld));
        share_barriers(&mut findings);
        findings.into_iter().for_each(|finding| self.add_finding(finding));
        gaps.into_iter().for_each(|gap| self.add_gap(gap));
        if !stop_is_explained {
            if let Some(kernel) = running.last() {
                self.add_gap(NoVerdict::new(format!("a launch of `{}` was cut short", short(kernel))));
            } else if halted {
                self.add_gap(NoVerdict::new("the device stopped the program and gave no reason"));
            }
        }
        add_counts(&mut self.launches, launches);
        add_counts(&mut self.launches_not_checked, transcript.launches_not_checked);
        self.library_calls += transcript.library_calls;
        self.stopped_early |= transcript.stopped_early;
        self.warp_instructions += warp_instructions;
        self.other_schedules.add(transcript.other_schedules);
        self.halted |= halted;
        self.coverage.add(transcript.coverage);
        self.also_left_out.extend(transcript.left_out);
        self.explorations.extend(transcript.explorations);
        self.snapshots.extend(transcript.snapshots);
        self.comparison.partings.extend(transcript.partings);
        self.recordings.extend(transcript.recordings);
        self.diagrams.extend(transcript.diagrams);
        self.schedule_applied |= transcript.schedule_applied;
    }

    /// Adds another command's report. Shards of one search ran the same launches, which are counted once.
    pub fn merge(&mut self, mut other: Report) {
        let findings = other.take_findings_by_kernel();
        let mut is_shard = false;
        for exploration in other.explorations {
            match self.explorations.iter_mut().find(|known| known.lacks(&exploration)) {
                Some(known) => {
                    known.add(exploration);
                    is_shard = true;
                }
                None => self.explorations.push(exploration),
            }
        }
        for mut finding in findings {
            let mut known = self.findings.iter().chain(&self.in_other_kernels);
            finding.count *= u64::from(!is_shard || !known.any(|known| known.repeats(&finding)));
            self.add_finding(finding);
        }
        self.suppressions.merge(other.suppressions);
        self.halted |= other.halted;
        self.stopped_early |= other.stopped_early;
        other.gaps.into_iter().for_each(|gap| self.add_gap(gap));
        if !is_shard {
            add_counts(&mut self.launches, other.launches);
            add_counts(&mut self.launches_not_checked, other.launches_not_checked);
            self.library_calls += other.library_calls;
            self.warp_instructions += other.warp_instructions;
            self.other_schedules.add(other.other_schedules);
        }
        self.coverage.add(other.coverage);
        self.also_left_out.extend(other.also_left_out);
    }

    /// Lets `revise` change or drop each finding.
    pub fn revise_findings(&mut self, revise: impl FnMut(&mut Finding) -> bool) {
        self.findings.retain_mut(revise);
        self.findings.sort_by_key(|finding| finding.severity);
        self.in_other_kernels.retain(|other| self.findings.iter().any(|finding| finding.has_same_cause(other)));
    }

    /// Takes each finding once for every kernel that showed it. [`Report::add_finding`] joins them again.
    pub fn take_findings_by_kernel(&mut self) -> Vec<Finding> {
        let mut others = mem::take(&mut self.in_other_kernels);
        let mut all = Vec::new();
        for mut finding in mem::take(&mut self.findings) {
            let its_others: Vec<Finding> = others.extract_if(.., |other| other.has_same_cause(&finding)).collect();
            finding.count = its_others.iter().fold(finding.count, |count, other| count.saturating_sub(other.count));
            all.push(finding);
            all.extend(its_others);
        }
        all
    }

    pub fn kernels_not_run(&self) -> Vec<&String> {
        let run: BTreeSet<&String> = self.kernels_run().collect();
        self.coverage.kernels.iter().filter(|kernel| !run.contains(kernel)).collect()
    }

    pub fn kernels_run(&self) -> impl Iterator<Item = &String> {
        self.launches.keys().chain(self.launches_not_checked.keys())
    }

    /// One cause gives one finding, however many processes, kernels and template instances show it.
    pub fn add_finding(&mut self, mut finding: Finding) {
        if let Some(leaks) = self.findings.iter_mut().find(|known| known.is_leak() && finding.is_leak()) {
            finding.sites.retain(|site| !leaks.sites.iter().any(|known| known.same_line(site)));
            leaks.sites.extend(finding.sites.into_iter().take(MAX_LEAK_SITES.saturating_sub(leaks.sites.len())));
            leaks.count += finding.count;
            return;
        }
        match self.findings.iter_mut().find(|known| known.has_same_cause(&finding)) {
            Some(known) => {
                known.count += finding.count;
                known.witness = known.witness.take().or_else(|| finding.witness.clone());
                if known.repeats(&finding) {
                    known.add_routes(finding.routes);
                } else {
                    finding.witness.iter_mut().for_each(|witness| witness.alternatives.clear());
                    match self.in_other_kernels.iter_mut().find(|other| other.repeats(&finding)) {
                        Some(other) => {
                            other.count += finding.count;
                            other.add_routes(finding.routes);
                        }
                        None => self.in_other_kernels.push(finding),
                    }
                }
            }
            None => {
                let place = self.findings.partition_point(|known| known.severity <= finding.severity);
                self.findings.insert(place, finding);
            }
        }
    }

    pub fn add_gap(&mut self, gap: NoVerdict) {
        if !self.gaps.contains(&gap) {
            self.gaps.push(gap);
        }
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    /// Whether it can be clean at all.
    pub fn is_judged(&self) -> bool {
        self.mode == Mode::Check || !self.comparison.runs.is_empty()
    }

    /// Whether a launch was checked; or, in a program that made none, a library's call.
    pub fn has_checked_work(&self) -> bool {
        !self.launches.is_empty() || self.library_calls > 0 && self.launches_not_checked.is_empty()
    }

    /// An error stands even if the run was cut short. What was not checked is never clean.
    pub fn verdict(&self) -> Verdict {
        if self.count(Severity::Error) > 0 || self.comparison.differs() {
            Verdict::Faulty
        } else if self.is_judged() && self.gaps.is_empty() && self.has_checked_work() {
            Verdict::Clean
        } else {
            Verdict::Incomplete
        }
    }

    /// What the verdict says nothing about.
    pub(crate) fn left_out(&self) -> Vec<String> {
        let always: &[&str] = match self.mode {
            Mode::Check => &["schedules that were not tried", "inputs and kernels that did not run"],
            Mode::Run => &["all checks"],
        };
        let filtered = match self.launches_not_checked.values().sum() {
            0 => None,
            count => Some(counted(count, "launch that filters left out", "launches that filters left out")),
        };
        let accepted = self.suppressions.findings.iter().map(|it| &it.finding);
        let behind = |finding: &Finding| match finding.kind {
            Kind::ProgramFailed => "why the program failed, and what it had yet to do",
            _ => "what other schedules would show of a launch with a suppressed error",
        };
        let hidden: BTreeSet<&str> = accepted.filter(|finding| finding.is_error()).map(behind).collect();
        let fixed = always.iter().copied().chain(hidden).map(String::from);
        fixed.chain(filtered).chain(self.also_left_out.iter().cloned()).collect()
    }
}

/// Two tiles that one line reads may race within a warp and between warps. The barrier that the wider race needs mends both.
fn share_barriers(findings: &mut [Finding]) {
    let read = |finding: &Finding, scope| {
        let Detail::Race(race) = finding.detail else { return None };
        let side = race.accesses.iter().position(|access| !access.writes())?;
        let lacks_barrier = finding.is_error() && (race.scope, race.missing) == (scope, MissingOrder::Barrier);
        finding.sites.get(side).filter(|_| lacks_barrier).map(|site| (finding.kernel.clone(), site.clone()))
    };
    // The first code in its help is that barrier, in the kernel's own language.
    let barrier = |finding: &Finding| Some(finding.help.as_ref()?.split('`').nth(1)?.to_owned());
    let wider = findings.iter().filter_map(|finding| Some((read(finding, RaceScope::Block)?, barrier(finding))));
    let wider = Vec::from_iter(wider);
    for finding in findings {
        if let Some((kernel, site)) = read(finding, RaceScope::Warp)
            && let Some((_, barrier)) = wider.iter().find(|(other, _)| other.0 == kernel && other.1.same_line(&site))
        {
            let barrier = barrier.as_deref().filter(|code| code.ends_with("()")).unwrap_or("__syncthreads()");
            finding.help = Some(format!(
                "put `{barrier}` between the two accesses; the same read also races with other warps, and one barrier \
                 mends both"
            ));
        }
    }
}

fn add_counts(counts: &mut BTreeMap<String, u64>, more: BTreeMap<String, u64>) {
    more.into_iter().for_each(|(kernel, count)| *counts.entry(kernel).or_default() += count);
}
