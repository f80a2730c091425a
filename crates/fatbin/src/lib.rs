//! Finds device code inside executables, libraries and objects.
//!
//! nvcc packs the device code of each source file into a *container* of *entries*, one for each architecture and
//! form of code. [`entries`] reads a container, and [`inspect`] says what the containers in an ELF file amount to.
//! [`containers`] walks a file of any size and kind without reading it into memory.

mod binary;
mod choice;
mod container;
mod cubin;
mod file;

pub use binary::{Binary, Runtime, inspect, needed_libraries};
pub use choice::{choose_ptx, device_runtime_kernels, ptx_kernels};
pub use container::{Entry, HEADER_BYTES, Kind, Variant, container_len, entries};
pub use cubin::Cubin;
pub use file::{Container, Stored, containers};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("not an ELF file")]
    NotElf,
    #[error("the ELF file cannot be read: {0}")]
    Elf(String),
    #[error("{0}")]
    Io(String),
    #[error("it is not a Linux executable, library or object, nor a cubin or a fat binary")]
    Foreign,
    #[error("the archive cannot be read: {0}")]
    Archive(String),
    #[error("not a fat binary of a version we know")]
    NotContainer,
    #[error("the fat binary is damaged: {0}")]
    Damaged(String),
    #[error("the fat binary holds {bytes} bytes in one entry, past the limit of {limit}")]
    TooLarge { bytes: usize, limit: usize },
}
