//! The functions of the runtime API, a file for each chapter of its reference.
//!
//! A function that the driver API has too, under another name, is exported here under both.
//!
//! Exporting a symbol counts as unsafe code. Pointers arrive as `Ptr`, addresses that may be the device's as `u64`.
#![allow(unsafe_code, non_snake_case, clippy::too_many_arguments)]

pub mod device;
pub mod errors;
pub mod graphs;
pub mod launch;
pub mod memory;
mod nodes;
mod pools;
pub mod refused;
pub mod registration;
pub mod registry;
mod status;
mod streams;
mod textures;
pub mod transfers;
pub mod version;

use ::device::{Code, Result, require};

pub use crate::export::{Purpose, call, enter};
pub use status::Status;

pub fn require_device(ordinal: i32) -> Result {
    require(ordinal == 0, Code::InvalidDevice)
}

pub fn require_flags(flags: u32, known: u32) -> Result {
    require(flags & !known == 0, Code::InvalidValue)
}
