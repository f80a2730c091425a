//! Takes a launch through its stages. Each stage returns what the next needs.

use checks::{Findings, GlobalTaint, Sink, Summary, explain_fault};
use ir::{Instruction, Op, Pc, Space};
use machine::{Fault, KernelId, Memory, Outcome, Plan, Strategy, Traced, Unsupported};
use report::{Event, Mode, RaceScope, Snapshot, short};

use crate::coverage::Reach;
use crate::engine::{Launched, Progress, Statistics};
use crate::memo::{LaunchMemo, Lookup, State, digest};
use crate::outsiders;
use crate::parallel::Parallel;
use crate::run::{Execution, Job, Shared, never_pauses};
use crate::search::{ReferenceRun, Replayer, Searcher};
use crate::settings::{FastPaths, Settings};
use crate::timeline::Recorder;
use crate::trace::Tracer;
use crate::waiting::{Coroutine, Meanwhile, Step, Waiting};

/// What the stages keep from one launch to the next.
pub(crate) struct Stages {
    pub findings: Findings,
    pub taint: GlobalTaint,
    memo: LaunchMemo,
    parallel: Parallel,
    searcher: Searcher,
    recorder: Option<Recorder>,
    reach: Reach,
    pub statistics: Statistics,
    /// What the device's clock read when the last launch ended.
    pub time: u64,
    /// How many launches and transfers there have been.
    pub calls: u64,
    pub has_other_streams: bool,
}

impl Stages {
    pub fn new(settings: &Settings, sink: Sink) -> Stages {
        Stages {
            findings: Findings::new(sink.clone()),
            taint: GlobalTaint::default(),
            memo: LaunchMemo::default(),
            parallel: Parallel::default(),
            searcher: Searcher::new(settings.search.clone()),
            recorder: Recorder::new(settings, sink),
            reach: Reach::default(),
            statistics: Statistics::default(),
            time: 0,
            calls: 0,
            has_other_streams: false,
        }
    }

    pub fn forget(&mut self, kernel: KernelId) {
        self.memo.forget(kernel);
        self.parallel.forget(kernel);
        self.reach.forget(kernel);
    }

    pub fn shared<'a>(&'a mut self, memory: &'a mut Memory) -> Shared<'a> {
        Shared { memory, taint: &mut self.taint, findings: &mut self.findings }
    }

    pub fn recall_or_perform(&mut self, job: Job, may_wait: bool, memory: &mut Memory) -> Progress {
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

        if job.strategy().is_some() {
            self.findings.send(Event::ScheduleApplied);
        }
        if let (Mode::Run, Some(recorder)) = (job.ticket.mode, &mut self.recorder) {
            recorder.before_run(job, memory);
        }
        let is_steered = job.strategy().is_some_and(|strategy| !strategy.is_spent());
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
    pub fn begin_call(&mut self) {
        self.calls += 1;
        self.findings.flush();
    }

    /// `before` is what the memo needs.
    pub fn finish(&mut self, job: Job, execution: Execution, before: Option<State>, memory: &mut Memory) -> Launched {
        let Execution { mut outcome, undo, accesses, first_blocks, .. } = execution;

        self.parallel.note_length(job.context, &outcome);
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
        let mut strategy = job.strategy();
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
            let strategy = || job.strategy().filter(|it| !it.is_spent());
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
