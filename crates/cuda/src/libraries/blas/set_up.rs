//! The set-up of the legacy API and of cuBLASXt. Their routines are refused.

use device::context::{Handle, MemoryKind};

use super::API;
use super::arguments::sizes;
use crate::foreign::Ptr;
use crate::process::context;

functions! {
    fn cublasInit | cublasShutdown | cublasGetError | cublasSetKernelStream | cublasXtDestroy | cublasXtDeviceSelect
        | cublasXtSetBlockDim | cublasXtSetCpuRatio | cublasXtSetCpuRoutine | cublasXtSetPinningMemMode() {
        Ok(())
    }

    fn cublasXtCreate(handle: Ptr<Handle>) {
        handle.set(Handle::fresh())
    }

    fn cublasAlloc(count: i32, element_bytes: i32, address: Ptr<u64>) {
        let [count, element_bytes] = sizes([count, element_bytes])?;
        address.set(context()?.allocate(MemoryKind::Device, count * element_bytes)?)
    }

    fn cublasFree(address: u64) {
        context()?.free(address, MemoryKind::is_on_device)
    }
}
