//! Proxy fences. An ordinary write is visible to a proxy once it happens before a fence for that proxy, and the fence
//! before the asynchronous work. Any thread on the way may run the fence.

use ir::Proxy;
use machine::{Active, BlockId, Mask, WarpId};

use crate::pages::grown;
use crate::races::clocks::Clocks;
use crate::races::footprint::Footprint;
use crate::races::tracker::{event, unaware_of};
use crate::races::vector_clock::VectorClock;

struct Fence {
    event: Footprint,
    /// What its lanes knew.
    known: VectorClock,
}

/// The fences of a launch, in the order of time.
#[derive(Default)]
pub(super) struct ProxyFences {
    /// Those for global memory, the two kinds for tensor maps, and then those for the shared memory of each cluster's slot.
    lists: Vec<Vec<Fence>>,
    /// The lines of a tile were mostly written together, so the last question that had a good answer comes again.
    last_fenced: Option<(Question, Mask)>,
}

/// Who asks, through which proxy, and about which warp's write at which time.
type Question = (WarpId, Mask, Proxy, (u32, u8, u32));

impl ProxyFences {
    pub fn forget_shared(&mut self, cluster: BlockId) {
        self.list(Proxy::Shared, cluster).clear();
    }

    pub fn add(&mut self, clocks: &Clocks, active: &Active, proxy: Proxy) {
        let block = clocks.block(active.warp.block);
        let known = block.clock_now(active.warp.index as usize, active.lanes, clocks.now());
        self.list(proxy, block.cluster).push(Fence { event: event(active, active.lanes, clocks.now()), known });
    }

    /// Those of `authors`, lanes of `write`, whose bytes the work that `active` begins may not see.
    pub fn unfenced(
        &mut self,
        clocks: &Clocks,
        active: &Active,
        write: &Footprint,
        authors: Mask,
        proxy: Proxy,
    ) -> Mask {
        let question = (active.warp, active.lanes, proxy, (write.block, write.warp, write.time));
        let mut fenced = self.last_fenced.filter(|(known, _)| *known == question).map_or(0, |(_, lanes)| lanes);
        let list = self.list(proxy, clocks.block(active.warp.block).cluster);
        for fence in &list[list.partition_point(|fence| fence.event.time <= write.time)..] {
            if authors & !fenced == 0 {
                break;
            }
            let covered = fence.known.known(write.block, write.warp.into(), Mask::MAX, write.time);
            if covered & !fenced != 0 && unaware_of(&fence.event, clocks, active.warp, active.lanes) != active.lanes {
                fenced |= covered;
            }
        }
        self.last_fenced = Some((question, fenced));
        authors & !fenced
    }

    fn list(&mut self, proxy: Proxy, cluster: BlockId) -> &mut Vec<Fence> {
        let index = match proxy {
            Proxy::Global => 0,
            Proxy::TensorMapRelease => 1,
            Proxy::TensorMapAcquire => 2,
            Proxy::Shared => 3 + cluster.slot as usize,
        };
        grown(&mut self.lists, index)
    }
}
