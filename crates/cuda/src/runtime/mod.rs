//! The functions of the runtime API, a file for each chapter of its reference.
//!
//! Exporting a symbol counts as unsafe code. Pointers arrive as `Ptr`, addresses that may be the device's as `u64`.
#![allow(unsafe_code, non_snake_case, clippy::too_many_arguments)]

/// Exports functions that return a `cudaError_t`, each under one or more names. Their bodies return a `Result`.
macro_rules! export {
    (@as $purpose:ident $($(#[doc = $doc:literal])* fn $($name:ident)|+ ($($parameters:tt)*) $body:block)*) => {
        $(export!(@each $purpose [$($name)+] ($($parameters)*) $body);)*
    };
    (@each $purpose:ident [$($name:ident)+] $parameters:tt $body:block) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name $parameters -> $crate::runtime::Status {
            let export = const { $crate::thread::Export::named(stringify!($name)) };
            $crate::runtime::call(export, $crate::runtime::Purpose::$purpose, || $body)
        }
    )+};
    ($($functions:tt)*) => {
        export!(@as Other $($functions)*);
    };
}

/// The same, for those that issue, free or capture. If one of them fails, work is left undone, and that is a finding.
macro_rules! export_work {
    ($($functions:tt)*) => {
        export!(@as Work $($functions)*);
    };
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

/// Whether a function is one of `export_work`'s.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Work,
    Other,
}

fn call(export: Export, purpose: Purpose, body: impl FnOnce() -> Result) -> Status {
    enter(export);
    match body() {
        Ok(()) => Status::SUCCESS,
        Err(Error::Refused(refusal)) => errors::answer(&refusal, purpose),
        Err(error) => channel::fail(error),
    }
}

fn require_device(ordinal: i32) -> Result {
    require(ordinal == 0, Code::InvalidDevice)
}

fn require_flags(flags: u32, known: u32) -> Result {
    require(flags & !known == 0, Code::InvalidValue)
}
