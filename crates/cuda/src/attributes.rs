//! The attributes of a GPU, by their numbers, and the structure that holds most of them.
//!
//! One table answers both `cudaDeviceGetAttribute` and `cudaGetDeviceProperties`.

use device::Gpu;
use device::context::{MAX_PITCH, MAX_TEXTURE_WIDTH, TEXTURE_ALIGNMENT};

pub const PCI_BUS_ID: &str = "0000:01:00.0";
pub const UUID: [u8; 16] = *b"warpcheck device";
/// A tick is a warp instruction, so a kernel that waits for the clock takes about as long as it means to.
const CLOCK_KHZ: u32 = 20_000;

/// A `cudaDeviceAttr` and its value.
type Attribute = (u32, u32);

/// In place of a value that `of_gpu` gives.
const VARIES: u32 = 0;
const NONE: u32 = u32::MAX;

/// Which runtime's `cudaDeviceProp` is meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Cuda12,
    Cuda13,
}

enum Fields {
    Int(&'static [Attribute]),
    Size(&'static [Attribute]),
    /// An `int` that CUDA 13 removed from the structure.
    Removed(Attribute),
    /// The `int`s that CUDA 13 added; in 12 their place is reserved.
    Added(&'static [Attribute]),
}

use Fields::{Added, Int, Removed, Size};

/// The fields of `cudaDeviceProp` after `totalGlobalMem`, in order.
#[rustfmt::skip]
const FIELDS: &[Fields] = &[
    Size(&[(8, Gpu::DEFAULT_SHARED_BYTES)]),
    Int(&[(12, Gpu::REGISTERS_PER_MULTIPROCESSOR), (10, Gpu::WARP_SIZE)]),
    Size(&[(11, MAX_PITCH as u32)]),
    Int(&[(1, Gpu::MAX_THREADS_PER_BLOCK), (2, Gpu::MAX_BLOCK[0]), (3, Gpu::MAX_BLOCK[1]), (4, Gpu::MAX_BLOCK[2])]),
    Int(&[(5, Gpu::MAX_GRID[0]), (6, Gpu::MAX_GRID[1]), (7, Gpu::MAX_GRID[2])]),
    Removed((13, CLOCK_KHZ)),                                 // clockRate
    Size(&[(9, 65536)]),                                      // totalConstMem
    Int(&[(75, VARIES), (76, VARIES)]),                       // major, minor
    Size(&[(14, TEXTURE_ALIGNMENT), (51, 32)]),               // textureAlignment, texturePitchAlignment
    Removed((15, 1)),                                         // deviceOverlap
    Int(&[(16, VARIES)]),                                     // multiProcessorCount
    Removed((17, 0)),                                         // kernelExecTimeoutEnabled
    Int(&[(18, 0), (19, 1)]),                                 // integrated, canMapHostMemory
    Removed((20, 0)),                                         // computeMode
    Int(&[(21, 131072), (77, 32768)]),                        // maxTexture1D, 1DMipmap
    Removed((69, MAX_TEXTURE_WIDTH)),                         // maxTexture1DLinear
    Int(&[(22, 131072), (23, 65536), (73, 32768), (74, 32768)]), // maxTexture2D, 2DMipmap
    Int(&[(70, 131072), (71, 65000), (72, 2097120)]),         // maxTexture2DLinear
    Int(&[(45, 32768), (46, 32768)]),                         // maxTexture2DGather
    Int(&[(24, 16384), (25, 16384), (26, 16384)]),            // maxTexture3D
    Int(&[(47, 8192), (48, 8192), (49, 32768)]),              // maxTexture3DAlt
    Int(&[(52, 32768), (42, 32768), (43, 2048)]),             // maxTextureCubemap, 1DLayered
    Int(&[(27, 32768), (28, 32768), (29, 2048)]),             // maxTexture2DLayered
    Int(&[(53, 32768), (54, 2046)]),                          // maxTextureCubemapLayered
    Int(&[(55, 32768), (56, 131072), (57, 65536)]),           // maxSurface1D, 2D
    Int(&[(58, 16384), (59, 16384), (60, 16384)]),            // maxSurface3D
    Int(&[(61, 32768), (62, 2048)]),                          // maxSurface1DLayered
    Int(&[(63, 32768), (64, 32768), (65, 2048)]),             // maxSurface2DLayered
    Int(&[(66, 32768), (67, 32768), (68, 2046)]),             // maxSurfaceCubemap, CubemapLayered
    Size(&[(30, 512)]),                                       // surfaceAlignment
    Int(&[(31, 1), (32, 0)]),                                 // concurrentKernels, ECCEnabled
    Int(&[(33, 1), (34, 0), (50, 0)]),                        // pciBusID, pciDeviceID, pciDomainID
    Int(&[(35, 0), (40, 2), (41, 1)]),                        // tccDriver, asyncEngineCount, unifiedAddressing
    Removed((36, 1_000_000)),                                 // memoryClockRate
    Int(&[(37, VARIES), (38, VARIES), (108, VARIES)]),        // memoryBusWidth, l2CacheSize, persistingL2CacheMaxSize
    Int(&[(39, VARIES)]),                                     // maxThreadsPerMultiProcessor
    Int(&[(78, 1), (79, 1), (80, 1)]),                        // stream priorities, global and local L1 cache
    Size(&[(81, VARIES)]),                                    // sharedMemPerMultiprocessor
    Int(&[(82, Gpu::REGISTERS_PER_MULTIPROCESSOR), (83, 1)]), // managedMemory
    Int(&[(84, 0), (85, 0), (86, 0)]),                        // multi-GPU board and group, hostNativeAtomicSupported
    Removed((87, 2)),                                         // singleToDoublePrecisionPerfRatio
    Int(&[(88, 0), (89, VARIES), (90, VARIES)]),              // pageable and concurrent managed access, preemption
    Int(&[(91, 1), (95, VARIES)]),                            // canUseHostPointerForRegisteredMem, cooperativeLaunch
    Removed((96, 0)),                                         // cooperativeMultiDeviceLaunch
    Size(&[(97, VARIES)]),                                    // sharedMemPerBlockOptin
    Int(&[(100, 0), (101, 0)]),                               // host page tables, directManagedMemAccessFromHost
    Int(&[(106, VARIES), (109, VARIES)]),                     // maxBlocksPerMultiProcessor, accessPolicyMaxWindowSize
    Size(&[(111, VARIES)]),                                   // reservedSharedMemPerBlock
    Int(&[(99, 1), (112, 0), (113, 1)]),                      // host registration, sparse arrays, read-only registration
    Int(&[(114, 0), (115, 1)]),                               // timeline semaphores, memoryPoolsSupported
    Int(&[(116, 0), (117, 0), (118, 0), (119, 0)]),           // RDMA, memoryPoolSupportedHandleTypes
    Int(&[(121, 0), (125, 0), (120, VARIES), (129, 0)]),           // deferred mapping, IPC events, clusters, unified pointers
    Added(&[(130, 0), (131, NONE), (133, 0), (134, 0)]),      // deviceNumaConfig, deviceNumaId, mpsEnabled, hostNumaId
    Added(&[(139, 0), (140, 0), (143, 0)]),                   // PCI device and subsystem, multi-node IPC
];

/// The attributes that are in no field say whether an optional feature is there. Few are.
const ATTRIBUTES: std::ops::RangeInclusive<u32> = 1..=147;

impl Fields {
    fn attributes(&self) -> &[Attribute] {
        match self {
            Int(attributes) | Size(attributes) | Added(attributes) => attributes,
            Removed(attribute) => std::slice::from_ref(attribute),
        }
    }
}

/// The attributes that depend on the GPU.
fn of_gpu(attribute: u32, gpu: &Gpu) -> Option<u32> {
    let since = |capability| u32::from(gpu.capability >= capability);
    Some(match attribute {
        16 => gpu.multiprocessors,
        37 => gpu.memory_bus_bits,
        38 => gpu.l2_cache_bytes,
        39 => gpu.threads_per_multiprocessor,
        75 => gpu.capability / 10,
        76 => gpu.capability % 10,
        81 => gpu.shared_bytes_per_multiprocessor,
        89 | 90 | 95 => since(60),
        97 => gpu.max_shared_bytes(),
        106 => gpu.blocks_per_multiprocessor,
        108 => since(80) * gpu.l2_cache_bytes / 8 * 5,
        109 => since(80) << 27,
        111 => gpu.reserved_shared_bytes(),
        // Virtual memory management.
        102 => 1,
        120 | 127 => gpu.has_clusters().into(),
        // The count of synchronisation domains.
        126 => 1,
        _ => return None,
    })
}

pub fn attribute(attribute: u32, gpu: &Gpu) -> Option<u32> {
    let listed = FIELDS.iter().flat_map(Fields::attributes).find(|(number, _)| *number == attribute);
    ATTRIBUTES.contains(&attribute).then(|| of_gpu(attribute, gpu).or(listed.map(|(_, value)| *value)).unwrap_or(0))
}

pub fn name(gpu: &Gpu) -> String {
    format!("NVIDIA {} (simulated by warpcheck)", gpu.name)
}

/// The bytes of a `cudaDeviceProp`.
pub fn structure(layout: Layout, gpu: &Gpu) -> Vec<u8> {
    let mut bytes = name(gpu).into_bytes();
    bytes.resize(256, 0);
    bytes.extend(UUID);
    bytes.extend([0; 16]); // luid, its node mask and padding
    bytes.extend(gpu.memory_bytes.to_le_bytes());
    for fields in FIELDS {
        let width = match (fields, layout) {
            (Removed(_), Layout::Cuda13) | (Added(_), Layout::Cuda12) => continue,
            (Size(_), _) => size_of::<usize>(),
            _ => size_of::<u32>(),
        };
        bytes.resize(bytes.len().next_multiple_of(width), 0);
        for &(attribute, value) in fields.attributes() {
            bytes.extend(&u64::from(of_gpu(attribute, gpu).unwrap_or(value)).to_le_bytes()[..width]);
        }
    }
    bytes.resize(if layout == Layout::Cuda12 { 1032 } else { 1008 }, 0);
    bytes
}
