//! The simulated device: the limits of compute capability 9.0, on a chip small enough for a CPU to run.
//!
//! One table answers both `cudaDeviceGetAttribute` and `cudaGetDeviceProperties`.

use device::{MAX_BLOCK, MAX_GRID, MAX_SHARED_BYTES, MAX_THREADS_PER_BLOCK};

use crate::version::Version;

pub const NAME: &str = "warpcheck simulated GPU";
pub const PCI_BUS_ID: &str = "0000:01:00.0";
/// As 10 * major + minor. A program with newer PTX sees a newer device.
pub const CAPABILITY: u32 = 90;
pub const MULTIPROCESSORS: u32 = 4;
pub const MEMORY_BYTES: u64 = 4 << 30;
/// A tick is a warp instruction, so a kernel that waits for the clock takes about as long as it means to.
const CLOCK_KHZ: u32 = 20_000;
pub const WARP_SIZE: u32 = 32;
pub const THREADS_PER_MULTIPROCESSOR: u32 = 2048;
pub const BLOCKS_PER_MULTIPROCESSOR: u32 = 32;
pub const REGISTERS: u32 = 65536;
pub const SHARED_PER_BLOCK: u32 = 48 << 10;
pub const SHARED_PER_MULTIPROCESSOR: u32 = 228 << 10;
pub const SHARED_RESERVED_PER_BLOCK: u32 = 1024;
pub const PITCH_ALIGNMENT: u64 = 512;
pub const MAX_PITCH: u64 = i32::MAX as u64;
pub const TEXTURE_ALIGNMENT: u32 = 512;
pub const MAX_TEXTURE_WIDTH: u32 = 1 << 28;

/// A `cudaDeviceAttr` and its value.
type Attribute = (u32, u32);

const MAJOR: u32 = 75;
const MINOR: u32 = 76;
const NONE: u32 = u32::MAX;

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
    Size(&[(8, SHARED_PER_BLOCK)]),
    Int(&[(12, REGISTERS), (10, WARP_SIZE)]),
    Size(&[(11, MAX_PITCH as u32)]),
    Int(&[(1, MAX_THREADS_PER_BLOCK), (2, MAX_BLOCK[0]), (3, MAX_BLOCK[1]), (4, MAX_BLOCK[2])]),
    Int(&[(5, MAX_GRID[0]), (6, MAX_GRID[1]), (7, MAX_GRID[2])]),
    Removed((13, CLOCK_KHZ)),                                 // clockRate
    Size(&[(9, 65536)]),                                      // totalConstMem
    Int(&[(MAJOR, 0), (MINOR, 0)]),                           // known only when asked
    Size(&[(14, TEXTURE_ALIGNMENT), (51, 32)]),               // textureAlignment, texturePitchAlignment
    Removed((15, 1)),                                         // deviceOverlap
    Int(&[(16, MULTIPROCESSORS)]),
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
    Int(&[(37, 128), (38, 4 << 20), (108, 2 << 20)]),         // memoryBusWidth, l2CacheSize, persistingL2CacheMaxSize
    Int(&[(39, THREADS_PER_MULTIPROCESSOR)]),
    Int(&[(78, 1), (79, 1), (80, 1)]),                        // stream priorities, global and local L1 cache
    Size(&[(81, SHARED_PER_MULTIPROCESSOR)]),
    Int(&[(82, REGISTERS), (83, 1)]),                         // regsPerMultiprocessor, managedMemory
    Int(&[(84, 0), (85, 0), (86, 0)]),                        // multi-GPU board and group, hostNativeAtomicSupported
    Removed((87, 2)),                                         // singleToDoublePrecisionPerfRatio
    Int(&[(88, 0), (89, 1), (90, 1)]),                        // pageable and concurrent managed access, preemption
    Int(&[(91, 1), (95, 1)]),                                 // canUseHostPointerForRegisteredMem, cooperativeLaunch
    Removed((96, 0)),                                         // cooperativeMultiDeviceLaunch
    Size(&[(97, MAX_SHARED_BYTES)]),
    Int(&[(100, 0), (101, 0)]),                               // host page tables, directManagedMemAccessFromHost
    Int(&[(106, BLOCKS_PER_MULTIPROCESSOR), (109, 128 << 20)]), // accessPolicyMaxWindowSize
    Size(&[(111, SHARED_RESERVED_PER_BLOCK)]),
    Int(&[(99, 1), (112, 0), (113, 1)]),                      // host registration, sparse arrays, read-only registration
    Int(&[(114, 0), (115, 1)]),                               // timeline semaphores, memoryPoolsSupported
    Int(&[(116, 0), (117, 0), (118, 0), (119, 0)]),           // RDMA, memoryPoolSupportedHandleTypes
    Int(&[(121, 0), (125, 0), (120, 0), (129, 0)]),           // deferred mapping, IPC events, clusters, unified pointers
    Added(&[(130, 0), (131, NONE), (133, 0), (134, 0)]),      // deviceNumaConfig, deviceNumaId, mpsEnabled, hostNumaId
    Added(&[(139, 0), (140, 0), (143, 0)]),                   // PCI device and subsystem, multi-node IPC
];

/// The attributes that are in no field say whether an optional feature is there. None is.
const ATTRIBUTES: std::ops::RangeInclusive<u32> = 1..=147;
const SYNC_DOMAIN_COUNT: u32 = 126;

impl Fields {
    fn attributes(&self) -> &[Attribute] {
        match self {
            Int(attributes) | Size(attributes) | Added(attributes) => attributes,
            Removed(attribute) => std::slice::from_ref(attribute),
        }
    }
}

fn value((attribute, value): Attribute, capability: u32) -> u32 {
    match attribute {
        MAJOR => capability / 10,
        MINOR => capability % 10,
        SYNC_DOMAIN_COUNT => 1,
        _ => value,
    }
}

pub fn attribute(attribute: u32, capability: u32) -> Option<u32> {
    let listed = FIELDS.iter().flat_map(Fields::attributes).find(|(number, _)| *number == attribute);
    ATTRIBUTES.contains(&attribute).then(|| value(listed.copied().unwrap_or((attribute, 0)), capability))
}

/// The bytes of a `cudaDeviceProp`.
pub fn structure(version: Version, capability: u32) -> Vec<u8> {
    let mut bytes = NAME.as_bytes().to_vec();
    bytes.resize(256, 0);
    bytes.extend(b"warpcheck device"); // uuid
    bytes.extend([0; 16]); // luid, its node mask and padding
    bytes.extend(MEMORY_BYTES.to_le_bytes());
    for fields in FIELDS {
        let width = match (fields, version) {
            (Removed(_), Version::Cuda13) | (Added(_), Version::Cuda12) => continue,
            (Size(_), _) => size_of::<usize>(),
            _ => size_of::<u32>(),
        };
        bytes.resize(bytes.len().next_multiple_of(width), 0);
        for &attribute in fields.attributes() {
            bytes.extend(&u64::from(value(attribute, capability)).to_le_bytes()[..width]);
        }
    }
    bytes.resize(if version == Version::Cuda12 { 1032 } else { 1008 }, 0);
    bytes
}
