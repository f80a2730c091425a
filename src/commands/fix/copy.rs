//! The scratch copy. It repeats the originals' absolute paths under a root of its own, so relative ones keep working.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{io, iter};

use migrate::fix::normalised;
use walkdir::{DirEntry, WalkDir};

const SOURCE_EXTENSIONS: [&str; 13] =
    ["cu", "cuh", "h", "hh", "hpp", "hxx", "inl", "inc", "tcc", "c", "cc", "cpp", "cxx"];

pub fn is_source(path: &Path) -> bool {
    path.extension().and_then(OsStr::to_str).is_some_and(|extension| SOURCE_EXTENSIONS.contains(&extension))
}

/// A copy of the user's files, under a root of its own.
pub struct Copy {
    pub root: PathBuf,
}

impl Copy {
    /// `original` is absolute.
    pub fn of(&self, original: &Path) -> PathBuf {
        self.root.join(original.strip_prefix("/").unwrap_or(original))
    }

    pub fn original(&self, path: &str) -> String {
        path.strip_prefix(&*self.root.to_string_lossy()).unwrap_or(path).into()
    }

    pub fn clear(&self) -> io::Result<()> {
        fs::create_dir_all(&self.root).and_then(|()| fs::remove_dir_all(&self.root))
    }

    /// Takes the place of a link, so that nothing is written through one to an original.
    pub fn write(&self, original: &Path, text: &[u8]) -> io::Result<()> {
        let path = self.of(&normalised(original));
        // A path such as `a/../b.h` needs `a` too.
        fs::create_dir_all(self.of(original).parent().unwrap_or(&self.root))?;
        if path.symlink_metadata().is_ok() {
            fs::remove_file(&path)?;
        }
        fs::write(path, text)
    }

    /// Sources are dated later than all else, so that a build that misses a dependency still rebuilds everything.
    pub fn tree(&self, folder: &Path) -> io::Result<()> {
        let now = SystemTime::now();
        for entry in entries(folder, &self.root) {
            let (entry, to) = entry.map(|entry| (entry.clone(), self.of(entry.path())))?;
            if entry.file_type().is_dir() {
                fs::create_dir_all(to)?;
            } else if entry.file_type().is_symlink() {
                // A link out of the project still leads there, and one within it stays within the copy.
                let target = normalised(&entry.path().with_file_name(fs::read_link(entry.path())?));
                symlink(if target.starts_with(folder) { self.of(&target) } else { target }, to)?;
            } else if entry.file_type().is_file() {
                fs::copy(entry.path(), &to)?;
                let age = Duration::from_secs(if is_source(&to) { 60 } else { 120 });
                File::open(to)?.set_modified(now - age)?;
            }
        }
        Ok(())
    }

    /// A path, or a flag that ends in one, that names the copy if there is one and the original otherwise.
    pub fn redirect(&self, word: &OsStr, here: &Path) -> OsString {
        let text = word.to_string_lossy();
        let flag =
            ["-I", "-L"].into_iter().find(|flag| text.starts_with(flag)).or_else(|| Some(&text[..=text.find('=')?]));
        let flag = flag.filter(|_| text.starts_with('-')).unwrap_or_default();
        let path = here.join(&text[flag.len()..]);
        if text.len() == flag.len() || text.starts_with("-D") || !path.exists() {
            return word.into();
        }
        let path = if self.of(&normalised(&path)).exists() { self.of(&normalised(&path)) } else { path };
        iter::once(OsString::from(flag)).chain([path.into()]).collect()
    }
}

/// Leaves out version control, and CMake's build folders, which would lead a build back to the originals.
pub fn entries(folder: &Path, scratch: &Path) -> impl Iterator<Item = io::Result<DirEntry>> {
    let is_wanted = move |entry: &DirEntry| {
        let is_configured = entry.path().join("CMakeCache.txt").exists() && entry.depth() > 0;
        let name = entry.file_name();
        !is_configured
            && !entry.path().starts_with(scratch)
            && ![".git", ".hg", ".svn", "CMakeCache.txt"].iter().any(|it| name == *it)
    };
    WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_wanted).map(|entry| Ok(entry?))
}
