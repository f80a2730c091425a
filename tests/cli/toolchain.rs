//! Which nvcc is used, and installs that go wrong, against a mirror on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Output, Stdio};
use std::thread;

use crate::{Project, STORE, assert_no_verdict, assert_says, common};

const PINNED: &str = "cache/toolchains/cuda-12.9/bin";

/// warpcheck on a machine whose only programs are in the project's `bin`.
fn bare(project: &Project) -> Command {
    let mut command = project.command();
    command.env_clear().env("PATH", project.path("bin")).env("WARPCHECK_CACHE", project.path("cache"));
    command
}

fn toolchain_path(command: &mut Command) -> Option<String> {
    let output = command.args(["toolchain", "path"]).output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap().trim_end().to_owned())
}

/// Starts an install, and takes its first request.
fn install_from_mirror(project: &Project) -> (Child, TcpStream) {
    let mirror = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = bare(project);
    command.env("WARPCHECK_CONDA_FORGE", format!("http://{}/channel", mirror.local_addr().unwrap()));
    let child = command.args(["toolchain", "install"]).stderr(Stdio::piped()).spawn().unwrap();
    let (stream, _) = mirror.accept().unwrap();
    let request: Vec<String> =
        BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    assert!(request[0].starts_with("GET /channel/noarch/cuda-"), "{request:?}");
    (child, stream)
}

#[test]
fn path_comes_before_cuda_home_and_that_before_the_cache() {
    let project = Project::new();
    let found = || toolchain_path(bare(&project).env("CUDA_HOME", project.path("home")));
    assert_eq!(found(), None);
    for folder in [PINNED, "home/bin", "bin"] {
        project.script(&format!("{folder}/nvcc"), "");
        assert_eq!(found().as_deref(), project.path(folder).to_str());
    }
}

#[test]
fn with_no_nvcc_the_error_gives_the_command() {
    let project = Project::new();
    let outcome = common::outcome(bare(project.write("a.cu", STORE)), "check", ["a.cu"]);
    assert_no_verdict(&outcome, &["warpcheck toolchain install"]);
}

#[test]
fn maskless_shuffles_under_cuda_13_turn_to_the_pinned_nvcc() {
    let project = Project::new();
    project.write("a.cu", "").script(
        "bin/nvcc",
        r#"case "$*" in
  *compute_60*) echo "nvcc fatal   : Unsupported gpu architecture 'compute_60'" ;;
  *) echo 'a.cu(1): error: identifier "__shfl_down" is undefined' ;;
esac; exit 1"#,
    );
    let check = || common::outcome(bare(&project), "check", ["a.cu"]);
    assert_no_verdict(&check(), &["needs compute_60", "warpcheck toolchain install"]);
    project.script(&format!("{PINNED}/nvcc"), r#"echo "the pinned nvcc got $*"; exit 1"#);
    assert_no_verdict(&check(), &["the pinned nvcc got", "code=compute_60"]);
}

/// Installs from a mirror that gives each request the answer for its number and path. Returns the paths too.
fn install_with(project: &Project, answer: impl Fn(usize, &str) -> String + Sync) -> (Output, Vec<String>) {
    let mirror = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = mirror.local_addr().unwrap();
    thread::scope(|scope| {
        let server = scope.spawn(|| {
            let mut paths = Vec::new();
            for mut stream in mirror.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
                let Some(request) = Vec::from_iter(lines).into_iter().next() else { break };
                let path = request.split(' ').nth(1).unwrap().to_owned();
                stream.write_all(answer(paths.len(), &path).as_bytes()).unwrap();
                paths.push(path);
            }
            paths
        });
        let mut command = project.command();
        command.env("WARPCHECK_CONDA_FORGE", format!("http://{address}")).env("NO_PROXY", "127.0.0.1");
        let output = command.args(["toolchain", "install"]).output().unwrap();
        TcpStream::connect(address).unwrap();
        (output, server.join().unwrap())
    })
}

fn response(status: &str, length: usize, body: &str) -> String {
    format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}")
}

#[test]
fn a_bad_download_is_tried_again_and_installs_nothing() {
    let project = Project::new();
    let answers = [response("200 OK", 5, "wrong"), response("200 OK", 5000, "short"), response("404 Not Found", 0, "")];
    let (output, paths) = install_with(&project, |number, _| answers[number.min(2)].clone());
    assert_eq!(
        (output.status.code(), paths),
        (Some(2), vec!["/noarch/cuda-cccl_linux-64-12.9.27-ha770c72_0.conda".into(); 4])
    );
    let words = ["SHA-256", "cannot download", "404", "End User License Agreement", "try again"];
    assert_says(&String::from_utf8_lossy(&output.stderr), &words);
    assert_eq!(toolchain_path(&mut bare(&project)), None);
}

