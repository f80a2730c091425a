//! Allocating and freeing memory, and asking about it.

use device::context::{MemoryKind, PITCH_ALIGNMENT};
use device::{Code, Result, require};

use super::transfers::{Extent, Pitched};
use super::version::Version;
use super::{registry, require_device, require_flags};
use crate::foreign::{Ptr, StreamHandle};
use crate::process::context;
use crate::python;

/// The fields of `cudaPointerAttributes` that both runtimes have.
#[repr(C)]
#[derive(Clone, Copy)]
struct PointerAttributes {
    memory_type: u32,
    device: i32,
    device_address: u64,
    host_address: u64,
}

/// `cudaMemLocation`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Location {
    kind: u32,
    id: i32,
}

impl Location {
    pub const DEVICE: Location = Location { kind: 1, id: 0 };

    pub fn is_device(self) -> Result<bool> {
        match self.kind {
            1 => require_device(self.id).and(Ok(true)),
            2..=4 => Ok(false),
            _ => Err(Code::InvalidValue.into()),
        }
    }
}

const CPU_DEVICE: i32 = -1;
const HOST_MAPPED: u32 = 2;
const READ_ONLY: u32 = 8;

pub fn allocate(address: Ptr<u64>, kind: MemoryKind, bytes: u64) -> Result {
    address.set(0)?;
    address.set(context()?.allocate(kind, bytes)?)
}

/// Returns the pitch.
pub fn allocate_rows(address: Ptr<u64>, extent: Extent) -> Result<u64> {
    let pitch = extent.width.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(Code::OutOfMemory)?;
    allocate(address, MemoryKind::Device, pitch.saturating_mul(extent.height).saturating_mul(extent.depth))?;
    Ok(pitch)
}

/// Managed memory never moves here, so all that a hint needs is checking.
fn hint(address: u64, bytes: u64) -> Result {
    let context = context()?;
    require(bytes > 0 && context.memory_kind(address) == Some(MemoryKind::Managed), Code::InvalidValue)?;
    context.locate(address, bytes).map(drop)
}

fn prefetch(address: u64, bytes: u64, stream: StreamHandle) -> Result {
    context()?.stream(stream.name())?;
    hint(address, bytes)
}

