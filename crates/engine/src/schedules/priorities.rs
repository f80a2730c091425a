//! Probabilistic concurrency testing (Burckhardt, Kothari, Musuvathi and Nagarakatte, 2010): every unit has a random
//! priority, the highest that can run does, and at a few random moments the running one drops below all.
//!
//! The seed also says whether a unit is a warp, a half of one or a lane, and how many drops there are.

use machine::{Held, Mask, Point, Strategy, WarpId, first_lane};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::MAX_HOLDS;
use super::queue::Queue;

/// The strategy of random priorities.
pub(crate) struct Priorities {
    seed: u64,
    /// Lanes in a unit.
    width: usize,
    /// The numbers of the releases at which a priority drops.
    drops: Vec<u64>,
    dropped: FxHashMap<[u32; 3], u64>,
    releases: u64,
    queue: Queue,
}

impl Priorities {
    /// `length` is about how many points the launch has, counted for whole warps.
    pub fn new(seed: u64, length: u32) -> Priorities {
        let random = |index: u64| xxh3_64_with_seed(&index.to_le_bytes(), seed);
        let width = Priorities::width(seed);
        let moments = (u64::from(length) * (32 / width as u64)).clamp(1, MAX_HOLDS.into());
        // A launch in which few lanes take part is far shorter than that.
        let moment = |index| random(index) % (moments >> (random(!index) % 6)).max(2).min(moments);
        Priorities {
            seed,
            width,
            drops: (1..=random(0) % 4).map(moment).collect(),
            dropped: FxHashMap::default(),
            releases: 0,
            queue: Queue::default(),
        }
    }

    pub fn width(seed: u64) -> usize {
        [32, 1, 16, 1][seed as usize % 4]
    }

    fn unit(&self, warp: WarpId, lane: usize) -> [u32; 3] {
        [warp.block.index, warp.index, (lane / self.width) as u32]
    }

    /// The lowest runs first.
    fn rank(&self, unit: [u32; 3]) -> u64 {
        let initial = || xxh3_64_with_seed(unit.map(u32::to_le_bytes).as_flattened(), self.seed) >> 1;
        self.dropped.get(&unit).copied().unwrap_or_else(initial)
    }
}

impl Strategy for Priorities {
    fn hold(&mut self, Point { warp, group, .. }: &Point) -> Mask {
        let mut rest = group.lanes;
        while rest != 0 {
            let lanes = rest & Mask::MAX >> (32 - self.width) << (first_lane(rest) / self.width * self.width);
            self.queue.push(self.rank(self.unit(*warp, first_lane(rest))), *warp, lanes);
            rest &= !lanes;
        }
        group.lanes
    }

    fn release(&mut self, held: &[Held]) -> Option<(usize, Mask)> {
        let (index, lanes) = self.queue.pop(held)?;
        if self.drops.contains(&self.releases) {
            self.dropped.insert(self.unit(held[index].warp, first_lane(lanes)), 1 << 63 | self.releases);
        }
        self.releases += 1;
        Some((index, lanes))
    }

    fn is_spent(&self) -> bool {
        self.releases >= MAX_HOLDS.into()
    }
}
