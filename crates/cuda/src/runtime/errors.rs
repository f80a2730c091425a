//! Error handling.

use std::cell::Cell;
use std::ffi::c_char;

use device::context::Misuse;
use device::{Code, Refusal};

use super::{Purpose, Status, enter};
use crate::process::context_even_if_failed;
use crate::thread::Export;

thread_local! {
    static LAST_ERROR: Cell<Status> = const { Cell::new(Status::SUCCESS) };
    /// The finding that it stands for, until the program fetches it.
    static UNFETCHED: Cell<Option<Misuse>> = const { Cell::new(None) };
}

/// What the program is told of a call that has failed.
pub fn answer(refusal: &Refusal, purpose: Purpose) -> Status {
    let code = refusal.code;
    let status = Status::from(code);
    if code == Code::NotReady {
        return status;
    }
    LAST_ERROR.set(status);
    if purpose.makes_finding_of(refusal) {
        let name = status.name().to_string_lossy();
        UNFETCHED.set(Some(context_even_if_failed().report_misuse(refusal, &name, UNFETCHED.get())));
    } else if code != Code::CaptureInvalidated {
        UNFETCHED.set(None);
    }
    status
}

fn fetch() -> Status {
    if let Some(misuse) = UNFETCHED.take() {
        context_even_if_failed().excuse_misuse(misuse);
    }
    LAST_ERROR.get()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetLastError() -> Status {
    enter(Export::named("cudaGetLastError"));
    let status = fetch();
    LAST_ERROR.set(Status::SUCCESS);
    status
}

#[unsafe(no_mangle)]
extern "C" fn cudaPeekAtLastError() -> Status {
    enter(Export::named("cudaPeekAtLastError"));
    fetch()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorName(status: Status) -> *const c_char {
    status.name().as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorString(status: Status) -> *const c_char {
    status.text().as_ptr()
}
