//! Where ptxas parts and rejoins lanes, from the output of `nvdisasm -c -gi` for sm_50 and later.

mod listing;
mod polling;
mod registers;

use serde::Serialize;

/// The instructions that say where lanes rejoin, wait for each other or give way.
const CONVERGENCE: [&str; 11] =
    ["SSY", "SYNC", "PBK", "BRK", "PCNT", "CONT", "BSSY", "BSYNC", "BREAK", "WARPSYNC", "YIELD"];

/// A kernel with the functions that were compiled into it, or a function compiled apart.
#[derive(Debug, Serialize)]
pub struct Function {
    /// The mangled name.
    pub name: String,
    pub marks: Vec<Mark>,
}

/// A convergence instruction, or a read that a loop polls.
#[derive(Debug, Serialize)]
pub struct Mark {
    pub address: u32,
    pub instruction: String,
    pub place: Option<SourceLine>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub poll: Option<Poll>,
}

/// The line of source that an instruction came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
}

/// A loop that waits for memory to change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Poll {
    /// Whether the loop lets the other lanes of the warp run.
    pub yields: bool,
}

impl Function {
    pub fn starves(&self) -> bool {
        self.marks.iter().any(|mark| mark.poll == Some(Poll { yields: false }))
    }
}

pub fn functions(disassembly: &str) -> Vec<Function> {
    let function = |section: listing::Section| {
        let polls = polling::find(&section);
        let marks = section.code.iter().enumerate().filter_map(|(index, instruction)| {
            let poll = polls.get(&index).copied();
            let shown = poll.is_some() || CONVERGENCE.contains(&instruction.opcode());
            shown.then(|| {
                let address = instruction.address;
                let place = instruction.place.clone();
                Mark { address, instruction: section.spell(instruction), place, poll }
            })
        });
        Function { name: section.name.into(), marks: marks.collect() }
    };
    listing::sections(disassembly).into_iter().map(function).collect()
}
