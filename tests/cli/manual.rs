//! The manual's commands and recipes do what it shows.

use std::fs;

use crate::common::manual::{copy_files, follow, shell};
use crate::{Project, assert_says};

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn each_question_is_answered_by_its_commands() {
    let project = Project::new();
    for folder in ["examples", "tests/programs", "tests/programs/core", "tests/listings"] {
        copy_files(folder, &project.path(folder));
    }
    for question in read("docs/questions.md").split("\n## ").skip(1) {
        follow(question, project.folder.path());
    }
}

#[test]
fn the_page_on_ci_works_on_the_examples() {
    let project = Project::new();
    copy_files("examples", project.folder.path());
    follow(&read("docs/ci.md"), project.folder.path());
}

/// Runs the script of the action's step with this name, as a runner does for the example workflow.
fn run_step(project: &Project, name: &str) -> (bool, String) {
    let action = read("action.yml");
    let (_, step) = action.split_once(&format!("name: {name}\n")).unwrap();
    let (_, script) = step.split_once("run: |\n").unwrap();
    let script = script.lines().take_while(|line| line.starts_with("        "));
    let workflow = read("examples/github-actions.yml");
    let input = |name: &str| workflow.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap().to_owned();
    let [build, test, options] = ["build: ", "test: ", "options: "].map(input);
    project.write("step.sh", Vec::from_iter(script).join("\n"));
    let variables = format!("BUILD='{build}' TEST='{test}' OPTIONS='{options}' REPORT=out/report");
    shell(&format!("{variables} bash -eo pipefail step.sh"), project.folder.path())
}

#[test]
fn the_workflow_passes_with_known_faults_and_fails_with_a_new_one() {
    let project = Project::new();
    copy_files("examples", project.folder.path());
    let build_and_check = || {
        let (is_built, printed) = run_step(&project, "Build");
        assert!(is_built, "{printed}");
        run_step(&project, "Check")
    };
    let (has_passed, printed) = build_and_check();
    assert!(has_passed, "{printed}");
    assert_says(&printed, &["100% tests passed", "clean: 0 errors, 1 suppressed in 2 launches"]);

    let mended = fs::read_to_string(project.path("reduce_mended.cu")).unwrap();
    project.write("reduce_mended.cu", mended.replace("__syncwarp();", ""));
    let (has_passed, printed) = build_and_check();
    assert!(!has_passed, "{printed}");
    assert_says(&fs::read_to_string(project.path("out/report.sarif")).unwrap(), &[r#""uri": "reduce_mended.cu""#]);
}

#[test]
fn help_may_be_cut_short_by_its_reader() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = crate::common::command().args(["check", "--help"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr)), (Some(0), "".into()));
}

#[test]
fn the_comparison_with_compute_sanitizer_counts_what_was_recorded() {
    let (_, counts) = shell("tests/sanitizer/record.sh count tests/sanitizer/recording.txt", ".".as_ref());
    let page = read("docs/compute-sanitizer.md").replace('`', "");
    assert!(counts.lines().count() > 10, "{counts}");
    counts.lines().skip(1).for_each(|row| assert_says(&page, &[&format!("| {} |", row.replace(' ', " | "))]));
}

#[test]
fn bash_completes_commands_and_options() {
    let complete = |words: &str| {
        let script = format!(
            r#"eval "$(warpcheck completions bash)"; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _warpcheck warpcheck "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        shell(&format!("bash -c '{script}'"), ".".as_ref()).1
    };
    assert_eq!(complete("warpcheck chec"), "check\n");
    assert_eq!(complete("warpcheck check --sar"), "--sarif\n");
    for other in ["zsh", "fish"] {
        assert_says(&shell(&format!("warpcheck completions {other}"), ".".as_ref()).1, &["write-baseline"]);
    }
}

#[test]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    let has_colour = |variable: &str| {
        let command = format!("{variable} script -qec 'warpcheck check missing.ptx' /dev/null < /dev/null");
        let (_, printed) = shell(&command, ".".as_ref());
        assert_says(&printed, &["missing.ptx"]);
        printed.contains('\x1b')
    };
    assert_eq!([has_colour("NO_COLOR="), has_colour("NO_COLOR=1")], [true, false]);
}
