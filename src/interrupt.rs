//! Ctrl-C and SIGTERM end the work in hand but not warpcheck, which still has a report to give.

use std::process::{Child, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use report::Gap;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::{Handle, Signals};

use crate::error::{Context, Result};

/// Catches signals from when it is made, so it is made before the work starts.
pub struct Watch(Signals);

impl Watch {
    pub fn new() -> Result<Watch> {
        Signals::new([SIGINT, SIGTERM]).map(Watch).context(|| "cannot catch Ctrl-C".into())
    }

    /// Waits for `child`. It gets the first signal that we get, and is killed at the second.
    pub fn wait(self, child: Child) -> Result<ExitStatus> {
        self.wait_within(child, None)
    }

    /// The same, and it is killed once `patience` is over.
    pub fn wait_within(mut self, mut child: Child, patience: Option<Duration>) -> Result<ExitStatus> {
        let (pid, (is_running, end)) = (Pid::from_child(&child), mpsc::channel::<()>());
        if let Some(patience) = patience {
            thread::spawn(move || {
                (end.recv_timeout(patience) == Err(RecvTimeoutError::Timeout)).then(|| kill_process(pid, Signal::KILL))
            });
        }
        let waiter = self.start(move || (child.wait(), drop(is_running)).0);
        let mut interrupted = false;
        for number in self.0.forever() {
            let signal = Signal::from_named_raw(number).filter(|_| !interrupted).unwrap_or(Signal::KILL);
            // This fails only if the child has just ended, which is what we want of it.
            let _ = kill_process(pid, signal);
            interrupted = true;
        }
        let status = join(waiter)?.context(|| "cannot wait for a child process".into())?;
        // The child may have died of the terminal's signal before we came to read ours.
        if interrupted || self.0.pending().next().is_some() { Err(interruption()) } else { Ok(status) }
    }

    /// Does `work`. At a signal it is left running, to end with the process.
    pub fn attend<T: Send + 'static>(mut self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let worker = self.start(work);
        match self.0.forever().next() {
            Some(_) => Err(interruption()),
            None => join(worker)?,
        }
    }

    fn start<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        let end_of_watch = CloseOnDrop(self.0.handle());
        thread::spawn(move || {
            let _even_after_a_panic = end_of_watch;
            work()
        })
    }
}

struct CloseOnDrop(Handle);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// A panic has printed its own message by now.
pub fn join<T>(thread: JoinHandle<T>) -> Result<T> {
    thread.join().map_err(|_| Gap::new("warpcheck met a bug of its own").with_help("please report it"))
}

pub fn interruption() -> Gap {
    Gap::new("the run was interrupted")
}
