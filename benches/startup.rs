//! How long `warpcheck check` takes on a small prebuilt program, from its start to its verdict.

#[path = "../tests/common/mod.rs"]
mod common;

use std::process::{Command, Stdio};
use std::time::Instant;

const RUNS: usize = 50;

fn main() {
    let folder = tempfile::tempdir().unwrap();
    for (example, status) in [("reduce", 1), ("reduce_mended", 0)] {
        let program = folder.path().join(example);
        let mut nvcc = Command::new(common::nvcc());
        nvcc.args(["-arch=sm_75", "-cudart=shared", "-lineinfo", "-o"])
            .arg(&program)
            .arg(format!("examples/{example}.cu"));
        assert!(nvcc.status().unwrap().success());

        let mut check = common::command();
        check.arg("check").arg(&program).stdout(Stdio::null()).stderr(Stdio::null());
        let mut time = || {
            let start = Instant::now();
            assert_eq!(check.status().unwrap().code(), Some(status));
            start.elapsed()
        };
        let mut times: Vec<_> = (0..RUNS).map(|_| time()).collect();
        times.sort();
        println!("{example}: median {:.1?}, slowest {:.1?} of {RUNS} runs", times[RUNS / 2], times[RUNS - 1]);
    }
}
