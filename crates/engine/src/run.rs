//! One run of a launch on one thread, with or without the checks.

use checks::{AllChecks, Findings, GlobalTaint, LaunchContext, Usage};
use machine::{Audience, Memory, Observer, Outcome, Plan, Position, Resumable, Strategy, Unsupported};
use report::Mode;
use rustc_hash::FxHashMap;

use crate::accesses::{AccessLog, Accessed};
use crate::journal::{Journal, Undo};
use crate::meter::Meter;
use crate::schedules::LaunchName;
use crate::settings::Settings;
use crate::waiting::Meanwhile;

/// A launch, with all that stays the same through its stages.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub context: LaunchContext<'a>,
    pub ticket: Ticket,
    pub settings: &'a Settings,
    pub meter: &'a Meter,
    /// If it is set, only these run.
    pub blocks: Option<&'a [u32]>,
}

/// What the engine has decided about a launch at its start.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    pub name: LaunchName,
    /// A launch that the filter leaves out is only run, whatever the settings say.
    pub mode: Mode,
    pub start_time: u64,
    pub records_accesses: bool,
}

/// What a run changes, and shares with all other launches.
pub(crate) struct Shared<'a> {
    pub memory: &'a mut Memory,
    pub taint: &'a mut GlobalTaint,
    pub findings: &'a mut Findings,
}

/// Lets others run while a launch waits. It is told how the launch stands and what it has touched, and says
/// `None` if it is not to go on.
pub(crate) type Pause<'p> = &'p mut dyn FnMut(Shared, &Resumable, Vec<Accessed>) -> Option<Meanwhile>;

/// A run that has ended.
pub(crate) struct Execution {
    pub outcome: Outcome,
    /// `None` if the run was not checked, or others ran while it waited.
    pub undo: Option<Undo>,
    /// Since it last paused.
    pub accesses: Vec<Accessed>,
    /// What became of the racing reads that it followed.
    pub usages: FxHashMap<Position, Usage>,
    /// If gangs ran it: for each instruction, the lowest block that came to it. Otherwise empty.
    pub first_blocks: Vec<u32>,
}

impl Job<'_> {
    pub fn fallthrough_first(&self) -> bool {
        self.settings.scheduling.fallthrough_first
    }

    /// The schedule that the user's token gives this launch.
    pub fn strategy(&self) -> Option<Box<dyn Strategy>> {
        self.settings.scheduling.token.as_ref()?.strategy(self.ticket.name)
    }

    /// The default schedule.
    pub fn plan<'p>(&self) -> Plan<'p> {
        Plan {
            model: self.context.model,
            fallthrough_first: self.fallthrough_first(),
            max_steps: self.settings.max_steps,

            start_time: self.ticket.start_time,
            blocks: self.blocks.map(Vec::from),
            ..Plan::default()
        }
    }

    pub fn access_log(&self) -> AccessLog<'_> {
        AccessLog::new(self.context, self.ticket.records_accesses)
    }

    pub fn run_unchecked(self, plan: Plan, Shared { memory, taint, findings }: Shared, pause: Pause) -> Execution {
        let mut observers = ((self, self.access_log()), ());
        let outcome = self.run_to_end(plan, memory, &mut observers, |memory, ((_, log), ()), paused| {
            pause(Shared { memory, taint, findings }, paused, log.take())
        });
        Execution {
            outcome,
            undo: None,
            accesses: observers.0.1.finish(),
            usages: FxHashMap::default(),
            first_blocks: Vec::new(),
        }
    }

    pub fn run_checked(self, plan: Plan, shared: Shared, pause: Pause) -> Execution {
        let context = LaunchContext { model: plan.model, ..self.context };
        let checks = AllChecks::new(context, shared.memory, shared.findings, shared.taint);
        self.run_with(checks, plan, shared.memory, pause)
    }

    pub fn run_with(self, mut checks: AllChecks, plan: Plan, memory: &mut Memory, pause: Pause) -> Execution {
        let heap = self.context.kernel().uses_heap().then(|| (memory.clone(), checks.shared().1.shadows()));
        let mut observers = (((self, self.access_log()), Journal::new(memory)), checks);
        let mut outcome = self.run_to_end(plan, memory, &mut observers, |memory, (((_, log), _), checks), paused| {
            let (findings, taint) = checks.shared();
            pause(Shared { memory, taint, findings }, paused, log.take())
        });
        let (((_, log), journal), checks) = observers;
        let aftermath = checks.finish(&outcome, memory);
        if let (Ok(None), Some(unsupported)) = (&outcome.end, aftermath.unsupported) {
            outcome.end = Err(unsupported);
        }
        let undo = Some(Undo::new(journal, aftermath.journal, heap));
        Execution { outcome, undo, accesses: log.finish(), usages: aftermath.usages, first_blocks: Vec::new() }
    }

    fn run_to_end<B: Observer, O: Observer>(
        self,
        plan: Plan,
        memory: &mut Memory,
        observer: &mut (B, O),
        mut pause: impl FnMut(&mut Memory, &mut (B, O), &Resumable) -> Option<Meanwhile>,
    ) -> Outcome {
        let LaunchContext { executable, launch, .. } = self.context;
        let mut outcome =
            machine::launch(executable, launch, plan, memory, &mut Audience(&mut observer.0, &mut observer.1));

        while let Some(mut paused) = outcome.resumable.take() {
            let Some(meanwhile) = pause(memory, observer, &paused) else {
                if !paused.is_stuck() {
                    outcome.end =
                        Err(Unsupported { message: "the launch was given up while it polled".into(), position: None });
                }
                break;
            };
            if meanwhile == Meanwhile::MayHaveChanged {
                paused.note_outside_change();
            }
            let start_time = outcome.end_time - outcome.warp_instructions;
            let plan = Plan { resume: Some(paused), may_wait: true, start_time, ..self.plan() };
            let earlier = std::mem::replace(
                &mut outcome,
                machine::launch(executable, launch, plan, memory, &mut Audience(&mut observer.0, &mut observer.1)),
            );
            outcome.output.splice(..0, earlier.output);
        }
        outcome
    }
}

/// For a run whose plan does not let it wait.
pub(crate) fn never_pauses(_: Shared, _: &Resumable, _: Vec<Accessed>) -> Option<Meanwhile> {
    None
}

/// Lets the meter look at every run.
impl Observer for Job<'_> {
    fn poll(&mut self, block: u32) -> Result<(), String> {
        self.meter.poll(self.context, block)
    }
}
