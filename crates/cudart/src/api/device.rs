//! Device management, versions, peers and the profiler. There is one device.

use std::ffi::c_char;

use super::{require_device, require_flags};
use crate::foreign::Ptr;
use crate::properties::{self, PCI_BUS_ID};
use crate::runtime::{idle_runtime, runtime, runtime_even_if_failed};
use crate::status::{Result, Status, require};
use crate::version::Version;

/// The `cudaDeviceSchedule...` bits, `cudaDeviceMapHost`, `cudaDeviceLmemResizeToMax` and `cudaDeviceSyncMemops`.
const DEVICE_FLAGS: u32 = 0x9f;
const MAP_HOST: u32 = 0x08;
const FOUR_BYTE_BANKS: u32 = 1;
/// Numerically lower is more urgent.
pub const PRIORITIES: std::ops::RangeInclusive<i32> = -5..=0;

fn describe(structure: Ptr<u8>, device: i32, version: Version) -> Result {
    require_device(device)?;
    structure.set_all(&properties::structure(version, runtime_even_if_failed().capability()))
}

fn set_flags(flags: u32) -> Result {
    require_flags(flags, DEVICE_FLAGS)?;
    runtime_even_if_failed().settings.flags = flags;
    Ok(())
}

export! {
    fn cudaGetDeviceCount(count: Ptr<i32>) {
        count.set(1)
    }

    fn cudaGetDevice | cudaChooseDevice(device: Ptr<i32>) {
        device.set(0)
    }

    fn cudaSetDevice | cudaDeviceGraphMemTrim(device: i32) {
        require_device(device)
    }

    fn cudaInitDevice(device: i32, device_flags: u32, flags_are_valid: u32) {
        require_device(device)?;
        if flags_are_valid == 0 { Ok(()) } else { set_flags(device_flags) }
    }

    fn cudaSetValidDevices(devices: Ptr<i32>, count: u32) {
        devices.get_all(count as usize)?.into_iter().try_for_each(require_device)
    }

    fn cudaSetDeviceFlags(flags: u32) {
        set_flags(flags)
    }

    fn cudaGetDeviceFlags(flags: Ptr<u32>) {
        flags.set(runtime_even_if_failed().settings.flags | MAP_HOST)
    }

    /// CUDA 12's header always adds the suffix.
    fn cudaGetDeviceProperties_v2(structure: Ptr<u8>, device: i32) {
        describe(structure, device, Version::Cuda12)
    }

    fn cudaGetDeviceProperties(structure: Ptr<u8>, device: i32) {
        describe(structure, device, Version::Cuda13)
    }

    fn cudaDeviceGetAttribute(value: Ptr<u32>, attribute: u32, device: i32) {
        require_device(device)?;
        let capability = runtime_even_if_failed().capability();
        value.set(properties::attribute(attribute, capability).ok_or(Status::INVALID_VALUE)?)
    }

    fn cudaDeviceSynchronize | cudaThreadSynchronize() {
        idle_runtime()?.synchronize_device()
    }

    fn cudaDeviceReset | cudaThreadExit() {
        drop(idle_runtime());
        runtime_even_if_failed().reset();
        Ok(())
    }

    fn cudaDeviceGetLimit | cudaThreadGetLimit(value: Ptr<u64>, limit: u32) {
        value.set(*runtime()?.settings.limits.get(limit as usize).ok_or(Status::UNSUPPORTED_LIMIT)?)
    }

    fn cudaDeviceSetLimit | cudaThreadSetLimit(limit: u32, value: u64) {
        *runtime()?.settings.limits.get_mut(limit as usize).ok_or(Status::UNSUPPORTED_LIMIT)? = value;
        Ok(())
    }

    fn cudaDeviceGetCacheConfig | cudaThreadGetCacheConfig(preference: Ptr<u32>) {
        preference.set(runtime()?.settings.cache_preference)
    }

    fn cudaDeviceSetCacheConfig | cudaThreadSetCacheConfig(preference: u32) {
        require(preference <= 3, Status::INVALID_VALUE)?;
        runtime()?.settings.cache_preference = preference;
        Ok(())
    }

    fn cudaDeviceGetSharedMemConfig(banks: Ptr<u32>) {
        banks.set(FOUR_BYTE_BANKS)
    }

    fn cudaDeviceSetSharedMemConfig(banks: u32) {
        require(banks <= 2, Status::INVALID_VALUE)
    }

    fn cudaDeviceGetStreamPriorityRange(least: Ptr<i32>, greatest: Ptr<i32>) {
        least.offer(*PRIORITIES.end())?;
        greatest.offer(*PRIORITIES.start())
    }

    fn cudaDeviceGetPCIBusId(text: Ptr<u8>, capacity: i32, device: i32) {
        require_device(device)?;
        require(capacity > 0, Status::INVALID_VALUE)?;
        text.set_all(&PCI_BUS_ID.bytes().take(capacity as usize - 1).chain([0]).collect::<Vec<_>>())
    }

    /// The domain or the function may be left out.
    fn cudaDeviceGetByPCIBusId(device: Ptr<i32>, text: Ptr<c_char>) {
        let text = text.text()?;
        require(text.contains("01:00") && PCI_BUS_ID.contains(&text), Status::INVALID_DEVICE)?;
        device.set(0)
    }

    fn cudaDeviceCanAccessPeer(can: Ptr<i32>, device: i32, peer: i32) {
        require_device(device).and(require_device(peer))?;
        can.set(0)
    }

    /// A device is not its own peer, and there is no other.
    fn cudaDeviceEnablePeerAccess | cudaDeviceGetP2PAttribute() {
        Err(Status::INVALID_DEVICE)
    }

    fn cudaDeviceDisablePeerAccess(peer: i32) {
        require_device(peer).and(Err(Status::PEER_ACCESS_NOT_ENABLED))
    }

    fn cudaRuntimeGetVersion(version: Ptr<i32>) {
        version.set(Version::of_program().number())
    }

    fn cudaDriverGetVersion(version: Ptr<i32>) {
        version.set(Version::Cuda13.number())
    }

    /// There is no profiler to tell, and no cache to reset.
    fn cudaProfilerStart | cudaProfilerStop | cudaCtxResetPersistingL2Cache() {
        runtime().map(drop)
    }
}
