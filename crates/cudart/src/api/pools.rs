//! The stream-ordered allocator.

use super::memory::Location;
use super::require_device;
use crate::channel;
use crate::foreign::Ptr;
use crate::runtime::{Handle, MemoryKind, Pool, StreamName, Work, idle_runtime, runtime};
use crate::status::{Result, Status, require};

/// The start of `cudaMemPoolProps`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PoolProperties {
    allocation_type: u32,
    handle_types: u32,
    location: Location,
}

/// `cudaMemAccessDesc`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Access {
    location: Location,
    flags: u32,
}

const PINNED: u32 = 1;
const READ_WRITE: u32 = 3;

impl PoolProperties {
    pub fn check(self) -> Result {
        require(self.allocation_type != 0, Status::INVALID_VALUE)?;
        if !self.location.is_device()? || self.allocation_type != PINNED {
            channel::refuse(
                "pools of host or managed memory are not supported".into(),
                "allocate it with `cudaMallocHost` or `cudaMallocManaged`",
            );
        }
        require(self.handle_types == 0, Status::NOT_SUPPORTED)
    }
}

fn allocate(address: Ptr<u64>, bytes: u64, pool: Handle, stream: StreamName) -> Result {
    address.set(0)?;
    let mut runtime = runtime()?;
    let capturing = runtime.frontier(stream)?.is_some();
    let allocated = runtime.allocate(if capturing { MemoryKind::Graph } else { MemoryKind::Pooled(pool) }, bytes)?;
    runtime.capture(stream, &Work::Allocate)?;
    address.set(allocated)
}

export! {
    fn cudaMallocAsync | cudaMallocAsync_ptsz(address: Ptr<u64>, bytes: u64, stream: StreamName) {
        let pool = runtime()?.current_pool();
        allocate(address, bytes, pool, stream)
    }

    fn cudaMallocFromPoolAsync | cudaMallocFromPoolAsync_ptsz(address: Ptr<u64>, bytes: u64, pool: Handle, stream: StreamName) {
        allocate(address, bytes, pool, stream)
    }

    fn cudaFreeAsync | cudaFreeAsync_ptsz(address: u64, stream: StreamName) {
        let mut runtime = idle_runtime()?;
        if address == 0 || runtime.capture(stream, &Work::Free(address))? {
            return Ok(());
        }
        runtime.free(address, MemoryKind::is_on_device)
    }

    fn cudaDeviceGetDefaultMemPool(pool: Ptr<Handle>, device: i32) {
        require_device(device)?;
        pool.set(Pool::DEFAULT)
    }

    fn cudaDeviceGetMemPool(pool: Ptr<Handle>, device: i32) {
        require_device(device)?;
        pool.set(runtime()?.current_pool())
    }

    fn cudaDeviceSetMemPool(device: i32, pool: Handle) {
        require_device(device)?;
        runtime()?.set_current_pool(pool)
    }

    fn cudaMemPoolCreate(pool: Ptr<Handle>, properties: Ptr<PoolProperties>) {
        properties.get()?.check()?;
        pool.set(runtime()?.create_pool())
    }

    fn cudaMemPoolDestroy(pool: Handle) {
        runtime()?.destroy_pool(pool)
    }

    fn cudaMemPoolTrimTo(pool: Handle) {
        runtime()?.pool(pool).map(drop)
    }

    /// The attributes are three reuse switches, the release threshold, and then the current and highest count of
    /// bytes reserved and of bytes used.
    fn cudaMemPoolGetAttribute(pool: Handle, attribute: u32, value: Ptr<u64>) {
        let mut runtime = runtime()?;
        let pool = runtime.pool(pool)?;
        match attribute {
            1..=3 => value.cast().set(i32::from(!pool.reuse_forbidden[attribute as usize - 1])),
            4 => value.set(pool.release_threshold),
            5 | 7 => value.set(pool.used),
            6 | 8 => value.set(pool.most_used),
            _ => Err(Status::INVALID_VALUE),
        }
    }

    fn cudaMemPoolSetAttribute(pool: Handle, attribute: u32, value: Ptr<u64>) {
        let mut runtime = runtime()?;
        let pool = runtime.pool(pool)?;
        match attribute {
            1..=3 => pool.reuse_forbidden[attribute as usize - 1] = value.cast::<i32>().get()? == 0,
            4 => pool.release_threshold = value.get()?,
            6 | 8 if value.get()? == 0 => pool.most_used = pool.used,
            _ => return Err(Status::INVALID_VALUE),
        }
        Ok(())
    }

    fn cudaMemPoolGetAccess(flags: Ptr<u32>, pool: Handle, location: Ptr<Location>) {
        runtime()?.pool(pool)?;
        flags.set(if location.get()?.is_device()? { READ_WRITE } else { 0 })
    }

    /// A device always has access to its own pools, and the host never has.
    fn cudaMemPoolSetAccess(pool: Handle, accesses: Ptr<Access>, count: usize) {
        runtime()?.pool(pool)?;
        accesses.get_all(count)?.into_iter().try_for_each(|access| {
            require(access.location.is_device()? && access.flags == READ_WRITE, Status::INVALID_VALUE)
        })
    }

    /// Graph memory is never released, so the current and highest counts of used and reserved bytes are all one.
    fn cudaDeviceGetGraphMemAttribute(device: i32, attribute: u32, value: Ptr<u64>) {
        require_device(device)?;
        require(attribute <= 3, Status::INVALID_VALUE)?;
        value.set(runtime()?.graph_bytes())
    }
}
