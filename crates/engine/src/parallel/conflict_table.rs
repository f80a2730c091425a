//! What all the threads of a launch share: which bytes of global memory the blocks so far have read and written, and
//! the written pages as they were before.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ir::Pc;
use machine::{AllocationId, Memory, Span};
use rustc_hash::FxHashMap;

use crate::journal::{Journal, Lines, SavedPage};
use checks::Writable;
use checks::pages::grown;
use checks::pages::{PAGE_BYTES, PAGE_LINES, for_each_line, runs};

/// Threads seldom wait for each other to copy a page.
const SHELVES: usize = 32;

/// What a block did to the bytes of a claim.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ClaimKind {
    Read,
    Write,
    /// By an atomic of the whole device, in blocks that run one after another.
    Update,
}

/// Bytes that a block has used.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub block: u32,
    pub allocation: AllocationId,
    pub usage: ClaimKind,
    pub start: u32,
    pub end: u32,
    /// As a span has it.
    pub pattern: u64,
}

/// For every 64 bytes of a page and each [`ClaimKind`], a bit for each byte.
type Marks = [[u64; 3]; PAGE_LINES];

/// Saved pages by allocation and index, each with the lowest block that wrote it.
type Shelf = FxHashMap<(AllocationId, usize), (u32, SavedPage)>;

/// The bytes that the blocks of one attempt have used so far.
pub(super) struct ConflictTable {
    pub writable: Writable,
    /// Only where one thread runs all the blocks, so that their atomics come in the serial order.
    pub shares_counters: bool,
    /// By allocation and page.
    marks: Mutex<Vec<Vec<Option<Box<Marks>>>>>,
    shelves: [Mutex<Shelf>; SHELVES],
    is_aborted: AtomicBool,
}

impl ConflictTable {
    pub fn new(writable: Writable, shares_counters: bool) -> ConflictTable {
        ConflictTable {
            writable,
            shares_counters,
            marks: Mutex::default(),
            shelves: Default::default(),
            is_aborted: false.into(),
        }
    }

    /// Gives the attempt up.
    pub fn abort(&self) {
        self.is_aborted.store(true, Relaxed);
    }

    pub fn is_aborted(&self) -> bool {
        self.is_aborted.load(Relaxed)
    }

    /// Every thread comes here before it first writes a page, so the page that is kept is as nobody has written it.
    pub fn save(&self, page: (AllocationId, usize), block: u32, writer: Pc, copy: impl FnOnce() -> SavedPage) {
        let mut shelf = lock(&self.shelves[page.1 % SHELVES]);
        let (lowest, saved) = shelf.entry(page).or_insert_with(|| (block, copy()));
        if block < *lowest {
            (*lowest, saved.first_writer) = (block, writer);
        }
    }

    /// Takes all the claims of some blocks, block by block. One that clashes with another block's spoils the attempt.
    pub fn enter(&self, claims: &[Claim]) {
        let mut marks = lock(&self.marks);
        let mut clashes = 0;
        for own in claims.chunk_by(|a, b| a.block == b.block) {
            for claim in own {
                let is_rival = |usage| u64::from(usage != claim.usage).wrapping_neg();
                let reads = is_rival(ClaimKind::Read);
                let updates = is_rival(ClaimKind::Update);
                visit(&mut marks, claim, |[read, written, updated], bytes| {
                    clashes |= bytes & (*written | *read & reads | *updated & updates)
                });
            }
            own.iter().for_each(|claim| visit(&mut marks, claim, |line, bytes| line[claim.usage as usize] |= bytes));
        }
        if clashes != 0 {
            self.abort();
        }
    }

    /// Gives `visit` the bytes that were written, in runs.
    pub fn for_each_written(&self, allocation: AllocationId, mut visit: impl FnMut(Range<usize>)) {
        let marks = lock(&self.marks);
        let mut run = 0..0;
        let pages = marks.get(allocation.0 as usize).into_iter().flatten().zip((0..).step_by(PAGE_BYTES));
        for (page, start) in pages.filter_map(|(page, start)| Some((page.as_deref()?, start))) {
            for (line, written) in (start..).step_by(64).zip(written(page)) {
                for bytes in runs(written) {
                    if run.end != line + bytes.start {
                        visit(std::mem::replace(&mut run, line + bytes.start..0));
                    }
                    run.end = line + bytes.end;
                }
            }
        }
        visit(run);
    }

    pub fn take_journal(&self, memory: &Memory) -> Journal {
        let marks = lock(&self.marks);
        let mut journal = Journal::new(memory);
        for ((allocation, index), saved) in self.take_pages() {
            journal.add(saved, || written(claimed(&marks, allocation, index)));
        }
        journal
    }

    /// Takes back all that the blocks have written.
    pub fn undo(&self, memory: &Memory) {
        let marks = lock(&self.marks);
        for ((allocation, index), saved) in self.take_pages() {
            saved.restore(memory, &written(claimed(&marks, allocation, index)));
        }
    }

    fn take_pages(&self) -> impl Iterator<Item = ((AllocationId, usize), SavedPage)> {
        self.shelves.iter().flat_map(|shelf| std::mem::take(&mut *lock(shelf))).map(|(page, (_, saved))| (page, saved))
    }
}

fn claimed(marks: &[Vec<Option<Box<Marks>>>], allocation: AllocationId, index: usize) -> &Marks {
    marks[allocation.0 as usize][index].as_deref().expect("a write is claimed with its page saved")
}

fn written(page: &Marks) -> Lines {
    page.map(|[_, written, updated]| written | updated)
}

#[inline(always)]
fn visit(marks: &mut Vec<Vec<Option<Box<Marks>>>>, claim: &Claim, mut each: impl FnMut(&mut [u64; 3], u64)) {
    let pages = grown(marks, claim.allocation.0 as usize);
    let span = Span { bytes: claim.start as usize..claim.end as usize, pattern: claim.pattern };
    for_each_line(
        &span,
        #[inline(always)]
        |line, bytes| {
            let page = grown(pages, line / PAGE_LINES).get_or_insert_with(|| Box::new([[0; 3]; _]));
            each(&mut page[line % PAGE_LINES], bytes)
        },
    );
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
