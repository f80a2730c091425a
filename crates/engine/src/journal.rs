//! The pages of global memory that a launch has written, as they were before. With them it can be undone, and done again.

use std::collections::BTreeMap;

use checks::pages::{PAGE_BYTES, PAGE_LINES, PageSet, for_each_line, runs};
use checks::{GlobalTaint, Shadows, TaintJournal};
use ir::Pc;
use machine::{Access, Active, AllocationId, Memory, MemoryObject, Observer, Place, Transfer, View};
use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64_with_seed;

static ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];

/// All that it takes to undo a checked run.
#[derive(Clone)]
pub(crate) struct Undo {
    pub memory: Journal,
    taint: TaintJournal,
    /// For a kernel that uses the heap: the other list of allocations, and its shadows.
    heap: Option<(Memory, Shadows)>,
    is_undone: bool,
}

/// An observer that saves each page before its first write.
#[derive(Clone, Default)]
pub(crate) struct Journal {
    written: PageSet,
    pages: Vec<SavedPage>,
    /// The allocations that the launch has made, and so need no saving.
    made: FxHashSet<AllocationId>,
    /// For the memory that the host can write too, a bit for each byte that the launch has written, by page.
    own_bytes: FxHashMap<AllocationId, FxHashMap<usize, Lines>>,
}

/// A bit for each byte of a page.
pub(crate) type Lines = [u64; PAGE_LINES];

/// A page of an allocation, as it once was.
#[derive(Clone)]
pub(crate) struct SavedPage {
    allocation: AllocationId,
    index: usize,
    /// `None` for zeros, which is what most output starts as.
    bytes: Option<Box<[u8]>>,
    pub first_writer: Pc,
}

/// The first place at which memory is not as expected.
pub(crate) struct Mismatch {
    pub allocation: AllocationId,
    pub offset: usize,
    /// The aligned eight bytes around it: as they are, and as they were expected.
    pub words: [u64; 2],
    /// An instruction that wrote nearby.
    pub writer: Pc,
}

impl Undo {
    pub fn new(memory: Journal, taint: TaintJournal, heap: Option<(Memory, Shadows)>) -> Undo {
        Undo { memory, taint, heap, is_undone: false }
    }

    /// Undoes the run, or if it is undone, does it again.
    pub fn swap(&mut self, memory: &mut Memory, taint: &mut GlobalTaint) {
        // The saved pages are of the allocations that there were before.
        if self.is_undone {
            self.memory.swap(memory);
        }
        match &mut self.heap {
            Some((other, shadows)) => {
                std::mem::swap(other, memory);
                taint.swap_shadows(shadows);
            }
            None => self.taint.swap(taint, memory),
        }
        if !self.is_undone {
            self.memory.swap(memory);
        }
        self.is_undone = !self.is_undone;
    }

    /// Lets undoing keep the bytes that `memory` now has for an allocation.
    pub fn follow(&mut self, memory: &Memory, allocation: AllocationId) {
        if let Some((other, _)) = &mut self.heap {
            other.share(memory, allocation);
        }
    }
}

impl SavedPage {
    #[cold]
    pub fn new(first_writer: Pc, allocation: AllocationId, index: usize, memory: View) -> SavedPage {
        SavedPage { allocation, index, bytes: copy_of(page(memory, index)), first_writer }
    }

    /// Puts back the bytes that `lines` has bits for. The others may be the host's, which has gone on meanwhile.
    fn restore(&self, memory: &Memory, lines: &Lines) {
        let page = page(memory.view(self.allocation), self.index);
        let before = self.bytes.as_deref().unwrap_or(&ZEROS);
        for (start, line) in (0..).step_by(64).zip(lines) {
            for run in runs(*line).map(|run| start + run.start..start + run.end) {
                page.write(run.start, &before[run]);
            }
        }
    }
}

impl Observer for Journal {
    #[inline(always)]
    fn store(&mut self, active: &Active, access: &Access, memory: View) {
        if let MemoryObject::Global(allocation) = access.object {
            self.save(active.position.pc, allocation, access, memory);
        }
    }

