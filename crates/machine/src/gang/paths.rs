//! Where a gang's lanes are: a reconvergence stack, with the joins and the order that each warp has in the plain step.

use super::slots::{SlotSet, Slots};
use super::{Masks, NOBODY, both, without};
use crate::Position;

/// Lanes that are at one position.
#[derive(Clone, Copy)]
pub(super) struct Path {
    pub position: Position,
    pub masks: Masks,
    /// Where they are to wait for others.
    pub stop: Option<Position>,
    /// What the lanes on other paths have yet to read.
    pub kept: SlotSet,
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
        let running = Path { position: Position::default(), masks: NOBODY, stop: None, kept: SlotSet::EMPTY };
        Paths { live: NOBODY, running, parked: Vec::new() }
    }

    pub fn start(&mut self, threads: Masks) {
        self.live = threads;
        self.running = Path { position: Position::default(), masks: threads, stop: None, kept: SlotSet::EMPTY };
        self.parked.clear();
    }

    /// The lanes of `first` go on at its position before the others do at `second`, and all meet at `rejoin`.
    #[inline(always)]
    pub fn split(&mut self, slots: &Slots, first: (Position, Masks), second: Position, rejoin: Option<Position>) {
        let running = &mut self.running;
        if let Some(position) = rejoin.filter(|_| rejoin != running.stop) {
            self.parked.push(Path { position, ..*running });
            running.stop = rejoin;
            running.kept = running.kept.union(slots.needed_at(position.pc));
        }
        let rest = without(&running.masks, &first.1);
        if running.stop == Some(first.0) {
            (running.position, running.masks) = (second, rest);
            return;
        }
        if running.stop != Some(second) {
            self.parked.push(Path { position: second, masks: rest, ..*running });
            running.kept = running.kept.union(slots.needed_at(second.pc));
        }
        (running.position, running.masks) = first;
    }

    /// Leaves the running lanes where they are. Says whether any others go on.
    #[inline(always)]
    pub fn resume(&mut self) -> bool {
        while let Some(path) = self.parked.pop() {
            self.running = Path { masks: both(&path.masks, &self.live), ..path };
            if self.running.masks != NOBODY {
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
