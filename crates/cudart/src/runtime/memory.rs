//! Allocations of every kind, and the pools that some come from.

use rustc_hash::FxHashMap;

use super::{Handle, Runtime, status_of};
use crate::channel;
use crate::foreign::Ptr;
use crate::properties::MEMORY_BYTES;
use crate::status::{Result, Status, require};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MemoryKind {
    Device,
    Pooled(Handle),
    /// Allocated by a graph, which gives it the same address in every launch. It is therefore never released.
    Graph,
    Managed,
    Pinned {
        flags: u32,
    },
    Registered {
        flags: u32,
    },
}

impl MemoryKind {
    pub fn is_on_device(self) -> bool {
        matches!(self, MemoryKind::Device | MemoryKind::Pooled(_) | MemoryKind::Graph)
    }
}

/// A pool keeps nothing in reserve: each allocation is new, so that a stale pointer stays invalid.
#[derive(Default)]
pub struct Pool {
    /// The `cudaMemPoolReuse...` switches that the program has turned off.
    pub reuse_forbidden: [bool; 3],
    pub release_threshold: u64,
    pub used: u64,
    pub most_used: u64,
}

impl Pool {
    pub const DEFAULT: Handle = Handle(0x100);
}

pub struct Memory {
    /// Kinds and sizes, by base address. Modules' variables are not among them.
    blocks: FxHashMap<u64, (MemoryKind, u64)>,
    used: u64,
    pools: FxHashMap<Handle, Pool>,
    current_pool: Handle,
}

impl Default for Memory {
    fn default() -> Memory {
        let pools = [(Pool::DEFAULT, Pool::default())].into_iter().collect();
        Memory { blocks: FxHashMap::default(), used: 0, pools, current_pool: Pool::DEFAULT }
    }
}

impl Runtime {
    /// No bytes get the null address.
    pub fn allocate(&mut self, kind: MemoryKind, bytes: u64) -> Result<u64> {
        if let MemoryKind::Pooled(pool) = kind {
            self.pool(pool)?;
        }
        if bytes == 0 {
            return Ok(0);
        }
        let address =
            if kind.is_on_device() { self.device.allocate(bytes) } else { self.device.allocate_mapped(bytes) };
        let address = address.map_err(status_of)?;
        // Failing the call would blame the program for what a larger GPU allows.
        if kind.is_on_device() && bytes > self.free_bytes() {
            let message = format!("the program needs more than the simulated device's {} GiB", MEMORY_BYTES >> 30);
            channel::refuse(message, "check the program with a smaller input");
        }
        self.memory.blocks.insert(address, (kind, bytes));
        self.account(kind, bytes.cast_signed());
        Ok(address)
    }

    #[allow(unsafe_code)]
    pub fn register_memory(&mut self, start: Ptr<u8>, bytes: u64, flags: u32) -> Result {
        let address = start.address();
        let end = address.checked_add(bytes).filter(|_| bytes > 0).ok_or(Status::INVALID_VALUE)?;
        require(!start.is_null() && !device::is_device_address(address), Status::INVALID_VALUE)?;
        match self.memory.blocks.iter().find(|&(&base, &(_, size))| base < end && address < base + size) {
            Some((_, (MemoryKind::Registered { .. }, _))) => return Err(Status::ALREADY_REGISTERED),
            Some(_) => return Err(Status::INVALID_VALUE),
            None => {}
        }
        // SAFETY: the program promises that the range is its own until it unregisters it.
        unsafe { self.device.map(address as *mut u8, bytes) }.map_err(status_of)?;
        self.memory.blocks.insert(address, (MemoryKind::Registered { flags }, bytes));
        Ok(())
    }

    /// Frees the block that starts at `address`, if it is of a kind that the calling function `frees`.
    pub fn free(&mut self, address: u64, frees: impl Fn(MemoryKind) -> bool) -> Result {
        if address == 0 {
            return Ok(());
        }
        let block = self.memory.blocks.get(&address).filter(|(kind, _)| frees(*kind));
        let &(kind, bytes) = block.ok_or(Status::INVALID_VALUE)?;
        if kind != MemoryKind::Graph {
            self.device.free(address).map_err(status_of)?;
            self.memory.blocks.remove(&address);
            self.account(kind, -bytes.cast_signed());
        }
        Ok(())
    }

    pub(super) fn free_everything(&mut self) {
        for address in std::mem::take(&mut self.memory).blocks.into_keys() {
            self.device.free(address).expect("the device knows every block");
        }
    }

    fn account(&mut self, kind: MemoryKind, change: i64) {
        if kind.is_on_device() {
            self.memory.used = self.memory.used.wrapping_add_signed(change);
        }
        if let MemoryKind::Pooled(pool) = kind
            && let Ok(pool) = self.pool(pool)
        {
            pool.used = pool.used.wrapping_add_signed(change);
            pool.most_used = pool.most_used.max(pool.used);
        }
    }

    pub fn free_bytes(&self) -> u64 {
        MEMORY_BYTES - self.memory.used
    }

    pub fn graph_bytes(&self) -> u64 {
        self.memory.blocks.values().filter(|(kind, _)| *kind == MemoryKind::Graph).map(|(_, bytes)| bytes).sum()
    }

    /// What lies at `address`, if kernels can reach it.
    pub fn memory_kind(&self, address: u64) -> Option<MemoryKind> {
        let allocation = self.device.allocation(address)?;
        let variable = if allocation.host_visible { MemoryKind::Managed } else { MemoryKind::Device };
        Some(self.memory.blocks.get(&allocation.base).map_or(variable, |&(kind, _)| kind))
    }

    /// Whether a range lies in one allocation rather than in ordinary host memory. Any other is invalid.
    pub fn is_allocated(&self, address: u64, bytes: u64) -> Result<bool> {
        let allocation = self.device.allocation(address);
        let valid = match &allocation {
            Some(allocation) => bytes <= allocation.size - (address - allocation.base),
            None => address != 0 && !device::is_device_address(address) && bytes <= isize::MAX as u64,
        };
        require(valid, Status::INVALID_VALUE).and(Ok(allocation.is_some()))
    }

    pub fn pool(&mut self, pool: Handle) -> Result<&mut Pool> {
        self.memory.pools.get_mut(&pool).ok_or(Status::INVALID_VALUE)
    }

    pub fn create_pool(&mut self) -> Handle {
        let handle = Handle::fresh();
        self.memory.pools.insert(handle, Pool::default());
        handle
    }

    /// Its allocations live on.
    pub fn destroy_pool(&mut self, pool: Handle) -> Result {
        require(pool != Pool::DEFAULT && self.memory.pools.remove(&pool).is_some(), Status::INVALID_VALUE)?;
        if self.memory.current_pool == pool {
            self.memory.current_pool = Pool::DEFAULT;
        }
        Ok(())
    }

    pub fn current_pool(&self) -> Handle {
        self.memory.current_pool
    }

    pub fn set_current_pool(&mut self, pool: Handle) -> Result {
        self.pool(pool)?;
        self.memory.current_pool = pool;
        Ok(())
    }
}
