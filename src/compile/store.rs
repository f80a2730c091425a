//! Keeps built programs, so that nvcc runs again only when something that went into one has changed.
//!
//! A build has a folder, named by how it was asked for. The folder holds the program, the list of files that it was
//! built from, and a digest of their contents.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, io};

use sha2::{Digest, Sha256};

use super::nvcc::Built;
use super::{HEADERS, Request};
use crate::cache;
use crate::error::{Context, Result};

/// The variables through which the environment changes what nvcc builds.
const VARIABLES: [&str; 6] =
    ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"];

/// Flags that bring in files which nvcc does not list, so that we could not tell when they change.
const UNTRACKED: [&str; 6] = ["-L", "--library-path", "-Xlinker", "--linker-options", "-optf", "--options-file"];

pub struct Entry {
    pub executable: PathBuf,
    /// The digest, then the paths, with a NUL between each two.
    manifest: PathBuf,
    reusable: bool,
    _lock: File,
}

impl Entry {
    /// Waits for any other warpcheck that is making the same build.
    pub fn open(nvcc: &Path, request: &Request) -> Result<Entry> {
        let Request { sources, objects, language, flags, architecture, may_install: _ } = request;
        let mut key = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), HEADERS, env::current_dir().ok(), VARIABLES.map(env::var_os)).hash(&mut key);
        (sources, objects, language, flags, architecture).hash(&mut key);
        for compiler in [Some(nvcc.to_owned()), which::which("gcc").ok()].into_iter().flatten() {
            (&compiler, modified(&compiler).ok()).hash(&mut key);
        }

        let folder = cache::folder(&format!("builds/{:016x}", key.finish()))?;
        Ok(Entry {
            executable: folder.join(sources[0].file_stem().unwrap_or_default()),
            manifest: folder.join(".inputs"),
            reusable: !request.has_flag(&UNTRACKED),
            _lock: cache::lock(&folder)?,
        })
    }

    pub fn is_fresh(&self) -> bool {
        let Ok(manifest) = fs::read(&self.manifest) else { return false };
        let inputs = manifest.split(|&byte| byte == 0).skip(1).map(|path| Path::new(OsStr::from_bytes(path)));
        self.executable.is_file() && describe(inputs).is_ok_and(|now| now == manifest)
    }

    /// Keeps a program whose build began at `started`.
    pub fn fill(&self, built: &Built, started: SystemTime) -> Result<()> {
        let manifest = describe(built.inputs.iter().map(PathBuf::as_path)).ok();
        // If a file was saved during the build, we do not know which version went in.
        let during_build = started..=SystemTime::now();
        let settled = built.inputs.iter().all(|input| modified(input).is_ok_and(|time| !during_build.contains(&time)));
        let manifest = manifest.filter(|_| settled && self.reusable).unwrap_or_default();

        let store = || {
            fs::write(&self.manifest, "")?;
            // The old program may be running, so it is replaced and not overwritten.
            let incoming = self.manifest.with_file_name(".incoming");
            fs::copy(&built.executable, &incoming)?;
            fs::rename(incoming, &self.executable)?;
            fs::write(&self.manifest, manifest)
        };
        store().context(|| format!("cannot write `{}`", self.executable.display()))
    }
}

fn describe<'a>(inputs: impl Iterator<Item = &'a Path>) -> io::Result<Vec<u8>> {
    let (mut digest, mut paths) = (Sha256::new(), Vec::new());
    for input in inputs {
        digest.update(Sha256::digest(fs::read(input)?));
        paths.push(0);
        paths.extend(input.as_os_str().as_bytes());
    }
    Ok([hex::encode(digest.finalize()).into_bytes(), paths].concat())
}

fn modified(path: &Path) -> io::Result<SystemTime> {
    path.metadata()?.modified()
}
