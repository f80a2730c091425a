//! The runtime's stand-in, through programs that check their own results.

#[path = "../common/mod.rs"]
mod common;
mod streams;

use std::fs;
use std::path::Path;

use common::Outcome;

fn check(words: &str) -> Outcome {
    common::warpcheck("check", format!("tests/runtime/{words}").split(' '))
}

#[track_caller]
fn assert_passes(outcome: &Outcome) {
    assert_eq!((outcome.stdout.as_str(), outcome.status), ("PASS\n", 0), "{}", outcome.stderr);
}

#[track_caller]
fn assert_refused(outcome: &Outcome, reason: &str) {
    assert!(outcome.status == 2 && outcome.stderr.contains(reason), "{}", outcome.stderr);
}

#[test]
fn memory_of_every_kind() {
    assert_passes(&check("memory.cu"));
}

#[test]
fn the_device_has_all_its_memory_and_only_touched_pages_cost_any() {
    assert_passes(&check("large.cu --max-memory 1G"));
    for (fault, kind) in [("past-the-end", "out-of-bounds"), ("blocks", "data-race"), ("streams", "stream-race")] {
        assert_eq!(check(&format!("large.cu -- {fault}")).error_kinds(), [kind]);
    }
}

#[test]
fn streams_and_graphs_with_either_default_stream() {
    assert_passes(&check("streams.cu"));
    assert_passes(&check("streams.cu --default-stream=per-thread"));
}

#[test]
fn launches_and_their_errors() {
    let outcome = check("launches.cu");
    assert_passes(&outcome);
    assert!(outcome.stderr.contains("a block has 129 threads, and may have 128"), "{}", outcome.stderr);
    let trapped = check("launches.cu -- trap");
    assert_eq!((trapped.stdout.as_str(), trapped.status), ("PASS\n", 1), "{}", trapped.stderr);
}

#[test]
fn each_generation_has_its_own_limits() {
    assert_passes(&check("launches.cu --arch sm_80"));
    assert_passes(&check("launches.cu --arch sm_90"));
}

#[test]
fn a_w1_token_gets_the_device_that_it_was_made_on() {
    let shape = |token: &str| {
        common::warpcheck("run", ["tests/runtime/misuse.cu", "--schedule", token, "--", "describe"]).stdout
    };
    assert!(shape("w1:00000000.1:volta:turns").starts_with("sm_90 with 4 multiprocessors"));
    assert!(!shape("w2:00000000.1:volta:turns").contains("with 4 multiprocessors"));
}

#[test]
fn static_shared_memory_that_ptxas_would_refuse_gets_no_verdict() {
    assert_refused(&check("launches.cu -DSTATIC_WORDS=12289"), "49156 bytes of static shared memory");
}

/// Each `.out` is what its program printed on a GPU.
#[test]
fn calls_are_answered_as_on_a_gpu() {
    let files = fs::read_dir("tests/runtime/answers").unwrap().map(|entry| entry.unwrap().path());
    let programs: Vec<_> = files.filter(|path| path.extension().unwrap() == "cu").collect();
    assert!(!programs.is_empty());
    for program in programs {
        let outcome = common::warpcheck("run", [&program]);
        assert_eq!(outcome.stdout, fs::read_to_string(program.with_extension("out")).unwrap(), "{}", outcome.stderr);
    }
}

#[test]
fn a_count_on_the_stack_hides_no_deadlock_and_makes_none() {
    assert_eq!(check("waiting.cu -G -- count").error_kinds(), ["deadlock"]);
    assert_passes(&check("waiting.cu -G -- give-up"));
}

#[test]
fn waiting_for_a_host_or_a_stream_that_never_writes_is_a_deadlock() {
    assert_eq!(check("waiting.cu -G -- count,mapped").error_kinds(), ["deadlock"]);
    assert_eq!(check("waiting.cu -G -- count,stream").error_kinds(), ["deadlock"]);
    assert_eq!(check("waiting.cu -G --model pascal -- lock,managed").error_kinds(), ["deadlock"]);
}

#[test]
fn textures_on_linear_memory_and_no_others() {
    assert_passes(&check("textures.cu"));
    assert_refused(&check("textures.cu -- pitched"), "pitched memory are not supported");
}

#[test]
fn texture_references() {
    assert_passes(&check("texture_references.cu"));
}

#[test]
fn cub_and_atomics_from_the_toolkit() {
    assert_passes(&check("libraries.cu"));
}

#[test]
fn separate_compilation_and_libraries_from_an_old_makefile() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("linking")).unwrap();
    for name in ["expect.h", "linking/Makefile", "linking/main.cu", "linking/part.cu", "linking/library.cu"] {
        fs::copy(Path::new("tests/runtime").join(name), folder.path().join(name)).unwrap();
    }
    let built = common::command().current_dir(&folder).args(["build", "--", "make", "-C", "linking"]).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));

    let program = folder.path().join("linking/program").display().to_string();
    assert_passes(&common::warpcheck("check", [&program]));
    let called_driver = common::warpcheck("check", ["--", "env", &program, "driver"]);
    assert_refused(&called_driver, "`cuIpcCloseMemHandle` is not supported");
}
