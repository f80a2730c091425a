//! The pages that an attempt's threads write, as they were before any of them did.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use checks::Marks;
use checks::pages::PageSet;
use ir::Pc;
use machine::{AllocationId, Memory, View};
use rustc_hash::FxHashMap;

use crate::journal::{Journal, SavedPage};

/// Threads seldom wait for each other to copy a page.
const SHELVES: usize = 32;

/// Saved pages by allocation and index, each with the lowest block that wrote it.
type Shelf = FxHashMap<(AllocationId, usize), (u32, SavedPage)>;

/// The pages that all the threads have saved.
#[derive(Default)]
pub(super) struct SavedPages([Mutex<Shelf>; SHELVES]);

/// One thread's way to them.
pub(super) struct PageSaver<'a> {
    all: &'a SavedPages,
    known: PageSet,
}

impl SavedPages {
    pub fn saver(&self) -> PageSaver<'_> {
        PageSaver { all: self, known: PageSet::default() }
    }

    pub fn into_journal(self, memory: &Memory, marks: &mut Marks) -> Journal {
        let mut journal = Journal::new(memory);
        let shelves = self.0.into_iter().flat_map(|shelf| shelf.into_inner().unwrap_or_else(PoisonError::into_inner));
        for ((allocation, index), (_, saved)) in shelves {
            journal.add(saved, || marks.changed_bytes(allocation, index));
        }
        journal
    }

    #[cold]
    fn save(&self, (block, writer): (u32, Pc), (allocation, index): (AllocationId, usize), memory: View) {
        let mut shelf = self.0[index % SHELVES].lock().unwrap_or_else(PoisonError::into_inner);
        let copy = || (block, SavedPage::new(writer, allocation, index, memory));
        let (lowest, saved) = shelf.entry((allocation, index)).or_insert_with(copy);
        if block < *lowest {
            (*lowest, saved.first_writer) = (block, writer);
        }
    }
}

impl PageSaver<'_> {
    /// Comes before every write, so a page is kept as nobody has written it.
    #[inline(always)]
    pub fn save(&mut self, (block, writer): (u32, Pc), allocation: AllocationId, bytes: Range<usize>, memory: View) {
        self.known.add(allocation, bytes, |index| self.all.save((block, writer), (allocation, index), memory));
    }

    pub fn has_saved(&self, allocation: AllocationId, bytes: Range<usize>) -> bool {
        self.known.has_all(allocation, bytes)
    }
}
