//! Prebuilt programs and whole commands: their streams, exit statuses, children and signals.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::common::{self, Outcome};
use crate::{Project, assert_clean, assert_no_verdict, assert_says};

/// Does what its arguments say, in order.
const ACTOR: &str = r#"
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <unistd.h>
__global__ void fill(int *v) { v[threadIdx.x] = 1; }
__global__ void race(volatile int *v) { v[threadIdx.x] = v[threadIdx.x ^ 1] + 1; }
__global__ void hang(volatile int *v) { while (*v == 0) {} }
int main(int, char **argv) {
  int *v;
  cudaMalloc(&v, 128);
  cudaMemset(v, 0, 128);
  while (const char *step = *++argv) {
    if (!strcmp(step, "fill")) fill<<<1, 32>>>(v);
    if (!strcmp(step, "race")) race<<<1, 32>>>(v);
    if (!strcmp(step, "hang")) hang<<<1, 32>>>(v);
    if (!strcmp(step, "wild")) fill<<<1, 32>>>((int *)argv);
    if (!strcmp(step, "echo")) for (int c; (c = getchar()) != EOF;) putchar(c);
    if (!strcmp(step, "wait")) puts("waiting"), fflush(stdout), pause();
    if (!strcmp(step, "daemon") && fork() == 0) close(1), close(2), getchar(), _exit(0);
    if (!strcmp(step, "crash")) abort();
    if (!strcmp(step, "fail")) return 7;
    cudaDeviceSynchronize();
  }
}
"#;

/// Its RPATH leads to the real runtime, which must lose to ours.
static ACTOR_PATH: LazyLock<String> = LazyLock::new(|| {
    let path = format!("{}/actor", env!("CARGO_TARGET_TMPDIR"));
    let runtime = common::nvcc().parent().unwrap().join("../targets/x86_64-linux/lib");
    let project = Project::new();
    project.write("flags", format!("-Xlinker \"-rpath={}\" -o \"{path}.{}\"", runtime.display(), std::process::id()));
    project.write("actor.cu", ACTOR).build(common::nvcc(), "actor.cu -arch=sm_75 -cudart shared -lineinfo -optf flags");
    fs::rename(format!("{path}.{}", std::process::id()), &path).unwrap();
    path
});

fn act(verb: &str, steps: &str) -> Outcome {
    common::warpcheck(verb, [ACTOR_PATH.as_str(), "--"].into_iter().chain(steps.split_whitespace()))
}

#[test]
fn a_clean_program_gets_its_verdict_and_no_other_noise() {
    let outcome = act("check", "fill fill");
    assert_clean(&outcome, "");
    let lines: Vec<&str> = outcome.stderr.lines().collect();
    assert_eq!(lines[0], "kernels that never ran: `hang`, `race`");
    assert!(lines[1].starts_with("not checked: races between streams"), "{}", outcome.stderr);
    assert_eq!(lines[2..], ["clean: 0 errors in 2 launches of 1 kernel"]);
}

#[test]
fn check_is_faulty_if_it_found_an_error_however_the_program_ended() {
    for (steps, kind) in [
        ("race", "lockstep-race"),
        ("race fail", "lockstep-race"),
        ("race crash", "lockstep-race"),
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
fn a_daemon_does_not_hold_up_the_verdict() {
    let mut command = common::command();
    command.args(["check", &ACTOR_PATH, "--", "fill", "daemon"]);
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let _keeps_the_daemon_alive = child.stdin.take();
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[test]
fn an_interrupted_check_reports_what_it_had_found() {
    for (step, signal, status, verdict) in [("race", Signal::INT, 1, "faulty"), ("fill", Signal::TERM, 2, "incomplete")]
    {
        let project = Project::new();
        let mut command = project.command();
        command.args(["check", "--json", "report.json", &ACTOR_PATH, "--", step, "wait"]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();

        assert_eq!(child.wait().unwrap().code(), Some(status));
        let report: Value = serde_json::from_slice(&fs::read(project.path("report.json")).unwrap()).unwrap();
        assert_eq!(report["verdict"], verdict);
        assert_eq!(report["gaps"][0]["message"], "the run was interrupted");
    }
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
