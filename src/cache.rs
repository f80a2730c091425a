//! Where warpcheck keeps files: the user's cache, and scratch folders that last for one command.

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{self, Path, PathBuf};
use std::{env, io};

use report::NoVerdict;
use rustix::process::geteuid;
use tempfile::TempDir;

use crate::error::{Context, Result};
use crate::process::interrupt;

const VARIABLE: &str = "WARPCHECK_CACHE";
const PRIVATE: u32 = 0o700;
const LOCK: &str = ".lock";

/// The path of `section` in the cache, which need not exist.
pub fn path(section: &str) -> Result<PathBuf> {
    let chosen = env::var_os(VARIABLE).filter(|value| !value.is_empty()).map(PathBuf::from);
    let root = chosen.or_else(|| Some(dirs::cache_dir()?.join("warpcheck")));
    let root = root.ok_or_else(|| relocate(NoVerdict::new("there is no home folder to keep a cache in")))?;
    let root = path::absolute(root).context(|| "cannot find the cache".into())?;
    let top = root.join(section.split('/').next().unwrap_or(section));
    keep_private(&root, &top).context(|| format!("cannot use `{}`", top.display())).map_err(|gap| {
        gap.with_help(format!("code is run from the cache, so set {VARIABLE} to a folder that is yours alone"))
    })?;
    Ok(root.join(section))
}

/// The root may hold other things and keeps its permissions. The folder `top` in it is ours, if it is there.
fn keep_private(root: &Path, top: &Path) -> io::Result<()> {
    const STICKY: u32 = 0o1000;
    const OTHERS_WRITE: u32 = 0o002;
    if root.metadata().is_ok_and(|root| root.mode() & (STICKY | OTHERS_WRITE) == OTHERS_WRITE) {
        return Err(io::Error::other("anyone can replace it"));
    }
    let (Ok(link), Ok(folder)) = (top.symlink_metadata(), top.metadata()) else { return Ok(()) };
    if [&link, &folder].iter().any(|it| it.uid() != geteuid().as_raw()) {
        Err(io::Error::other("it belongs to another user"))
    } else if folder.mode() & 0o077 != 0 {
        fs::set_permissions(top, Permissions::from_mode(PRIVATE))
    } else {
        Ok(())
    }
}

/// Makes `section` if need be. Code is run from the cache, so only its owner may enter.
pub fn folder(section: &str) -> Result<PathBuf> {
    let folder = path(section)?;
    let made = DirBuilder::new().recursive(true).mode(PRIVATE).create(&folder);
    made.context(|| format!("cannot create `{}`", folder.display())).map_err(relocate)?;
    // Another user may have made it since we looked.
    path(section)
}

/// Keeps other warpchecks out of `folder` until the result is dropped, or this process dies.
pub fn lock(folder: &Path) -> Result<File> {
    let folder = folder.to_owned();
    interrupt::attend(move || {
        let locked = File::create(folder.join(LOCK)).and_then(|file| file.lock().map(|()| file));
        locked.context(|| format!("cannot lock `{}`", folder.display())).map_err(relocate)
    })
}

/// Keeps [`remove_unless_held`] from removing `folder`, for as long as the result lives.
pub fn hold(folder: &Path) -> io::Result<File> {
    let file = File::options().read(true).append(true).create(true).open(folder.join(LOCK))?;
    file.lock_shared().map(|()| file)
}

pub fn remove_unless_held(folder: &Path) {
    if File::create(folder.join(LOCK)).is_ok_and(|file| file.try_lock().is_ok()) {
        _ = fs::remove_dir_all(folder);
    }
}

/// A private folder whose path is short and plain: nvcc hands it to a shell, the loader splits it at spaces and colons,
/// and a socket's path must fit in 108 bytes.
pub fn scratch() -> Result<TempDir> {
    let is_plain = |path: &str| {
        path.starts_with('/')
            && path.len() < 64
            && path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
    };
    let parent = Some(env::temp_dir()).filter(|path| path.to_str().is_some_and(is_plain)).unwrap_or("/tmp".into());
    let made =
        tempfile::Builder::new().prefix("warpcheck-").permissions(Permissions::from_mode(PRIVATE)).tempdir_in(parent);
    made.context(|| "cannot create a temporary folder".into())
}

pub fn relocate(gap: NoVerdict) -> NoVerdict {
    gap.with_help(format!("set {VARIABLE} to a folder that you can write to, on a disk with room"))
}
