//! Replaces the user's files: all of them, or none.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use migrate::fix::File;
use tempfile::NamedTempFile;

use crate::error::{Context, Result};

/// Each pair is a file as it was read, and as it is to be.
pub fn replace(files: &[(File, File)]) -> Result<()> {
    let cannot = |file: &File| format!("cannot write `{}`, so no file was changed", file.path.display());
    // All that can run out of room or lack a right is done before the first file changes, the way back included.
    let stage = |(old, new): &(File, File)| {
        let staged =
            || Ok::<_, io::Error>((fs::canonicalize(&old.path)?, staged(old, &new.text)?, staged(old, &old.text)?));
        staged().context(|| cannot(old))
    };
    let staged: Vec<_> = files.iter().map(stage).collect::<Result<_>>()?;

    let mut done: Vec<(PathBuf, NamedTempFile)> = Vec::new();
    for ((path, new, old), (file, _)) in staged.into_iter().zip(files) {
        if let Err(error) = new.persist(&path) {
            for (path, old) in done {
                old.persist(&path).context(|| format!("cannot put `{}` back as it was", path.display()))?;
            }
            return Err(error).context(|| cannot(file));
        }
        done.push((path, old));
    }
    Ok(())
}

/// A file with this text beside the one that `file` is or links to, and with its permissions.
fn staged(file: &File, text: &[u8]) -> io::Result<NamedTempFile> {
    let path = fs::canonicalize(&file.path)?;
    let permissions = path.metadata()?.permissions();
    if fs::read(&path)? != file.text {
        return Err(io::Error::other("it has changed since it was read"));
    }
    // A rename would get past the file's own protection.
    fs::File::options().append(true).open(&path)?;
    let mut staged = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    staged.write_all(text)?;
    staged.as_file().set_permissions(permissions)?;
    staged.as_file().sync_all()?;
    Ok(staged)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn all_files_are_replaced_or_none() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let edit = |name: &str, old: &str| {
            (File { path: path(name), text: old.into() }, File { path: path(name), text: "new".into() })
        };
        let contents = || ["a", "b"].map(|name| fs::read_to_string(path(name)).unwrap());
        ["a", "b"].into_iter().for_each(|name| fs::write(path(name), "old").unwrap());
        symlink("b", path("link")).unwrap();

        let failure = replace(&[edit("a", "old"), edit("link", "older")]).unwrap_err();
        assert!(failure.message.contains("has changed since it was read"), "{}", failure.message);
        assert_eq!(contents(), ["old", "old"]);

        replace(&[edit("a", "old"), edit("link", "old")]).unwrap();
        assert_eq!(contents(), ["new", "new"]);
        assert!(path("link").is_symlink());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
    }
}
