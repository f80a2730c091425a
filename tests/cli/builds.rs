//! Building source files, and when a build is used again.

use std::os::unix::fs::PermissionsExt;
use std::{env, fs, thread};

use crate::common::{self, Outcome};
use crate::{Project, STORE, assert_clean, assert_no_verdict, assert_says};

/// Checks with an nvcc on PATH that counts its links, and returns that count too.
fn check_counting(project: &Project, arguments: &[&str]) -> (Outcome, usize) {
    let mut command = project.command();
    command.env("PATH", format!("{}:{}", project.path("bin").display(), env::var("PATH").unwrap()));
    let outcome = common::outcome(command, "check", arguments);
    (outcome, fs::read_to_string(project.path("calls")).unwrap().lines().filter(|call| !call.contains(" -c ")).count())
}

#[test]
fn a_build_is_kept_until_a_header_or_a_flag_changes() {
    let project = Project::new();
    project.script("bin/nvcc", &format!("echo \"$@\" >> calls; exec '{}' \"$@\"", common::nvcc().display()));
    // Only the device's pass of the first of two sources sees the header.
    let source = format!("#ifdef __CUDA_ARCH__\n#include \"value.h\"\n#else\n#define VALUE 0\n#endif\n{STORE}");
    project.write("a.cu", source).write("b.cpp", "").write("my inc/value.h", "#define VALUE (1 + N)");
    let arguments = ["-I", "my inc", "a.cu", "b.cpp", "-DN=10"];

    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_clean(&check_counting(&project, &arguments).0, "11\n"));
        }
    });
    assert_eq!(check_counting(&project, &arguments).1, 1, "warpchecks that run at once share one build");

    project.write("my inc/value.h", "#define VALUE (2 + N)");
    assert_clean(&check_counting(&project, &arguments).0, "12\n");
    let (outcome, builds) = check_counting(&project, &["-I", "my inc", "a.cu", "b.cpp", "-DN=20"]);
    assert_clean(&outcome, "22\n");
    assert_eq!(builds, 3);
    assert_eq!(fs::metadata(project.path("cache")).unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn nvccs_ways_of_naming_an_architecture_are_understood() {
    let project = Project::new();
    project.write(
        "a.cu",
        format!("#ifdef __CUDA_ARCH__\n#define VALUE __CUDA_ARCH__\n#else\n#define VALUE 0\n#endif{STORE}"),
    );
    assert_clean(&project.check(["a.cu", "--arch", "sm_80"]), "800\n");
    assert_clean(&project.check(["-gencode", "arch=compute_86,code=sm_86", "-cudart=static", "-G", "a.cu"]), "860\n");
}

#[test]
fn odd_paths_and_files_give_the_same_diagnostic() {
    let source = "__global__ void shift(int *v) {
  v[threadIdx.x] = __shfl_down(1, 1);
}
int main() {
  int *v;
  cudaMalloc(&v, 128);
  shift<<<1, 32>>>(v);
  return cudaDeviceSynchronize();
}
";
    let project = Project::new();
    project.write("mes données/décalé.cu", format!("\u{feff}{}", source.replace('\n', "\r\n"))).write("t m:p/x", "");
    let mut command = project.command();
    command.env("WARPCHECK_CACHE", project.path("ca che:é")).env("TMPDIR", project.path("t m:p"));
    // With CUDA 13 the maskless shuffle needs the pinned toolchain.
    let outcome = common::outcome(command, "check", ["mes données/décalé.cu", "--install-toolchain"]);

    assert_eq!(outcome.status, 1, "{}", outcome.stderr);
    assert!(outcome.error_kinds().contains(&"convergence-assumed"));
    assert_says(&outcome.stderr, &["--> mes données/décalé.cu:2:", "2 |   v[threadIdx.x] = __shfl_down(1, 1);\n"]);
    assert!(!outcome.stderr.contains("deprecated") && !outcome.stderr.contains('\x1b'), "{}", outcome.stderr);
}

/// Prints the architecture that its kernel was compiled for, and the device's.
const GENERATIONS: &str = r#"
#include <cstdio>
#define MASKLESS __shfl(0, 0)
__global__ void tell() {
#ifdef __CUDA_ARCH__
  printf("%d ", __CUDA_ARCH__ / 10 + SHUFFLE);
#endif
}
int main() {
  cudaDeviceProp device;
  cudaGetDeviceProperties(&device, 0);
  tell<<<1, 1>>>(), cudaDeviceSynchronize();
  printf("%d%d", device.major, device.minor);
}
"#;

#[test]
fn one_gpu_decides_what_is_compiled_and_what_the_program_sees() {
    let project = Project::new();
    project.write("a.cu", GENERATIONS);
    let run = |line: &str| project.run(line.split(' ')).stdout;
    assert_eq!([run("a.cu -DSHUFFLE=0"), run("a.cu -DSHUFFLE=0")], ["80 80"; 2]);
    assert_eq!(run("a.cu -DSHUFFLE=0 --gpu sm_89"), "89 89");
    assert_eq!(run("a.cu -DSHUFFLE=0 --arch compute_75"), "75 75");
    assert_eq!(run("a.cu -DSHUFFLE=0 --gpu sm_86 -gencode arch=compute_80,code=sm_80 -arch=sm_90"), "80 86");
    assert_eq!(run("a.cu -DSHUFFLE=MASKLESS --install-toolchain"), "60 60");
    assert_no_verdict(&project.run(["a.cu", "--gpu=sm_75", "--arch=sm_80"]), &["cannot run code for compute_80"]);
    assert_no_verdict(&project.run(["a.cu", "--gpu=sm_81"]), &["sm_86"]);

    let build = "build --gpu sm_86 -- nvcc -arch=sm_90 -DSHUFFLE=0 a.cu";
    assert!(project.command().args(build.split(' ')).output().unwrap().status.success());
    assert_eq!([run("./a.out"), run("./a.out --gpu sm_90")], ["86 86", "86 90"]);
}