export! {
    fn cudaMalloc(address: Ptr<u64>, bytes: u64) {
        allocate(address, MemoryKind::Device, bytes)
    }

    fn cudaMallocPitch(address: Ptr<u64>, pitch: Ptr<u64>, width: u64, height: u64) {
        pitch.set(allocate_rows(address, Extent { width, height, depth: 1 })?)
    }

    fn cudaMalloc3D(memory: Ptr<Pitched>, extent: Extent) {
        let pitch = allocate_rows(memory.cast(), extent)?;
        memory.set(Pitched { address: memory.cast().get()?, pitch, width: extent.width, height: extent.height })
    }

    fn cudaMallocManaged | cuMemAllocManaged(address: Ptr<u64>, bytes: u64, attachment: u32) {
        require(matches!(attachment, 1 | 2), Code::InvalidValue)?;
        allocate(address, MemoryKind::Managed, bytes)
    }

    fn cudaMallocHost | cuMemAllocHost_v2(address: Ptr<u64>, bytes: u64) {
        allocate(address, MemoryKind::Pinned { flags: 0 }, bytes)
    }

    fn cudaHostAlloc | cuMemHostAlloc(address: Ptr<u64>, bytes: u64, flags: u32) {
        require_flags(flags, 0b111)?;
        allocate(address, MemoryKind::Pinned { flags }, bytes)
    }

    fn cudaHostRegister | cuMemHostRegister_v2(start: u64, bytes: u64, flags: u32) {
        require_flags(flags, 0b1111)?;
        context()?.register_memory(start, bytes, flags, flags & READ_ONLY != 0)
    }

    fn cudaHostGetDevicePointer | cuMemHostGetDevicePointer_v2(device_address: Ptr<u64>, address: u64, flags: u32) {
        require_flags(flags, 0)?;
        match context()?.memory_kind(address) {
            Some(MemoryKind::Pinned { .. } | MemoryKind::Registered { .. } | MemoryKind::Managed) => device_address.set(address),
            _ => Err(Code::InvalidValue.into()),
        }
    }

    fn cudaHostGetFlags | cuMemHostGetFlags(result: Ptr<u32>, address: u64) {
        match context()?.memory_kind(address) {
            Some(MemoryKind::Pinned { flags } | MemoryKind::Registered { flags }) => result.set(flags | HOST_MAPPED),
            _ => Err(Code::InvalidValue.into()),
        }
    }

    fn cudaMemGetInfo | cuMemGetInfo_v2(free: Ptr<u64>, total: Ptr<u64>) {
        free.offer(context()?.free_bytes())?;
        total.offer(context()?.gpu().memory_bytes)
    }

    fn cudaPointerGetAttributes(attributes: Ptr<PointerAttributes>, address: u64) {
        let (memory_type, device, device_address, host_address) = match context()?.memory_kind(address) {
            None => (0, -2, 0, address),
            Some(MemoryKind::Pinned { .. } | MemoryKind::Registered { .. }) => (1, 0, address, address),
            Some(MemoryKind::Device | MemoryKind::Pooled(_) | MemoryKind::Graph) => (2, 0, address, 0),
            Some(MemoryKind::Managed) => (3, 0, address, address),
        };
        attributes.set(PointerAttributes { memory_type, device, device_address, host_address })
    }

    fn cudaGetSymbolAddress(address: Ptr<u64>, symbol: u64) {
        address.set(registry::variable(symbol)?.address)
    }

    fn cudaGetSymbolSize(bytes: Ptr<u64>, symbol: u64) {
        bytes.set(registry::variable(symbol)?.size)
    }

    fn cudaMemAdvise | cudaMemAdvise_v2 | cuMemAdvise | cuMemAdvise_v2(address: u64, bytes: u64, advice: u32) {
        require((1..=6).contains(&advice), Code::InvalidValue)?;
        hint(address, bytes)
    }

    /// CUDA 12 passes a device and a stream where 13 passes a location, flags and a stream.
    fn cudaMemPrefetchAsync | cudaMemPrefetchAsync_ptsz | cuMemPrefetchAsync | cuMemPrefetchAsync_ptsz(
        address: u64, bytes: u64, location: Location, stream_in_12: StreamHandle, stream_in_13: StreamHandle
    ) {
        if Version::of_call() == Version::Cuda12 {
            let device = location.kind.cast_signed();
            require(device == 0 || device == CPU_DEVICE, Code::InvalidDevice)?;
            return prefetch(address, bytes, stream_in_12);
        }
        location.is_device()?;
        prefetch(address, bytes, stream_in_13)
    }

    fn cudaMemPrefetchAsync_v2 | cudaMemPrefetchAsync_v2_ptsz | cuMemPrefetchAsync_v2 | cuMemPrefetchAsync_v2_ptsz(
        address: u64, bytes: u64, location: Location, _flags: u32, stream: StreamHandle
    ) {
        location.is_device()?;
        prefetch(address, bytes, stream)
    }

    /// No bytes stand for the whole allocation.
    fn cudaStreamAttachMemAsync | cudaStreamAttachMemAsync_ptsz | cuStreamAttachMemAsync | cuStreamAttachMemAsync_ptsz(
        stream: StreamHandle, address: u64, bytes: u64
    ) {
        prefetch(address, bytes.max(1), stream)
    }
}

export_work! {
    fn cudaFree | cuMemFree_v2(address: u64) {
        if python::pools::is_called_by_pool() {
            return python::pools::release(address);
        }
        context()?.free(address, |kind| !kind.is_on_host())
    }

    fn cudaFreeHost | cuMemFreeHost(address: u64) {
        context()?.free(address, |kind| matches!(kind, MemoryKind::Pinned { .. }))
    }

    fn cudaHostUnregister | cuMemHostUnregister(address: u64) {
        require(address != 0, Code::InvalidValue)?;
        context()?.memory_kind(address).ok_or(Code::NotRegistered)?;
        context()?.free(address, |kind| matches!(kind, MemoryKind::Registered { .. }))
    }
}
