//! Runs a command so that it changes no file and reaches no network, and yet sees what it has itself written.
//!
//! A seccomp `filter` stops the command at each system call that names a file or could reach outside. A `supervisor`
//! process then judges the call by the `rules`, and bends its paths into a copy-on-write `overlay`. This is PRoot's
//! method. It needs only `ptrace`, which containers allow where they refuse user namespaces.
//!
//! It guards against accidents, not against a program that wants out: that program has already run once unconfined.

mod filter;
mod overlay;
mod rules;
pub mod supervisor;
mod tracee;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use tempfile::TempDir;
use walkdir::WalkDir;

use crate::cache;
use crate::error::Result;

/// It still names this executable after an upgrade has replaced the file.
const OURSELVES: &str = "/proc/self/exe";

/// The place for all that one isolated run writes.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Result<Sandbox> {
        cache::scratch().map(Sandbox)
    }

    /// Starts `program` under the name `name`. Files made after `as_of` are hidden, and only `socket` can be reached.
    pub fn command(&self, program: &OsStr, name: &OsStr, as_of: Option<SystemTime>, socket: &Path) -> Command {
        let as_of = as_of.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let mut command = Command::new(OURSELVES);
        command.arg("isolate").args(as_of.map(|time| format!("--as-of={}", time.as_nanos())));
        command.arg(self.0.path()).arg(socket).arg("--").args([program, name]);
        command
    }

    /// A digest of each file that the run has written, by the path that it knew it by.
    pub fn written(&self) -> BTreeMap<PathBuf, u64> {
        let root = self.0.path().join(overlay::UPPER);
        let files = WalkDir::new(&root).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        files.filter_map(|file| Some((file.path().strip_prefix(&root).ok()?.into(), digest(file.path())?))).collect()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        unlock(self.0.path());
    }
}

/// The run may have made a folder read-only, which could then not be emptied.
fn unlock(folder: &Path) {
    _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir())).for_each(|entry| unlock(&entry.path()));
}

fn digest(file: &Path) -> Option<u64> {
    let mut reader = BufReader::new(File::open(file).ok()?);
    let mut hasher = DefaultHasher::new();
    while let bytes @ [_, ..] = reader.fill_buf().ok()? {
        hasher.write(bytes);
        let count = bytes.len();
        reader.consume(count);
    }
    Some(hasher.finish())
}

/// Whether this system lets us isolate a run. A debugger, an emulator or a policy against `ptrace` prevents it.
pub fn is_available() -> bool {
    static IS_AVAILABLE: LazyLock<bool> = LazyLock::new(|| {
        Sandbox::new().is_ok_and(|sandbox| {
            let mut trial = sandbox.command(OURSELVES.as_ref(), "warpcheck".as_ref(), None, "/".as_ref());
            trial.arg("--version").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            trial.status().is_ok_and(|status| status.success())
        })
    });
    *IS_AVAILABLE
}
