//! A toolkit laid out as builds expect, made of links to the real one. It lasts, since configure steps record its paths.
//!
//! - `bin/nvcc`: a script that starts our wrapper.
//! - `libexec/nvcc`: the real nvcc, with a profile that makes this folder its toolkit.
//! - `include`, `nvvm`: the real ones, and our own headers.
//! - `lib64`: the real libraries, but the shared runtime under both its names, and stubs for the others that we know.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use report::NoVerdict;
use sha2::{Digest, Sha256};

use super::prepended;
use super::toolkit::Toolkit;
use crate::cache;
use crate::error::{Context, Result};
use crate::nvcc::stubs::Role;
use crate::nvcc::toolchain::jit;
use crate::nvcc::{HEADERS, stubs};

pub const REAL_NVCC: &str = "libexec/nvcc";
const TOOLS: [&str; 9] =
    ["__nvcc_device_query", "bin2c", "crt", "cudafe++", "cuobjdump", "fatbinary", "nvdisasm", "nvlink", "ptxas"];

/// The libraries that are stubs even where the toolkit has them, with the headers that declare their functions.
pub const STUBBED: [&str; 8] = ["cuda", "cublas", "cublasLt", "cufft", "curand", "cusparse", "cusolver", "nvidia-ml"];
const STUBBED_HEADERS: &str = "cuda.h cudaGL.h cudaProfiler.h cublas.h cublas_api.h cublasLt.h cublasXt.h cufft.h \
                               cufftXt.h curand.h cusparse.h cusolverDn.h cusolverSp.h cusolver_common.h nvml.h";
/// NVTX needs no library any more, but old builds still link one.
pub const EMPTY: &str = "nvToolsExt";
/// What configure scripts link to see whether a library is there. They need no header.
const PROBED: &str = "cuInit cublasInit cublasCreate_v2 cublasSgemm cublasSgemm_v2 cufftPlan1d cufftPlanMany";

/// Names for the toolkit's folder that also override a Makefile's own value.
pub const MAKE_VARIABLES: [&str; 6] =
    ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDA_INSTALL_PATH", "CUDA_TOOLKIT_PATH", "CUDA_DIR"];
/// Those that are only set in the environment.
const CMAKE_VARIABLES: [&str; 3] = ["CUDA_BIN_PATH", "CUDA_TOOLKIT_ROOT_DIR", "CUDAToolkit_ROOT"];

/// The folder that a build takes for the CUDA toolkit.
pub struct Home {
    pub path: PathBuf,
}

/// Within a build, the nvcc on PATH is our own.
pub fn unwrapped(nvcc: PathBuf) -> PathBuf {
    nvcc.with_file_name("..").join(REAL_NVCC).canonicalize().unwrap_or(nvcc)
}

impl Home {
    /// Brings the home for this nvcc up to date. What is unchanged keeps its time, so that nothing is rebuilt for it.
    pub fn prepare(nvcc: &Path) -> Result<Home> {
        let (home, _lock) = Home::locked(nvcc, "")?;
        let toolkit = Toolkit::of(nvcc)?;
        let filled = home.add_tools(&toolkit, "nvcc", "nvvm/bin").and_then(|()| home.add_headers(&toolkit));
        filled
            .and_then(|()| home.add_libraries(&toolkit))
            .context(|| format!("cannot fill `{}`", home.path.display()))?;
        home.add_stubs()?;
        jit::LIBRARIES.iter().try_for_each(|library| home.add_jit_stub(library))?;
        Ok(home)
    }

    /// The folder for this nvcc, whose name ends with `suffix`, and the lock on it.
    pub(super) fn locked(nvcc: &Path, suffix: &str) -> Result<(Home, fs::File)> {
        // Reports take `nvidia/*/include` for the toolkit's headers, and point past them to the user's code.
        let name = hex::encode(&Sha256::digest(nvcc.as_os_str().as_bytes())[..6]);
        let path = cache::folder(&format!("nvidia/{name}{suffix}"))?;
        cache::lock(&path).map(|lock| (Home { path }, lock))
    }

    /// Make cannot cope with every path.
    pub fn vet_path(&self) -> Result<()> {
        if !self.path.to_str().is_some_and(|path| path.chars().all(|c| c.is_alphanumeric() || "/._-+@".contains(c))) {
            return Err(NoVerdict::new(format!("builds cannot use a toolkit in `{}`", self.path.display()))
                .with_help("set WARPCHECK_CACHE to a folder with no space or punctuation in its path, as Make needs"));
        }
        Ok(())
    }

    pub fn libraries(&self) -> PathBuf {
        self.path.join("lib64")
    }

