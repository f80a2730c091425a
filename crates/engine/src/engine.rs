//! Takes a launch through its stages. Each stage returns what the next needs.

use std::ops::Range;
use std::sync::Arc;

use checks::{Findings, GlobalTaint, LaunchContext, Sink, Summary, explain_fault};
use ir::demangle;
use machine::{
    Allocation, Executable, FastPaths, Fault, KernelId, Launch, Memory, Outcome, Plan, Strategy, Traced, Unsupported,
};
use report::{Event, Mode, NoVerdict, RaceScope, Snapshot};
use rustc_hash::FxHashMap;

use crate::coverage::Reach;
use crate::memo::{LaunchMemo, Lookup, digest};
use crate::meter::Meter;
use crate::outsiders;
use crate::parallel::Parallel;
use crate::run::{Execution, Job};
use crate::schedules::LaunchName;
use crate::search::{ReferenceRun, Searcher};
use crate::settings::Settings;
use crate::timeline::Recorder;
use crate::trace::Tracer;

/// Runs a device's launches. It lives as long as the device, since undefined values and findings outlast a launch.
pub struct Engine {
    settings: Settings,
    /// The mangled names of the program's variables, by address.
    names: FxHashMap<u64, String>,
    /// How many launches there have been with each fingerprint.
    launches: FxHashMap<u32, u64>,
    /// How many launches there have been of the kernels that the filter wants.
    wanted: u64,
    stages: Stages,
}

/// What the stages keep from one launch to the next.
struct Stages {
    findings: Findings,
    taint: GlobalTaint,
    memo: LaunchMemo,
    parallel: Parallel,
    searcher: Searcher,
    recorder: Option<Recorder>,
    reach: Reach,
    statistics: Statistics,
    has_other_streams: bool,
}

/// A launch, as far as it went.
pub struct Launched {
    /// A fault that stopped it is among the findings already.
    pub end: Result<Option<Fault>, NoVerdict>,
    /// What the kernel printed.
    pub output: Vec<u8>,
}

/// How often each fast path has served, in the runs whose results the program got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    pub superblock_instructions: u64,
    pub parallel_launches: u64,
    pub memoised_launches: u64,
}

impl Engine {
    /// In [`Mode::Run`] it reports only the faults that stop a launch.
    pub fn new(mut settings: Settings, sink: Sink) -> Engine {
        if std::env::var_os("WARPCHECK_FAST_PATHS").is_some_and(|value| value == "off") {
            settings.fast_paths = FastPaths::Never;
        }
        let stages = Stages {
            findings: Findings::new(sink.clone()),
            taint: GlobalTaint::default(),
            memo: LaunchMemo::default(),
            parallel: Parallel::default(),
            searcher: Searcher::new(settings.search.clone()),
            recorder: Recorder::new(&settings, sink),
            reach: Reach::default(),
            statistics: Statistics::default(),
            has_other_streams: false,
        };
        Engine { settings, names: FxHashMap::default(), launches: FxHashMap::default(), wanted: 0, stages }
    }

    pub fn launch(&mut self, executable: &Arc<Executable>, launch: &Launch, memory: &mut Memory) -> Launched {
        let Engine { settings, names, launches, wanted, stages } = self;
        let kernel = demangle(&executable.kernel.name);
        let is_left_out = settings.mode == Mode::Check && !settings.filter.admits(&executable.kernel.name, wanted);
        let fingerprint = LaunchName::fingerprint(&executable.kernel, launch);
        let ordinal = *launches.entry(fingerprint).and_modify(|count| *count += 1).or_insert(1);
        let job = Job {
            context: LaunchContext { executable, launch, model: settings.model_of(&kernel), names },
            name: LaunchName { fingerprint, ordinal },
            mode: if is_left_out { Mode::Run } else { settings.mode },
            settings,
            meter: &Meter::start(stages.findings.sink(), settings.max_memory),
        };
        if is_left_out {
            stages.searcher.pass_over(job.name);
            stages.findings.send(Event::UncheckedLaunchStarted { kernel: kernel.clone() });
        } else {
            stages.findings.send(Event::LaunchStarted { kernel: kernel.clone() });
        }

        let mut launched = stages.recall_or_perform(job, memory);
        if settings.snapshots && matches!(launched.end, Ok(None)) {
            let digest = digest(memory.allocations().map(|allocation| memory.view(allocation.id))) as u64;
            let span = match (launch.blocks(), launch.warps_per_block()) {
                (1, 1) => RaceScope::Warp,
                (1, _) => RaceScope::Block,
                _ => RaceScope::Grid,
            };
            stages.findings.send(Event::Snapshot(Snapshot { kernel, digest: format!("{digest:016x}"), span }));
        }
        if settings.quiet {
            launched.output.clear();
        }
        launched
    }

