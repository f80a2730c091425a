//! Runs the commands that a page of the manual shows.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// Copies a folder's files, and not its folders.
pub fn copy_files(from: &str, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap).filter(|file| file.path().is_file()) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

/// Whether it succeeded, and all that it printed. warpcheck and nvcc are on its `PATH`.
pub fn shell(command: &str, folder: &Path) -> (bool, String) {
    let tools = [Path::new(env!("CARGO_BIN_EXE_warpcheck")), super::nvcc()].map(|tool| tool.with_file_name(""));
    let search_path =
        env::join_paths(tools.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap();
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!("exec 2>&1; {command}")).current_dir(folder).env("PATH", search_path);
    shell.envs(super::command().get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output = shell.output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Each command of the page's `console` blocks must print the lines under it. Returns what the last one printed.
pub fn follow(page: &str, folder: &Path) -> String {
    let sessions = page.split("```console").skip(1).map(|block| block.split("```").next().unwrap());
    let mut last = None;
    for step in sessions.flat_map(|session| session.split("\n$ ").skip(1)) {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let (has_succeeded, printed) = shell(command, folder);
        assert!(has_succeeded || !shown.trim().is_empty(), "`{command}` failed:\n{printed}");
        for line in shown.lines().filter(|line| *line != "...") {
            assert!(printed.contains(line), "`{command}` did not print `{line}`, but:\n{printed}");
        }
        last = Some(printed);
    }
    last.expect("the page shows no command")
}
