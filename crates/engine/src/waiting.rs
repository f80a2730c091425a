//! A launch that may have to wait for the host, or for another stream.
//!
//! It runs as a coroutine, on a thread of its own. Whichever side runs has the device's memory, definedness and
//! findings, and hands them over when it stops, so the two never run at once.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use checks::{Findings, GlobalTaint, LaunchContext};
use machine::{Executable, Launch, Memory, Plan, Resumable, Strategy};
use report::Mode;

use crate::accesses::Accessed;
use crate::meter::Meter;
use crate::own_thread;
use crate::run::{Execution, Job, Shared, Ticket};

const STACK_BYTES: usize = 8 << 20;

/// A launch that polls memory, and has paused so that others can write it.
pub struct Waiting {
    /// Whether it is proved that the launch cannot end unless they do. If not, it has only polled for long.
    pub is_stuck: bool,
    /// How often it has changed memory so far.
    pub changes: u64,
    /// What it has touched since it started or last went on, if that was asked for.
    pub accesses: Vec<Accessed>,
    pub(crate) coroutine: Coroutine,
    /// The engine's count of calls when it paused; `None` once anything else has happened during a pause.
    pub(crate) paused_at: Option<u64>,
}

/// What has become of memory while a launch was paused.
#[derive(Clone, Copy, PartialEq)]
pub enum Meanwhile {
    MayHaveChanged,
    /// Then a long proof that it is stuck can go on, and the clock that it may read runs ever faster.
    Unchanged,
}

/// The thread of such a launch.
pub(crate) struct Coroutine {
    pub executable: Arc<Executable>,
    pub launch: Launch,
    pub ticket: Ticket,
    /// With `None` if it is not to go on.
    to_launch: Sender<(Lent, Option<Meanwhile>)>,
    from_launch: Receiver<(Lent, Step)>,
}

/// Why the launch has stopped.
#[allow(clippy::large_enum_variant, reason = "it is sent, not stored")]
pub(crate) enum Step {
    Waits { is_stuck: bool, changes: u64, accesses: Vec<Accessed> },
    Ended(Execution),
}

struct Lent(Memory, GlobalTaint, Findings);

impl Shared<'_> {
    fn lend(&mut self) -> Lent {
        let none = Findings::new(self.findings.sink());
        Lent(std::mem::take(self.memory), std::mem::take(self.taint), std::mem::replace(self.findings, none))
    }

    fn take_back(&mut self, Lent(memory, taint, findings): Lent) {
        (*self.memory, *self.taint, *self.findings) = (memory, taint, findings);
    }
}

impl Coroutine {
    /// It begins at the first [`Coroutine::run`].
    pub fn new(job: Job) -> Coroutine {
        let (to_launch, from_engine) = channel::<(Lent, Option<Meanwhile>)>();
        let (to_engine, from_launch) = channel();
        let Job { context, ticket, .. } = job;
        let owned = (context.executable.clone(), context.launch.clone(), context.names.clone(), job.settings.clone());
        let model = context.model;
        let body = move || {
            let (executable, launch, names, settings) = &owned;
            let (Lent(mut memory, mut taint, mut findings), _) = from_engine.recv().ok()?;
            let meter = &Meter::start(findings.sink(), settings.max_memory);
            let job = Job {
                context: LaunchContext { executable, launch, model, names },
                ticket,
                settings,
                meter,
                blocks: None,
            };
            let mut pause = |mut shared: Shared, paused: &Resumable, accesses| {
                let step = Step::Waits { is_stuck: paused.is_stuck(), changes: paused.changes(), accesses };
                _ = to_engine.send((shared.lend(), step));
                from_engine.recv().ok().and_then(|(lent, goes_on)| {
                    shared.take_back(lent);
                    goes_on
                })
            };
            let mut strategy = settings.scheduling.token.as_ref().and_then(|token| token.strategy(ticket.name));
            let strategy = strategy.as_deref_mut().map(|strategy| strategy as &mut dyn Strategy);
            let plan = Plan { strategy, may_wait: true, ..job.plan() };
            let shared = Shared { memory: &mut memory, taint: &mut taint, findings: &mut findings };
            let execution = match ticket.mode {
                Mode::Run => job.run_unchecked(plan, shared, &mut pause),
                Mode::Check => job.run_checked(plan, shared, &mut pause),
            };
            to_engine.send((Lent(memory, taint, findings), Step::Ended(execution))).ok()
        };
        own_thread("launch").stack_size(STACK_BYTES).spawn(body).expect("a thread can be started");
        Coroutine {
            executable: context.executable.clone(),
            launch: context.launch.clone(),
            ticket,
            to_launch,
            from_launch,
        }
    }

    /// Lets the launch run until it stops again, or else ends it where it is.
    pub fn run(&self, mut shared: Shared, goes_on: Option<Meanwhile>) -> Step {
        self.to_launch.send((shared.lend(), goes_on)).expect("the launch has not ended");
        let (lent, step) = self.from_launch.recv().expect("the launch has not panicked");
        shared.take_back(lent);
        step
    }
}
