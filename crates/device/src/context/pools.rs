//! The pools of the stream-ordered allocator. They only keep count: each allocation is new, so that a stale pointer
//! stays invalid.

use rustc_hash::FxHashMap;

use super::{Context, Handle, MemoryKind};
use crate::{Code, Result, require};

/// A pool takes memory from the device in multiples of this.
const GRANULE: u64 = 32 << 20;

/// The settings and the counts of one pool, in bytes.
#[derive(Default)]
pub struct Pool {
    /// The switches for reuse that the program has turned off.
    pub reuse_forbidden: [bool; 3],
    pub release_threshold: u64,
    max_bytes: Option<u64>,
    pub used: u64,
    pub most_used: u64,
    pub reserved: u64,
    pub most_reserved: u64,
}

/// The pools of a context.
pub(super) struct Pools {
    pools: FxHashMap<Handle, Pool>,
    current: Handle,
    /// The one that graphs allocate from.
    of_graphs: Pool,
}

impl Pool {
    pub const DEFAULT: Handle = Handle(0x100);

    pub(super) fn has_room_for(&self, bytes: u64) -> bool {
        self.max_bytes.is_none_or(|most| self.used.saturating_add(bytes).div_ceil(GRANULE) <= most.div_ceil(GRANULE))
    }

    /// Gives back what is not in use, beyond so many bytes.
    pub fn trim_to(&mut self, bytes: u64) {
        self.reserved = self.reserved.min(bytes).max(self.used).next_multiple_of(GRANULE);
    }

    fn account(&mut self, change: i64) {
        self.used = self.used.saturating_add_signed(change);
        self.most_used = self.most_used.max(self.used);
        self.reserved = self.reserved.max(self.used.next_multiple_of(GRANULE));
        self.most_reserved = self.most_reserved.max(self.reserved);
    }
}

impl Default for Pools {
    fn default() -> Pools {
        let pools = [(Pool::DEFAULT, Pool::default())].into_iter().collect();
        Pools { pools, current: Pool::DEFAULT, of_graphs: Pool::default() }
    }
}

impl Pools {
    pub fn account(&mut self, kind: MemoryKind, change: i64) {
        match kind {
            MemoryKind::Pooled(pool) => _ = self.pools.entry(pool).and_modify(|pool| pool.account(change)),
            MemoryKind::Graph => self.of_graphs.account(change),
            _ => {}
        }
    }

    /// Each synchronisation trims the pools to their thresholds.
    pub fn release(&mut self) {
        self.pools.values_mut().for_each(|pool| pool.trim_to(pool.release_threshold));
    }
}

impl Context {
    pub fn pool(&mut self, pool: Handle) -> Result<&mut Pool> {
        Ok(self.pools.pools.get_mut(&pool).ok_or(Code::InvalidValue)?)
    }

    pub fn graph_pool(&mut self) -> &mut Pool {
        &mut self.pools.of_graphs
    }

    pub fn create_pool(&mut self, max_bytes: Option<u64>) -> Handle {
        let handle = Handle::fresh();
        self.pools.pools.insert(handle, Pool { max_bytes, ..Pool::default() });
        handle
    }

    /// Its allocations live on.
    pub fn destroy_pool(&mut self, pool: Handle) -> Result {
        require(pool != Pool::DEFAULT && self.pools.pools.remove(&pool).is_some(), Code::InvalidValue)?;
        if self.pools.current == pool {
            self.pools.current = Pool::DEFAULT;
        }
        Ok(())
    }

    pub fn current_pool(&self) -> Handle {
        self.pools.current
    }

    pub fn set_current_pool(&mut self, pool: Handle) -> Result {
        self.pool(pool)?;
        self.pools.current = pool;
        Ok(())
    }
}
