//! `warpcheck audit` on what nvcc really builds, held against what a GPU really loaded.

#[path = "../common/mod.rs"]
mod common;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use common::Outcome;
use serde_json::Value;
use tempfile::TempDir;

const OLD_PTX: &str = "-gencode=arch=compute_60,code=compute_60";
const NEW_CUBIN: &str = "-gencode=arch=compute_90,code=sm_90";

struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        let folder = Folder(tempfile::Builder::new().prefix("audit é ").tempdir().unwrap());
        fs::write(folder.path("k.cu"), "__global__ void k(int *p) { *p = 1; }\n").unwrap();
        fs::write(folder.path("main.cpp"), "int main() {}\n").unwrap();
        fs::write(folder.path("waits.cu"), include_str!("waits.cu")).unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn tool(&self, program: impl AsRef<Path>, arguments: &str) {
        let output = Command::new(program.as_ref()).current_dir(&self.0).args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    }

    fn nvcc(&self, arguments: &str) {
        self.tool(common::nvcc(), arguments);
    }

    fn audit(&self, arguments: &str) -> Outcome {
        let mut command = common::command();
        command.current_dir(&self.0);
        common::outcome(command, "audit", arguments.split(' '))
    }
}

#[track_caller]
fn only_module(outcome: &Outcome) -> &Value {
    assert_eq!(outcome.json["modules"].as_array().unwrap().len(), 1, "{}{}", outcome.stdout, outcome.stderr);
    &outcome.json["modules"][0]
}

#[track_caller]
fn assert_says(text: &str, words: &[&str]) {
    let unwrapped = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for word in words {
        assert!(unwrapped.contains(word), "`{word}` is missing from:\n{text}");
    }
}

/// An entry in the words of `probe.cu`.
fn as_recorded(module: &Value, index: &Value) -> String {
    let Some(index) = index.as_u64() else { return "none".into() };
    let entry = &module["entries"][index as usize];
    let suffix = if entry["code"].as_str().unwrap().ends_with('a') { "a" } else { "" };
    format!("{} compute_{}{suffix}", entry["kind"].as_str().unwrap(), entry["virtual_arch"])
}

#[test]
fn the_choice_and_the_scheduling_are_those_that_a_gpu_showed() {
    let folder = Folder::new();
    let rows: Vec<Vec<&str>> =
        include_str!("recording.txt").lines().skip(2).map(|row| row.split(" | ").collect()).collect();
    assert!(rows.iter().map(|row| row[0]).eq(include_str!("mixes.txt").lines()), "record the mixes again");
    for row in rows {
        let [flags, plain, forced] = row[..] else { panic!("{row:?}") };
        // Only separate compilation changes the device code at the link.
        let rest = if flags.contains("-rdc") { "main.cpp -cudart shared" } else { "-fatbin" };
        folder.nvcc(&format!("{flags} k.cu {rest} -o mix"));
        let outcome = folder.audit("mix --gpu sm_90");
        let module = only_module(&outcome);
        let load = &module["loads"][0];
        let (code, habit) = plain.rsplit_once(' ').unwrap();
        assert_eq!(as_recorded(module, &load["entry"]), code, "{flags}");
        assert_eq!(as_recorded(module, &load["forced_jit"]), forced.rsplit_once(' ').unwrap().0, "{flags}");
        let scheduling = match habit {
            "starves" => "pascal-opt-in",
            "yields" => "independent",
            _ => "no-code",
        };
        assert_eq!(load["scheduling"], scheduling, "{flags}");
    }
}

#[test]
fn a_defeated_opt_in_is_named_and_its_repair_works() {
    let folder = Folder::new();
    folder.nvcc(&format!("-c k.cu {OLD_PTX} {NEW_CUBIN} -Xptxas --legacy-bar-warp-wide-behavior"));
    assert_eq!(folder.audit("k.o --gpu sm_90").status, 0);
    assert_eq!(folder.audit("k.o --gpu 6.1,sm_80 --require pascal").status, 0);

    let require = "k.o --gpu sm_52 --gpu sm_61,sm_80,sm_90 --require pascal";
    let outcome = folder.audit(require);
    assert_eq!((outcome.status, &outcome.json["verdict"]), (1, &"faulty".into()));
    assert_says(
        &outcome.stdout,
        &[
            "sm_52 no loadable code",
            "sm_61 lockstep loads compute_60 PTX",
            "sm_80 Pascal opt-in loads compute_60 PTX compiled with --legacy-bar-warp-wide-behavior: barriers count warps",
            "sm_90 independent loads sm_90 sm_90 defeats the opt-in: the driver prefers it to compute_60 PTX",
            "CUDA_FORCE_PTX_JIT=1",
            "not Pascal hardware",
        ],
    );
    let repair = only_module(&outcome)["repair"].as_array().unwrap().iter().map(|flag| flag.as_str().unwrap());
    folder.nvcc(&format!("-c k.cu {}", repair.collect::<Vec<_>>().join(" ")));
    let repaired = folder.audit(require);
    assert_eq!(repaired.status, 0, "{}", repaired.stdout);
    assert_says(&repaired.stdout, &["loads sm_90 from compute_60"]);
}

#[test]
fn an_opt_in_for_another_gpu_is_not_said_to_be_outranked() {
    let folder = Folder::new();
    folder.nvcc(&format!("-fatbin k.cu -gencode=arch=compute_60,code=sm_80 {NEW_CUBIN}"));
    let words = ["sm_90 defeats the opt-in: sm_80 from compute_60 does not run on sm_90"];
    assert_says(&folder.audit("k.fatbin --gpu sm_90").stdout, &words);
}

