//! An isolated command behaves as it would unconfined, and leaves no trace.

use std::io::ErrorKind;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;
use std::process::Command;

use crate::{Project, assert_says};

const SETUP: &str = "mkdir -p old/deep empty; echo one > a; echo two > b; echo three > old/c; echo four > old/deep/d
    ln -s old link; ln -s a alias; ln b twin; touch -d 2001-01-01 a b";

/// Each uses files in its own way. What it prints unconfined is what it must print in isolation.
const SCRIPTS: [&str; 12] = [
    "echo new > result; cat result; echo more >> a; cat a alias; echo less > b; cat b; ls -p",
    "rm a; cat a alias; ls; echo again > a; cat alias; stat -c '%s %F' a",
    "mv a moved; mv b old/c; cat moved link/c; ls . old",
    "mkdir -p x/y/z; cd x/y; echo deep > z/f; cat z/f ../../a; echo up >> ../../b; cd ../..; cat b; find . | sort",
    "rm -r old; ls; mkdir old; ls old; cat old/c; rmdir empty; ls",
    "rmdir old; rm empty; mkdir a; mkdir old; echo x > a/b; echo x > none/b; cat a/; rm old/c; ls old",
    "mv old new; cat new/deep/d; ls link/; cp -r new copy; find copy -type f | sort",
    "chmod 600 a; touch -d 2002-02-02 b; truncate -s 2 old/c; stat -c '%a %s' a old/c; date -r b +%F; date -r a +%F",
    "ln -s $PWD/a mine; echo via >> mine; cat a; ln old/c hard; echo too >> hard; cat old/c; readlink mine",
    "printf '#!/bin/sh\\necho ran $1\\n' > tool; chmod +x tool; ./tool it; cp /bin/echo e; ./e copied",
    "sed -i s/one/uno/ a; cat a; exec 4< b; echo fd >> /dev/fd/4; cat b; echo out > /dev/stdout; echo no > /dev/null",
    "for n in 1 2 3 4; do echo $n >> log & done; wait; sort log; mkfifo p; echo piped > p & cat p; sleep 9 & kill $!; exit 3",
];

fn shell(project: &Project, script: &str, is_isolated: bool) -> (Option<i32>, String) {
    let sandbox = tempfile::tempdir().unwrap();
    let mut command = if is_isolated { project.command() } else { Command::new("bash") };
    if is_isolated {
        command.arg("isolate").arg(sandbox.path()).args(["/", "--", "bash", "bash"]);
    }
    let output = command.args(["-c", &format!("exec 2>&1; {script}")]).current_dir(project.path("")).output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

fn state(project: &Project) -> String {
    shell(project, "find . -printf '%p %y %m %s %T@ %C@ %l\\n' | sort; cat a b old/c", false).1
}

#[test]
fn files_behave_as_usual_and_none_changes() {
    for script in SCRIPTS {
        let project = Project::new();
        shell(&project, SETUP, false);
        let before = state(&project);
        let isolated = shell(&project, script, true);
        assert_eq!(state(&project), before, "{script}");
        assert_eq!(isolated, shell(&project, script, false), "{script}");
        assert_ne!(state(&project), before, "{script}");
    }
}

#[test]
fn no_listener_is_reached() {
    let project = Project::new();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let unix = UnixListener::bind(project.path("socket")).unwrap();
    tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).and(unix.set_nonblocking(true)).unwrap();
    project.write(
        "call.c",
        r#"#include <sys/socket.h>
        #include <sys/un.h>
        int main() {
          struct sockaddr_un to = {AF_UNIX, "socket"};
          return connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&to, sizeof to);
        }"#,
    );
    project.build("cc", "call.c -o call");
    let ports = [tcp.local_addr(), udp.local_addr()].map(|address| address.unwrap().port());
    let script = format!("echo > /dev/tcp/127.0.0.1/{}; echo > /dev/udp/127.0.0.1/{}; ./call", ports[0], ports[1]);
    let errors = || [tcp.accept().err(), udp.recv(&mut [0]).err(), unix.accept().err()].map(|it| Some(it?.kind()));

    shell(&project, &script, true);
    assert_eq!(errors(), [Some(ErrorKind::WouldBlock); 3]);
    shell(&project, &script, false);
    assert_eq!(errors(), [None; 3]);
}

#[test]
fn other_processes_and_inherited_files_are_out_of_reach() {
    let project = Project::new();
    let script = format!(
        "sleep 60 > /dev/null 2>&1 & mkdir box
         '{}' isolate box / -- bash bash -c \"kill $!; echo lost >&3\" 3> log; kill $! && echo alive; wc -c log",
        env!("CARGO_BIN_EXE_warpcheck")
    );
    assert_says(&shell(&project, &script, false).1, &["not permitted", "alive", "0 log"]);
}
