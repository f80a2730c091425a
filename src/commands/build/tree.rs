//! Looks through a build's folders afterwards, for output that cannot be checked and for the paths that are to blame.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use report::NoVerdict;
use walkdir::{DirEntry, WalkDir};

use super::makefiles::{self, text};
use crate::nvcc::stubs;
use crate::nvcc::wrapper::home::MAKE_VARIABLES;
use crate::process::program::executable;

const MAX_NAMED: usize = 5;

/// The build files and new executables in a build's folders.
pub struct BuildTree {
    home: String,
    /// With whether each was written by this build.
    build_files: BTreeSet<(PathBuf, bool)>,
    pub new_executables: BTreeSet<PathBuf>,
}

impl BuildTree {
    pub fn new(folders: impl Iterator<Item = PathBuf>, home: &Path, started: SystemTime) -> BuildTree {
        let mut tree = BuildTree {
            home: home.display().to_string(),
            build_files: BTreeSet::new(),
            new_executables: BTreeSet::new(),
        };
        let is_visible =
            |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        let walk = |folder| WalkDir::new(folder).same_file_system(true).into_iter().filter_entry(is_visible);
        for entry in folders.flat_map(walk).flatten().filter(|entry| entry.file_type().is_file()) {
            let Ok(metadata) = entry.metadata() else { continue };
            let is_new = metadata.modified().is_ok_and(|time| time >= started);
            let path = entry.path().strip_prefix(".").unwrap_or(entry.path()).to_owned();
            if is_build_file(&entry.file_name().to_string_lossy()) {
                tree.build_files.insert((path, is_new));
            } else if is_new && metadata.permissions().mode() & 0o100 != 0 {
                tree.new_executables.insert(path);
            }
        }
        let makefiles = tree.build_files.iter().filter(|(path, _)| is_makefile(path));
        let included = BTreeSet::from_iter(makefiles.flat_map(|(makefile, _)| makefiles::included(makefile)));
        for path in included {
            if !tree.build_files.contains(&(path.clone(), true)) {
                tree.build_files.insert((path, false));
            }
        }
        tree
    }

    /// Whether the project calls a folder of its own `CUDA_DIR`, as in `CUDA_DIR = src/cuda`, and never the toolkit.
    pub fn owns_cuda_dir(&self) -> bool {
        let texts = Vec::from_iter(self.build_files.iter().map(|(path, _)| text(path)));
        let assignments = texts.iter().flat_map(|text| text.lines()).filter_map(makefiles::assignment);
        let values = Vec::from_iter(assignments.filter(|(name, _)| *name == "CUDA_DIR").map(|(_, value)| value));
        values.iter().any(|value| !value.is_empty()) && !values.iter().any(|value| value.starts_with(['/', '~']))
    }

    /// Whether the command was a configure step that found our toolkit.
    pub fn has_recorded_home(&self) -> bool {
        self.build_files.iter().any(|(path, is_new)| *is_new && text(path).contains(&self.home))
    }

    /// Whether the build linked a program that calls the runtime, the driver, cuBLAS or cuRAND.
    pub fn has_linked_a_client(&self) -> bool {
        let is_client = |bytes: Vec<u8>| {
            let is_served = |soname: &str| {
                soname.starts_with("libcudart.so") || stubs::named(soname).is_some_and(|library| library.is_served())
            };
            fatbin::needed_libraries(&bytes).is_ok_and(|needed| needed.iter().any(|soname| is_served(soname)))
        };
        self.new_executables.iter().filter_map(|path| fs::read(path).ok()).any(is_client)
    }

    pub fn unfit_output(&self) -> Option<NoVerdict> {
        let unfit = self.new_executables.iter().find_map(|path| executable::vet(path).err())?;
        Some(NoVerdict::new(unfit.message).with_help("clean the build: part of it was made without `warpcheck build`"))
    }

    pub fn blame(&self, gap: NoVerdict) -> NoVerdict {
        self.blame_under(gap, "build")
    }

    /// Adds to `gap` the lines that lead the build to another toolkit, if there are any. `verb` is our command.
    pub fn blame_under(&self, gap: NoVerdict, verb: &str) -> NoVerdict {
        let mut culprits = Vec::new();
        for (file, _) in &self.build_files {
            for (number, line) in (1..).zip(text(file).lines()).filter(|(_, line)| !is_overridden(file, line)) {
                let culprit = self.foreign_path(line).map(|path| format!("{}:{number} names `{path}`", file.display()));
                culprits.extend(culprit);
            }
        }
        if culprits.is_empty() {
            return gap;
        }
        culprits.truncate(MAX_NAMED);
        let cure = format!(
            "if the build uses such a path, it leads past warpcheck's toolkit. Set its variable on the command line to \
             the like of it in `{}`, or configure afresh under `warpcheck {verb}`",
            self.home
        );
        let help: Vec<String> = gap.help.iter().cloned().chain(culprits).chain([cure]).collect();
        gap.with_help(help.join("\n"))
    }

    /// An absolute path to an nvcc, a static runtime or a toolkit's folder.
    fn foreign_path<'a>(&self, line: &'a str) -> Option<&'a str> {
        let code = line.split('#').next()?;
        let words = code.split(|c: char| c.is_whitespace() || "=\"';:,".contains(c));
        let mut paths = words.map(|word| word.trim_start_matches("-L").trim_end_matches([')', '/']));
        paths.find(|path| {
            let name = path.rsplit('/').next().unwrap_or_default();
            let is_toolkit = name.strip_prefix("cuda").is_some_and(|rest| !rest.contains(char::is_alphabetic))
                && (path.starts_with("/usr/") || path.starts_with("/opt/"));
            let is_part = name == "nvcc" || name == "libcudart_static.a";
            path.starts_with('/') && !path.starts_with(&self.home) && (is_toolkit || is_part)
        })
    }
}

fn is_makefile(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().contains("makefile"))
}

fn is_build_file(name: &str) -> bool {
    let name = name.to_lowercase();
    ["makefile", "gnumakefile", "make."].iter().any(|start| name.starts_with(start))
        || name.ends_with(".mk")
        || is_for_another_tool(&name)
}

/// Whether a build file with this name, in lower case, is one that Make does not read.
fn is_for_another_tool(name: &str) -> bool {
    [".sh", ".ninja"].iter().any(|end| name.ends_with(end))
        || ["cmakelists.txt", "cmakecache.txt", "config.status"].contains(&name)
}

/// Whether the line is an assignment that Make ignores, because our own value for that variable wins.
fn is_overridden(file: &Path, line: &str) -> bool {
    !is_for_another_tool(&file.file_name().unwrap_or_default().to_string_lossy().to_lowercase())
        && !line.starts_with('\t')
        && !line.trim_start().starts_with("override")
        && makefiles::assignment(line).is_some_and(|(name, _)| MAKE_VARIABLES.contains(&name))
}
