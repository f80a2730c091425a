//! Runs a large launch's blocks each by itself, on all cores, where nobody could tell. This is speculation with rollback.
//!
//! One serial schedule defines what a launch does. Blocks give the same in any order unless one writes bytes that
//! another touches, so each block's accesses are held against the others' marks. An `attempt` is made with `gangs`
//! first. If they doubt, it is made with the plain `steps` and all the checks, which then need to remember only the
//! block that runs.
//!
//! An attempt stands only if it has nothing at all to report. After a conflict, a finding, a fault, a printed word or a
//! block that waits, it is undone, and the launch runs serially. So no report depends on the number of threads.

mod attempt;
mod gangs;
mod saved_pages;
mod steps;

use std::num::NonZero;
use std::sync::OnceLock;

use checks::{GlobalTaint, LaunchContext, Writable};
use ir::{Op, Pc};
use machine::{Doubt, GANG_WARPS, KernelId, Memory, Model, Outcome};
use report::Mode;
use rustc_hash::FxHashMap;

use crate::run::{Execution, Job};
use crate::settings::FastPaths;

/// Gangs are worth setting up for so many warp instructions.
const STEPS_FOR_GANGS: u64 = 8_000;
/// A thread is worth starting for so many, of gangs and of the plain step.
const GANG_STEPS_FOR_A_THREAD: u64 = 150_000;
const STEPS_FOR_A_THREAD: u64 = 40_000;
/// What a loop is taken to multiply a kernel's length by, until a launch has shown it.
const GUESSED_TURNS: u64 = 16;
/// However short a launch is thought to be, the checks would need too much memory to remember writes to so much.
const LARGE_BYTES: u64 = 8 << 20;
/// After so many failures in a row, a kernel is not tried in that way again.
const MAX_FAILURES: u32 = 2;

/// Decides, from what it has seen of each kernel, which launches to try in parallel.
#[derive(Default)]
pub(crate) struct Parallel {
    kernels: FxHashMap<KernelId, Experience>,
    cores: OnceLock<usize>,
}

struct Experience {
    steps_per_warp: u64,
    is_guessed: bool,
    loops: bool,
    /// It has atomics, and no fence to say that blocks read what others wrote.
    may_count: bool,
    gang_width: usize,
    with_gangs: Record,
    with_steps: Record,
}

/// How one way to run a kernel has fared.
#[derive(Clone, Copy, Default)]
struct Record {
    failures: u32,
    needs_one_thread: bool,
}

impl Parallel {
    pub fn forget(&mut self, kernel: KernelId) {
        self.kernels.remove(&kernel);
    }

