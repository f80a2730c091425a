//! The engine as a device sees it: launches start, wait and end here, and the host's transfers keep definedness up.

use std::ops::Range;
use std::sync::Arc;

use checks::{LaunchContext, Mark, OutsideRead, Sink};
use ir::{InitialValue, Special, demangle};
use machine::{Allocation, AllocationId, Executable, Fault, KernelId, Launch, Memory};
use report::{Event, Mode, NoVerdict};
use rustc_hash::FxHashMap;

use crate::accesses::Accessed;
use crate::meter::Meter;
use crate::run::{Job, Ticket};
use crate::schedules::LaunchName;
use crate::settings::{FastPaths, Settings};
use crate::stages::Stages;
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
        let stages = Stages::new(&settings, sink);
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

    pub fn undefine(&mut self, allocation: Allocation, runs: impl Iterator<Item = Range<usize>>, mark: Mark) {
        self.stages.taint.undefine(allocation, runs, mark);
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
        self.stages.forget(kernel);
    }
}
