//! `warpcheck build`, and programs that need libraries which are not here.

use std::process::Command;

use crate::{Project, STORE, assert_clean, assert_no_verdict, assert_says, common};

/// Returns the exit status and all that was printed.
fn build(project: &Project, script: &str) -> (i32, String) {
    let output = project.command().args(["build", "--", "sh", "-c", script]).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[track_caller]
fn assert_builds(project: &Project, script: &str, status: i32, words: &[&str]) {
    let outcome = build(project, script);
    assert_eq!(outcome.0, status, "{}", outcome.1);
    assert_says(&outcome.1, words);
}

#[test]
fn both_of_cmakes_ways_with_cuda_work_and_ctest_is_checked() {
    Command::new("cmake").arg("--version").output().expect("this test needs CMake");
    let project = Project::new();
    project.write("a.cu", STORE).write("b.cu", STORE).write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)
         project(both CXX CUDA)
         find_package(CUDAToolkit REQUIRED)
         add_executable(new a.cu)
         set_target_properties(new PROPERTIES CUDA_ARCHITECTURES 35-real COMPILE_DEFINITIONS VALUE=1)
         target_link_libraries(new CUDA::cudart_static CUDA::cuda_driver)
         find_package(CUDA REQUIRED)
         cuda_add_executable(old b.cu OPTIONS -arch sm_20 -DVALUE=2)
         enable_testing()
         add_test(new new)
         add_test(old old)",
    );
    assert_builds(&project, "cmake -B out", 0, &["configured"]);
    assert_builds(&project, "cmake --build out", 0, &["built: 2 CUDA files"]);
    let outcome = project.check(["--", "sh", "-c", "cd out && ctest --quiet"]);
    assert_clean(&outcome, "");
    assert_says(&outcome.stderr, &["2 launches"]);
    // FindCUDA links its target once more, so only the other is up to date.
    assert_builds(&project, "cmake --build out --target new", 2, &["no CUDA was compiled", "clean it"]);
}

#[test]
fn a_configure_script_finds_what_it_probes_for_and_old_source_compiles() {
    let project = Project::new();
    project.write("probe.c", "char cublasSgemm(), cufftPlan1d(); int main() { cublasSgemm(); cufftPlan1d(); }");
    project
        .write("a.cu", format!("texture<int> unbound;\n#define VALUE __shfl(7, 0) + tex1Dfetch(unbound, 0)\n{STORE}"));
    project.script(
        "configure",
        r#"set -e
        cc probe.c -o probe -lcublas -lcufft
        libraries=$(nvcc -dryrun a.cu 2>&1 | tail -1 | sed 's/.*-o "a.out"//; s/"[^"]*\.o"//g')
        printf 'a:\n\t%s -arch=sm_13 -c a.cu\n\tc++ -o a a.o %s\n' "$(command -v nvcc)" "$libraries" > Makefile"#,
    );
    assert_builds(&project, "./configure", 0, &["configured"]);
    assert_builds(&project, "make", 0, &["built: 1 CUDA file"]);
    let outcome = project.check(["./a"]);
    assert_eq!((outcome.stdout.as_str(), outcome.error_kinds()), ("7\n", vec!["convergence-assumed"]));
    assert_says(&outcome.stderr, &["--> a.cu:5:"]);
    assert_no_verdict(&project.check(["./probe"]), &["`cublasSgemm` is not supported", "cuBLAS"]);
}

#[test]
fn a_maskless_vote_gets_past_the_device_linker() {
    let project = Project::new();
    project.write("a.cu", STORE);
    assert_builds(&project, "nvcc -dc '-DVALUE=__any(1)' a.cu && nvcc a.o", 0, &["built: 1 CUDA file"]);
    assert_eq!(project.run(["./a.out"]).stdout, "1\n");
}

#[test]
fn a_program_links_against_a_shared_library_that_has_the_kernels() {
    let project = Project::new();
    project.write("a.cu", STORE.replace("int main", "void launch"));
    project.write("main.cpp", "void launch(); int main() { launch(); }");
    let script = "nvcc -shared -Xcompiler -fPIC -DVALUE=3 a.cu -o liba.so && c++ main.cpp ./liba.so";
    assert_builds(&project, script, 0, &["built: 1 CUDA file"]);
    assert_clean(&project.check(["./a.out"]), "3\n");
}

#[test]
fn a_path_that_leads_past_the_toolkit_is_named() {
    let project = Project::new();
    project.write("a.cu", "").write("Makefile", "\nNVCC := /opt/cuda-4.2/bin/nvcc\na.o:\n\t$(NVCC) -c a.cu");
    assert_builds(&project, "make", 2, &["the build failed", "Makefile:2 names `/opt/cuda-4.2/bin/nvcc`"]);
    let real = common::nvcc().display().to_string();
    project.write("Makefile", format!("a.o:\n\t{real} -c a.cu"));
    assert_builds(&project, "make", 2, &["`a.cu` was compiled by an nvcc that is not warpcheck's", &real]);
}

