//! The wrappers for nvJitLink.
//!
//! It gives PTX only for a link-time optimisation whose inputs are all LTO-IR. So those are linked to PTX, and the PTX of
//! any other input is kept here. The "cubin" is all of that, joined, and is linked when it is loaded.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::fs;
use std::sync::{Arc, Mutex};

use device::Gpu;
use fatbin::Format;

use super::{Library, Options, SUCCESS, Status, for_each_library, lock};
use crate::driver::linker;
use crate::export;
use crate::foreign::Ptr;
use crate::thread::Export;

const INVALID_INPUT: Status = 3;

// Of `nvJitLinkInputType`.
const PTX: u32 = 2;
const LTO_IR: u32 = 3;

/// By their handles.
static LINKS: Mutex<BTreeMap<u64, Arc<Mutex<Link>>>> = Mutex::new(BTreeMap::new());

struct Link {
    library: Arc<Library>,
    handle: u64,
    capability: u32,
    optimizes: bool,
    /// The program has asked for PTX itself, so nothing is to be done.
    wants_ptx: bool,
    has_lto_input: bool,
    is_complete: bool,
    units: Vec<String>,
}

pub fn wrapper(name: &str, place: usize) -> Option<*const ()> {
    let create = *for_each_library!(create).get(place)?;
    match name {
        "nvJitLinkCreate" => Some(create),
        "nvJitLinkDestroy" => Some(destroy as _),
        "nvJitLinkAddData" => Some(add_data as _),
        "nvJitLinkAddFile" => Some(add_file as _),
        "nvJitLinkComplete" => Some(complete as _),
        "nvJitLinkGetLinkedCubinSize" => Some(cubin_size as _),
        "nvJitLinkGetLinkedCubin" => Some(cubin as _),
        _ => None,
    }
}

impl Link {
    /// # Safety
    /// The arguments must be valid for the function, after the handle.
    unsafe fn call(&self, name: &str, arguments: &[u64]) -> Status {
        // SAFETY: the caller's promise.
        unsafe { self.library.call(name, &[&[self.handle], arguments].concat()) }
    }

    fn pass_on(&self, kind: u32, bytes: &[u8], name: Ptr<c_char>) -> Status {
        // SAFETY: so many bytes, and the program's string or null.
        unsafe {
            self.call("nvJitLinkAddData", &[kind.into(), bytes.as_ptr() as u64, bytes.len() as u64, name.address()])
        }
    }

    fn add(&mut self, kind: u32, bytes: &[u8], name: Ptr<c_char>) -> Status {
        let is_passed_whole = self.wants_ptx || kind == LTO_IR;
        let units = if is_passed_whole { None } else { linker::ptx_of_input(bytes, self.capability) };
        let Some(units) = units else {
            let status = self.pass_on(kind, bytes, name);
            if status == SUCCESS && !self.optimizes {
                linker::refuse_machine_code(name);
            }
            self.has_lto_input = true;
            return status;
        };
        // An ordinary link still runs, so that the program gets its errors.
        let status = if self.optimizes {
            SUCCESS
        } else if Format::of(bytes) == Format::Text {
            let add = |unit| self.pass_on(PTX, &fatbin::join_ptx(std::slice::from_ref(unit)), name);
            units.iter().map(add).find(|status| *status != SUCCESS).unwrap_or(SUCCESS)
        } else {
            self.pass_on(kind, bytes, name)
        };
        self.units.extend(units);
        status
    }

    fn complete(&mut self) -> Status {
        let has_work = self.has_lto_input || !self.optimizes;
        // SAFETY: it takes only the handle.
        let mut status = if has_work { unsafe { self.call("nvJitLinkComplete", &[]) } } else { SUCCESS };
        if status == SUCCESS && self.has_lto_input && !self.wants_ptx {
            let mut size = 0usize;
            // SAFETY: the first writes a size, and the second so many bytes.
            let ptx = unsafe {
                self.call("nvJitLinkGetLinkedPtxSize", &[&raw mut size as u64]);
                let mut ptx = vec![0; size + 1];
                status = self.call("nvJitLinkGetLinkedPtx", &[ptx.as_mut_ptr() as u64]);
                ptx
            };
            self.units.splice(..0, fatbin::ptx_in(&ptx, self.capability).unwrap_or_default());
        }
        self.is_complete = status == SUCCESS && !self.wants_ptx;
        status
    }
}