    /// The environment that leads a build here. The compiler's search paths serve those that look in a fixed folder.
    /// `owns_cuda_dir` says that the project uses `CUDA_DIR` for a folder of its own.
    pub fn variables(&self, owns_cuda_dir: bool) -> Vec<(&'static str, OsString)> {
        let overridden = MAKE_VARIABLES.iter().filter(|name| !owns_cuda_dir || **name != "CUDA_DIR");
        let overrides = overridden.map(|name| format!("{name}={}", self.path.display()));
        let inherited = env::var("MAKEFLAGS").ok().filter(|flags| !flags.is_empty());
        let make_flags: Vec<String> = inherited.into_iter().chain(overrides).collect();
        let mut variables = vec![
            prepended("PATH", self.path.join("bin"), ":"),
            prepended("LIBRARY_PATH", self.path.join("lib64"), ":"),
            prepended("C_INCLUDE_PATH", self.path.join("include"), ":"),
            prepended("CPLUS_INCLUDE_PATH", self.path.join("include"), ":"),
            ("MAKEFLAGS", make_flags.join(" ").into()),
        ];
        variables
            .extend(MAKE_VARIABLES.into_iter().chain(CMAKE_VARIABLES).map(|name| (name, self.path.clone().into())));
        variables.extend(["CUDACXX", "CUDA_NVCC_EXECUTABLE"].map(|name| (name, self.path.join("bin/nvcc").into())));
        variables
    }

    /// A tool that is one of our own commands. It is no link, because builds follow links to find the toolkit.
    pub(super) fn add_script(&self, name: &str, command: &str) -> io::Result<()> {
        let home = self.path.display();
        let executable = env::current_exe()?;
        let executable = shlex::bytes::try_quote(executable.as_os_str().as_bytes()).map_err(io::Error::other)?;
        self.write(
            name,
            [b"#!/bin/sh\nexec ", &*executable, format!(" {command} {home} -- \"$@\"\n").as_bytes()].concat(),
        )
    }

    /// `wrapper` is the command that stands for nvcc, and `cicc` the folder in which the real nvcc finds that tool.
    pub(super) fn add_tools(&self, toolkit: &Toolkit, wrapper: &str, cicc: &str) -> io::Result<()> {
        let home = self.path.display();
        self.add_script("bin/nvcc", wrapper)?;
        for tool in TOOLS {
            self.link(&format!("bin/{tool}"), &toolkit.tools.join(tool))?;
        }
        self.link(REAL_NVCC, &toolkit.tools.join("nvcc"))?;
        self.link("libexec/crt", &toolkit.tools.join("crt"))?;
        self.link("nvvm/bin", &toolkit.nvvm_tools)?;
        self.link("nvvm/libdevice", &toolkit.libdevice)?;
        let profile = format!(
            "TOP = {home}\n\
             CICC_PATH = $(TOP)/{cicc}\n\
             NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice\n\
             PATH += $(TOP)/bin:$(CICC_PATH):\n\
             INCLUDES += \"-I$(TOP)/include\" $(_SPACE_)\n\
             SYSTEM_INCLUDES += \"-isystem\" \"$(TOP)/include/cccl\" $(_SPACE_)\n\
             LIBRARIES =+ $(_SPACE_) \"-L$(TOP)/lib64/stubs\" \"-L$(TOP)/lib64\"\n"
        );
        self.write("libexec/nvcc.profile", profile)
    }

    pub(super) fn add_headers(&self, toolkit: &Toolkit) -> io::Result<()> {
        let real = entries(toolkit.headers.as_slice())?;
        real.iter().try_for_each(|(name, path)| self.link(&format!("include/{name}"), path))?;
        let mut ours = HEADERS.iter().filter(|(name, _)| !real.contains_key(*name));
        ours.try_for_each(|(name, text)| self.write(&format!("include/{name}"), text))
    }

    /// The linker takes a text file for a script, whatever its name.
    fn add_libraries(&self, toolkit: &Toolkit) -> io::Result<()> {
        let folder = self.path.join("lib64");
        let real = entries(&toolkit.libraries)?;
        let runtime = real.iter().find(|(name, _)| name.starts_with("libcudart.so"));
        let (_, runtime) = runtime.ok_or(io::Error::other("the toolkit has no shared runtime, `libcudart.so`"))?;
        self.link("lib64/libcudart.so", runtime)?;
        self.write("lib64/libcudart_static.a", format!("INPUT(\"{}/libcudart.so\")\n", folder.display()))?;
        let mut replaced = vec!["libcudart.so".to_owned(), "libcudart_static.a".to_owned()];
        for library in stubs::LIBRARIES.iter().filter(|library| STUBBED.contains(&library.name)) {
            let name = library.name;
            let script = match library.role {
                Role::Served(_) => format!("INPUT(\"{}/{}\")\n", folder.display(), self.soname(library)),
                _ => format!("INPUT(\"{}/libwarpcheck_stubs.a\" -ldl)\n", folder.display()),
            };
            for file in [format!("lib{name}.so"), format!("stubs/lib{name}.so"), format!("lib{name}_static.a")] {
                self.write(&format!("lib64/{file}"), &script)?;
                replaced.push(file);
            }
            replaced.extend(library.is_served().then(|| self.soname(library)));
        }
        if !real.contains_key(&format!("lib{EMPTY}.so")) {
            self.write(&format!("lib64/lib{EMPTY}.so"), "/* It is empty. */\n")?;
        }
        for (name, path) in real.iter().filter(|(name, _)| is_nvidias(name) && !replaced.contains(name)) {
            self.link(&format!("lib64/{name}"), path)?;
        }
        self.link("lib", Path::new("lib64"))
    }

