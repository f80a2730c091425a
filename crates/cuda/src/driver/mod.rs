//! The functions of the driver API, a file for each chapter of its reference.
//!
//! Those that differ from the runtime's only by name, such as most for streams, events, graphs and pools, are exported beside
//! those in `runtime`.
#![allow(unsafe_code, non_snake_case, clippy::too_many_arguments)]

mod contexts;
mod devices;
mod entry_points;
pub mod errors;
mod launch;
pub mod linker;
mod memory;
mod modules;
mod refused;
mod tensor_maps;
mod transfers;
mod virtual_memory;

use std::sync::atomic::{AtomicBool, Ordering};

use device::{Code, Result, require};

use crate::process::context_even_if_failed;
use crate::thread::{self, Export};
pub use launch::with_arguments;
pub use transfers::BoxCopy;

/// The release whose interface we have.
pub const VERSION: i32 = 13000;

static IS_INITIALIZED: AtomicBool = AtomicBool::new(false);

/// Fails if the program calls the driver before `cuInit`, or creates something with no context to hold it.
pub fn admit(export: Export) -> Result {
    if !export.is_drivers() || export.symbol == "cuInit" {
        // The runtime initializes the driver when the program first calls it, which registration does not count as.
        if !export.symbol.starts_with("__") {
            IS_INITIALIZED.store(true, Ordering::Relaxed);
        }
        return Ok(());
    }
    match export.name() {
        "cuDriverGetVersion" | "cuGetErrorName" | "cuGetErrorString" | "cuGetProcAddress" | "cuGetExportTable" => {
            Ok(())
        }
        _ if !IS_INITIALIZED.load(Ordering::Relaxed) => Err(Code::NotInitialized.into()),
        "cuMemAlloc"
        | "cuMemAllocPitch"
        | "cuMemAllocManaged"
        | "cuMemAllocHost"
        | "cuMemHostAlloc"
        | "cuMemGetInfo"
        | "cuModuleLoad"
        | "cuModuleLoadData"
        | "cuModuleLoadDataEx"
        | "cuModuleLoadFatBinary"
        | "cuStreamCreate"
        | "cuStreamCreateWithPriority"
        | "cuEventCreate" => require_context(),
        _ if export.symbol == "cuCtxSynchronize" => require_context(),
        _ => Ok(()),
    }
}

fn require_context() -> Result {
    context_even_if_failed().flags_of_context(thread::current_context()).map(drop)
}

export! {
    fn cuInit(flags: u32) {
        require(flags == 0, Code::InvalidValue)
    }
}