    fn bulk_copy(&mut self, active: &Active, transfer: &Transfer, memory: View) {
        if let Some(place @ Place { object: MemoryObject::Global(_), .. }) = transfer.to {
            place.accesses(transfer.written()).for_each(|access| self.store(active, &access, memory));
        }
    }

    fn allocated(&mut self, allocation: AllocationId) {
        self.made.insert(allocation);
    }

    fn before_atomic(&mut self, active: &Active, access: &Access, memory: View) {
        self.store(active, access, memory);
    }
}

impl Journal {
    pub fn new(memory: &Memory) -> Journal {
        Journal {
            own_bytes: memory.host_visible().map(|id| (id, FxHashMap::default())).collect(),
            ..Journal::default()
        }
    }

    /// Adds a page of which the launch has written `lines`.
    pub fn add(&mut self, saved: SavedPage, lines: impl FnOnce() -> Lines) {
        if let Some(pages) = self.own_bytes.get_mut(&saved.allocation) {
            pages.insert(saved.index, lines());
        }
        self.pages.push(saved);
    }

    /// Exchanges the saved pages with those in memory. What the host has written there meanwhile is kept in both.
    pub fn swap(&mut self, memory: &Memory) {
        for saved in &mut self.pages {
            let page = page(memory.view(saved.allocation), saved.index);
            let now = copy_of(page);
            match self.own_bytes.get(&saved.allocation).and_then(|pages| pages.get(&saved.index)) {
                Some(lines) => saved.restore(memory, lines),
                None => page.write(0, saved.bytes.as_deref().unwrap_or(&ZEROS[..page.len()])),
            }
            saved.bytes = now;
        }
    }

    #[inline(never)]
    fn save(&mut self, first_writer: Pc, allocation: AllocationId, access: &Access, memory: View) {
        if !self.made.is_empty() && self.made.contains(&allocation) {
            return;
        }
        let mut own_bytes = if self.own_bytes.is_empty() { None } else { self.own_bytes.get_mut(&allocation) };
        access.for_each_span(|span| {
            if let Some(pages) = &mut own_bytes {
                for_each_line(&span, |line, bytes| {
                    pages.entry(line / PAGE_LINES).or_insert([0; _])[line % PAGE_LINES] |= bytes
                });
            }
            let save = |index| self.pages.push(SavedPage::new(first_writer, allocation, index, memory));
            self.written.add(allocation, span.bytes, save);
        });
    }

    /// Holds what this journal's launch left in `memory` against what another's did, whose pages are in `expected`.
    /// Returns a digest of the pages that differ, and the first difference.
    pub fn compare(&self, expected: &Journal, memory: &Memory) -> Option<(u64, Mismatch)> {
        let all: BTreeMap<_, _> =
            self.pages.iter().chain(&expected.pages).map(|it| ((it.allocation, it.index), it)).collect();
        let mut digest = 0;
        let mut first = None;
        for ((allocation, index), saved) in all {
            // The launch may have freed it.
            if self.made.contains(&allocation) || memory.get(allocation).is_none() {
                continue;
            }
            let found = page(memory.view(allocation), index).to_vec();
            let wanted = saved.bytes.as_deref().unwrap_or(&ZEROS[..found.len()]);
            if found == wanted {
                continue;
            }
            digest = xxh3_64_with_seed(&found, digest ^ (u64::from(allocation.0) << 32 | index as u64));
            first.get_or_insert_with(|| {
                let at = found.iter().zip(wanted).take_while(|(a, b)| a == b).count();
                let word = |bytes: &[u8]| {
                    u64::from_le_bytes(std::array::from_fn(|byte| bytes.get(at / 8 * 8 + byte).copied().unwrap_or(0)))
                };
                Mismatch {
                    allocation,
                    offset: index * PAGE_BYTES + at,
                    words: [word(&found), word(wanted)],
                    writer: saved.first_writer,
                }
            });
        }
        Some((digest, first?))
    }
}

fn page(memory: View, index: usize) -> View {
    memory.slice(index * PAGE_BYTES..memory.len().min((index + 1) * PAGE_BYTES))
}

fn copy_of(page: View) -> Option<Box<[u8]>> {
    let bytes = &mut [0; PAGE_BYTES][..page.len()];
    page.read(0, bytes);
    (*bytes != ZEROS[..bytes.len()]).then(|| bytes.into())
}
