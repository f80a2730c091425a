//! A runtime that could not be redirected: it is stripped, or older than CUDA 12.
//!
//! Its first use asks the driver for NVIDIA's undocumented tables. Given an error, it would tell the program that there is
//! no GPU, and a test that then skips would look clean. So the run ends there. NVIDIA's compilers ask for tables too, and
//! do without.

use std::ffi::c_char;
use std::sync::{Mutex, PoisonError};

use report::NoVerdict;

use super::object::{self, Object};
use crate::foreign::Ptr;
use crate::jit::Compiler;

/// Texts of error messages, which survive stripping.
const IN_EVERY_RUNTIME: &[u8] = b"CUDA driver version is insufficient";
const IN_NVRTC: &[u8] = b"NVRTC_ERROR_COMPILATION";

/// The names of the files that only get an error.
static EXCUSED: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// For a library whose use of its runtime has been replaced by other means.
#[unsafe(no_mangle)]
extern "C" fn warpcheckExcuse(file_name: Ptr<c_char>) {
    EXCUSED.lock().unwrap_or_else(PoisonError::into_inner).extend(file_name.text());
}

/// Fails if the current call comes from such a runtime.
pub fn vet_caller() -> Result<(), NoVerdict> {
    let Some(caller) = caller() else { return Ok(()) };
    let name = caller.name();
    let is_excused = EXCUSED.lock().unwrap_or_else(PoisonError::into_inner).contains(&name);
    if is_excused || Compiler::in_file(&name).is_some() {
        return Ok(());
    }
    if !caller.holds(IN_EVERY_RUNTIME) || super::is_redirected(&caller) && caller.holds(IN_NVRTC) {
        EXCUSED.lock().unwrap_or_else(PoisonError::into_inner).push(name);
        return Ok(());
    }
    let program = std::env::current_exe().ok().and_then(|path| Some(path.file_name()?.display().to_string()));
    let place = program.filter(|program| *program != name).map(|program| format!(", in `{program}`,"));
    let message = format!(
        "`{name}`{} reaches for the GPU through a CUDA runtime that warpcheck cannot see into",
        place.unwrap_or_default()
    );
    Err(NoVerdict::new(message).with_help(
        "the runtime is stripped, or is not of CUDA 12 or 13; build it with `warpcheck build -- COMMAND` or nvcc's \
         `-cudart shared`, or leave out the tests that use it",
    ))
}

/// The object that has called this library.
fn caller() -> Option<Object> {
    let own = object::own()?;
    let mut address = None;
    let mut has_entered = false;
    backtrace::trace(|frame| {
        let is_own = own.contains(frame.ip() as usize);
        has_entered |= is_own;
        address = (has_entered && !is_own).then(|| frame.ip() as usize);
        address.is_none()
    });
    object::containing(address?)
}
