//! Held lanes, in the order in which a strategy means to release them.

use std::collections::BTreeSet;

use machine::{Held, Mask, WarpId};

/// By rank, then block, warp and lanes.
#[derive(Default)]
pub(crate) struct Queue(BTreeSet<(u64, u32, u32, Mask)>);

impl Queue {
    pub fn push(&mut self, rank: u64, warp: WarpId, lanes: Mask) {
        self.0.insert((rank, warp.block.index, warp.index, lanes));
    }

    /// The lanes of the lowest rank that are not idle.
    pub fn pop(&mut self, held: &[Held]) -> Option<(usize, Mask)> {
        let mut gone = Vec::new();
        let mut due = None;
        for &entry @ (_, block, warp, lanes) in &self.0 {
            // The machine releases idle lanes unasked, so some are no longer held.
            let index = held.iter().rposition(|held| {
                (held.warp.block.index, held.warp.index) == (block, warp) && held.group.lanes & lanes != 0
            });
            if index.is_none_or(|index| !held[index].idle) {
                gone.push(entry);
                due = index.map(|index| (index, lanes));
            }
            if due.is_some() {
                break;
            }
        }
        gone.iter().for_each(|entry| _ = self.0.remove(entry));
        due.or_else(|| Some((held.iter().position(|held| !held.idle)?, Mask::MAX)))
    }
}
