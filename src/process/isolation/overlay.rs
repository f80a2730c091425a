//! A copy-on-write view of the whole file system, as overlayfs gives, made only by translating paths.
//!
//! A file is copied to the *upper* folder, under its own absolute path, before it is first changed. From then on the
//! copy stands for it. A *seen* path is one as the program knows it, made absolute and free of links.

use std::collections::BTreeMap;
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::io::Errno;

use crate::cache;
use crate::process::program::python;

pub const UPPER: &str = "upper";
/// Holds a folder of empty entries each time the program opens one that has both real and upper entries.
const LISTINGS: &str = "listings";
const MAX_LINKS: u32 = 40;
const HARMLESS_DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// What a system call does with a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Looks at it without opening it.
    Inspect,
    Read,
    Write,
    /// Opens it, and drops its contents.
    Overwrite,
    /// Makes it, or changes it without opening it.
    Change,
    /// Removes it, unless it is a folder.
    Remove,
    /// Renames another over it, or removes it if it is a folder.
    Replace,
    /// Renames it.
    Move,
}

/// Where a call is to go.
pub enum Target {
    AsGiven,
    Bent(PathBuf),
}

/// The files of one isolated run.
pub struct Overlay {
    upper: PathBuf,
    listings: PathBuf,
    /// The seen path of each folder in `listings`, by its number.
    listed: Vec<PathBuf>,
    /// The real files that count as gone, each with all that is in it.
    masked: HashSet<PathBuf>,
    /// Real files that were made later count as not made yet.
    as_of: Option<SystemTime>,
    /// Except in these folders of our cache, or Python's clients would compile everything again in each run.
    ageless: Vec<PathBuf>,
}

/// What is at a seen path.
enum Entry {
    /// A folder may have upper entries too.
    Real(Metadata),
    Upper(Metadata),
    Missing,
    /// A pipe or a deleted file, behind a link in `/proc`.
    Nameless,
}

/// A path that has been followed to its end.
struct Resolved {
    seen: PathBuf,
    entry: Entry,
    /// Whether it led through real files alone, so that the kernel would come to the same place.
    is_real: bool,
}

impl Overlay {
    pub fn create(folder: &Path, as_of: Option<SystemTime>) -> io::Result<Overlay> {
        let folder = folder.canonicalize()?;
        let upper = folder.join(UPPER);
        let listings = folder.join(LISTINGS);
        fs::create_dir(&upper).and_then(|()| fs::create_dir(&listings))?;
        let ageless = [python::BUILDS, "nvidia"].iter().filter_map(|it| cache::path(it).ok()?.canonicalize().ok());
        Ok(Overlay { upper, listings, listed: Vec::new(), masked: HashSet::new(), as_of, ageless: ageless.collect() })
    }

    /// Whether this actual path is of a file that the run may change.
    pub fn holds(&self, actual: &Path) -> bool {
        actual.starts_with(&self.upper)
    }

    /// Readies an absolute path for `access`. `own_folder` is the caller's in `/proc`.
    pub fn translate(&mut self, path: &Path, follows: bool, access: Access, own_folder: &Path) -> io::Result<Target> {
        let bytes = path.as_os_str().as_bytes();
        let names_folder = bytes.ends_with(b"/") || bytes.ends_with(b"/.");
        let Resolved { seen, entry, is_real } = self.resolve(path, follows || names_folder, own_folder)?;
        let opens = matches!(access, Access::Read | Access::Write | Access::Overwrite);
        let is_own = seen.starts_with(own_folder);
        let unchanged = || if is_real { Target::AsGiven } else { Target::Bent(seen.clone()) };

        let actual = match (entry, access) {
            (Entry::Real(file) | Entry::Upper(file), _) if names_folder && !file.is_dir() => Err(Errno::NOTDIR)?,
            (Entry::Missing, Access::Inspect | Access::Read) => Err(Errno::NOENT)?,
            (Entry::Real(_) | Entry::Nameless, _) if is_own || access == Access::Inspect => return Ok(unchanged()),
            (Entry::Nameless, _) => Err(Errno::ACCESS)?,
            (Entry::Real(file) | Entry::Upper(file), _) if opens && is_device(&file) => match seen.to_str() {
                Some("/dev/tty") => "/dev/null".into(),
                Some(name) if HARMLESS_DEVICES.contains(&name) => seen,
                _ => Err(Errno::ACCESS)?,
            },
            // Even reading a pipe takes something from somebody.
            (Entry::Real(file), _) if opens && file.file_type().is_fifo() => Err(Errno::ACCESS)?,
            (Entry::Real(file), Access::Read) if file.is_dir() && self.is_altered(&seen) => self.list(&seen)?,
            (Entry::Real(_), Access::Read) => return Ok(unchanged()),
            (Entry::Real(file), _) => self.copy_up(&seen, &file, access)?,
            (Entry::Upper(_), _) => self.upper_path(&seen),
            (Entry::Missing, _) => self.make_way(&seen)?,
        };
        Ok(Target::Bent(actual))
    }

