//! Leads the copies of CUDA that a program brings with it to this library.
//!
//! Preloading reaches only what is looked up by name in the whole process. It misses a runtime that is linked statically,
//! and a library that is opened by its path. So each object is looked at once it is loaded, before its constructors
//! register their device code. What cannot be led here ends the run when it reaches for the GPU (`unseen`).
#![allow(unsafe_code, non_snake_case, reason = "the program's code and the loader's tables")]

mod object;
mod redirect;
mod symbols;
pub mod unseen;

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use self::object::Object;
pub use self::object::holds;
pub use redirect::function_that_calls;
pub use symbols::Symbol;

/// The objects that have been looked at.
struct Seen {
    /// The loader's counts of loads and unloads at that time.
    counts: [u64; 2],
    /// By their addresses and paths, whether they were changed.
    objects: BTreeMap<(usize, PathBuf), bool>,
}

fn seen() -> MutexGuard<'static, Seen> {
    static SEEN: Mutex<Seen> = Mutex::new(Seen { counts: [0; 2], objects: BTreeMap::new() });
    SEEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A program that is built for gprof has the hook below itself.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = __gmon_start__;

/// The start-up code of every object calls this, if it exists, before the object's constructors. It is meant for gprof.
/// Unlike `LD_AUDIT`, it needs no second C library in each process.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    let new = new_objects();
    for object in &new {
        if redirect::redirect(object, &new) {
            seen().objects.insert((object.base, object.path.clone()), true);
        }
    }
}

fn new_objects() -> Vec<Object> {
    let counts = object::counts();
    let mut seen = seen();
    let before = std::mem::replace(&mut seen.counts, counts);
    if counts == before {
        return Vec::new();
    } else if counts[1] != before[1] {
        // One that we changed may have been loaded afresh, at the same address.
        seen.objects.retain(|_, is_changed| !*is_changed);
    }
    let mut all = object::all();
    all.retain(|object| !seen.objects.contains_key(&(object.base, object.path.clone())));
    seen.objects.extend(all.iter().map(|object| ((object.base, object.path.clone()), false)));
    all
}

fn is_redirected(object: &Object) -> bool {
    seen().objects.get(&(object.base, object.path.clone())) == Some(&true)
}

/// The sonames that the program and its libraries were linked against.
pub fn needed_libraries() -> Vec<String> {
    object::all().iter().flat_map(Object::needed).map(|soname| soname.to_string_lossy().into_owned()).collect()
}

pub fn file_holding(address: usize) -> Option<PathBuf> {
    object::containing(address).map(|object| object.path)
}

/// The address of a function that this library exports, whatever else has its name.
pub fn own_function(name: &CStr) -> Option<usize> {
    static LIBRARY: OnceLock<(Object, usize)> = OnceLock::new();
    // Not `get_or_init`: a thread that holds the loader's lock would wait for one that needs it.
    if LIBRARY.get().is_none() {
        let own = object::own()?;
        let path = std::ffi::CString::new(own.path.as_os_str().as_encoded_bytes()).ok()?;
        // SAFETY: the path is a C string, and nothing is loaded.
        _ = LIBRARY.set((own, unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) } as usize));
    }
    let (own, handle) = LIBRARY.get()?;
    // SAFETY: the handle is never closed.
    found(unsafe { libc::dlsym(*handle as *mut c_void, name.as_ptr()) }).filter(|address| own.contains(*address))
}

/// The result of a look-up. One that failed must not leave its error for the program.
pub fn found(address: *mut c_void) -> Option<usize> {
    if address.is_null() {
        // SAFETY: it only takes this thread's error.
        unsafe { libc::dlerror() };
    }
    (!address.is_null()).then_some(address as usize)
}
