//! Keeps built programs, so that nvcc runs again only when something that went into one has changed.
//!
//! A build has a folder, named by how it was asked for. The folder holds the list of files that it was built from, a
//! digest of their contents, and the program in a folder named by that digest. So a warpcheck keeps the program that it
//! began with, while another builds the next.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, io};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::Request;
use super::attempt::Built;
use crate::cache;
use crate::error::{Context, Result};
use crate::nvcc::{HEADERS, stubs};

/// The variables through which the environment changes what nvcc builds.
const VARIABLES: [&str; 6] =
    ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"];

/// Flags that bring in files which nvcc does not list, so that we could not tell when they change.
const UNTRACKED: [&str; 3] = ["-L", "-Xlinker", "-optf"];

/// A file beside the program.
const ARCHITECTURE: &str = ".architecture";

/// How much of a digest names a folder.
const DIGITS: usize = 16;

/// One build's place in the cache, which is locked for as long as this lives.
pub struct Entry {
    folder: PathBuf,
    name: OsString,
    /// The digest, then the paths, with a NUL between each two.
    manifest: PathBuf,
    reusable: bool,
    _lock: File,
}

/// A program that stays in the cache for as long as this lives.
pub struct Kept {
    pub executable: PathBuf,
    /// The number of the architecture that it was compiled for.
    pub architecture: Option<u32>,
    _hold: File,
}

impl Entry {
    /// Waits for any other warpcheck that is making the same build.
    pub fn open(nvcc: &Path, request: &Request) -> Result<Entry> {
        let Request { sources, objects, language, flags, architecture, preferred, may_install: _ } = request;
        let mut key = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), HEADERS, stubs::LIBRARIES, env::current_dir().ok(), VARIABLES.map(env::var_os))
            .hash(&mut key);
        (sources, objects, language, flags, architecture, preferred).hash(&mut key);
        for compiler in [Some(nvcc.to_owned()), which::which("gcc").ok()].into_iter().flatten() {
            (&compiler, modified(&compiler).ok()).hash(&mut key);
        }

        let folder = cache::folder(&format!("builds/{:016x}", key.finish()))?;
        Ok(Entry {
            name: sources[0].file_stem().unwrap_or_default().into(),
            manifest: folder.join(".inputs"),
            reusable: !request.has_flag(&UNTRACKED),
            _lock: cache::lock(&folder)?,
            folder,
        })
    }

    /// The program, unless something that went into it has changed.
    pub fn fresh(&self) -> Option<Kept> {
        let manifest = fs::read(&self.manifest).ok()?;
        let inputs = manifest.split(|&byte| byte == 0).skip(1).map(|path| Path::new(OsStr::from_bytes(path)));
        describe(inputs).ok().filter(|now| *now == manifest)?;
        self.keep(&self.version(&manifest)).ok().filter(|kept| kept.executable.is_file())
    }

    /// Keeps a program whose build began at `started`.
    pub fn fill(&self, built: &Built, started: SystemTime) -> Result<Kept> {
        let manifest = describe(built.inputs.iter().map(PathBuf::as_path)).unwrap_or_default();
        let version = self.version(&manifest);
        // If a file was saved during the build, we do not know which version went in.
        let during_build = started..=SystemTime::now();
        let settled = built.inputs.iter().all(|input| modified(input).is_ok_and(|time| !during_build.contains(&time)));

        let store = || {
            fs::write(&self.manifest, "")?;
            fs::read_dir(&self.folder)?.flatten().for_each(|old| cache::remove_unless_held(&old.path()));
            fs::create_dir_all(&version)?;
            fs::write(version.join(ARCHITECTURE), built.architecture.to_string())?;
            let kept = self.keep(&version)?;
            // The same version may be running, so it is replaced and not overwritten.
            let incoming = NamedTempFile::new_in(&version)?.into_temp_path();
            fs::copy(&built.executable, &incoming)?;
            incoming.persist(&kept.executable)?;
            fs::write(&self.manifest, if settled && self.reusable { &manifest[..] } else { &[] })?;
            io::Result::Ok(kept)
        };
        store().context(|| format!("cannot write to `{}`", self.folder.display())).map_err(cache::relocate)
    }

    fn version(&self, manifest: &[u8]) -> PathBuf {
        self.folder.join(OsStr::from_bytes(manifest.get(..DIGITS).unwrap_or(b"unknown")))
    }

    fn keep(&self, version: &Path) -> io::Result<Kept> {
        let architecture = fs::read_to_string(version.join(ARCHITECTURE)).ok().and_then(|text| text.parse().ok());
        Ok(Kept { executable: version.join(&self.name), architecture, _hold: cache::hold(version)? })
    }
}

fn describe<'a>(inputs: impl Iterator<Item = &'a Path>) -> io::Result<Vec<u8>> {
    let mut digest = Sha256::new();
    let mut paths = Vec::new();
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
