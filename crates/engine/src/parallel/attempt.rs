//! One try at running a launch's blocks each by itself, on some threads.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use checks::{GlobalTaint, Marks, TaintJournal, Writable};
use machine::{Doubt, Memory, Outcome};
use report::Mode;

use super::saved_pages::SavedPages;
use crate::accesses::{Accessed, merged};
use crate::journal::Undo;
use crate::run::{Execution, Job};

/// Each thread takes blocks about so many times, so that all end together.
const SHARES: u64 = 64;
const WORKER_STACK_BYTES: usize = 8 << 20;
pub(super) const ABORTED: Doubt = Doubt::Other("another thread has given up");

/// What the threads of an attempt share.
pub(super) struct Attempt<'a> {
    pub job: Job<'a>,
    pub memory: &'a Memory,
    pub taint: &'a GlobalTaint,
    pub threads: usize,
    pub writable: Writable,
    pub saved: SavedPages,
    pub is_aborted: Arc<AtomicBool>,
    next_block: AtomicU64,
}

/// What one thread has done.
pub(super) struct Part {
    pub marks: Marks,
    pub end: Result<Finished, Doubt>,
}

/// Blocks that have run to their end, with nothing to report.
pub(super) struct Finished {
    pub outcome: Outcome,
    pub accesses: Vec<Accessed>,
    /// As [`Execution`] has them.
    pub first_blocks: Vec<u32>,
}

impl Attempt<'_> {
    /// The blocks that one thread is to run, in ascending order.
    pub fn shares(&self) -> impl Iterator<Item = Range<u32>> {
        let blocks = self.job.context.launch.blocks();
        let share = blocks.div_ceil(self.threads as u64 * SHARES);
        let starts = std::iter::repeat_with(move || self.next_block.fetch_add(share, Relaxed));
        starts.take_while(move |start| *start < blocks).map(move |start| start as u32..blocks.min(start + share) as u32)
    }

    pub fn go_on(&self) -> Result<(), Doubt> {
        if self.is_aborted.load(Relaxed) { Err(ABORTED) } else { Ok(()) }
    }
}

/// A doubt leaves memory as it was.
pub(super) fn run(
    job: Job,
    threads: usize,
    memory: &Memory,
    taint: &mut GlobalTaint,
    work: impl Fn(&Attempt) -> Part + Sync,
) -> Result<Execution, Doubt> {
    let (parts, saved) = taint.lend(|taint| {
        let attempt = Attempt {
            job,
            memory,
            taint,
            threads,
            writable: Writable::of(job.context.kernel(), job.context.launch, memory),
            saved: SavedPages::default(),
            is_aborted: Arc::default(),
            next_block: AtomicU64::new(0),
        };
        let parts = on_threads(threads, || {
            let part = work(&attempt);
            attempt.is_aborted.fetch_or(part.end.is_err(), Relaxed);
            part
        });
        (parts, attempt.saved)
    });
    let Part { mut marks, end } = parts.into_iter().reduce(together).expect("this thread has worked");
    let mut journal = saved.into_journal(memory, &mut marks);
    let within_limits = |it: Finished| match job.settings.steps_passed(&it.outcome) {
        Some(_) => Err(Doubt::Other("the launch is past its limit")),
        None => Ok(it),
    };
    let Finished { mut outcome, accesses, first_blocks } =
        end.and_then(within_limits).inspect_err(|_| journal.swap(memory))?;
    outcome.end_time = job.ticket.start_time + outcome.warp_instructions;

    let mut taint_journal = TaintJournal::default();
    for allocation in outcome.touched.iter().filter_map(|id| memory.get(*id)) {
        if job.ticket.mode == Mode::Check && !taint.shadow_of(allocation).is_all_defined() {
            marks.for_each_written(allocation.id, |bytes| taint_journal.define(taint, allocation, bytes));
        }
    }
    let undo = Some(Undo::new(journal, taint_journal, None));
    Ok(Execution { outcome, undo, accesses: merged(accesses), usages: Default::default(), first_blocks })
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

fn together(Part { mut marks, end }: Part, other: Part) -> Part {
    let clashes = marks.absorb(other.marks);
    let end = match (end, other.end) {
        _ if clashes => Err(Doubt::BlocksConflict),
        (Err(ABORTED) | Ok(_), Err(doubt)) | (Err(doubt), _) => Err(doubt),
        (Ok(mut all), Ok(Finished { outcome, accesses, first_blocks })) => {
            all.outcome.warp_instructions += outcome.warp_instructions;
            all.outcome.reached.iter_mut().zip(outcome.reached).for_each(|(all, part)| *all |= part);
            all.outcome.touched.extend(outcome.touched);
            all.outcome.touched.sort();
            all.outcome.touched.dedup();
            all.accesses.extend(accesses);
            all.first_blocks.iter_mut().zip(first_blocks).for_each(|(all, part)| *all = part.min(*all));
            Ok(all)
        }
    };
    Part { marks, end }
}
