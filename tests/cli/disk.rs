//! A full disk, for which `ulimit -f` stands, and a cache that is shared with other warpchecks but not with other users.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use crate::actor::ACTOR_PATH;
use crate::{Project, assert_clean, assert_no_verdict, assert_says, common};

/// Runs a script in which `$0` is warpcheck and `$1` the actor. Returns its exit status and standard error.
fn shell(project: &Project, script: &str) -> (Option<i32>, String) {
    let mut command = Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_warpcheck"), &ACTOR_PATH]).current_dir(project.path(""));
    command.env("WARPCHECK_CACHE", project.path("cache")).env("CUDA_HOME", common::nvcc().ancestors().nth(2).unwrap());
    let output = command.output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned())
}

#[test]
fn a_full_disk_spoils_neither_the_cache_nor_an_earlier_report() {
    let project = Project::new();
    let (status, stderr) = shell(&project, r#"ulimit -f 8; "$0" check "$1" -- race"#);
    assert_eq!(status, Some(2));
    assert_says(&stderr, &["cannot write", "cache", "File too large"]);
    assert_eq!(project.check([&ACTOR_PATH, "--", "race"]).status, 1);

    project.write("out/report.json", "earlier");
    let (status, stderr) = shell(&project, r#"ulimit -f 1; "$0" check --json out/report.json "$1" -- race"#);
    assert_eq!(status, Some(2));
    assert_says(&stderr, &["lockstep-race", "cannot write the report to `out/report.json`"]);
    assert_eq!(fs::read_to_string(project.path("out/report.json")).unwrap(), "earlier");
    assert_eq!(fs::read_dir(project.path("out")).unwrap().count(), 1);

    let (status, stderr) = shell(&project, r#""$0" check --json /dev/full "$1" -- race"#);
    assert_eq!(status, Some(2));
    assert_says(&stderr, &["lockstep-race", "No space left"]);

    // The copy of the input does not fit, but the program gets all of it.
    let piped = r#"ulimit -f 1; head -c 200000 /dev/zero | "$0" check --rerun "$1" -- fill echo | wc -c >&2"#;
    assert_says(&shell(&project, piped).1, &["clean", "200000"]);

    project.write("a.cu", "int main() {}");
    let (status, stderr) = shell(&project, r#"ulimit -f 0; "$0" check a.cu"#);
    assert_eq!(status, Some(2));
    assert_says(&stderr, &["cannot write to a temporary folder"]);
}

#[test]
fn a_report_keeps_its_link_and_permissions_and_may_go_to_a_stream() {
    let project = Project::new();
    project.write("real.json", "earlier");
    fs::set_permissions(project.path("real.json"), Permissions::from_mode(0o640)).unwrap();
    symlink("real.json", project.path("link.json")).unwrap();
    shell(&project, r#""$0" check --json link.json true; { echo first; "$0" check --json /dev/stdout true; } >both"#);
    assert_says(&fs::read_to_string(project.path("real.json")).unwrap(), &["incomplete"]);
    assert_eq!(project.path("real.json").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_says(&fs::read_to_string(project.path("both")).unwrap(), &["first", "incomplete"]);
}

#[test]
fn the_cache_is_closed_to_other_users() {
    let project = Project::new();
    project.write("cache/runtimes/.keep", "");
    let open = |name, mode| fs::set_permissions(project.path(name), Permissions::from_mode(mode)).unwrap();
    open("cache/runtimes", 0o777);
    assert_clean(&project.check([&ACTOR_PATH, "--", "fill"]), "");
    assert_eq!(project.path("cache/runtimes").metadata().unwrap().permissions().mode() & 0o777, 0o700);

    open("cache", 0o777);
    assert_no_verdict(&project.check([&ACTOR_PATH, "--", "fill"]), &["anyone can replace it", "WARPCHECK_CACHE"]);

    // Only root can give a file away, and to all others root's folders are another user's.
    open("cache", 0o755);
    fs::remove_dir_all(project.path("cache/runtimes")).unwrap();
    if rustix::process::geteuid().is_root() {
        fs::create_dir(project.path("cache/runtimes")).unwrap();
        std::os::unix::fs::chown(project.path("cache/runtimes"), Some(1), None).unwrap();
    } else {
        symlink("/", project.path("cache/runtimes")).unwrap();
    }
    assert_no_verdict(&project.check([&ACTOR_PATH, "--", "fill"]), &["belongs to another user"]);
}

/// The program that this nvcc makes is its source, a script.
#[test]
fn a_warpcheck_keeps_its_program_while_another_builds_the_next() {
    let project = Project::new();
    project.script(
        "bin/nvcc",
        r#"while [ $# -gt 0 ]; do
             case $1 in -o) cp a.cu "$2"; chmod +x "$2";; -MF) echo 'a.o: a.cu' >"$2";; esac; shift
           done"#,
    );
    let run = |name: &str| {
        project.write("a.cu", format!("#!/bin/sh\necho \"$0\"; read word; tail -n 1 \"$0\"\n#{name}\n"));
        let mut command = project.command();
        command.env("PATH", format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap()));
        let mut child = command.args(["run", "a.cu"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let path = lines.next().unwrap();
        let finish = move || {
            child.stdin.take().unwrap().write_all(b"go\n").unwrap();
            assert!(child.wait().unwrap().success());
            lines.next().unwrap()
        };
        (path, finish)
    };
    let (path, mut first) = run("first");
    let (_, mut second) = run("second");
    assert_eq!([second(), first()], ["#second", "#first"]);
    assert_eq!(run("third").1(), "#third");
    assert!(File::open(path).is_err(), "a program that nobody runs is removed by the next build");
}
