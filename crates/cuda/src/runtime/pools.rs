//! The stream-ordered allocator.

use device::context::{Handle, Pool};
use device::{Code, Result, require};

use super::memory::Location;
use super::require_device;
use crate::channel;
use crate::foreign::{Ptr, StreamHandle};
use crate::process::context;

/// `cudaMemPoolProps`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PoolProperties {
    allocation_type: u32,
    handle_types: u32,
    location: Location,
    security_attributes: u64,
    /// 0 for no limit.
    max_bytes: u64,
    reserved: [u64; 7],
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
    pub const ON_DEVICE: PoolProperties = PoolProperties {
        allocation_type: PINNED,
        handle_types: 0,
        location: Location::DEVICE,
        security_attributes: 0,
        max_bytes: 0,
        reserved: [0; 7],
    };

    pub fn check(self) -> Result {
        require(self.allocation_type != 0, Code::InvalidValue)?;
        if !self.location.is_device()? || self.allocation_type != PINNED {
            channel::refuse(
                "pools of host or managed memory are not supported".into(),
                "allocate it with `cudaMallocHost` or `cudaMallocManaged`",
            );
        }
        require(self.handle_types == 0, Code::NotSupported)
    }
}

fn allocate(address: Ptr<u64>, bytes: u64, pool: Handle, stream: StreamHandle) -> Result {
    address.set(0)?;
    address.set(context()?.allocate_in_stream(pool, bytes, stream.name())?)
}

export! {
    fn cudaMallocAsync | cudaMallocAsync_ptsz | cuMemAllocAsync | cuMemAllocAsync_ptsz(
        address: Ptr<u64>, bytes: u64, stream: StreamHandle
    ) {
        let pool = context()?.current_pool();
        allocate(address, bytes, pool, stream)
    }

    fn cudaMallocFromPoolAsync | cudaMallocFromPoolAsync_ptsz | cuMemAllocFromPoolAsync | cuMemAllocFromPoolAsync_ptsz(
        address: Ptr<u64>, bytes: u64, pool: Handle, stream: StreamHandle
    ) {
        allocate(address, bytes, pool, stream)
    }

    fn cudaDeviceGetDefaultMemPool | cuDeviceGetDefaultMemPool(pool: Ptr<Handle>, device: i32) {
        require_device(device)?;
        pool.set(Pool::DEFAULT)
    }

    fn cudaDeviceGetMemPool | cuDeviceGetMemPool(pool: Ptr<Handle>, device: i32) {
        require_device(device)?;
        pool.set(context()?.current_pool())
    }

    fn cudaDeviceSetMemPool | cuDeviceSetMemPool(device: i32, pool: Handle) {
        require_device(device)?;
        context()?.set_current_pool(pool)
    }

    fn cudaMemPoolCreate | cuMemPoolCreate(pool: Ptr<Handle>, properties: Ptr<PoolProperties>) {
        let properties = properties.get()?;
        properties.check()?;
        pool.set(context()?.create_pool(Some(properties.max_bytes).filter(|bytes| *bytes > 0)))
    }

    fn cudaMemPoolDestroy | cuMemPoolDestroy(pool: Handle) {
        context()?.destroy_pool(pool)
    }

    fn cudaMemPoolTrimTo | cuMemPoolTrimTo(pool: Handle, bytes: u64) {
        context()?.pool(pool).map(|pool| pool.trim_to(bytes))
    }

    /// The attributes are three reuse switches, the release threshold, and then the current and highest count of
    /// bytes reserved and of bytes used.
    fn cudaMemPoolGetAttribute | cuMemPoolGetAttribute(pool: Handle, attribute: u32, value: Ptr<u64>) {
        let mut context = context()?;
        let pool = context.pool(pool)?;
        match attribute {
            1..=3 => value.cast().set(i32::from(!pool.reuse_forbidden[attribute as usize - 1])),
            4 => value.set(pool.release_threshold),
            5 => value.set(pool.reserved),
            6 => value.set(pool.most_reserved),
            7 => value.set(pool.used),
            8 => value.set(pool.most_used),
            _ => Err(Code::InvalidValue.into()),
        }
    }

    fn cudaMemPoolSetAttribute | cuMemPoolSetAttribute(pool: Handle, attribute: u32, value: Ptr<u64>) {
        let mut context = context()?;
        let pool = context.pool(pool)?;
        match attribute {
            1..=3 => pool.reuse_forbidden[attribute as usize - 1] = value.cast::<i32>().get()? == 0,
            4 => pool.release_threshold = value.get()?,
            6 if value.get()? == 0 => pool.most_reserved = pool.reserved,
            8 if value.get()? == 0 => pool.most_used = pool.used,
            _ => return Err(Code::InvalidValue.into()),
        }
        Ok(())
    }

    fn cudaMemPoolGetAccess | cuMemPoolGetAccess(flags: Ptr<u32>, pool: Handle, location: Ptr<Location>) {
        context()?.pool(pool)?;
        flags.set(if location.get()?.is_device()? { READ_WRITE } else { 0 })
    }

    /// A device always has access to its own pools, and the host never has.
    fn cudaMemPoolSetAccess | cuMemPoolSetAccess(pool: Handle, accesses: Ptr<Access>, count: usize) {
        context()?.pool(pool)?;
        accesses.get_all(count)?.into_iter().try_for_each(|access| {
            require(access.location.is_device()? && access.flags == READ_WRITE, Code::InvalidValue)
        })
    }

    /// The attributes are the current and highest count of bytes used, and then of bytes reserved.
    fn cudaDeviceGetGraphMemAttribute | cuDeviceGetGraphMemAttribute(device: i32, attribute: u32, value: Ptr<u64>) {
        require_device(device)?;
        let Pool { used, most_used, reserved, most_reserved, .. } = *context()?.graph_pool();
        value.set(*[used, most_used, reserved, most_reserved].get(attribute as usize).ok_or(Code::InvalidValue)?)
    }

    fn cudaDeviceSetGraphMemAttribute | cuDeviceSetGraphMemAttribute(device: i32, attribute: u32, value: Ptr<u64>) {
        require_device(device)?;
        let mut context = context()?;
        let pool = context.graph_pool();
        match (attribute, value.get()?) {
            (1, 0) => pool.most_used = pool.used,
            (3, 0) => pool.most_reserved = pool.reserved,
            _ => return Err(Code::InvalidValue.into()),
        }
        Ok(())
    }

    fn cudaDeviceGraphMemTrim | cuDeviceGraphMemTrim(device: i32) {
        require_device(device)?;
        context()?.graph_pool().trim_to(0);
        Ok(())
    }
}

export_work! {
    fn cudaFreeAsync | cudaFreeAsync_ptsz | cuMemFreeAsync | cuMemFreeAsync_ptsz(address: u64, stream: StreamHandle) {
        context()?.free_in_stream(address, stream.name())
    }
}
