//! All that has to do with the CUDA compiler.
//!
//! [`toolchain`] finds or installs it. [`compile`] runs it on the source files that a user names, and [`wrapper`]
//! stands in for it in a user's own build. Both read its flags with [`command_line`].

mod architecture;
pub mod command_line;
pub mod compile;
mod dialect;
mod flags;
mod options;
pub mod stubs;
pub mod toolchain;
pub mod wrapper;

pub use architecture::Architecture;
use dialect::{Dialect, HEADERS};
pub use options::Compiler;
