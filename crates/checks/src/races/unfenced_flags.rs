//! What blocks have heard of each other through flags alone, with no fence.
//!
//! By the memory model that orders nothing. But a read that was over at a barrier before its block raised a flag cannot
//! see a write that waits for that flag, and compaction in place relies on it.

use ir::Kernel;
use machine::{Access, BlockId, MemoryObject, lanes};
use rustc_hash::FxHashMap;

use super::clocks::Clocks;
use super::vector_clock::VectorClock;

/// By address; `None` for a kernel that reads no flag.
pub(super) struct UnfencedFlags(Option<FxHashMap<u64, VectorClock>>);

impl UnfencedFlags {
    pub fn new(kernel: &Kernel) -> UnfencedFlags {
        let reads_flag =
            kernel.code.iter().any(|instruction| instruction.op.order().is_some_and(|order| order.reads_flag));
        UnfencedFlags(reads_flag.then(FxHashMap::default))
    }

    /// A strong store.
    pub fn tell(&mut self, clocks: &mut Clocks, block: BlockId, access: &Access) {
        let (Some(told), MemoryObject::Global(_)) = (&mut self.0, access.object) else { return };
        let news = clocks.block(block).news();
        clocks.published_by(block);
        lanes(access.lanes).for_each(|lane| _ = told.insert(access.address(lane), news.clone()));
    }

    /// A strong load.
    pub fn hear(&self, clocks: &mut Clocks, block: BlockId, access: &Access) {
        let (Some(told), MemoryObject::Global(_)) = (&self.0, access.object) else { return };
        let heard = &mut clocks.block_mut(block).heard;
        lanes(access.lanes).filter_map(|lane| told.get(&access.address(lane))).for_each(|news| heard.join(news));
    }
}
