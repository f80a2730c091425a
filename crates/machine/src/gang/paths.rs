//! Where a gang's lanes are: a reconvergence stack, with the joins and the order that each warp has in the plain step.

use super::slots::{SlotSet, Slots};
use super::{Masks, NOBODY, both, without};
use crate::Position;

pub(super) const NOWHERE: Position = Position::in_kernel(ir::Pc(u32::MAX));

/// Lanes that are at one position.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Path {
    /// What the lanes on other paths have yet to read.
    pub kept: SlotSet,
    pub masks: Masks,
    pub position: Position,
    /// Where they are to wait for others, or [`NOWHERE`].
    pub stop: Position,
}

/// All the lanes of a gang that have not exited.
pub(super) struct Paths {
    pub live: Masks,
    pub running: Path,
    /// The last goes on first.
    parked: Vec<Path>,
}

impl Paths {
    pub fn new() -> Paths {
        let running = Path { position: Position::default(), masks: NOBODY, stop: NOWHERE, kept: SlotSet::EMPTY };
        Paths { live: NOBODY, running, parked: Vec::new() }
    }

    pub fn start(&mut self, threads: Masks) {
        self.live = threads;
        self.running = Path { position: Position::default(), masks: threads, stop: NOWHERE, kept: SlotSet::EMPTY };
        self.parked.clear();
    }

    /// The lanes of `first` go on at its position before the others do at `second`, and all meet at `rejoin`.
    #[inline(always)]
    pub fn split(&mut self, slots: &Slots, first: (Position, Masks), second: Position, rejoin: Position) {
        let Path { mut kept, masks, mut stop, .. } = self.running;
        if rejoin != NOWHERE && rejoin != stop {
            self.parked.push(Path { kept, masks, position: rejoin, stop });
            stop = rejoin;
            kept = kept.union(slots.needed_at(rejoin.pc));
        }
        let rest = without(&masks, &first.1);
        let (position, masks) = if stop == first.0 { (second, rest) } else { first };
        if stop != first.0 && stop != second {
            self.parked.push(Path { kept, masks: rest, position: second, stop });
            kept = kept.union(slots.needed_at(second.pc));
        }
        self.running = Path { kept, masks, position, stop };
    }

    /// Leaves the running lanes where they are. Says whether any others go on.
    #[inline(always)]
    pub fn resume(&mut self) -> bool {
        while let Some(Path { kept, masks, position, stop }) = self.parked.pop() {
            let masks = both(&masks, &self.live);
            if masks != NOBODY {
                self.running = Path { kept, masks, position, stop };
                return true;
            }
        }
        false
    }

    #[inline(always)]
    pub fn exit(&mut self) {
        self.live = without(&self.live, &self.running.masks);
    }
}
