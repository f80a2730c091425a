//! cuBLAS, cuBLASLt and cuRAND, and the libraries that are refused. What the programs expect, they also get on a GPU.

#[path = "../common/mod.rs"]
mod common;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use common::Outcome;

fn warpcheck(verb: &str, file: &str, arguments: &[&str]) -> Outcome {
    let path = format!("tests/libraries/{file}");
    common::warpcheck(verb, [&path, "-lcublas", "-lcublasLt", "-lcurand", "--"].iter().chain(arguments))
}

#[track_caller]
fn assert_passes(outcome: &Outcome) {
    assert_eq!((outcome.stdout.as_str(), outcome.status), ("PASS\n", 0), "{}", outcome.stderr);
}

#[track_caller]
fn assert_says(outcome: &Outcome, status: i32, words: &str) {
    assert!(outcome.status == status && outcome.stderr.contains(words), "no `{words}` in:\n{}", outcome.stderr);
}

/// Compiles `source` in `folder`, with the rest of the command in `words`.
fn cc(folder: &Path, source: &str, words: &str) {
    fs::write(folder.join("source.c"), source).unwrap();
    let output =
        Command::new("cc").current_dir(folder).args(["-w", "source.c"]).args(words.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// A library as NVIDIA links it, whose functions all fail.
fn imitate(folder: &Path, soname: &str, functions: &[&str]) {
    fs::write(folder.join("versions"), format!("{soname} {{ *; }};")).unwrap();
    let source: String = functions.iter().map(|name| format!("int {name}() {{ return 99; }}\n")).collect();
    cc(folder, &source, &format!("-shared -o {soname} -Wl,-soname,{soname},--version-script,versions"));
}

#[test]
fn cublas_agrees_with_plain_loops() {
    let outcome = warpcheck("check", "blas.cu", &[]);
    assert_passes(&outcome);
    assert_says(&outcome, 0, "library calls");
    assert_passes(&warpcheck("run", "blas.cu", &["failing"]));
}

#[test]
fn cublas_lt_agrees_with_plain_loops() {
    assert_passes(&warpcheck("check", "light.cu", &[]));
}

#[test]
fn curand_has_the_right_distributions() {
    assert_passes(&warpcheck("check", "rand.cu", &[]));
    assert_passes(&warpcheck("run", "rand.cu", &["failing"]));
}

#[test]
fn each_fault_is_found_at_its_call_and_its_twin_is_clean() {
    let source = fs::read_to_string("tests/libraries/faults.cu").unwrap();
    for (case, kind, words) in [
        ("short", "out-of-bounds", "A takes bytes 0 to 247 of 244"),
        ("host", "out-of-bounds", "`cublasSaxpy` reads x outside all device memory"),
        ("listed", "out-of-bounds", "reads B in memory that is not allocated"),
        ("huge", "out-of-bounds", "`cublasSgemm` writes C past the end"),
        ("random", "out-of-bounds", "`curandGenerateUniform` writes its output past the end"),
        ("beta", "uninitialized-read", "computes from undefined bytes of C reaches the host"),
        ("padding", "uninitialized-read", "computes from undefined bytes of B is used"),
        ("triangle", "uninitialized-read", "`cublasStrsm` computes from undefined bytes of A"),
        ("sum", "uninitialized-read", "byte 32 of an allocation of 256 bytes"),
        ("stream", "stream-race", "`cublasSgemm` reads memory that `fill` may still be writing"),
        ("rows", "stream-race", "both touch 32 bytes"),
        ("managed", "stream-race", "the host reads memory that `cublasScopy` may still be writing"),
        ("leading", "api-error", "A has 8 rows, and a leading dimension of 7"),
    ] {
        let outcome = warpcheck("check", "faults.cu", &[case]);
        assert_says(&outcome, 1, words);
        assert_eq!(outcome.error_kinds(), [kind], "{}", outcome.stderr);
        let line = source.lines().position(|line| line.ends_with(&format!("// {case}"))).unwrap() + 1;
        let sites = outcome.errors()[0]["sites"].as_array().unwrap();
        assert!(sites.iter().any(|site| site["line"] == line), "{}", outcome.stderr);

        let mended = warpcheck("check", "faults.cu", &[case, "mended"]);
        assert_passes(&mended);
        assert!(!mended.stderr.contains("warning"), "{}", mended.stderr);
    }
    let refused = warpcheck("check", "faults.cu", &["refused"]);
    assert_says(&refused, 2, "`cublasSsyrk` is not supported");
    assert_says(&refused, 2, "// refused");
}

#[test]
fn every_function_in_the_headers_is_found_under_each_soname() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("all.cu"), "#include <cublas.h>\n#include <cublasLt.h>\n#include <curand.h>\n")
        .unwrap();
    fs::write(folder.path().join("xt.cu"), "#include <cublasXt.h>\n").unwrap();
    let output = Command::new(common::nvcc())
        .current_dir(&folder)
        .args(["-E", "-x", "c++", "all.cu", "xt.cu"])
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout).split_whitespace().collect::<Vec<_>>().join(" ");
    let declared =
        text.split([';', '{', '}']).filter(|it| !["inline", "typedef", "="].iter().any(|word| it.contains(word)));
    let names = declared.filter_map(|declaration| declaration.split_once('(')?.0.rsplit([' ', '*']).next());
    let names: BTreeSet<_> = names.filter(|name| name.starts_with("cublas") || name.starts_with("curand")).collect();
    assert!(names.len() > 750, "{}", names.len());

    let source = "#include <dlfcn.h>\n#include <stdio.h>\nint main(int count, char **words) {
        void *library = dlopen(words[1], RTLD_NOW);
        for (int i = 2; i < count; i++) if (!library || !dlsym(library, words[i])) puts(words[i]);
        puts(\"PASS\"); }";
    cc(folder.path(), source, "-o find -ldl");
    let program = folder.path().join("find").display().to_string();
    for soname in ["libcublas.so.12", "libcublas.so.13", "libcublasLt.so.12", "libcublasLt.so.13", "libcurand.so.10"] {
        assert_passes(&common::warpcheck("run", ["--", &program, soname].into_iter().chain(names.iter().copied())));
    }
}

