//! The calls that nvcc generates to announce a file's kernels and variables.

use std::borrow::Cow;
use std::cell::Cell;
use std::ffi::c_char;

use device::context::{Handle, Image};

use super::registry::{self, Managed, Registered, registry};
use super::{Purpose, Status, call, enter};
use crate::channel;
use crate::foreign::Ptr;
use crate::process::context_even_if_failed;
use crate::python;
use crate::thread::Export;

/// `__fatBinC_Wrapper_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Wrapper {
    magic: u32,
    version: u32,
    container: Ptr<u8>,
    /// With `-rdc`, the containers of the files that were linked, then null.
    parts: Ptr<Ptr<u8>>,
}

thread_local! {
    /// Whether the module that is being registered is PyTorch's or CuPy's own. Nobody expects all their kernels to run.
    static IS_PYTHON_CLIENTS: Cell<bool> = const { Cell::new(false) };
}

pub const WRAPPER_MAGIC: u32 = 0x4662_43b1;
const LINKED_VERSION: u32 = 2;

/// They stay in the program's image until their module is unregistered.
pub fn containers(wrapper: Ptr<Wrapper>) -> Option<Vec<&'static [u8]>> {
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
    enter(Export::named("__cudaRegisterFatBinary"));
    IS_PYTHON_CLIENTS.set(python::is_in_a_client(wrapper.address()));
    let containers = containers(wrapper).unwrap_or_else(|| {
        channel::refuse("the program's device code is in an unknown format".into(), "rebuild it with nvcc 12 or 13")
    });
    context_even_if_failed().add_module(Image::FatBinaries(containers.into_iter().map(Cow::Borrowed).collect()))
}

/// The host is about to touch one of the module's `__managed__` variables.
#[unsafe(no_mangle)]
extern "C" fn __cudaInitModule(module: Handle) -> bool {
    registry().managed.iter_mut().for_each(|variable| variable.is_in_use |= variable.module == module);
    call(Export::named("__cudaInitModule"), Purpose::Other, registry::place_managed_variables) == Status::SUCCESS
}

// These are declared `void`, and have further parameters that we do not need.
export! {
    fn __cudaRegisterFunction(module: Handle, twin: u64, _: usize, name: Ptr<c_char>) {
        let function = context_even_if_failed().declare_function(module, &name.text()?)?;
        registry().kernels.entry(twin).or_default().push(Registered { module, function });
        Ok(())
    }

    fn __cudaRegisterVar(module: Handle, twin: u64, _: usize, name: Ptr<c_char>) {
        registry().variables.entry(twin).or_default().push((module, name.text()?));
        Ok(())
    }

    fn __cudaRegisterManagedVar(module: Handle, slot: Ptr<u64>, _: usize, name: Ptr<c_char>) {
        registry().managed.push(Managed { module, name: name.text()?, slot, is_in_use: false });
        Ok(())
    }

    fn __cudaRegisterFatBinaryEnd(module: Handle) {
        if IS_PYTHON_CLIENTS.take() { Ok(()) } else { context_even_if_failed().announce_functions(module) }
    }

    fn __cudaUnregisterFatBinary(module: Handle) {
        registry().forget(module);
        context_even_if_failed().remove_module(module)
    }
}
