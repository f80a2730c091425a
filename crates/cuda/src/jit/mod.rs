//! NVRTC and nvJitLink, which compile kernels while the program runs.
//!
//! The real libraries do the work. Wrappers around a few of their functions ask them for line tables, and give the program
//! PTX where it asks for a cubin: the driver takes either.
#![allow(unsafe_code, non_snake_case, reason = "calls into NVIDIA's libraries")]

mod nvjitlink;
mod nvrtc;

use std::ffi::{CStr, c_char};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use crate::foreign::Ptr;
use crate::loader::Symbol;

/// An `nvrtcResult` or an `nvJitLinkResult`.
type Status = u32;
const SUCCESS: Status = 0;

/// A process may load several versions of each. A handle tells which it belongs to, and the functions that create handles
/// have a wrapper for each place in this list.
static LIBRARIES: Mutex<Vec<Arc<Library>>> = Mutex::new(Vec::new());

/// The instances of a wrapper for each place in [`LIBRARIES`].
macro_rules! for_each_library {
    ($wrapper:ident) => {
        for_each_library!($wrapper: 0 1 2 3 4 5 6 7)
    };
    ($wrapper:ident: $($place:literal)*) => {
        [$($wrapper::<$place> as *const ()),*]
    };
}
use for_each_library;

/// One of the two.
#[derive(Clone, Copy)]
pub enum Compiler {
    Nvrtc,
    NvJitLink,
}

/// One loaded copy of either.
struct Library {
    path: PathBuf,
    /// By their names without a version.
    functions: FxHashMap<String, usize>,
}

impl Compiler {
    /// Python's wheels put a digest or a variant after the library's name.
    pub fn in_file(name: &str) -> Option<Compiler> {
        let is_named = |compiler: &Compiler| name.strip_prefix("lib").is_some_and(|it| it.starts_with(compiler.stem()));
        [Compiler::Nvrtc, Compiler::NvJitLink].into_iter().find(is_named).filter(|_| !name.contains("builtins"))
    }

    /// How the names of its functions start.
    pub fn stem(self) -> &'static str {
        match self {
            Compiler::Nvrtc => "nvrtc",
            Compiler::NvJitLink => "nvJitLink",
        }
    }

    /// Takes note of a copy that has been loaded. Returns those of its functions that have wrappers, with these.
    pub fn wrap<'a>(self, path: &Path, functions: &'a [Symbol]) -> Vec<(&'a Symbol, usize)> {
        let mut ordered = Vec::from_iter(functions);
        // The last of each name counts: the one without a version, or else the newest.
        ordered.sort_by_key(|function| (!function.name.starts_with("__"), &function.name));
        let originals = ordered.iter().map(|function| (plain_name(&function.name).to_owned(), function.address));
        let library = Arc::new(Library { path: path.into(), functions: originals.collect() });

        let mut libraries = lock(&LIBRARIES);
        let place = libraries.iter().position(|known| known.path == path).unwrap_or(libraries.len());
        match libraries.get_mut(place) {
            Some(known) => *known = library,
            None => libraries.push(library),
        }
        let wrapper = match self {
            Compiler::Nvrtc => nvrtc::wrapper,
            Compiler::NvJitLink => nvjitlink::wrapper,
        };
        functions.iter().filter_map(|it| Some((it, wrapper(plain_name(&it.name), place)? as usize))).collect()
    }
}

/// `nvJitLinkCreate` for `__nvJitLinkCreate_12_9`.
fn plain_name(name: &str) -> &str {
    name.strip_prefix("__").and_then(|name| name.split('_').next()).unwrap_or(name)
}

impl Library {
    fn at(place: usize) -> Arc<Library> {
        lock(&LIBRARIES)[place].clone()
    }

    /// # Safety
    /// The arguments must be valid for the function. Each is an integer or a pointer.
    unsafe fn call(&self, name: &str, arguments: &[u64]) -> Status {
        type Function = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64) -> Status;
        let [a, b, c, d, e, f] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        // SAFETY: the caller's promise. A function that has fewer parameters ignores the rest.
        unsafe { std::mem::transmute::<usize, Function>(self.functions[name])(a, b, c, d, e, f) }
    }
}

/// The options of a compilation or a link.
struct Options<'a>(Vec<&'a CStr>);

impl<'a> Options<'a> {
    fn read(count: u32, options: Ptr<Ptr<c_char>>) -> Option<Options<'a>> {
        let read = |index| options.skip(index).get().and_then(Ptr::c_text).ok();
        (0..count as usize).map(read).collect::<Option<_>>().map(Options)
    }

    fn has(&self, spellings: &[&CStr]) -> bool {
        self.0.iter().any(|option| spellings.iter().any(|it| option.to_bytes().trim_ascii() == it.to_bytes()))
    }

    /// A debug build has line tables already, and would warn of the option.
    fn ask_for_lines(&mut self) {
        if !self.has(&[c"-lineinfo", c"--generate-line-info", c"-G", c"--device-debug", c"-g"]) {
            self.0.push(c"-lineinfo");
        }
    }

    fn pointers(&self) -> Vec<*const c_char> {
        self.0.iter().map(|option| option.as_ptr()).collect()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
