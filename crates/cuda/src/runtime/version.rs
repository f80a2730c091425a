//! Which runtime a call was built for. A few names mean different things in 12 and 13, and one process may use both.
//!
//! `version.c` lists those names. Their calls come through the alias for the caller's runtime, which tells us.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_char};

use crate::foreign::Ptr;
use crate::thread::Export;
use crate::{channel, loader};

thread_local! {
    static LATEST: Cell<Version> = const { Cell::new(Version::Cuda12) };
}

/// A major version of the runtime.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    Cuda12,
    Cuda13,
}

impl Version {
    /// The driver gives each new form of a call a suffix for good, as CUDA 12's runtime does.
    pub fn of_call() -> Version {
        if Export::current().is_drivers() { Version::Cuda12 } else { LATEST.get() }
    }

    /// As `cudaRuntimeGetVersion` gives it: the last release of each whose interface we have.
    pub fn number(self) -> i32 {
        match self {
            Version::Cuda12 => 12090,
            Version::Cuda13 => 13000,
        }
    }

    pub fn soname(self) -> &'static CStr {
        match self {
            Version::Cuda12 => c"libcudart.so.12",
            Version::Cuda13 => c"libcudart.so.13",
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn warpcheckCalledThrough(major: i32) {
    LATEST.set(if major == 12 { Version::Cuda12 } else { Version::Cuda13 });
}

#[unsafe(no_mangle)]
extern "C" fn warpcheckOwnFunction(name: Ptr<c_char>) -> usize {
    name.c_text().ok().and_then(loader::own_function).expect("the aliases name only functions that we have")
}

/// Older runtimes have the same names for other structures.
pub fn refuse_old_runtimes() {
    let is_old = |soname: &String| {
        let major = soname.strip_prefix("libcudart.so.").and_then(|version| version.split('.').next()?.parse().ok());
        major.is_some_and(|major: u32| major < 12)
    };
    if let Some(soname) = loader::needed_libraries().into_iter().find(is_old) {
        channel::refuse(
            format!("the program uses `{soname}`, a runtime older than CUDA 12"),
            "clean its build, and run that again as `warpcheck build -- COMMAND`",
        );
    }
}
