//! Release and acquire: how knowledge travels from thread to thread through a flag or a counter.
//!
//! A strong write publishes at its address what its thread had released. Read-modify-writes carry that on, and
//! another thread's store replaces it. A strong read finds it, and an acquire of enough scope makes it known.

use ir::{Order, Scope, Strength};
use machine::{Access, BlockId, MemoryObject, WarpId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::clocks::{Block, Clocks};
use super::vector_clock::VectorClock;
use crate::pages::grown;

#[derive(Clone, Default)]
struct Published {
    to_device: VectorClock,
    to_own_block: Audiences,
    /// Empty unless a cluster has several blocks.
    to_own_cluster: Audiences,
    last_writer: Option<(WarpId, usize)>,
}

/// What blocks or clusters have been told, in the order of their slots. One takes the place of the last in its slot.
#[derive(Clone, Default)]
struct Audiences(SmallVec<[(BlockId, VectorClock); 1]>);

/// By address, in a table for global memory and then one for the shared memory of each block's slot.
#[derive(Default)]
pub(super) struct ReleaseClocks(Vec<FxHashMap<u64, Published>>);

impl ReleaseClocks {
    pub fn read(&mut self, clocks: &mut Clocks, warp: WarpId, lane: usize, access: &Access, order: Order) {
        if order.acquire {
            clocks.acquired(warp, 1 << lane);
        }
        let block = clocks.block_mut(warp.block);
        block.has_observed = true;
        let Some(table) = self.0.get(owner(warp, access)) else { return };
        for published in words(access, lane).skip(order.on_mbarrier.into()).filter_map(|address| table.get(&address)) {
            let found = [
                published.to_own_block.to(warp.block),
                published.to_own_cluster.to(block.cluster),
                Some(&published.to_device),
            ];
            for carried in block.carried_mut(warp.index as usize, 1 << lane) {
                for (scope, found) in found[..=scope(order) as usize].iter().enumerate() {
                    let into = if order.acquire { &mut carried.known } else { &mut carried.pending[scope] };
                    found.iter().for_each(|found| into.join(found));
                }
            }
        }
    }

    /// Whether a strong write by `block` could publish or replace anything.
    #[inline(always)]
    pub fn is_moved_by(&self, block: &Block, order: Order, modifies: bool) -> bool {
        order.release || block.has_carried || !modifies && !self.0.is_empty()
    }

    pub fn write(
        &mut self,
        clocks: &mut Clocks,
        warp: WarpId,
        lane: usize,
        access: &Access,
        order: Order,
        modifies: bool,
    ) {
        let [to_block, to_cluster, to_device] = if order.release {
            let now = clocks.tick();
            let clock = clocks.block(warp.block).clock_now(warp.index as usize, 1 << lane, now);
            [clock.clone(), clock.clone(), clock]
        } else {
            clocks.block(warp.block).released(warp.index as usize, lane)
        };
        if to_block.is_empty() && (modifies || self.0.is_empty()) {
            return;
        }
        let table = grown(&mut self.0, owner(warp, access));
        for address in words(access, lane).take(if order.on_mbarrier { 1 } else { usize::MAX }) {
            if !modifies && table.get(&address).is_some_and(|published| published.last_writer != Some((warp, lane))) {
                table.remove(&address);
            }
            if !to_block.is_empty() {
                let published = table.entry(address).or_default();
                published.last_writer = Some((warp, lane));
                published.to_own_block.tell(warp.block, &to_block);
                if scope(order) >= Scope::Cluster && !to_cluster.is_empty() && clocks.has_clusters() {
                    published.to_own_cluster.tell(clocks.block(warp.block).cluster, &to_cluster);
                }
                if scope(order) == Scope::Device && !to_device.is_empty() {
                    published.to_device.join(&to_device);
                    clocks.published_by(warp.block);
                }
            }
        }
    }

    /// Arrivals publish at an `mbarrier`'s first word, and waits read its second, which has those of complete phases.
    pub fn complete_phase(&mut self, warp: WarpId, lane: usize, access: &Access) {
        let table = grown(&mut self.0, owner(warp, access));
        if let Some(arrivals) = table.get(&access.address(lane)).cloned() {
            table.insert(access.address(lane) + 4, arrivals);
        }
    }

    pub fn forget_shared(&mut self, block: BlockId) {
        self.0.get_mut(1 + block.slot as usize).into_iter().for_each(FxHashMap::clear);
    }
}

impl Audiences {
    fn place_of(&self, block: BlockId) -> Result<usize, usize> {
        self.0.binary_search_by_key(&block.slot, |(other, _)| other.slot)
    }

    fn to(&self, block: BlockId) -> Option<&VectorClock> {
        let (audience, clock) = &self.0[self.place_of(block).ok()?];
        (*audience == block).then_some(clock)
    }

    fn tell(&mut self, block: BlockId, news: &VectorClock) {
        match self.place_of(block) {
            Ok(index) if self.0[index].0 == block => self.0[index].1.join(news),
            Ok(index) => self.0[index] = (block, news.clone()),
            Err(index) => self.0.insert(index, (block, news.clone())),
        }
    }
}

fn owner(warp: WarpId, access: &Access) -> usize {
    if matches!(access.object, MemoryObject::Shared(_)) { 1 + access.owner(warp).slot as usize } else { 0 }
}

/// A wide access signals with each of its words.
fn words(access: &Access, lane: usize) -> impl Iterator<Item = u64> + use<> {
    let start = access.address(lane);
    (start..start + u64::from(access.size)).step_by(4)
}

/// See `clusters` for an `mbarrier`'s.
fn scope(order: Order) -> Scope {
    match order.strength {
        _ if order.on_mbarrier => Scope::Cluster,
        Strength::Atomic(scope) => scope,
        _ => Scope::Device,
    }
}
