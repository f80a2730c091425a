//! Paths that mean the same in every checkout.

use std::path::{Path, PathBuf};

/// The checkout to which paths in a report are made relative.
#[derive(Clone, Debug, Default)]
pub struct Repository {
    /// It is absolute, and holds no link.
    pub root: PathBuf,
    /// The folder that sites' relative paths start from.
    pub here: PathBuf,
}

impl Repository {
    /// Compilers leave links and `..` in the paths that they record.
    pub fn resolve(&self, file: impl AsRef<Path>) -> PathBuf {
        let written = self.here.join(file);
        let stays_inside = |real: &PathBuf| real.starts_with(&self.root) || !self.holds_plainly(&written);
        written.canonicalize().ok().filter(stays_inside).unwrap_or(written)
    }

    /// The path from the root, if the file lies under it.
    pub fn relative(&self, file: impl AsRef<Path>) -> Option<String> {
        let path = self.resolve(file);
        let inside = path.strip_prefix(&self.root).ok().filter(|_| self.holds_plainly(&path))?;
        Some(inside.components().collect::<PathBuf>().to_string_lossy().into_owned())
    }

    /// The same, or else the file's bare name.
    pub fn name(&self, file: impl AsRef<Path>) -> String {
        let bare = || file.as_ref().file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.relative(&file).unwrap_or_else(bare)
    }

    fn holds_plainly(&self, path: &Path) -> bool {
        path.starts_with(&self.root) && !path.iter().any(|part| part == "..")
    }
}
