//! Execution control and occupancy.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use device::context::Handle;
use device::{Code, Launch, Result, require};

use crate::foreign::{Ptr, StreamHandle};
use crate::process::context;
use crate::runtime::graphs::instantiate;
use crate::runtime::launch::{
    Configuration, ExtendedConfiguration, attributes_of, launch, launch_extended, set_attribute,
};
use crate::runtime::{registry, require_device};

// The keys in `extra`.
const END: u64 = 0;
const BUFFER: u64 = 1;
const BUFFER_SIZE: u64 = 2;

/// The most bytes that a kernel's parameters may have.
const MAX_ARGUMENT_BYTES: usize = 32764;

/// What the calls from before `cuLaunchKernel` have set for each function.
static PREPARED: Mutex<BTreeMap<u64, Launch>> = Mutex::new(BTreeMap::new());

/// Gives `action` a pointer to each argument, whether the program has passed those or one buffer in `extra`.
pub fn with_arguments<T>(
    function: u64,
    arguments: Ptr<Ptr<u8>>,
    mut extra: Ptr<Ptr<u8>>,
    action: impl FnOnce(Ptr<Ptr<u8>>) -> Result<T>,
) -> Result<T> {
    let mut buffer = None;
    let mut bytes = 0;
    while !extra.is_null() {
        match extra.get()?.address() {
            END => break,
            BUFFER => buffer = Some(extra.skip(1).get()?),
            // Programs pass an `int` as often as the `size_t` that is asked for.
            BUFFER_SIZE => bytes = extra.skip(1).get()?.cast::<u32>().get()?,
            _ => return Err(Code::InvalidValue.because("`extra` has an unknown key")),
        }
        extra = extra.skip(2);
    }
    match buffer {
        None => action(arguments),
        Some(_) if !arguments.is_null() => Err(Code::InvalidValue.because("it has both `kernelParams` and `extra`")),
        Some(buffer) => action(Ptr::to(&mut unpack(function, buffer, bytes as usize)?)),
    }
}

fn unpack(function: u64, buffer: Ptr<u8>, bytes: usize) -> Result<Vec<Ptr<u8>>> {
    let function = registry::function(function)?;
    let mut context = context()?;
    let parameters = context.function(function)?.kernel.parameters();
    let needed = parameters.last().map_or(0, |last| (last.offset + last.size) as usize);
    if bytes < needed {
        return Err(Code::InvalidValue.because(format!("the kernel takes {needed} bytes of arguments, not {bytes}")));
    }
    Ok(parameters.iter().map(|parameter| buffer.skip(parameter.offset as usize)).collect())
}

fn prepare<T>(function: u64, change: impl FnOnce(&mut Launch) -> T) -> Result<T> {
    registry::function(function)?;
    Ok(change(PREPARED.lock().unwrap_or_else(PoisonError::into_inner).entry(function).or_default()))
}

fn prepare_argument(function: u64, offset: u32, bytes: &[u8]) -> Result {
    let range = offset as usize..offset as usize + bytes.len();
    require(range.end <= MAX_ARGUMENT_BYTES, Code::InvalidValue)?;
    prepare(function, |launch| {
        launch.arguments.resize(launch.arguments.len().max(range.end), 0);
        launch.arguments[range].copy_from_slice(bytes);
    })
}

fn launch_prepared(function: u64, grid: [u32; 3], stream: StreamHandle) -> Result {
    let mut prepared = prepare(function, |launch| launch.clone())?;
    let bytes = prepared.arguments.len();
    let mut arguments = unpack(function, Ptr::to(&mut prepared.arguments), bytes)?;
    let configuration =
        Configuration { grid, block: prepared.block, shared_bytes: prepared.shared_bytes.into(), stream };
    launch(function, configuration, false, Ptr::to(&mut arguments))
}