    /// `None` leaves memory as it was.
    pub fn attempt(&mut self, job: Job, memory: &Memory, taint: &mut GlobalTaint) -> Option<Execution> {
        let Job { context, settings, .. } = job;
        let known = self.kernels.entry(context.executable.id).or_insert_with(|| Experience::guess(context));
        let steps = match settings.fast_paths {
            FastPaths::Never => return None,
            FastPaths::WhenWorthwhile => warps(context).saturating_mul(known.steps_per_warp),
            FastPaths::Always => u64::MAX,
        };
        if steps < STEPS_FOR_GANGS
            || warps(context) > u32::MAX.into()
            || context.launch.needs_plain_step(context.kernel())
        {
            return None;
        }
        let cores = || *self.cores.get_or_init(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        let threads = settings.threads.map_or_else(cores, NonZero::get);
        let wanted = |steps_for_one: u64| context.launch.blocks().min(steps / steps_for_one).max(1) as usize;
        // A loop may be far longer than the guess, and a thread too many costs less than one too few.
        let margin = if known.is_guessed && known.loops { GUESSED_TURNS } else { 1 };
        match known.try_gangs(job, threads.min(wanted(GANG_STEPS_FOR_A_THREAD / margin)), memory, taint) {
            Ok(execution) => Some(execution),
            Err(Doubt::BlocksConflict) => None,
            Err(_) if wanted(STEPS_FOR_A_THREAD) < 2 && !known.saves_memory(job, memory) => None,
            Err(_) => known.try_steps(job, threads.min(wanted(STEPS_FOR_A_THREAD)), memory, taint),
        }
    }

    pub fn note_length(&mut self, context: LaunchContext, outcome: &Outcome) {
        if let Some(known) = self.kernels.get_mut(&context.executable.id) {
            known.steps_per_warp = outcome.warp_instructions / warps(context);
            known.is_guessed = false;
        }
    }
}

impl Experience {
    fn guess(context: LaunchContext) -> Experience {
        let ops = || (0..).map(Pc).zip(context.kernel().code.iter().map(|instruction| &instruction.op));
        let loops = ops().any(|(pc, op)| matches!(op, Op::Branch(target) if *target <= pc));
        // Through these, blocks affect each other with no claim.
        let is_hopeless = context.kernel().uses_heap() || ops().any(|(_, op)| matches!(op, Op::Clock(_)));
        let orders = |op: &Op| matches!(op, Op::Fence(_)) || op.order().is_some_and(|it| it.acquire || it.release);
        let record = Record { failures: if is_hopeless { MAX_FAILURES } else { 0 }, needs_one_thread: false };
        Experience {
            may_count: ops().any(|(_, op)| matches!(op, Op::Atomic(_))) && !ops().any(|(_, op)| orders(op)),
            gang_width: GANG_WARPS,
            with_gangs: record,
            with_steps: record,
            is_guessed: true,
            loops,
            steps_per_warp: context.kernel().code.len() as u64 * if loops { GUESSED_TURNS } else { 1 },
        }
    }

    fn try_gangs(
        &mut self,
        job: Job,
        threads: usize,
        memory: &Memory,
        taint: &mut GlobalTaint,
    ) -> Result<Execution, Doubt> {
        let record = &mut self.with_gangs;
        if record.failures >= MAX_FAILURES || job.context.model != Model::Volta {
            return Err(Doubt::Other("gangs are not tried"));
        }
        loop {
            let threads = if record.needs_one_thread { 1 } else { threads };
            let queue = gangs::UpdateQueue::default();
            match attempt::run(job, threads, memory, taint, |attempt| gangs::work(attempt, self.gang_width, &queue)) {
                Err(Doubt::TooWide) if self.gang_width > 1 => self.gang_width = 1,
                Err(Doubt::NeedsOneThread) if threads > 1 => record.needs_one_thread = true,
                result => {
                    record.failures = if result.is_ok() { 0 } else { record.failures + 1 };
                    return result;
                }
            }
        }
    }

    fn try_steps(&mut self, job: Job, threads: usize, memory: &Memory, taint: &mut GlobalTaint) -> Option<Execution> {
        let record = &mut self.with_steps;
        if record.failures >= MAX_FAILURES {
            return None;
        }
        let mut run = |threads, shares_counters| {
            attempt::run(job, threads, memory, taint, |attempt| steps::work(attempt, shares_counters)).ok()
        };
        let mut result = (threads > 1 && !record.needs_one_thread).then(|| run(threads, false)).flatten();
        // On one thread, only the checks gain.
        if result.is_none() && job.ticket.mode == Mode::Check && (threads == 1 || self.may_count) {
            result = run(1, self.may_count);
            record.needs_one_thread |= result.is_some() && threads > 1;
        }
        record.failures = if result.is_some() { 0 } else { record.failures + 1 };
        result
    }

    fn saves_memory(&self, job: Job, memory: &Memory) -> bool {
        let writable = Writable::of(job.context.kernel(), job.context.launch, memory);
        let may_write_much = || memory.allocations().any(|it| it.size >= LARGE_BYTES && writable.contains(it.id));
        job.ticket.mode == Mode::Check && job.context.launch.blocks() > 1 && self.loops && may_write_much()
    }
}

fn warps(context: LaunchContext) -> u64 {
    context.launch.blocks().saturating_mul(context.launch.warps_per_block().into())
}
