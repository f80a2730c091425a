//! Allocations of every kind, as the program's calls have left them. The work that frees one may still be queued.

use std::collections::BTreeMap;

use super::{Call, Context, Handle, Origin, StreamName, Track, Work};
use crate::{Code, Error, Result, is_device_address, require};

/// Which call made an allocation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MemoryKind {
    Device,
    Pooled(Handle),
    /// Allocated by a graph, which gives it the same address in every launch.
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

    pub fn is_on_host(self) -> bool {
        matches!(self, MemoryKind::Pinned { .. } | MemoryKind::Registered { .. })
    }
}

#[derive(Clone)]
struct Block {
    kind: MemoryKind,
    bytes: u64,
    /// A graph's memory keeps its address while it is not allocated.
    is_live: bool,
    origin: Origin,
    /// The context of the driver API that was current.
    owner: Handle,
}

/// What the program has allocated. Modules' variables are not among it.
#[derive(Default)]
pub(super) struct Memory {
    /// By their addresses.
    blocks: BTreeMap<u64, Block>,
    /// Of the device's memory.
    used_bytes: u64,
    /// A reset has freed everything, and nothing has been allocated since.
    pub is_untouched_since_reset: bool,
}

impl Memory {
    /// Where the block that starts at `address` was allocated.
    pub fn origin_of(&self, address: u64) -> Option<&Origin> {
        self.blocks.get(&address).map(|block| &block.origin)
    }

    /// The size and the origin of each block of the device's that has not been freed.
    pub fn held_on_device(&self) -> impl Iterator<Item = (u64, &Origin)> {
        let held = self.blocks.values().filter(|block| block.is_live && !block.kind.is_on_host());
        held.map(|block| (block.bytes, &block.origin))
    }

    /// The addresses of the blocks that end with a context.
    pub fn owned_by(&self, context: Handle) -> Vec<u64> {
        let owned = self.blocks.iter().filter(|(_, block)| block.is_live && block.owner == context);
        owned.map(|(address, _)| *address).collect()
    }

    /// The last block that starts before `end`, if it reaches past `start`.
    fn overlapping(&self, start: u64, end: u64) -> Option<(u64, &Block)> {
        let (&base, block) = self.blocks.range(..end).next_back()?;
        (start < base + block.bytes).then_some((base, block))
    }

    fn containing(&self, address: u64) -> Option<(u64, &Block)> {
        self.overlapping(address, address.saturating_add(1))
    }
}

impl Context {
    /// For the kinds that no stream orders. No bytes get the null address.
    pub fn allocate(&mut self, kind: MemoryKind, bytes: u64) -> Result<u64> {
        if bytes == 0 {
            return Ok(0);
        }
        self.forbid_during_capture()?;
        self.add_block(kind, bytes)
    }

    /// From a pool, or for the graph that is being captured.
    pub fn allocate_in_stream(&mut self, pool: Handle, bytes: u64, stream: StreamName) -> Result<u64> {
        let is_captured = self.frontier(stream)?.is_some();
        self.pool(pool)?;
        if bytes == 0 {
            return Ok(0);
        } else if is_captured {
            let address = self.reserve_for_graph(bytes)?;
            return self.capture(stream, &Work::Allocate { address, bytes }).and(Ok(address));
        }
        self.forbid_during_capture()?;
        require(self.pool(pool)?.has_room_for(bytes), Code::OutOfMemory)?;
        let address = self.add_block(MemoryKind::Pooled(pool), bytes)?;
        let stream = self.resolve(stream);
        self.enqueue(stream, Work::Allocate { address, bytes }, None);
        Ok(address)
    }

    /// The address for a graph's [`Work::Allocate`]. Nothing is there until that runs.
    pub fn reserve_for_graph(&mut self, bytes: u64) -> Result<u64> {
        require(bytes > 0, Code::InvalidValue)?;
        let address = self.add_block(MemoryKind::Graph, bytes)?;
        self.set_live(address, false);
        self.device.free(address).and(Ok(address))
    }

