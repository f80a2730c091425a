//! `warpcheck audit`: reads a binary, and runs ptxas and nvdisasm for `--sass`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use audit::sass::{self, SourceLine};
use audit::{Audit, Code, Gpu};
use clap::{Args, ValueEnum};
use report::NoVerdict;
use serde_json::json;

use crate::error::{Context, Result};
use crate::nvcc::toolchain;
use crate::output::{Destination, print};
use crate::process::interrupt;
use crate::{CLEAN, FAULTY, input};

/// The oldest code that nvdisasm 12 reads.
const MAXWELL: u32 = 50;

/// The options of `audit`.
#[derive(Args)]
pub struct Options {
    /// An executable, a .so, .a or .o file, a cubin or a fat binary
    binary: PathBuf,
    /// The GPUs to answer for, such as sm_90 or 9.0
    #[arg(long = "gpu", value_name = "GPU", value_delimiter = ',', default_value = "60,70,75,80,86,89,90,100,120")]
    gpus: Vec<Gpu>,
    /// Exit with 1 unless every module gets lockstep or the Pascal opt-in on every GPU
    #[arg(long)]
    require: Option<Requirement>,
    /// Show where the machine code parts and rejoins lanes, and flag polling loops that never yield
    #[arg(long, requires = "gpus")]
    sass: bool,
    /// Only the kernels with TEXT in their mangled names
    #[arg(long, value_name = "TEXT")]
    kernel: Option<String>,
    /// Also write the audit to FILE, as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Requirement {
    Pascal,
}

pub fn run(options: &Options) -> Result<u8> {
    let json = Destination::create(options.json.as_deref())?;
    let outcome = examine(options);
    let outcome = interrupt::check().and(outcome);
    let failures = outcome.as_ref().map_or(0, |audit| options.require.map_or(0, |_| audit.without_pascal()));
    json.write(|| {
        let verdict = if failures > 0 { "faulty" } else { "clean" };
        let document = match &outcome {
            Ok(audit) => json!({"schema": 1, "verdict": verdict, "modules": audit.modules, "gaps": []}),
            Err(gap) => json!({"schema": 1, "verdict": "incomplete", "modules": [], "gaps": [gap]}),
        };
        format!("{document:#}\n")
    })?;
    let audit = outcome?;
    let mut text = audit.render(&options.binary.display().to_string(), &source_line);
    match options.require {
        None => {}
        Some(_) if failures == 0 => text += "\nEvery module gets lockstep or the Pascal opt-in.\n",
        Some(_) => {
            let all = audit.modules.len();
            text += &format!("\nModules that get neither lockstep nor the Pascal opt-in: {failures} of {all}.\n");
        }
    }
    print(text.as_bytes()).and(Ok(if failures > 0 { FAULTY } else { CLEAN }))
}

fn examine(options: &Options) -> Result<Audit> {
    let name = options.binary.display();
    let cannot_audit = || format!("cannot audit `{name}`");
    let file = input::open(&options.binary).context(cannot_audit)?;
    let mut modules = audit::modules(&file).context(cannot_audit).map_err(|gap| {
        gap.with_help(
            "name a whole executable, .so, .a or .o file, cubin or fat binary, as nvcc or the linker wrote it",
        )
    })?;
    if modules.is_empty() {
        return Err(NoVerdict::new(format!("`{name}` holds no kernels"))
            .with_help("audit the libraries that it loads, or under -dlto the result of the device link"));
    }
    let is_wanted = |kernel: &String| options.kernel.as_ref().is_none_or(|text| kernel.contains(text));
    modules.retain_mut(|module| {
        module.kernels.retain(is_wanted);
        !module.kernels.is_empty()
    });
    if let (Some(text), true) = (&options.kernel, modules.is_empty()) {
        return Err(NoVerdict::new(format!("`{name}` holds no kernel with `{text}` in its name"))
            .with_help("`--json` with no `--kernel` lists them all"));
    }

    let mut audit = Audit::new(modules, &options.gpus, options.require.is_some());
    for audited in audit.modules.iter_mut().filter(|_| options.sass) {
        for load in &mut audited.loads {
            let Some(code) = load.entry.map(|index| &audited.module.entries[index]) else { continue };
            let contents = code.stored.contents(&file).context(cannot_audit)?;
            let mut functions = sass::functions(&disassemble(code, contents, load.gpu)?);
            functions.retain(|function| is_wanted(&function.name));
            load.sass = Some(functions);
        }
    }
    Ok(audit)
}

/// For PTX, ptxas stands in for the driver's own compiler.
fn disassemble(code: &Code, mut contents: Vec<u8>, gpu: Gpu) -> Result<String> {
    if gpu.0 < MAXWELL {
        return Err(NoVerdict::new(format!("`--sass` reads code for sm_{MAXWELL} and later, not for {gpu}")));
    }
    let cannot_stage = || "cannot write a temporary file".to_owned();
    let folder = tempfile::tempdir().context(cannot_stage)?;
    let ptx = folder.path().join("code.ptx");
    let cubin = folder.path().join("code.cubin");
    if code.is_ptx() {
        contents.retain(|&byte| byte != 0);
        fs::write(&ptx, contents).context(cannot_stage)?;
        let mut ptxas = tool("ptxas", gpu)?;
        ptxas.args(code.stored.options.iter().flat_map(|options| options.split_whitespace()).filter(is_harmless));
        output(ptxas.arg(format!("-arch={gpu}{}", code.suffix())).arg(&ptx).arg("-o").arg(&cubin))?;
    } else {
        fs::write(&cubin, contents).context(cannot_stage)?;
    }
    output(tool("nvdisasm", gpu)?.args(["-c", "-gi"]).arg(&cubin))
}

/// The options come from the audited file, so only those that shape code, and name no file, are passed on.
fn is_harmless(option: &&str) -> bool {
    let exact = ["--generate-line-info", "--compile-only", "-g", "--dont-merge-basicblocks", "--return-at-end"];
    let starts = ["--legacy-bar-warp-wide-behavior", "-O", "-maxrregcount=", "-dlcm="];
    exact.contains(option) || starts.iter().any(|start| option.starts_with(start))
}

/// CUDA 13's tools know nothing before sm_75, so the pinned ones come first for older GPUs.
fn tool(name: &str, gpu: Gpu) -> Result<Command> {
    let beside = |nvcc: PathBuf| Some(nvcc.with_file_name(name)).filter(|path| path.is_file());
    let own = toolchain::find(false).ok().and_then(beside).or_else(|| which::which(name).ok());
    let pinned = toolchain::pinned()?.and_then(beside);
    let path = if gpu.0 < 75 { pinned.or(own) } else { own.or(pinned) };
    path.map(Command::new).ok_or_else(|| {
        NoVerdict::new(format!("`--sass` needs {name}, which is neither on PATH nor beside nvcc"))
            .with_help("warpcheck toolchain install")
    })
}

fn output(command: &mut Command) -> Result<String> {
    let program = Path::new(command.get_program()).display().to_string();
    let output = command.output().context(|| format!("cannot run `{program}`"))?;
    if !output.status.success() {
        return Err(NoVerdict::new(format!("`{program}` failed:\n{}", String::from_utf8_lossy(&output.stderr).trim_end()))
            .with_help("use a toolkit that knows this GPU and is no older than the binary; before sm_75, that is\nwarpcheck toolchain install"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn source_line(place: &SourceLine) -> Option<String> {
    input::read_text(place.file.as_ref()).ok()?.lines().nth((place.line as usize).checked_sub(1)?).map(str::to_owned)
}
