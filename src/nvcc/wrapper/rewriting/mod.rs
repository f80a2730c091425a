//! A toolkit whose output is for a real GPU, and whose PTX is rewritten on the way.
//!
//! nvcc has `cicc` write PTX to a file, and then assembles and embeds that file. In this toolkit `cicc` is warpcheck,
//! which runs the real one and then edits the file. The headers and libraries are the real ones.

mod architectures;

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use report::NoVerdict;

use super::home::{self, Home};
use super::toolkit::{self, Toolkit};
use super::{Call, prepended};
use crate::error::{Context, Result};
use crate::nvcc::dialect;
use crate::output::say;

/// The folders of the commands that the build runs under, one for each rewrite.
const FOLDERS_VARIABLE: &str = "WARPCHECK_REWRITES";
/// Set if the code must have line tables, and be for a GPU whose lanes can part.
const PROVOKING_VARIABLE: &str = "WARPCHECK_PROVOKING";
/// In each folder, a file with a line for each architecture that has been replaced.
pub const REPLACED_LOG: &str = "replaced";

/// The PTX that `cicc` has just written.
pub struct Compiled {
    pub source: String,
    pub ptx: PathBuf,
}

impl Home {
    pub fn for_rewriting(nvcc: &Path) -> Result<Home> {
        let (home, _lock) = Home::locked(nvcc, "-rewriting")?;
        let toolkit = Toolkit::of(nvcc)?;
        let fill = || {
            home.add_tools(&toolkit, "rewriting-nvcc", "libexec")?;
            home.add_script("libexec/cicc", "cicc")?;
            home.add_headers(&toolkit)?;
            home.add_real_libraries(&toolkit)
        };
        fill().context(|| format!("cannot fill `{}`", home.path.display()))?;
        Ok(home)
    }

    fn add_real_libraries(&self, toolkit: &Toolkit) -> io::Result<()> {
        for folder in &toolkit.libraries {
            let own = if folder.ends_with("stubs") { "lib64/stubs" } else { "lib64" };
            let mut libraries = home::entries(std::slice::from_ref(folder))?;
            libraries.retain(|name, _| home::is_nvidias(name));
            libraries.iter().try_for_each(|(name, path)| self.link(&format!("{own}/{name}"), path))?;
        }
        self.link("lib", Path::new("lib64"))
    }
}

/// A compiler cache would hand out objects that are not rewritten, and keep those that are.
pub fn variables(folder: &Path, trace: &Path, is_provoking: bool) -> Vec<(&'static str, OsString)> {
    let mut variables = vec![prepended(FOLDERS_VARIABLE, folder, ":"), super::tracing(trace)];
    variables.push(("CCACHE_DISABLE", "1".into()));
    variables.extend(is_provoking.then(|| (PROVOKING_VARIABLE, "1".into())));
    variables
}

pub fn folders() -> Vec<PathBuf> {
    env::var_os(FOLDERS_VARIABLE).iter().flat_map(env::split_paths).collect()
}

/// What a build runs as nvcc. Returns the real one's exit status.
pub fn nvcc(call: Call) -> Result<u8> {
    let line = call.command_line();
    let is_provoking = env::var_os(PROVOKING_VARIABLE).is_some();
    let oldest = toolkit::oldest_architecture(&call.home.join(home::REAL_NVCC))?;
    let (mut words, replaced) = architectures::fitted(&line, oldest, is_provoking);
    if is_provoking && !line.has(&["-G"]) {
        words.push("-lineinfo".into());
    }
    let attempt = |more: &[OsString]| {
        let output = super::real_nvcc(&call.home).args(more).args(&words).output();
        output
            .map(|it| (it.status, String::from_utf8_lossy(&it.stderr).into_owned()))
            .context(|| "cannot start nvcc".into())
    };
    let (mut status, mut messages) = attempt(&[])?;
    if !status.success() && dialect::lacks_maskless_intrinsics(&messages) {
        (status, messages) = attempt(&["-include".into(), call.home.join("include/maskless_intrinsics.h").into()])?;
    }
    say(&if line.has(&["-dryrun"]) { super::with_output_first(&messages) } else { messages });
    for folder in folders().iter().filter(|_| !replaced.is_empty()) {
        // The folder is gone if a build server has outlived the command, and then nobody wants the log.
        let log = File::options().create(true).append(true).open(folder.join(REPLACED_LOG));
        _ = log.and_then(|mut log| log.write_all((replaced.join("\n") + "\n").as_bytes()));
    }
    Ok(status.code().unwrap_or(1) as u8)
}

/// What nvcc runs as cicc. Returns the real one's exit status.
pub fn cicc(Call { home, words }: Call, rewrite: impl FnOnce(Compiled) -> Result<()>) -> Result<u8> {
    if folders().is_empty() {
        return Err(NoVerdict::new("this build was configured under `warpcheck harden` or `warpcheck provoke`")
            .with_help("run it under one of them too, or configure it afresh"));
    }
    let status =
        Command::new(home.join("nvvm/bin/cicc")).args(&words).status().context(|| "cannot start cicc".into())?;
    let value = |flag: &str| words.windows(2).find(|pair| pair[0] == flag).map(|pair| &pair[1]);
    if let (true, Some(ptx)) = (status.success(), value("-o")) {
        let source = value("--orig_src_file_name").unwrap_or(ptx).to_string_lossy().into_owned();
        rewrite(Compiled { source, ptx: ptx.into() })?;
    }
    Ok(status.code().unwrap_or(1) as u8)
}
