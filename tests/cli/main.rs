//! The executable as users meet it: its targets, exit statuses, cache and toolchain.

#[path = "../common/mod.rs"]
mod common;

mod accepting;
mod actor;
mod bad_input;
mod builds;
mod disk;
mod endings;
mod excess;
mod explain;
mod filters;
mod formats;
mod hidden_runs;
mod isolation;
mod limits;
mod lone_kernel;
mod long_launches;
mod manual;
mod processes;
mod samples;
mod saved_files;
mod schedules;
mod stored;
mod toolchain;
mod whole_builds;

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use common::Outcome;
use tempfile::TempDir;

/// The smallest program that gets a verdict. It prints what its kernel stored.
const STORE: &str = r#"
extern "C" int printf(const char *, ...);
__global__ void store(int *out) { *out = VALUE; }
int main() {
  int *out, value = 0;
  cudaMalloc(&out, sizeof value);
  store<<<1, 1>>>(out);
  cudaMemcpy(&value, out, sizeof value, cudaMemcpyDeviceToHost);
  printf("%d\n", value);
}
"#;

/// A user's folder, with a cache of its own.
struct Project {
    folder: TempDir,
}

impl Project {
    fn new() -> Project {
        Project { folder: TempDir::new().unwrap() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Project {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    /// Another process writes the file, since one that any thread of ours holds open at a fork cannot be run.
    fn script(&self, name: &str, body: &str) -> &Project {
        self.write("script", format!("#!/bin/sh\n{body}\n")).write(name, "");
        fs::remove_file(self.path(name)).unwrap();
        assert!(Command::new("cp").arg(self.path("script")).arg(self.path(name)).status().unwrap().success());
        fs::set_permissions(self.path(name), Permissions::from_mode(0o755)).unwrap();
        self
    }

    fn command(&self) -> Command {
        let mut command = common::command();
        command.current_dir(self.folder.path()).env("WARPCHECK_CACHE", self.path("cache"));
        command
    }

    fn check<S: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = S>) -> Outcome {
        common::outcome(self.command(), "check", arguments)
    }

    fn run<S: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = S>) -> Outcome {
        common::outcome(self.command(), "run", arguments)
    }

    /// Builds as a user's own build would, with no help from warpcheck.
    fn build(&self, compiler: impl AsRef<Path>, arguments: &str) {
        let mut command = Command::new(compiler.as_ref());
        let output = command.current_dir(self.folder.path()).args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

#[track_caller]
fn assert_says(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "`{word}` is missing from:\n{text}");
    }
}

#[track_caller]
fn assert_clean(outcome: &Outcome, stdout: &str) {
    assert_eq!((outcome.status, outcome.stdout.as_str()), (0, stdout), "{}", outcome.stderr);
    assert_eq!(outcome.json["verdict"], "clean");
}

/// The reason is on the terminal and in the JSON.
#[track_caller]
fn assert_no_verdict(outcome: &Outcome, words: &[&str]) {
    assert_eq!(outcome.status, 2, "{}", outcome.stderr);
    assert_eq!(outcome.json["verdict"], "incomplete");
    assert_says(&outcome.stderr, words);
    assert_says(&outcome.json["gaps"].to_string(), &words[..1]);
}
