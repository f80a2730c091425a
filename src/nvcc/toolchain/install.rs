//! Puts a part of the pinned toolchain into the cache, so that it appears whole or not at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, io};

use indicatif::HumanBytes;
use report::NoVerdict;
use walkdir::WalkDir;

use super::download::download_all;
use super::packages::{self, Package};
use super::{NVCC, PINNED, SECTION};
use crate::cache;
use crate::error::{Context, Result};
use crate::output::say;
use crate::process::interrupt;

/// Where a package keeps its headers and libraries.
const TARGET: &str = "targets/x86_64-linux";

/// What is installed by itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Compiler,
    /// They go among the compiler's own, which may be in use.
    Headers,
    Nvrtc,
    NvJitLink,
}

impl Part {
    pub fn title(self) -> &'static str {
        match self {
            Part::Compiler => "CUDA 12.9",
            Part::Headers => "the headers of CUDA 12.9's libraries",
            Part::Nvrtc => "NVRTC 12.9",
            Part::NvJitLink => "nvJitLink 12.9",
        }
    }

    fn packages(self) -> &'static [Package] {
        match self {
            Part::Compiler => packages::COMPILER,
            Part::Headers => packages::HEADERS,
            Part::Nvrtc => packages::NVRTC,
            Part::NvJitLink => packages::NVJITLINK,
        }
    }

    fn home(self) -> Result<PathBuf> {
        Ok(cache::path(SECTION)?.join(match self {
            Part::Compiler | Part::Headers => PINNED,
            Part::Nvrtc => "nvrtc-12.9",
            Part::NvJitLink => "nvjitlink-12.9",
        }))
    }

    pub fn library_folder(self) -> Result<PathBuf> {
        Ok(self.home()?.join(TARGET).join("lib"))
    }

    /// What is there only once all the rest is.
    fn seal(self) -> Result<PathBuf> {
        match self {
            Part::Compiler => Ok(self.home()?.join(NVCC)),
            Part::Headers => Ok(self.home()?.join("library-headers.done")),
            Part::Nvrtc | Part::NvJitLink => self.library_folder(),
        }
    }

    pub fn is_installed(self) -> Result<bool> {
        Ok(self.seal()?.exists())
    }

    /// Whether it keeps this file of its packages. The headers' packages have links to libraries that we do not fetch,
    /// and NVRTC's has a second build of itself.
    fn keeps(self, file: &Path) -> bool {
        match self {
            Part::Compiler => true,
            Part::Headers => file.starts_with(Path::new(TARGET).join("include")),
            Part::Nvrtc | Part::NvJitLink => file.starts_with(TARGET) && !file.to_string_lossy().contains(".alt."),
        }
    }

    /// Does nothing if it is installed.
    pub fn install(self) -> Result<()> {
        if self.is_installed()? {
            return Ok(());
        } else if (env::consts::OS, env::consts::ARCH) != ("linux", "x86_64") {
            return Err(NoVerdict::new("the pinned toolchain is for x86-64 Linux")
                .with_help("install CUDA, and put nvcc on PATH"));
        }
        interrupt::attend(move || {
            let folder = cache::folder(SECTION)?;
            let _lock = cache::lock(&folder)?;
            // Another warpcheck may have done the work while we waited for the lock.
            if self.is_installed()? { Ok(()) } else { self.assemble(&folder) }
        })
    }

    /// Fills a folder beside its home, and then moves that into place.
    fn assemble(self, section: &Path) -> Result<()> {
        let home = self.home()?;
        let staging = section.join("partial");
        let downloads = section.join("downloads");
        let cannot_write = || format!("cannot write to `{}`", section.display());
        clear(&staging).and_then(|()| fs::create_dir(&staging)).context(cannot_write)?;
        fs::create_dir_all(&downloads).context(cannot_write)?;

        say(&format!(
            "Installing {} ({} from conda-forge) into {}\n\
             It is NVIDIA's software, under the CUDA Toolkit End User License Agreement: https://docs.nvidia.com/cuda/eula/\n",
            self.title(),
            HumanBytes(self.packages().iter().map(|package| package.bytes).sum()),
            home.display()
        ));
        download_all(self.packages(), &downloads)?;
        for name in self.packages().iter().map(Package::name) {
            self.unpack(&downloads.join(name), &staging).context(|| format!("cannot unpack `{name}`"))?;
        }
        let seal = self.seal()?;
        let placed = match self {
            Part::Headers => move_files(&staging, &home).and_then(|()| fs::write(seal, "")),
            _ => clear(&home).and_then(|()| fs::rename(&staging, &home)),
        };
        placed.context(cannot_write)?;
        self.packages().iter().for_each(|package| _ = fs::remove_file(downloads.join(package.name())));
        say(&format!("Installed {}\n", self.title()));
        Ok(())
    }

    /// A `.conda` file is a zip, whose member `pkg-*.tar.zst` holds the files.
    fn unpack(self, archive: &Path, folder: &Path) -> io::Result<()> {
        let mut zip = zip::ZipArchive::new(File::open(archive)?)?;
        for index in 0..zip.len() {
            let member = zip.by_index(index)?;
            if !member.name_raw().starts_with(b"pkg-") {
                continue;
            }
            for entry in tar::Archive::new(zstd::Decoder::new(member)?).entries()? {
                let mut entry = entry?;
                if self.keeps(&entry.path()?) {
                    entry.unpack_in(folder)?;
                }
            }
        }
        Ok(())
    }
}

fn move_files(from: &Path, to: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let place = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        if entry.file_type().is_dir() { fs::create_dir_all(place)? } else { fs::rename(entry.path(), place)? }
    }
    clear(from)
}

fn clear(folder: &Path) -> io::Result<()> {
    if folder.exists() { fs::remove_dir_all(folder) } else { Ok(()) }
}