    /// For a library that the stand-in serves.
    fn soname(&self, library: &stubs::Library) -> String {
        let runtime = self.path.join("lib64/libcudart.so").canonicalize().unwrap_or_default();
        let version = match library.role {
            Role::Served(Some(version)) => version,
            _ if runtime.to_string_lossy().contains("libcudart.so.13") => 13,
            _ => 12,
        };
        format!("lib{}.so.{version}", library.name)
    }

    /// Those that stay in the program are linked statically, so that it loads anywhere.
    fn add_stubs(&self) -> Result<()> {
        let read = |name| fs::read(self.path.join("include").join(name)).unwrap_or_default();
        let text = String::from_utf8_lossy(&Vec::from_iter(STUBBED_HEADERS.split_whitespace().flat_map(read)))
            .into_owned()
            + PROBED;
        // `--default-stream per-thread` adds a suffix to some of the driver's names.
        let suffixed = [("_PTDS(", "_ptds"), ("_PTSZ(", "_ptsz")].map(|(marker, suffix)| {
            text.split(marker).filter_map(move |rest| Some(rest.split_once(')')?.0.to_owned() + suffix))
        });
        let suffixed: Vec<String> = suffixed.into_iter().flatten().collect();
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_').chain(suffixed.iter().map(String::as_str));
        let functions: BTreeSet<_> = words.filter(|word| stubs::owner(word).is_some()).collect();
        let source = stubs::source(functions.iter().copied(), |_| true);

        let folder = self.path.join("libexec");
        let record = "libexec/stubs.done";
        if fs::read_to_string(self.path.join(record)).is_ok_and(|done| done == source) {
            return Ok(());
        }
        for library in stubs::LIBRARIES.iter().filter(|library| library.is_served()) {
            let soname = self.soname(library);
            self.add_shared(&stubs::source(functions.iter().copied(), |it| it == library), &soname, &soname)?;
        }
        stubs::compile(&stubs::source(functions, |library| !library.is_served()), &folder, &["-c"])?;
        stubs::run(Command::new("ar").current_dir(&folder).args(["rcs", "../lib64/libwarpcheck_stubs.a", "stubs.o"]))?;
        self.write(record, source).context(|| format!("cannot write to `{}`", folder.display()))
    }

    /// A program that is linked against this asks the loader for the real library, which need not be here until it runs.
    fn add_jit_stub(&self, library: &jit::Library) -> Result<()> {
        let name = format!("lib{}.so", library.name);
        let header = fs::read(self.path.join(format!("include/{}.h", library.name)));
        let (Ok(header), false) = (header, self.libraries().join(&name).exists()) else { return Ok(()) };
        let text = String::from_utf8_lossy(&header);
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        let functions =
            BTreeSet::from_iter(words.filter(|word| word.trim_start_matches('_').starts_with(library.name)));
        self.add_shared(&stubs::refusals(functions, library.name), &library.soname(), &name)
    }

    fn add_shared(&self, source: &str, soname: &str, name: &str) -> Result<()> {
        let folder = self.path.join("libexec");
        stubs::compile(source, &folder, &["-shared", &format!("-Wl,-soname,{soname}"), "-ldl", "-o", "new.so"])?;
        fs::rename(folder.join("new.so"), self.libraries().join(name)).context(|| format!("cannot write `{name}`"))
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> io::Result<()> {
        if fs::read(self.path.join(name)).is_ok_and(|old| old == contents.as_ref()) {
            return Ok(());
        }
        let make = |new: &Path| {
            fs::write(new, &contents).and_then(|()| fs::set_permissions(new, Permissions::from_mode(0o755)))
        };
        self.replace(name, make)
    }

    pub(super) fn link(&self, name: &str, target: &Path) -> io::Result<()> {
        if fs::read_link(self.path.join(name)).is_ok_and(|old| old == target) {
            return Ok(());
        }
        self.replace(name, |new| symlink(target, new))
    }

    /// By renaming, since another build may be using the old file.
    fn replace(&self, name: &str, make: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.path))?;
        Ok(tempfile::Builder::new().make_in(&self.path, make)?.persist(path)?)
    }
}

/// Whether a library is the toolkit's, which may keep it among the system's.
pub(super) fn is_nvidias(name: &str) -> bool {
    ["libcu", "libnv", "libnpp", "libnccl"].iter().any(|start| name.starts_with(start))
}

/// What is in `folders`, by name. A later folder wins.
pub(super) fn entries(folders: &[PathBuf]) -> io::Result<BTreeMap<String, PathBuf>> {
    let mut all = BTreeMap::new();
    for folder in folders {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            all.insert(entry.file_name().to_string_lossy().into_owned(), entry.path());
        }
    }
    Ok(all)
}
