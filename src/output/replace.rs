//! Writes a report so that its file holds either all of it, or all that it held before.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A file that a report is about to be written to.
pub enum Replaceable {
    /// A regular file or none yet, past any link.
    Path(PathBuf),
    /// Such as `/dev/stdout`, or a file in a folder that we may not write to.
    InPlace(File),
}

impl Replaceable {
    /// Fails now if it is plain that writing will.
    pub fn open(path: &Path) -> io::Result<Replaceable> {
        if path.symlink_metadata().is_err() {
            return beside(path).map(|_| Replaceable::Path(path.into()));
        }
        // This also respects the file's own protection, which a rename would get past.
        let file = File::options().append(true).create(true).open(path)?;
        let names_descriptor = path.is_symlink() && ["/dev", "/proc"].iter().any(|folder| path.starts_with(folder));
        if names_descriptor || !file.metadata()?.is_file() {
            return Ok(Replaceable::InPlace(file));
        }
        let real = path.canonicalize()?;
        match beside(&real) {
            Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => {
                File::create(path).map(Replaceable::InPlace)
            }
            trial => trial.map(|_| Replaceable::Path(real)),
        }
    }

    pub fn write(self, bytes: &[u8]) -> io::Result<()> {
        let path = match self {
            Replaceable::InPlace(mut file) => return file.write_all(bytes),
            Replaceable::Path(path) => path,
        };
        let mut new = beside(&path)?;
        new.as_file_mut().write_all(bytes)?;
        if let Ok(old) = path.metadata() {
            new.as_file().set_permissions(old.permissions())?;
        }
        match new.persist(&path) {
            // A file that is mounted into a container by itself cannot be replaced.
            Err(failure) if failure.error.kind() == ErrorKind::ResourceBusy => fs::write(path, bytes),
            outcome => outcome.map(drop).map_err(|failure| failure.error),
        }
    }
}

/// It has the permissions of any new file: these, less the umask.
fn beside(path: &Path) -> io::Result<NamedTempFile> {
    let made = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(path.with_file_name(""));
    // The name of a temporary file would only confuse.
    made.map_err(|error| error.kind().into())
}
