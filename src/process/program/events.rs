//! Receives the events of every process under test, over one connection each.

use std::io::{self, BufReader, ErrorKind};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};

use report::{Event, NoVerdict, Transcript};

use crate::error::{Context, Result};
use crate::process::interrupt::join;
use crate::process::program::Announcer;

/// A socket to which the processes under test report.
pub struct Listener {
    path: PathBuf,
    socket: UnixListener,
    acceptor: JoinHandle<io::Result<Vec<Connection>>>,
}

struct Connection {
    /// Weak, so that the descriptor is freed when its process ends: a test suite may start thousands.
    stream: Weak<UnixStream>,
    reader: JoinHandle<Transcript>,
}

impl Listener {
    pub fn bind(path: &Path, announce: Announcer) -> io::Result<Listener> {
        let socket = UnixListener::bind(path)?;
        let accepting = socket.try_clone()?;
        Ok(Listener {
            path: path.to_owned(),
            socket,
            acceptor: thread::spawn(move || accept_all(&accepting, &announce)),
        })
    }

    /// Takes all that has been sent until now, in the order that the processes connected. It does not wait for one
    /// that could not be stopped.
    pub fn finish(self) -> Result<Vec<Transcript>> {
        let lost = || "lost contact with the program".to_owned();
        // The acceptor now stops once nobody is queueing, and a connection of our own wakes it to find that out.
        self.socket.set_nonblocking(true).and_then(|()| UnixStream::connect(&self.path)).context(lost)?;
        let drain = |Connection { stream, reader }| {
            if let Some(stream) = stream.upgrade() {
                stream.shutdown(Shutdown::Read).context(lost)?;
            }
            join(reader)
        };
        join(self.acceptor)?.context(lost)?.into_iter().map(drain).collect()
    }
}

fn accept_all(socket: &UnixListener, announce: &Announcer) -> io::Result<Vec<Connection>> {
    let mut connections = Vec::new();
    loop {
        let stream = match socket.accept() {
            Ok((stream, _)) => Arc::new(stream),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(connections),
            Err(error) => return Err(error),
        };
        let announce = announce.clone();
        connections.push(Connection {
            stream: Arc::downgrade(&stream),
            reader: thread::spawn(move || read(&stream, &announce)),
        });
    }
}

fn read(stream: &UnixStream, announce: &Announcer) -> Transcript {
    let mut transcript = Transcript::default();
    for event in serde_json::Deserializer::from_reader(BufReader::new(stream)).into_iter() {
        let garbled = |error| Event::NoVerdict(NoVerdict::new(format!("a process's report broke off: {error}")));
        let event = event.unwrap_or_else(garbled);
        announce(&event);
        transcript.record(event);
    }
    transcript
}
