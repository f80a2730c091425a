//! Error handling.

use std::ffi::c_char;

use super::enter;
use crate::status::Status;
use crate::thread::LAST_ERROR;

#[unsafe(no_mangle)]
extern "C" fn cudaGetLastError() -> Status {
    enter("cudaGetLastError");
    LAST_ERROR.replace(Status::SUCCESS)
}

#[unsafe(no_mangle)]
extern "C" fn cudaPeekAtLastError() -> Status {
    enter("cudaPeekAtLastError");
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
