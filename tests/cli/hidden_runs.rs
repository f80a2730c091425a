//! The program's own check judges other schedules, in runs that leave no trace.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use crate::common::manual::shell;
use crate::common::{self, Outcome};
use crate::{Project, assert_no_verdict, assert_says};

static SUBJECT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let project = Project::new();
    project.write("subject.cu", include_str!("subject.cu"));
    project.build(common::nvcc(), "subject.cu -arch=sm_80 -cudart shared -lineinfo -o subject");
    fs::read(project.path("subject")).unwrap()
});

fn project() -> Project {
    let project = Project::new();
    project.write("bytes", &*SUBJECT).build("install", "bytes subject");
    project
}

fn check(project: &Project, steps: &str) -> Outcome {
    project.check(["./subject", "--"].into_iter().chain(steps.split(' ')))
}

fn check_script(project: &Project, script: &str) -> Outcome {
    project.check(["--", "sh", "-c", script])
}

#[track_caller]
fn assert_finds(outcome: &Outcome, severity: &str, words: &str) {
    assert_says(&outcome.stderr, &[&format!("{severity}[schedule-dependent]"), words]);
    assert_eq!(outcome.status, i32::from(severity == "error"), "{}", outcome.stderr);
}

fn read(project: &Project, name: &str) -> String {
    fs::read_to_string(project.path(name)).unwrap()
}

#[test]
fn an_executable_reads_back_its_own_result_and_only_the_first_run_leaves_one() {
    let project = project();
    assert_finds(&check(&project, "make claim save load exit"), "error", "exited with status 1");
    assert_eq!([read(&project, "runs.log"), read(&project, "result.txt")], ["run\n", "1\n"]);

    let compared = common::outcome(project.command(), "compare", ["./subject", "--", "claim", "save", "load", "exit"]);
    assert_eq!((compared.status, read(&project, "runs.log")), (1, "run\n".into()), "{}", compared.stderr);
}

#[test]
fn words_of_failure_count_and_measurements_do_not() {
    let project = project();
    assert_finds(&check(&project, "claim word"), "error", "printed `FAIL`");
    assert_finds(&check(&project, "claim count"), "error", "printed `1 mismatches`");
    assert_finds(&check(&project, "claim measure say error"), "note", "own check passes");

    let failed = check(&project, "claim say FAIL");
    assert_eq!((failed.status, failed.error_kinds()), (1, vec!["program-failed"]));
    assert_says(&failed.stderr, &["the program printed `FAIL`", "undecided", "mend that first"]);
    assert_eq!(project.check(["./subject", "--fail-regex", "^oops", "--", "claim", "say", "FAIL"]).status, 0);
    assert_finds(&check(&project, "say FAIL claim word"), "error", "printed `FAIL` more often");
}

/// The script could not be run again: it would find its file, and stop.
#[test]
fn only_the_process_concerned_is_run_again_as_it_was_started() {
    let project = project();
    project.write("sub/input", "skipped\n1\n").write("sub/inner/.keep", "").write("once", "");
    let script = "test -s once && exit; echo done > once; cd sub
        { read line; WANTED=1 ../subject variable enter inner read claim exit; } < input; true";
    assert_finds(&check_script(&project, script), "error", "exited with status 1");
}

#[test]
fn a_test_that_checks_is_heard_after_one_that_does_not() {
    assert_finds(&check_script(&project(), "./subject claim; ./subject claim exit"), "error", "status 1");
}

#[test]
fn the_whole_command_judges_where_the_process_cannot() {
    let project = project();
    for script in [
        "echo 1 | ./subject read claim exit",
        "test $(./subject claim print) = 1",
        "./subject claim save measure && grep -qx 1 result.txt",
        "cp subject copy; ./copy claim exit; status=$?; rm copy; exit $status",
    ] {
        assert_finds(&check_script(&project, script), "error", "exited with status 1");
    }
    assert_eq!(read(&project, "runs.log"), "run\n");
}

#[test]
fn a_run_that_never_ends_is_stopped() {
    let outcome = project().check(["./subject", "--timeout=25s", "--", "retry"]);
    assert_eq!((outcome.error_kinds(), &outcome.json["gaps"]), (vec!["lockstep-race"], &serde_json::json!([])));
}

#[test]
fn input_that_the_program_does_not_read_is_left_for_the_next() {
    let script =
        "printf 'a\\nb\\n' | while read name; do warpcheck check ./subject -- claim say $name; done | paste -s";
    assert_says(&shell(script, project().folder.path()).1, &["a\tb"]);
}

#[test]
fn the_program_finds_a_terminal_where_there_is_one() {
    let script =
        r#"script -qec 'warpcheck check -- sh -c "test -t 1 && ./subject claim say FAIL"' /dev/null < /dev/null"#;
    assert_says(&shell(script, project().folder.path()).1, &["FAIL\r\n", "the program printed `FAIL`"]);
}

/// Runs its arguments as a strict container would, where `ptrace` fails.
const WITHOUT_PTRACE: &str = "
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int count, char **argv) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ptrace, 0, 1),
      BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  struct sock_fprog filter = {4, code};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &filter) || execv(argv[1], argv + 1);
}";

#[test]
fn without_isolation_the_program_runs_once_unless_its_user_says_otherwise() {
    let project = project();
    project.write("strict.c", WITHOUT_PTRACE).build("cc", "strict.c -o strict");
    let strictly = |verb, options: &str| {
        let mut command = Command::new(project.path("strict"));
        command.arg(env!("CARGO_BIN_EXE_warpcheck")).current_dir(project.path(""));
        command.env("WARPCHECK_CACHE", project.path("cache")).stdin(std::process::Stdio::null());
        common::outcome(command, verb, format!("{options} ./subject -- claim save exit").split_whitespace())
    };
    assert_finds(&strictly("check", ""), "warning", "it is undecided");
    assert_no_verdict(&strictly("compare", ""), &["ptrace", "--rerun"]);
    assert_eq!(read(&project, "runs.log"), "run\n");
    assert_finds(&strictly("check", "--rerun"), "error", "exited with status 1");

    fs::remove_file(project.path("runs.log")).unwrap();
    project.check(["./subject", "--no-isolation", "--", "claim", "save"]);
    assert!(read(&project, "runs.log").lines().count() > 1);
}

#[test]
fn a_program_that_is_stopped_early_is_neither_blamed_nor_excused() {
    let project = project();
    let check = |script| project.check(["--stop-after", "1", "--", "sh", "-c", script]);
    // Its own check would mind another schedule, but never comes.
    let unjudged = check("./subject claim claim exit");
    assert_eq!(unjudged.status, 0, "{}", unjudged.stderr);
    assert_says(&unjudged.stderr, &["could not judge", "whether the program minds"]);
    assert_eq!(check("./subject claim word claim").error_kinds(), ["schedule-dependent"]);
    assert_no_verdict(&check("./subject claim claim save && test -e result.txt"), &["perhaps because `--stop-after`"]);
}
