//! Virtual memory management.

use device::context::{GRANULARITY, Handle, Protection};
use device::{Code, Result, require};

use crate::channel;
use crate::foreign::Ptr;
use crate::process::context;
use crate::runtime::memory::Location;
use crate::runtime::require_flags;

/// `CUmemAllocationProp`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Properties {
    allocation_type: u32,
    handle_types: u32,
    location: Location,
    hints: [u64; 2],
}

/// `CUmemAccessDesc`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Access {
    location: Location,
    flags: u32,
}

const PINNED: u32 = 1;
/// With their `CUmemAccess_flags`.
const PROTECTIONS: [(u32, Protection); 3] =
    [(0, Protection::NoAccess), (1, Protection::Read), (3, Protection::ReadWrite)];

fn require_on_device(location: Location) -> Result {
    if !location.is_device()? {
        channel::refuse("virtual memory on the host is not supported".into(), "allocate it with `cuMemHostAlloc`");
    }
    Ok(())
}

impl Properties {
    fn check(self) -> Result {
        require(self.allocation_type == PINNED, Code::InvalidValue)?;
        require_on_device(self.location)
    }
}

export! {
    fn cuMemGetAllocationGranularity(granularity: Ptr<u64>, properties: Ptr<Properties>, option: u32) {
        require_flags(option, 1)?;
        properties.get()?;
        granularity.set(GRANULARITY)
    }

    /// The address that is wished for is only a hint.
    fn cuMemAddressReserve(address: Ptr<u64>, bytes: u64, alignment: u64, _wish: u64, flags: u64) {
        require(flags == 0, Code::InvalidValue)?;
        address.set(context()?.reserve_addresses(bytes, alignment)?)
    }

    fn cuMemCreate(memory: Ptr<Handle>, bytes: u64, properties: Ptr<Properties>, flags: u64) {
        require(flags == 0, Code::InvalidValue)?;
        properties.get()?.check()?;
        memory.set(context()?.create_memory(bytes)?)
    }

    fn cuMemRetainAllocationHandle(memory: Ptr<Handle>, address: u64) {
        memory.set(context()?.retain_memory(address)?)
    }

    fn cuMemGetAllocationPropertiesFromHandle(properties: Ptr<Properties>, memory: Handle) {
        context()?.require_memory(memory)?;
        properties.set(Properties { allocation_type: PINNED, handle_types: 0, location: Location::DEVICE, hints: [0; 2] })
    }

    fn cuMemGetAccess(flags: Ptr<u64>, location: Ptr<Location>, address: u64) {
        require_on_device(location.get()?)?;
        let protection = context()?.protection_at(address)?;
        flags.set(PROTECTIONS.iter().find(|(_, other)| *other == protection).map_or(0, |(flags, _)| (*flags).into()))
    }
}

export_work! {
    fn cuMemMap(address: u64, bytes: u64, offset: u64, memory: Handle, flags: u64) {
        require(flags == 0, Code::InvalidValue)?;
        require(offset == 0, Code::NotSupported)?;
        context()?.map_memory(address, bytes, memory)
    }

    fn cuMemSetAccess(address: u64, bytes: u64, accesses: Ptr<Access>, count: usize) {
        require(count > 0, Code::InvalidValue)?;
        accesses.get_all(count)?.into_iter().try_for_each(|Access { location, flags }| {
            require_on_device(location)?;
            let (_, protection) = PROTECTIONS.iter().find(|(other, _)| *other == flags).ok_or(Code::InvalidValue)?;
            context()?.set_protection(address, bytes, *protection)
        })
    }

    fn cuMemUnmap(address: u64, bytes: u64) {
        context()?.unmap_memory(address, bytes)
    }

    fn cuMemRelease(memory: Handle) {
        context()?.release_memory(memory)
    }

    fn cuMemAddressFree(address: u64, bytes: u64) {
        context()?.free_addresses(address, bytes)
    }
}
