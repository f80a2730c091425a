//! How values move through a warp's stack, noted for a while so that a proof of deadlock can leave out idle counters.

use ir::Pc;
use rustc_hash::FxHashSet;

use crate::{Access, WARP_SIZE, lanes};

/// Where a value that was read from the stack came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum StackSource {
    Store(Pc),
    /// The word with this index, as it was when the notes began.
    Word(usize),
}

/// Which loads from a stack have seen which stores.
#[derive(Clone, Debug, Default)]
pub(crate) struct StackFlow {
    /// How many more accesses are to be noted.
    budget: u64,
    /// By word and lane, the last store.
    writers: Vec<[Option<Pc>; WARP_SIZE]>,
    /// Each instruction that has read the stack, with where that came from.
    pub reads: FxHashSet<(Pc, StackSource)>,
}

impl StackFlow {
    pub(super) fn new(budget: u64) -> StackFlow {
        StackFlow { budget, ..StackFlow::default() }
    }

    pub fn writers(&self, word: usize) -> impl Iterator<Item = Pc> {
        self.writers.get(word).into_iter().flatten().flatten().copied()
    }

    /// Says whether any budget is left. A store of less than a word keeps the rest of it, and so both reads and writes.
    pub(super) fn note(&mut self, pc: Pc, access: &Access, skip: u32, reads: bool, writes: bool) -> bool {
        for lane in lanes(access.lanes) {
            let word = (access.offsets[lane] + skip) as usize / 4;
            self.writers.resize(self.writers.len().max(word + 1), [None; WARP_SIZE]);
            if reads {
                self.reads.insert((pc, self.writers[word][lane].map_or(StackSource::Word(word), StackSource::Store)));
            }
            if writes {
                self.writers[word][lane] = Some(pc);
            }
        }
        self.budget -= 1;
        self.budget > 0
    }
}
