//! SARIF and JUnit, read by other people's parsers.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::accepting::{RACE, ptx};
use crate::{Project, assert_no_verdict, assert_says, common};

/// OASIS's schema is not ours to keep. Cargo fetches a crate that carries it.
static SARIF_SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let project = Project::new();
    let manifest = "[package]\nname = 'schema'\nedition = '2024'\n[workspace]\n[dependencies]\nserde-sarif = '=0.8.0'";
    project.write("Cargo.toml", manifest).write("src/lib.rs", "");
    let metadata = |offline: &[&str]| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["metadata", "--format-version=1", "--manifest-path"]).arg(project.path("Cargo.toml"));
        let output = cargo.args(offline).output().unwrap();
        serde_json::from_slice::<Value>(&output.stdout).map_err(|_| String::from_utf8(output.stderr))
    };
    let metadata = metadata(&["--offline"]).or_else(|_| metadata(&[])).unwrap();
    let package = metadata["packages"].as_array().unwrap().iter().find(|package| package["name"] == "serde-sarif");
    let path = Path::new(package.unwrap()["manifest_path"].as_str().unwrap()).with_file_name("src/schema.json");
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
});

/// The only run of a valid log.
fn sarif(path: &Path) -> Value {
    let log: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let mut compiler = boon::Compiler::new();
    let mut schemas = boon::Schemas::new();
    compiler.enable_format_assertions();
    compiler.add_resource("urn:sarif", SARIF_SCHEMA.clone()).unwrap();
    let schema = compiler.compile("urn:sarif", &mut schemas).unwrap();
    schemas.validate(&log, schema).unwrap_or_else(|error| panic!("{error:#}"));
    assert!(schemas.validate(&json!({"version": "2.1.0", "runs": [{}]}), schema).is_err());
    log["runs"][0].clone()
}

/// For each case, the name of the element in it and all the text there.
fn junit(path: &Path) -> Vec<(String, String)> {
    let text = fs::read_to_string(path).unwrap();
    let document = roxmltree::Document::parse(&text).unwrap();
    let suite = document.root_element().first_element_child().unwrap();
    let cases = suite.children().filter(|node| node.has_tag_name("testcase"));
    let seconds = |node: roxmltree::Node| node.attribute("time").unwrap().parse::<f64>().unwrap();
    assert!((cases.clone().map(seconds).sum::<f64>() - seconds(suite)).abs() < 0.01, "{text}");
    let cases: Vec<_> = cases.map(|case| case.first_element_child().unwrap()).collect();
    assert_eq!(suite.attribute("tests"), Some(&*cases.len().to_string()));
    for (total, element) in [("failures", "failure"), ("errors", "error"), ("skipped", "skipped")] {
        let count = cases.iter().filter(|inner| inner.has_tag_name(element)).count();
        assert_eq!(suite.attribute(total), Some(&*count.to_string()));
    }
    let words = |inner: &roxmltree::Node| [inner.attribute("message"), inner.text()].into_iter().flatten().collect();
    cases.iter().map(|inner| (inner.tag_name().name().into(), words(inner))).collect()
}

const BOTH: [&str; 6] = ["--arg", "i32[64]", "--sarif", "r.sarif", "--junit", "r.xml"];