/// It downloads the real headers, which are about a megabyte.
#[test]
fn a_toolchain_of_the_first_release_gains_the_headers_and_no_package_is_fetched_twice() {
    let project = Project::new();
    project.write("a.cu", "").write("cache/toolchains/cuda-12.9/targets/x86_64-linux/include/cuda.h", "old");
    project.script(&format!("{PINNED}/nvcc"), "echo 'a.cu:1:10: fatal error: curand_kernel.h: No such file'; exit 1");
    let check = || common::outcome(bare(&project), "check", ["a.cu"]);
    assert_no_verdict(&check(), &["lacks the headers", "warpcheck toolchain install"]);

    let channel = std::env::var("WARPCHECK_CONDA_FORGE").unwrap_or(env!("CONDA_FORGE_URL").into());
    let real = |path: &str| response(&format!("302 Found\r\nLocation: {}{path}", channel.trim_end_matches('/')), 0, "");
    let (broken, first) = install_with(&project, |number, path| match number {
        0 | 2 => real(path),
        _ => response("503 Service Unavailable", 0, ""),
    });
    assert_eq!(broken.status.code(), Some(2));
    assert_no_verdict(&check(), &["lacks the headers"]);
    let (mended, second) = install_with(&project, |_, path| real(path));
    assert!(mended.status.success(), "{}", String::from_utf8_lossy(&mended.stderr));
    assert_eq!((&second[0], second.contains(&first[0]), second.contains(&first[2])), (&first[3], false, false));

    let include = project.path("cache/toolchains/cuda-12.9/targets/x86_64-linux/include");
    let headers =
        "cuda.h cublas_v2.h cublasLt.h curand_kernel.h nvtx3/nvToolsExt.h cudaProfiler.h nvml.h nvrtc.h nvJitLink.h";
    headers.split(' ').for_each(|header| assert!(include.join(header).is_file(), "{header}"));
    let (again, third) = install_with(&project, |_, path| real(path));
    assert_says(&String::from_utf8_lossy(&again.stderr), &["already installed"]);
    assert_eq!(third, [""; 0]);
}

#[test]
fn a_missing_header_names_where_to_get_it() {
    let project = Project::new();
    project.write("a.cu", "#include <helper_math.h>");
    assert_no_verdict(&project.check(["a.cu"]), &["cuda-samples", "-I"]);
    let built = project.command().args(["build", "--", "nvcc", "a.cu"]).output().unwrap();
    assert_says(&String::from_utf8_lossy(&built.stderr), &["help: `helper_math.h` is part of"]);

    project.script("bin/nvcc", "echo 'a.cu:1:10: fatal error: cublas_v2.h: No such file or directory'; exit 1");
    assert_no_verdict(&common::outcome(bare(&project), "check", ["a.cu"]), &["libcublas-dev"]);
}

/// A library of the test's own stands in the cache where the real one, of 67 MB, would.
#[test]
fn nvrtc_is_asked_for_only_by_a_program_that_needs_it() {
    let project = Project::new();
    project.write("library.c", "int nvrtcVersion() { return 42; }");
    project.write("a.c", "int nvrtcVersion(); int main() { return nvrtcVersion(); }");
    project.build("cc", "-shared library.c -o library -Wl,-soname,libnvrtc.so.12");
    project.build("cc", "a.c ./library -o a");
    assert_no_verdict(&project.run(["./a"]), &["needs `libnvrtc.so.12`", "--install-toolchain"]);

    let mirror = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = project.command();
    command
        .env("WARPCHECK_CONDA_FORGE", format!("http://{}", mirror.local_addr().unwrap()))
        .env("NO_PROXY", "127.0.0.1");
    let mut child = command.args(["run", "./a", "--install-toolchain"]).stderr(Stdio::null()).spawn().unwrap();
    let (stream, _) = mirror.accept().unwrap();
    assert_says(&BufReader::new(&stream).lines().next().unwrap().unwrap(), &["cuda-nvrtc-12.9"]);
    child.kill().and_then(|()| child.wait()).unwrap();

    let library = std::fs::read(project.path("library")).unwrap();
    project.write("cache/toolchains/nvrtc-12.9/targets/x86_64-linux/lib/libnvrtc.so.12", library);
    assert_eq!([project.run(["./a"]).status, project.run(["--", "sh", "-c", "./a"]).status], [42; 2]);
}

#[test]
fn a_killed_install_is_not_used_and_does_not_block_the_next() {
    let project = Project::new();
    for _ in 0..2 {
        let (mut child, _stream) = install_from_mirror(&project);
        assert!(!project.path("cache/toolchains/partial/bin/nvcc").exists());
        project.script("cache/toolchains/partial/bin/nvcc", "");
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(toolchain_path(&mut bare(&project)), None);
    }
}
