//! Finds a command's executable, and refuses one whose kernels we could never see.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use fatbin::{Binary, Runtime};
use report::NoVerdict;

use crate::error::{Context, Result};
use crate::input;

const OLDEST_RUNTIME: u32 = 12;
const NEWEST_RUNTIME: u32 = 13;
const REBUILD: &str = "clean its build, and run that again as `warpcheck build -- COMMAND`";

/// Looks on PATH as a shell does, and then in the current folder, where a user who names a file expects it.
pub fn locate(program: &OsStr) -> Result<PathBuf> {
    let here = Path::new(".").join(program);
    which::which(program).or_else(|_| which::which(&here)).map_err(|_| match here.exists() {
        true => NoVerdict::new(format!("`{}` is not an executable", program.display())).with_help(
            "a target is a .cu file (in lower case), a .ptx or .sass file, or a program that you may execute",
        ),
        false => NoVerdict::new(format!("there is no file or command named `{}`", program.display())),
    })
}

/// A script, or an executable with no device code, passes: it may start or load something that has some.
pub fn vet(path: &Path) -> Result<()> {
    let name = path.file_name().unwrap_or_default().display();
    let bytes = input::read(path, input::BINARY_BYTES).context(|| format!("cannot read `{}`", path.display()))?;
    if !bytes.starts_with(b"\x7fELF") {
        return Ok(());
    }
    let Binary { runtime, has_device_code, has_ptx } =
        fatbin::inspect(&bytes).context(|| format!("`{name}` is damaged"))?;
    match runtime {
        Runtime::Stripped => Err(NoVerdict::new(format!("`{name}` links the CUDA runtime statically, and is stripped")).with_help(format!(
            "check it before it is stripped; or {REBUILD}; or add nvcc's `-cudart shared -lineinfo`; under CMake, set `CMAKE_CUDA_RUNTIME_LIBRARY=Shared`"
        ))),
        Runtime::Shared { major } if !(OLDEST_RUNTIME..=NEWEST_RUNTIME).contains(&major) => {
            Err(NoVerdict::new(format!("`{name}` uses version {major} of the CUDA runtime"))
                .with_help(format!("{REBUILD}, or rebuild it with CUDA 12 or 13 and `-cudart shared -lineinfo`")))
        }
        _ if has_device_code && !has_ptx => Err(NoVerdict::new(format!("`{name}` holds machine code for GPUs, but no PTX"))
            .with_help(format!("{REBUILD}, or add nvcc's `-gencode arch=compute_75,code=compute_75`"))),
        _ => Ok(()),
    }
}
