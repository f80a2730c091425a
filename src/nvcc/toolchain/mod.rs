//! Finds the nvcc to use: the user's own if there is one, else the pinned one in our cache.

mod download;
pub mod headers;
mod install;
pub mod jit;
mod packages;

use std::env;
use std::path::{Path, PathBuf};

use report::NoVerdict;

use crate::cache;
use crate::error::Result;

pub use install::Part;

const SECTION: &str = "toolchains";
const PINNED: &str = "cuda-12.9";
const NVCC: &str = "bin/nvcc";

pub fn find(may_install: bool) -> Result<PathBuf> {
    let under_cuda_home = || which::which(Path::new(&env::var_os("CUDA_HOME")?).join(NVCC)).ok();
    match which::which("nvcc").ok().or_else(under_cuda_home) {
        Some(nvcc) => Ok(through_links(nvcc)),
        None => require_pinned(may_install, "nvcc was not found on PATH or under CUDA_HOME"),
    }
}

/// The pinned nvcc, if it is installed. An install appears whole or not at all.
pub fn pinned() -> Result<Option<PathBuf>> {
    Ok(Some(cache::path(SECTION)?.join(PINNED).join(NVCC)).filter(|nvcc| nvcc.is_file()))
}

/// The pinned nvcc, which is needed for `reason`.
pub fn require_pinned(may_install: bool, reason: &str) -> Result<PathBuf> {
    if may_install {
        install()?;
    }
    pinned()?.ok_or_else(|| {
        NoVerdict::new(reason)
            .with_help("install CUDA 12.9 into your cache, which needs no root or GPU:\nwarpcheck toolchain install")
    })
}

/// Installs the compiler and the headers, or whichever of them is missing.
pub fn install() -> Result<()> {
    Part::Compiler.install().and_then(|()| Part::Headers.install())
}

/// nvcc looks for its parts beside the path it was called by. A link to a wrapper such as ccache stays a link.
pub fn through_links(nvcc: PathBuf) -> PathBuf {
    nvcc.canonicalize().ok().filter(|real| real.ends_with("nvcc")).unwrap_or(nvcc)
}
