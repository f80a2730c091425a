//! Stubs for NVIDIA's libraries, so that a program that uses one links and loads.
//!
//! Those that the stand-in serves need a stub only for the linker. In the others' stubs, set-up succeeds, and any other
//! call is refused by name.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use report::NoVerdict;

use crate::error::{Context, Result};

/// One of NVIDIA's libraries.
#[derive(Clone, Copy, PartialEq, Hash)]
pub struct Library {
    /// After `-l`.
    pub name: &'static str,
    /// In messages.
    title: &'static str,
    /// How the names of its functions start.
    prefix: &'static str,
    pub role: Role,
}

/// What becomes of a library's calls.
#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Role {
    /// The stand-in has its functions. The soname ends in this number, or else in the toolkit's major version.
    Served(Option<u32>),
    /// It would launch kernels that we cannot see, so a stub takes its place even where it is installed.
    Refused,
    /// It launches none, and needs a stub only where it is missing.
    Harmless,
}

pub const LIBRARIES: [Library; 11] = [
    Library { name: "cuda", title: "the driver API", prefix: "cu", role: Role::Served(Some(1)) },
    Library { name: "cublasLt", title: "cuBLASLt", prefix: "cublasLt", role: Role::Served(None) },
    Library { name: "cublas", title: "cuBLAS", prefix: "cublas", role: Role::Served(None) },
    Library { name: "curand", title: "cuRAND", prefix: "curand", role: Role::Served(Some(10)) },
    Library { name: "cufft", title: "cuFFT", prefix: "cufft", role: Role::Refused },
    Library { name: "cusparse", title: "cuSPARSE", prefix: "cusparse", role: Role::Refused },
    Library { name: "cusolver", title: "cuSOLVER", prefix: "cusolver", role: Role::Refused },
    Library { name: "cudnn", title: "cuDNN", prefix: "cudnn", role: Role::Refused },
    Library { name: "nccl", title: "NCCL", prefix: "nccl", role: Role::Refused },
    Library { name: "nvrtc", title: "NVRTC", prefix: "nvrtc", role: Role::Harmless },
    Library { name: "nvidia-ml", title: "NVML", prefix: "nvml", role: Role::Harmless },
];

/// How the names go on of the functions that give a handle through their first argument, and of those that give nothing.
const MAKERS: [&str; 4] = ["Create", "Plan", "CommInitRank", "CommInitAll"];
const SETTERS: [&str; 8] =
    ["Destroy", "Set", "Init", "Shutdown", "GetUniqueId", "CommDestroy", "GroupStart", "GroupEnd"];
/// They only look like set-up.
const COMPUTATIONS: [&str; 3] = ["cudnnSetTensor", "cusolverRfSetup", "nvrtc"];

/// Under warpcheck, the runtime's stand-in ends the run. Protected functions are not replaced by the stand-in's own refusals.
const PRELUDE: &str = r#"#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#define SET_UP __attribute__((weak, visibility("protected"))) int
static char object[256];
static void refuse(const char *name, const char *library) {
  void (*report)(const char *, const char *) = dlsym(RTLD_DEFAULT, "warpcheckRefuse");
  if (report) report(name, library);
  fprintf(stderr, "error: `%s` is only a stub that warpcheck supplied for %s\n", name, library);
  exit(2);
}
"#;

impl Library {
    pub fn is_served(&self) -> bool {
        matches!(self.role, Role::Served(_))
    }

    /// The C code for one of its functions, if that only sets up.
    fn set_up(&self, function: &str) -> Option<String> {
        let rest = &function[self.prefix.len()..];
        let part = ["Dn", "Sp", "Rf", "Mg"].iter().find_map(|part| rest.strip_prefix(part));
        let rest = part.filter(|_| self.name == "cusolver").unwrap_or(rest);
        let is_among = |starts: &[&str]| starts.iter().any(|start| rest.starts_with(start));
        let computes = COMPUTATIONS.iter().any(|start| function.starts_with(start)) && !rest.ends_with("Descriptor");
        if self.is_served() || computes {
            None
        } else if is_among(&MAKERS) || rest.ends_with("_createDescr") {
            let (handle, value) = if self.name == "cufft" { ("int", "1") } else { ("void *", "object") };
            Some(format!("SET_UP {function}({handle} *handle) {{ *handle = {value}; return 0; }}"))
        } else {
            (is_among(&SETTERS) || rest.ends_with("_destroyDescr"))
                .then(|| format!("SET_UP {function}() {{ return 0; }}"))
        }
    }
}

/// The library that has this soname, in any version.
pub fn named(soname: &str) -> Option<Library> {
    let (name, version) = soname.strip_prefix("lib")?.split_once(".so")?;
    let is_plain = version.chars().all(|c| c == '.' || c.is_numeric());
    LIBRARIES.into_iter().find(|library| is_plain && library.name == name)
}

/// The library that a function of this name belongs to.
pub fn owner(function: &str) -> Option<Library> {
    let follows = |prefix| function.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_uppercase));
    let is_identifier = function.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    LIBRARIES.into_iter().find(|library| is_identifier && follows(library.prefix))
}

/// C source with a stub for each of `functions` whose owner is `wanted`.
pub fn source<'a>(functions: impl IntoIterator<Item = &'a str>, wanted: impl Fn(&Library) -> bool) -> String {
    let mut source = PRELUDE.to_owned();
    for (name, library) in functions.into_iter().filter_map(|name| Some((name, owner(name).filter(&wanted)?))) {
        _ = writeln!(source, "{}", library.set_up(name).unwrap_or_else(|| refusal(name, library.title)));
    }
    source
}

/// C source that refuses each of `functions`.
pub fn refusals<'a>(functions: impl IntoIterator<Item = &'a str>, library: &str) -> String {
    functions.into_iter().fold(PRELUDE.to_owned(), |source, name| source + &refusal(name, library) + "\n")
}

fn refusal(name: &str, library: &str) -> String {
    format!("__attribute__((weak)) void {name}(void) {{ refuse(\"{name}\", \"{library}\"); }}")
}

/// Compiles `source` in `folder`, with `flags` that say into what.
pub fn compile(source: &str, folder: &Path, flags: &[&str]) -> Result<()> {
    fs::write(folder.join("stubs.c"), source).context(|| format!("cannot write to `{}`", folder.display()))?;
    run(Command::new("cc").current_dir(folder).args(["-w", "-fPIC", "stubs.c"]).args(flags))
}

pub fn run(command: &mut Command) -> Result<()> {
    let tool = command.get_program().display().to_string();
    let attempt = || format!("`{tool}` cannot make stubs for NVIDIA's libraries");
    let output = command.output().context(attempt).map_err(|gap| gap.with_help("install gcc"))?;
    match output.status.success() {
        true => Ok(()),
        false => Err(NoVerdict::new(format!("{}\n{}", attempt(), String::from_utf8_lossy(&output.stderr)))),
    }
}
