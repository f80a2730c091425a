//! What it costs to refuse an input past each limit. GNU `time` measures it.

#[path = "../tests/cli/excess.rs"]
mod excess;

use std::process::{Command, Stdio};

use excess::Excess;

fn main() {
    let folder = tempfile::tempdir().unwrap();
    for Excess { line, reason } in excess::prepare(folder.path()) {
        let mut command = Command::new("time");
        command.args(["-f", "%e s, %U+%S s of CPU, %M KiB", env!("CARGO_BIN_EXE_warpcheck")]).args(line.split(' '));
        let output = command.current_dir(&folder).stdout(Stdio::null()).output().expect("GNU time is installed");
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(stderr.contains(reason), "{line}\n{stderr}");
        println!("{:42}{line}", stderr.lines().last().unwrap());
    }
}
