//! Runs the commands of `docs/migrating.md` on the example library, and looks for the output that the page shows.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::{Project, common};

const PAGE: &str = include_str!("../../docs/migrating.md");

#[test]
fn the_guide_takes_the_example_library_to_clean() {
    let project = Project::new();
    for file in fs::read_dir("examples/primitives").unwrap().map(Result::unwrap) {
        fs::copy(file.path(), project.0.path().join(file.file_name())).unwrap();
    }
    let tools = [Path::new(env!("CARGO_BIN_EXE_warpcheck")), common::nvcc()].map(|tool| tool.with_file_name(""));
    let search_path =
        env::join_paths(tools.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap();
    let variables = common::command();

    let sessions = PAGE.split("```console").skip(1).map(|block| block.split("```").next().unwrap());
    let mut last = String::new();
    for step in sessions.flat_map(|session| session.split("\n$ ").skip(1)) {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("exec 2>&1; {command}")).current_dir(project.0.path()).env("PATH", &search_path);
        let output =
            shell.envs(variables.get_envs().filter_map(|(name, value)| Some((name, value?)))).output().unwrap();
        last = String::from_utf8_lossy(&output.stdout).into_owned();
        assert!(output.status.success() || !shown.trim().is_empty(), "`{command}` failed:\n{last}");
        for line in shown.lines().filter(|line| *line != "...") {
            assert!(last.contains(line), "`{command}` did not print `{line}`, but:\n{last}");
        }
    }
    assert!(last.contains("clean: 0 errors"), "the page ends in:\n{last}");
}