#[test]
fn a_static_kernel_compiled_apart_has_its_own_name() {
    let folder = Folder::new();
    let source = "static __global__ void quiet(int *p) { *p = 1; }\nvoid go() { quiet<<<1, 1>>>(0); }\n";
    fs::write(folder.path("k.cu"), source).unwrap();
    folder.nvcc(&format!("-dc k.cu {NEW_CUBIN}"));
    let listed = folder.audit("k.o --gpu sm_90").stdout;
    assert!(listed.lines().any(|line| line.split(' ').next_back() == Some("quiet")), "{listed}");
}

/// What each GPU may load is from the compatibility rules of the CUDA programming guide.
#[test]
fn families_and_compressed_cubins_of_the_newer_layout() {
    let folder = Folder::new();
    let flags = "-gencode=arch=compute_100f,code=compute_100f -gencode=arch=compute_60,code=[sm_80,sm_120]";
    folder.nvcc(&format!("-fatbin k.cu {flags} -Xfatbin -compress-all --compress-mode=size"));
    let outcome = folder.audit("k.fatbin --gpu 75,86,90,101,103,121");
    let module = only_module(&outcome);
    let loaded: Vec<_> =
        module["loads"].as_array().unwrap().iter().map(|load| as_recorded(module, &load["entry"])).collect();
    assert_eq!(loaded, ["none", "cubin compute_60", "none", "none", "ptx compute_100", "cubin compute_60"]);
}

#[test]
fn every_kind_of_file_is_read_and_a_cut_or_foreign_one_is_refused() {
    let folder = Folder::new();
    let opt_in = "-gencode=arch=compute_60,code=sm_90";
    folder.nvcc(&format!("-c k.cu {opt_in} -Xcompiler -fPIC"));
    folder.nvcc(&format!("-cubin k.cu {opt_in}"));
    folder.nvcc(&format!("-fatbin k.cu {opt_in}"));
    folder.nvcc("k.o main.cpp -cudart shared -o k");
    folder.tool("g++", "-shared -s k.o -o k.so");
    folder.tool("ar", "rc k.a main.cpp k.o");
    let refused = |name: &str, cause: &str| {
        let outcome = folder.audit(name);
        assert_eq!((outcome.status, &outcome.json["verdict"]), (2, &"incomplete".into()), "{name}");
        assert_says(&outcome.stderr, &[cause]);
    };
    for name in ["k", "k.o", "k.so", "k.a", "k.cubin", "k.fatbin"] {
        let outcome = folder.audit(&format!("{name} --gpu sm_90 --require pascal"));
        assert_eq!((outcome.status, &only_module(&outcome)["kernels"]), (0, &["_Z1kPi"].into()), "{name}");
        let bytes = fs::read(folder.path(name)).unwrap();
        fs::write(folder.path("cut"), &bytes[..bytes.len() / 2]).unwrap();
        refused("cut", "cut short");
    }
    assert_says(&folder.audit("k.a").stdout, &["k.o: k"]);

    folder.tool("g++", "main.cpp -o host");
    folder.tool("ar", "rcT thin.a k.o");
    fs::write(folder.path("empty"), "").unwrap();
    refused("host", "holds no kernels");
    refused("thin.a", "thin archive");
    refused("k.cu", "not a Linux executable");
    refused("empty", "not a Linux executable");
    refused(".", "not a regular file");
    refused("missing", "No such file");
    refused("k.o --kernel other", "no kernel with `other`");
}

#[test]
fn sass_flags_exactly_the_loops_that_wait_and_never_yield() {
    let folder = Folder::new();
    let marked = include_str!("waits.cu").lines().zip(1..).filter(|(line, _)| line.ends_with("// polls"));
    let marked: Vec<u64> = marked.map(|(_, number)| number).collect();
    folder.nvcc(&format!("-fatbin -lineinfo waits.cu {OLD_PTX} {NEW_CUBIN}"));
    let outcome = folder.audit("waits.fatbin --gpu sm_60,sm_80,sm_90 --sass");
    for (load, yields) in only_module(&outcome)["loads"].as_array().unwrap().iter().zip([false, false, true]) {
        let marks = load["sass"].as_array().unwrap().iter().flat_map(|function| function["marks"].as_array().unwrap());
        let polls = marks.filter_map(|mark| Some((mark["place"]["line"].as_u64()?, mark["poll"]["yields"].as_bool()?)));
        let mut polls: Vec<_> = polls.collect();
        polls.sort();
        assert!(polls.into_iter().eq(marked.iter().map(|&line| (line, yields))), "{}: {}", load["gpu"], outcome.stdout);
    }
    let words =
        ["waits.cu:4 while (atomicCAS(mutex", " SSY 0x", " SYNC", "BSSY B0, 0x", "BSYNC B0", "WARPSYNC", " YIELD"];
    assert_says(&outcome.stdout, &words);
    assert_says(&outcome.stdout, &["warning: polls in a loop with no YIELD"]);
}

/// The programming guide's section on binary compatibility leaves Tegra out.
#[test]
fn a_cubin_crosses_neither_to_tegra_nor_from_it() {
    let folder = Folder::new();
    for (arch, loaders) in [(80, [true, true, false, true]), (87, [false, false, true, false])] {
        folder.nvcc(&format!("k.cu -fatbin -gencode=arch=compute_{arch},code=sm_{arch}"));
        let outcome = folder.audit("k.fatbin --gpu 80,86,87,89");
        let loads = only_module(&outcome)["loads"].as_array().unwrap();
        assert_eq!(Vec::from_iter(loads.iter().map(|load| !load["entry"].is_null())), loaders, "sm_{arch}");
    }
}