    pub fn statistics(&self) -> Statistics {
        self.stages.statistics
    }

    /// Says whether the program has streams whose later work could run beside a launch.
    pub fn set_has_other_streams(&mut self, has_other_streams: bool) {
        self.stages.has_other_streams = has_other_streams;
    }

    /// Lets findings call the allocation at `address` by a variable's mangled name.
    pub fn name(&mut self, address: u64, name: String) {
        self.names.insert(address, name);
    }

    pub fn read_by_host(&mut self, allocation: Allocation, bytes: Range<usize>) {
        if self.settings.mode == Mode::Check {
            self.stages.taint.reach_host(allocation, bytes, &mut self.stages.findings);
            self.stages.findings.flush();
        }
    }

    pub fn written_by_host(&mut self, allocation: Allocation, bytes: Range<usize>) {
        if self.settings.mode == Mode::Check {
            self.stages.taint.define(allocation, bytes);
        }
    }

    pub fn copied(&mut self, to: Allocation, start: usize, from: Allocation, bytes: Range<usize>) {
        if self.settings.mode == Mode::Check {
            self.stages.taint.copy(to, start, from, bytes);
        }
    }

    pub fn freed(&mut self, allocation: Allocation) {
        self.names.remove(&allocation.base);
        self.stages.taint.forget(allocation.id);
    }

    /// Drops what is kept for later launches of a kernel. Its findings stay.
    pub fn unloaded(&mut self, kernel: KernelId) {
        self.stages.memo.forget(kernel);
        self.stages.parallel.forget(kernel);
        self.stages.reach.forget(kernel);
    }
}

impl Stages {
    fn recall_or_perform(&mut self, job: Job, memory: &mut Memory) -> Launched {
        let settings = job.settings;
        let is_singled_out = settings.singles_out(job.name);
        let may_skip = settings.fast_paths != FastPaths::Never
            && !is_singled_out
            && !settings.trace
            && !self.searcher.needs_every_launch();
        let before = match self.memo.look_up(job, memory, &mut self.taint, may_skip) {
            Lookup::Applied { output } => {
                self.statistics.memoised_launches += 1;
                self.findings.send(Event::LaunchEnded { warp_instructions: 0 });
                return Launched { end: Ok(None), output };
            }
            Lookup::Missed { before } => before,
        };

        let run = self.first_run(job, memory);
        let (mut outcome, has_error) = self.conclude(job, run, memory);
        enforce_limits(job, &mut outcome);
        // A program outlives a kernel that aborts.
        if matches!(outcome.end, Ok(None | Some(Fault::Assertion { .. } | Fault::Trap { .. }))) {
            self.findings.send(Event::LaunchEnded { warp_instructions: outcome.warp_instructions });
        }
        if job.mode != settings.mode {
            self.taint.trust(job.context.kernel(), &outcome.touched, memory);
        }
        if !is_singled_out && !has_error && matches!(outcome.end, Ok(None)) {
            self.memo.remember(job, before, &outcome, memory, &mut self.taint);
        }
        Launched { end: outcome.end.map_err(|unsupported| job.context.no_verdict(unsupported)), output: outcome.output }
    }

