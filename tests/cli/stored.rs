//! What users stored with release 0.1.0 opens in every later one.
//!
//! That release wrote the report and the baseline in `stored/project-1`, and read the configuration. `tokens.txt` has
//! what the program printed there under each token.

use std::fs;

use serde_json::Value;

use crate::common::{self, manual::copy_files};
use crate::{Project, assert_says};

const ERRORS: [&str; 4] = ["lockstep-race", "data-race", "convergence-assumed", "out-of-bounds"];

/// Every field of `stored` has its value in `now`, which may have more fields.
fn assert_kept(stored: &Value, now: &Value) {
    match (stored, now) {
        (Value::Object(fields), _) => fields.iter().for_each(|(name, value)| assert_kept(value, &now[name])),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_kept(old, new))
        }
        _ => assert_eq!(stored, now),
    }
}

#[test]
fn a_project_keeps_its_report_baseline_configuration_and_tokens() {
    let project = Project::new();
    copy_files("tests/cli/stored/project-1", project.folder.path());
    let read = |name| fs::read_to_string(project.path(name)).unwrap();

    let configured = project.check(["faults.cu"]);
    let suppressed = configured.json["suppressed"].as_array().unwrap();
    let errors = suppressed.iter().filter(|finding| finding["severity"] == "error");
    assert_eq!(Vec::from_iter(errors.map(|finding| &finding["kind"])), ERRORS, "{}", configured.stderr);
    assert_eq!((configured.status, &configured.json["unused_suppressions"]), (0, &Value::Array(Vec::new())));
    fs::remove_file(project.path("warpcheck.toml")).unwrap();

    for baseline in ["baseline.json", "report.json"] {
        let outcome = project.check(["faults.cu", "--baseline", baseline]);
        assert_says(&outcome.stderr, &["6 findings by the baseline", "clean: 0 errors"]);
    }

    let merged = common::outcome(project.command(), "merge", ["report.json"]);
    assert_eq!(merged.error_kinds(), ERRORS);
    let mut stored: Value = serde_json::from_str(&read("report.json")).unwrap();
    // It says what that release did not check, and each release adds its own.
    stored.as_object_mut().unwrap().remove("left_out");
    assert_kept(&stored, &merged.json);

    for line in read("tokens.txt").lines() {
        let (token, printed) = line.split_once(" = ").unwrap();
        let outcome = project.run(["faults.cu", "--schedule", token, "--", "short"]);
        assert_eq!(outcome.stdout.trim_end().replace('\n', ","), printed, "{token}: {}", outcome.stderr);
    }
}
