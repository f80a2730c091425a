//! The program's standard streams, where they cannot simply be ours: its input is kept for later runs, and its output
//! is hidden or searched.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::process::Stdio;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};

use regex_lite::Regex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tempfile::NamedTempFile;

/// A longer line is searched in pieces.
const LINE_BYTES: u64 = 1 << 20;

/// What the first run was given to read.
pub enum Input {
    /// Later runs get nothing.
    Unkept,
    /// Our own input is a file, and was at this offset.
    File(u64),
    /// What came through a pipe, and why some of it is missing, if it is.
    Copy(NamedTempFile, Arc<OnceLock<io::Error>>),
}

impl Input {
    /// Returns what the first run is to read, too.
    pub fn keep() -> io::Result<(Input, Stdio)> {
        let mut ours = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let kind = ours.metadata()?.file_type();
        if kind.is_file() {
            return Ok((Input::File(ours.stream_position()?), Stdio::inherit()));
        } else if ours.is_terminal() || kind.is_char_device() {
            return Ok((Input::Unkept, Stdio::inherit()));
        }
        let copy = NamedTempFile::new()?;
        let (reader, mut writer) = io::pipe()?;
        let mut file = copy.reopen()?;
        let failure = Arc::new(OnceLock::new());
        let input = Input::Copy(copy, failure.clone());
        thread::spawn(move || -> io::Result<()> {
            let mut buffer = [0; 1 << 16];
            while let count @ 1.. = ours.read(&mut buffer)? {
                // The first run gets it all, even with the disk full.
                _ = file.write_all(&buffer[..count]).map_err(|error| failure.set(error));
                writer.write_all(&buffer[..count])?;
            }
            Ok(())
        });
        Ok((input, reader.into()))
    }

    pub fn again(&self) -> io::Result<Stdio> {
        match self {
            Input::Unkept => Ok(Stdio::null()),
            Input::File(offset) => {
                let mut file = File::open("/proc/self/fd/0")?;
                file.seek(SeekFrom::Start(*offset)).map(|_| file.into())
            }
            Input::Copy(copy, failure) => match failure.get() {
                Some(error) => Err(io::Error::other(error.to_string())),
                None => copy.reopen().map(Stdio::from),
            },
        }
    }
}

/// Passes `output` on, and gives the first line that `failure` matches.
pub fn search(
    output: impl Read + Send + 'static,
    mut shown: Box<dyn Write + Send>,
    failure: Regex,
) -> JoinHandle<Option<String>> {
    thread::spawn(move || {
        let mut output = BufReader::new(output);
        let mut line = Vec::new();
        let mut found = None;
        while output.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
            // As without us, a closed stream does not change the verdict.
            let _ = shown.write_all(&line).and_then(|()| shown.flush());
            let text = String::from_utf8_lossy(&line);
            found = found.or_else(|| failure.is_match(text.trim_end()).then(|| text.trim().to_owned()));
            line.clear();
        }
        found
    })
}

/// Whether our standard output or error is a pipe that nobody reads any more.
pub fn is_output_closed() -> bool {
    let stdout = io::stdout();
    let stderr = io::stderr();
    let mut streams = [PollFd::new(&stdout, PollFlags::empty()), PollFd::new(&stderr, PollFlags::empty())];
    poll(&mut streams, Some(&Timespec::default())).is_ok_and(|count| count > 0)
}
