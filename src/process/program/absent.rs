//! Lets an executable load and set up although it needs one of NVIDIA's libraries that we do not stand in for.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::{Context, Result};
use crate::nvcc::stubs::{self, Role};

/// Makes a library in `scratch` for each such one, to be preloaded before the stand-in, which answers to the sonames in
/// `ours`. It has the functions that are used.
pub fn stub_libraries(executable: &Path, scratch: &Path, library_path: &OsStr, ours: &[&str]) -> Result<Vec<PathBuf>> {
    let foreign = |soname: &str| stubs::named(soname).filter(|_| !ours.contains(&soname));
    let bytes = fs::read(executable).context(|| format!("cannot read `{}`", executable.display()))?;
    if !fatbin::needed_libraries(&bytes).is_ok_and(|needed| needed.iter().any(|soname| foreign(soname).is_some())) {
        return Ok(Vec::new());
    }
    let ldd = |preloaded: &[PathBuf]| {
        let preloaded = Vec::from_iter(preloaded.iter().map(OsString::from)).join(":".as_ref());
        let mut ldd = Command::new("ldd");
        ldd.env("LD_LIBRARY_PATH", library_path).env("LD_PRELOAD", preloaded).env("LC_ALL", "C");
        let output = ldd.arg("-r").arg(executable).output();
        let output = output.context(|| "cannot ask `ldd` which libraries are missing".into());
        output.map(|output| String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    };
    let listing = ldd(&[])?;
    let needs_stub = |(soname, path): &(&str, &str)| {
        foreign(soname).is_some_and(|library| library.role == Role::Refused || *path == "not found")
    };
    let stubbed: Vec<_> =
        listing.lines().filter_map(|line| line.trim().split_once(" => ")).filter(needs_stub).collect();
    let make = |source: &str| {
        let stub = |&(soname, _): &(&str, &str)| {
            // The libraries name their symbols' version after themselves.
            fs::write(scratch.join("versions"), format!("{soname} {{ }};")).context(|| "cannot write a stub".into())?;
            let names = format!("-Wl,-soname,{soname},--version-script,versions");
            stubs::compile(source, scratch, &["-shared", &names, "-ldl", "-o", soname]).map(|()| scratch.join(soname))
        };
        stubbed.iter().map(stub).collect::<Result<Vec<_>>>()
    };

    // With empty libraries in their place, the loader names all that is used of them.
    let listing = ldd(&make("")?)?;
    let undefined =
        listing.lines().filter_map(|line| line.strip_prefix("undefined symbol: ")?.split([',', '\t']).next());
    make(&stubs::source(undefined.collect::<BTreeSet<_>>(), |library| !library.is_served()))
}
