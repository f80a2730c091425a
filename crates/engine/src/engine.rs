//! Takes a launch through its stages. Each stage returns what the next needs.

use std::ops::Range;
use std::sync::Arc;

use checks::{Findings, GlobalTaint, LaunchContext, Mark, OutsideRead, Sink, Summary, explain_fault};
use ir::{InitialValue, Instruction, Op, Pc, Space, Special, demangle};
use machine::{
    Allocation, AllocationId, Executable, Fault, KernelId, Launch, Memory, Outcome, Plan, Strategy, Traced, Unsupported,
};
use report::{Event, Mode, NoVerdict, RaceScope, Snapshot, short};
use rustc_hash::FxHashMap;

use crate::accesses::Accessed;
use crate::coverage::Reach;

use crate::memo::{LaunchMemo, Lookup, State, digest};
use crate::meter::Meter;
use crate::outsiders;
use crate::parallel::Parallel;
use crate::run::{Execution, Job, Shared, Ticket, never_pauses};
use crate::schedules::LaunchName;
use crate::search::{ReferenceRun, Replayer, Searcher};
use crate::settings::{FastPaths, Settings};
use crate::timeline::Recorder;
use crate::trace::Tracer;
use crate::waiting::{Coroutine, Meanwhile, Step, Waiting};

/// What the clock counts between two launches, in nanoseconds.
const LAUNCH_LATENCY: u64 = 4000;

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
    /// What the device's clock read when the last launch ended.
    time: u64,
    /// How many launches and transfers there have been.
    calls: u64,
    has_other_streams: bool,
}

/// What the caller wants of one launch.
#[derive(Clone, Copy, Debug, Default)]
pub struct LaunchOptions {
    /// Lists the global bytes that it touches, which costs time.
    pub records_accesses: bool,
    /// The host or other work may write what its loops poll, so it is to pause where it would wait for that.
    pub may_wait: bool,
}

/// How far a launch has come.
pub enum Progress {
    Ended(Launched),
    /// It goes on with [`Engine::resume`], or ends with [`Engine::give_up`]. Other launches may run meanwhile.
    Waiting(Waiting),
}

/// A launch, as far as it went.
pub struct Launched {
    /// A fault that stopped it is among the findings already.
    pub end: Result<Option<Fault>, NoVerdict>,
    /// What the kernel printed.
    pub output: Vec<u8>,
    /// What it has touched since it started or last went on, if that was asked for.
    pub accesses: Vec<Accessed>,
    /// The allocations that it has read or written.
    pub touched: Vec<AllocationId>,
}

