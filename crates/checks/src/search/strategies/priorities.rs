//! Probabilistic concurrency testing (Burckhardt, Kothari, Musuvathi and Nagarakatte, 2010): every unit has a random
//! priority, the highest that can run does, and at a few random moments the running one drops below all.
//!
//! The seed also says whether a unit is a warp, a half of one or a lane, and how many drops there are.

use machine::{Held, Mask, Point, Strategy, WarpId, first_lane};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::MOST_HOLDS;

pub(in crate::search) struct Priorities {
    seed: u64,
    /// Lanes in a unit.
    width: usize,
    /// The numbers of the releases at which a priority drops.
    drops: Vec<u64>,
    dropped: FxHashMap<[u32; 3], u64>,
    releases: u64,
}

impl Priorities {
    /// `length` is about how many points the launch has, counted for whole warps.
    pub fn new(seed: u64, length: u32) -> Priorities {
        let random = |index: u64| xxh3_64_with_seed(&index.to_le_bytes(), seed);
        let width = Priorities::width(seed);
        let moments = (u64::from(length) * (32 / width as u64)).clamp(1, MOST_HOLDS.into());
        // A launch in which few lanes take part is far shorter than that.
        let moment = |index| random(index) % (moments >> (random(!index) % 6)).max(2).min(moments);
        Priorities {
            seed,
            width,
            drops: (1..=random(0) % 4).map(moment).collect(),
            dropped: FxHashMap::default(),
            releases: 0,
        }
    }

    pub fn width(seed: u64) -> usize {
        [32, 1, 16, 1][seed as usize % 4]
    }

    fn unit(&self, warp: WarpId, lane: usize) -> [u32; 3] {
        [warp.block.index, warp.index, (lane / self.width) as u32]
    }

    fn priority(&self, unit: [u32; 3]) -> u64 {
        let initial = || xxh3_64_with_seed(unit.map(u32::to_le_bytes).as_flattened(), self.seed) | 1 << 63;
        self.dropped.get(&unit).copied().unwrap_or_else(initial)
    }

    /// The lanes of `rest`, unit by unit.
    fn units(&self, mut rest: Mask) -> impl Iterator<Item = Mask> {
        std::iter::from_fn(move || {
            let unit = rest & Mask::MAX >> (32 - self.width) << (first_lane(rest) / self.width * self.width);
            rest &= !unit;
            (unit != 0).then_some(unit)
        })
    }
}

impl Strategy for Priorities {
    fn hold(&mut self, point: &Point) -> Mask {
        point.group.lanes
    }

    fn release(&mut self, held: &[Held]) -> Option<(usize, Mask)> {
        let ready = held.iter().enumerate().filter(|(_, held)| !held.idle);
        let units =
            ready.flat_map(|(index, held)| self.units(held.group.lanes).map(move |lanes| (index, held.warp, lanes)));
        let (index, warp, lanes) =
            units.max_by_key(|(_, warp, lanes)| self.priority(self.unit(*warp, first_lane(*lanes))))?;
        if self.drops.contains(&self.releases) {
            self.dropped.insert(self.unit(warp, first_lane(lanes)), u64::from(u32::MAX) - self.releases);
        }
        self.releases += 1;
        Some((index, lanes))
    }

    fn is_spent(&self) -> bool {
        self.releases >= MOST_HOLDS.into()
    }
}
