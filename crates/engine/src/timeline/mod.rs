//! Records windows into launches, for the page that shows their lanes.
//!
//! Nothing is kept while a launch runs. Afterwards it is undone and replayed: a `request` says under which schedules and
//! for which warps, a `first_pass` over each replay finds the steps that matter, the `window` picks those around them, and a
//! second replay lets `capture` take them down. So a recording's size does not depend on the launch's length.

mod action;
mod capture;
mod code;
mod first_pass;
mod flights;
mod overtaking;
mod request;
mod session;
mod sites;
mod window;

use std::sync::Arc;

use machine::{Memory, Plan, Strategy};
use report::recording::Topic;
use report::{Event, Finding, Kind};
use rustc_hash::FxHashSet;

use checks::explain_fault;
use checks::{Findings, Sink};

use crate::run::Execution;
use crate::run::{Job, Shared, never_pauses};
use crate::search::ReferenceRun;
use crate::settings::{Record, Scheduling, Settings};
use checks::GlobalTaint;
use request::Request;
use session::Session;

/// In one process. A page has no room for more.
const MAX_FINDINGS: usize = 60;
const MAX_KERNELS: usize = 8;
/// After replays of so many warp instructions, only the first few findings are still recorded.
const MAX_WORK: u64 = 100_000_000;
const FIRST_FEW: usize = 3;

/// Decides what to record of each launch.
pub(crate) struct Recorder {
    record: Record,
    scheduling: Scheduling,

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
        Some(Recorder {
            record: settings.record.clone()?,
            scheduling: settings.scheduling.clone(),
            sink,
            launches: 0,
            topics: FxHashSet::default(),
            recorded_findings: 0,
            kernels: FxHashSet::default(),
            work: 0,
        })
    }

    /// For a launch that cannot be replayed.
    pub fn pass_over(&mut self) {
        self.launches += 1;
    }

    pub fn after_check(
        &mut self,
        reference: ReferenceRun,
        memory: &mut Memory,
        taint: &mut GlobalTaint,
        found: &Findings,
    ) {
        self.launches += 1;
        let foreseen = foreseen(&reference, memory, taint);
        self.record(reference, memory, taint, found.all().chain(foreseen.all()));
    }

    /// A launch that is only run keeps no journal, so it is first rehearsed as a checked one, and undone.
    pub fn before_run(&mut self, job: Job, memory: &mut Memory) {
        // The rehearsal has its own list of allocations, and copies of those that the host can see.
        let memory = &mut memory.clone();
        memory.host_visible().collect::<Vec<_>>().into_iter().for_each(|id| drop(memory.detach(id)));
        let mut taint = GlobalTaint::default();
        let mut findings = Findings::new(Arc::new(drop));
        memory.allocations().for_each(|allocation| taint.define(allocation, 0..allocation.size as usize));
        let mut strategy = self.scheduling.token.as_ref().and_then(|token| token.strategy(job.ticket.name));
        let strategy = strategy.as_deref_mut().map(|strategy| strategy as &mut dyn Strategy);
        let shared = Shared { memory, taint: &mut taint, findings: &mut findings };
        let Execution { outcome, undo, .. } =
            job.run_checked(Plan { strategy, ..job.plan() }, shared, &mut never_pauses);
        let mut undo = undo.expect("a rehearsal does not pause");

        // A check goes on after a bad address, and a run stops there.
        let bad_access = findings.all().find(|finding| matches!(finding.kind, Kind::OutOfBounds | Kind::Misaligned));
        let fault = outcome.end.iter().flatten().next().map(|fault| explain_fault(job.context, fault).finding);
        let reference = ReferenceRun { job, outcome: &outcome, undo: undo.clone(), first_blocks: &[] };
        self.record(reference, memory, &mut taint, bad_access.or(fault.as_ref()).into_iter());
        undo.swap(memory, &mut taint);
    }

    fn record<'f>(
        &mut self,
        reference: ReferenceRun,
        memory: &mut Memory,
        taint: &mut GlobalTaint,
        findings: impl Iterator<Item = &'f Finding>,
    ) {
        let scheduling = Scheduling { model: reference.job.context.model, ..self.scheduling.clone() };
        let is_singled_out =
            scheduling.token.as_ref().is_some_and(|token| token.launch == Some(reference.job.ticket.name));
        let is_first =
            self.kernels.len() < MAX_KERNELS && self.kernels.insert(reference.job.context.kernel().name.clone());

        if let Record::Runs { runs, launches } = &self.record {
            if launches.contains(&self.launches) || launches.is_empty() && is_first {
                let session = &mut Session::new(reference, memory, taint);
                let request = Request::of_runs(session, runs, self.launches);
                self.take(session, request);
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
        let session = &mut Session::new(reference, memory, taint);
        for (rank, finding, witness) in wanted {
            let has_time =
                self.work + session.replayer.work < MAX_WORK || rank == 0 && self.recorded_findings < FIRST_FEW;
            if has_time && self.recorded_findings < MAX_FINDINGS {
                self.recorded_findings += usize::from(rank == 0);
                let request = Request::of_finding(session, &scheduling, finding, witness);
                self.take(session, request);
            }
        }
        if is_first || is_singled_out {
            let request = Request::of_kernel(session, &scheduling);
            self.take(session, request);
        }
        self.work += session.replayer.work;
    }

    fn take(&self, session: &mut Session, request: Request) {
        if let Some(recording) = capture::record(session, request) {
            (self.sink)(Event::Recorded(recording));
        }
    }
}

/// What will be found if the host reads all that the launch has left. By then it will be too late to replay.
fn foreseen(reference: &ReferenceRun, memory: &Memory, taint: &mut GlobalTaint) -> Findings {
    let mut findings = Findings::new(Arc::new(drop));
    for allocation in reference.outcome.touched.iter().filter_map(|id| memory.get(*id)) {
        let shadow = taint.shadow_of(allocation).clone();
        taint.reach_host(allocation, 0..allocation.size as usize, &mut findings);
        *taint.shadow_of(allocation) = shadow;
    }
    findings.flush();
    findings
}
