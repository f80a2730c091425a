//! Where warpcheck keeps files: the user's cache, and scratch folders that last for one command.

use std::env;
use std::fs::{DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{self, Path, PathBuf};

use report::Gap;
use tempfile::TempDir;

use crate::error::{Context, Result};

const VARIABLE: &str = "WARPCHECK_CACHE";
const PRIVATE: u32 = 0o700;

/// The path of `section` in the cache, which need not exist.
pub fn path(section: &str) -> Result<PathBuf> {
    let chosen = env::var_os(VARIABLE).filter(|value| !value.is_empty()).map(PathBuf::from);
    let root = chosen.or_else(|| Some(dirs::cache_dir()?.join("warpcheck")));
    let root = root.ok_or_else(|| relocate(Gap::new("there is no home folder to keep a cache in")))?;
    path::absolute(root.join(section)).context(|| "cannot find the cache".into())
}

/// Makes `section` if need be. Code is run from the cache, so only its owner may enter.
pub fn folder(section: &str) -> Result<PathBuf> {
    let folder = path(section)?;
    let made = DirBuilder::new().recursive(true).mode(PRIVATE).create(&folder);
    made.context(|| format!("cannot create `{}`", folder.display())).map_err(relocate)?;
    Ok(folder)
}

/// Keeps other warpchecks out of `folder` until the result is dropped, or this process dies.
pub fn lock(folder: &Path) -> Result<File> {
    let locked = File::create(folder.join(".lock")).and_then(|file| file.lock().map(|()| file));
    locked.context(|| format!("cannot lock `{}`", folder.display())).map_err(relocate)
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

fn relocate(gap: Gap) -> Gap {
    gap.with_help(format!("set {VARIABLE} to a folder that you can write to"))
}
