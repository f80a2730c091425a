//! Waiting for child processes, and seeing that none outlives us.
//!
//! They stay in our process group, so that they keep the terminal. We adopt the orphans among them, so even a daemon
//! remains our descendant, and is found by that.

mod descendants;
mod guardian;
pub mod interrupt;
pub mod isolation;
pub mod program;

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal, WaitOptions};

use crate::error::{Context, Result};
pub use descendants::signal_all;
pub use guardian::{guarded, is_ignored};

/// What a process gets to end by itself, before each harsher step.
pub const GRACE: Duration = Duration::from_secs(1);

/// For a tool, of which several may run at once.
pub fn wait(mut child: Child) -> Result<ExitStatus> {
    let status = child.wait();
    interrupt::check().and(status.context(cannot_wait))
}

/// For the program under test, which runs alone. All its processes are killed once `patience` is over.
pub fn wait_for_program(child: &Child, patience: Option<Duration>) -> Result<ExitStatus> {
    let (is_running, end) = mpsc::channel::<()>();
    let timer = patience.map(|patience| {
        thread::spawn(move || {
            (end.recv_timeout(patience) == Err(RecvTimeoutError::Timeout)).then(|| signal_all(Signal::KILL))
        })
    });
    // Orphans are reaped as they end, since the program may be watching for them to go.
    let status = loop {
        match process::wait(WaitOptions::empty()).context(cannot_wait)? {
            Some((pid, status)) if pid == Pid::from_child(child) => break ExitStatus::from_raw(status.as_raw()),
            _ => {}
        }
    };
    drop(is_running);
    timer.map(interrupt::join).transpose()?;
    interrupt::check().and(Ok(status))
}

/// Ends all our descendants, and says whether any had to be stopped.
pub fn end_all() -> bool {
    if all_end_within(GRACE) {
        return false;
    }
    signal_all(Signal::TERM);
    // Some may fork while we look. One that has become another user's cannot be killed, so the attempts are counted.
    for patience in [GRACE].into_iter().chain([GRACE / 20; 20]) {
        if all_end_within(patience) {
            break;
        }
        signal_all(Signal::KILL);
    }
    true
}

fn all_end_within(patience: Duration) -> bool {
    let start = Instant::now();
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Err(_) => return true,
            _ if start.elapsed() > patience => return false,
            Ok(Some(_)) => {}
            Ok(None) => thread::sleep(Duration::from_millis(2)),
        }
    }
}

fn cannot_wait() -> String {
    "cannot wait for a child process".into()
}
