//! What happens to a launch. A [`Checker`] lives as long as its device, since undefined values and findings outlast one.

use std::ops::Range;
use std::sync::Arc;

use machine::{Allocation, Executable, Fault, Launch, Memory, Outcome, Plan, Strategy, Traced};
use report::{Event, Gap, Mode, Snapshot};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::apart::{Apart, Attempt};
use crate::coverage::Reach;
use crate::describe::{Scene, demangle};
use crate::findings::{Draft, Findings, Sink};
use crate::journal::Journal;
use crate::meter::Meter;
use crate::observer::AllChecks;
use crate::record::Recorder;
use crate::repeats::Repeats;
use crate::search::{Baseline, LaunchName, Searcher};
use crate::settings::Settings;
use crate::taint::GlobalTaint;
use crate::trace::Tracer;
use crate::unchecked::Unchecked;
use crate::{bounds, deadlock, masks, traps};

pub struct Checker {
    settings: Settings,
    findings: Findings,
    taint: GlobalTaint,
    /// The mangled names of the program's variables, by address.
    names: FxHashMap<u64, String>,
    /// How many launches there have been with each fingerprint.
    launches: FxHashMap<u32, u64>,
    left_out: LeftOut,
    searcher: Searcher,
    recorder: Option<Recorder>,
    reach: Reach,
    repeats: Repeats,
    apart: Apart,
    /// Whether the program has streams whose later work could run beside a launch.
    pub has_other_streams: bool,
}

/// What is known of the launches that the filter leaves out.
#[derive(Default)]
struct LeftOut {
    /// The filter's count.
    wanted: u64,
    /// Kept apart, since an unchecked launch must never stand in for a checked one.
    repeats: Repeats,
}

/// A launch, as far as it went.
pub struct Checked {
    /// A fault that stopped it is among the findings already.
    pub end: Result<Option<Fault>, Gap>,
    /// What the kernel printed.
    pub output: Vec<u8>,
}

impl Checker {
    /// In [`Mode::Run`] it reports only the faults that stop a launch.
    pub fn new(settings: Settings, sink: Sink) -> Checker {
        let (taint, names, launches, left_out, reach, repeats, apart) = Default::default();
        let (findings, searcher) = (Findings::new(sink), Searcher::new(settings.search.clone()));
        let recorder = Recorder::new(&settings, findings.sink());
        let has_other_streams = false;
        Checker {
            settings,
            findings,
            taint,
            names,
            launches,
            left_out,
            searcher,
            recorder,
            reach,
            repeats,
            apart,
            has_other_streams,
        }
    }

    pub fn launch(&mut self, executable: &Arc<Executable>, launch: &Launch, memory: &mut Memory) -> Checked {
        let (settings, wanted) = (&self.settings, &mut self.left_out.wanted);
        if settings.mode == Mode::Run || settings.filter.admits(&executable.kernel.name, wanted) {
            return self.perform(executable, launch, false, memory);
        }
        self.switch_to(Mode::Run);
        let checked = self.perform(executable, launch, true, memory);
        self.switch_to(Mode::Check);
        checked
    }

    fn switch_to(&mut self, mode: Mode) {
        self.settings.mode = mode;
        std::mem::swap(&mut self.repeats, &mut self.left_out.repeats);
    }

    fn perform(
        &mut self,
        executable: &Arc<Executable>,
        launch: &Launch,
        is_left_out: bool,
        memory: &mut Memory,
    ) -> Checked {
        let kernel = demangle(&executable.kernel.name);
        self.findings.send(match is_left_out {
            true => Event::UncheckedLaunchStarted { kernel: kernel.clone() },
            false => Event::LaunchStarted { kernel: kernel.clone() },
        });
        let fingerprint = LaunchName::fingerprint(&executable.kernel, launch);
        let ordinal = self.launches.entry(fingerprint).and_modify(|count| *count += 1).or_insert(1);
        let name = LaunchName { fingerprint, ordinal: *ordinal };
        if is_left_out {
            self.searcher.pass_over(name);
        }

        let is_singled_out = self.settings.singles_out(name);
        let may_skip = !is_singled_out && !self.settings.trace && !self.searcher.needs_every_launch();
        let mut checked = match self.repeats.skip(executable, launch, memory, &mut self.taint, may_skip) {
            Ok(output) => {
                self.findings.send(Event::LaunchEnded { warp_instructions: 0 });
                Checked { end: Ok(None), output }
            }
            Err(before) => {
                let meter = Meter::start(self.findings.sink(), self.settings.max_memory);
                let outcome = self.run(executable, launch, (&kernel, name), &meter, memory);
                if is_left_out {
                    self.taint.trust(&executable.kernel, &outcome.touched, memory);
                }
                if !is_singled_out && !self.findings.saw_error && matches!(outcome.end, Ok(None)) {
                    self.repeats.remember(executable, launch, before, &outcome, memory, &mut self.taint);
                }
                let scene = Scene { executable, launch, model: Default::default(), names: &self.names, meter: &meter };
                Checked { end: outcome.end.map_err(|gap| scene.gap(gap)), output: outcome.output }
            }
        };
        if self.settings.snapshots && matches!(checked.end, Ok(None)) {
            let ids: Vec<_> = memory.allocations().map(|allocation| allocation.id).collect();
            let digest = ids.into_iter().fold(0, |digest, id| xxh3_64_with_seed(memory.bytes(id), digest));
            self.findings.send(Event::Snapshot(Snapshot { kernel, digest: format!("{digest:016x}") }));
        }
        if self.settings.quiet {
            checked.output.clear();
        }
        checked
    }