fn with(handle: u64, name: &'static str, action: impl FnOnce(&mut Link) -> Status) -> Status {
    export::enter(Export::named(name));
    let link = lock(&LINKS).get(&handle).cloned();
    link.map_or(INVALID_INPUT, |link| action(&mut lock(&link)))
}

extern "C" fn create<const PLACE: usize>(result: Ptr<u64>, count: u32, options: Ptr<Ptr<c_char>>) -> Status {
    let Some(mut options) = Options::read(count, options) else { return INVALID_INPUT };
    let optimizes = options.has(&[c"-lto", c"-dlto"]);
    let wants_ptx = optimizes && options.has(&[c"-ptx"]);
    let architecture = |option: &&CStr| option.to_str().ok()?.strip_prefix("-arch=")?.parse::<Gpu>().ok();
    let capability = options.0.iter().find_map(architecture).unwrap_or_default().capability;
    options.ask_for_lines();
    options.0.extend((optimizes && !wants_ptx).then_some(c"-ptx"));
    let options = options.pointers();
    let library = Library::at(PLACE);
    // SAFETY: the program's place for the handle, a count, and so many strings.
    let status =
        unsafe { library.call("nvJitLinkCreate", &[result.address(), options.len() as u64, options.as_ptr() as u64]) };
    // A handle may be given with an error, for the log.
    if let Ok(handle) = result.get() {
        let units = Vec::new();
        let link =
            Link { library, handle, capability, optimizes, wants_ptx, has_lto_input: false, is_complete: false, units };
        lock(&LINKS).insert(handle, Arc::new(Mutex::new(link)));
    }
    status
}

extern "C" fn destroy(handle: Ptr<u64>) -> Status {
    let link = handle.get().ok().and_then(|handle| lock(&LINKS).remove(&handle));
    // SAFETY: the argument is the program's own.
    link.map_or(INVALID_INPUT, |link| unsafe { lock(&link).library.call("nvJitLinkDestroy", &[handle.address()]) })
}

extern "C" fn add_data(handle: u64, kind: u32, data: Ptr<u8>, size: usize, name: Ptr<c_char>) -> Status {
    with(handle, "nvJitLinkAddData", |link| data.bytes(size).map_or(INVALID_INPUT, |bytes| link.add(kind, bytes, name)))
}

extern "C" fn add_file(handle: u64, kind: u32, path: Ptr<c_char>) -> Status {
    with(handle, "nvJitLinkAddFile", |link| match path.path().ok().and_then(|path| fs::read(path).ok()) {
        Some(bytes) => link.add(kind, &bytes, path),
        // SAFETY: the arguments are the program's own.
        None => unsafe { link.call("nvJitLinkAddFile", &[kind.into(), path.address()]) },
    })
}

extern "C" fn complete(handle: u64) -> Status {
    with(handle, "nvJitLinkComplete", Link::complete)
}

extern "C" fn cubin_size(handle: u64, size: Ptr<usize>) -> Status {
    with(handle, "nvJitLinkGetLinkedCubinSize", |link| match link.is_complete {
        true => size.set(fatbin::join_ptx(&link.units).len()).map_or(INVALID_INPUT, |()| SUCCESS),
        // SAFETY: the argument is the program's own.
        false => unsafe { link.call("nvJitLinkGetLinkedCubinSize", &[size.address()]) },
    })
}

extern "C" fn cubin(handle: u64, buffer: Ptr<u8>) -> Status {
    with(handle, "nvJitLinkGetLinkedCubin", |link| match link.is_complete {
        true => buffer.set_all(&fatbin::join_ptx(&link.units)).map_or(INVALID_INPUT, |()| SUCCESS),
        // SAFETY: the argument is the program's own.
        false => unsafe { link.call("nvJitLinkGetLinkedCubin", &[buffer.address()]) },
    })
}
