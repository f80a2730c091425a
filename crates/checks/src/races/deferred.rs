//! Reads of a shared variable that nobody has written since the last barrier.
//!
//! They race with nothing so far, and most are followed by a barrier before any write. So they are only listed, and
//! leave their footprints if a write comes first after all.

use machine::{Access, Active, BlockId, Half, Position, Row, Shape};

use crate::grown;

/// A longer list is turned into footprints, of which repeats are dropped.
const MOST_READS: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Read {
    pub warp: u32,
    pub position: Position,
    pub time: u32,
    pub size: u32,
    pub halves: [Half; 2],
}

#[derive(Default)]
pub(super) struct Variable {
    /// The time of the barrier that the rest is about.
    barrier: u32,
    is_written: bool,
    pub reads: Vec<Read>,
    /// The offsets of those reads that have a scattered half.
    pub offsets: Vec<Row>,
}

pub(super) struct Deferred {
    /// For each block's slot, one for each shared variable.
    variables: Vec<Variable>,
    per_block: usize,
}

impl Read {
    #[inline(always)]
    pub fn is_scattered(&self) -> bool {
        self.halves[0].shape == Shape::Scattered || self.halves[1].shape == Shape::Scattered
    }
}

impl Deferred {
    pub fn new(per_block: usize) -> Deferred {
        Deferred { variables: Vec::new(), per_block }
    }

    /// What has been done to a variable since `barrier`, the time of its block's last one.
    #[inline(always)]
    pub fn since(&mut self, barrier: u32, block: BlockId, variable: u32) -> &mut Variable {
        let variable = grown(&mut self.variables, block.slot as usize * self.per_block + variable as usize);
        if variable.barrier != barrier {
            (variable.barrier, variable.is_written) = (barrier, false);
            variable.reads.clear();
            variable.offsets.clear();
        }
        variable
    }
}

impl Variable {
    /// Says whether the read could be put off.
    #[inline(always)]
    pub fn defer(&mut self, active: &Active, access: &Access, time: u32) -> bool {
        if self.is_written || self.reads.len() == MOST_READS {
            return false;
        }
        let read =
            Read { warp: active.warp.index, position: active.position, time, size: access.size, halves: access.halves };
        if read.is_scattered() {
            self.offsets.push(access.offsets);
        }
        self.reads.push(read);
        true
    }

    /// Ends the putting off until the next barrier, and says whether there are reads to catch up with.
    #[inline(always)]
    pub fn close(&mut self) -> bool {
        self.is_written = true;
        !self.reads.is_empty()
    }
}
