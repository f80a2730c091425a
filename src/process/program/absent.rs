//! Lets an executable load although the GPU driver, or another of NVIDIA's libraries that it needs, is not here.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::{Context, Result};
use crate::nvcc::stubs;

/// Makes a library in `scratch` for each one that is missing, to be preloaded. It has the functions that are used.
pub fn stub_libraries(executable: &Path, scratch: &Path, library_path: Option<&OsStr>) -> Result<Vec<PathBuf>> {
    let bytes = fs::read(executable).context(|| format!("cannot read `{}`", executable.display()))?;
    if !fatbin::needed_libraries(&bytes).is_ok_and(|needed| needed.iter().any(|soname| is_nvidias(soname))) {
        return Ok(Vec::new());
    }
    let mut ldd = Command::new("ldd");
    ldd.envs(library_path.map(|path| ("LD_LIBRARY_PATH", path)));
    let output = ldd.arg("-r").arg(executable).env("LC_ALL", "C").output();
    let output = output.context(|| "cannot ask `ldd` which libraries are missing".into())?;
    let listing = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let lines = || listing.lines().map(str::trim);

    let undefined = lines().filter_map(|line| line.strip_prefix("undefined symbol: ")?.split([',', '\t']).next());
    let source = stubs::source(undefined.collect::<BTreeSet<_>>());
    let missing = lines().filter_map(|line| line.strip_suffix(" => not found")).filter(|soname| is_nvidias(soname));
    let stub = |soname: &str| {
        // The libraries name their symbols' version after themselves.
        fs::write(scratch.join("versions"), format!("{soname} {{ }};")).context(|| "cannot write a stub".into())?;
        let names = format!("-Wl,-soname,{soname},--version-script,versions");
        stubs::compile(&source, scratch, &["-shared", &names, "-ldl", "-o", soname]).map(|()| scratch.join(soname))
    };
    missing.map(stub).collect()
}

fn is_nvidias(soname: &str) -> bool {
    let parts = soname.strip_prefix("lib").and_then(|rest| rest.split_once(".so"));
    parts.is_some_and(|(name, version)| {
        stubs::LIBRARIES.iter().any(|library| library.0 == name) && version.chars().all(|c| c == '.' || c.is_numeric())
    })
}
