//! Turns source files into an executable that holds PTX and line tables, and loads the shared runtime.

mod nvcc;
mod request;
mod store;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use report::Gap;

use crate::error::Result;
use crate::{cache, toolchain};
use nvcc::{Built, Failure, Nvcc};
use store::Entry;

pub use request::{Architecture, Request};

/// Returns the executable's path in the cache.
pub fn build(request: &Request) -> Result<PathBuf> {
    let nvcc = toolchain::find(request.may_install)?;
    let entry = Entry::open(&nvcc, request)?;
    if !entry.is_fresh() {
        let (scratch, started) = (cache::scratch()?, SystemTime::now());
        let built = compile(&nvcc, request, scratch.path())?;
        entry.fill(&built, started)?;
    }
    Ok(entry.executable)
}

/// The maskless shuffles exist only below compute_70, and CUDA 13 compiles for nothing below compute_75.
fn compile(nvcc: &Path, request: &Request, scratch: &Path) -> Result<Built> {
    let attempt = |path: &Path, architecture: &Architecture| Nvcc { path, request, scratch }.build(architecture);
    let mut architecture = request.architecture.clone().unwrap_or(Architecture::numbered(75));
    let mut outcome = attempt(nvcc, &architecture)?;

    let maskless = request.architecture.is_none() && outcome.as_ref().is_err_and(Failure::names_maskless_shuffle);
    if maskless {
        architecture = Architecture::numbered(60);
        outcome = attempt(nvcc, &architecture)?;
    }
    if architecture.predates_cuda_13() && outcome.as_ref().is_err_and(Failure::is_unsupported_architecture) {
        let reason = format!("this program needs {architecture}, which `{}` does not support", nvcc.display());
        outcome = attempt(&toolchain::require_pinned(request.may_install, &reason)?, &architecture)?;
    }

    outcome.map_err(|Failure { log }| {
        let why = if maskless { " for compute_60, which its maskless shuffles need" } else { "" };
        let gap = Gap::new(format!("nvcc could not build the program{why}\n{log}"));
        match which::which("g++") {
            Ok(_) => gap,
            Err(_) => gap.with_help("nvcc needs a host compiler: install g++"),
        }
    })
}
