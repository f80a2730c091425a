//! Runs a large launch's blocks in parallel, on all cores, where nobody could tell. This is speculation with rollback.
//!
//! One serial schedule defines what a launch does. Blocks give the same in any order unless one writes bytes that
//! another touches, so each block's `access_set` is held against the others' in a `conflict_table`. The checks then
//! need to remember only the block that runs, which saves time and memory on one core too. On one core the blocks come
//! in the serial order, so there they may also share counters.
//!
//! The attempt stands only if it has nothing at all to report. After a conflict, a finding, a fault, a printed word or a
//! block that waits, it is undone, and the launch runs serially. So no report depends on the number of threads.

mod access_set;
mod attempt;
mod conflict_table;

use std::num::NonZero;
use std::sync::OnceLock;

use checks::{GlobalTaint, LaunchContext, Writable};
use ir::{Op, Pc};
use machine::{KernelId, Memory, Outcome};
use report::Mode;
use rustc_hash::FxHashMap;

use crate::run::{Execution, Job, Ticket};
use crate::settings::FastPaths;

/// A thread is worth starting for so many warp instructions.
const STEPS_FOR_A_THREAD: u64 = 40_000;
/// What a loop is taken to multiply a kernel's length by, until a launch has shown it.
const GUESSED_TURNS: u64 = 16;
/// However short a launch is thought to be, the checks would need too much memory to remember writes to so much.
const LARGE_BYTES: u64 = 8 << 20;
/// After so many failures in a row, a kernel is run serially from the start.
const MAX_FAILURES: u32 = 2;

/// Decides, from what it has seen of each kernel, which launches to try in parallel.
#[derive(Default)]
pub(crate) struct Parallel {
    kernels: FxHashMap<KernelId, Experience>,
    cores: OnceLock<usize>,
}

struct Experience {
    steps_per_warp: u64,
    loops: bool,
    failures: u32,
    /// It has atomics, and no fence to say that blocks read what others wrote.
    may_count: bool,
    needs_one_thread: bool,
}

impl Parallel {
    pub fn forget(&mut self, kernel: KernelId) {
        self.kernels.remove(&kernel);
    }

    /// `None` leaves memory as it was.
    pub fn attempt(&mut self, job: Job, memory: &Memory, taint: &mut GlobalTaint) -> Option<Execution> {
        let Job { context, settings, ticket: Ticket { mode, .. }, .. } = job;
        let known = self.kernels.entry(context.executable.id).or_insert_with(|| Experience::guess(context));
        let worthwhile = match settings.fast_paths {
            FastPaths::Never => return None,
            _ if context.launch.needs_plain_step(context.kernel()) => return None,
            FastPaths::WhenWorthwhile => warps(context).saturating_mul(known.steps_per_warp) / STEPS_FOR_A_THREAD,
            FastPaths::Always => u64::MAX,
        };
        let wanted = context.launch.blocks().min(worthwhile);
        let may_write_much = || {
            let writable = Writable::of(context.kernel(), context.launch, memory);
            known.loops && memory.allocations().any(|it| it.size >= LARGE_BYTES && writable.contains(it.id))
        };
        let saves_memory = || mode == Mode::Check && context.launch.blocks() > 1 && may_write_much();
        if known.failures >= MAX_FAILURES || wanted < 2 && !saves_memory() {
            return None;
        }
        let cores = || *self.cores.get_or_init(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        let threads = settings.threads.map_or_else(cores, NonZero::get).min(wanted.max(1) as usize);
        let mut result = (threads > 1 && !known.needs_one_thread)
            .then(|| attempt::run(job, threads, false, memory, taint))
            .flatten();
        if result.is_none() && mode == Mode::Check && (threads == 1 || known.may_count) {
            result = attempt::run(job, 1, known.may_count, memory, taint);
            known.needs_one_thread |= result.is_some() && threads > 1;
        }
        known.failures = if result.is_some() { 0 } else { known.failures + 1 };
        result
    }

    pub fn learn(&mut self, context: LaunchContext, outcome: &Outcome) {
        if let Some(known) = self.kernels.get_mut(&context.executable.id) {
            known.steps_per_warp = outcome.warp_instructions / warps(context);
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
        Experience {
            may_count: ops().any(|(_, op)| matches!(op, Op::Atomic(_))) && !ops().any(|(_, op)| orders(op)),
            needs_one_thread: false,
            loops,
            steps_per_warp: context.kernel().code.len() as u64 * if loops { GUESSED_TURNS } else { 1 },
            failures: if is_hopeless { MAX_FAILURES } else { 0 },
        }
    }
}

fn warps(context: LaunchContext) -> u64 {
    context.launch.blocks().saturating_mul(context.launch.warps_per_block().into())
}
