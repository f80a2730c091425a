//! Turns source files into an executable that holds PTX and line tables, and loads the shared runtime.

mod attempt;
mod request;
mod store;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use report::NoVerdict;

use super::{Dialect, toolchain};
use crate::cache;
use crate::error::{Context, Result};
use attempt::{Attempt, Built, Failure, Nvcc};
use store::Entry;

pub use request::Request;
pub use store::Kept;

/// Builds into the cache, unless the program is there.
pub fn build(request: &Request) -> Result<Kept> {
    let nvcc = toolchain::find(request.may_install)?;
    let entry = Entry::open(&nvcc, request)?;
    if let Some(kept) = entry.fresh() {
        return Ok(kept);
    }
    let scratch = cache::scratch()?;
    let started = SystemTime::now();
    entry.fill(&compile(&nvcc, request, scratch.path(), |nvcc| nvcc.build())?, started)
}

/// The same with no cache: the executable is in `folder`.
pub fn build_in(request: &Request, folder: &Path) -> Result<PathBuf> {
    Ok(compile(&toolchain::find(request.may_install)?, request, folder, |nvcc| nvcc.build())?.executable)
}

/// The PTX of a request's one source; `None` if that is not CUDA.
pub fn device_code(request: &Request) -> Result<Option<String>> {
    if request.sources[0].extension() != Some("cu".as_ref()) && request.language != Some("cu".into()) {
        return Ok(None);
    }
    let nvcc = toolchain::find(request.may_install)?;
    let scratch = cache::scratch()?;
    let built = compile(&nvcc, request, scratch.path(), |nvcc| nvcc.translate("-ptx"))?;
    let ptx = fs::read(built.executable).context(|| "nvcc wrote no PTX".into())?;
    Ok(Some(String::from_utf8_lossy(&ptx).into_owned()))
}

/// A request's one source, and its headers.
pub fn inputs(request: &Request) -> Result<Vec<PathBuf>> {
    let nvcc = toolchain::find(request.may_install)?;
    let scratch = cache::scratch()?;
    let rule = compile(&nvcc, request, scratch.path(), |nvcc| nvcc.translate("-M"))?.executable;
    Ok(attempt::prerequisites(&fs::read(rule).context(|| "nvcc listed no headers".into())?))
}

/// The maskless shuffles exist only below compute_70, and CUDA 13 compiles for nothing below compute_75.
fn compile(nvcc: &Path, request: &Request, scratch: &Path, make: fn(&Nvcc) -> Result<Attempt>) -> Result<Built> {
    let attempt = |path: &Path, dialect: &Dialect| make(&Nvcc { path, request, dialect, scratch });
    let mut dialect = Dialect::new(request.architecture.clone(), request.preferred.clone());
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
        let gap = NoVerdict::new(format!("nvcc could not build the program{why}\n{log}"));
        if let Some(remedy) = dialect.remedy(&log, &nvcc) {
            return gap.with_help(remedy);
        }
        match which::which("g++") {
            Ok(_) if log.is_empty() => {
                gap.with_help(format!("see that the disk with `{}` has room", scratch.display()))
            }
            Ok(_) => gap,
            Err(_) => gap.with_help("nvcc needs a host compiler: install g++"),
        }
    })
}
