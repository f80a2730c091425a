//! The Python lines that make the current call. The native stack has only the interpreter's.

use std::cell::Cell;
use std::ffi::c_char;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use device::context::{CallSite, Origin, is_in_host_function};
use report::Frame;
use rustc_hash::FxHashMap;

use crate::foreign::Ptr;
use crate::thread::Export;

/// It gives the user's frames as JSON, at an address that stands for them for good.
type Locator = extern "C" fn() -> Ptr<c_char>;

static LOCATOR: Mutex<Option<Locator>> = Mutex::new(None);
static IS_ATTACHED: AtomicBool = AtomicBool::new(false);
static ORIGINS: LazyLock<Mutex<FxHashMap<(&'static str, u64), Origin>>> = LazyLock::new(Mutex::default);

thread_local! {
    static PLACE: Cell<Option<Ptr<c_char>>> = const { Cell::new(None) };
}

struct Place {
    call: &'static str,
    frames: Vec<Frame>,
}

impl CallSite for Place {
    fn call(&self) -> &str {
        self.call
    }

    fn frames(&self) -> Vec<Frame> {
        self.frames.clone()
    }
}

/// Null says that the interpreter is ending.
#[unsafe(no_mangle)]
extern "C" fn warpcheckAttach(locator: Option<Locator>) {
    *LOCATOR.lock().unwrap_or_else(PoisonError::into_inner) = locator;
    IS_ATTACHED.store(true, Ordering::Relaxed);
}

/// Whether this is a Python process with a client of CUDA in it.
pub fn is_attached() -> bool {
    IS_ATTACHED.load(Ordering::Relaxed)
}

/// Asks Python where it is, which takes its lock. So this must come before any lock of ours, and is done only for calls
/// that issue work: clients make the others while they hold locks of their own.
pub fn note(export: Export) {
    if !is_attached() {
        return;
    }
    let issues_work = ["Launch", "Memcpy", "Memset", "cublas", "::"].iter().any(|part| export.symbol.contains(part));
    let locator = *LOCATOR.lock().unwrap_or_else(PoisonError::into_inner);
    PLACE.set(locator.filter(|_| issues_work && !is_in_host_function()).map(|locate| locate()));
}

pub fn origin() -> Origin {
    let call = Export::current().name();
    let place = PLACE.get();
    let describe = || {
        let frames = place.and_then(|json| serde_json::from_str(&json.text().ok()?).ok());
        Origin(Arc::new(Place { call, frames: frames.unwrap_or_default() }))
    };
    let mut origins = ORIGINS.lock().unwrap_or_else(PoisonError::into_inner);
    origins.entry((call, place.map_or(0, Ptr::address))).or_insert_with(describe).clone()
}
