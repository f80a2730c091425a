//! A made-up launch: its shape, its arguments and what its memory holds.

use ir::{InitialValue, Kernel, Special};

use super::provenance::Provenance;

/// What a search may choose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// The 32-bit word of the arguments with this index.
    Word(u32),
    /// The block's index along this axis.
    Block(usize),
}

/// The arguments that no search has chosen. Those of `Round` and `Odd` are large and unlike one another, so two
/// addresses that agree under both agree because of the code. A pair of words makes a pointer to a place of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arguments {
    Round,
    Odd,
    /// All alike, and less than a warp.
    Small,
}

/// The values in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// Too far apart to collide by chance.
    Large,
    /// Around zero, so that tests on them go both ways.
    Small,
    Zero,
}

/// The threads of a block in x, y and z.
pub type Shape = [u32; 3];

/// The launch that a probe takes place in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sample {
    pub shape: Shape,
    pub arguments: Arguments,
    pub memory: Memory,
    pub chosen: Vec<(Input, u32)>,
}

impl Sample {
    pub fn new(shape: Shape) -> Sample {
        Sample { shape, arguments: Arguments::Round, memory: Memory::Large, chosen: Vec::new() }
    }

    /// The same, with unrelated values for the arguments that no search has chosen.
    pub fn twin(&self) -> Sample {
        let arguments = if self.arguments == Arguments::Odd { Arguments::Round } else { Arguments::Odd };
        Sample { arguments, ..self.clone() }
    }

    pub fn threads(&self) -> u32 {
        self.shape.iter().product()
    }

    pub fn has_rows(&self) -> bool {
        self.threads() > self.shape[0]
    }

    pub fn warps(&self) -> u32 {
        self.threads().div_ceil(32)
    }

    pub fn value(&self, kernel: &Kernel, input: Input) -> u32 {
        let chosen = self.chosen.iter().rfind(|(known, _)| *known == input);
        chosen.map(|(_, value)| *value).unwrap_or_else(|| match (input, self.arguments) {
            (Input::Block(_), _) => 0,
            (Input::Word(index), _) if may_be_high_word(kernel, index) => 0x1000 + 0x100 * index,
            (Input::Word(index), Arguments::Round) => 1024 << (index % 5),
            (Input::Word(index), Arguments::Odd) => 1201 + 326 * index + 74 * (index * index % 7),
            (Input::Word(_), Arguments::Small) => 4,
        })
    }

    /// The arguments whose values could make two addresses agree by chance.
    pub fn special_arguments(&self, kernel: &Kernel) -> Provenance {
        let words = (0..kernel.parameter_bytes().div_ceil(4)).map(Input::Word);
        let special = words.filter(|&word| self.value(kernel, word) < 1024 || self.chosen.iter().any(|c| c.0 == word));
        special.fold(Provenance::NONE, |all, word| all | Provenance::of(word))
    }

    /// What a register holds from the start, in the thread with this linear index.
    pub fn initial_value(&self, kernel: &Kernel, initial_value: InitialValue, thread: u32) -> (u32, Provenance) {
        let input = |input| (self.value(kernel, input), Provenance::of(input));
        let [width, height, _] = self.shape;
        let lane = thread % 32;
        match initial_value {
            InitialValue::Word(word) => (word, Provenance::NONE),
            InitialValue::Argument(offset) => input(Input::Word(offset / 4)),
            InitialValue::Special(Special::BlockIndex(axis)) => input(Input::Block(axis)),
            InitialValue::Special(Special::GridSize(axis)) => {
                (self.value(kernel, Input::Block(axis)).saturating_add(1).max(8), Provenance::NONE)
            }
            InitialValue::Special(Special::BlockSize(axis)) => (self.shape[axis], Provenance::NONE),
            InitialValue::Special(Special::ThreadIndex(axis)) => {
                ([thread % width, thread / width % height, thread / width / height][axis], Provenance::THREAD)
            }
            InitialValue::Special(Special::ClusterSize(axis)) => {
                (kernel.cluster.shape.map_or(1, |shape| shape[axis]), Provenance::NONE)
            }
            InitialValue::Special(Special::Lane) => (lane, Provenance::THREAD),
            InitialValue::Special(Special::Warp) => (thread / 32, Provenance::THREAD),
            InitialValue::Special(Special::LaneMask { below, own, above }) => {
                let part = |wanted: bool, lanes: u32| if wanted { lanes } else { 0 };
                (part(below, (1 << lane) - 1) | part(own, 1 << lane) | part(above, !1 << lane), Provenance::THREAD)
            }
            _ => (0x8000, Provenance::LOADED),
        }
    }

    /// The same `key` gives the same value, in every warp.
    pub fn loaded(&self, key: u64) -> u32 {
        let random = scramble(key ^ self.arguments as u64);
        match self.memory {
            Memory::Large => 1024 + random % (1 << 24),
            Memory::Small if random.is_multiple_of(4) => random / 4 % 2,
            // As a float, this has a magnitude between 2 and 32.
            Memory::Small if random % 8 == 1 => (random & 8) << 28 | 0x4000_0000 | random >> 7,
            Memory::Small => (random / 4 % 80).wrapping_sub(8),
            Memory::Zero => 0,
        }
    }
}

fn scramble(key: u64) -> u32 {
    let key = (key ^ key >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((key ^ key >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as u32
}

fn may_be_high_word(kernel: &Kernel, index: u32) -> bool {
    let holds_both = |offset: u32, size: u32| offset < 4 * index && 4 * index < offset + size;
    index % 2 == 1 && kernel.parameters.iter().any(|parameter| holds_both(parameter.offset, parameter.size))
}
