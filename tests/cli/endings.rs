//! However a run ends, it gives its findings and a true exit status, and leaves nothing behind.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::actor::ACTOR_PATH;
use crate::{Project, assert_says};

const INTERRUPTED: &str = "the run was interrupted";

struct Run {
    project: Project,
    child: Child,
}

struct End {
    status: Option<i32>,
    stderr: String,
    report: Value,
}

impl Run {
    /// `prefix` are options of `env`.
    fn start(prefix: &str, options: &str, steps: &str) -> Run {
        let project = Project::new();
        project.write("tmp/.keep", "");
        let mut command = Command::new("env");
        command.args([prefix, env!("CARGO_BIN_EXE_warpcheck"), "check", "--json", "report.json"]);
        command.args(options.split_whitespace()).args([&ACTOR_PATH, "--"]).args(steps.split(' '));
        command.current_dir(project.path("")).env("WARPCHECK_CACHE", project.path("cache"));
        command.env("TMPDIR", project.path("tmp")).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Run { child: command.spawn().unwrap(), project }
    }

    fn of(options: &str, steps: &str) -> Run {
        Run::start("--default-signal=HUP", options, steps)
    }

    fn signal_when_waiting(mut self, signals: &[Signal]) -> Run {
        BufReader::new(self.child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        signals.iter().for_each(|signal| kill_process(Pid::from_child(&self.child), *signal).unwrap());
        self
    }

    /// Every process has our standard error, so that ends when the last one does.
    fn end(mut self) -> End {
        let mut stderr = String::new();
        let start = std::time::Instant::now();
        self.child.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
        assert!(start.elapsed().as_secs() < 290, "a daemon lived until its own alarm");
        let report = fs::read(self.project.path("report.json")).map(|json| serde_json::from_slice(&json).unwrap());
        if report.is_ok() {
            assert_eq!(fs::read_dir(self.project.path("tmp")).unwrap().count(), 1, "temporary files are left");
        }
        End { status: self.child.wait().unwrap().code(), stderr, report: report.unwrap_or_default() }
    }
}

impl End {
    #[track_caller]
    fn assert(&self, status: Option<i32>, kinds: &[&str], gap: &str) {
        let findings = self.report["findings"].as_array().unwrap_or_else(|| panic!("{}", self.stderr));
        let found: Vec<&str> = findings.iter().map(|finding| finding["kind"].as_str().unwrap()).collect();
        assert_eq!((self.status, &found[..]), (status, kinds), "{}", self.stderr);
        assert_eq!(self.report["verdict"], if kinds.is_empty() { "incomplete" } else { "faulty" });
        assert_says(&self.report["gaps"].to_string(), &[gap]);
        assert_says(&self.stderr, &[kinds, &[gap]].concat());
    }
}

#[test]
fn a_signal_ends_the_program_and_its_daemon_even_if_they_ignore_it() {
    thread::scope(|scope| {
        for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
            let end = move |steps| Run::of("", steps).signal_when_waiting(&[signal]).end();
            scope.spawn(move || end("race deaf daemon wait").assert(Some(1), &["lockstep-race"], INTERRUPTED));
            scope.spawn(move || end("fill wait").assert(Some(2), &[], INTERRUPTED));
        }
    });
}

#[test]
fn a_hang_up_is_ignored_under_nohup() {
    let run = Run::start("--ignore-signal=HUP", "--timeout 3s", "wait").signal_when_waiting(&[Signal::HUP]);
    run.end().assert(Some(2), &[], "timeout of 3s");
}

#[test]
fn a_launch_that_never_ends_gives_what_it_has_shown() {
    let end = Run::of("", "endless").signal_when_waiting(&[Signal::INT]).end();
    end.assert(Some(1), &["lockstep-race", "uninitialized-read"], "a launch of `endless` was cut short");
}

#[test]
fn a_timeout_ends_a_program_and_a_lone_kernel() {
    let program = Run::of("--timeout 4", "race daemon wait");
    let project = Project::new();
    project.write(
        "k.ptx",
        ".version 8.0\n.target sm_75\n.address_size 64\n.global .u32 turns;
         .entry k() { .reg .b32 r; mov.u32 r, %tid.x; st.global.u32 [turns], r; L: red.global.add.u32 [turns], 1; bra L; }",
    );
    let kernel = project.check(["k.ptx", "--timeout=2s"]);
    assert_eq!((kernel.status, kernel.error_kinds()[0]), (1, "lockstep-race"));
    assert_says(&kernel.json["gaps"].to_string(), &["timeout of 2s"]);
    program.end().assert(Some(1), &["lockstep-race"], "timeout of 4s");
}

#[test]
fn a_race_is_one_finding_even_if_its_launch_is_cut_short() {
    let project = Project::new();
    project.write(
        "k.ptx",
        ".version 8.0\n.target sm_75\n.address_size 64\n.global .u32 total;\n.file 1 \"k.cu\"
         .entry k() { .reg .b32 r, t; mov.u32 t, %tid.x; L: .loc 1 1 1
         ld.global.u32 r, [total]; add.u32 r, r, t; st.global.u32 [total], r; bar.sync 0; bra L; }",
    );
    let outcome = project.check(["k.ptx", "--block=64", "--timeout=2s"]);
    assert_eq!(outcome.error_kinds(), ["data-race"], "{}", outcome.stderr);
}

#[test]
fn a_daemon_is_stopped_and_the_verdict_says_so() {
    let end = Run::of("--fail-regex FAIL", "fill deaf daemon").end();
    assert_eq!(end.status, Some(0));
    assert_says(&end.stderr, &["processes that outlived the command"]);
}

#[test]
fn a_closed_pipe_is_not_the_programs_failure() {
    for (steps, status, kinds) in [("fill babble", 2, &[][..]), ("race babble", 1, &["lockstep-race"])] {
        let mut run = Run::of("", steps).signal_when_waiting(&[]);
        run.child.stdout = None;
        run.end().assert(Some(status), kinds, "its output was closed");
    }
}

#[test]
fn killing_either_of_our_processes_leaves_no_other() {
    let end = Run::of("", "race daemon wait").signal_when_waiting(&[Signal::KILL]).end();
    end.assert(None, &["lockstep-race"], INTERRUPTED);

    let end = Run::of("", "daemon kill-parent wait").end();
    assert_eq!(end.status, Some(2));
    assert_says(&end.stderr, &["warpcheck was killed by SIGKILL"]);
}

#[test]
fn an_interrupted_scan_keeps_what_it_has_and_stops_the_compiler() {
    let project = Project::new();
    project.script("bin/nvcc", "sleep 300 & kill -INT $PPID; wait").write("a.cu", "");
    for verb in ["scan", "fix", "check"] {
        let mut command = project.command();
        command.env("PATH", format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap()));
        crate::assert_no_verdict(&crate::common::outcome(command, verb, ["a.cu"]), &[INTERRUPTED]);
    }
}
