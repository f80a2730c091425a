//! Runs a large launch's blocks apart from each other, on all cores, where nobody could tell.
//!
//! One serial schedule defines what a launch does. Blocks give the same in any order unless one writes bytes that
//! another touches, so each block's `claims` are held against the others' in a `ledger`. The checks then need to
//! remember only the block that runs, which saves time and memory on one core too. On one core the blocks come in
//! the serial order, so there they may also share counters.
//!
//! The attempt stands only if it has nothing at all to report. At the first clash, finding, fault or printed word, or a
//! block that waits, it is undone, and the launch runs serially. So no report depends on the number of threads.

mod claims;
mod ledger;

use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub(crate) use claims::Claims;
use ir::{Op, Pc};
use ledger::Ledger;
use machine::{Memory, Outcome, Plan};
use report::Mode;
use rustc_hash::FxHashMap;

use crate::describe::Scene;
use crate::findings::Findings;
use crate::observer::AllChecks;
use crate::search::Journal;
use crate::settings::Settings;
use crate::taint::GlobalTaint;
use crate::unchecked::Unchecked;
use crate::writable::Writable;

/// A thread is worth starting for so many warp instructions.
const STEPS_FOR_A_THREAD: u64 = 40_000;
/// What a loop is taken to multiply a kernel's length by, until a launch has shown it.
const GUESSED_TURNS: u64 = 16;
/// Each thread takes blocks about so many times, so that all end together.
const HELPINGS: u64 = 64;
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
    failures: u32,
    /// It has atomics, and no fence to say that blocks read what others wrote.
    may_count: bool,
    needs_one_thread: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    pub scene: Scene<'a>,
    pub settings: &'a Settings,
    pub mode: Mode,
}

impl Apart {
    /// `None` leaves memory as it was.
    pub fn attempt(
        &mut self,
        attempt: Attempt,
        memory: &mut Memory,
        taint: &mut GlobalTaint,
    ) -> Option<(Outcome, Journal)> {
        let Attempt { scene, settings, mode, .. } = attempt;
        let known =
            self.kernels.entry(Arc::as_ptr(scene.executable) as usize).or_insert_with(|| Experience::guess(scene));
        let wanted = scene.launch.blocks().min(warps(scene).saturating_mul(known.steps_per_warp) / STEPS_FOR_A_THREAD);
        if wanted < 2 || known.failures >= MOST_FAILURES {
            return None;
        }
        let cores = || *self.cores.get_or_init(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        let threads = settings.threads.map_or_else(cores, NonZero::get).min(wanted as usize);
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
        let is_hopeless = ops().any(|(_, op)| matches!(op, Op::Clock(_) | Op::Malloc { .. } | Op::Free(_)));
        let orders = |op: &Op| matches!(op, Op::Fence(_)) || op.order().is_some_and(|it| it.acquire || it.release);
        Experience {
            may_count: ops().any(|(_, op)| matches!(op, Op::Atomic(_))) && !ops().any(|(_, op)| orders(op)),
            needs_one_thread: false,
            steps_per_warp: scene.kernel().code.len() as u64 * if loops { GUESSED_TURNS } else { 1 },
            failures: if is_hopeless { MOST_FAILURES } else { 0 },
        }
    }
}

impl Attempt<'_> {
    fn run(
        &self,
        threads: usize,
        shares_counters: bool,
        memory: &mut Memory,
        taint: &mut GlobalTaint,
    ) -> Option<(Outcome, Journal)> {
        let ledger =
            Arc::new(Ledger::new(Writable::of(self.scene.kernel(), self.scene.launch, memory), shares_counters));
        let (next, blocks) = (AtomicU64::new(0), self.scene.launch.blocks());
        let helping = blocks.div_ceil(threads as u64 * HELPINGS);
        let outcomes = memory.share(threads, |memory| {
            let starts =
                std::iter::repeat_with(|| next.fetch_add(helping, Relaxed)).take_while(|start| *start < blocks);
            let own = starts.flat_map(|start| start..blocks.min(start + helping)).map(|block| block as u32);
            self.work(&ledger, &mut own.take_while(|_| !ledger.is_spoiled()), memory, taint)
        });
        let (outcome, mut journal) = (outcomes.into_iter().reduce(together)?, ledger.take_journal());
        if ledger.is_spoiled() || self.settings.max_steps.is_some_and(|most| outcome.warp_instructions > most) {
            let unchecked = &mut GlobalTaint::default();
            journal.swap(memory, if self.mode == Mode::Check { taint } else { unchecked });
            return None;
        }
        for allocation in outcome.touched.iter().filter_map(|id| memory.get(*id)).filter(|_| self.mode == Mode::Check) {
            if !taint.shadow_of(allocation).is_all_defined() {
                ledger.for_each_written(allocation.id, |bytes| taint.define(allocation, bytes));
            }
        }
        Some((outcome, journal))
    }

    /// One thread's part.
    fn work(
        &self,
        ledger: &Arc<Ledger>,
        blocks: &mut dyn Iterator<Item = u32>,
        memory: &mut Memory,
        taint: &GlobalTaint,
    ) -> Outcome {
        let (Attempt { scene, settings, .. }, claims) = (*self, Claims::new(ledger));
        let plan = Plan { blocks: Some(blocks), ..settings.plan(scene.model) };
        let outcome = if self.mode == Mode::Run {
            let mut observer = Unchecked { scene, claims: Some((claims, GlobalTaint::default())) };
            machine::launch(scene.executable, scene.launch, plan, memory, &mut observer)
        } else {
            let (spoiled, mut taint) = (ledger.clone(), taint.clone());
            let mut findings = Findings::new(Arc::new(move |_| spoiled.spoil()));
            let (outcome, _) = AllChecks::new(scene, memory, &mut findings, &mut taint).apart(claims).run(plan, memory);
            findings.flush();
            outcome
        };
        if !matches!(outcome.end, Ok(None)) || !outcome.output.is_empty() {
            ledger.spoil();
        }
        outcome
    }
}

fn warps(scene: Scene) -> u64 {
    scene.launch.blocks().saturating_mul(scene.launch.warps_per_block().into())
}

fn together(mut all: Outcome, part: Outcome) -> Outcome {
    all.warp_instructions += part.warp_instructions;
    all.reached.iter_mut().zip(part.reached).for_each(|(all, part)| *all |= part);
    all.touched.extend(part.touched);
    all.touched.sort();
    all.touched.dedup();
    all
}
