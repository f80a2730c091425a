//! This process's one context, and what that needs of the process.
#![allow(unsafe_code)]

use std::fs;
use std::sync::{Arc, OnceLock};

use device::context::{
    Call, Guard, Handle, Host, OWN_THREAD_PREFIX, Origin, PRIMARY_CONTEXT, SharedContext, Sighting, Threads,
};
use device::{Error, Result};

use crate::thread::{self, Export};
use crate::{call_sites, channel, python, watch};

static CONTEXT: OnceLock<Arc<SharedContext>> = OnceLock::new();

/// It runs after the program's own destructors.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = finish;

/// For a call that needs a working device. The runtime takes the primary context unless another is current.
pub fn context() -> Result<Call<'static>> {
    if Export::current().is_drivers() || ![Handle::NULL, PRIMARY_CONTEXT].contains(&thread::current_context()) {
        return shared().enter(thread::caller());
    }
    thread::set_current_context(PRIMARY_CONTEXT);
    let mut call = shared().enter(thread::caller())?;
    call.use_primary_context_for_runtime();
    Ok(call)
}

pub fn context_even_if_failed() -> Call<'static> {
    shared().enter_even_if_failed(thread::caller())
}

fn shared() -> &'static Arc<SharedContext> {
    CONTEXT.get_or_init(|| {
        watch::begin_to_track();
        python::startup::require_adapters();
        // SAFETY: it gets only the program's own pointers, for which the program has made that promise.
        unsafe { SharedContext::new(channel::settings(), Arc::new(channel::send), Arc::new(Process)) }
    })
}

extern "C" fn finish() {
    if let Some(shared) = CONTEXT.get() {
        Export::named("exit").enter();
        shared.finish(thread::caller());
    }
}

/// Ends one test of many.
pub fn settle() {
    if let Some(shared) = CONTEXT.get() {
        shared.enter_even_if_failed(thread::caller()).settle();
    }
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

    fn guard(&self, guards: &[Guard]) {
        watch::guard(guards);
    }

    fn set_working(&self, is_working: bool) {
        watch::set_working(is_working);
    }

    fn take_sightings(&self) -> Vec<Sighting> {
        watch::take_sightings()
    }

    fn outlives(&self, error: &Error) -> bool {
        python::tests::outlives(error)
    }

    fn stop(&self, error: Error) -> ! {
        channel::fail(error)
    }

    fn stop_early(&self) -> ! {
        channel::stop_early()
    }
}
