//! A write buffer that outlives the process. A tiny launch costs less than the system calls that would report it, so its
//! events wait in a mapped file. warpcheck reads what is left there in the end, however the process has ended.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use memmap2::MmapMut;

const BYTES: usize = 64 << 10;

/// Lines that have yet to be sent, and zeros after them.
pub struct Backlog {
    file: MmapMut,
    length: usize,
}

impl Backlog {
    pub fn create(path: &Path) -> io::Result<Backlog> {
        let mut file = File::create_new(path)?;
        // A hole could not be filled on a full disk, which would be a SIGBUS.
        file.write_all(&vec![0; BYTES])?;
        // SAFETY: the file is new, and nobody else writes to it.
        let file = unsafe { MmapMut::map_mut(&file)? };
        Ok(Backlog { file, length: 0 })
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Says whether there was room.
    pub fn push(&mut self, line: &[u8]) -> bool {
        let Some(room) = self.file.get_mut(self.length..self.length + line.len()) else { return false };
        room.copy_from_slice(line);
        self.length += line.len();
        true
    }

    pub fn take(&mut self) -> Vec<u8> {
        let used = &mut self.file[..std::mem::take(&mut self.length)];
        let lines = used.to_vec();
        used.fill(0);
        lines
    }
}
