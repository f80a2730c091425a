//! The program's standard input, which later runs must get again.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::process::Stdio;
use std::thread::{self, JoinHandle};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};
use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, tee};
use tempfile::NamedTempFile;

/// A pipe of this size holds one piece at a time.
const PIECE_BYTES: usize = 4096;

/// What the first run was given to read.
pub enum Input {
    /// Later runs get nothing.
    Unkept,
    /// Our own input is a file, and was at this offset.
    File(u64),
    /// What the run took from a pipe, or why some of that is missing.
    Copy(io::Result<NamedTempFile>),
}

/// The first run's input, while that run lasts.
pub enum Keeper {
    Known(Input),
    Copying(JoinHandle<io::Result<NamedTempFile>>),
}

impl Keeper {
    /// Returns what the first run is to read, too.
    pub fn start() -> io::Result<(Keeper, Stdio)> {
        let mut ours = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let kind = ours.metadata()?.file_type();
        if kind.is_file() {
            return Ok((Keeper::Known(Input::File(ours.stream_position()?)), Stdio::inherit()));
        } else if !kind.is_fifo() {
            return Ok((Keeper::Known(Input::Unkept), Stdio::inherit()));
        }
        let (reader, writer) = io::pipe()?;
        fcntl_setpipe_size(&writer, PIECE_BYTES)?;
        Ok((Keeper::Copying(thread::spawn(move || relay(ours, writer))), reader.into()))
    }

    /// It must be called once the run's processes have ended.
    pub fn finish(self) -> Input {
        match self {
            Keeper::Known(input) => input,
            Keeper::Copying(thread) => thread.join().map_or(Input::Unkept, Input::Copy),
        }
    }
}

/// Each piece is only shown to the program, and taken from our input once it has been read. So what the program does
/// not want is left for whoever reads next, such as the `while read` loop around us.
fn relay(mut ours: File, theirs: PipeWriter) -> io::Result<NamedTempFile> {
    let is_closed = |fd: &PollFd| fd.revents().contains(PollFlags::ERR);
    let mut copy = NamedTempFile::new();
    loop {
        let mut ends = [PollFd::new(&ours, PollFlags::IN), PollFd::new(&theirs, PollFlags::empty())];
        retry_on_intr(|| poll(&mut ends, None))?;
        if is_closed(&ends[1]) {
            return copy;
        }
        let shown = match tee(&ours, &theirs, PIECE_BYTES, SpliceFlags::NONBLOCK) {
            Ok(0) | Err(rustix::io::Errno::PIPE) => return copy,
            Err(rustix::io::Errno::AGAIN) => continue,
            shown => shown?,
        };
        retry_on_intr(|| poll(&mut [PollFd::new(&theirs, PollFlags::OUT)], None))?;
        let mut piece = vec![0; shown - ioctl_fionread(&theirs)? as usize];
        ours.read_exact(&mut piece)?;
        // The first run gets it all, even with the disk full.
        copy = copy.and_then(|mut copy| copy.write_all(&piece).and(Ok(copy)));
    }
}

impl Input {
    pub fn again(&self) -> io::Result<Stdio> {
        match self {
            Input::Unkept => Ok(Stdio::null()),
            Input::File(offset) => open_at("/proc/self/fd/0".as_ref(), *offset).map(Stdio::from),
            Input::Copy(Ok(copy)) => copy.reopen().map(Stdio::from),
            Input::Copy(Err(error)) => Err(io::Error::other(error.to_string())),
        }
    }
}

pub fn open_at(path: &Path, offset: u64) -> io::Result<File> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(offset)).and(Ok(file))
}

/// Stands in for input that was not kept. Its offset shows afterwards whether the run wanted any.
pub fn bait() -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(b"\n").and_then(|()| file.rewind()).and(Ok(file))
}
