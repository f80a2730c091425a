//! Runs the `warpcheck` executable as a user would. Every integration test shares this.
#![allow(dead_code, reason = "each test crate uses its own part")]

pub mod manual;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

/// How a run of `warpcheck` ended, and what it wrote.
#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub raw_stdout: Vec<u8>,
    pub stderr: String,
    /// The report that `--json` wrote.
    pub json: Value,
}

impl Outcome {
    /// The findings of severity `error`.
    pub fn errors(&self) -> Vec<&Value> {
        let findings = self.json["findings"].as_array().expect("a report lists its findings");
        findings.iter().filter(|finding| finding["severity"] == "error").collect()
    }

    pub fn error_kinds(&self) -> Vec<&str> {
        self.errors().iter().map(|finding| finding["kind"].as_str().expect("a finding has a kind")).collect()
    }
}

/// Runs `warpcheck VERB --json FILE ARGUMENTS...` in the repository's root.
pub fn warpcheck<S: AsRef<OsStr>>(verb: &str, arguments: impl IntoIterator<Item = S>) -> Outcome {
    outcome(command(), verb, arguments)
}

/// The same, from a [`command`] whose folder or environment the test has changed.
pub fn outcome<S: AsRef<OsStr>>(mut command: Command, verb: &str, arguments: impl IntoIterator<Item = S>) -> Outcome {
    let report = tempfile::NamedTempFile::new().unwrap();
    let output = command.arg(verb).arg("--json").arg(report.path()).args(arguments).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    Outcome {
        status: output.status.code().unwrap_or_else(|| panic!("warpcheck ended with {}:\n{stderr}", output.status)),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        json: serde_json::from_slice(&fs::read(report.path()).unwrap())
            .unwrap_or_else(|_| panic!("no report:\n{stderr}")),
        stderr,
        raw_stdout: output.stdout,
    }
}

/// The executable, with an nvcc at hand. Its builds are cached under `target/`, so `cargo clean` removes them.
pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpcheck"));
    command.env("CUDA_HOME", nvcc().ancestors().nth(2).unwrap());
    command.env("WARPCHECK_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
    command.stdin(Stdio::null());
    command
}

/// The nvcc that warpcheck uses. On a machine with none, the pinned toolchain is first installed in the user's cache.
pub fn nvcc() -> &'static Path {
    static NVCC: LazyLock<PathBuf> = LazyLock::new(|| {
        let toolchain =
            |verb| Command::new(env!("CARGO_BIN_EXE_warpcheck")).args(["toolchain", verb]).output().unwrap();
        if !toolchain("path").status.success() {
            let install = toolchain("install");
            assert!(install.status.success(), "{}", String::from_utf8_lossy(&install.stderr));
        }
        Path::new(String::from_utf8(toolchain("path").stdout).unwrap().trim_end()).join("nvcc")
    });
    &NVCC
}
