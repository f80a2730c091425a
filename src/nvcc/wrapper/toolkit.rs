//! Where a toolkit keeps its parts. Installers differ, so nvcc is asked.

use std::path::{Path, PathBuf};
use std::process::Command;

use report::NoVerdict;

use crate::error::{Context, Result};
use crate::nvcc::Architecture;

/// The folders of a real CUDA toolkit.
pub struct Toolkit {
    /// The folder of nvcc itself, behind any script that starts it.
    pub tools: PathBuf,
    /// The folder of cicc.
    pub nvvm_tools: PathBuf,
    pub libdevice: PathBuf,
    /// None if the headers are among the system's.
    pub headers: Option<PathBuf>,
    pub libraries: Vec<PathBuf>,
}

impl Toolkit {
    pub fn of(nvcc: &Path) -> Result<Toolkit> {
        let plan = ask(nvcc, &["-dryrun", "-E", "-x", "cu", "/dev/null"])?;
        let setting = |name| plan.lines().rev().find_map(|line| line.strip_prefix(&format!("#$ {name}=")));
        let folder = |name| {
            let unknown = || NoVerdict::new(format!("`{}` does not say where its {name} is\n{plan}", nvcc.display()));
            setting(name).map(|path| PathBuf::from(path.trim())).ok_or_else(unknown)
        };
        let folders = |name, flag| -> Vec<PathBuf> {
            let words = setting(name).and_then(shlex::split).unwrap_or_default();
            words.iter().filter_map(|word| Path::new(word.strip_prefix(flag)?).canonicalize().ok()).collect()
        };
        let tools = folder("_HERE_")?;
        Ok(Toolkit {
            nvvm_tools: folder("CICC_PATH").unwrap_or(tools.clone()),
            libdevice: folder("NVVMIR_LIBRARY_DIR")?,
            headers: folders("INCLUDES", "-I").into_iter().next(),
            libraries: folders("LIBRARIES", "-L"),
            tools,
        })
    }
}

pub fn supports(nvcc: &Path, architecture: &Architecture) -> Result<bool> {
    Ok(ask(nvcc, &["--list-gpu-arch"])?.lines().any(|name| name == architecture.to_string()))
}

pub fn oldest_architecture(nvcc: &Path) -> Result<u32> {
    let known = ask(nvcc, &["--list-gpu-arch"])?;
    Ok(known.lines().filter_map(|name| name.parse::<Architecture>().ok()).map(|it| it.number).min().unwrap_or(0))
}

fn ask(nvcc: &Path, flags: &[&str]) -> Result<String> {
    let mut command = Command::new(nvcc);
    for variable in super::FLAG_VARIABLES {
        command.env_remove(variable);
    }
    let output = command.args(flags).output().context(|| format!("cannot start `{}`", nvcc.display()))?;
    Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}
