//! A CUDA device, with no C types.
//!
//! A [`Device`] has modules and memory, and does each thing at once. A [`Context`] adds all that CUDA's APIs keep on top
//! of that: streams, events, graphs, pools, and the rules for them. Findings go to a sink as they are made.

mod cluster;
pub mod context;
mod error;
mod gpu;
mod launch;
mod listing;
mod memory;
mod module;
mod order;

use std::collections::BTreeMap;
use std::ops::Range;

pub use cluster::ClusterAttributes;
pub use context::Context;
use engine::Engine;
pub use engine::{
    Budget, Exploring, Filter, KernelNames, Record, Scheduling, Search, Settings, Sink, Token, answers_to,
};
pub use error::{Code, Error, Refusal, Result, require};
pub use gpu::Gpu;
pub use ir::{Channel, NARROW_GLOBAL_WINDOW, Parameter, TexelFormat, Texture, Type, demangle};
pub use ir::{MAX_TENSOR_RANK, TensorMap};
pub use launch::Launch;
pub use listing::{Listing, Surroundings};
use machine::Memory;
pub use machine::{Allocation, Model, is_device_address};
use module::Module;
pub use module::{Attributes, Kernel, ModuleId, Source, Variable};

/// One simulated GPU, which does what it is asked before it returns.
pub struct Device {
    /// Unknown until the settings or the program's code have decided it, and fixed from then on.
    gpu: Option<Gpu>,
    /// A `w1` token names a launch by its shape, so the program must see the GPU that it saw when the token was made.
    replays_w1: bool,
    memory: Memory,
    /// For each allocation that the host can see, by its address, the pages that hold nothing else.
    host_visible: BTreeMap<u64, Range<u64>>,
    /// `None` for one that has been unloaded.
    modules: Vec<Option<Module>>,
    /// For the kernels that are yet to be lowered, by their names: mangled, or without scope and template arguments.
    parameter_names: BTreeMap<String, Vec<String>>,
    engine: Engine,
}

impl Device {
    pub fn new(settings: Settings, sink: Sink) -> Device {
        let has_w1_token =
            settings.scheduling.token.as_ref().is_some_and(|token| token.launch.is_some() && token.is_w1());
        Device {
            gpu: settings.gpu.map(Gpu::of),
            replays_w1: has_w1_token && settings.gpu.is_none(),
            memory: Memory::default(),
            host_visible: BTreeMap::new(),
            modules: Vec::new(),
            parameter_names: BTreeMap::new(),
            engine: Engine::new(settings, sink),
        }
    }

    /// The GPU. If nothing has decided that yet, it becomes the one that code for `capability` is made for.
    fn gpu_for(&mut self, capability: u32) -> Gpu {
        *self.gpu.get_or_insert(if self.replays_w1 { Gpu::of_w1_tokens(capability) } else { Gpu::of(capability) })
    }
}