    /// The run whose results the program gets.
    fn first_run(&mut self, job: Job, memory: &mut Memory) -> Execution {
        let mut strategy = job.settings.scheduling.token.as_ref().and_then(|token| token.strategy(job.name));
        if strategy.is_some() {
            self.findings.send(Event::ScheduleApplied);
        }
        if let (Mode::Run, Some(recorder)) = (job.mode, &mut self.recorder) {
            recorder.before_run(job, memory);
        }
        let mut tracer = Tracer::new(job.context, self.findings.sink());
        let mut trace = |step: &Traced| tracer.step(step);
        let strategy = strategy.as_deref_mut().filter(|strategy| !strategy.is_spent());
        let plan = Plan {
            strategy: strategy.map(|strategy| strategy as &mut dyn Strategy),
            tracer: job.settings.trace.then_some(&mut trace),
            ..job.plan()
        };

        let is_unattended = plan.strategy.is_none() && plan.tracer.is_none();
        let parallel = is_unattended.then(|| self.parallel.attempt(job, memory, &mut self.taint)).flatten();
        self.statistics.parallel_launches += u64::from(parallel.is_some());
        let mut run = parallel.unwrap_or_else(|| match job.mode {
            Mode::Run => job.run_unchecked(plan, memory),
            Mode::Check => job.run_checked(plan, memory, &mut self.taint, &mut self.findings),
        });
        self.statistics.superblock_instructions += run.outcome.superblock_instructions;
        self.parallel.learn(job.context, &run.outcome);
        // A token from a report names a launch that once ended with no help.
        if !job.settings.singles_out(job.name)
            && let Some(excuse) = outsiders::excuse(job.context.kernel(), &run.outcome, memory, self.has_other_streams)
        {
            run.outcome.end = Err(excuse);
        }
        run
    }

    /// Reports on the first run, and tries others. Also says whether any showed an error.
    fn conclude(&mut self, job: Job, Execution { outcome, undo }: Execution, memory: &mut Memory) -> (Outcome, bool) {
        job.meter.reruns_begin();
        if let Ok(Some(fault)) = &outcome.end {
            self.findings.add(explain_fault(job.context, fault));
        }
        let first = self.findings.flush();
        if job.mode == Mode::Run {
            return (outcome, first.has_error);
        }
        let reference = ReferenceRun { job, outcome: &outcome, undo };
        let to_record = self.recorder.is_some().then(|| reference.clone());
        self.searcher.search(reference, &first, memory, &mut self.taint, &mut self.findings);
        let later = self.show_host(&outcome, memory);
        if let (Some(recorder), Some(reference)) = (&mut self.recorder, to_record) {
            recorder.after_check(reference, memory, &mut self.taint, &self.findings);
        }
        if let Some(coverage) = self.reach.add(job.context.executable, &outcome.reached) {
            self.findings.send(Event::Coverage(coverage));
        }
        (outcome, first.has_error || later.has_error)
    }

    /// The host reads pinned and managed memory unseen, so what a launch leaves there has reached it.
    fn show_host(&mut self, outcome: &Outcome, memory: &Memory) -> Summary {
        for allocation in outcome.touched.iter().filter_map(|id| memory.get(*id)).filter(|it| it.host_visible) {
            self.taint.reach_host(allocation, 0..allocation.size as usize, &mut self.findings);
        }
        self.findings.flush()
    }
}

/// The machine looks at the limits only now and then.
fn enforce_limits(job: Job, outcome: &mut Outcome) {
    if let (Ok(None), Some(most)) = (&outcome.end, job.settings.steps_passed(outcome)) {
        outcome.end = Err(Unsupported::past_steps(most));
    } else if let (Ok(None), Err(message)) = (&outcome.end, job.meter.weigh()) {
        outcome.end = Err(Unsupported { message, position: None });
    }
}
