//! The connection to warpcheck, and the ways in which this library ends the process.
#![allow(unsafe_code)]

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, PoisonError};

use device::{Error, Settings};
use report::{EVENTS_VARIABLE, Event, NoVerdict, SETTINGS_VARIABLE};

use crate::call_sites;
use crate::python::{places, wording};

/// A process, and what a descriptor stands for in it. A forked child needs a connection of its own, and so does a
/// program that has closed all its descriptors, as daemons do.
type Identity = (u32, libc::dev_t, libc::ino_t);

static CONNECTION: Mutex<Option<(Identity, UnixStream)>> = Mutex::new(None);

const NO_VERDICT: i32 = 2;

/// Connects, and makes every panic in this library end the process as a gap, so that none unwinds into C.
pub fn open() {
    std::panic::set_hook(Box::new(|panic| {
        stop(NoVerdict {
            message: format!("warpcheck {}", panic.to_string().replace('\n', " ")),
            site: None,
            help: Some("this is a bug in warpcheck; please report it with the program that shows it".into()),
        })
    }));
    write(b"");
}

pub fn settings() -> Settings {
    let text = std::env::var(SETTINGS_VARIABLE).unwrap_or_default();
    serde_json::from_str(&text)
        .unwrap_or_else(|_| stop(NoVerdict::new(format!("the program has changed {SETTINGS_VARIABLE}"))))
}

pub fn send(event: Event) {
    let Some(event) = (if places::is_attached() { wording::reword(event) } else { Some(event) }) else { return };
    let mut line = serde_json::to_vec(&event).expect("events are plain data");
    line.push(b'\n');
    write(&line);
}

/// Sends an event that warpcheck answers. A process that has never connected has nothing to ask about.
pub fn ask(event: Event) -> String {
    let connection = || CONNECTION.lock().unwrap_or_else(PoisonError::into_inner);
    if connection().is_none() {
        return String::new();
    }
    send(event);
    let mut line = String::new();
    if let Some((_, stream)) = &*connection() {
        _ = BufReader::new(stream).read_line(&mut line);
    }
    serde_json::from_str(&line).unwrap_or_default()
}

fn write(bytes: &[u8]) {
    if let Err(error) = try_write(bytes) {
        let _ = writeln!(io::stderr(), "error: this program's CUDA runtime cannot reach warpcheck: {error}");
        exit(NO_VERDICT);
    }
}

fn try_write(bytes: &[u8]) -> io::Result<()> {
    let mut connection = CONNECTION.lock().unwrap_or_else(PoisonError::into_inner);
    let stream = match connection.take() {
        Some((known, stream)) if known == identity(&stream) => stream,
        stale => {
            // Its descriptor may be one of the program's files by now, and so must not be closed.
            std::mem::forget(stale);
            let unset = || io::Error::other(format!("{EVENTS_VARIABLE} is not set"));
            let mut stream = UnixStream::connect(std::env::var_os(EVENTS_VARIABLE).ok_or_else(unset)?)?;
            stream.write_all(&crate::invocation::line())?;
            stream
        }
    };
    connection.insert((identity(&stream), stream)).1.write_all(bytes)
}

fn identity(stream: &UnixStream) -> Identity {
    // SAFETY: all zeros is a valid `stat`, which the call fills in if the descriptor is open.
    let stat = unsafe {
        let mut stat: libc::stat = std::mem::zeroed();
        libc::fstat(stream.as_raw_fd(), &mut stat);
        stat
    };
    (std::process::id(), stat.st_dev, stat.st_ino)
}

/// Ends the process because the current call asks for something that we do not model.
pub fn refuse(message: String, help: &str) -> ! {
    stop(call_sites::current().blame(NoVerdict::new(message).with_help(help)))
}

/// Ends the process for an error that the program cannot be told.
pub fn fail(error: Error) -> ! {
    match error {
        Error::NoVerdict(gap) => stop(gap),
        Error::Refused(_) => stop(NoVerdict::new(format!("work that was issued cannot be done: {error}"))),
        Error::Assertion | Error::Trap | Error::Fault => halt(),
    }
}

fn stop(gap: NoVerdict) -> ! {
    send(Event::NoVerdict(gap));
    halt()
}

/// Ends the process once the reason has been sent.
fn halt() -> ! {
    send(Event::Halted);
    exit(NO_VERDICT)
}

/// Ends the process with success, so that whatever runs a suite of tests goes on to the next.
pub fn stop_early() -> ! {
    send(Event::StoppedEarly);
    exit(0)
}

/// Kernels print straight to the descriptor, so what the host has printed must go first.
pub fn flush_stdout() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the C library keeps `stdout` valid, even once it is closed.
    unsafe { libc::fflush(stdout) };
}

/// The program's exit handlers are skipped: they would call the runtime, whose lock may be held.
fn exit(status: i32) -> ! {
    // SAFETY: a null stream stands for all of them.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status)
    }
}
