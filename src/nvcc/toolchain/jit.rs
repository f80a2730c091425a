//! NVRTC and nvJitLink, which compile kernels while a program runs. They are large, so they are fetched only for a
//! program that needs them.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use report::NoVerdict;

use super::Part;
use crate::error::{Context, Result};
use crate::output::say;

/// One of the two libraries.
pub struct Library {
    pub part: Part,
    /// After `-l`. Its header and its functions start with the same.
    pub name: &'static str,
    /// A function that every user of it calls.
    entry: &'static str,
}

pub const LIBRARIES: [Library; 2] = [
    Library { part: Part::Nvrtc, name: "nvrtc", entry: "nvrtcCreateProgram" },
    Library { part: Part::NvJitLink, name: "nvJitLink", entry: "nvJitLinkCreate" },
];

impl Library {
    pub fn soname(&self) -> String {
        format!("lib{}.so.12", self.name)
    }

    pub fn install(&self) -> Result<()> {
        self.part.install()?;
        // Some programs ask the loader for this name. If it is there already, so much the better.
        _ = symlink(self.soname(), self.part.library_folder()?.join(format!("lib{}.so", self.name)));
        Ok(())
    }

    /// Whether the loader would find none for `executable`, which is linked against it.
    fn is_missing_for(&self, executable: &Path) -> Result<bool> {
        let output = Command::new("ldd").arg(executable).env("LC_ALL", "C").output();
        let output = output.context(|| "cannot ask `ldd` which libraries are missing".into())?;
        Ok(String::from_utf8_lossy(&output.stdout).contains(&format!("{} => not found", self.soname())))
    }

    /// Whether the loader has any version of it for a program that asks while it runs.
    fn is_on_system(&self) -> bool {
        let start = format!("lib{}.so", self.name);
        let registry = fs::read("/etc/ld.so.cache").unwrap_or_default();
        let folders = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let mut files = env::split_paths(&folders).flat_map(fs::read_dir).flatten().flatten();
        holds(&registry, &start) || files.any(|file| file.file_name().to_string_lossy().starts_with(&start))
    }
}

/// Fetches what `executable` needs and this machine lacks. Whoever has the pinned toolchain has agreed to that.
pub fn provide(executable: &Path, may_install: bool) -> Result<()> {
    let may_install = may_install || Part::Compiler.is_installed()?;
    let bytes = fs::read(executable).unwrap_or_default();
    let Ok(needed) = fatbin::needed_libraries(&bytes) else { return Ok(()) };
    for library in &LIBRARIES {
        if library.part.is_installed()? {
            continue;
        }
        let is_linked = needed.iter().any(|soname| *soname == library.soname());
        if is_linked && library.is_missing_for(executable)? {
            match may_install {
                true => library.install()?,
                false => {
                    return Err(NoVerdict::new(format!("the program needs `{}`, which is not here", library.soname()))
                        .with_help("name its folder in LD_LIBRARY_PATH, or give `--install-toolchain` to fetch it"));
                }
            }
        } else if !is_linked && may_install && holds(&bytes, library.entry) && !library.is_on_system() {
            // It may never ask for the library, so it can be tried without.
            _ = library.install().inspect_err(|gap| say(&format!("warning: {}\n", gap.message)));
        }
    }
    Ok(())
}

/// The folders of those that have been fetched.
pub fn folders() -> Result<Vec<PathBuf>> {
    let all: Vec<PathBuf> = LIBRARIES.iter().map(|library| library.part.library_folder()).collect::<Result<_>>()?;
    Ok(all.into_iter().filter(|folder| folder.exists()).collect())
}

fn holds(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}
