//! The wrappers for NVRTC. They also keep the text that it compiles, so that findings can quote it.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::fs;
use std::hash::BuildHasher;
use std::os::unix::ffi::OsStringExt;
use std::path::{self, Path, PathBuf};
use std::sync::{Arc, Mutex};

use report::Event;
use rustc_hash::FxBuildHasher;

use super::{Library, Options, SUCCESS, Status, for_each_library, lock};
use crate::foreign::Ptr;
use crate::thread::Export;
use crate::{channel, export};

const INVALID_INPUT: Status = 3;
const INVALID_PROGRAM: Status = 4;
/// What NVRTC calls a program that has no name.
const DEFAULT_NAME: &str = "default_program";

/// The library of each `nvrtcProgram`.
static PROGRAMS: Mutex<BTreeMap<u64, Arc<Library>>> = Mutex::new(BTreeMap::new());

pub fn wrapper(name: &str, place: usize) -> Option<*const ()> {
    let create = *for_each_library!(create).get(place)?;
    match name {
        "nvrtcCreateProgram" => Some(create),
        "nvrtcCompileProgram" => Some(compile as _),
        "nvrtcGetCUBINSize" => Some(cubin_size as _),
        "nvrtcGetCUBIN" => Some(cubin as _),
        _ => None,
    }
}

/// For a file that will be gone when the report is written.
#[unsafe(no_mangle)]
extern "C" fn warpcheckKeepSource(path: Ptr<c_char>, text: Ptr<c_char>) {
    if let (Ok(path), Ok(text)) = (path.path(), text.text()) {
        export::enter(Export::named("warpcheckKeepSource"));
        keep(&path, text);
    }
}

/// Line tables have absolute paths.
fn keep(path: &Path, text: String) {
    let file = path::absolute(path).as_deref().unwrap_or(path).to_string_lossy().into_owned();
    channel::send(Event::Source { file, text });
}

/// Many programs give all their kernels one name, or none. Unless it is the file that holds the text, a digest is added.
fn distinct_name(given: Option<PathBuf>, text: &[u8]) -> PathBuf {
    let name = given.filter(|name| name.file_name().is_some()).unwrap_or(DEFAULT_NAME.into());
    let has_its_size = name.metadata().is_ok_and(|file| file.is_file() && file.len() == text.len() as u64);
    if has_its_size && fs::read(&name).is_ok_and(|bytes| bytes == text) {
        return name;
    }
    let digest = FxBuildHasher.hash_one(text) as u32;
    name.with_extension(format!("{digest:08x}.{}", name.extension().unwrap_or("cu".as_ref()).display()))
}

extern "C" fn create<const PLACE: usize>(
    program: Ptr<u64>,
    source: Ptr<c_char>,
    name: Ptr<c_char>,
    header_count: i32,
    headers: Ptr<Ptr<c_char>>,
    header_names: Ptr<Ptr<c_char>>,
) -> Status {
    export::enter(Export::named("nvrtcCreateProgram"));
    let Ok(text) = source.c_text() else { return INVALID_INPUT };
    let path = distinct_name(name.path().ok(), text.to_bytes());
    let name = CString::new(path.clone().into_os_string().into_vec()).expect("it came from a C string");
    let library = Library::at(PLACE);
    let [count, name] = [header_count as u64, name.as_ptr() as u64];
    let arguments = [program.address(), source.address(), name, count, headers.address(), header_names.address()];
    // SAFETY: they are the program's own, but for the name.
    let status = unsafe { library.call("nvrtcCreateProgram", &arguments) };
    if let (SUCCESS, Ok(program)) = (status, program.get()) {
        lock(&PROGRAMS).insert(program, library);
        keep(&path, text.to_string_lossy().into_owned());
        for index in 0..header_count as usize {
            let [name, text] = [header_names, headers].map(|list| list.skip(index).get());
            if let (Ok(path), Ok(text)) = (name.and_then(Ptr::path), text.and_then(Ptr::text)) {
                keep(&path, text);
            }
        }
    }
    status
}

/// # Safety
/// The arguments must be valid for the function, after the program.
unsafe fn call(name: &str, program: u64, arguments: &[u64]) -> Status {
    let library = lock(&PROGRAMS).get(&program).cloned();
    // SAFETY: the caller's promise.
    library.map_or(INVALID_PROGRAM, |library| unsafe { library.call(name, &[&[program], arguments].concat()) })
}

extern "C" fn compile(program: u64, count: i32, options: Ptr<Ptr<c_char>>) -> Status {
    let Some(mut options) = count.try_into().ok().and_then(|count| Options::read(count, options)) else {
        return INVALID_INPUT;
    };
    options.ask_for_lines();
    let options = options.pointers();
    // SAFETY: a count, and so many strings.
    unsafe { call("nvrtcCompileProgram", program, &[options.len() as u64, options.as_ptr() as u64]) }
}

/// A program that was compiled for a virtual architecture, or for a later link, has none.
fn has_cubin(program: u64) -> bool {
    let mut size = 0u64;
    // SAFETY: it writes one size.
    unsafe { call("nvrtcGetCUBINSize", program, &[&raw mut size as u64]) == SUCCESS && size > 0 }
}

extern "C" fn cubin_size(program: u64, size: Ptr<u64>) -> Status {
    // SAFETY: both take a place for a size.
    unsafe {
        call(if has_cubin(program) { "nvrtcGetPTXSize" } else { "nvrtcGetCUBINSize" }, program, &[size.address()])
    }
}

extern "C" fn cubin(program: u64, buffer: Ptr<u8>) -> Status {
    // SAFETY: the buffer has the size that `cubin_size` gave.
    unsafe { call(if has_cubin(program) { "nvrtcGetPTX" } else { "nvrtcGetCUBIN" }, program, &[buffer.address()]) }
}
