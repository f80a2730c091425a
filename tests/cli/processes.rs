//! Prebuilt programs and whole commands: their streams, exit statuses and children.

use std::io::Write;
use std::process::Stdio;

use crate::actor::{ACTOR_PATH, act};
use crate::{Project, assert_clean, assert_no_verdict, assert_says, common};

#[test]
fn a_clean_program_gets_its_verdict_and_no_other_noise() {
    let outcome = act("check", "fill fill");
    assert_clean(&outcome, "");
    let lines: Vec<&str> = outcome.stderr.lines().collect();
    assert_eq!(lines[0], "kernels that never ran: `endless`, `hang`, `race`");
    assert!(lines[1].starts_with("not checked: schedules"), "{}", outcome.stderr);
    assert_eq!(lines[2..], ["clean: 0 errors in 2 launches of 1 kernel"]);
}

#[test]
fn check_is_faulty_if_it_found_an_error_however_the_program_ended() {
    for (steps, kind) in [
        ("race", "lockstep-race"),
        ("race fail", "lockstep-race"),
        ("race crash", "lockstep-race"),
        ("race segfault", "lockstep-race"),
        ("fill close race", "lockstep-race"),
        ("fill fork race", "lockstep-race"),
        ("hang", "deadlock"),
        ("wild", "out-of-bounds"),
        ("fill fail", "program-failed"),
        ("fill crash", "program-failed"),
    ] {
        let outcome = act("check", steps);
        assert_eq!((outcome.status, outcome.error_kinds()), (1, vec![kind]), "{steps}:\n{}", outcome.stderr);
        assert_eq!(outcome.json["verdict"], "faulty");
    }
}

#[test]
fn only_hides_a_failed_check_but_not_a_crash() {
    let only_deadlocks =
        |last| common::warpcheck("check", [ACTOR_PATH.as_str(), "--only=deadlock", "--", "race", last]);
    assert_eq!(only_deadlocks("fail").status, 0);
    assert_no_verdict(&only_deadlocks("segfault"), &["a fault that `--only` hides"]);
}

#[test]
fn a_fault_that_stops_a_launch_counts_although_a_filter_leaves_it_out() {
    let outcome = common::warpcheck("check", [ACTOR_PATH.as_str(), "--kernel-name=race", "--", "wild"]);
    assert_eq!((outcome.status, outcome.error_kinds()), (1, vec!["out-of-bounds"]));
    assert_says(&outcome.stderr, &["faulty: 1 error"]);
}

#[test]
fn a_program_that_launches_nothing_gets_no_verdict() {
    assert_no_verdict(&act("check", ""), &["no kernel was launched"]);
    assert_no_verdict(&act("check", "fail"), &["no kernel was launched", "status 7"]);
}

#[test]
fn run_exits_as_the_program_does_unless_the_device_stops_it() {
    for (steps, status) in [("", 0), ("race", 0), ("fill fail", 7), ("crash", 128 + 6)] {
        let outcome = act("run", steps);
        assert_eq!((outcome.status, outcome.stderr.as_str()), (status, ""), "{steps}");
    }
    let stuck = act("run", "hang");
    assert_eq!((stuck.status, stuck.error_kinds()), (1, vec!["deadlock"]));
}

#[test]
fn the_processes_of_a_command_make_one_report() {
    let outcome = common::warpcheck("check", ["--", "sh", "-c", r#""$0" race & "$0" race fill; wait"#, &ACTOR_PATH]);
    assert_eq!((outcome.status, outcome.error_kinds()), (1, vec!["lockstep-race"]));
    assert_eq!(outcome.errors()[0]["count"], act("check", "race").errors()[0]["count"].as_u64().unwrap() * 2);
    assert_says(&outcome.stderr, &["3 launches of 2 kernels"]);
}

#[test]
fn the_program_keeps_stdin_and_stdout() {
    let mut command = common::command();
    command.args(["check", &ACTOR_PATH, "--", "fill", "echo"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"\xffbytes\0").unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"\xffbytes\0");
}

#[test]
fn both_runtimes_are_there_for_a_program_that_opens_them_itself() {
    let project = Project::new();
    project.write(
        "open.c",
        r#"#include <dlfcn.h>
int main(int argc, char **argv) {
  int devices = 0;
  void *count = dlsym(dlopen(argv[1], RTLD_NOW), "cudaGetDeviceCount");
  return ((int (*)(int *))count)(&devices) == 0 ? 40 + devices : 1;
}"#,
    );
    project.build("cc", "open.c -o open -ldl");
    for runtime in ["libcudart.so.12", "libcudart.so.13"] {
        let outcome = project.run(["./open", "--", runtime]);
        assert_eq!((outcome.status, outcome.stderr.as_str()), (41, ""));
    }
}