    /// Walks a path as the kernel would, were the overlay real.
    fn resolve(&self, path: &Path, follows: bool, own_folder: &Path) -> io::Result<Resolved> {
        let names = |path: &Path| Vec::from_iter(path.iter().rev().map(OsStr::to_owned));
        let mut pending: Vec<OsString> = names(path);
        let mut seen = PathBuf::from("/");
        let mut is_real = true;
        let mut links = 0;
        while let Some(name) = pending.pop() {
            match name.as_bytes() {
                b"." => continue,
                b".." => _ = seen.pop(),
                _ => seen.push(name),
            }
            // The program meets actual paths as those of its current folder and its descriptors.
            if let Some(meant) = self.meaning(&seen) {
                seen = meant;
                is_real = false;
            }
            let is_passed = follows || !pending.is_empty();
            if is_passed && (seen == Path::new("/proc/self") || seen == Path::new("/proc/thread-self")) {
                seen = own_folder.into();
            }
            if self.upper.starts_with(&seen) || seen == self.listings {
                continue;
            }

            let entry = self.entry(&seen);
            is_real &= matches!(entry, Entry::Real(_));
            match &entry {
                Entry::Real(file) | Entry::Upper(file) if file.is_symlink() && is_passed => {
                    let link = if matches!(entry, Entry::Real(_)) { seen.clone() } else { self.upper_path(&seen) };
                    let target = fs::read_link(link)?;
                    if seen.starts_with("/proc") && !seen.with_file_name(&target).exists() {
                        return Ok(Resolved { seen, entry: Entry::Nameless, is_real });
                    }
                    links += 1;
                    if links > MAX_LINKS {
                        return Err(Errno::LOOP.into());
                    }
                    pending.extend(names(&target));
                    seen.pop();
                }
                _ if pending.is_empty() => return Ok(Resolved { seen, entry, is_real }),
                Entry::Real(file) | Entry::Upper(file) if file.is_dir() => {}
                Entry::Missing => return Err(Errno::NOENT.into()),
                _ => return Err(Errno::NOTDIR.into()),
            }
        }
        Ok(Resolved { entry: self.entry(&seen), seen, is_real })
    }

    /// The seen folder that one of our own stands for.
    fn meaning(&self, actual: &Path) -> Option<PathBuf> {
        if actual == self.upper {
            return Some("/".into());
        }
        let number: usize = actual.strip_prefix(&self.listings).ok()?.to_str()?.parse().ok()?;
        self.listed.get(number).cloned()
    }

    fn entry(&self, seen: &Path) -> Entry {
        match (self.upper_path(seen).symlink_metadata().ok(), self.real(seen)) {
            (Some(upper), Some(real)) if upper.is_dir() && real.is_dir() => Entry::Real(real),
            (Some(upper), _) => Entry::Upper(upper),
            (None, Some(real)) => Entry::Real(real),
            (None, None) => Entry::Missing,
        }
    }

