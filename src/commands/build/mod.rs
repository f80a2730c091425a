//! `warpcheck build`: runs the user's own build with a CUDA toolkit whose output can be checked.

mod makefiles;
pub mod tree;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use device::Settings;
use report::{Mode, NoVerdict, Report};

use crate::cache;
use crate::error::{Context, Result};
use crate::nvcc::command_line::CommandLine;
use crate::nvcc::toolchain::{headers, jit};
use crate::nvcc::wrapper::home::{self, Home};
use crate::nvcc::wrapper::{self, toolkit};
use crate::nvcc::{Compiler, toolchain};
use crate::output::{say, terminal};
use crate::process::program::Program;
use tree::BuildTree;

/// The options of `build`.
#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    compiler: Compiler,
    /// The build's command, such as `make`, `./configure` or `cmake --build build`
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Returns what to tell the user.
pub fn run(options: &Options) -> Result<String> {
    let nvcc = choose_nvcc(&options.compiler)?;
    let home = Home::prepare(&nvcc)?;
    home.vet_path()?;
    let scratch = cache::scratch()?;
    let compiled = scratch.path().join("compiled");
    let bypassed = scratch.path().join("bypassed");
    // File times come from a coarser clock than ours, so the start is read from a file.
    let started = fs::write(&compiled, "").and_then(|()| compiled.metadata()?.modified());
    let started = started.context(|| "cannot write to a temporary folder".into())?;

    let folders = options.command.iter().map(PathBuf::from).filter(|word| word.is_dir()).chain([".".into()]);
    let mut variables = home.variables(BuildTree::new(folders.clone(), &home.path, started).owns_cuda_dir());
    variables.extend(wrapper::variables(&options.compiler, &compiled, &bypassed));
    let assignments = variables.into_iter().map(|(name, value)| [name.into(), value].join("=".as_ref()));
    let line: Vec<OsString> = assignments.chain(options.command.iter().cloned()).collect();
    // Builds run programs of their own, to detect the GPU or to list tests. Those see the simulated device.
    let mut report = Report::new(Mode::Run);
    let gpu = options.compiler.capability(options.compiler.arch.as_ref().map(|arch| arch.number));
    let settings = Settings { gpu, ..Settings::new(Mode::Run) };
    // The linker does not search `LIBRARY_PATH` for what a shared library needs, and CMake writes no run path for it.
    let mut build = Program::new("env".into(), &line, None, false)?.with_libraries_in(&home.libraries());
    let status = build.run(&settings, Arc::new(|_| ()), &mut report)?.code();

    let tree = BuildTree::new(folders, &home.path, started);
    let (probes, sources): (Vec<_>, Vec<_>) = lines(&compiled).into_iter().partition(|name| is_probe(name));
    if status != 0 {
        let cause = report.gaps.first().map(|gap| format!(", after {}", gap.message)).unwrap_or_default();
        let failure = NoVerdict::new(format!("the build failed with status {status}{cause}"));
        let failure = if headers::are_lacking(&nvcc) { failure.with_help(headers::UPGRADE) } else { failure };
        return Err(tree.blame(failure));
    }
    if let Some(source) = wrapper::bypassing_source(&lines(&bypassed)) {
        return Err(tree.blame(NoVerdict::new(format!("`{source}` was compiled by an nvcc that is not warpcheck's"))));
    }
    if let Some(unfit) = tree.unfit_output() {
        return Err(tree.blame(unfit));
    }
    // A test that CTest or Make starts is not looked at before it runs.
    for executable in &tree.new_executables {
        _ = jit::provide(executable, options.compiler.install_toolchain).inspect_err(|gap| say(&terminal().gap(gap)));
    }
    match sources.len() {
        0 if !probes.is_empty() || tree.has_recorded_home() => {
            Ok("configured: run the build itself under `warpcheck build` too\n".into())
        }
        0 if tree.has_linked_a_client() => {
            Ok("built: no CUDA file, but a program that is ready for `warpcheck check`\n".into())
        }
        0 => Err(tree.blame(NoVerdict::new("no CUDA was compiled").with_help(
            "if the build is up to date, clean it; if it was configured without warpcheck, configure it afresh \
             under `warpcheck build`",
        ))),
        1 => Ok("built: 1 CUDA file, ready for `warpcheck check`\n".into()),
        count => Ok(format!("built: {count} CUDA files, ready for `warpcheck check`\n")),
    }
}

fn choose_nvcc(options: &Compiler) -> Result<PathBuf> {
    let nvcc = home::unwrapped(toolchain::find(options.install_toolchain)?);
    match &options.chosen(&CommandLine::default())?.or(options.gpu.clone()) {
        Some(architecture) if architecture.predates_cuda_13() && !toolkit::supports(&nvcc, architecture)? => {
            let reason = format!("`{}` does not support {architecture}", nvcc.display());
            toolchain::require_pinned(options.install_toolchain, &reason)
        }
        _ => Ok(nvcc),
    }
}

pub fn lines(log: &Path) -> Vec<String> {
    String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).lines().map(String::from).collect()
}

/// CMake compiles these to learn about the compiler.
pub fn is_probe(source: &str) -> bool {
    source.contains("CMakeCUDACompiler")
}
