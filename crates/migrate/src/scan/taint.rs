//! What a value owes something to.

use std::ops::{BitOr, BitOrAssign};

use super::sample::Input;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Taint(u64);

impl Taint {
    pub const NONE: Taint = Taint(0);
    /// Memory, a clock, or the turns of a loop that a probe left early.
    pub const LOADED: Taint = Taint(1);
    pub const THREAD: Taint = Taint(1 << 1);
    /// A ballot or a match: however invented its inputs, it names real lanes.
    pub const VOTED: Taint = Taint(1 << 2);
    /// A comparison that lets an argument decide which threads of a block go on, as `threadIdx.x < n` does.
    pub const SPLITS_BLOCK: Taint = Taint(1 << 3);
    /// The same, among the lanes of a warp.
    pub const SPLITS_WARP: Taint = Taint(1 << 4);

    const FIRST_BLOCK_AXIS: u32 = 5;
    const FIRST_ARGUMENT: u32 = 8;
    /// Stands for all the argument words that have no bit of their own.
    const LAST_ARGUMENT: u32 = 63;
    pub const ARGUMENTS: Taint = Taint(!0 << Self::FIRST_ARGUMENT);

    pub fn of(input: Input) -> Taint {
        Taint(match input {
            Input::Block(axis) => 1 << (Self::FIRST_BLOCK_AXIS + axis as u32),
            Input::Word(index) => 1 << index.saturating_add(Self::FIRST_ARGUMENT).min(Self::LAST_ARGUMENT),
        })
    }

    pub fn has(self, any_of: Taint) -> bool {
        self.0 & any_of.0 != 0
    }

    pub fn only(self, kept: Taint) -> Taint {
        Taint(self.0 & kept.0)
    }

    /// The inputs that a search may change to change the value.
    pub fn inputs(self) -> impl Iterator<Item = Input> {
        let words = (0..Self::LAST_ARGUMENT - Self::FIRST_ARGUMENT).map(Input::Word);
        words.chain((0..3).map(Input::Block)).filter(move |&input| self.has(Taint::of(input)))
    }

    pub fn has_inputs(self) -> bool {
        self.0 >> Self::FIRST_BLOCK_AXIS != 0
    }
}

impl BitOr for Taint {
    type Output = Taint;

    fn bitor(self, other: Taint) -> Taint {
        Taint(self.0 | other.0)
    }
}

impl BitOrAssign for Taint {
    fn bitor_assign(&mut self, other: Taint) {
        self.0 |= other.0;
    }
}
