//! Bad input gets exit status 2, its cause and the next step.

use crate::{Project, STORE, assert_no_verdict, assert_says, common};

#[test]
fn command_lines_that_make_no_sense() {
    let project = Project::new();
    project.write("a.cu", STORE).write("notes.txt", "").write("k.ptx", "").write("folder.cu/x", "");
    let cases: [(&[&str], &[&str]); 14] = [
        (&[], &["nothing to run"]),
        (&["missing.cu"], &["cannot read `missing.cu`"]),
        (&["missing.ptx"], &["cannot read `missing.ptx`"]),
        (&["folder.cu"], &["is not a file"]),
        (&["./missing"], &["no file or command named `./missing`"]),
        (&["notes.txt"], &["is not an executable"]),
        (&["true", "4"], &["unexpected argument `4`", "after `--`"]),
        (&["true", "--arch", "sm_80"], &["applies only to .cu files"]),
        (&["a.cu", "--model", "kepler"], &["kepler", "volta"]),
        (&["a.cu", "--arch", "ampere"], &["ampere", "compute_75"]),
        (&["a.cu", "--block", "32"], &["only to a .ptx file"]),
        (&["a.cu", "-o", "a"], &["`-o` cannot be used"]),
        (&["a.cu", "--no-such-flag"], &["--no-such-flag"]),
        (&["k.ptx", "--", "4"], &["nothing after `--`", "--arg"]),
    ];
    for (arguments, words) in cases {
        assert_no_verdict(&project.check(arguments), words);
    }
}

#[test]
fn help_is_no_error() {
    let output = common::command().args(["check", "a.cu", "--help"]).output().unwrap();
    assert!(output.status.success());
    assert_says(&String::from_utf8_lossy(&output.stdout), &["--json", "Exit status"]);
}

#[test]
fn a_report_that_cannot_be_written_is_refused_before_the_run() {
    let project = Project::new();
    let output = project.command().args(["check", "--json", "no/report.json", "--", "touch", "ran"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_says(&String::from_utf8_lossy(&output.stderr), &["no/report.json"]);
    assert!(!project.path("ran").exists());
}

#[test]
fn a_compile_error_is_in_nvccs_words_without_its_warnings() {
    let outcome = Project::new()
        .write("a.cu", "__global__ void k(int *p) {\n  *p = __any(*p);\n  *p = oops;\n}\n")
        .check(["a.cu"]);
    assert_no_verdict(&outcome, &["a.cu(3): error: identifier", "oops"]);
    assert!(!outcome.stderr.contains("deprecated"), "{}", outcome.stderr);
}

#[test]
fn names_that_nvcc_would_run_as_commands() {
    let project = Project::new();
    project.write("$(touch ran)/a.cu", STORE).write("a.cu", STORE);
    assert_no_verdict(&project.check(["$(touch ran)/a.cu"]), &["to a shell"]);
    assert_no_verdict(&project.check(["a.cu", "-DVALUE=`touch ran`"]), &["to a shell"]);
    assert!(!project.path("ran").exists());
}

#[test]
fn executables_that_hide_their_kernels_are_told_the_flag() {
    let project = Project::new();
    project.write("a.cu", STORE).build(common::nvcc(), "-DVALUE=1 -gencode=arch=compute_75,code=sm_75 -c a.cu");
    project.build(common::nvcc(), "--no-device-link a.o -o static -Xlinker -s");
    project.build(common::nvcc(), "--no-device-link a.o -o no-ptx -cudart shared");
    assert_no_verdict(&project.check(["./static"]), &["statically", "stripped", "-cudart shared"]);
    assert_no_verdict(&project.run(["./no-ptx"]), &["no PTX", "code=compute_75"]);
    // Behind a shell the executable is not seen, but what it does is.
    assert_no_verdict(&project.check(["--", "sh", "-c", "./no-ptx"]), &["PTX"]);
}

#[test]
fn an_old_runtime_is_told_how_to_rebuild() {
    let project = Project::new();
    project
        .write("runtime.c", "void cudaFree(void) {}")
        .write("old.c", "void cudaFree(void); int main() { cudaFree(); }");
    project.build("cc", "-shared runtime.c -o runtime.so -Wl,-soname,libcudart.so.11.0");
    project.build("cc", "old.c runtime.so -o old");
    assert_no_verdict(&project.check(["old"]), &["version 11", "CUDA 12"]);
}

#[test]
fn what_we_lack_is_named_only_when_it_is_reached() {
    let project = Project::new();
    project.write(
        "a.cu",
        r#"__global__ void k(bool reach) {
  if (reach) asm volatile("tcgen05.fence::before_thread_sync;");
}
int main(int, char **argv) {
  k<<<1, 32>>>(argv[1][0] == 'i');
  if (argv[1][0] == 'a') cudaGraphicsUnregisterResource(nullptr);
  return cudaDeviceSynchronize();
}
"#,
    );
    assert_eq!(project.check(["a.cu", "--", "neither"]).status, 0);
    assert_no_verdict(&project.check(["a.cu", "--", "instruction"]), &["tcgen05", "a.cu:2"]);
    assert_no_verdict(&project.check(["a.cu", "--", "api"]), &["cudaGraphicsUnregisterResource"]);
    assert_no_verdict(&project.run(["a.cu", "--", "api"]), &["cudaGraphicsUnregisterResource"]);
}

#[test]
fn a_failed_host_assertion_is_shown_on_its_line() {
    let project = Project::new();
    project.write("a.cpp", "#include <cassert>\nint main(int count, char **) {\n  assert(count == 2);\n}\n");
    project.build("g++", "a.cpp -o a");
    let outcome = project.check(["./a"]);
    assert_no_verdict(&outcome, &["the host's assertion `count == 2` fails"]);
    assert_says(&outcome.stderr, &["--> a.cpp:3"]);
    assert!(!outcome.stderr.contains("cudart"), "{}", outcome.stderr);
}
