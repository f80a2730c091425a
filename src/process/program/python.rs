//! The Python package, which this executable carries. The stand-in has each interpreter load it.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use report::PYTHON_VARIABLE;

use crate::cache;
use crate::error::{Context, Result};

/// The section of the cache for what clients build. `Frame::is_users` knows its name.
pub const BUILDS: &str = "python-builds";
/// If it is set, an adapter that needs nvcc may install it.
pub const MAY_INSTALL_VARIABLE: &str = "WARPCHECK_MAY_INSTALL";

macro_rules! embedded {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/python/", $name)))),*]
    };
}

static SOURCES: &[(&str, &str)] = embedded!(
    "sitecustomize.py",
    "warpcheck/__init__.py",
    "warpcheck/__main__.py",
    "warpcheck/clients/__init__.py",
    "warpcheck/clients/cuda_bindings.py",
    "warpcheck/clients/cuda_core.py",
    "warpcheck/clients/cupy.py",
    "warpcheck/clients/numba_cuda.py",
    "warpcheck/clients/patching.py",
    "warpcheck/clients/pycuda.py",
    "warpcheck/clients/torch/__init__.py",
    "warpcheck/clients/torch/call.py",
    "warpcheck/clients/torch/cpu.py",
    "warpcheck/clients/torch/extensions.py",
    "warpcheck/clients/torch/mirror.py",
    "warpcheck/clients/torch/operators.py",
    "warpcheck/clients/torch/unfused.py",
    "warpcheck/clients/triton.py",
    "warpcheck/device.py",
    "warpcheck/executable.py",
    "warpcheck/frames.py",
    "warpcheck/imports.py",
    "warpcheck/kernel_strings.py",
    "warpcheck/plugin.py",
);

/// With these, pytest finds the plugin although no wheel is installed.
static METADATA: [(&str, &str); 2] = [
    (
        concat!("warpcheck-", env!("CARGO_PKG_VERSION"), ".dist-info/METADATA"),
        concat!("Metadata-Version: 2.1\nName: warpcheck\nVersion: ", env!("CARGO_PKG_VERSION"), "\n"),
    ),
    (
        concat!("warpcheck-", env!("CARGO_PKG_VERSION"), ".dist-info/entry_points.txt"),
        "[pytest11]\nwarpcheck = warpcheck.plugin\n",
    ),
];

/// The environment for a program. Python splits its path at colons, so the package is named through a link in `scratch`.
pub fn variables(scratch: &Path) -> Result<[(&'static str, OsString); 3]> {
    let link = scratch.join("python");
    symlink(unpack()?, &link).context(|| format!("cannot create `{}`", link.display()))?;
    let executable = env::current_exe().context(|| "cannot find warpcheck's own executable".into())?;
    let builds = cache::folder(&format!("{BUILDS}/{}", env!("CARGO_PKG_VERSION")))?;
    Ok([
        (PYTHON_VARIABLE, link.into()),
        ("WARPCHECK_EXECUTABLE", executable.into()),
        ("WARPCHECK_PYTHON_BUILDS", builds.into()),
    ])
}

fn unpack() -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    (SOURCES, METADATA).hash(&mut hasher);
    let folder = cache::folder(&format!("runtimes/python-{:016x}", hasher.finish()))?;
    for (name, text) in SOURCES.iter().chain(&METADATA) {
        let path = folder.join(name);
        if !path.metadata().is_ok_and(|file| file.len() == text.len() as u64) {
            write_whole(&path, text).context(|| format!("cannot write `{}`", path.display()))?;
        }
    }
    Ok(folder)
}

/// Renamed into place, so that no other warpcheck's Python reads half a file.
fn write_whole(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let file = tempfile::NamedTempFile::new_in(folder)?;
    fs::write(&file, text)?;
    Ok(file.persist(path).map(drop)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_of_the_package_is_carried() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("python");
        let files = glob::glob(&format!("{}/**/*.py", glob::Pattern::escape(root.to_str().unwrap()))).unwrap();
        let mut found = Vec::from_iter(files.flatten());
        found.sort();
        assert_eq!(found, Vec::from_iter(SOURCES.iter().map(|(name, _)| root.join(name))));
    }
}
