//! Finds the host code that makes the current call.
//!
//! Unwinding a stack takes about as long as a small launch. So each stack is remembered with the places of its return
//! addresses, and is known again by looking at those.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use device::context::{CallSite, Origin};
use device::demangle;
use report::Frame;
use rustc_hash::FxHashMap;

use crate::python::places;
use crate::thread::Export;

const MAX_FRAMES: usize = 96;
/// For each depth of the stack, and in all. Recursion can make any number of different stacks.
const MAX_REMEMBERED: [usize; 2] = [256, 1 << 16];

/// A call of one function of the API, by the return addresses that lead to it.
#[derive(PartialEq, Eq, Hash)]
pub struct Stack {
    pub call: &'static str,
    /// Innermost first.
    pub addresses: Vec<usize>,
}

/// A stack that has been unwound.
struct Unwound {
    /// Where each return address lay, and what it was.
    slots: Vec<(usize, usize)>,
    origin: Origin,
}

#[derive(Default)]
struct Known {
    by_depth: FxHashMap<usize, Vec<Unwound>>,
    origins: FxHashMap<Arc<Stack>, Origin>,
}

static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);

#[inline(never)]
pub fn current() -> Origin {
    if places::is_attached() {
        return places::origin();
    }
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let depth = (&raw const known).addr();
    if let Some(unwound) = known.by_depth.get(&depth).into_iter().flatten().find(|unwound| holds(&unwound.slots)) {
        return unwound.origin.clone();
    }
    let mut slots = Vec::new();
    backtrace::trace(|frame| {
        let slot = frame.sp().addr().wrapping_sub(size_of::<usize>());
        if slot > depth && !frame.ip().is_null() {
            slots.push((slot, frame.ip().addr()));
        }
        slots.len() < MAX_FRAMES
    });
    let addresses = slots.iter().map(|(_, address)| *address).collect();
    let origin = known.share(Stack { call: Export::current().name(), addresses });
    let alike = known.by_depth.entry(depth).or_default();
    if alike.len() < MAX_REMEMBERED[0] && !slots.is_empty() && holds(&slots) {
        alike.push(Unwound { slots, origin: origin.clone() });
    }
    origin
}

/// For a stack that was unwound earlier.
pub fn origin_of(stack: Stack) -> Origin {
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner).share(stack)
}

fn holds(slots: &[(usize, usize)]) -> bool {
    // SAFETY: the first slot is in our caller's frame. Each later one is read only once the one before it has shown that
    // the function whose frame holds it is running.
    slots.iter().all(|&(slot, address)| unsafe { (slot as *const usize).read_volatile() } == address)
}

impl Known {
    fn share(&mut self, stack: Stack) -> Origin {
        if self.origins.len() > MAX_REMEMBERED[1] {
            *self = Known::default();
        }
        self.origins.entry(Arc::new(stack)).or_insert_with_key(|stack| Origin(stack.clone())).clone()
    }
}

impl CallSite for Stack {
    fn call(&self) -> &str {
        self.call
    }

    fn frames(&self) -> Vec<Frame> {
        // The interpreter's lines say nothing about a Python program.
        if places::is_attached() {
            return Vec::new();
        }
        // The C library may have line tables too, with paths that look like the user's.
        let foreign =
            [current as *const (), libc::gnu_get_libc_version as *const ()].map(|code| library_of(code.addr()));
        let mut frames = Vec::new();
        for &address in self.addresses.iter().filter(|address| !foreign.contains(&library_of(**address))) {
            resolve(address, &mut frames);
            if frames.last().is_some_and(|frame| frame.function == "main") {
                break;
            }
        }
        frames.drain(..launch_frames(&frames));
        // The toolkit's C++ overloads bear the names of the calls they wrap.
        let is_wrapper = |frame: &Frame| frame.line == 0 && own_name(&frame.function).starts_with("cuda");
        frames.into_iter().skip_while(is_wrapper).collect()
    }
}

/// Adds at least one frame: more if functions were inlined there.
fn resolve(address: usize, frames: &mut Vec<Frame>) {
    let known = frames.len();
    backtrace::resolve(address as *mut c_void, |symbol| {
        frames.push(Frame {
            file: symbol.filename().map(|path| path.to_string_lossy().into_owned()).unwrap_or_default(),
            line: symbol.lineno().unwrap_or(0),
            column: symbol.colno().unwrap_or(0),
            function: symbol.name().and_then(|name| name.as_str()).map(demangle).unwrap_or_default(),
        });
    });
    if frames.len() == known {
        frames.push(Frame::default());
    }
}

/// How many frames nvcc made for a `<<<...>>>`. That calls a function with the kernel's name, which calls a stub whose
/// name holds the kernel's. An optimised build may have no frame for the first.
fn launch_frames(frames: &[Frame]) -> usize {
    let Some(stub) = frames.iter().rposition(|frame| frame.function.contains("__device_stub_")) else { return 0 };
    let is_kernel = |frame: &Frame| {
        let name = own_name(&frame.function);
        let spellings = [format!("{}{name}", name.len()), format!("__device_stub_{name}<")];
        frames[..=stub].iter().any(|stub| spellings.iter().any(|spelling| stub.function.contains(spelling)))
    };
    stub + 1 + usize::from(frames.get(stub + 1).is_some_and(is_kernel))
}

/// Without its type, its scope and its template arguments.
fn own_name(function: &str) -> &str {
    let name = function.split('<').next().unwrap_or(function);
    name.rsplit([' ', ':']).next().unwrap_or(name)
}

fn library_of(address: usize) -> *mut c_void {
    // SAFETY: `Dl_info` is four pointers, and `dladdr` takes any address.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address as *const c_void, &mut info);
        info.dli_fbase
    }
}
