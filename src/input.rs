//! Reads the files that a user names, none of which may be endless or fill the memory.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

/// For sources, PTX, listings and JSON.
pub const TEXT_BYTES: u64 = 1 << 30;
/// For executables and arrays.
pub const BINARY_BYTES: u64 = 4 << 30;
/// The length of what comes through a pipe is known only once it is in memory.
const PIPED_BYTES: u64 = 64 << 20;

/// Takes a regular file, or a pipe from a shell's `<(command)`.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    // Only a pipe with no name, which has no path to resolve to, is sure to have had a writer.
    let is_piped = path.metadata()?.file_type().is_fifo() && path.canonicalize().is_err();
    let (file, limit) = if is_piped { (File::open(path)?, PIPED_BYTES) } else { (open(path)?, limit) };
    let mut bytes = Vec::new();
    let length = file.metadata()?.len();
    vet_length(length, limit, "such a file")?;
    // Some files under `/proc` have a length of 0 and no end.
    let count = file.take(if is_piped { limit + 1 } else { length }).read_to_end(&mut bytes)?;
    vet_length(count as u64, limit, "a pipe").and(Ok(bytes))
}

pub fn vet_length(length: u64, limit: u64, what: &str) -> io::Result<()> {
    match length <= limit {
        true => Ok(()),
        false => Err(io::Error::other(format!("it is larger than the limit of {} MiB for {what}", limit >> 20))),
    }
}

/// Without a byte order mark. What is not UTF-8 stands only in comments and names.
pub fn read_text(path: &Path) -> io::Result<String> {
    let bytes = read(path, TEXT_BYTES)?;
    // PowerShell's `>` writes this.
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = bytes[..] {
        return Err(io::Error::other("it is saved as UTF-16, and must be UTF-8"));
    }
    Ok(String::from_utf8_lossy(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)).into_owned())
}

/// Takes only a regular file: opening a device or a named pipe may wait for ever.
pub fn open(path: &Path) -> io::Result<File> {
    match path.metadata()?.is_file() {
        true => File::open(path),
        false => Err(io::Error::other("it is not a regular file")),
    }
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}
