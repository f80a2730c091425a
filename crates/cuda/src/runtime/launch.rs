//! Execution control and occupancy. A kernel is named by its handle, or by the address of its host-side twin.

use std::cell::RefCell;
use std::ffi::c_char;
use std::mem::ManuallyDrop;

use device::context::{AttributeValue, Handle, Work};
use device::{Code, Launch, Result, require};

use super::{registry, require_device, require_flags};
use crate::channel;
use crate::foreign::{Ptr, StreamHandle};
use crate::process::context;

thread_local! {
    /// A stack, since evaluating the arguments of one `<<<...>>>` can run another. It has no destructor, as in `thread`.
    static CONFIGURATIONS: RefCell<ManuallyDrop<Vec<Configuration>>> =
        const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

/// What stands between `<<<` and `>>>`, laid out as the start of `cudaLaunchConfig_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Configuration {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u64,
    pub stream: StreamHandle,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Dim3([u32; 3]);

/// `cudaLaunchConfig_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ExtendedConfiguration {
    pub configuration: Configuration,
    attributes: Ptr<LaunchAttribute>,
    attribute_count: u32,
}

/// `cudaLaunchAttribute`.
#[repr(C)]
#[derive(Clone, Copy)]
struct LaunchAttribute {
    id: u32,
    padding: u32,
    value: AttributeValue,
}

// Of `cudaLaunchAttributeID`.
const COOPERATIVE: u32 = 2;
const CLUSTER_DIMENSION: u32 = 4;
const STARTS_EARLY: u32 = 6;
const PROGRAMMATIC_EVENT: u32 = 7;
const COMPLETION_EVENT: u32 = 12;
const DEVICE_UPDATABLE: u32 = 13;

// Of `cudaFuncAttribute`.
const MAX_DYNAMIC_SHARED: u32 = 8;
const SHARED_CARVEOUT: u32 = 9;
const CLUSTER_WIDTH: u32 = 11;
const CLUSTER_DEPTH: u32 = 13;
const NON_PORTABLE_CLUSTERS: u32 = 14;
const CLUSTER_POLICY: u32 = 15;

/// `cudaFuncAttributes`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct FunctionAttributes {
    shared_bytes: u64,
    constant_bytes: u64,
    local_bytes: u64,
    max_threads: u32,
    registers: u32,
    ptx_version: u32,
    binary_version: u32,
    cache_mode: u32,
    max_dynamic_shared_bytes: u32,
    shared_carveout: i32,
    clusters: [u32; 6],
    reserved: [u32; 16],
}

impl FunctionAttributes {
    /// By its `CUfunction_attribute`.
    pub fn numbered(&self, attribute: u32) -> Result<u32> {
        Ok(match attribute {
            0 => self.max_threads,
            1 => self.shared_bytes as u32,
            2 => self.constant_bytes as u32,
            3 => self.local_bytes as u32,
            4 => self.registers,
            5 => self.ptx_version,
            6 => self.binary_version,
            7 => self.cache_mode,
            8 => self.max_dynamic_shared_bytes,
            9 => self.shared_carveout.cast_unsigned(),
            10..=13 => self.clusters[attribute as usize - 10],
            14 => self.clusters[5],
            15 => self.clusters[4],
            _ => return Err(Code::InvalidValue.into()),
        })
    }
}

/// Completes `launch` with the arguments, of which `arguments` has a pointer to each.
pub fn kernel_work(twin: u64, mut launch: Launch, arguments: Ptr<Ptr<u8>>) -> Result<Work> {
    let function = registry::function(twin)?;
    let mut context = context()?;
    for (index, parameter) in context.function(function)?.kernel.parameters().iter().enumerate() {
        launch.arguments.resize(parameter.offset as usize, 0);
        launch.arguments.extend(arguments.skip(index).get()?.bytes(parameter.size as usize)?);
    }
    context.prepare_call(function, launch).map(Work::Kernel)
}

impl Configuration {
    fn launch(self) -> Launch {
        let shared_bytes = self.shared_bytes.try_into().unwrap_or(u32::MAX);
        Launch { grid: self.grid, block: self.block, shared_bytes, ..Launch::default() }
    }
}

