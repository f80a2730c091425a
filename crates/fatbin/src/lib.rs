//! Finds device code inside executables, libraries and objects.
//!
//! nvcc packs the device code of each source file into a *container* of *entries*, one for each architecture and
//! form of code. [`entries`] reads a container, and [`inspect`] says what the containers in an ELF file amount to.
//! [`containers`] walks a file of any size and kind without reading it into memory, and [`ptx_in`] takes the PTX out
//! of whatever a program hands to the driver.

mod binary;
mod choice;
mod container;
mod cubin;
mod error;
mod file;
mod image;

pub use binary::{Binary, Runtime, inspect, needed_libraries};
pub use choice::{choose_code, choose_ptx, device_runtime_kernels, nearest, ptx_kernels};
pub use container::{Entry, HEADER_BYTES, Kind, Variant, container_len, entries};
pub use cubin::Cubin;
pub use error::Error;
pub use file::{Container, Stored, containers};
pub use image::{Format, image_len, join_ptx, ptx_in};
