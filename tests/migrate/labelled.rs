//! The programs of `tests/programs` that are labelled `also: scan` or `also: fix`.

use std::fs;

use walkdir::WalkDir;

use crate::{Project, common, items, lines};

/// A labelled program, by its path from the repository's root.
struct Program {
    path: String,
    text: String,
}

impl Program {
    fn label(&self, name: &str) -> Option<&str> {
        self.text.lines().find_map(|line| line.strip_prefix(&format!("// {name}: ")))
    }

    /// Its path and its architecture, for a command line.
    fn arguments(&self) -> Vec<&str> {
        [self.path.as_str()].into_iter().chain(self.label("arch").into_iter().flat_map(|it| ["--arch", it])).collect()
    }
}

fn programs_for(command: &str) -> Vec<Program> {
    let paths = WalkDir::new("tests/programs").sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path());
    let sources = paths.filter(|path| path.extension().is_some_and(|extension| extension == "cu"));
    let programs: Vec<Program> = sources
        .map(|path| Program { text: fs::read_to_string(&path).unwrap(), path: path.display().to_string() })
        .filter(|program| program.label("also").is_some_and(|also| also.split(' ').any(|word| word == command)))
        .collect();
    assert!(!programs.is_empty());
    programs
}

#[test]
fn scan_names_a_marked_line_or_has_no_error_in_a_clean_program() {
    for program in programs_for("scan") {
        let outcome = common::warpcheck("scan", program.arguments());
        let is_marked =
            |line: u64| program.text.lines().nth(line as usize - 1).is_some_and(|it| it.contains("<- here"));
        let holds = match program.label("expect") {
            Some("clean") => outcome.status == 0,
            _ => items(&outcome.json["findings"]).iter().flat_map(lines).any(is_marked),
        };
        assert!(holds, "{}:\n{}", program.path, outcome.stderr);
    }
}

#[test]
fn fix_leaves_a_program_that_is_clean_and_passes() {
    for program in programs_for("fix") {
        let project = Project::new();
        project.write("tests/programs/harness.h", include_str!("../programs/harness.h"));
        project.write(&program.path, &program.text);
        let fix = project.warpcheck("fix", &[&program.arguments()[..], &["--write"]].concat());
        assert_eq!(fix.status, 0, "{}:\n{}", program.path, fix.stderr);

        let check = project.warpcheck("check", &[&program.path]);
        assert!(check.status == 0 && check.stdout.contains("PASS"), "{}:\n{}", program.path, check.stderr);
    }
}