#[test]
fn paths_start_at_the_repository_and_text_stays_text() {
    let project = Project::new();
    let name = "src/<é> & #1.ptx";
    let markup = "]]></failure><a href=\"x\">&amp;\x1b\u{ffff}";
    project.write(".git/HEAD", "").write("out/empty", "");
    let check = |body: &str, options: &[&str]| {
        let mut command = project.write(name, ptx(body)).command();
        command.current_dir(project.path("out"));
        common::outcome(command, "check", [&*format!("../{name}")].iter().chain(&BOTH).chain(options));
        (sarif(&project.path("out/r.sarif")), junit(&project.path("out/r.xml")))
    };

    let (run, cases) = check(&RACE.replacen('\n', &format!(" // {markup}\n"), 1), &[]);
    let result = &run["results"][0];
    assert_eq!([&result["ruleId"], &result["level"]], ["lockstep-race", "error"]);
    assert_eq!(run["tool"]["driver"]["rules"][0]["id"], "lockstep-race");
    let places = ["locations", "relatedLocations"].map(|field| &result[field][0]["physicalLocation"]);
    assert_eq!(places.map(|place| &place["region"]["startLine"]), [7, 8]);
    assert_eq!(places[0]["artifactLocation"]["uri"], "src/%3C%C3%A9%3E%20%26%20%231.ptx");
    assert_eq!((cases.len(), &*cases[0].0), (1, "failure"));
    assert_says(&cases[0].1, &[name, "]]></failure><a href=\"x\">&amp;\u{fffd}\u{fffd}"]);

    let (moved, _) = check(&format!("\n\n{RACE}"), &["--source-root", "../src"]);
    assert_eq!(
        moved["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "%3C%C3%A9%3E%20%26%20%231.ptx"
    );
    let (moved, _) = check(&format!("\n\n{RACE}"), &[]);
    assert_eq!(moved["results"][0]["partialFingerprints"], result["partialFingerprints"]);

    let reason = "[a](b) {0} <\"&>";
    let comments = ["deadlock", "lockstep-race"].map(|kind| format!("// warpcheck: allow({kind}): {reason}\n"));
    let (run, cases) = check(&(comments.concat() + RACE), &[]);
    assert_eq!(run["results"], json!([]));
    let unused = &run["invocations"][0]["toolConfigurationNotifications"][0]["message"]["text"];
    assert_says(unused.as_str().unwrap(), &[r#"\[a\](b) {{0}} <"&>"#]);
    assert_eq!([&cases[0].0, &cases[1].0], ["skipped", "system-out"]);
    assert_says(&cases[0].1, &[reason]);
}

#[test]
fn no_verdict_is_never_a_pass() {
    let project = Project::new();
    project.write("k.ptx", ptx("nonsense;\n"));
    for (verb, more) in [("check", &[][..]), ("check", &["--launch-skip", "x"]), ("run", &[])] {
        assert_no_verdict(&common::outcome(project.command(), verb, ["k.ptx"].iter().chain(&BOTH).chain(more)), &[""]);
        assert_eq!(sarif(&project.path("r.sarif"))["invocations"][0]["executionSuccessful"], false);
        assert_eq!(Vec::from_iter(junit(&project.path("r.xml")).iter().map(|case| &case.0)), ["error"]);
        ["r.sarif", "r.xml"].iter().for_each(|name| fs::remove_file(project.path(name)).unwrap());
    }
}

#[test]
fn a_merge_that_fails_says_so_in_its_reports_and_spoils_none_that_it_was_given() {
    let project = Project::new();
    let report = include_str!("stored/report-1.json");
    project.write("1.json", report);
    let outcome = common::outcome(project.command(), "merge", ["1.json", "2.json"].iter().chain(&BOTH[2..]));
    assert_no_verdict(&outcome, &["cannot read `2.json`"]);
    assert_eq!(sarif(&project.path("r.sarif"))["invocations"][0]["executionSuccessful"], false);
    assert_eq!(junit(&project.path("r.xml"))[0].0, "error");

    let in_place = project.command().args(["merge", "1.json", "2.json", "--json", "./1.json"]).output().unwrap();
    assert_eq!(in_place.status.code(), Some(2));
    assert_eq!(fs::read_to_string(project.path("1.json")).unwrap(), report);
}

#[test]
fn a_scan_writes_both() {
    let project = Project::new();
    project.write("k.ptx", ptx("st.u32 [own], t;\nld.u32 x, [own+4];\nst.u32 [own+8192], x;\n"));
    assert_eq!(common::outcome(project.command(), "scan", ["k.ptx"].iter().chain(&BOTH[2..])).status, 1);
    assert_eq!(sarif(&project.path("r.sarif"))["results"][0]["ruleId"], "lockstep-race");
    assert_eq!(junit(&project.path("r.xml"))[0].0, "failure");
}

/// What GitHub's code scanning needs in order to keep a result.
#[test]
fn every_result_has_a_place_and_an_error_outlasts_a_gap() {
    let project = Project::new();
    let mut report: Value = serde_json::from_str(include_str!("stored/report-1.json")).unwrap();
    report["findings"][0]["sites"] = json!([]);
    report["gaps"] = json!([{"message": "cuFFT is not modelled", "site": null, "help": null}]);
    project.write("1.json", report.to_string()).write("README.md", "");
    assert_eq!(common::outcome(project.command(), "merge", ["1.json"].iter().chain(&BOTH[2..])).status, 1);
    let run = sarif(&project.path("r.sarif"));
    assert_eq!(run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "README.md");
    assert_eq!(run["invocations"][0]["executionSuccessful"], true);
    assert_eq!(run["invocations"][0]["toolExecutionNotifications"][0]["level"], "error");
}
