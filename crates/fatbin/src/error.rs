//! Why device code cannot be read.

use std::io;

/// What is wrong with a file, or with the device code in it.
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

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::Elf(error.to_string())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error.to_string())
    }
}

pub(crate) fn damaged(cause: impl ToString) -> Error {
    Error::Damaged(cause.to_string())
}
