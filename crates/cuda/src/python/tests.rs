//! For the pytest plugin: each test answers for what is found while it runs, and none can end the others.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::sync::atomic::{AtomicBool, Ordering};

use device::Error;
use report::Event;

use crate::{channel, process};

static HAVE_BEGUN: AtomicBool = AtomicBool::new(false);

thread_local! {
    static REVIEW: RefCell<CString> = RefCell::default();
}

#[unsafe(no_mangle)]
extern "C" fn warpcheckBeginTests() {
    HAVE_BEGUN.store(true, Ordering::Relaxed);
}

/// The text lasts until the next call.
#[unsafe(no_mangle)]
extern "C" fn warpcheckReview() -> *const c_char {
    process::settle();
    let text = CString::new(channel::ask(Event::Review)).unwrap_or_default();
    REVIEW.with_borrow_mut(|review| {
        *review = text;
        review.as_ptr()
    })
}

/// Whether the process goes on after an error that would end any other. If so, the error has been reported.
pub fn outlives(error: &Error) -> bool {
    let have_begun = HAVE_BEGUN.load(Ordering::Relaxed);
    match error {
        Error::NoVerdict(gap) if have_begun => channel::send(Event::NoVerdict(gap.clone())),
        Error::Fault if have_begun => {}
        _ => return false,
    }
    channel::send(Event::Halted);
    true
}
