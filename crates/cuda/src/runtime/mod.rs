//! The functions of the runtime API, a file for each chapter of its reference.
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
        extern "C" fn $name $parameters -> $crate::runtime::Status {
            $crate::runtime::call(const { $crate::thread::Export::named(stringify!($name)) }, || $body)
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
mod registry;
mod status;
mod streams;
mod textures;
mod transfers;
mod version;

use std::sync::Once;

use ::device::{Code, Error, Result, require};

use crate::channel;
use crate::thread::Export;
use errors::LAST_ERROR;
use status::Status;

/// Every exported function starts here.
fn enter(export: Export) {
    static OPEN: Once = Once::new();
    export.enter();
    OPEN.call_once(|| {
        channel::open();
        version::refuse_old_runtimes();
    });
}

fn call(export: Export, body: impl FnOnce() -> Result) -> Status {
    enter(export);
    body().err().map_or(Status::SUCCESS, answer)
}

/// What the program is told of an error, unless that ends the process.
fn answer(error: Error) -> Status {
    match error {
        Error::Refused { code: Code::NotReady, .. } => Code::NotReady.into(),
        Error::Refused { code, .. } => {
            LAST_ERROR.set(code.into());
            code.into()
        }
        error => channel::fail(error),
    }
}

fn require_device(ordinal: i32) -> Result {
    require(ordinal == 0, Code::InvalidDevice)
}

fn require_flags(flags: u32, known: u32) -> Result {
    require(flags & !known == 0, Code::InvalidValue)
}
