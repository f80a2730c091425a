//! Repeats the switches of a run, or some of them.

use machine::{Held, Mask, Point, Strategy, Switch, first_lane, lanes};
use rustc_hash::FxHashMap;

use super::queue::Queue;

/// Lanes that wait once the first of them has passed `step` points. It names no instruction, and counts nothing that
/// other threads do, so it keeps its meaning when other delays are left out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Delay {
    pub block: u32,
    pub warp: u32,
    pub lanes: Mask,
    pub step: u32,
}

impl Delay {
    pub fn of(switch: &Switch) -> Delay {
        Delay { block: switch.warp.block.index, warp: switch.warp.index, lanes: switch.group.lanes, step: switch.step }
    }
}

/// The strategy that makes a given list of delays.
pub(crate) struct FixedDelays {
    /// Those that have yet to begin, by block, warp, first lane and step; each with its rank among releases.
    delays: FxHashMap<[u32; 4], (u64, Mask)>,
    queue: Queue,
}

impl FixedDelays {
    /// `delays` are in the order of their release.
    pub fn new(delays: &[Delay]) -> FixedDelays {
        let key = |delay: &Delay| [delay.block, delay.warp, first_lane(delay.lanes) as u32, delay.step];
        FixedDelays {
            delays: delays.iter().zip(0..).map(|(delay, rank)| (key(delay), (rank, delay.lanes))).collect(),
            queue: Queue::default(),
        }
    }
}

impl Strategy for FixedDelays {
    fn hold(&mut self, Point { warp, group, steps, .. }: &Point) -> Mask {
        let mut held = 0;
        for lane in lanes(group.lanes) {
            if let Some((rank, lanes)) = self.delays.remove(&[warp.block.index, warp.index, lane as u32, steps[lane]]) {
                self.queue.push(rank, *warp, lanes & group.lanes);
                held |= lanes;
            }
        }
        held
    }

    fn release(&mut self, held: &[Held]) -> Option<(usize, Mask)> {
        self.queue.pop(held)
    }

    fn is_spent(&self) -> bool {
        self.delays.is_empty()
    }
}
