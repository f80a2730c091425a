//! The libraries that take the CUDA runtime's place. `build.rs` makes them, and this executable carries them.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::absent;
use crate::cache;
use crate::error::{Context, Result};
use crate::nvcc::toolchain::jit;

macro_rules! embedded {
    ($($name:literal),*) => {
        [$(($name, include_bytes!(concat!(env!("OUT_DIR"), "/", $name)))),*]
    };
}

/// The last has the code. The others answer to the names of NVIDIA's libraries, so that the loader never looks for those.
static LIBRARIES: &[(&str, &[u8])] = &embedded!(
    "libcudart.so.12",
    "libcudart.so.13",
    "libcuda.so.1",
    "libcuda.so",
    "libcublas.so.12",
    "libcublas.so.13",
    "libcublasLt.so.12",
    "libcublasLt.so.13",
    "libcurand.so.10",
    "libwarpcheck_cuda.so"
);

/// The link to their folder, in the scratch folder.
const LINK: &str = "runtime";

/// The value for `LD_PRELOAD`. The loader splits it at spaces and colons, which the cache's path may hold, so the
/// libraries are named through a link in `scratch`.
pub fn preload_list(executable: &Path, scratch: &Path, library_path: &OsStr) -> Result<OsString> {
    let link = scratch.join(LINK);
    symlink(unpack()?, &link).context(|| format!("cannot create `{}`", link.display()))?;
    let names = Vec::from_iter(LIBRARIES.iter().map(|(name, _)| *name));
    let stubs = absent::stub_libraries(executable, scratch, library_path, &names)?;
    let ours = stubs.into_iter().chain(names.iter().map(|name| link.join(name))).map(PathBuf::into_os_string);
    Ok(ours.chain(env::var_os("LD_PRELOAD")).collect::<Vec<_>>().join(":".as_ref()))
}

/// The value for `LD_LIBRARY_PATH`: the user's own, the libraries that we have fetched, and ours, for programs that look
/// for the driver's file.
pub fn library_path(scratch: &Path) -> Result<OsString> {
    let mut folders = Vec::new();
    for (number, folder) in jit::folders()?.into_iter().enumerate() {
        let link = scratch.join(format!("libraries-{number}"));
        symlink(folder, &link).context(|| format!("cannot create `{}`", link.display()))?;
        folders.push(link.into_os_string());
    }
    let users = env::var_os("LD_LIBRARY_PATH").filter(|path| !path.is_empty());
    folders.push(scratch.join(LINK).into_os_string());
    Ok(Vec::from_iter(users.into_iter().chain(folders)).join(":".as_ref()))
}

fn unpack() -> Result<PathBuf> {
    let folder = cache::folder(concat!("runtimes/", env!("STAND_IN_HASH")))?;
    for (name, bytes) in LIBRARIES {
        let path = folder.join(name);
        if !path.metadata().is_ok_and(|file| file.len() == bytes.len() as u64) {
            // Renamed into place, so that no other warpcheck loads half a file.
            let written = tempfile::NamedTempFile::new_in(&folder)
                .and_then(|file| fs::write(&file, bytes).and_then(|()| Ok(file.persist(&path)?)));
            written.context(|| format!("cannot write `{}`", path.display()))?;
        }
    }
    Ok(folder)
}