    /// Lets kernels use memory of the host's.
    #[allow(unsafe_code, reason = "the program's own memory")]
    pub fn register_memory(&mut self, address: u64, bytes: u64, flags: u32, is_read_only: bool) -> Result {
        let end = address.checked_add(bytes).filter(|_| bytes > 0).ok_or(Code::InvalidValue)?;
        require(address != 0 && !is_device_address(address), Code::InvalidValue)?;
        self.forbid_during_capture()?;
        match self.memory.overlapping(address, end) {
            Some((_, Block { kind: MemoryKind::Registered { .. }, .. })) => return Err(Code::AlreadyRegistered.into()),
            Some(_) => return Err(Code::InvalidValue.into()),
            None => {}
        }
        // SAFETY: the promise that was made for this context.
        unsafe { self.device.map(address as *mut u8, bytes, is_read_only) }?;
        self.insert_block(address, MemoryKind::Registered { flags }, bytes);
        Ok(())
    }

    pub fn free_in_stream(&mut self, address: u64, stream: StreamName) -> Result {
        if address == 0 || self.capture(stream, &Work::Free(address))? {
            return Ok(());
        }
        self.forbid_during_capture()?;
        self.block_to_free(address, MemoryKind::is_on_device)?;
        let stream = self.resolve(stream);
        self.enqueue(stream, Work::Free(address), None);
        self.remove_block(address);
        Ok(())
    }

    pub(super) fn add_block(&mut self, kind: MemoryKind, bytes: u64) -> Result<u64> {
        let address = if kind.is_on_device() {
            require(bytes <= self.free_bytes(), Code::OutOfMemory)?;
            self.device.allocate_any_size(bytes)?
        } else {
            self.device.allocate_mapped(bytes)?
        };
        self.insert_block(address, kind, bytes);
        Ok(address)
    }

    fn insert_block(&mut self, address: u64, kind: MemoryKind, bytes: u64) {
        let block = Block { kind, bytes, is_live: false, origin: self.origin(), owner: self.caller.context };
        self.memory.blocks.insert(address, block);
        self.memory.is_untouched_since_reset = false;
        self.order.are_guards_stale |= !kind.is_on_device();
        self.set_live(address, true);
    }

    pub(super) fn remove_block(&mut self, address: u64) {
        self.set_live(address, false);
        if self.memory_kind(address) != Some(MemoryKind::Graph) {
            self.memory.blocks.remove(&address);
        }
    }

    pub(super) fn is_live(&self, address: u64) -> bool {
        self.memory.blocks.get(&address).is_some_and(|block| block.is_live)
    }

    pub(super) fn set_live(&mut self, address: u64, is_live: bool) {
        let Some(block) = self.memory.blocks.get_mut(&address).filter(|block| block.is_live != is_live) else { return };
        block.is_live = is_live;
        let change = if is_live { block.bytes.cast_signed() } else { -block.bytes.cast_signed() };
        if block.kind.is_on_device() {
            self.memory.used_bytes = self.memory.used_bytes.saturating_add_signed(change);
        }
        self.pools.account(block.kind, change);
    }

    /// The kind of the block that starts at `address`, if the calling function `frees` that kind.
    fn block_to_free(&self, address: u64, frees: impl Fn(MemoryKind) -> bool) -> Result<MemoryKind> {
        let (reason, help) = match self.memory.containing(address).filter(|(_, block)| block.is_live) {
            Some((base, block)) if base == address && frees(block.kind) => return Ok(block.kind),
            Some((base, _)) if base == address => (
                "the memory is of a kind that another call frees".into(),
                "free pinned memory with `cudaFreeHost`, and device or managed memory with `cudaFree`",
            ),
            Some((base, _)) => (
                format!("the pointer is {} bytes past the start of its allocation", address - base),
                "free the pointer that the allocation returned",
            ),
            None if is_device_address(address) => (
                "the memory has been freed already".into(),
                "free it once; a copy of an object that owns it may have done so in its destructor",
            ),
            None => (
                "the memory was not allocated by CUDA, or has been freed already".into(),
                "free it once, with the call that goes with its allocation",
            ),
        };
        Err(Code::InvalidValue.because(reason).with_help(help))
    }

    pub(super) fn free_everything(&mut self) {
        for address in std::mem::take(&mut self.memory).blocks.into_keys() {
            // A graph's may not be allocated.
            _ = self.device.free(address);
        }
        self.memory.is_untouched_since_reset = true;
    }

