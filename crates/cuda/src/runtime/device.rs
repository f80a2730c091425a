//! Device management, versions, peers and the profiler. There is one device.

use std::ffi::c_char;

use device::context::{Limit, PRIMARY_CONTEXT, PRIORITIES, is_in_host_function};
use device::{Code, Result, require};

use super::version::Version;
use super::{registry, require_device, require_flags};
use crate::attributes::{self, Layout, PCI_BUS_ID};
use crate::foreign::Ptr;
use crate::process::{context, context_even_if_failed};
use crate::thread;

/// The `cudaDeviceSchedule...` bits, `cudaDeviceMapHost`, `cudaDeviceLmemResizeToMax` and `cudaDeviceSyncMemops`.
const DEVICE_FLAGS: u32 = 0x9f;
const SCHEDULING_FLAGS: u32 = 0x07;
const MAP_HOST: u32 = 0x08;
const FOUR_BYTE_BANKS: u32 = 1;

fn describe(structure: Ptr<u8>, device: i32, layout: Layout) -> Result {
    require_device(device)?;
    let gpu = context_even_if_failed().gpu();
    structure.set_all(&attributes::structure(layout, &gpu))
}

pub fn check_flags(flags: u32) -> Result {
    require_flags(flags, DEVICE_FLAGS)?;
    require((flags & SCHEDULING_FLAGS).count_ones() <= 1, Code::InvalidValue)
}

pub fn set_flags(flags: u32) -> Result {
    check_flags(flags)?;
    context_even_if_failed().preferences.flags = flags;
    Ok(())
}

export! {
    fn cudaGetDeviceCount | cuDeviceGetCount(count: Ptr<i32>) {
        count.set(1)
    }

    fn cudaGetDevice | cudaChooseDevice(device: Ptr<i32>) {
        require(!is_in_host_function(), Code::NotPermitted)?;
        device.set(0)
    }

    fn cudaSetDevice(device: i32) {
        require_device(device)?;
        thread::set_current_context(PRIMARY_CONTEXT);
        context_even_if_failed().use_primary_context_for_runtime();
        Ok(())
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
        flags.set(context_even_if_failed().preferences.flags | MAP_HOST)
    }

    /// CUDA 12's header always adds the suffix.
    fn cudaGetDeviceProperties_v2(structure: Ptr<u8>, device: i32) {
        describe(structure, device, Layout::Cuda12)
    }

    fn cudaGetDeviceProperties(structure: Ptr<u8>, device: i32) {
        describe(structure, device, Layout::Cuda13)
    }

    fn cudaDeviceGetAttribute | cuDeviceGetAttribute(value: Ptr<u32>, attribute: u32, device: i32) {
        require_device(device)?;
        let gpu = context_even_if_failed().gpu();
        value.set(attributes::attribute(attribute, &gpu).ok_or(Code::InvalidValue)?)
    }

    fn cudaDeviceSynchronize | cudaThreadSynchronize | cuCtxSynchronize | cuCtxSynchronize_v2() {
        context()?.synchronize_device()
    }

    fn cudaDeviceReset | cudaThreadExit() {
        context_even_if_failed().reset();
        // The host's code asks for managed variables only once.
        registry::place_managed_variables()
    }

    fn cudaDeviceGetLimit | cudaThreadGetLimit | cuCtxGetLimit(value: Ptr<u64>, limit: u32) {
        value.set(context()?.limit(Limit::numbered(limit)?))
    }

    fn cudaDeviceSetLimit | cudaThreadSetLimit | cuCtxSetLimit(limit: u32, value: u64) {
        context()?.set_limit(Limit::numbered(limit)?, value)
    }

    fn cudaDeviceGetCacheConfig | cudaThreadGetCacheConfig | cuCtxGetCacheConfig(preference: Ptr<u32>) {
        preference.set(context()?.preferences.cache)
    }

    fn cudaDeviceSetCacheConfig | cudaThreadSetCacheConfig | cuCtxSetCacheConfig(preference: u32) {
        require(preference <= 3, Code::InvalidValue)?;
        context()?.preferences.cache = preference;
        Ok(())
    }

    fn cudaDeviceGetSharedMemConfig | cuCtxGetSharedMemConfig(banks: Ptr<u32>) {
        banks.set(FOUR_BYTE_BANKS)
    }

    fn cudaDeviceSetSharedMemConfig | cuCtxSetSharedMemConfig(banks: u32) {
        require(banks <= 2, Code::InvalidValue)
    }

    fn cudaDeviceGetStreamPriorityRange | cuCtxGetStreamPriorityRange(least: Ptr<i32>, greatest: Ptr<i32>) {
        least.offer(*PRIORITIES.end())?;
        greatest.offer(*PRIORITIES.start())
    }

    fn cudaDeviceGetPCIBusId | cuDeviceGetPCIBusId(text: Ptr<u8>, capacity: i32, device: i32) {
        require_device(device)?;
        require(capacity > 0, Code::InvalidValue)?;
        text.set_all(&PCI_BUS_ID.bytes().take(capacity as usize - 1).chain([0]).collect::<Vec<_>>())
    }

    /// The domain or the function may be left out.
    fn cudaDeviceGetByPCIBusId | cuDeviceGetByPCIBusId(device: Ptr<i32>, text: Ptr<c_char>) {
        let text = text.text()?;
        require(text.contains("01:00") && PCI_BUS_ID.contains(&text), Code::InvalidDevice)?;
        device.set(0)
    }

    fn cudaDeviceCanAccessPeer | cuDeviceCanAccessPeer(can: Ptr<i32>, device: i32, peer: i32) {
        require_device(device).and(require_device(peer))?;
        can.set(0)
    }

    /// A device is not its own peer, and there is no other.
    fn cudaDeviceEnablePeerAccess | cudaDeviceGetP2PAttribute | cuDeviceGetP2PAttribute() {
        Err(Code::InvalidDevice.into())
    }

    fn cudaDeviceDisablePeerAccess(peer: i32) {
        require_device(peer).and(Err(Code::PeerAccessNotEnabled.into()))
    }

    fn cudaRuntimeGetVersion(version: Ptr<i32>) {
        version.set(Version::of_call().number())
    }

    fn cudaDriverGetVersion | cuDriverGetVersion(version: Ptr<i32>) {
        version.set(crate::driver::VERSION)
    }

    /// There is no profiler to tell, and no cache to reset.
    fn cudaProfilerStart | cudaProfilerStop | cudaCtxResetPersistingL2Cache | cuProfilerStart | cuProfilerStop
        | cuCtxResetPersistingL2Cache() {
        context().map(drop)
    }
}
