//! One try at running a launch's blocks in parallel.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use checks::{AllChecks, Findings, GlobalTaint, TaintJournal, Writable};
use machine::{Memory, Outcome};
use report::Mode;

use super::access_set::AccessSet;
use super::conflict_table::ConflictTable;
use crate::accesses::{Accessed, merged};
use crate::journal::Undo;
use crate::run::{Execution, Job};

/// Each thread takes blocks about so many times, so that all end together.
const SHARES: u64 = 64;
const WORKER_STACK_BYTES: usize = 8 << 20;

/// `None` leaves memory as it was.
pub(super) fn run(
    job: Job,
    threads: usize,
    shares_counters: bool,
    memory: &Memory,
    taint: &mut GlobalTaint,
) -> Option<Execution> {
    let writable = Writable::of(job.context.kernel(), job.context.launch, memory);
    let table = Arc::new(ConflictTable::new(writable, shares_counters));
    let next = AtomicU64::new(0);
    let blocks = job.context.launch.blocks();
    let share = blocks.div_ceil(threads as u64 * SHARES);
    let outcomes = taint.lend(|taint| {
        on_threads(threads, || {
            let starts = std::iter::repeat_with(|| next.fetch_add(share, Relaxed)).take_while(|start| *start < blocks);
            let own = starts.flat_map(|start| start..blocks.min(start + share)).map(|block| block as u32);
            work(job, &table, &mut own.take_while(|_| !table.is_aborted()), memory, taint)
        })
    });
    let (outcomes, accesses): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
    let mut outcome = outcomes.into_iter().reduce(together)?;
    outcome.end_time = job.ticket.start_time + outcome.warp_instructions;
    if table.is_aborted() || job.settings.steps_passed(&outcome).is_some() {
        table.undo(memory);
        return None;
    }
    let mut journal = TaintJournal::default();
    for allocation in outcome.touched.iter().filter_map(|id| memory.get(*id)).filter(|_| job.ticket.mode == Mode::Check)
    {
        if !taint.shadow_of(allocation).is_all_defined() {
            table.for_each_written(allocation.id, |bytes| journal.define(taint, allocation, bytes));
        }
    }
    Some(Execution {
        outcome,
        undo: Some(Undo::new(table.take_journal(memory), journal, None)),
        accesses: merged(accesses.concat()),
        usages: Default::default(),
    })
}

/// This thread is one of them. One that cannot start leaves its share to the others.
fn on_threads<T: Send>(threads: usize, work: impl Fn() -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let spawn = |_| crate::own_thread("blocks").stack_size(WORKER_STACK_BYTES).spawn_scoped(scope, &work).ok();
        let workers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let own = work();
        workers.into_iter().map(|worker| worker.join().expect("a worker has panicked")).chain([own]).collect()
    })
}

/// One thread's part.
fn work(
    job: Job,
    table: &Arc<ConflictTable>,
    blocks: &mut dyn Iterator<Item = u32>,
    memory: &Memory,
    taint: &GlobalTaint,
) -> (Outcome, Vec<Accessed>) {
    let context = job.context;
    let mut watchers = ((job, job.access_log()), AccessSet::new(context.kernel(), table));
    let (outcome, accesses) = if job.ticket.mode == Mode::Run {
        let outcome =
            machine::launch_blocks(context.executable, context.launch, job.plan(), memory, blocks, &mut watchers);
        (outcome, watchers.0.1.take())
    } else {
        let aborted = table.clone();
        let mut findings = Findings::new(Arc::new(move |_| aborted.abort()));
        let mut taint = taint.clone();
        let mut observers =
            (watchers, AllChecks::new(context, memory, &mut findings, &mut taint).with_isolated_blocks());
        let outcome =
            machine::launch_blocks(context.executable, context.launch, job.plan(), memory, blocks, &mut observers);
        let (((_, log), access_set), checks) = observers;
        drop(access_set);
        let aftermath = checks.finish(&outcome, memory);
        if aftermath.has_tainted_global || aftermath.unsupported.is_some() {
            table.abort();
        }
        findings.flush();
        (outcome, log.finish())
    };
    if !matches!(outcome.end, Ok(None)) || !outcome.output.is_empty() {
        table.abort();
    }
    (outcome, accesses)
}

fn together(mut all: Outcome, part: Outcome) -> Outcome {
    all.warp_instructions += part.warp_instructions;

    all.reached.iter_mut().zip(part.reached).for_each(|(all, part)| *all |= part);
    all.touched.extend(part.touched);
    all.touched.sort();
    all.touched.dedup();
    all
}