impl ExtendedConfiguration {
    fn launch(self) -> Result<Launch> {
        let mut launch = self.configuration.launch();
        for LaunchAttribute { id, value, .. } in self.attributes.get_all(self.attribute_count as usize)? {
            match id {
                COOPERATIVE => launch.cooperative = value[0] != 0,
                CLUSTER_DIMENSION => launch.cluster = Some([value[0], value[1], value[2]]).filter(|it| *it != [0; 3]),
                STARTS_EARLY => launch.starts_early = value[0] != 0,
                PROGRAMMATIC_EVENT | COMPLETION_EVENT => channel::refuse(
                    "events that a launch signals before it has ended are not supported".into(),
                    "record an ordinary event after the launch, or allow programmatic stream serialization instead",
                ),
                DEVICE_UPDATABLE if value[0] != 0 => channel::refuse(
                    "graph nodes that kernels update are not supported".into(),
                    "update the node from the host",
                ),
                // The rest order nothing. The device has one synchronisation domain, to which every other is mapped.
                _ => {}
            }
        }
        Ok(launch)
    }
}

fn issue(function: u64, launch: Launch, stream: StreamHandle, arguments: Ptr<Ptr<u8>>) -> Result {
    let work = kernel_work(function, launch, arguments)?;
    context()?.issue(stream.name(), work)
}

pub fn launch(twin: u64, configuration: Configuration, cooperative: bool, arguments: Ptr<Ptr<u8>>) -> Result {
    issue(twin, Launch { cooperative, ..configuration.launch() }, configuration.stream, arguments)
}

pub fn launch_extended(extended: ExtendedConfiguration, function: u64, arguments: Ptr<Ptr<u8>>) -> Result {
    issue(function, extended.launch()?, extended.configuration.stream, arguments)
}

pub fn attributes_of(function: u64) -> Result<FunctionAttributes> {
    let function = registry::function(function)?;
    let mut context = context()?;
    let capability = context.gpu().capability;
    let function = context.function(function)?;
    let kernel = function.kernel.attributes();
    let clusters = function.clusters;
    let [width, height, depth] = clusters.required_shape(&function.kernel).unwrap_or_default();
    let is_required = function.kernel.cluster_use().is_required;
    Ok(FunctionAttributes {
        clusters: [
            is_required.into(),
            width,
            height,
            depth,
            clusters.scheduling_policy,
            clusters.allows_non_portable.into(),
        ],
        shared_bytes: kernel.shared_bytes.into(),
        local_bytes: kernel.local_bytes.into(),
        max_threads: kernel.max_threads,
        registers: function.registers_per_thread(),
        ptx_version: kernel.target,
        binary_version: capability,
        max_dynamic_shared_bytes: function.max_dynamic_shared_bytes(),
        shared_carveout: function.shared_carveout,
        ..Default::default()
    })
}

fn registered(twin: u64) -> Result<Handle> {
    registry::function(twin).map_err(|_| Code::InvalidFunction.into())
}

pub fn set_attribute(function: u64, attribute: u32, value: i32) -> Result {
    let function = registry::function(function)?;
    let mut context = context()?;
    let function = context.function(function)?;
    match (attribute, value) {
        (MAX_DYNAMIC_SHARED, 0..) => function.allow_dynamic_shared(value.cast_unsigned())?,
        (SHARED_CARVEOUT, -1..=100) => function.shared_carveout = value,
        (CLUSTER_WIDTH..=CLUSTER_DEPTH, 0..) => {
            require(function.kernel.cluster_use().shape.is_none(), Code::InvalidValue)?;
            function.clusters.shape[(attribute - CLUSTER_WIDTH) as usize] = value.cast_unsigned();
        }
        (NON_PORTABLE_CLUSTERS, 0..) => function.clusters.allows_non_portable = value != 0,
        (CLUSTER_POLICY, 0..=2) => function.clusters.scheduling_policy = value.cast_unsigned(),
        _ => return Err(Code::InvalidValue.into()),
    }
    Ok(())
}

fn occupancy(blocks: Ptr<u32>, function: u64, threads: i32, shared_bytes: u64) -> Result {
    require(threads > 0, Code::InvalidValue)?;
    let function = registry::function(function)?;
    blocks.set(context()?.function(function)?.occupancy(threads.cast_unsigned(), shared_bytes))
}

