//! A safe CUDA device: modules, allocations and launches.
//!
//! Work is done at once, in the order it is asked for. Findings go to a sink as they are made.

mod gate;
mod gpu;
mod launch;
mod listing;
mod memory;
mod module;

use engine::Engine;
pub use engine::{
    Budget, Exploring, Filter, KernelNames, Record, Scheduling, Search, Settings, Sink, Token, answers_to,
};
pub use gpu::Gpu;
pub use ir::{Channel, NARROW_GLOBAL_WINDOW, Parameter, TexelFormat, Texture, Type, demangle};
pub use launch::{Launch, MAX_BLOCK, MAX_GRID, MAX_SHARED_BYTES, MAX_THREADS_PER_BLOCK};
pub use listing::{Listing, Surroundings};
use machine::Memory;
pub use machine::{Allocation, Model, is_device_address};
use module::Module;
pub use module::{Attributes, Kernel, ModuleId, Source, Variable};
use report::NoVerdict;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the address is not inside an allocation")]
    InvalidAddress,
    #[error("there is not enough memory")]
    OutOfMemory,
    #[error("{0}")]
    InvalidConfiguration(String),
    /// A kernel's `assert` failed. The finding has been sent, as for the next two.
    #[error("an assertion failed")]
    Assertion,
    #[error("the kernel aborted")]
    Trap,
    /// The model cannot go on.
    #[error("the kernel has a fault that stops it")]
    Fault,
    /// Not yet sent.
    #[error("{}", .0.message)]
    NoVerdict(NoVerdict),
}

pub struct Device {
    memory: Memory,
    modules: Vec<Module>,
    engine: Engine,
}

impl Device {
    pub fn new(settings: Settings, sink: Sink) -> Device {
        Device { memory: Memory::default(), modules: Vec::new(), engine: Engine::new(settings, sink) }
    }
}
