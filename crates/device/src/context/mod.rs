//! All that a program creates on a device through CUDA's APIs, and the rules for it.
//!
//! A [`SharedContext`] is the one context of a process. Each call of an API enters it as a [`Call`], which is a
//! [`Context`] that can also wait. `work` says what a stream or a graph can hold, and `queue` runs it, a
//! `task` at a time. `checks` looks for the faults between launches.

mod capture;
mod checks;
mod computation;
mod driver_contexts;
mod events;
mod functions;
mod graphs;
mod host;
mod images;
mod instances;
mod limits;
mod memory;
mod modules;
mod pools;
mod queue;
mod shared;
mod streams;
mod task;
mod textures;
mod transfers;
mod virtual_memory;
mod work;

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use report::{Mode, NoVerdict};
use rustc_hash::FxHashMap;

pub use capture::{CaptureInfo, CaptureMode};
pub use checks::Misuse;
pub use computation::{Computation, Operands, Region};
pub use driver_contexts::PRIMARY_CONTEXT;
pub use engine::OWN_THREAD_PREFIX;
pub use functions::{Function, KernelCall};
pub use graphs::{Edge, Node};
pub use host::{CallSite, Caller, Deed, DefaultStream, Guard, Host, HostAccess, Origin, PAGE_BYTES, Sighting, Threads};
pub use images::Image;
pub use instances::{Instantiation, Mismatch};
pub use limits::{Limit, Preferences};
pub use memory::MemoryKind;
pub use pools::Pool;
pub use shared::{Call, SharedContext, is_in_host_function};
use streams::Track;
pub use streams::{AttributeValue, PRIORITIES, Stream, StreamName};
pub use textures::{MAX_TEXTURE_WIDTH, TEXTURE_ALIGNMENT};
pub use transfers::{Direction, Extent, Fill, MAX_PITCH, PITCH_ALIGNMENT, Place, Transfer};
pub use virtual_memory::{GRANULARITY, Protection};
pub use work::{HostCall, Work};

use crate::{Code, Device, Error, Model, Settings, Sink};

/// What the program holds for a stream, event, graph, node, pool, module or function. No number is used twice, so a
/// stale handle is an error and never another object.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handle(pub u64);

impl Handle {
    pub const NULL: Handle = Handle(0);

    pub fn fresh() -> Handle {
        // Small numbers stand for the default streams and the default pool.
        static NEXT: AtomicU64 = AtomicU64::new(0x1000);
        Handle(NEXT.fetch_add(0x10, Ordering::Relaxed))
    }
}

/// A device, and all that a program has created on it.
pub struct Context {
    device: Device,
    host: Arc<dyn Host>,
    mode: Mode,
    model: Model,
    /// Who makes the current call.
    caller: Caller,
    /// Where, once that has been asked.
    origin: OnceCell<Origin>,
    driver_contexts: driver_contexts::DriverContexts,
    modules: modules::Modules,
    memory: memory::Memory,
    virtual_memory: virtual_memory::VirtualMemory,
    pools: pools::Pools,
    streams: streams::Streams,
    events: FxHashMap<Handle, events::Event>,
    captures: FxHashMap<Handle, capture::Capture>,
    graphs: graphs::Graphs,
    instances: FxHashMap<Handle, instances::Instance>,
    queue: queue::Queue,
    limits: limits::Limits,
    pub preferences: Preferences,
    /// A kernel has failed, and so do all later calls.
    sticky_error: Option<Code>,
    /// How many more launches may start, if there is a limit.
    launches_left: Option<u64>,
    marks: computation::Marks,
    order: checks::Order,
    misuses: checks::Misuses,
    findings: checks::Findings,
}

impl Context {
    fn new(settings: Settings, sink: Sink, host: Arc<dyn Host>) -> Context {
        let findings = checks::Findings::new(sink);
        Context {
            mode: settings.mode,
            model: settings.scheduling.model,
            launches_left: settings.stop_after.map(u64::from),
            marks: Default::default(),
            order: checks::Order::new(&settings),
            device: Device::new(settings, findings.sink_for_kernels()),
            host,
            caller: Caller::default(),
            origin: OnceCell::new(),
            driver_contexts: Default::default(),
            modules: Default::default(),
            memory: Default::default(),
            virtual_memory: Default::default(),
            pools: Default::default(),
            streams: Default::default(),
            events: Default::default(),
            captures: Default::default(),
            graphs: Default::default(),
            instances: Default::default(),
            queue: Default::default(),
            limits: Default::default(),
            preferences: Default::default(),
            sticky_error: None,
            misuses: Default::default(),
            findings,
        }
    }

    fn origin(&self) -> Origin {
        self.origin.get_or_init(|| self.host.origin()).clone()
    }

    /// The current call asks for something that we do not model.
    fn unsupported(&self, message: String, help: &str) -> Error {
        self.origin().blame(NoVerdict::new(message).with_help(help)).into()
    }
}

impl Call<'_> {
    /// Ends one test of many: waits for all work, sends all that has been found, and lets a failed device work again.
    pub fn settle(&mut self) {
        self.wait_for_device();
        self.findings.flush();
        self.sticky_error = None;
    }

    /// Waits for all work, and then forgets all but the program's modules, whose variables start afresh.
    pub fn reset(&mut self) {
        self.wait_for_device();
        self.lift_guards();
        self.free_everything();
        self.unload_modules();
        self.pools = Default::default();
        self.streams = Default::default();
        self.events.clear();
        self.captures.clear();
        self.instances.clear();
        self.limits = Default::default();
        self.preferences = Default::default();
        // After a failed kernel, CUDA needs a new process.
        self.sticky_error = self.sticky_error.and(Some(Code::DeviceUnavailable));
    }
}
