//! The connection to warpcheck, and the ways in which this library ends the process.
#![allow(unsafe_code)]

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use device::{Error, Settings};
use report::{EVENTS_VARIABLE, Event, NoVerdict, SETTINGS_VARIABLE};

use crate::backlog::Backlog;
use crate::call_sites;
use crate::python::{places, wording};

/// A process gets a backlog once it has sent so many events.
const EVENTS_BEFORE_BACKLOG: u64 = 256;

static CHANNEL: Mutex<Option<Channel>> = Mutex::new(None);

/// One process's way to warpcheck. A forked child needs its own.
struct Channel {
    process: u32,
    /// With the device and the inode behind its descriptor, since a program may close all of those, as daemons do.
    socket: Option<((libc::dev_t, libc::ino_t), UnixStream)>,
    events: u64,
    backlog: Option<Backlog>,
}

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
    with_channel(|channel| channel.socket().map(drop));
}

pub fn settings() -> Settings {
    let text = std::env::var(SETTINGS_VARIABLE).unwrap_or_default();
    serde_json::from_str(&text)
        .unwrap_or_else(|_| stop(NoVerdict::new(format!("the program has changed {SETTINGS_VARIABLE}"))))
}

pub fn send(event: Event) {
    let Some(event) = (if places::is_attached() { wording::reword(event) } else { Some(event) }) else { return };
    with_channel(|channel| channel.send(&event));
}

/// Sends an event that warpcheck answers. A process that has never connected has nothing to ask about.
pub fn ask(event: Event) -> String {
    if CHANNEL.lock().unwrap_or_else(PoisonError::into_inner).is_none() {
        return String::new();
    }
    send(event);
    let mut line = String::new();
    with_channel(|channel| channel.socket().map(|socket| _ = BufReader::new(socket).read_line(&mut line)));
    serde_json::from_str(&line).unwrap_or_default()
}

fn with_channel(work: impl FnOnce(&mut Channel) -> io::Result<()>) {
    let process = std::process::id();
    let mut channel = CHANNEL.lock().unwrap_or_else(PoisonError::into_inner);
    // The parent's descriptor may be one of the program's files by now, and so must not be closed.
    std::mem::forget(channel.take_if(|channel| channel.process != process));
    if let Err(error) = work(channel.get_or_insert(Channel { process, socket: None, events: 0, backlog: None })) {
        let _ = writeln!(io::stderr(), "error: this program's CUDA runtime cannot reach warpcheck: {error}");
        exit(NO_VERDICT);
    }
}

impl Channel {
    fn send(&mut self, event: &Event) -> io::Result<()> {
        let line = line_of(event);
        self.events += 1;
        if self.events == EVENTS_BEFORE_BACKLOG {
            self.open_backlog()?;
        }
        let mut bytes = Vec::new();
        if let Some(backlog) = &mut self.backlog {
            let may_wait = match event {
                Event::LaunchStarted { .. } | Event::UncheckedLaunchStarted { .. } => true,
                // An end must take the way that its start has taken.
                Event::LaunchEnded { .. } | Event::LibraryCalled | Event::CanShowSchedule { .. } => !backlog.is_empty(),
                _ => false,
            };
            if may_wait && backlog.push(&line) {
                return Ok(());
            }
            bytes = backlog.take();
        }
        bytes.extend(line);
        self.socket()?.write_all(&bytes)
    }

    /// A process that cannot make one only takes longer.
    fn open_backlog(&mut self) -> io::Result<()> {
        let name = format!("backlog-{}", self.process);
        self.backlog = Backlog::create(&socket_path()?.with_file_name(&name)).ok();
        if self.backlog.is_none() {
            return Ok(());
        }
        self.socket()?.write_all(&line_of(&Event::Backlog(name)))
    }

    fn socket(&mut self) -> io::Result<&UnixStream> {
        let socket = match self.socket.take() {
            Some((known, socket)) if known == identity(&socket) => socket,
            stale => {
                std::mem::forget(stale);
                let mut socket = UnixStream::connect(socket_path()?)?;
                socket.write_all(&crate::invocation::line())?;
                socket
            }
        };
        Ok(&self.socket.insert((identity(&socket), socket)).1)
    }
}

fn line_of(event: &Event) -> Vec<u8> {
    let mut line = serde_json::to_vec(event).expect("events are plain data");
    line.push(b'\n');
    line
}

fn socket_path() -> io::Result<PathBuf> {
    let unset = || io::Error::other(format!("{EVENTS_VARIABLE} is not set"));
    std::env::var_os(EVENTS_VARIABLE).map(PathBuf::from).ok_or_else(unset)
}

fn identity(socket: &UnixStream) -> (libc::dev_t, libc::ino_t) {
    // SAFETY: all zeros is a valid `stat`, which the call fills in if the descriptor is open.
    let stat = unsafe {
        let mut stat: libc::stat = std::mem::zeroed();
        libc::fstat(socket.as_raw_fd(), &mut stat);
        stat
    };
    (stat.st_dev, stat.st_ino)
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
