//! The primary context, created contexts, and each thread's stack of them.

use device::context::{Handle, PRIMARY_CONTEXT};
use device::{Code, Result, require};

use super::require_context;
use crate::foreign::{Ptr, StreamHandle};
use crate::process::{context, context_even_if_failed};
use crate::runtime::device::{check_flags, set_flags};
use crate::runtime::{registry, require_device};
use crate::thread::{self, CONTEXTS};

/// What `cuCtxGetApiVersion` gives for every context since CUDA 3.2.
const API_VERSION: u32 = 3020;
/// `CU_CTX_COREDUMP_ENABLE` and `CU_CTX_USER_COREDUMP_ENABLE`, which the runtime lacks.
const DUMP_FLAGS: u32 = 0x60;

fn create(result: Ptr<Handle>, flags: u32, device: i32) -> Result {
    require_device(device)?;
    check_flags(flags & !DUMP_FLAGS)?;
    require(!result.is_null(), Code::InvalidValue)?;
    let created = context()?.create_driver_context(flags);
    CONTEXTS.with_borrow_mut(|stack| stack.push(created));
    result.set(created)
}

/// Null stands for the current one.
fn live(context: Handle) -> Result<Handle> {
    let context = if context == Handle::NULL { thread::current_context() } else { context };
    context_even_if_failed().flags_of_context(context).and(Ok(context))
}

/// The primary context may be made current while it is not active.
fn require_known(context: Handle) -> Result {
    require(context == PRIMARY_CONTEXT || live(context).is_ok(), Code::InvalidContext)
}

fn context_of_stream(stream: StreamHandle) -> Result<Handle> {
    context()?.stream(stream.name())?;
    live(Handle::NULL).or_else(|_| live(PRIMARY_CONTEXT))
}

export! {
    fn cuDevicePrimaryCtxRetain(result: Ptr<Handle>, device: i32) {
        require_device(device)?;
        result.set(context_even_if_failed().retain_primary_context())
    }

    fn cuDevicePrimaryCtxRelease | cuDevicePrimaryCtxRelease_v2(device: i32) {
        require_device(device)?;
        context_even_if_failed().release_primary_context()
    }

    fn cuDevicePrimaryCtxReset | cuDevicePrimaryCtxReset_v2(device: i32) {
        require_device(device)?;
        context_even_if_failed().reset_primary_context()?;
        registry::place_managed_variables()
    }

    fn cuDevicePrimaryCtxSetFlags | cuDevicePrimaryCtxSetFlags_v2(device: i32, flags: u32) {
        require_device(device)?;
        set_flags(flags & !DUMP_FLAGS)
    }

    fn cuDevicePrimaryCtxGetState(device: i32, flags: Ptr<u32>, is_active: Ptr<i32>) {
        require_device(device)?;
        let context = context_even_if_failed();
        flags.set(context.preferences.flags)?;
        is_active.set(context.is_primary_context_active().into())
    }

    fn cuCtxCreate | cuCtxCreate_v2(result: Ptr<Handle>, flags: u32, device: i32) {
        create(result, flags, device)
    }

    fn cuCtxCreate_v3(result: Ptr<Handle>, _affinities: u64, affinity_count: i32, flags: u32, device: i32) {
        require(affinity_count == 0, Code::NotSupported)?;
        create(result, flags, device)
    }

    /// The parameters start with a list of affinities and its length.
    fn cuCtxCreate_v4(result: Ptr<Handle>, parameters: Ptr<u64>, flags: u32, device: i32) {
        require(parameters.is_null() || parameters.skip(1).cast::<i32>().get()? == 0, Code::NotSupported)?;
        create(result, flags, device)
    }

    fn cuCtxDestroy | cuCtxDestroy_v2 | cuCtxDetach(context: Handle) {
        require(context != Handle::NULL, Code::InvalidValue)?;
        context_even_if_failed().destroy_driver_context(context)?;
        if thread::current_context() == context {
            thread::set_current_context(Handle::NULL);
        }
        registry::place_managed_variables()
    }

    fn cuCtxGetCurrent(result: Ptr<Handle>) {
        result.set(thread::current_context())
    }

    fn cuCtxSetCurrent(context: Handle) {
        if context != Handle::NULL {
            require_known(context)?;
        }
        thread::set_current_context(context);
        Ok(())
    }

    fn cuCtxPushCurrent | cuCtxPushCurrent_v2(context: Handle) {
        require(context != Handle::NULL, Code::InvalidValue)?;
        require_known(context)?;
        CONTEXTS.with_borrow_mut(|stack| stack.push(context));
        Ok(())
    }

    fn cuCtxPopCurrent | cuCtxPopCurrent_v2(result: Ptr<Handle>) {
        result.offer(CONTEXTS.with_borrow_mut(|stack| stack.pop()).ok_or(Code::InvalidContext)?)
    }

    fn cuCtxGetDevice(device: Ptr<i32>) {
        require_context()?;
        device.set(0)
    }

    fn cuCtxGetDevice_v2(device: Ptr<i32>, context: Handle) {
        live(context)?;
        device.set(0)
    }

    fn cuCtxGetFlags(flags: Ptr<u32>) {
        flags.set(*context_even_if_failed().flags_of_context(thread::current_context())?)
    }

    fn cuCtxSetFlags(flags: u32) {
        check_flags(flags & !DUMP_FLAGS)?;
        *context_even_if_failed().flags_of_context(thread::current_context())? = flags;
        Ok(())
    }

    fn cuCtxGetId(context: Handle, id: Ptr<Handle>) {
        id.set(live(context)?)
    }

    fn cuCtxGetApiVersion(context: Handle, version: Ptr<u32>) {
        live(context)?;
        version.set(API_VERSION)
    }

    /// All contexts are on one device, and reach each other's memory as it is.
    fn cuCtxEnablePeerAccess() {
        Err(Code::InvalidDevice.into())
    }

    fn cuCtxDisablePeerAccess() {
        Err(Code::PeerAccessNotEnabled.into())
    }

    fn cuStreamGetCtx | cuStreamGetCtx_ptsz(stream: StreamHandle, result: Ptr<Handle>) {
        result.set(context_of_stream(stream)?)
    }

    fn cuStreamGetCtx_v2 | cuStreamGetCtx_v2_ptsz(stream: StreamHandle, result: Ptr<Handle>, green: Ptr<Handle>) {
        green.offer(Handle::NULL)?;
        result.offer(context_of_stream(stream)?)
    }

    fn cuStreamGetGreenCtx(stream: StreamHandle, green: Ptr<Handle>) {
        context_of_stream(stream)?;
        green.set(Handle::NULL)
    }
}
