//! Launches that take long, or much memory, or many cores.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use crate::{Project, assert_no_verdict, common};

const HEADER: &str = ".version 8.0\n.target sm_75\n.address_size 64\n.entry k(.param .u64 v) {
  .reg .b32 t, b, i, x; .reg .b64 a, own; .reg .pred p;
  ld.param.u64 a, [v]; mov.u32 t, %tid.x; mov.u32 b, %ctaid.x; mad.lo.u32 i, b, 256, t; mad.wide.u32 own, i, 4, a;\n";

fn project(body: &str) -> Project {
    let project = Project::new();
    project.write("k.ptx", format!("{HEADER}{body}\nret; }}"));
    project
}

#[test]
fn the_report_is_the_same_on_any_number_of_threads() {
    let own_word = "st.u32 [own], i;";
    let late_race = "st.u32 [own], i; setp.eq.u32 p, i, 500000; @p st.u32 [a+8], 7;";
    let tickets = "atom.add.u32 x, [a], 1; st.u32 [own+4], x;";
    for (body, status) in [(own_word, 0), (late_race, 1), (tickets, 0)] {
        let project = project(body);
        let [one, many] = [1, 5].map(|threads| {
            let options = "--grid 2000 --block 256 --arg i32[512001] --print-buffers --schedule lockstep";
            project.check(format!("k.ptx {options} --threads {threads}").split(' '))
        });
        assert_eq!(one.status, status, "{}", one.stderr);
        assert!((&one.json, &one.stderr) == (&many.json, &many.stderr), "{body}");
        assert_eq!(one.json["buffers"][0][511_999], if body == tickets { 511_998 } else { 511_999 });
    }
}

#[test]
fn an_attempt_that_is_undone_keeps_what_the_host_wrote() {
    let outcome = common::warpcheck("run", ["tests/cli/host_shares_a_page.cu", "--threads", "2"]);
    assert_eq!(outcome.status, 0, "{}", outcome.stderr);
}

#[test]
fn a_block_does_not_inherit_registers() {
    let project = project("setp.eq.u32 p, b, 3; @p add.u32 x, t, 1; st.u32 [own], x;");
    let outcome = project.check("k.ptx --grid 5 --block 256 --arg i32[1280] --print-buffers".split(' '));
    assert_eq!([&outcome.json["buffers"][0][3 * 256], &outcome.json["buffers"][0][4 * 256]], [1, 0]);
}

#[test]
fn the_limit_on_steps_holds_with_no_loop() {
    let straight = project("st.u32 [own], i;");
    let doubling = Project::new();
    let calls = (1..60).map(|level| format!(".func f{level}() {{ call f{0}; call f{0}; ret; }}\n", level - 1));
    let header = ".version 8.0\n.target sm_75\n.address_size 64\n.func f0() { ret; }\n";
    let functions = String::from_iter(calls);
    doubling.write("k.ptx", format!("{header}{functions}.entry k(.param .u64 v) {{ call f59; ret; }}"));
    for project in [straight, doubling] {
        let outcome = project.check("k.ptx --block 256 --arg i32[256] --max-steps 10".split(' '));
        assert_no_verdict(&outcome, &["past the limit of 10 warp instructions"]);
    }
}

#[test]
fn past_the_limit_on_memory_there_is_no_verdict() {
    let project = project("mad.wide.u32 own, i, 4092, own; st.u32 [own], i;");
    let check = |limit| project.check(format!("k.ptx --grid 100 --block 256 --arg i32[26214400] {limit}").split(' '));
    assert_no_verdict(&check("--max-memory 80M"), &["past the 80 MiB of `--max-memory`"]);
    assert_eq!(check("--max-memory 4G").status, 0);
}

#[test]
fn a_long_launch_shows_progress_on_a_terminal() {
    let project = project("again: add.u32 x, x, 1; st.u32 [own], x; bra again;");
    let warpcheck = shlex::try_quote(env!("CARGO_BIN_EXE_warpcheck")).unwrap();
    let line = format!("stty cols 80 rows 24; exec {warpcheck} check k.ptx --arg 'i32[32]' --max-steps 3000000000");
    let mut terminal = Command::new("script");
    terminal.args(["--quiet", "--command", &line, "/dev/null"]).current_dir(project.path("")).env("TERM", "xterm");
    terminal.envs(common::command().get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut terminal = terminal.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();

    let mut shown = Vec::new();
    let mut byte = [0];
    while !shown.ends_with(b"block 1 of 1: k") {
        let count = terminal.stdout.as_mut().unwrap().read(&mut byte).unwrap();
        assert_eq!(count, 1, "no progress in: {}", String::from_utf8_lossy(&shown));
        shown.extend(byte);
    }
    terminal.stdin.as_mut().unwrap().write_all(b"\x03").unwrap();
    terminal.wait_with_output().unwrap();
}
