//! Error handling.

use std::cell::Cell;
use std::ffi::c_char;

use super::{Status, enter};
use crate::thread::Export;

thread_local! {
    pub static LAST_ERROR: Cell<Status> = const { Cell::new(Status::SUCCESS) };
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetLastError() -> Status {
    enter(Export::named("cudaGetLastError"));
    LAST_ERROR.replace(Status::SUCCESS)
}

#[unsafe(no_mangle)]
extern "C" fn cudaPeekAtLastError() -> Status {
    enter(Export::named("cudaPeekAtLastError"));
    LAST_ERROR.get()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorName(status: Status) -> *const c_char {
    status.name().as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorString(status: Status) -> *const c_char {
    status.text().as_ptr()
}