#[test]
fn a_prebuilt_program_gets_our_cublas_even_through_a_script() {
    let folder = tempfile::tempdir().unwrap();
    imitate(folder.path(), "libcublas.so.13", &["cublasCreate_v2", "cublasGetVersion_v2"]);
    let source = "#include <stdio.h>\nint cublasCreate_v2(void **), cublasGetVersion_v2(void *, int *);
        int main() { void *handle; int version;
          puts(!cublasCreate_v2(&handle) && !cublasGetVersion_v2(handle, &version) && version / 10000 == 13 ? \"PASS\" : \"\"); }";
    cc(folder.path(), source, "libcublas.so.13 -o program -Wl,-z,now");
    fs::remove_file(folder.path().join("libcublas.so.13")).unwrap();
    assert_passes(&common::warpcheck("run", ["--", "env", &folder.path().join("program").display().to_string()]));
}

#[test]
fn a_build_of_host_code_alone_is_ready_for_checking() {
    let folder = tempfile::tempdir().unwrap();
    let source = "#include <curand.h>\n#include <stdio.h>
        int main() { curandGenerator_t generator; float *out;
          cudaMalloc((void **)&out, 64), curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
          if (!curandGenerateUniform(generator, out, 16)) puts(\"PASS\"); }";
    fs::write(folder.path().join("a.c"), source).unwrap();
    let build = "build -- cc a.c -lcurand_static -lcudart".split(' ');
    let built = common::command().current_dir(&folder).args(build).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let outcome = common::warpcheck("check", [folder.path().join("a.out")]);
    assert_passes(&outcome);
    assert_says(&outcome, 0, "in 1 library call");
}

#[test]
fn another_library_is_refused_at_its_first_computation_whether_it_is_installed_or_not() {
    let folder = tempfile::tempdir().unwrap();
    let source = "#include <stdio.h>
        int cusparseCreate(void **), cusparseSetStream(void *, void *), cusparseSpMV(), cufftPlan1d(int *);
        int main() { void *handle = 0; int plan = 0;
          if (!cusparseCreate(&handle) && handle && !cusparseSetStream(handle, 0) && !cufftPlan1d(&plan)) puts(\"set up\");
          cusparseSpMV(); }";
    let assert_refused = || {
        let outcome = common::warpcheck("check", [folder.path().join("program")]);
        assert_says(&outcome, 2, "`cusparseSpMV` is not supported: warpcheck does not model cuSPARSE");
        assert_eq!(outcome.stdout, "set up\n");
    };
    imitate(folder.path(), "libcusparse.so.12", &["cusparseCreate", "cusparseSetStream", "cusparseSpMV"]);
    imitate(folder.path(), "libcufft.so.11", &["cufftPlan1d"]);
    cc(folder.path(), source, "libcusparse.so.12 libcufft.so.11 -o program -Wl,-rpath,$ORIGIN");
    assert_refused();
    fs::remove_file(folder.path().join("libcusparse.so.12")).unwrap();
    assert_refused();

    let build = "build -- cc source.c -o program -lcusparse -lcufft".split(' ');
    common::command().current_dir(&folder).args(build).output().unwrap();
    fs::remove_file(folder.path().join("libcufft.so.11")).unwrap();
    assert_refused();
}
