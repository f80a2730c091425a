//! Sees the host's own loads and stores to the pages that work in flight uses.
//!
//! Such a page is protected. An access to it faults: `faults` logs it, opens the page for one instruction, and closes it
//! again. Nothing is judged here, and the program must not notice: `signals` keeps its own handlers working, and
//! `system_calls` opens the pages that it hands to the kernel.
#![allow(unsafe_code, reason = "signals and page protection")]

mod faults;
mod instruction;
mod next;
mod polling;
mod signals;
mod system_calls;
mod table;

use std::sync::Once;
use std::sync::atomic::Ordering;

use device::context::{Guard, HostAccess, Sighting};

use crate::call_sites::{self, Stack};
pub use system_calls::begin_to_track;
use table::{Entry, HAS_ENTRIES, IS_WORKING};

pub fn guard(guards: &[Guard]) {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        instruction::prepare();
        signals::install();
    });
    table::with(|table| table.replace(guards));
}

pub fn set_working(is_working: bool) {
    // Under the lock, so that no access is logged once this has returned.
    if is_working {
        table::with(|_| IS_WORKING.store(true, Ordering::SeqCst));
    } else {
        IS_WORKING.store(false, Ordering::SeqCst);
    }
}

pub fn take_sightings() -> Vec<Sighting> {
    if !HAS_ENTRIES.load(Ordering::SeqCst) {
        return Vec::new();
    }
    let sighting = |entry| match entry {
        Entry::Access { bytes, deed, trace, is_in_host_function } => {
            let origin = call_sites::origin_of(Stack { call: "", addresses: trace.addresses().to_vec() });
            Sighting::Access(HostAccess { bytes, deed, origin, is_in_host_function })
        }
        Entry::Gap => Sighting::Gap,
        Entry::TooMany => Sighting::TooMany,
    };
    table::with(|table| table.take_entries()).into_iter().map(sighting).collect()
}
