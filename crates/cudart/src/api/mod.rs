//! The exported functions, a file for each chapter of the runtime's reference.
//!
//! Exporting a symbol counts as unsafe code. Pointers arrive as `Ptr`, addresses that may be the device's as `u64`.
#![allow(unsafe_code, non_snake_case, clippy::too_many_arguments)]

/// Exports functions that return a `cudaError_t`, each under one or more names. Their bodies return a `Result`.
macro_rules! export {
    ($($(#[doc = $doc:literal])* fn $($name:ident)|+ ($($parameters:tt)*) $body:block)*) => {
        $(export!(@each [$($name)+] ($($parameters)*) $body);)*
    };
    (@each [$($name:ident)+] $parameters:tt $body:block) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name $parameters -> $crate::status::Status {
            $crate::api::call(stringify!($name), || $body)
        }
    )+};
}

mod device;
mod errors;
mod graphs;
mod launch;
mod memory;
mod nodes;
mod pools;
mod refused;
mod registration;
mod streams;
mod textures;
mod transfers;

use std::sync::Once;

use crate::status::{Result, Status, require};
use crate::{channel, thread, version};

/// Every exported function starts here.
fn enter(name: &'static str) {
    static OPEN: Once = Once::new();
    OPEN.call_once(|| {
        channel::open();
        version::refuse_old_runtimes();
    });
    thread::CALL.set(name);
}

fn call(name: &'static str, body: impl FnOnce() -> Result) -> Status {
    enter(name);
    body().inspect_err(|&status| thread::LAST_ERROR.set(status)).err().unwrap_or(Status::SUCCESS)
}

fn require_device(ordinal: i32) -> Result {
    require(ordinal == 0, Status::INVALID_DEVICE)
}

fn require_flags(flags: u32, known: u32) -> Result {
    require(flags & !known == 0, Status::INVALID_VALUE)
}
