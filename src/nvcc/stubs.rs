//! Stubs for NVIDIA's libraries, so that a program that uses one links and loads, and a call into it is refused by name.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use report::NoVerdict;

use crate::error::{Context, Result};

/// A library's name after `-l`, its name in messages, and how the names of its functions start.
pub type Library = (&'static str, &'static str, &'static str);

pub const LIBRARIES: [Library; 11] = [
    ("cuda", "the driver API", "cu"),
    ("cublas", "cuBLAS", "cublas"),
    ("cublasLt", "cuBLAS", "cublasLt"),
    ("cufft", "cuFFT", "cufft"),
    ("curand", "cuRAND's host API", "curand"),
    ("cusparse", "cuSPARSE", "cusparse"),
    ("cusolver", "cuSOLVER", "cusolver"),
    ("cudnn", "cuDNN", "cudnn"),
    ("nvrtc", "NVRTC", "nvrtc"),
    ("nvidia-ml", "NVML", "nvml"),
    ("nccl", "NCCL", "nccl"),
];

/// Under warpcheck, the runtime's stand-in ends the run.
const PRELUDE: &str = r#"#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
static void refuse(const char *name, const char *library) {
  void (*report)(const char *, const char *) = dlsym(RTLD_DEFAULT, "warpcheckRefuse");
  if (report) report(name, library);
  fprintf(stderr, "error: `%s` is only a stub that warpcheck supplied for %s\n", name, library);
  exit(2);
}
"#;

/// The library that a function of this name belongs to.
pub fn owner(function: &str) -> Option<Library> {
    let follows = |prefix| function.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_uppercase));
    let is_identifier = function.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    LIBRARIES.into_iter().find(|&(.., prefix)| is_identifier && follows(prefix))
}

/// C source with a stub for each of `functions` that has an owner.
pub fn source<'a>(functions: impl IntoIterator<Item = &'a str>) -> String {
    source_of(functions.into_iter().filter_map(|name| Some((name, owner(name)?.1))))
}

/// The same for functions that come with the name of their library.
pub fn source_of<'a>(functions: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let mut source = PRELUDE.to_owned();
    for (name, library) in functions {
        _ = writeln!(source, "__attribute__((weak)) void {name}(void) {{ refuse(\"{name}\", \"{library}\"); }}");
    }
    source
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
