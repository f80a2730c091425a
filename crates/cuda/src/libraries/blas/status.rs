//! `cublasStatus_t`, and versions. cuBLASLt shares both.

use std::ffi::{CStr, c_char};

use device::Code;

use crate::foreign::Ptr;
use crate::libraries::{Api, property};
use crate::loader;

/// What stands for `CUBLAS_STATUS_MAPPING_ERROR` here.
pub const BAD_COPY: Code = Code::InvalidPitch;

const STATUSES: [(u32, &CStr, &CStr); 10] = [
    (0, c"CUBLAS_STATUS_SUCCESS", c"success"),
    (1, c"CUBLAS_STATUS_NOT_INITIALIZED", c"the handle is not initialized"),
    (3, c"CUBLAS_STATUS_ALLOC_FAILED", c"out of memory"),
    (7, c"CUBLAS_STATUS_INVALID_VALUE", c"an argument is invalid"),
    (8, c"CUBLAS_STATUS_ARCH_MISMATCH", c"the device lacks a feature"),
    (11, c"CUBLAS_STATUS_MAPPING_ERROR", c"device memory cannot be reached"),
    (13, c"CUBLAS_STATUS_EXECUTION_FAILED", c"the work could not be done"),
    (14, c"CUBLAS_STATUS_INTERNAL_ERROR", c"internal error"),
    (15, c"CUBLAS_STATUS_NOT_SUPPORTED", c"not supported"),
    (16, c"CUBLAS_STATUS_LICENSE_ERROR", c"no license"),
];

pub(in crate::libraries) const API: Api = Api {
    status: |code| {
        let number = match code {
            Code::InvalidHandle => 1,
            Code::OutOfMemory => 3,
            Code::InvalidValue => 7,
            BAD_COPY => 11,
            Code::NotSupported => 15,
            _ => 13,
        };
        (number, words(number).0.to_str().unwrap_or_default())
    },
};

fn words(status: u32) -> (&'static CStr, &'static CStr) {
    let known = STATUSES.iter().find(|(number, ..)| *number == status);
    known.map_or((c"<unknown>", c"<unknown>"), |&(_, name, text)| (name, text))
}

/// The last release of each major version whose interface we have.
fn version() -> [i32; 3] {
    let is_13 = |soname: &String| soname.starts_with("libcublas") && soname.ends_with(".so.13");
    if loader::needed_libraries().iter().any(is_13) { [13, 0, 0] } else { [12, 9, 1] }
}

#[unsafe(export_name = "cublasLtGetVersion")]
extern "C" fn version_number() -> usize {
    version().into_iter().fold(0, |number, part| 100 * number + part as usize)
}

/// Exports one function under the names of both libraries.
macro_rules! in_both {
    ($(fn $name:ident | $twin:ident $parameters:tt -> $result:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name $parameters -> $result $body

        #[unsafe(no_mangle)]
        extern "C" fn $twin $parameters -> $result $body
    )*};
}

in_both! {
    fn cublasGetStatusName | cublasLtGetStatusName(status: u32) -> *const c_char {
        words(status).0.as_ptr()
    }

    fn cublasGetStatusString | cublasLtGetStatusString(status: u32) -> *const c_char {
        words(status).1.as_ptr()
    }

    fn cublasGetCudartVersion | cublasLtGetCudartVersion() -> usize {
        let [major, minor, _] = version();
        (1000 * major + 10 * minor) as usize
    }
}

functions! {
    fn cublasGetVersion_v2(_handle: u64, number: Ptr<i32>) {
        number.set(version_number() as i32)
    }

    fn cublasGetVersion(number: Ptr<i32>) {
        number.set(version_number() as i32)
    }

    fn cublasGetProperty | cublasLtGetProperty(kind: u32, value: Ptr<i32>) {
        value.set(property(kind, version())?)
    }
}
