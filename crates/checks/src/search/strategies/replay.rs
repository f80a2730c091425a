//! Repeats the switches of a run, or some of them.

use machine::{Held, Mask, Point, Row, Strategy, Switch, WarpId, first_lane, lanes};
use rustc_hash::FxHashMap;

/// Lanes that wait once the first of them has passed `step` points. It names no instruction, and counts nothing that
/// other threads do, so it keeps its meaning when other delays are left out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::search) struct Delay {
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

/// By block, warp, first lane and step: the rank among releases, and the lanes.
pub(in crate::search) struct Replay(FxHashMap<[u32; 4], (usize, Mask)>);

impl Replay {
    /// `delays` are in the order of their release.
    pub fn new(delays: &[Delay]) -> Replay {
        let key = |delay: &Delay| [delay.block, delay.warp, first_lane(delay.lanes) as u32, delay.step];
        Replay(delays.iter().enumerate().map(|(rank, delay)| (key(delay), (rank, delay.lanes))).collect())
    }
}

fn keys(warp: WarpId, present: Mask, steps: &Row) -> impl Iterator<Item = [u32; 4]> {
    lanes(present).map(move |lane| [warp.block.index, warp.index, lane as u32, steps[lane]])
}

impl Strategy for Replay {
    fn hold(&mut self, point: &Point) -> Mask {
        keys(point.warp, point.group.lanes, point.steps)
            .filter_map(|key| self.0.get(&key))
            .fold(0, |all, (_, lanes)| all | lanes)
    }

    fn release(&mut self, held: &[Held]) -> Option<(usize, Mask)> {
        let ready = || held.iter().enumerate().filter(|(_, held)| !held.idle);
        let due = ready()
            .flat_map(|(index, held)| keys(held.warp, held.group.lanes, &held.steps).map(move |key| (index, key)));
        match due.filter_map(|(index, key)| Some((self.0.get(&key)?.0, index, key))).min() {
            Some((_, index, key)) => Some((index, self.0.remove(&key)?.1)),
            None => Some((ready().next()?.0, Mask::MAX)),
        }
    }

    fn is_spent(&self) -> bool {
        self.0.is_empty()
    }
}
