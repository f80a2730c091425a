//! Where lanes are: an instruction, and the calls that led to it.

use ir::{Function, Pc};
use rustc_hash::FxHashMap;

use crate::Mask;

/// A call stack, interned, so that equal stacks have equal numbers. The default is the kernel's own body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CallStackId(u32);

/// An instruction, and the calls that led to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub pc: Pc,
    pub(crate) stack: CallStackId,
}

impl Position {
    /// In the kernel's own body.
    pub(crate) const fn in_kernel(pc: Pc) -> Position {
        Position { pc, stack: CallStackId(0) }
    }

    /// Another instruction, reached by the same calls.
    #[inline]
    pub fn at(self, pc: Pc) -> Position {
        Position { pc, ..self }
    }

    #[inline]
    pub(crate) fn next(self) -> Position {
        self.at(self.pc.next())
    }
}

/// Lanes of one warp at one position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Group {
    pub lanes: Mask,
    pub position: Position,
}

impl Group {
    #[inline]
    pub(crate) fn next(self) -> Group {
        Group { position: self.position.next(), ..self }
    }
}

/// Every call stack that a kernel has had.
#[derive(Debug, Default)]
pub(crate) struct CallStacks {
    /// For each stack but the first.
    calls: Vec<Call>,
    by_call: FxHashMap<(Position, Pc), CallStackId>,
}

/// The innermost call of a stack.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    from: Position,
    entry: Pc,
    pub depth: u32,
    /// The least that a GPU's stack holds for the recursive calls among these.
    pub recursion_bytes: u64,
}

/// A GPU saves at least the return address.
const MIN_FRAME_BYTES: u64 = 8;

impl CallStacks {
    /// The position at which `function` starts when it is called `from` there.
    pub fn enter(&mut self, from: Position, function: &Function) -> (Position, Call) {
        let entry = function.code.start;
        if !self.by_call.contains_key(&(from, entry)) {
            let outer = self.link(from.stack);
            let recurses =
                std::iter::successors(outer, |call| self.link(call.from.stack)).any(|call| call.entry == entry);
            let own_bytes = if recurses { u64::from(function.local_bytes) + MIN_FRAME_BYTES } else { 0 };
            let depth = 1 + outer.map_or(0, |outer| outer.depth);
            let recursion_bytes = own_bytes + outer.map_or(0, |outer| outer.recursion_bytes);
            self.calls.push(Call { from, entry, depth, recursion_bytes });
            self.by_call.insert((from, entry), CallStackId(self.calls.len() as u32));
        }
        let stack = self.by_call[&(from, entry)];
        (Position { pc: entry, stack }, self.calls[stack.0 as usize - 1])
    }

    pub fn caller(&self, position: Position) -> Option<Position> {
        self.link(position.stack).map(|call| call.from)
    }

    fn link(&self, stack: CallStackId) -> Option<Call> {
        Some(self.calls[stack.0.checked_sub(1)? as usize])
    }
}
