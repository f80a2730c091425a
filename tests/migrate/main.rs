//! `scan` and `fix`, as a library's maintainer meets them.

#[path = "../common/mod.rs"]
mod common;

mod fix;
mod guide;
mod labelled;
mod scan;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use common::Outcome;
use serde_json::Value;
use tempfile::TempDir;

/// A user's folder.
struct Project(TempDir);

impl Project {
    fn new() -> Project {
        Project(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn warpcheck(&self, verb: &str, arguments: &[&str]) -> Outcome {
        let mut command = common::command();
        command.current_dir(self.0.path());
        common::outcome(command, verb, arguments)
    }

    fn tool(&self, program: impl AsRef<Path>, arguments: &str) {
        let output = Command::new(program.as_ref()).args(arguments.split(' ')).current_dir(self.0.path()).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().expect("it is a list")
}

fn lines(finding: &Value) -> Vec<u64> {
    items(&finding["sites"]).iter().map(|site| site["line"].as_u64().unwrap()).collect()
}

#[track_caller]
fn assert_says(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "`{word}` is missing from:\n{text}");
    }
}
