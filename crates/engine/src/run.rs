//! One run of a launch on one thread, with or without the checks.

use checks::{AllChecks, Findings, GlobalTaint, LaunchContext};
use machine::{Memory, Observer, Outcome, Plan, Position, Superblock, WarpId};
use report::Mode;

use crate::journal::{Journal, Undo};
use crate::meter::Meter;
use crate::schedules::LaunchName;
use crate::settings::Settings;

/// A launch, with all that stays the same through its stages.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub context: LaunchContext<'a>,
    pub name: LaunchName,
    /// A launch that the filter leaves out is only run, whatever the settings say.
    pub mode: Mode,
    pub settings: &'a Settings,
    pub meter: &'a Meter,
}

/// A run that has ended.
pub(crate) struct Execution {
    pub outcome: Outcome,
    /// Empty if the run was not checked.
    pub undo: Undo,
}

impl Job<'_> {
    pub fn fallthrough_first(&self) -> bool {
        self.settings.scheduling.fallthrough_first
    }

    /// The default schedule.
    pub fn plan<'p>(&self) -> Plan<'p> {
        Plan {
            model: self.context.model,
            fallthrough_first: self.fallthrough_first(),
            max_steps: self.settings.max_steps,
            fast_paths: self.settings.fast_paths,
            ..Plan::default()
        }
    }

    pub fn run_unchecked(self, plan: Plan, memory: &mut Memory) -> Execution {
        let outcome = machine::launch(self.context.executable, self.context.launch, plan, memory, &mut { self });
        Execution { outcome, undo: Undo::default() }
    }

    pub fn run_checked(
        self,
        plan: Plan,
        memory: &mut Memory,
        taint: &mut GlobalTaint,
        findings: &mut Findings,
    ) -> Execution {
        let context = LaunchContext { model: plan.model, ..self.context };
        let mut observers = (self, (Journal::default(), AllChecks::new(context, memory, findings, taint)));
        let mut outcome = machine::launch(context.executable, context.launch, plan, memory, &mut observers);
        let (_, (journal, checks)) = observers;
        let aftermath = checks.finish();
        if let (Ok(None), Some(unsupported)) = (&outcome.end, aftermath.unsupported) {
            outcome.end = Err(unsupported);
        }
        Execution { outcome, undo: Undo { memory: journal, taint: aftermath.journal } }
    }
}

/// Lets the meter look at every run.
impl Observer for Job<'_> {
    fn poll(&mut self, block: u32) -> Result<(), String> {
        self.meter.poll(self.context, block)
    }

    #[inline(always)]
    fn accepts_superblock(&mut self, _: WarpId, _: Position, _: &Superblock) -> bool {
        true
    }
}
