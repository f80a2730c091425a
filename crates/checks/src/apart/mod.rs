//! Runs a large launch's blocks apart from each other, on all cores, where nobody could tell.
//!
//! One serial schedule defines what a launch does. Blocks give the same in any order unless one writes bytes that
//! another touches, so each block's `claims` are held against the others' in a `ledger`. The checks then need to
//! remember only the block that runs, which saves time and memory on one core too. On one core the blocks come in
//! the serial order, so there they may also share counters.
//!
//! The attempt stands only if it has nothing at all to report. At the first clash, finding, fault or printed word, or a
//! block that waits, it is undone, and the launch runs serially. So no report depends on the number of threads.

mod attempt;
mod claims;
mod ledger;

use std::num::NonZero;
use std::sync::{Arc, OnceLock};

pub(crate) use attempt::Attempt;
pub(crate) use claims::Claims;
use ir::{Op, Pc};
use machine::{Memory, Outcome};
use report::Mode;
use rustc_hash::FxHashMap;

use crate::describe::Scene;
use crate::journal::Journal;
use crate::taint::GlobalTaint;
use crate::writable::Writable;

/// A thread is worth starting for so many warp instructions.
const STEPS_FOR_A_THREAD: u64 = 40_000;
/// What a loop is taken to multiply a kernel's length by, until a launch has shown it.
const GUESSED_TURNS: u64 = 16;
/// However short a launch is thought to be, the checks would need too much memory to remember writes to so much.
const LARGE_BYTES: u64 = 8 << 20;
/// After so many failures in a row, a kernel is run serially from the start.
const MOST_FAILURES: u32 = 2;

#[derive(Default)]
pub(crate) struct Apart {
    /// By the address of the executable.
    kernels: FxHashMap<usize, Experience>,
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

impl Apart {
    /// `None` leaves memory as it was.
    pub fn attempt(
        &mut self,
        attempt: Attempt,
        memory: &mut Memory,
        taint: &mut GlobalTaint,
    ) -> Option<(Outcome, Journal)> {
        let (Attempt { scene, settings }, mode) = (attempt, attempt.settings.mode);
        let known =
            self.kernels.entry(Arc::as_ptr(scene.executable) as usize).or_insert_with(|| Experience::guess(scene));
        let wanted = scene.launch.blocks().min(warps(scene).saturating_mul(known.steps_per_warp) / STEPS_FOR_A_THREAD);
        let may_write_much = || {
            let writable = Writable::of(scene.kernel(), scene.launch, memory);
            known.loops && memory.allocations().any(|it| it.size >= LARGE_BYTES && writable.contains(it.id))
        };
        let saves_memory = || mode == Mode::Check && scene.launch.blocks() > 1 && may_write_much();
        if known.failures >= MOST_FAILURES || wanted < 2 && !saves_memory() {
            return None;
        }
        let cores = || *self.cores.get_or_init(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        let threads = settings.threads.map_or_else(cores, NonZero::get).min(wanted.max(1) as usize);
        let mut result =
            (threads > 1 && !known.needs_one_thread).then(|| attempt.run(threads, false, memory, taint)).flatten();
        if result.is_none() && mode == Mode::Check && (threads == 1 || known.may_count) {
            result = attempt.run(1, known.may_count, memory, taint);
            known.needs_one_thread |= result.is_some() && threads > 1;
        }
        known.failures = if result.is_some() { 0 } else { known.failures + 1 };
        result
    }

    pub fn learn(&mut self, scene: Scene, outcome: &Outcome) {
        if let Some(known) = self.kernels.get_mut(&(Arc::as_ptr(scene.executable) as usize)) {
            known.steps_per_warp = outcome.warp_instructions / warps(scene);
        }
    }
}

impl Experience {
    fn guess(scene: Scene) -> Experience {
        let ops = || (0..).map(Pc).zip(scene.kernel().code.iter().map(|instruction| &instruction.op));
        let loops = ops().any(|(pc, op)| matches!(op, Op::Branch(target) if *target <= pc));
        // Through these, blocks affect each other with no claim.
        let is_hopeless = scene.kernel().uses_heap() || ops().any(|(_, op)| matches!(op, Op::Clock(_)));
        let orders = |op: &Op| matches!(op, Op::Fence(_)) || op.order().is_some_and(|it| it.acquire || it.release);
        Experience {
            may_count: ops().any(|(_, op)| matches!(op, Op::Atomic(_))) && !ops().any(|(_, op)| orders(op)),
            needs_one_thread: false,
            loops,
            steps_per_warp: scene.kernel().code.len() as u64 * if loops { GUESSED_TURNS } else { 1 },
            failures: if is_hopeless { MOST_FAILURES } else { 0 },
        }
    }
}

fn warps(scene: Scene) -> u64 {
    scene.launch.blocks().saturating_mul(scene.launch.warps_per_block().into())
}