/// How often each fast path has served, in the runs whose results the program got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    /// Launches whose blocks ran each by itself.
    pub parallel_launches: u64,
    /// Those of them that gangs ran.
    pub gang_launches: u64,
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
            time: 0,
            calls: 0,
            has_other_streams: false,
        };
        Engine { settings, names: FxHashMap::default(), launches: FxHashMap::default(), wanted: 0, stages }
    }

    /// Runs a launch that nothing runs beside.
    pub fn launch(&mut self, executable: &Arc<Executable>, launch: &Launch, memory: &mut Memory) -> Launched {
        match self.start(executable, launch, LaunchOptions::default(), memory) {
            Progress::Ended(launched) => launched,
            Progress::Waiting(_) => unreachable!("it may not wait"),
        }
    }

    pub fn start(
        &mut self,
        executable: &Arc<Executable>,
        launch: &Launch,
        options: LaunchOptions,
        memory: &mut Memory,
    ) -> Progress {
        let Engine { settings, names, launches, wanted, stages } = self;
        stages.begin_call();
        // A launch with a number of its own never repeats another, so only one that reads it gets one.
        let reads_id =
            executable.kernel.initial_values.iter().any(|(_, it)| *it == InitialValue::Special(Special::GridId));
        let launch = if reads_id { &Launch { id: stages.calls as u32, ..launch.clone() } } else { launch };
        let kernel = demangle(&executable.kernel.name);
        let is_left_out = settings.mode == Mode::Check && !settings.filter.admits(&executable.kernel.name, wanted);
        let fingerprint = LaunchName::fingerprint(&executable.kernel, launch);
        let ordinal = *launches.entry(fingerprint).and_modify(|count| *count += 1).or_insert(1);
        let job = Job {
            context: LaunchContext { executable, launch, model: settings.model_of(&kernel), names },
            ticket: Ticket {
                name: LaunchName { fingerprint, ordinal },
                mode: if is_left_out { Mode::Run } else { settings.mode },
                start_time: stages.time + LAUNCH_LATENCY,
                records_accesses: options.records_accesses,
            },
            settings,
            meter: &Meter::start(stages.findings.sink(), settings.max_memory),
            blocks: None,
        };
        if is_left_out {
            stages.findings.send(Event::UncheckedLaunchStarted { kernel });
        } else {
            stages.findings.send(Event::LaunchStarted { kernel });
        }

        stages.recall_or_perform(job, options.may_wait, memory)
    }

    pub fn resume(&mut self, waiting: Waiting, meanwhile: Meanwhile, memory: &mut Memory) -> Progress {
        self.go_on(waiting, Some(meanwhile), memory)
    }

    /// Ends a launch that nothing will help. If it is stuck, that is a deadlock.
    pub fn give_up(&mut self, waiting: Waiting, memory: &mut Memory) -> Launched {
        match self.go_on(waiting, None, memory) {
            Progress::Ended(launched) => launched,
            Progress::Waiting(_) => unreachable!("it was told to end"),
        }
    }

    fn go_on(
        &mut self,
        Waiting { coroutine, paused_at, .. }: Waiting,
        goes_on: Option<Meanwhile>,
        memory: &mut Memory,
    ) -> Progress {
        let Engine { settings, names, stages, .. } = self;
        let is_undisturbed = paused_at == Some(stages.calls);
        if is_undisturbed {
            stages.calls += 1;
        } else {
            stages.begin_call();
        }
        let mut execution = match coroutine.run(stages.shared(memory), goes_on) {
            Step::Waits { is_stuck, changes, accesses } => {
                let paused_at = is_undisturbed.then_some(stages.calls);
                return Progress::Waiting(Waiting { is_stuck, changes, accesses, coroutine, paused_at });
            }
            Step::Ended(execution) => execution,
        };
        // A replay would lack what others did meanwhile. The host's own stores are not counted.
        let may_have_met_host =
            execution.outcome.touched.iter().any(|id| memory.get(*id).is_none_or(|it| it.host_visible));
        execution.undo.take_if(|_| !is_undisturbed || may_have_met_host || coroutine.executable.kernel.uses_heap());
        let Coroutine { executable, launch, ticket, .. } = &coroutine;
        let context =
            LaunchContext { executable, launch, model: settings.model_of(&demangle(&executable.kernel.name)), names };
        let meter = &Meter::start(stages.findings.sink(), settings.max_memory);
        Progress::Ended(stages.finish(
            Job { context, ticket: *ticket, settings, meter, blocks: None },
            execution,
            None,
            memory,
        ))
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
        self.stages.begin_call();
        if self.settings.mode == Mode::Check {
            self.stages.taint.reach_host(allocation, bytes, &mut self.stages.findings);
            self.stages.findings.flush();
        }
    }

    pub fn written_by_host(&mut self, allocation: Allocation, bytes: Range<usize>) {
        self.stages.begin_call();
        if self.settings.mode == Mode::Check {
            self.stages.taint.define(allocation, bytes);
        }
    }

    pub fn copied(&mut self, to: Allocation, start: usize, from: Allocation, bytes: Range<usize>) {
        self.stages.begin_call();
        if self.settings.mode == Mode::Check {
            self.stages.taint.copy(to, start, from, bytes);
        }
    }

    /// These four are for work that is computed outside the machine.
    pub fn undefined_runs(&mut self, allocation: Allocation, bytes: Range<usize>) -> Vec<(Range<usize>, Mark)> {
        if self.settings.mode == Mode::Check { self.stages.taint.undefined_runs(allocation, bytes) } else { Vec::new() }
    }

    pub fn mark_results(&mut self, read: OutsideRead, input: Mark) -> Mark {
        self.stages.taint.mark_results(read, input)
    }

    pub fn spoil(&mut self, allocation: Allocation, runs: impl Iterator<Item = Range<usize>>, mark: Mark) {
        self.stages.taint.spoil(allocation, runs, mark);
    }

    pub fn returned_to_host(&mut self, mark: Mark) {
        self.stages.taint.outside_reaches_host(mark, &mut self.stages.findings);
        self.stages.findings.flush();
    }

    pub fn freed(&mut self, allocation: Allocation) {
        self.stages.begin_call();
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
    fn shared<'a>(&'a mut self, memory: &'a mut Memory) -> Shared<'a> {
        Shared { memory, taint: &mut self.taint, findings: &mut self.findings }
    }

    fn recall_or_perform(&mut self, job: Job, may_wait: bool, memory: &mut Memory) -> Progress {
        let settings = job.settings;
        let may_skip = settings.fast_paths != FastPaths::Never
            && !settings.singles_out(job.ticket.name)
            && !settings.trace
            && !self.searcher.needs_every_launch();
        let before = match self.memo.look_up(job, memory, &mut self.taint, may_skip) {
            Lookup::Applied { output, accesses, touched } => {
                self.statistics.memoised_launches += 1;
                self.findings.send(Event::LaunchEnded { warp_instructions: 0 });
                return Progress::Ended(self.hand_over(
                    job,
                    Launched { end: Ok(None), output, accesses, touched },
                    memory,
                ));
            }
            Lookup::Missed { before } => before,
        };

        if settings.scheduling.token.as_ref().is_some_and(|token| token.strategy(job.ticket.name).is_some()) {
            self.findings.send(Event::ScheduleApplied);
        }
        if let (Mode::Run, Some(recorder)) = (job.ticket.mode, &mut self.recorder) {
            recorder.before_run(job, memory);
        }
        let is_steered = settings
            .scheduling
            .token
            .as_ref()
            .and_then(|token| token.strategy(job.ticket.name))
            .is_some_and(|strategy| !strategy.is_spent());
        let parallel =
            (!is_steered && !settings.trace).then(|| self.parallel.attempt(job, memory, &mut self.taint)).flatten();
        self.statistics.parallel_launches += u64::from(parallel.is_some());
        self.statistics.gang_launches += u64::from(parallel.as_ref().is_some_and(|it| !it.first_blocks.is_empty()));
        let execution = match parallel {
            Some(execution) => execution,
            None if may_wait && !settings.trace && can_poll(job) => {
                let coroutine = Coroutine::new(job);
                match coroutine.run(self.shared(memory), Some(Meanwhile::Unchanged)) {
                    Step::Waits { is_stuck, changes, accesses } => {
                        return Progress::Waiting(Waiting {
                            is_stuck,
                            changes,
                            accesses,
                            coroutine,
                            paused_at: Some(self.calls),
                        });
                    }
                    Step::Ended(execution) => execution,
                }
            }
            None => self.run_serially(job, memory),
        };
        Progress::Ended(self.finish(job, execution, before, memory))
    }

    /// What a paused launch has shown so far must not be taken for this call's.
    fn begin_call(&mut self) {
        self.calls += 1;
        self.findings.flush();
    }

    /// `before` is what the memo needs.
    fn finish(&mut self, job: Job, execution: Execution, before: Option<State>, memory: &mut Memory) -> Launched {
        let Execution { mut outcome, undo, accesses, first_blocks, .. } = execution;

        self.parallel.learn(job.context, &outcome);
        let has_error = self.conclude(
            job,
            &outcome,
            undo.map(|undo| ReferenceRun { job, outcome: &outcome, undo, first_blocks: &first_blocks }),
            memory,
        );
        enforce_limits(job, &mut outcome);
        self.time = self.time.max(outcome.end_time);
        // A program outlives a kernel that aborts.
        if matches!(outcome.end, Ok(None | Some(Fault::Assertion { .. } | Fault::Trap { .. }))) {
            self.findings.send(Event::LaunchEnded { warp_instructions: outcome.warp_instructions });
        }
        if job.ticket.mode != job.settings.mode {
            self.taint.trust(job.context.kernel(), &outcome.touched, memory);
        }
        if !job.settings.singles_out(job.ticket.name) && !has_error && matches!(outcome.end, Ok(None)) {
            self.memo.remember(job, before, (&outcome, &accesses), memory, &mut self.taint);
        }
        let end = outcome.end.map_err(|unsupported| job.context.no_verdict(unsupported));
        self.hand_over(job, Launched { end, output: outcome.output, accesses, touched: outcome.touched }, memory)
    }

    fn hand_over(&self, job: Job, mut launched: Launched, memory: &Memory) -> Launched {
        if job.settings.snapshots && matches!(launched.end, Ok(None)) {
            let digest = digest(memory.allocations().map(|allocation| memory.view(allocation.id))) as u64;
            let span = match (job.context.launch.blocks(), job.context.launch.warps_per_block()) {
                (1, 1) => RaceScope::Warp,
                (1, _) => RaceScope::Block,
                _ => RaceScope::Grid,
            };
            let kernel = job.context.kernel_name();
            self.findings.send(Event::Snapshot(Snapshot { kernel, digest: format!("{digest:016x}"), span }));
        }
        if job.settings.quiet {
            launched.output.clear();
        }
        launched
    }

    fn run_serially(&mut self, job: Job, memory: &mut Memory) -> Execution {
        let mut strategy = job.settings.scheduling.token.as_ref().and_then(|token| token.strategy(job.ticket.name));
        let mut tracer = Tracer::new(job.context, self.findings.sink());
        let mut trace = |step: &Traced| tracer.step(step);
        let strategy = strategy.as_deref_mut().filter(|strategy| !strategy.is_spent());
        let plan = Plan {
            strategy: strategy.map(|strategy| strategy as &mut dyn Strategy),
            tracer: job.settings.trace.then_some(&mut trace),
            ..job.plan()
        };

        let mut run = match job.ticket.mode {
            Mode::Run => job.run_unchecked(plan, self.shared(memory), &mut never_pauses),
            Mode::Check => job.run_checked(plan, self.shared(memory), &mut never_pauses),
        };
        // A token from a report names a launch that once ended with no help.
        if !job.settings.singles_out(job.ticket.name)
            && let Some(excuse) = outsiders::excuse(job.context.kernel(), &run.outcome, memory, self.has_other_streams)
        {
            run.outcome.end = Err(excuse);
        }
        run
    }

    /// Reports on the first run, and tries others. Says whether any showed an error.
    fn conclude(&mut self, job: Job, outcome: &Outcome, reference: Option<ReferenceRun>, memory: &mut Memory) -> bool {
        job.meter.reruns_begin();

        if let Some(own) =
            reference.as_ref().filter(|_| !self.findings.suspects.is_empty() && matches!(outcome.end, Ok(None)))
        {
            let strategy = || {
                job.settings
                    .scheduling
                    .token
                    .as_ref()
                    .and_then(|token| token.strategy(job.ticket.name))
                    .filter(|it| !it.is_spent())
            };
            Replayer::new(own.clone(), memory, &mut self.taint).settle(
                &mut self.findings,
                (job.context.model, job.fallthrough_first()),
                strategy,
            );
        }
        if let Ok(Some(fault)) = &outcome.end {
            // A race comes before the fault that it may have caused.
            self.findings.uphold_suspects();
            self.findings.add(explain_fault(job.context, fault));
        }
        let first = self.findings.flush();
        if job.ticket.mode == Mode::Run {
            return first.has_error;
        }
        let to_record = reference.as_ref().filter(|_| self.recorder.is_some()).cloned();
        match reference {
            Some(reference) => self.searcher.search(reference, &first, memory, &mut self.taint, &mut self.findings),
            None => self.findings.send(Event::LeftOut(format!(
                "other schedules of `{}`, which waited for other work",
                short(&job.context.kernel_name())
            ))),
        }
        let later = self.show_host(outcome, memory);
        match (&mut self.recorder, to_record) {
            (Some(recorder), Some(reference)) => {
                recorder.after_check(reference, memory, &mut self.taint, &self.findings)
            }
            (Some(recorder), None) => recorder.pass_over(),
            (None, _) => {}
        }
        if let Some(coverage) = self.reach.add(job.context.executable, &outcome.reached) {
            self.findings.send(Event::Coverage(coverage));
        }
        first.has_error || later.has_error
    }

    /// The host reads pinned and managed memory unseen, so what a launch leaves there has reached it.
    fn show_host(&mut self, outcome: &Outcome, memory: &Memory) -> Summary {
        for allocation in outcome.touched.iter().filter_map(|id| memory.get(*id)).filter(|it| it.host_visible) {
            self.taint.reach_host(allocation, 0..allocation.size as usize, &mut self.findings);
        }
        self.findings.flush()
    }
}

/// Whether the kernel has a loop and a strong read of what may be global memory.
fn can_poll(job: Job) -> bool {
    let code = &job.context.kernel().code;
    let polls = |op: &Op| {
        let is_global = op.address().is_some_and(|address| matches!(address.space, Space::Global | Space::Generic));
        is_global
            && match op {
                Op::Load(load) => load.order.is_strong(),
                Op::Atomic(atomic) => atomic.result.is_some(),
                _ => false,
            }
    };
    let goes_back = |(pc, instruction): (Pc, &Instruction)| instruction.successors(pc).iter().any(|next| *next <= pc);
    code.iter().any(|instruction| polls(&instruction.op)) && (0..).map(Pc).zip(code).any(goes_back)
}

/// The machine looks at the limits only now and then.
fn enforce_limits(job: Job, outcome: &mut Outcome) {
    if let (Ok(None), Some(most)) = (&outcome.end, job.settings.steps_passed(outcome)) {
        outcome.end = Err(Unsupported::past_steps(most));
    } else if let (Ok(None), Err(message)) = (&outcome.end, job.meter.weigh()) {
        outcome.end = Err(Unsupported { message, position: None });
    }
}
