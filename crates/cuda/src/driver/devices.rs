//! Device management. There is one device.

use device::{Code, Result, require};

use crate::attributes::{self, UUID};
use crate::foreign::Ptr;
use crate::process::context_even_if_failed;
use crate::runtime::require_device;

/// The attributes that are the fields of `CUdevprop`, in order.
const OLD_PROPERTIES: [u32; 14] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14];

fn gpu(device: i32) -> Result<device::Gpu> {
    require_device(device)?;
    Ok(context_even_if_failed().gpu())
}

export! {
    fn cuDeviceGet(device: Ptr<i32>, ordinal: i32) {
        require_device(ordinal)?;
        device.set(0)
    }

    fn cuDeviceGetName(text: Ptr<u8>, capacity: i32, device: i32) {
        let name = attributes::name(&gpu(device)?);
        require(capacity > 0, Code::InvalidValue)?;
        text.set_all(&name.bytes().take(capacity as usize - 1).chain([0]).collect::<Vec<_>>())
    }

    fn cuDeviceGetUuid | cuDeviceGetUuid_v2(uuid: Ptr<[u8; 16]>, device: i32) {
        require_device(device)?;
        uuid.set(UUID)
    }

    /// Only Windows has them.
    fn cuDeviceGetLuid() {
        Err(Code::NotSupported.into())
    }

    fn cuDeviceTotalMem_v2(bytes: Ptr<u64>, device: i32) {
        bytes.set(gpu(device)?.memory_bytes)
    }

    fn cuDeviceComputeCapability(major: Ptr<u32>, minor: Ptr<u32>, device: i32) {
        let capability = gpu(device)?.capability;
        major.set(capability / 10)?;
        minor.set(capability % 10)
    }

    fn cuDeviceGetProperties(properties: Ptr<[u32; 14]>, device: i32) {
        let gpu = gpu(device)?;
        properties.set(OLD_PROPERTIES.map(|attribute| attributes::attribute(attribute, &gpu).unwrap_or(0)))
    }

    fn cuDeviceGetExecAffinitySupport(is_supported: Ptr<i32>, _kind: u32, device: i32) {
        require_device(device)?;
        is_supported.set(0)
    }
}
