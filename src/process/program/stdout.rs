//! Reads the program's output for its verdict, and passes it on unless the run is hidden.

use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, ErrorKind, IsTerminal, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::thread::{self, JoinHandle};

use regex_lite::Regex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};

use super::words::Words;
use crate::error::Result;
use crate::process::interrupt;

/// A longer line is read in pieces.
const LINE_BYTES: usize = 1 << 20;

/// The threads that read a run's standard output and error.
pub struct Readers {
    threads: Vec<JoinHandle<(Words, u64)>>,
    /// Closing it tells them not to wait for more.
    is_running: PipeWriter,
}

impl Readers {
    /// The program finds a terminal where we have one, and one stream for both where we have one.
    pub fn attach(command: &mut Command, is_hidden: bool, fail_regex: Option<&Regex>) -> io::Result<Readers> {
        let (end, is_running) = io::pipe()?;
        let mut threads = Vec::new();
        let mut read = |shown: File| {
            let shown = Some(shown).filter(|_| !is_hidden);
            let (ours, theirs) = channel(shown.as_ref())?;
            let end = end.try_clone()?;
            let words = Words::new(fail_regex.cloned());
            threads.push(thread::spawn(move || relay(ours.into(), shown, &end, words)));
            io::Result::Ok(theirs)
        };
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let identity = |file: &File| file.metadata().map(|it| (it.dev(), it.ino())).ok();
        let are_one = !is_hidden && identity(&stdout) == identity(&stderr);
        let stdout = read(stdout)?;
        let stderr = if are_one { stdout.try_clone()? } else { read(stderr)? };
        command.stdout(stdout).stderr(stderr);
        Ok(Readers { threads, is_running })
    }

    /// What the run said, and a digest of its standard output.
    pub fn finish(self) -> Result<(Words, u64)> {
        drop(self.is_running);
        let streams: Vec<(Words, u64)> = self.threads.into_iter().map(interrupt::await_end).collect::<Result<_>>()?;
        let both = streams.into_iter().reduce(|(words, digest), (more, _)| (words.join(more), digest));
        Ok(both.unwrap_or_default())
    }
}

/// Our end and the program's.
fn channel(shown: Option<&File>) -> io::Result<(OwnedFd, OwnedFd)> {
    match shown.filter(|file| file.is_terminal()).map(terminal_like) {
        Some(Ok(ends)) => Ok(ends),
        _ => io::pipe().map(|(reader, writer)| (reader.into(), writer.into())),
    }
}

fn terminal_like(real: &File) -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = pty::openpt(flags)?;
    pty::unlockpt(&ours)?;
    let theirs = pty::ioctl_tiocgptpeer(&ours, flags)?;
    // The real terminal does what is to be done to the bytes.
    let mut modes = termios::tcgetattr(&theirs)?;
    modes.make_raw();
    termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&theirs, termios::tcgetwinsize(real)?)?;
    Ok((ours, theirs))
}

fn relay(mut output: File, mut shown: Option<File>, end: &PipeReader, mut words: Words) -> (Words, u64) {
    let mut digest = DefaultHasher::new();
    let mut buffer = vec![0; 1 << 16];
    let mut line = Vec::new();
    while has_more(&output, end) {
        let Ok(count @ 1..) = output.read(&mut buffer) else { break };
        digest.write(&buffer[..count]);
        let is_read = shown.as_mut().is_none_or(|shown| pass_on(&buffer[..count], shown));
        for piece in buffer[..count].split_inclusive(|&byte| byte == b'\n') {
            line.extend(piece);
            if line.ends_with(b"\n") || line.len() >= LINE_BYTES {
                words.read(&String::from_utf8_lossy(&line));
                line.clear();
            }
        }
        // The program then learns of the closed pipe, as it would without us.
        if !is_read {
            break;
        }
    }
    words.read(&String::from_utf8_lossy(&line));
    (words, digest.finish())
}

/// Waits for output or for the end of the run. A process that could not be stopped may hold the stream open.
fn has_more(output: &File, end: &PipeReader) -> bool {
    let mut streams = [PollFd::new(output, PollFlags::IN), PollFd::new(end, PollFlags::IN)];
    retry_on_intr(|| poll(&mut streams, None)).is_ok() && !streams[0].revents().is_empty()
}

/// Says whether anybody still reads. Any other failure, such as a full disk, does not change the verdict.
fn pass_on(mut bytes: &[u8], shown: &mut File) -> bool {
    while !bytes.is_empty() {
        match shown.write(bytes).map_err(|error| error.kind()) {
            Ok(count) => bytes = &bytes[count..],
            Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                _ = poll(&mut [PollFd::new(shown, PollFlags::OUT)], None)
            }
            Err(kind) => return kind != ErrorKind::BrokenPipe,
        }
    }
    true
}

/// Whether our standard output or error is a pipe that nobody reads any more.
pub fn is_closed() -> bool {
    let stdout = io::stdout();
    let stderr = io::stderr();
    let mut streams = [PollFd::new(&stdout, PollFlags::empty()), PollFd::new(&stderr, PollFlags::empty())];
    poll(&mut streams, Some(&Timespec::default())).is_ok_and(|count| count > 0)
}