export! {
    fn cuFuncGetAttribute(value: Ptr<u32>, attribute: u32, function: u64) {
        value.set(attributes_of(function)?.numbered(attribute)?)
    }

    fn cuKernelGetAttribute(value: Ptr<u32>, attribute: u32, kernel: u64, device: i32) {
        require_device(device)?;
        value.set(attributes_of(kernel)?.numbered(attribute)?)
    }

    fn cuKernelSetAttribute(attribute: u32, value: i32, kernel: u64, device: i32) {
        require_device(device)?;
        set_attribute(kernel, attribute, value)
    }

    fn cuOccupancyMaxPotentialBlockSize | cuOccupancyMaxPotentialBlockSizeWithFlags(
        grid: Ptr<u32>, block: Ptr<u32>, function: Handle, shared_bytes_of: Option<extern "C" fn(u32) -> u64>,
        shared_bytes: u64, limit: i32
    ) {
        let limit = if limit == 0 { u32::MAX } else { limit.try_into().map_err(|_| Code::InvalidValue)? };
        let shared_bytes = |threads| shared_bytes_of.map_or(shared_bytes, |of| of(threads));
        let (threads, blocks) = context()?.function(function)?.best_block(limit, shared_bytes);
        grid.set(blocks)?;
        block.set(threads)
    }

    fn cuFuncSetBlockShape(function: u64, x: u32, y: u32, z: u32) {
        prepare(function, |launch| launch.block = [x, y, z])
    }

    fn cuFuncSetSharedSize(function: u64, bytes: u32) {
        prepare(function, |launch| launch.shared_bytes = bytes)
    }

    fn cuParamSetSize(function: u64, bytes: u32) {
        prepare_argument(function, bytes, &[])
    }

    fn cuParamSeti(function: u64, offset: u32, value: u32) {
        prepare_argument(function, offset, &value.to_le_bytes())
    }

    fn cuParamSetf(function: u64, offset: u32, value: f32) {
        prepare_argument(function, offset, &value.to_le_bytes())
    }

    fn cuParamSetv(function: u64, offset: u32, value: Ptr<u8>, bytes: u32) {
        prepare_argument(function, offset, value.bytes(bytes as usize)?)
    }

    /// The forms from before there were flags, which go on with places for a log.
    fn cuGraphInstantiate | cuGraphInstantiate_v2(instance: Ptr<Handle>, graph: Handle) {
        instance.set(instantiate(graph, 0)?)
    }
}

export_work! {
    fn cuLaunchKernel | cuLaunchKernel_ptsz(
        function: u64, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared_bytes: u32, stream: StreamHandle, arguments: Ptr<Ptr<u8>>, extra: Ptr<Ptr<u8>>
    ) {
        let [grid, block] = [[grid_x, grid_y, grid_z], [block_x, block_y, block_z]];
        let configuration = Configuration { grid, block, shared_bytes: shared_bytes.into(), stream };
        with_arguments(function, arguments, extra, |arguments| launch(function, configuration, false, arguments))
    }

    fn cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz(
        function: u64, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared_bytes: u32, stream: StreamHandle, arguments: Ptr<Ptr<u8>>
    ) {
        let [grid, block] = [[grid_x, grid_y, grid_z], [block_x, block_y, block_z]];
        launch(function, Configuration { grid, block, shared_bytes: shared_bytes.into(), stream }, true, arguments)
    }

    fn cuLaunchKernelEx | cuLaunchKernelEx_ptsz(
        extended: Ptr<ExtendedConfiguration>, function: u64, arguments: Ptr<Ptr<u8>>, extra: Ptr<Ptr<u8>>
    ) {
        // `CUlaunchConfig` is the runtime's structure, but that half of this field is padding.
        let mut extended = extended.get()?;
        extended.configuration.shared_bytes &= u64::from(u32::MAX);
        with_arguments(function, arguments, extra, |arguments| launch_extended(extended, function, arguments))
    }

    fn cuLaunch(function: u64) {
        launch_prepared(function, [1; 3], StreamHandle::DEFAULT)
    }

    fn cuLaunchGrid(function: u64, width: u32, height: u32) {
        launch_prepared(function, [width, height, 1], StreamHandle::DEFAULT)
    }

    fn cuLaunchGridAsync(function: u64, width: u32, height: u32, stream: StreamHandle) {
        launch_prepared(function, [width, height, 1], stream)
    }
}
