//! Receives the events of every process under test, over one connection each.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use report::{Event, Invocation, NoVerdict, Transcript};

use super::review::{Unreviewed, Wanted};
use crate::error::{Context, Result};
use crate::process::interrupt::join;
use crate::process::program::Announcer;

/// A socket to which the processes under test report.
pub struct Listener {
    path: PathBuf,
    socket: UnixListener,
    acceptor: JoinHandle<io::Result<Vec<Connection>>>,
}

/// All that one process has said.
pub struct Account {
    pub invocation: Option<Invocation>,
    pub transcript: Transcript,
    /// From its first CUDA call to its end.
    pub time: Duration,
    /// Whether it runs tests, and has asked after each what was found.
    pub is_reviewed: bool,
    backlog: Option<String>,
}

struct Connection {
    /// Weak, so that the descriptor is freed when its process ends: a test suite may start thousands.
    stream: Weak<UnixStream>,
    reader: JoinHandle<Account>,
}

impl Listener {
    pub fn bind(path: &Path, announce: Announcer, wanted: Wanted) -> io::Result<Listener> {
        // An earlier run has left its socket there.
        _ = std::fs::remove_file(path);
        let socket = UnixListener::bind(path)?;
        let accepting = socket.try_clone()?;
        Ok(Listener {
            path: path.to_owned(),
            socket,
            acceptor: thread::spawn(move || accept_all(&accepting, &announce, &wanted)),
        })
    }

    /// Takes all that has been sent until now, in the order that the processes connected. It does not wait for one
    /// that could not be stopped.
    pub fn finish(self) -> Result<Vec<Account>> {
        let lost = || "lost contact with the program".to_owned();
        // The acceptor now stops once nobody is queueing, and a connection of our own wakes it to find that out.
        self.socket.set_nonblocking(true).and_then(|()| UnixStream::connect(&self.path)).context(lost)?;
        let drain = |Connection { stream, reader }| {
            if let Some(stream) = stream.upgrade() {
                stream.shutdown(Shutdown::Read).context(lost)?;
            }
            let mut account = join(reader)?;
            // That of an isolated run has gone with its sandbox.
            if let Some(path) = account.backlog.take().map(|name| self.path.with_file_name(name))
                && let Ok(bytes) = std::fs::read(&path)
            {
                let length = memchr::memchr(0, &bytes).unwrap_or(bytes.len());
                events(&bytes[..length]).for_each(|event| account.transcript.record(event));
                _ = std::fs::remove_file(path);
            }
            Ok(account)
        };
        join(self.acceptor)?.context(lost)?.into_iter().map(drain).collect()
    }
}

fn accept_all(socket: &UnixListener, announce: &Announcer, wanted: &Wanted) -> io::Result<Vec<Connection>> {
    let mut connections = Vec::new();
    loop {
        let stream = match socket.accept() {
            Ok((stream, _)) => Arc::new(stream),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(connections),
            Err(error) => return Err(error),
        };
        let announce = announce.clone();
        let wanted = wanted.clone();
        connections.push(Connection {
            stream: Arc::downgrade(&stream),
            reader: thread::spawn(move || read(&stream, &announce, &wanted)),
        });
    }
}

fn read(mut stream: &UnixStream, announce: &Announcer, wanted: &Wanted) -> Account {
    let start = Instant::now();
    let mut reader = BufReader::new(stream);
    let mut first_line = Vec::new();
    let invocation = reader.read_until(b'\n', &mut first_line).ok().and(serde_json::from_slice(&first_line).ok());
    let mut transcript = Transcript::default();
    let mut unreviewed = Unreviewed::default();
    let mut is_reviewed = false;
    let mut backlog = None;
    for event in events(reader) {
        announce(&event);
        unreviewed.note(&event);
        if event == Event::Review {
            is_reviewed = true;
            // The process may have been killed meanwhile.
            _ = stream.write_all(format!("{}\n", serde_json::Value::from(unreviewed.review(wanted))).as_bytes());
        } else if let Event::Backlog(name) = &event {
            backlog = Some(name.clone());
        }
        transcript.record(event);
    }
    Account { invocation, transcript, time: start.elapsed(), is_reviewed, backlog }
}

fn events(mut lines: impl BufRead) -> impl Iterator<Item = Event> {
    let garbled = |error| Event::NoVerdict(NoVerdict::new(format!("a process's report broke off: {error}")));
    let mut line = Vec::new();
    std::iter::from_fn(move || {
        line.clear();
        lines.read_until(b'\n', &mut line).ok().filter(|length| *length > 0)?;
        Some(serde_json::from_slice(&line).unwrap_or_else(garbled))
    })
}
