//! What a value owes something to.

use std::ops::{BitOr, BitOrAssign};

use super::sample::Input;

/// The set of sources that a value was computed from: thread indices, arguments, memory and so on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Provenance(u64);

impl Provenance {
    pub const NONE: Provenance = Provenance(0);
    /// Memory, a clock, or the turns of a loop that a probe left early.
    pub const LOADED: Provenance = Provenance(1);
    pub const THREAD: Provenance = Provenance(1 << 1);
    /// A ballot or a match: however invented its inputs, it names real lanes.
    pub const VOTED: Provenance = Provenance(1 << 2);
    /// A comparison that lets an argument decide which threads of a block go on, as `threadIdx.x < n` does.
    pub const SPLITS_BLOCK: Provenance = Provenance(1 << 3);
    /// The same, among the lanes of a warp.
    pub const SPLITS_WARP: Provenance = Provenance(1 << 4);

    const FIRST_BLOCK_AXIS: u32 = 5;
    const FIRST_ARGUMENT: u32 = 8;
    /// Stands for all the argument words that have no bit of their own.
    const LAST_ARGUMENT: u32 = 63;
    pub const ARGUMENTS: Provenance = Provenance(!0 << Self::FIRST_ARGUMENT);

    pub fn of(input: Input) -> Provenance {
        Provenance(match input {
            Input::Block(axis) => 1 << (Self::FIRST_BLOCK_AXIS + axis as u32),
            Input::Word(index) => 1 << index.saturating_add(Self::FIRST_ARGUMENT).min(Self::LAST_ARGUMENT),
        })
    }

    pub fn has(self, any_of: Provenance) -> bool {
        self.0 & any_of.0 != 0
    }

    pub fn only(self, kept: Provenance) -> Provenance {
        Provenance(self.0 & kept.0)
    }

    /// The inputs that a search may change to change the value.
    pub fn inputs(self) -> impl Iterator<Item = Input> {
        let words = (0..Self::LAST_ARGUMENT - Self::FIRST_ARGUMENT).map(Input::Word);
        words.chain((0..3).map(Input::Block)).filter(move |&input| self.has(Provenance::of(input)))
    }

    pub fn has_inputs(self) -> bool {
        self.0 >> Self::FIRST_BLOCK_AXIS != 0
    }
}

impl BitOr for Provenance {
    type Output = Provenance;

    fn bitor(self, other: Provenance) -> Provenance {
        Provenance(self.0 | other.0)
    }
}

impl BitOrAssign for Provenance {
    fn bitor_assign(&mut self, other: Provenance) {
        self.0 |= other.0;
    }
}