    fn run(
        &mut self,
        executable: &Arc<Executable>,
        launch: &Launch,
        (kernel, name): (&str, LaunchName),
        meter: &Meter,
        memory: &mut Memory,
    ) -> Outcome {
        let (settings, findings) = (&self.settings, &mut self.findings);
        let model = settings.model_of(kernel);
        let scene = Scene { executable, launch, model, names: &self.names, meter };
        let mut strategy = settings.scheduling.token.as_ref().and_then(|token| token.strategy(name));
        if strategy.is_some() {
            findings.send(Event::ScheduleApplied);
        }
        if let (Mode::Run, Some(recorder)) = (settings.mode, &mut self.recorder) {
            recorder.before_run(scene, name, memory);
        }
        let mut tracer = Tracer::new(scene, findings.sink());
        let mut trace = |step: &Traced| tracer.step(step);
        let strategy = strategy.as_deref_mut().filter(|strategy| !strategy.is_spent());
        let plan = Plan {
            strategy: strategy.map(|strategy| strategy as &mut dyn Strategy),
            tracer: settings.trace.then_some(&mut trace),
            ..settings.plan(model)
        };

        (findings.saw_error, findings.saw_race) = (false, false);
        let (mode, is_unattended) = (settings.mode, plan.strategy.is_none() && plan.tracer.is_none());
        let attempt = is_unattended.then_some(Attempt { scene, settings });
        let (mut outcome, journal) = match attempt.and_then(|it| self.apart.attempt(it, memory, &mut self.taint)) {
            Some(result) => result,
            None if mode == Mode::Run => (
                machine::launch(executable, launch, plan, memory, &mut Unchecked { scene, claims: None }),
                Journal::default(),
            ),
            None => AllChecks::new(scene, memory, findings, &mut self.taint).run(plan, memory),
        };
        self.apart.learn(scene, &outcome);
        // A token from a report names a launch that once ended with no help.
        if !settings.singles_out(name) {
            deadlock::allow_for_outsiders(scene, &mut outcome, memory, self.has_other_streams);
        }
        meter.reruns_begin();
        if let Ok(Some(fault)) = &outcome.end {
            findings.add(explain(scene, fault));
        }
        findings.flush();
        if mode == Mode::Check {
            let baseline = Baseline {
                scene,
                name,
                outcome: &outcome,
                journal,
                fallthrough_first: settings.scheduling.fallthrough_first,
            };
            let recording = self.recorder.as_mut().map(|recorder| (recorder, baseline.clone()));
            self.searcher.search(baseline, memory, &mut self.taint, findings);
            // The host reads pinned and managed memory unseen, so what a launch leaves there has reached it.
            for allocation in outcome.touched.iter().filter_map(|id| memory.get(*id)).filter(|it| it.host_visible) {
                self.taint.reach_host(allocation, 0..allocation.size as usize, findings);
            }
            findings.flush();
            if let Some((recorder, baseline)) = recording {
                recorder.after_check(baseline, memory, &mut self.taint, findings);
            }
            self.reach
                .add(executable, &outcome.reached)
                .into_iter()
                .for_each(|coverage| findings.send(Event::Coverage(coverage)));
        }
        // The machine looks at the limits only now and then.
        if let (Ok(None), Some(most)) = (&outcome.end, settings.steps_passed(&outcome)) {
            outcome.end = Err(machine::Gap::past_steps(most));
        } else if let (Ok(None), Err(message)) = (&outcome.end, meter.weigh()) {
            outcome.end = Err(machine::Gap { message, position: None });
        }
        // A program outlives a kernel that aborts.
        if matches!(outcome.end, Ok(None | Some(Fault::Assertion { .. } | Fault::Trap { .. }))) {
            findings.send(Event::LaunchEnded { warp_instructions: outcome.warp_instructions });
        }
        outcome
    }

    /// Lets findings call the allocation at `address` by a variable's mangled name.
    pub fn name(&mut self, address: u64, name: String) {
        self.names.insert(address, name);
    }

    pub fn read_by_host(&mut self, allocation: Allocation, bytes: Range<usize>) {
        if self.settings.mode == Mode::Check {
            self.taint.reach_host(allocation, bytes, &mut self.findings);
            self.findings.flush();
        }
    }

    pub fn written_by_host(&mut self, allocation: Allocation, bytes: Range<usize>) {
        if self.settings.mode == Mode::Check {
            self.taint.define(allocation, bytes);
        }
    }

    pub fn copied(&mut self, to: Allocation, start: usize, from: Allocation, bytes: Range<usize>) {
        if self.settings.mode == Mode::Check {
            self.taint.copy(to, start, from, bytes);
        }
    }

    pub fn freed(&mut self, allocation: Allocation) {
        self.taint.forget(allocation.id);
    }
}

/// The finding for a fault that stopped a launch.
pub(crate) fn explain(scene: Scene, fault: &Fault) -> Draft {
    match *fault {
        Fault::BadAccess(ref access) => bounds::explain(scene, access),
        Fault::Deadlock(ref deadlock) => deadlock::explain(scene, deadlock),
        Fault::Apart { warp, group, mask, missing } => masks::explain_apart(scene, warp, group, mask, missing),
        Fault::Assertion { .. } | Fault::Trap { .. } => traps::explain(scene, fault),
    }
}
