//! Where lanes are: an instruction, and the calls that led to it.

use ir::Pc;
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
    /// For each path but the first: the call that made it, and how deep it is.
    calls: Vec<(Position, u32)>,
    by_call: FxHashMap<Position, CallStackId>,
}

impl CallStacks {
    /// The position of `entry` when it is called from `call`, and the depth of calls there.
    pub fn enter(&mut self, call: Position, entry: Pc) -> (Position, u32) {
        let depth = 1 + self.link(call.stack).map_or(0, |(_, depth)| depth);
        let stack = *self.by_call.entry(call).or_insert_with(|| {
            self.calls.push((call, depth));
            CallStackId(self.calls.len() as u32)
        });
        (Position { pc: entry, stack }, depth)
    }

    pub fn caller(&self, position: Position) -> Option<Position> {
        self.link(position.stack).map(|(call, _)| call)
    }

    fn link(&self, stack: CallStackId) -> Option<(Position, u32)> {
        Some(self.calls[stack.0.checked_sub(1)? as usize])
    }
}
