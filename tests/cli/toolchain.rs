//! Which nvcc is used, and installs that go wrong, against a mirror on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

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

#[test]
fn an_installed_toolchain_is_left_alone() {
    let project = Project::new();
    let output = bare(project.script(&format!("{PINNED}/nvcc"), "")).args(["toolchain", "install"]).output().unwrap();
    assert!(output.status.success());
    assert_says(&String::from_utf8_lossy(&output.stderr), &["already installed"]);
}

#[test]
fn a_bad_download_installs_nothing() {
    for (response, cause) in [
        ("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nwrong", "SHA-256"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 5000\r\n\r\nshort", "cannot download"),
        ("HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n", "404"),
    ] {
        let project = Project::new();
        let (child, mut stream) = install_from_mirror(&project);
        stream.write_all(response.as_bytes()).unwrap();
        drop(stream);
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert_says(&String::from_utf8_lossy(&output.stderr), &[cause, "End User License Agreement", "try again"]);
        assert_eq!(toolchain_path(&mut bare(&project)), None);
    }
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