export! {
    fn __cudaPushCallConfiguration(grid: Dim3, block: Dim3, shared_bytes: u64, stream: StreamHandle) {
        let configuration = Configuration { grid: grid.0, block: block.0, shared_bytes, stream };
        CONFIGURATIONS.with_borrow_mut(|stack| stack.push(configuration));
        Ok(())
    }

    fn __cudaPopCallConfiguration(grid: Ptr<Dim3>, block: Ptr<Dim3>, shared_bytes: Ptr<u64>, stream: Ptr<StreamHandle>) {
        let top = CONFIGURATIONS.with_borrow_mut(|stack| stack.pop()).ok_or(Code::MissingConfiguration)?;
        grid.set(Dim3(top.grid))?;
        block.set(Dim3(top.block))?;
        shared_bytes.set(top.shared_bytes)?;
        stream.set(top.stream)
    }

    fn __cudaGetKernel | cudaGetKernel | cudaGetFuncBySymbol(handle: Ptr<Handle>, function: u64) {
        handle.set(registered(function)?)
    }

    fn cudaFuncGetAttributes(attributes: Ptr<FunctionAttributes>, function: u64) {
        attributes.set(attributes_of(function)?)
    }

    fn cudaFuncSetAttribute | cuFuncSetAttribute(function: u64, attribute: u32, value: i32) {
        set_attribute(function, attribute, value)
    }

    fn cudaKernelSetAttributeForDevice(function: u64, attribute: u32, value: i32, device: i32) {
        require_device(device)?;
        set_attribute(function, attribute, value)
    }

    fn cudaFuncSetCacheConfig | cudaFuncSetSharedMemConfig | cuFuncSetCacheConfig | cuKernelSetCacheConfig
        | cuFuncSetSharedMemConfig(function: u64, preference: u32) {
        registered(function)?;
        require(preference <= 3, Code::InvalidValue)
    }

    fn cudaFuncGetName | cuFuncGetName | cuKernelGetName(name: Ptr<*const c_char>, function: u64) {
        name.set(registry::name_of(registered(function)?)?)
    }

    fn cudaFuncGetParamInfo | cuFuncGetParamInfo | cuKernelGetParamInfo(
        function: u64, index: usize, offset: Ptr<u64>, size: Ptr<u64>
    ) {
        let function = registry::function(function)?;
        let mut context = context()?;
        let function = context.function(function)?;
        let parameter = function.kernel.parameters().get(index).ok_or(Code::InvalidValue)?;
        offset.set(parameter.offset.into())?;
        size.offer(parameter.size.into())
    }

    fn cudaOccupancyMaxActiveBlocksPerMultiprocessor | cuOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: Ptr<u32>, function: u64, threads: i32, shared_bytes: u64
    ) {
        occupancy(blocks, function, threads, shared_bytes)
    }

    fn cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags | cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        blocks: Ptr<u32>, function: u64, threads: i32, shared_bytes: u64, flags: u32
    ) {
        require_flags(flags, 1)?;
        occupancy(blocks, function, threads, shared_bytes)
    }

    fn cudaOccupancyMaxActiveClusters | cuOccupancyMaxActiveClusters(
        clusters: Ptr<u32>, function: u64, extended: Ptr<ExtendedConfiguration>
    ) {
        let mut extended = extended.get()?;
        // In the driver's structure, half of this field is padding.
        extended.configuration.shared_bytes &= u64::from(u32::MAX);
        let launch = extended.launch()?;
        let function = registry::function(function)?;
        clusters.set(context()?.function(function)?.resident_clusters(&launch)?)
    }

    fn cudaOccupancyMaxPotentialClusterSize | cuOccupancyMaxPotentialClusterSize(blocks: Ptr<u32>, function: u64) {
        let function = registry::function(function)?;
        let mut context = context()?;
        let function = context.function(function)?;
        blocks.set(function.clusters.most_blocks())
    }

    fn cudaOccupancyAvailableDynamicSMemPerBlock | cuOccupancyAvailableDynamicSMemPerBlock(
        bytes: Ptr<u64>, function: u64, blocks: u32, threads: u32
    ) {
        let function = registry::function(function)?;
        bytes.set(context()?.function(function)?.available_shared_bytes(blocks, threads)?.into())
    }
}

export_work! {
    fn cudaLaunchKernel | cudaLaunchKernel_ptsz | __cudaLaunchKernel | __cudaLaunchKernel_ptsz(
        function: u64, grid: Dim3, block: Dim3, arguments: Ptr<Ptr<u8>>, shared_bytes: u64, stream: StreamHandle
    ) {
        launch(function, Configuration { grid: grid.0, block: block.0, shared_bytes, stream }, false, arguments)
    }

    fn cudaLaunchCooperativeKernel | cudaLaunchCooperativeKernel_ptsz(
        function: u64, grid: Dim3, block: Dim3, arguments: Ptr<Ptr<u8>>, shared_bytes: u64, stream: StreamHandle
    ) {
        launch(function, Configuration { grid: grid.0, block: block.0, shared_bytes, stream }, true, arguments)
    }

    fn cudaLaunchKernelExC | cudaLaunchKernelExC_ptsz(
        extended: Ptr<ExtendedConfiguration>, function: u64, arguments: Ptr<Ptr<u8>>
    ) {
        launch_extended(extended.get()?, function, arguments)
    }
}