    fn real(&self, seen: &Path) -> Option<Metadata> {
        let is_masked = seen.ancestors().any(|path| self.masked.contains(path));
        let is_too_new = |file: &Metadata| file.created().ok().zip(self.as_of).is_some_and(|(made, now)| made > now);
        let is_ageless = || self.ageless.iter().any(|folder| seen.starts_with(folder));
        seen.symlink_metadata().ok().filter(|file| !is_masked && (!is_too_new(file) || is_ageless()))
    }

    fn upper_path(&self, seen: &Path) -> PathBuf {
        self.upper.join(seen.strip_prefix("/").unwrap_or(seen))
    }

    /// Makes the upper folder for a file, and returns the file's place in it.
    fn make_way(&self, seen: &Path) -> io::Result<PathBuf> {
        let actual = self.upper_path(seen);
        fs::create_dir_all(actual.parent().unwrap_or(&self.upper)).and(Ok(actual))
    }

    /// Returns the copy, which stands for the real file from now on.
    fn copy_up(&mut self, seen: &Path, file: &Metadata, access: Access) -> io::Result<PathBuf> {
        let actual = self.make_way(seen)?;
        if file.is_dir() {
            if access == Access::Replace && !self.entries(seen).is_empty() {
                return Err(Errno::NOTEMPTY.into());
            }
            fs::create_dir_all(&actual)?;
            if access == Access::Move {
                self.copy_up_entries(seen)?;
            }
        } else if file.is_symlink() {
            symlink(fs::read_link(seen)?, &actual)?;
        } else if is_device(file) {
            return Err(Errno::PERM.into());
        } else {
            let mut copy = File::create(&actual)?;
            if file.is_file() && !matches!(access, Access::Overwrite | Access::Remove) {
                let copied = File::open(seen).and_then(|mut real| io::copy(&mut real, &mut copy));
                copied.inspect_err(|_| _ = fs::remove_file(&actual))?;
            }
            copy.set_modified(file.modified()?).and_then(|()| copy.set_permissions(file.permissions()))?;
        }
        if !file.is_dir() || matches!(access, Access::Replace | Access::Move) {
            self.masked.insert(seen.into());
        }
        Ok(actual)
    }

    fn copy_up_entries(&mut self, folder: &Path) -> io::Result<()> {
        for seen in self.entries(folder).into_keys().map(|name| folder.join(name)) {
            if let Entry::Real(file) = self.entry(&seen) {
                self.copy_up(&seen, &file, Access::Move)?;
            }
        }
        Ok(())
    }

    /// Whether a real folder's entries are not those that the program is to see.
    fn is_altered(&self, seen: &Path) -> bool {
        let has_new_entries = |now| seen.metadata().and_then(|folder| folder.modified()).is_ok_and(|time| time > now);
        self.upper_path(seen).exists() || !seen.starts_with("/proc") && self.as_of.is_some_and(has_new_entries)
    }

    fn entries(&self, seen: &Path) -> BTreeMap<OsString, Metadata> {
        let folders = [seen.to_owned(), self.upper_path(seen)];
        let names = folders.into_iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.file_name());
        let visible = |name: OsString| match self.entry(&seen.join(&name)) {
            Entry::Real(file) | Entry::Upper(file) => Some((name, file)),
            Entry::Missing | Entry::Nameless => None,
        };
        names.filter_map(visible).collect()
    }

    /// A folder with the names and types of what is in `seen`.
    fn list(&mut self, seen: &Path) -> io::Result<PathBuf> {
        let listing = self.listings.join(self.listed.len().to_string());
        self.listed.push(seen.into());
        fs::create_dir(&listing)?;
        for (name, file) in self.entries(seen) {
            match listing.join(name) {
                path if file.is_dir() => fs::create_dir(path)?,
                path if file.is_symlink() => symlink(".", path)?,
                path => drop(File::create(path)?),
            }
        }
        Ok(listing)
    }
}

fn is_device(file: &Metadata) -> bool {
    file.file_type().is_char_device() || file.file_type().is_block_device()
}
