//! The calls that nvcc generates to announce a file's kernels and variables.

use std::ffi::c_char;

use super::enter;
use crate::channel;
use crate::foreign::Ptr;
use crate::runtime::{Container, Handle, idle_runtime, runtime_even_if_failed};

/// `__fatBinC_Wrapper_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Wrapper {
    magic: u32,
    version: u32,
    container: Ptr<u8>,
    /// With `-rdc`, the containers of the files that were linked, then null.
    parts: Ptr<Ptr<u8>>,
}

const WRAPPER_MAGIC: u32 = 0x4662_43b1;
const LINKED_VERSION: u32 = 2;

fn containers(wrapper: Ptr<Wrapper>) -> Option<Vec<Container>> {
    let container =
        |start: Ptr<u8>| start.bytes(fatbin::container_len(start.bytes(fatbin::HEADER_BYTES).ok()?).ok()?).ok();
    let wrapper = wrapper.get().ok().filter(|wrapper| wrapper.magic == WRAPPER_MAGIC)?;
    if wrapper.version != LINKED_VERSION {
        return Some(vec![container(wrapper.container)?]);
    }
    (0..)
        .map_while(|index| wrapper.parts.skip(index).get().ok().filter(|part| !part.is_null()))
        .map(container)
        .collect()
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinary(wrapper: Ptr<Wrapper>) -> Handle {
    enter("__cudaRegisterFatBinary");
    let containers = containers(wrapper).unwrap_or_else(|| {
        channel::refuse("the program's device code is in an unknown format".into(), "rebuild it with nvcc 12 or 13")
    });
    runtime_even_if_failed().register_module(containers)
}

#[unsafe(no_mangle)]
extern "C" fn __cudaInitModule(module: Handle) -> bool {
    enter("__cudaInitModule");
    runtime_even_if_failed().prepare_managed_variables(module).is_ok()
}

// These are declared `void`, and have further parameters that we do not need.
export! {
    fn __cudaRegisterFunction(module: Handle, host: u64, _: usize, name: Ptr<c_char>) {
        runtime_even_if_failed().register_kernel(module, host, name)
    }

    fn __cudaRegisterVar(module: Handle, host: u64, _: usize, name: Ptr<c_char>) {
        runtime_even_if_failed().register_variable(module, host, name.text()?)
    }

    fn __cudaRegisterManagedVar(module: Handle, slot: Ptr<u64>, _: usize, name: Ptr<c_char>) {
        runtime_even_if_failed().register_managed_variable(module, slot, name.text()?)
    }

    fn __cudaRegisterFatBinaryEnd(module: Handle) {
        runtime_even_if_failed().announce_kernels(module)
    }

    fn __cudaUnregisterFatBinary(module: Handle) {
        drop(idle_runtime());
        runtime_even_if_failed().unregister_module(module);
        Ok(())
    }
}
