//! This process's one context, and what that needs of the process.
#![allow(unsafe_code)]

use std::fs;
use std::sync::{Arc, LazyLock};

use device::context::{Call, Host, OWN_THREAD_PREFIX, Origin, SharedContext, Threads};
use device::{Error, Result};

use crate::{call_sites, channel, thread};

static CONTEXT: LazyLock<Arc<SharedContext>> = LazyLock::new(|| {
    // SAFETY: it gets only the program's own pointers, for which the program has made that promise.
    unsafe { SharedContext::new(channel::settings(), Arc::new(channel::send), Arc::new(Process)) }
});

/// For a call that needs a working device.
pub fn context() -> Result<Call<'static>> {
    CONTEXT.enter(thread::caller())
}

pub fn context_even_if_failed() -> Call<'static> {
    CONTEXT.enter_even_if_failed(thread::caller())
}

struct Process;

impl Host for Process {
    fn origin(&self) -> Origin {
        call_sites::current()
    }

    fn flush_output(&self) {
        channel::flush_stdout();
    }

    fn threads(&self) -> Option<Threads> {
        let mut threads = Threads::default();
        for entry in fs::read_dir("/proc/self/task").ok()?.flatten() {
            // A thread may have ended since the folder was read.
            let Ok(status) = fs::read(entry.path().join("stat")) else { continue };
            let status = String::from_utf8_lossy(&status);
            let (name, fields) = status.split_once('(')?.1.rsplit_once(") ")?;
            if !name.starts_with(OWN_THREAD_PREFIX) {
                threads.count += 1;
                threads.awake += usize::from(!fields.starts_with('S'));
            }
        }
        Some(threads)
    }

    fn stop(&self, error: Error) -> ! {
        channel::fail(error)
    }
}
