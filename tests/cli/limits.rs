//! Input past a limit gets no verdict, and the limit is named.

use std::process::{Command, Stdio};

use crate::excess::{self, Excess, HEADER};
use crate::{Project, assert_says};

#[test]
fn what_is_past_a_limit_is_refused_by_name() {
    let project = Project::new();
    for Excess { line, reason } in excess::prepare(&project.path("")) {
        let output = project.command().args(line.split(' ')).stdout(Stdio::null()).output().unwrap();
        let stderr = format!("{line}\n{}", String::from_utf8_lossy(&output.stderr));
        assert_says(&stderr, &[reason]);
        assert_eq!(output.status.code(), Some(2), "{stderr}");
    }
}

#[test]
fn a_shells_pipe_is_read_up_to_a_limit() {
    let project = Project::new();
    let merge = |source: &str| {
        let mut command = Command::new("bash");
        command.args(["-c", &format!("\"$0\" merge <({source})"), env!("CARGO_BIN_EXE_warpcheck")]);
        String::from_utf8(command.output().unwrap().stderr).unwrap()
    };
    let report = project.write("k.ptx", format!("{HEADER}.entry k() {{ ret; }}")).check(["k.ptx"]).json;
    project.write("report.json", report.to_string());
    assert_says(&merge(&format!("cat '{}'", project.path("report.json").display())), &["clean"]);
    assert_says(&merge("cat /dev/zero"), &["limit of 64 MiB for a pipe"]);
}
