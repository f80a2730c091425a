//! A signal or `--timeout` ends the work in hand but not warpcheck, which still has a report to give.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use report::NoVerdict;
use rustix::process::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use crate::NO_VERDICT;
use crate::error::{Context, Result};
use crate::process::{self, GRACE};

const POLL: Duration = Duration::from_millis(25);
/// What work in this process gets to notice an interruption, and to remove its temporary files.
const TIME_TO_TIDY: Duration = Duration::from_millis(250);
/// After a signal, so long may pass without a report: standard error may be a pipe that nobody reads.
const TIME_TO_REPORT: Duration = Duration::from_secs(10);

/// The signal that has come, or 0.
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
/// When the time began, and how much there is.
static TIMEOUT: OnceLock<(Instant, Duration)> = OnceLock::new();

/// The signals that interrupt. Under `nohup` a hang-up is not one.
pub fn signals() -> impl Iterator<Item = i32> {
    [SIGINT, SIGTERM].into_iter().chain((!process::is_ignored(SIGHUP)).then_some(SIGHUP))
}

/// From now on an interruption is passed to all the processes that we have started, and later kills them.
pub fn watch() -> Result<()> {
    let catch = |signal| signal_hook::flag::register_usize(signal, SIGNAL.clone(), signal as usize).map(drop);
    // With SIGXFSZ caught, a write past `ulimit -f` fails as one to a full disk does.
    let caught = signals().try_for_each(catch).and_then(|()| signal_hook::flag::register(SIGXFSZ, Arc::default()));
    caught.context(|| "cannot catch Ctrl-C".into())?;
    thread::spawn(|| {
        while check().is_ok() {
            thread::sleep(POLL);
        }
        process::signal_all(signal().unwrap_or(Signal::TERM));
        thread::sleep(GRACE);
        let mut waited = Duration::ZERO;
        while waited < TIME_TO_REPORT {
            process::signal_all(Signal::KILL);
            thread::sleep(TIME_TO_TIDY);
            waited += TIME_TO_TIDY * signal().is_some().into();
        }
        signal_hook::low_level::exit(NO_VERDICT.into())
    });
    Ok(())
}

pub fn set_timeout(timeout: Option<Duration>) {
    if let Some(timeout) = timeout {
        TIMEOUT.get_or_init(|| (Instant::now(), timeout));
    }
}

fn signal() -> Option<Signal> {
    Signal::from_named_raw(SIGNAL.load(Ordering::SeqCst) as i32)
}

/// Fails, with the cause, once there has been an interruption.
pub fn check() -> Result<()> {
    match TIMEOUT.get() {
        _ if signal().is_some() => Err(NoVerdict::new("the run was interrupted")),
        Some((start, timeout)) if start.elapsed() >= *timeout => {
            Err(NoVerdict::new(format!("the run was stopped at its timeout of {timeout:?}"))
                .with_help("give a longer `--timeout`, or a smaller input"))
        }
        _ => Ok(()),
    }
}

/// Does `work`. At an interruption it is left running, to end with the process.
pub fn attend<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    check()?;
    await_end(thread::spawn(work))?
}

/// Waits for a thread that may be blocked for ever, but only a little once there has been an interruption.
pub fn await_end<T: Send + 'static>(thread: JoinHandle<T>) -> Result<T> {
    let (is_running, end) = mpsc::channel::<()>();
    let waiter = thread::spawn(move || (join(thread), drop(is_running)).0);
    while end.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
        check().inspect_err(|_| _ = end.recv_timeout(TIME_TO_TIDY))?;
    }
    join(waiter)?
}

/// A panic has printed its own message by now.
pub fn join<T>(thread: JoinHandle<T>) -> Result<T> {
    thread.join().map_err(|_| NoVerdict::new("warpcheck met a bug of its own").with_help("please report it"))
}