    pub fn free_bytes(&mut self) -> u64 {
        self.gpu().memory_bytes.saturating_sub(self.memory.used_bytes + self.virtual_memory.bytes())
    }

    /// What lies at `address`, if kernels can reach it.
    pub fn memory_kind(&self, address: u64) -> Option<MemoryKind> {
        self.find_allocation(address).map(|(_, _, kind)| kind)
    }

    /// The context of the driver API in which what holds `address` was allocated.
    pub fn owner_of(&self, address: u64) -> Handle {
        self.memory.containing(address).map_or(self.caller.context, |(_, block)| block.owner)
    }

    /// The start, the size and the kind of what holds `address`.
    pub fn find_allocation(&self, address: u64) -> Option<(u64, u64, MemoryKind)> {
        if let Some((base, block)) = self.memory.containing(address) {
            return Some((base, block.bytes, block.kind));
        }
        let variable = self.device.allocation(address)?;
        let extent = self.device.memory.extent_of(variable);
        Some((
            extent.start,
            extent.end - extent.start,
            if variable.host_visible { MemoryKind::Managed } else { MemoryKind::Device },
        ))
    }

    /// The kind of the one allocation that holds a range, or `None` for ordinary host memory. Any other is invalid.
    pub fn locate(&self, address: u64, bytes: u64) -> Result<Option<MemoryKind>> {
        let check_size = "check the size, which counts bytes, against that of the allocation";
        let (reason, help) = match self.find_allocation(address) {
            Some((base, size, kind)) if bytes <= size - (address - base) => return Ok(Some(kind)),
            Some((base, size, _)) => (
                format!("{bytes} bytes at offset {} do not fit an allocation of {size} bytes", address - base),
                check_size,
            ),
            None if address == 0 => {
                ("a pointer is null".into(), "allocate the memory first, and check that this succeeds")
            }
            None if is_device_address(address) => return Err(not_allocated()),
            None if bytes > isize::MAX as u64 => (format!("{bytes} bytes are more than any memory holds"), check_size),
            None => return Ok(None),
        };
        Err(Code::InvalidValue.because(reason).with_help(help))
    }

    pub(super) fn require_live(&self, address: u64) -> Result {
        match self.memory.containing(address) {
            Some((_, Block { is_live: false, .. })) => Err(not_allocated()),
            _ => Ok(()),
        }
    }
}

impl Call<'_> {
    /// What a library's call does that frees memory of its own. During a capture it waits for nothing.
    pub fn wait_to_free(&mut self) {
        if self.captures.is_empty() {
            self.wait_for_device();
        }
    }

    /// Frees the block that starts at `address`, if it is of a kind that the calling function `frees`. That waits for the
    /// whole device, unless the block is stream-ordered.
    pub fn free(&mut self, address: u64, frees: impl Fn(MemoryKind) -> bool) -> Result {
        self.forbid_during_capture()?;
        if address == 0 {
            return Ok(());
        }
        if !matches!(self.block_to_free(address, &frees)?, MemoryKind::Pooled(_) | MemoryKind::Graph) {
            self.wait_for_device();
            self.check_health()?;
            // Another thread may have freed it meanwhile.
            self.block_to_free(address, &frees)?;
        }
        let operation = self.operation(Work::Free(address));
        self.submit(operation, Track::Host, Vec::new());
        self.remove_block(address);
        Ok(())
    }

    /// Frees the device's memory for a client that would have put it back in a pool. To the checks, that is no access
    /// and no wait. A graph that is being captured may still need the memory, so then it stays.
    pub fn release(&mut self, address: u64) -> Result {
        if address == 0 || !self.captures.is_empty() {
            return Ok(());
        }
        let ends = self.all_ends();
        self.run_until(&ends);
        self.block_to_free(address, MemoryKind::is_on_device)?;
        self.remove_block(address);
        self.forget_accesses_to(address);
        self.device.free(address)
    }
}

fn not_allocated() -> Error {
    Code::InvalidValue
        .because("a device pointer is in no allocation, or in one that has been freed")
        .with_help("keep the pointer within its allocation, and free that only after its last use")
}
