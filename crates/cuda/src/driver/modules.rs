//! Modules and libraries. With one device a library is a module, and a kernel is a function.

use std::borrow::Cow;
use std::ffi::c_char;
use std::fs;

use device::context::{Handle, Image, MemoryKind};
use device::{Code, Error, Result, Variable, require};
use fatbin::Format;

use crate::foreign::Ptr;
use crate::process::{context, context_even_if_failed};
use crate::runtime::{registration, registry};

// Of `CUjit_option`. Each is followed by the option for its buffer's size.
const LOG_BUFFERS: [u32; 2] = [3, 5];
const LAZY_LOADING: u32 = 2;

/// The program gives no length, so that has to come from the image itself.
fn image_at(start: Ptr<u8>) -> Result<Image> {
    let byte = |index| start.skip(index).get().ok().filter(|byte| *byte != 0);
    let magic: Vec<u8> = (0..Format::MAGIC_BYTES).map_while(byte).collect();
    if magic == registration::WRAPPER_MAGIC.to_le_bytes() {
        let containers = registration::containers(start.cast()).ok_or(Code::InvalidImage)?;
        return Ok(Image::FatBinaries(containers.into_iter().map(|bytes| Cow::Owned(bytes.to_vec())).collect()));
    } else if Format::of(&magic) == Format::Text {
        return Image::read(start.cast::<c_char>().c_text()?.to_bytes(), None);
    }
    let length = fatbin::image_len(|count| start.bytes(count).unwrap_or_default()).map_err(|_| Code::InvalidImage)?;
    Image::read(start.bytes(length)?, None)
}

pub fn read_file(path: Ptr<c_char>) -> Result<Vec<u8>> {
    fs::read(path.path()?).map_err(|error| Code::FileNotFound.because(error.to_string()))
}

fn image_in(path: Ptr<c_char>) -> Result<Image> {
    let absolute = std::path::absolute(path.path()?).ok();
    Image::read(&read_file(path)?, absolute.as_ref().and_then(|path| path.to_str()))
}

fn load(module: Ptr<Handle>, image: Image) -> Result {
    module.set(context()?.add_module(image))
}

/// The options are for ptxas, which does not run. So the logs that they ask for are empty.
pub fn clear_logs(count: u32, options: Ptr<u32>, values: Ptr<u64>) -> Result {
    let options = options.get_all(count as usize)?;
    let value_of = |option| Some(values.skip(options.iter().position(|other| *other == option)?));
    for (buffer, size) in LOG_BUFFERS.into_iter().filter_map(|log| value_of(log).zip(value_of(log + 1))) {
        if size.cast::<u32>().get()? > 0 {
            buffer.cast::<Ptr<u8>>().get()?.offer(0)?;
        }
    }
    Ok(())
}

fn variable(module: Handle, name: Ptr<c_char>) -> Result<Variable> {
    context()?.variable(module, &name.text()?).map_err(|error| match error {
        Error::Refused(refusal) if refusal.code == Code::InvalidSymbol => Code::NotFound.into(),
        error => error,
    })
}

fn describe(variable: Variable, address: Ptr<u64>, bytes: Ptr<u64>) -> Result {
    require(!address.is_null() || !bytes.is_null(), Code::InvalidValue)?;
    address.offer(variable.address)?;
    bytes.offer(variable.size)
}

fn functions_of(module: Handle) -> Result<Vec<Handle>> {
    context()?.functions_of(module, "a module's kernels")
}

export! {
    fn cuModuleLoad(module: Ptr<Handle>, path: Ptr<c_char>) {
        load(module, image_in(path)?)
    }

    fn cuModuleLoadData | cuModuleLoadFatBinary(module: Ptr<Handle>, image: Ptr<u8>) {
        load(module, image_at(image)?)
    }

    fn cuModuleLoadDataEx(module: Ptr<Handle>, image: Ptr<u8>, count: u32, options: Ptr<u32>, values: Ptr<u64>) {
        clear_logs(count, options, values)?;
        load(module, image_at(image)?)
    }

    fn cuLibraryLoadData | cudaLibraryLoadData(
        library: Ptr<Handle>, image: Ptr<u8>, options: Ptr<u32>, values: Ptr<u64>, count: u32
    ) {
        clear_logs(count, options, values)?;
        load(library, image_at(image)?)
    }

    fn cuLibraryLoadFromFile | cudaLibraryLoadFromFile(
        library: Ptr<Handle>, path: Ptr<c_char>, options: Ptr<u32>, values: Ptr<u64>, count: u32
    ) {
        clear_logs(count, options, values)?;
        load(library, image_in(path)?)
    }

    fn cuModuleUnload | cuLibraryUnload | cudaLibraryUnload(module: Handle) {
        context_even_if_failed().remove_module(module)
    }

    fn cuModuleGetFunction | cuLibraryGetKernel | cudaLibraryGetKernel(
        function: Ptr<Handle>, module: Handle, name: Ptr<c_char>
    ) {
        function.set(context()?.find_function(module, &name.text()?)?)
    }

    fn cuModuleGetFunctionCount | cuLibraryGetKernelCount | cudaLibraryGetKernelCount(count: Ptr<u32>, module: Handle) {
        count.set(functions_of(module)?.len() as u32)
    }

    fn cuModuleEnumerateFunctions | cuLibraryEnumerateKernels | cudaLibraryEnumerateKernels(
        functions: Ptr<Handle>, capacity: u32, module: Handle
    ) {
        let all = functions_of(module)?;
        functions.set_all(&all[..all.len().min(capacity as usize)])
    }

    fn cuModuleGetGlobal_v2 | cuLibraryGetGlobal | cudaLibraryGetGlobal(
        address: Ptr<u64>, bytes: Ptr<u64>, module: Handle, name: Ptr<c_char>
    ) {
        describe(variable(module, name)?, address, bytes)
    }

    fn cuLibraryGetManaged | cudaLibraryGetManaged(address: Ptr<u64>, bytes: Ptr<u64>, library: Handle, name: Ptr<c_char>) {
        let variable = variable(library, name)?;
        require(context()?.memory_kind(variable.address) == Some(MemoryKind::Managed), Code::NotFound)?;
        describe(variable, address, bytes)
    }

    fn cuLibraryGetModule(module: Ptr<Handle>, library: Handle) {
        module.set(library)
    }

    fn cuKernelGetFunction(function: Ptr<Handle>, kernel: u64) {
        function.set(registry::function(kernel)?)
    }

    fn cuFuncGetModule | cuKernelGetLibrary(module: Ptr<Handle>, function: Handle) {
        module.set(context()?.module_of(function)?)
    }

    fn cuModuleGetLoadingMode(mode: Ptr<u32>) {
        mode.set(LAZY_LOADING)
    }

    fn cuFuncLoad(function: Handle) {
        context()?.function(function).map(drop)
    }

    fn cuFuncIsLoaded(is_loaded: Ptr<u32>, function: Handle) {
        context()?.module_of(function)?;
        is_loaded.set(1)
    }
}
