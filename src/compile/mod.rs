//! Turns source files into an executable that holds PTX and line tables, and loads the shared runtime.

mod architecture;
mod dialect;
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

pub use architecture::Architecture;
pub use dialect::{Dialect, HEADERS};
pub use request::Request;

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
    let attempt = |path: &Path, dialect: &Dialect| Nvcc { path, request, dialect, scratch }.build();
    let mut dialect = Dialect::new(request.architecture.clone(), Architecture::DEFAULT);
    let mut nvcc = nvcc.to_owned();
    let mut outcome = attempt(&nvcc, &dialect)?;
    while let Err(failure) = &outcome {
        let architecture = &dialect.architecture;
        if architecture.predates_cuda_13()
            && failure.is_unsupported_architecture()
            && toolchain::pinned()?.as_ref() != Some(&nvcc)
        {
            let reason = format!("this program needs {architecture}, which `{}` does not support", nvcc.display());
            nvcc = toolchain::require_pinned(request.may_install, &reason)?;
        } else if !dialect.adapt(&failure.log) {
            break;
        }
        outcome = attempt(&nvcc, &dialect)?;
    }

    outcome.map_err(|Failure { log }| {
        let why = if dialect.maskless_shuffles { " for compute_60, which its maskless shuffles need" } else { "" };
        let gap = Gap::new(format!("nvcc could not build the program{why}\n{log}"));
        match which::which("g++") {
            Ok(_) => gap,
            Err(_) => gap.with_help("nvcc needs a host compiler: install g++"),
        }
    })
}