#[test]
fn a_path_that_is_overridden_is_not_blamed() {
    let project = Project::new();
    project.write("Makefile", "CUDA_HOME = /usr/local/cuda\noverride CUDA_PATH = /opt/cuda\nall:\n\tfalse");
    let (_, messages) = build(&project, "make");
    assert!(messages.contains("Makefile:2 names") && !messages.contains("Makefile:1 names"), "{messages}");
}

#[test]
fn a_build_that_asks_the_toolkit_for_the_gpu_learns_the_simulated_one() {
    let output = Project::new().command().args(["build", "--gpu", "sm_86", "__nvcc_device_query"]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "86");
}

#[test]
fn a_prebuilt_program_loads_without_its_libraries_until_it_calls_one() {
    let project = Project::new();
    project.write("library.c", "void cufftExecC2C() {} int cudaFree() {}").write("versions", "libcufft.so.99 { *; };");
    project.write("a.c", "int puts(), cufftExecC2C(); int main() { puts(\"loaded\"); cufftExecC2C(); }");
    project.build("cc", "-w -shared library.c -o cufft -Wl,-soname,libcufft.so.99,--version-script,versions");
    project.build("cc", "-w a.c ./cufft -o a -Wl,-z,now");
    let outcome = project.check(["./a"]);
    assert_no_verdict(&outcome, &["`cufftExecC2C` is not supported", "cuFFT"]);
    assert_eq!(outcome.stdout, "loaded\n");

    project.write("old.c", "int cudaFree(); int main() { cudaFree(0); }");
    project.build("cc", "-w -shared library.c -o libcudart.so.11.0 -Wl,-soname,libcudart.so.11.0");
    project.build("cc", "-w old.c libcudart.so.11.0 -o old -Wl,-rpath,$ORIGIN");
    assert_no_verdict(&project.check(["./old"]), &["version 11", "warpcheck build"]);
    assert_no_verdict(&project.check(["--", "env", "./old"]), &["libcudart.so.11.0", "warpcheck build"]);
}

#[test]
fn cuda_dir_is_overridden_unless_it_is_the_projects_own_and_includes_are_followed() {
    let project = Project::new();
    let build_app = || {
        let output = project.command().current_dir(project.path("app")).args(["build", "--", "make"]).output().unwrap();
        String::from_utf8_lossy(&output.stderr).into_owned()
    };
    project.write("app/kernels/a.cu", "").write("common/settings", "CUDA_DIR = /usr/local/cuda-5.5\n");
    let start = "TOP := ..\ninclude $(TOP)/common/settings\nall:\n\t";
    project.write("app/Makefile", format!("{start}$(CUDA_DIR)/bin/nvcc -c kernels/a.cu"));
    assert_says(&build_app(), &["built: 1 CUDA file"]);

    project.write("common/settings", "CUDA_DIR = kernels\nCOMPILER = nvcc\n");
    project.write("app/Makefile", format!("{start}$(COMPILER) -c $(CUDA_DIR)/a.cu"));
    assert_says(&build_app(), &["built: 1 CUDA file"]);

    project.write("common/settings", "CUDA_DIR = kernels\nCOMPILER = /opt/cuda-5.5/bin/nvcc\n");
    assert_says(&build_app(), &["common/settings:2 names `/opt/cuda-5.5/bin/nvcc`"]);
}

#[test]
fn source_files_link_the_toolkits_libraries_and_have_line_tables_for_the_host() {
    let project = Project::new();
    project.write("a.cu", format!("#define VALUE 1{STORE}"));
    assert_clean(&project.check(["a.cu", "-lcuda", "-lcublas", "-l", "curand,nvToolsExt"]), "1\n");
    assert_builds(&project, "nvcc a.cu && readelf --debug-dump=decodedline a.out", 0, &["a.cu  "]);
}

#[test]
fn the_checks_and_timers_of_the_old_samples_are_supplied() {
    let project = Project::new();
    project.write(
        "a.cu",
        "#include <helper_cuda.h>
         #include <helper_timer.h>
         int main() {
           StopWatchInterface *watch;
           sdkCreateTimer(&watch), sdkStartTimer(&watch);
           checkCudaErrors(cudaSetDevice(0));
           sdkStopTimer(&watch);
           if (sdkGetAverageTimerValue(&watch) > 0) checkCudaErrors(cudaSetDevice(7));
         }",
    );
    assert_builds(&project, "nvcc a.cu -I/usr/local/cuda-none/samples/common/inc", 0, &["built: 1 CUDA file"]);
    assert_says(&project.run(["./a.out"]).stderr, &["a.cu:8: cudaSetDevice(7) failed"]);
    project.write("b.cu", "#include <helper_cuda.h>\nint main() { findCudaDevice(0, 0); }");
    assert_no_verdict(&project.check(["b.cu"]), &["only their checks", "cuda-samples"]);
}
