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

#[test]
fn the_workflow_passes_with_known_faults_and_fails_with_a_new_one() {
    let project = Project::new();
    copy_files("examples", project.folder.path());
    let workflow = read("examples/github-actions.yml");
    let steps: Vec<&str> = workflow.lines().filter_map(|line| line.trim().strip_prefix("- run: ")).collect();
    let (has_passed, printed) = shell(&steps.join(" && "), project.folder.path());
    assert!(has_passed, "{printed}");
    assert_says(&printed, &["100% tests passed", "clean: 0 errors, 1 suppressed in 2 launches"]);

    let mended = fs::read_to_string(project.path("reduce_mended.cu")).unwrap();
    project.write("reduce_mended.cu", mended.replace("__syncwarp();", ""));
    let (has_passed, printed) = shell(&steps[1..].join(" && "), project.folder.path());
    assert!(!has_passed, "{printed}");
    assert_says(&fs::read_to_string(project.path("out/report.sarif")).unwrap(), &[r#""uri": "reduce_mended.cu""#]);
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
