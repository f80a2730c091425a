//! Allocating memory, and asking about it.

use device::context::{Handle, MemoryKind};
use device::{Code, Result, require};

use crate::foreign::Ptr;
use crate::process::context;
use crate::runtime::memory::{allocate, allocate_rows};
use crate::runtime::transfers::Extent;

// Of `CUmemorytype`.
pub const HOST: u32 = 1;
pub const DEVICE: u32 = 2;
const READ_WRITE: u32 = 3;
const SYNC_MEMOPS: u32 = 6;
/// The ordinal for memory that is no device's.
const NO_DEVICE: i32 = -2;

/// The allocation that holds an address.
struct Place {
    address: u64,
    start: u64,
    bytes: u64,
    kind: MemoryKind,
    owner: Handle,
}

/// An attribute has one of two sizes.
enum Value {
    Int(u32),
    Wide(u64),
}

impl Place {
    fn of(address: u64) -> Result<Option<Place>> {
        let context = context()?;
        let owner = context.owner_of(address);
        Ok(context.find_allocation(address).map(|(start, bytes, kind)| Place { address, start, bytes, kind, owner }))
    }

    /// By its `CUpointer_attribute`. `None` for one that this memory lacks.
    fn attribute(&self, attribute: u32) -> Option<Value> {
        use Value::{Int, Wide};
        Some(match attribute {
            1 => Wide(self.owner.0),
            2 => Int(if self.kind.is_on_host() { HOST } else { DEVICE }),
            3 => Wide(self.address),
            4 if !self.kind.is_on_device() => Wide(self.address),
            6 | 8 => Int((self.kind == MemoryKind::Managed).into()),
            // Device addresses are not used twice, so they serve as the buffer's and the block's identity.
            7 | 11 | 19 | 20 => Wide(self.start),
            9 | 10 | 15 | 21 => Int(0),
            12 | 18 => Wide(self.bytes),
            13 => Int(1),
            14 => Wide(0),
            16 => Int(READ_WRITE),
            17 => Wide(if let MemoryKind::Pooled(pool) = self.kind { pool.0 } else { 0 }),
            _ => return None,
        })
    }
}

impl Value {
    /// What stands for an attribute that the memory lacks.
    fn absent(attribute: u32, address: u64) -> Result<Value> {
        match attribute {
            4 if !device::is_device_address(address) => Ok(Value::Wide(address)),
            9 => Ok(Value::Int(NO_DEVICE.cast_unsigned())),
            1 | 3 | 4 | 7 | 11 | 12 | 14 | 17..=20 => Ok(Value::Wide(0)),
            2 | 6 | 8 | 10 | 13 | 15 | 16 | 21 => Ok(Value::Int(0)),
            _ => Err(Code::InvalidValue.into()),
        }
    }

    fn write(self, to: Ptr<u64>) -> Result {
        match self {
            Value::Int(value) => to.cast().set(value),
            Value::Wide(value) => to.set(value),
        }
    }
}

export! {
    fn cuMemAlloc_v2(address: Ptr<u64>, bytes: u64) {
        require(bytes > 0, Code::InvalidValue)?;
        allocate(address, MemoryKind::Device, bytes)
    }

    fn cuMemAllocPitch_v2(address: Ptr<u64>, pitch: Ptr<u64>, width: u64, height: u64, element_bytes: u32) {
        require(matches!(element_bytes, 4 | 8 | 16) && width > 0 && height > 0, Code::InvalidValue)?;
        pitch.set(allocate_rows(address, Extent { width, height, depth: 1 })?)
    }

    fn cuMemGetAddressRange_v2(start: Ptr<u64>, bytes: Ptr<u64>, address: u64) {
        let place = Place::of(address)?.ok_or(Code::NotFound)?;
        start.offer(place.start)?;
        bytes.offer(place.bytes)
    }

    fn cuPointerGetAttribute(value: Ptr<u64>, attribute: u32, address: u64) {
        Place::of(address)?.and_then(|place| place.attribute(attribute)).ok_or(Code::InvalidValue)?.write(value)
    }

    /// Unlike the call for one, it takes any pointer.
    fn cuPointerGetAttributes(count: u32, attributes: Ptr<u32>, values: Ptr<Ptr<u64>>, address: u64) {
        let place = Place::of(address)?;
        for (index, attribute) in attributes.get_all(count as usize)?.into_iter().enumerate() {
            let value = place.as_ref().and_then(|place| place.attribute(attribute));
            value.map_or_else(|| Value::absent(attribute, address), Ok)?.write(values.skip(index).get()?)?;
        }
        Ok(())
    }

    /// The one that can be set is for other devices' direct access.
    fn cuPointerSetAttribute(_value: u64, attribute: u32, address: u64) {
        require(attribute == SYNC_MEMOPS && Place::of(address)?.is_some(), Code::InvalidValue)
    }
}
