//! No process can tidy up after SIGKILL, so warpcheck is two. The one that the user starts only guards the other, and
//! passes signals on to it. Whichever is killed, the other ends the processes that are left. If that is the worker, it
//! also gives its report, as after any interruption.
#![allow(unsafe_code, reason = "the C library's fork and sigaction")]

use std::io;

use report::NoVerdict;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions, WaitStatus};
use signal_hook::consts::SIGCHLD;
use signal_hook::iterator::Signals;
use signal_hook::low_level::signal_name;

use super::end_all;
use crate::NO_VERDICT;
use crate::error::{Context, Result};
use crate::process::interrupt;

/// Returns in both processes, with the exit status that `work` gave. It must be called before any thread is started.
pub fn guarded(work: impl FnOnce() -> Result<u8>) -> Result<u8> {
    let cannot_start = || "cannot start warpcheck's second process".to_owned();
    // A shell can leave us children of its own, as with `> >(tee log)`. Orphans could not be told from theirs.
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let guardian = process::getpid();
    let may_adopt = process::waitid(WaitId::All, options).is_err();
    if may_adopt {
        adopt_orphans();
    }
    // SAFETY: there is no other thread, so the child has all of our state, and no lock in it is held.
    let worker = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()).context(cannot_start),
        worker => Pid::from_raw(worker),
    };

    let Some(worker) = worker else {
        adopt_orphans();
        process::set_parent_process_death_signal(Some(Signal::TERM)).context(cannot_start)?;
        if process::getppid() != Some(guardian) {
            return Ok(NO_VERDICT);
        }
        return (interrupt::watch().and_then(|()| work()), end_all()).0;
    };
    let status = guard(worker).context(cannot_start)?;
    if may_adopt {
        end_all();
    }
    status.exit_status().map(|code| code as u8).ok_or_else(|| {
        let signal = status.terminating_signal().and_then(signal_name).unwrap_or("a signal");
        NoVerdict::new(format!("warpcheck was killed by {signal}, and wrote no report"))
            .with_help("if memory ran out, use a smaller input; if nobody killed it, please report this")
    })
}

fn guard(worker: Pid) -> io::Result<WaitStatus> {
    let mut signals = Signals::new(interrupt::signals().chain([SIGCHLD]))?;
    loop {
        if let Some((_, status)) = process::waitpid(Some(worker), WaitOptions::NOHANG)? {
            return Ok(status);
        }
        for signal in signals.wait().filter(|signal| *signal != SIGCHLD).filter_map(Signal::from_named_raw) {
            process::kill_process(worker, signal)?;
        }
    }
}

/// An emulator may refuse, and then only daemons escape us.
fn adopt_orphans() {
    _ = process::set_child_subreaper(Some(process::getpid()));
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
