//! Records windows into launches, for the page that shows their lanes.
//!
//! Nothing is kept while a launch runs. Afterwards it is undone and replayed: a `shot` says under which schedules and
//! for which warps, a `survey` of each replay finds the steps that matter, the `window` picks those around them, and a
//! second replay lets `capture` take them down. So a recording's size does not depend on the launch's length.

mod action;
mod capture;
mod clues;
mod shot;
mod stage;
mod survey;
mod window;

use std::sync::Arc;

use machine::{Memory, Plan, Strategy};
use report::recording::Topic;
use report::{Event, Finding, Kind};
use rustc_hash::FxHashSet;

use crate::checker::explain;
use crate::describe::Scene;
use crate::findings::{Findings, Sink};
use crate::observer::AllChecks;
use crate::search::{Baseline, LaunchName};
use crate::settings::{Record, Scheduling, Settings};
use crate::taint::GlobalTaint;
use shot::Shot;
use stage::Stage;

/// In one process. A page has no room for more.
const MOST_FINDINGS: usize = 60;
const MOST_KERNELS: usize = 8;
/// After replays of so many warp instructions, only the first few findings are still recorded.
const MOST_WORK: u64 = 100_000_000;
const FIRST_FEW: usize = 3;

pub(crate) struct Recorder {
    record: Record,
    scheduling: Scheduling,
    max_steps: Option<u64>,
    sink: Sink,
    launches: u64,
    /// The findings that have been seen, each with each of its witnesses.
    topics: FxHashSet<Topic>,
    recorded_findings: usize,
    /// By mangled name.
    kernels: FxHashSet<String>,
    work: u64,
}

impl Recorder {
    pub fn new(settings: &Settings, sink: Sink) -> Option<Recorder> {
        let (record, scheduling, max_steps) =
            (settings.record.clone()?, settings.scheduling.clone(), settings.max_steps);
        let (launches, topics, recorded_findings, kernels, work) = Default::default();
        Some(Recorder { record, scheduling, max_steps, sink, launches, topics, recorded_findings, kernels, work })
    }

    pub fn after_check(&mut self, baseline: Baseline, memory: &mut Memory, taint: &mut GlobalTaint, found: &Findings) {
        self.launches += 1;
        if can_be_undone(baseline.scene) {
            let foreseen = foreseen(&baseline, memory, taint);
            self.record(baseline, memory, taint, found.all().chain(foreseen.all()));
        }
    }

    /// A launch that is only run keeps no journal, so it is first rehearsed as a checked one, and undone.
    pub fn before_run(&mut self, scene: Scene, name: LaunchName, memory: &mut Memory) {
        if !can_be_undone(scene) {
            return;
        }
        let (mut taint, mut findings) = (GlobalTaint::default(), Findings::new(Arc::new(drop)));
        memory.allocations().for_each(|allocation| taint.define(allocation, 0..allocation.size as usize));
        let Scheduling { fallthrough_first, ref token, .. } = self.scheduling;
        let mut strategy = token.as_ref().and_then(|token| token.strategy(name));
        let strategy = strategy.as_deref_mut().map(|strategy| strategy as &mut dyn Strategy);
        let plan =
            Plan { model: scene.model, fallthrough_first, strategy, max_steps: self.max_steps, ..Plan::default() };
        let (outcome, mut journal) = AllChecks::new(scene, memory, &mut findings, &mut taint).run(plan, memory);

        // A check goes on after a bad address, and a run stops there.
        let bad_access = findings.all().find(|finding| matches!(finding.kind, Kind::OutOfBounds | Kind::Misaligned));
        let fault = outcome.end.iter().flatten().next().map(|fault| explain(scene, fault).finding);
        let baseline = Baseline { scene, name, fallthrough_first, outcome: &outcome, journal: journal.clone() };
        self.record(baseline, memory, &mut taint, bad_access.or(fault.as_ref()).into_iter());
        journal.swap(memory, &mut taint);
    }

    fn record<'f>(
        &mut self,
        baseline: Baseline,
        memory: &mut Memory,
        taint: &mut GlobalTaint,
        findings: impl Iterator<Item = &'f Finding>,
    ) {
        let scheduling = Scheduling { model: baseline.scene.model, ..self.scheduling.clone() };
        let is_singled_out = scheduling.token.as_ref().is_some_and(|token| token.launch == Some(baseline.name));
        let is_first = self.kernels.len() < MOST_KERNELS && self.kernels.insert(baseline.scene.kernel().name.clone());

        if let Record::Runs { runs, launches } = &self.record {
            if launches.contains(&self.launches) || launches.is_empty() && is_first {
                let stage = &mut Stage::new(baseline, memory, taint);
                let shot = Shot::of_runs(stage, runs, self.launches);
                self.take(stage, shot);
            }
            return;
        }
        let mut wanted = Vec::new();
        for finding in findings.filter(|finding| !finding.sites.is_empty()) {
            // The program's own check has yet to say which witness stands, so each gets a recording.
            let witnesses = finding.witness.iter().flat_map(|first| [first].into_iter().chain(&first.alternatives));
            let witnesses = witnesses.map(Some).chain(finding.witness.is_none().then_some(None));
            for (rank, witness) in witnesses.enumerate() {
                if self.topics.insert(Topic::of(finding, witness.map(|witness| &*witness.schedule))) {
                    wanted.push((rank, finding, witness));
                }
            }
        }
        wanted.sort_by_key(|(rank, finding, _)| (*rank > 0, finding.severity));
        if wanted.is_empty() && !is_first && !is_singled_out {
            return;
        }
        let stage = &mut Stage::new(baseline, memory, taint);
        for (rank, finding, witness) in wanted {
            let has_time = self.work + stage.lab.work < MOST_WORK || rank == 0 && self.recorded_findings < FIRST_FEW;
            if has_time && self.recorded_findings < MOST_FINDINGS {
                self.recorded_findings += usize::from(rank == 0);
                let shot = Shot::of_finding(stage, &scheduling, finding, witness);
                self.take(stage, shot);
            }
        }
        if is_first || is_singled_out {
            let shot = Shot::of_kernel(stage, &scheduling);
            self.take(stage, shot);
        }
        self.work += stage.lab.work;
    }

    fn take(&self, stage: &mut Stage, shot: Shot) {
        if let Some(recording) = capture::record(stage, shot) {
            (self.sink)(Event::Recorded(recording));
        }
    }
}

/// The journal does not hold the heap.
fn can_be_undone(scene: Scene) -> bool {
    !scene.kernel().uses_heap()
}

/// What will be found if the host reads all that the launch has left. By then it will be too late to replay.
fn foreseen(baseline: &Baseline, memory: &Memory, taint: &mut GlobalTaint) -> Findings {
    let mut findings = Findings::new(Arc::new(drop));
    for allocation in baseline.outcome.touched.iter().filter_map(|id| memory.get(*id)) {
        let shadow = taint.shadow_of(allocation).clone();
        taint.reach_host(allocation, 0..allocation.size as usize, &mut findings);
        *taint.shadow_of(allocation) = shadow;
    }
    findings.flush();
    findings
}
