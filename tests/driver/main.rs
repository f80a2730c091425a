//! The driver API, code that is compiled at run time, and the copies of CUDA that programs bring with them.

#[path = "../common/mod.rs"]
mod common;
mod cudarc_client;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use common::Outcome;
use tempfile::TempDir;

/// A folder in which the files of `tests/driver` are built as their users would, without warpcheck.
struct Build(TempDir);

impl Build {
    fn new() -> Build {
        let folder = tempfile::tempdir().unwrap();
        for file in ["grid_sync.cu", "kernels.cu", "opened.c", "static_runtimes.cu"] {
            fs::copy(Path::new("tests/driver").join(file), folder.path().join(file)).unwrap();
        }
        Build(folder)
    }

    /// With `opened`, which is no program of nvcc's.
    fn with_client() -> Build {
        let build = Build::new();
        build.nvcc("opened.c -cudart none --no-device-link -ldl -o opened");
        build
    }

    fn nvcc(&self, words: &str) {
        let output = Command::new(common::nvcc()).current_dir(&self.0).args(words.split(' ')).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    fn warpcheck(&self, verb: &str, words: &[&str]) -> Outcome {
        let mut command = common::command();
        command.current_dir(&self.0);
        common::outcome(command, verb, ["--"].iter().chain(words))
    }
}

/// A file of the toolkit's, in either of its layouts.
fn toolkit_library(name: &str) -> String {
    let root = common::nvcc().ancestors().nth(2).unwrap();
    let places = ["targets/x86_64-linux/lib", "lib64", "lib"].map(|folder| root.join(folder).join(name));
    places.iter().find(|path| path.exists()).map(PathBuf::as_path).unwrap().display().to_string()
}

/// With the user's cache, so that NVRTC and nvJitLink are fetched only once.
fn command_with_compilers() -> Command {
    static INSTALL: Once = Once::new();
    let command = || {
        let mut command = common::command();
        match std::env::var_os("WARPCHECK_CACHE") {
            Some(cache) => command.env("WARPCHECK_CACHE", cache),
            None => command.env_remove("WARPCHECK_CACHE"),
        };
        command
    };
    INSTALL.call_once(|| {
        let output = command().args(["toolchain", "install", "--nvrtc"]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    });
    command()
}

#[track_caller]
fn assert_prints(outcome: &Outcome, stdout: &str) {
    assert_eq!((outcome.stdout.as_str(), outcome.status), (stdout, 0), "{}", outcome.stderr);
}

#[track_caller]
fn assert_no_verdict(outcome: &Outcome, reason: &str) {
    assert!(outcome.status == 2 && outcome.stderr.contains(reason), "{}", outcome.stderr);
}

#[track_caller]
fn assert_race_quotes(outcome: &Outcome, quoted: &str) {
    assert!(outcome.error_kinds().contains(&"data-race") && outcome.stderr.contains(quoted), "{}", outcome.stderr);
}

fn on_a_gpu(program: &str) -> String {
    fs::read_to_string(format!("tests/driver/{program}.out")).unwrap()
}

#[test]
fn contexts_memory_and_look_ups_answer_as_on_a_gpu() {
    let outcome = common::warpcheck("check", ["tests/driver/state.cu", "-lcuda"]);
    assert_prints(&outcome, &on_a_gpu("state"));
    assert!(outcome.stderr.contains("the order between the work of different contexts"), "{}", outcome.stderr);
}

#[test]
fn modules_launches_and_graphs_answer_as_on_a_gpu() {
    assert_prints(&common::warpcheck("check", ["tests/driver/work.cu", "-lcuda"]), &on_a_gpu("work"));
}

#[test]
fn kernels_that_are_compiled_at_run_time_are_checked_and_quoted() {
    let words = ["tests/driver/compilers.cu", "-lcuda", "-lnvrtc", "-lnvJitLink"];
    assert_prints(&common::outcome(command_with_compilers(), "check", words), &on_a_gpu("compilers"));
    let faulty = common::outcome(command_with_compilers(), "check", words.iter().chain(&["--", "race"]));
    assert_race_quotes(&faulty, "6 |   values[threadIdx.x] = staged[63 - threadIdx.x] + amount;");
}

#[test]
fn static_runtimes_are_redirected_unless_they_are_stripped() {
    let build = Build::new();
    let library = "kernels.cu -w -lineinfo -arch=compute_75 --no-device-link -Xcompiler -fPIC";
    build.nvcc(&format!("{library} -shared -DENTRY=linked -o liblinked.so"));
    build.nvcc(&format!("{library} -c -DENTRY=opened -DRACE -o opened.o"));
    build.nvcc("opened.o --no-device-link -shared -Xlinker -Bsymbolic -o libracy.so");
    build.nvcc("opened.o --no-device-link -shared -Xlinker -Bsymbolic,-s -o libstripped.so");
    build.nvcc("static_runtimes.cu -w -L. -llinked -ldl -Xlinker -rpath,. -o program");

    let racy = build.warpcheck("check", &["./program", "./libracy.so"]);
    assert_race_quotes(&racy, "kernels.cu:8");
    assert_eq!(racy.json["launches"], serde_json::json!({"reverse": 3, "show": 1}));
    // Its kernel would be skipped, beside others that pass.
    let stripped = build.warpcheck("check", &["sh", "-c", "./program ./libstripped.so; true"]);
    assert_no_verdict(&stripped, "`libstripped.so`, in `program`, reaches for the GPU");
}

#[test]
fn runtimes_12_and_13_meet_in_a_process_that_links_neither() {
    let real = toolkit_library("libcudart.so");
    let major = &fs::canonicalize(&real).unwrap().display().to_string().split_once(".so.").unwrap().1[..2].to_owned();
    let words = ["./opened", "runtimes", "libcudart.so.13", "libcudart.so.12", "libcudart.so.13", &real];
    let expected = ["13", "12", "13", major].map(|major| format!("CUDA {major}: 1 root\n")).concat();
    assert_prints(&Build::with_client().warpcheck("run", &words), &expected);
}

#[test]
fn machine_code_is_checked_if_it_has_kept_its_ptx() {
    let build = Build::with_client();
    let load = |flags: &str| {
        build.nvcc(&format!("kernels.cu -gencode arch=compute_90,code=sm_90 -o image {flags}"));
        build.warpcheck("check", &["./opened", "load", "image"])
    };
    // The GPU was settled before the code came.
    assert_prints(&load("-fatbin -lineinfo"), "capability 8\n162\ncapability 8\n");
    assert_race_quotes(&load("-cubin -lineinfo -DRACE"), "ld.shared");
    assert_no_verdict(&load("-cubin"), "no PTX for `reverse`");
}

#[test]
fn a_link_with_the_device_runtime_can_synchronise_a_grid() {
    let build = Build::with_client();
    build.nvcc("grid_sync.cu -ptx -rdc=true -arch=compute_75");
    let words = ["./opened", "link", "grid_sync.ptx", &toolkit_library("libcudadevrt.a")];
    assert_prints(&build.warpcheck("check", &words), "165\n");
}

#[test]
fn every_look_up_succeeds_and_only_the_call_is_refused() {
    let build = Build::with_client();
    for name in ["cuGreenCtxCreate", "cuOfALaterRelease"] {
        let outcome = build.warpcheck("check", &["./opened", "call", name]);
        assert_eq!(outcome.stdout, "found\n");
        assert_no_verdict(&outcome, &format!("`{name}` is not supported"));
    }
}
