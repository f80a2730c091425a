//! The state behind the API: one device, and what the program has registered and created on it.
//!
//! Work runs in the order of issue, and at once unless a gate holds it. That is one of the orders that streams allow.

mod capture;
mod graphs;
mod instances;
mod kernels;
mod launches;
mod memory;
mod modules;
mod streams;
mod textures;
mod transfers;
mod work;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use device::Device;
use report::Finding;
use rustc_hash::FxHashMap;

pub use capture::CaptureMode;
pub use graphs::Edge;
pub use kernels::{Configuration, Function};
pub use launches::KernelCall;
pub use memory::{MemoryKind, Pool};
pub use modules::Container;
pub use streams::{AttributeValue, StreamName};
pub use textures::{ChannelFormat, Resource, Sampling};
pub use transfers::{Direction, Extent, Fill, Pitched, Place, Transfer};
pub use work::{HostCall, Work, idle_runtime, issue, launch_graph, run_now};

use crate::channel;
use crate::status::{Result, Status};

/// What the program holds for a stream, event, graph, node, pool or module. No number is used twice, so a stale
/// handle is an error and never another object.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handle(pub u64);

impl Handle {
    pub const NULL: Handle = Handle(0);

    pub fn fresh() -> Handle {
        // Small numbers stand for the default streams and the default pool.
        static NEXT: AtomicU64 = AtomicU64::new(0x1000);
        Handle(NEXT.fetch_add(0x10, Ordering::Relaxed))
    }
}

/// Choices that a program can make and read back, but that change nothing here.
pub struct Settings {
    pub flags: u32,
    pub cache_preference: u32,
    /// By `cudaLimit`.
    pub limits: [u64; 7],
}

impl Default for Settings {
    fn default() -> Settings {
        Settings { flags: 0, cache_preference: 0, limits: [1024, 1 << 20, 8 << 20, 0, 2048, 64, 0] }
    }
}

pub struct Runtime {
    device: Device,
    modules: modules::Modules,
    memory: memory::Memory,
    streams: streams::Streams,
    captures: FxHashMap<Handle, capture::Capture>,
    graphs: graphs::Graphs,
    instances: FxHashMap<Handle, instances::Instance>,
    textures: FxHashMap<u64, (Resource, Sampling)>,
    /// Work behind a gate, which comes first.
    held: VecDeque<Work>,
    pub settings: Settings,
    /// A kernel has failed, and so does all later work.
    sticky_error: Option<Status>,
    rejected_launches: Vec<Finding>,
}

static RUNTIME: LazyLock<Mutex<Runtime>> = LazyLock::new(|| {
    Mutex::new(Runtime {
        device: Device::new(channel::settings(), Arc::new(channel::send)),
        modules: Default::default(),
        memory: Default::default(),
        streams: Default::default(),
        captures: Default::default(),
        graphs: Default::default(),
        instances: Default::default(),
        textures: Default::default(),
        held: VecDeque::new(),
        settings: Default::default(),
        sticky_error: None,
        rejected_launches: Vec::new(),
    })
});

/// The runtime, for a call that needs a working device.
pub fn runtime() -> Result<MutexGuard<'static, Runtime>> {
    let runtime = runtime_even_if_failed();
    runtime.sticky_error.map_or(Ok(runtime), Err)
}

pub fn runtime_even_if_failed() -> MutexGuard<'static, Runtime> {
    RUNTIME.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Runtime {
    pub fn reset(&mut self) {
        self.free_everything();
        self.reload_modules();
        self.streams = Default::default();
        self.captures.clear();
        self.instances.clear();
        self.textures.clear();
        self.settings = Default::default();
        // After a failed kernel, CUDA needs a new process.
        self.sticky_error = self.sticky_error.and(Some(Status::DEVICES_UNAVAILABLE));
    }
}

/// What the program is told of a device's error, unless that error ends the process.
fn status_of(error: device::Error) -> Status {
    match error {
        device::Error::InvalidAddress => Status::INVALID_VALUE,
        device::Error::OutOfMemory => Status::MEMORY_ALLOCATION,
        device::Error::InvalidConfiguration(_) => Status::INVALID_CONFIGURATION,
        device::Error::Assertion => Status::ASSERT,
        device::Error::Trap => Status::LAUNCH_FAILURE,
        device::Error::Fault => channel::halt(),
        device::Error::NoVerdict(gap) => channel::stop(gap),
    }
}
