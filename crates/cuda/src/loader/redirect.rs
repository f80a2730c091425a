//! The two ways to lead a function's callers elsewhere: a jump over its code, and a new address for its symbol.

use std::ffi::{CStr, CString};

use ::object::elf::{SHT_DYNSYM, SHT_SYMTAB};
use rustc_hash::FxHashMap;

use super::found;
use super::object::{self, Object, holds};
use super::symbols::{Symbol, functions};
use crate::jit;
use crate::runtime::version::Version;

/// Every runtime has this function.
const RUNTIME_MARKER: &str = "__cudaRegisterFatBinary";
/// How the files of the libraries start for which we stand in.
const REPLACED: [&str; 4] = ["libcuda.so", "libcudart", "libcublas", "libcurand"];
const OWN_NAME: &CStr = c"libwarpcheck_cuda.so";
/// NVIDIA's functions start at multiples of this, and so even the shortest has room for a jump.
const FUNCTION_ALIGNMENT: usize = 16;

/// Returns whether `object` held anything of CUDA's. `loaded_with_it` may have been bound to that already.
pub fn redirect(object: &Object, loaded_with_it: &[Object]) -> bool {
    let name = object.path.file_name().unwrap_or_default().to_string_lossy();
    if let Some(compiler) = jit::Compiler::in_file(&name) {
        return wrap_compiler(object, compiler, loaded_with_it).is_some();
    }
    let is_replaced = REPLACED.iter().any(|start| name.starts_with(start)) && replace_library(object).is_some();
    replace_static_runtime(object).is_some() || is_replaced
}

fn replace_static_runtime(object: &Object) -> Option<()> {
    // A runtime opens the driver, and an object that has its own imports none. That spares reading most files.
    let names = object.dynamic_names();
    let may_hold_one = holds(names, b"dlopen\0") && !holds(names, RUNTIME_MARKER.as_bytes());
    (may_hold_one && cfg!(target_arch = "x86_64")).then_some(())?;
    let functions = functions(object, SHT_SYMTAB, RUNTIME_MARKER, "cuda")?;
    let version = version_of(&functions)?;
    let own = object::own()?;
    for function in &functions {
        let Some(ours) = replacement(&own, function, Some(version)) else { continue };
        let code = jump_to(ours);
        if function.size >= code.len() || function.address % FUNCTION_ALIGNMENT == 0 {
            // SAFETY: ours has the same signature, the jump fits, and the object has not begun to run.
            unsafe { object.write(function.address, &code) };
        }
    }
    Some(())
}

/// Preloading has dealt with all but the look-ups in this very library.
fn replace_library(object: &Object) -> Option<()> {
    let is_alias = object.needed().any(|soname| soname == OWN_NAME);
    (!is_alias).then_some(())?;
    let functions = functions(object, SHT_DYNSYM, "cu", "cu")?;
    let is_runtime = functions.iter().any(|function| function.name == RUNTIME_MARKER);
    let version = if is_runtime { Some(version_of(&functions)?) } else { None };
    let own = object::own()?;
    for function in &functions {
        replacement(&own, function, version).inspect(|ours| rebind(object, function, *ours));
    }
    Some(())
}

/// The compiler's own code stays as it is, for the wrappers to call.
fn wrap_compiler(object: &Object, compiler: jit::Compiler, loaded_with_it: &[Object]) -> Option<()> {
    let functions = functions(object, SHT_DYNSYM, compiler.stem(), compiler.stem())?;
    let mut wrappers = FxHashMap::default();
    for (function, wrapper) in compiler.wrap(&object.path, &functions) {
        rebind(object, function, wrapper);
        wrappers.insert(function.address, wrapper);
    }
    for user in loaded_with_it.iter().filter(|user| user.base != object.base) {
        if holds(user.dynamic_names(), compiler.stem().as_bytes()) {
            for (place, wrapper) in user.bound_words().filter_map(|(place, word)| Some((place, wrappers.get(&word)?))) {
                // SAFETY: the wrapper has the same signature.
                unsafe { user.write(place, &wrapper.to_ne_bytes()) };
            }
        }
    }
    Some(())
}

/// From now on the loader finds `function` at `address`.
fn rebind(object: &Object, function: &Symbol, address: usize) {
    // SAFETY: what is there has the same signature.
    unsafe { object.write(function.value_place, &address.wrapping_sub(object.base).to_ne_bytes()) };
}

/// By a function that only it has. `None` for an older runtime.
fn version_of(functions: &[Symbol]) -> Option<Version> {
    functions.iter().find_map(|function| match function.name.as_str() {
        "cudaGetDeviceProperties_v2" => Some(Version::Cuda12),
        "cudaMemGetDefaultMemPool" => Some(Version::Cuda13),
        _ => None,
    })
}

/// What a program would call that had been linked to the shared library. `None` for the program's own functions, whose
/// names may start as CUDA's do.
fn replacement(own: &Object, function: &Symbol, version: Option<Version>) -> Option<usize> {
    let name = CString::new(function.name.as_str()).ok()?;
    // SAFETY: the names are C strings.
    unsafe {
        let of_version = |version: Version| libc::dlvsym(libc::RTLD_DEFAULT, name.as_ptr(), version.soname().as_ptr());
        let in_alias = version.map(of_version).and_then(found).filter(|address| *address != function.address);
        in_alias.or_else(|| found(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())).filter(|it| own.contains(*it)))
    }
}

/// `mov rax, address` and `jmp rax`.
fn jump_to(address: usize) -> Vec<u8> {
    [&[0x48, 0xb8][..], &address.to_le_bytes(), &[0xff, 0xe0]].concat()
}

/// Makes a function that calls `target` with `text`, whatever it is given itself.
pub fn function_that_calls(target: extern "C" fn(&'static String) -> !, text: String) -> Option<usize> {
    cfg!(target_arch = "x86_64").then_some(())?;
    let text: *const String = Box::leak(Box::new(text));
    // `mov rdi, text`
    let code = [&[0x48, 0xbf][..], &(text as usize).to_le_bytes(), &jump_to(target as usize)].concat();
    // SAFETY: the page is new, and gets a whole function.
    unsafe {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let page = libc::mmap(std::ptr::null_mut(), code.len(), libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        (page != libc::MAP_FAILED).then_some(())?;
        std::ptr::copy_nonoverlapping(code.as_ptr(), page.cast(), code.len());
        (libc::mprotect(page, code.len(), libc::PROT_READ | libc::PROT_EXEC) == 0).then_some(page as usize)
    }
}
