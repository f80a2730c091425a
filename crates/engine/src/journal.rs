//! The pages of global memory that a launch has written, as they were before. With them it can be undone, and done again.

use std::collections::BTreeMap;

use checks::pages::{PAGE_BYTES, PageSet, runs};
use checks::{GlobalTaint, TaintJournal};
use ir::Pc;
use machine::{Access, Active, AllocationId, Memory, MemoryObject, Observer, Position, Superblock, View, WarpId};
use xxhash_rust::xxh3::xxh3_64_with_seed;

static ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];

/// All that it takes to undo a checked run.
#[derive(Clone, Default)]
pub(crate) struct Undo {
    pub memory: Journal,
    pub taint: TaintJournal,
}

/// An observer that saves each page before its first write.
#[derive(Clone, Default)]
pub(crate) struct Journal {
    written: PageSet,
    pages: Vec<SavedPage>,
}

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
    /// Undoes the run, or if it is undone, does it again.
    pub fn swap(&mut self, memory: &Memory, taint: &mut GlobalTaint) {
        for saved in &mut self.memory.pages {
            let page = page(memory.view(saved.allocation), saved.index);
            let old = std::mem::replace(&mut saved.bytes, copy_of(page));
            page.write(0, old.as_deref().unwrap_or(&ZEROS[..page.len()]));
        }
        self.taint.swap(taint, memory);
    }
}

impl SavedPage {
    #[cold]
    pub fn new(first_writer: Pc, allocation: AllocationId, index: usize, memory: View) -> SavedPage {
        SavedPage { allocation, index, bytes: copy_of(page(memory, index)), first_writer }
    }

    /// Puts back the bytes that `lines` has bits for. The others may be the host's, which has gone on meanwhile.
    pub fn restore(&self, memory: &Memory, lines: impl Iterator<Item = u64>) {
        let page = page(memory.view(self.allocation), self.index);
        let before = self.bytes.as_deref().unwrap_or(&ZEROS);
        for (start, line) in (0..).step_by(64).zip(lines) {
            for run in runs(line).map(|run| start + run.start..start + run.end) {
                page.write(run.start, &before[run]);
            }
        }
    }
}

impl Observer for Journal {
    #[inline(always)]
    fn accepts_superblock(&mut self, _: WarpId, _: Position, _: &Superblock) -> bool {
        true
    }

    #[inline(always)]
    fn store(&mut self, active: &Active, access: &Access, memory: View) {
        if let MemoryObject::Global(allocation) = access.object {
            self.save(active.position.pc, allocation, access, memory);
        }
    }

    fn before_atomic(&mut self, active: &Active, access: &Access, memory: View) {
        self.store(active, access, memory);
    }
}

impl Journal {
    pub fn of(pages: Vec<SavedPage>) -> Journal {
        Journal { pages, ..Journal::default() }
    }

    #[inline(never)]
    fn save(&mut self, first_writer: Pc, allocation: AllocationId, access: &Access, memory: View) {
        access.for_each_span(|span| {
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
