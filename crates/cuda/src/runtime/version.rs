//! Which runtime the program was built for. A few names mean different things in 12 and 13.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};

use crate::channel;
use crate::thread::Export;

/// A major version of the runtime.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    Cuda12,
    Cuda13,
}

impl Version {
    /// Not cached: the answer can change with each `dlopen`.
    pub fn of_program() -> Version {
        match (is_needed(c"libcudart.so.12"), is_needed(c"libcudart.so.13")) {
            (true, false) => Version::Cuda12,
            (false, true) => Version::Cuda13,
            _ => channel::refuse(
                format!("cannot tell whether `{}` is meant as in CUDA 12 or 13", Export::current().name()),
                "build the program and its libraries with one toolkit, and link them with `-cudart shared`",
            ),
        }
    }

    /// As `cudaRuntimeGetVersion` gives it: the last release of each whose interface we have.
    pub fn number(self) -> i32 {
        match self {
            Version::Cuda12 => 12090,
            Version::Cuda13 => 13000,
        }
    }
}

/// Older runtimes have the same names for other structures.
pub fn refuse_old_runtimes() {
    const OLD: [&CStr; 8] = [
        c"libcudart.so.11.0",
        c"libcudart.so.10.2",
        c"libcudart.so.10.1",
        c"libcudart.so.10.0",
        c"libcudart.so.9.2",
        c"libcudart.so.9.1",
        c"libcudart.so.9.0",
        c"libcudart.so.8.0",
    ];
    if let Some(soname) = OLD.into_iter().find(|soname| is_needed(soname)) {
        channel::refuse(
            format!("the program uses `{}`, a runtime older than CUDA 12", soname.to_string_lossy()),
            "clean its build, and run that again as `warpcheck build -- COMMAND`",
        );
    }
}

/// Whether the program or one of its libraries was linked against `soname`. Being loaded says nothing, since
/// warpcheck preloads a library under each name.
fn is_needed(soname: &CStr) -> bool {
    // SAFETY: `needs` gets what it expects, and stops the search by returning non-zero.
    unsafe { libc::dl_iterate_phdr(Some(needs), soname.as_ptr().cast_mut().cast()) != 0 }
}

unsafe extern "C" fn needs(object: *mut libc::dl_phdr_info, _: usize, soname: *mut c_void) -> c_int {
    const DT_NEEDED: u64 = 1;
    const DT_STRTAB: u64 = 5;
    // SAFETY: the loader describes an object that stays mapped during this call. Its dynamic section is pairs of a
    // tag and a value, up to a zero tag.
    unsafe {
        let base = (*object).dlpi_addr;
        let segments = std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
        let Some(dynamic) = segments.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC) else { return 0 };
        let first = base.wrapping_add(dynamic.p_vaddr) as *const [u64; 2];
        let entries = (0..).map(|index| *first.add(index)).take_while(|&[tag, _]| tag != 0);
        let values = |wanted| entries.clone().filter(move |&[tag, _]| tag == wanted).map(|[_, value]| value);
        let Some(strings) = values(DT_STRTAB).next() else { return 0 };
        // The loader relocates the section only if it is writable.
        let strings = if dynamic.p_flags & libc::PF_W == 0 { base.wrapping_add(strings) } else { strings };
        let soname = CStr::from_ptr(soname.cast());
        values(DT_NEEDED).any(|offset| CStr::from_ptr((strings + offset) as *const c_char) == soname).into()
    }
}
