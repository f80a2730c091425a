//! A CUDA device, with no C types.
//!
//! A [`Device`] has modules and memory, and does each thing at once. A [`Context`] adds all that CUDA's APIs keep on top
//! of that: streams, events, graphs, pools, and the rules for them. Findings go to a sink as they are made.

pub mod context;
mod error;
mod gate;
mod gpu;
mod launch;
mod listing;
mod memory;
mod module;

pub use context::Context;
use engine::Engine;
pub use engine::{
    Budget, Exploring, Filter, KernelNames, Record, Scheduling, Search, Settings, Sink, Token, answers_to,
};
pub use error::{Code, Error, Result, require};
pub use gpu::Gpu;
pub use ir::{Channel, NARROW_GLOBAL_WINDOW, Parameter, TexelFormat, Texture, Type, demangle};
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
    memory: Memory,
    /// `None` for one that has been unloaded.
    modules: Vec<Option<Module>>,
    engine: Engine,
}

impl Device {
    pub fn new(settings: Settings, sink: Sink) -> Device {
        let gpu = settings.gpu.map(Gpu::of);
        Device { gpu, memory: Memory::default(), modules: Vec::new(), engine: Engine::new(settings, sink) }
    }

    /// The GPU. If nothing has decided that yet, it becomes the one that code for `capability` is made for.
    fn gpu_for(&mut self, capability: u32) -> Gpu {
        *self.gpu.get_or_insert_with(|| Gpu::of(capability))
    }
}
