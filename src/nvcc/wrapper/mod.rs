//! What a build runs as `nvcc`: the real one, made to write PTX and line tables and to link the shared runtime.

pub mod home;
pub mod rewriting;
pub mod toolkit;

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::Args;

use super::command_line::{Argument, CommandLine, REPLACED};
use crate::error::{Context, Result};
use crate::nvcc::{Architecture, Compiler, Dialect};
use home::REAL_NVCC;

/// nvcc adds the words of these before and after its own.
pub const FLAG_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];
const ARCHITECTURE_VARIABLE: &str = "WARPCHECK_BUILD_ARCH";
const GPU_VARIABLE: &str = "WARPCHECK_BUILD_GPU";
/// A file that gets a line for each CUDA source.
const LOG_VARIABLE: &str = "WARPCHECK_BUILD_LOG";
/// With this flag nvcc lists its work in a file. We take the flag out, so only an nvcc that is not ours does.
const TRACE_FLAG: &str = "--time=";

/// One call of nvcc by a build: the toolkit's folder, and the words that the build gave.
#[derive(Args)]
pub struct Call {
    home: PathBuf,
    #[arg(last = true)]
    words: Vec<OsString>,
}

impl Call {
    /// With the flags that nvcc would take from the environment.
    fn command_line(&self) -> CommandLine {
        let [before, after] = FLAG_VARIABLES.map(|name| {
            let words = env::var(name).ok().and_then(|flags| shlex::split(&flags)).unwrap_or_default();
            words.into_iter().filter(|word| !word.starts_with(TRACE_FLAG)).map(OsString::from)
        });
        CommandLine::parse(before.chain(self.words.iter().cloned()).chain(after), Path::new(""))
    }
}

fn tracing(trace: &Path) -> (&'static str, OsString) {
    prepended(FLAG_VARIABLES[0], format!("{TRACE_FLAG}{}", trace.display()), " ")
}

pub fn variables(compiler: &Compiler, log: &Path, trace: &Path) -> Vec<(&'static str, OsString)> {
    let chosen = [(ARCHITECTURE_VARIABLE, &compiler.arch), (GPU_VARIABLE, &compiler.gpu)];
    let chosen = chosen.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?.to_string().into())));
    [(LOG_VARIABLE, log.into()), tracing(trace)].into_iter().chain(chosen).collect()
}

/// A file in the trace for which device code was made. A row has a source's name and then a phase.
pub fn bypassing_source(trace: &[String]) -> Option<&str> {
    trace.iter().filter_map(|row| row.split_once(',')).find(|(_, rest)| rest.contains("cicc")).map(|row| row.0.trim())
}

/// Returns nvcc's exit status.
pub fn run(call: Call) -> Result<u8> {
    let line = call.command_line();
    let home = call.home;
    let [chosen, gpu] =
        [ARCHITECTURE_VARIABLE, GPU_VARIABLE].map(|name| env::var(name).ok()?.parse::<Architecture>().ok());
    let mut dialect = Dialect::new(chosen, gpu.or(line.project_architecture()).unwrap_or_default());
    let (status, messages) = loop {
        let output = command(&home, &line, &dialect).output().context(|| "cannot start nvcc".into())?;
        let messages = String::from_utf8_lossy(&output.stderr).into_owned();
        if output.status.success() || !dialect.adapt(&messages) {
            break (output.status, messages);
        }
    };

    crate::output::say(&if line.has(&["-dryrun"]) { with_output_first(&messages) } else { messages.clone() });
    if dialect.maskless_shuffles && messages.contains("Unsupported gpu architecture") {
        crate::output::say(
            "help: maskless shuffles need CUDA 12: start afresh with `warpcheck build --arch compute_60`\n",
        );
    }
    if let Some(remedy) = dialect.remedy(&messages, &home.join(REAL_NVCC)).filter(|_| !status.success()) {
        crate::output::say(&format!("help: {remedy}\n"));
    }
    if let Some(log) = env::var_os(LOG_VARIABLE).filter(|_| status.success()) {
        let names: String = cuda_sources(&line).iter().map(|source| format!("{}\n", source.display())).collect();
        // The log is gone if a build server has outlived the command, and then nobody wants it.
        _ = File::options().append(true).open(log).and_then(|mut log| log.write_all(names.as_bytes()));
    }
    Ok(status.code().unwrap_or(1) as u8)
}

fn command(home: &Path, line: &CommandLine, dialect: &Dialect) -> Command {
    let mut flags = dialect.flags(&home.join("include"));
    // Machine code is of no use to us, but the build may need the file.
    if line.has(&["-cubin"]) {
        flags[0] = format!("-arch={}", dialect.architecture).replace("compute", "sm").into();
    }
    if !line.has(&["-G"]) {
        flags.push("-lineinfo".into());
    }
    let mut command = real_nvcc(home);
    command.args(flags).args(line.without(&REPLACED).into_iter().flat_map(|argument| &argument.words));
    command
}

/// Only its messages are captured.
fn real_nvcc(home: &Path) -> Command {
    let mut command = Command::new(home.join(REAL_NVCC));
    for variable in FLAG_VARIABLES {
        command.env_remove(variable);
    }
    command.stdin(Stdio::inherit()).stdout(Stdio::inherit());
    command
}

/// The files that it compiles as CUDA.
fn cuda_sources(line: &CommandLine) -> Vec<&Path> {
    if line.has(&["-M", "-MM", "-E", "-dryrun"]) {
        return Vec::new();
    }
    let extensions: &[&str] = if line.takes_all_for_cuda() { &["cu", "c", "cc", "cpp", "cxx", "C"] } else { &["cu"] };
    let is_source = |path: &&Path| path.extension().is_some_and(|own| extensions.iter().any(|cuda| own == *cuda));
    line.all().into_iter().filter_map(Argument::file).filter(is_source).filter(|path| path.is_file()).collect()
}

/// Old nvcc named the output before the inputs of the link, and scripts take what follows it for the libraries.
fn with_output_first(plan: &str) -> String {
    let reordered = || {
        let (start, link) = plan.trim_end().rsplit_once(" -Wl,--start-group ")?;
        let (inputs, output) = link.rsplit_once(" -o ")?;
        Some(format!("{start} -o {output} -Wl,--start-group {inputs}\n"))
    };
    reordered().unwrap_or_else(|| plan.to_owned())
}

/// `value`, and after it what the variable already holds.
fn prepended(name: &'static str, value: impl Into<OsString>, separator: &str) -> (&'static str, OsString) {
    let parts: Vec<_> = [value.into()].into_iter().chain(env::var_os(name).filter(|old| !old.is_empty())).collect();
    (name, parts.join(separator.as_ref()))
}
