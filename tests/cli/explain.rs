//! `explain`: every example has the fault that it is said to have, and every repair is clean.

use std::fs;

use crate::common;

fn explain(arguments: &[&str]) -> String {
    let output = common::command().arg("explain").args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// As the manual's table has them.
fn kinds() -> Vec<&'static str> {
    let table = include_str!("../../docs/findings.md").split("\n\n").find(|part| part.starts_with("| Kind")).unwrap();
    let kinds: Vec<&str> = table.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
    assert!(kinds.len() >= 13, "{kinds:?}");
    kinds
}

#[test]
fn every_kind_is_listed_and_explained_with_both_programs() {
    let list = explain(&[]);
    for kind in kinds() {
        assert!(list.lines().any(|line| line.starts_with(&format!("{kind} "))), "{kind} is not in:\n{list}");
        let text = explain(&[kind]);
        let example = explain(&[kind, "--example"]);
        let repair = explain(&[kind, "--repair"]);
        assert!(example != repair && example.lines().chain(repair.lines()).all(|line| text.contains(line)), "{text}");
    }
    let refusal = common::command().args(["explain", "lockstep"]).output().unwrap();
    assert_eq!(refusal.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("lockstep-race"));
}

#[test]
fn examples_are_faulty_and_repairs_are_clean() {
    // All in one program, whose argument picks one, since nvcc takes far longer than the checks.
    let cases: Vec<(&str, &str)> =
        kinds().into_iter().flat_map(|kind| [(kind, "--example"), (kind, "--repair")]).collect();
    let mut headers = String::from("#include <cstdlib>\n");
    let mut programs = String::new();
    let mut mains = String::new();
    for (index, (kind, which)) in cases.iter().enumerate() {
        programs += &format!("namespace case{index} {{\n");
        for line in explain(&[kind, which]).split_inclusive('\n') {
            *(if line.starts_with("#include") { &mut headers } else { &mut programs }) += line;
        }
        programs += "}\n";
        mains += &format!("case{index}::main, ");
    }
    let main =
        format!("int (*mains[])() = {{{mains}}};\nint main(int, char **words) {{ return mains[atoi(words[1])](); }}\n");
    let path = format!("{}/explained.cu", env!("CARGO_TARGET_TMPDIR"));
    let page = format!("{path}.html");
    fs::write(&path, headers + &programs + &main).unwrap();

    for (index, (kind, which)) in cases.into_iter().enumerate() {
        let outcome = common::warpcheck("check", [&path, "--html", &page, "--", &index.to_string()]);
        let findings = outcome.json["findings"].as_array().unwrap();
        let found: Vec<&str> = findings.iter().map(|finding| finding["kind"].as_str().unwrap()).collect();
        let expected = if which == "--example" { (1, vec![kind]) } else { (0, vec![]) };
        assert_eq!((outcome.status, found), expected, "{kind} {which}:\n{}", outcome.stderr);
        // Each explanation invites its reader to see the fault on a timeline.
        let has_site = findings.iter().any(|finding| !finding["sites"][0].is_null()) && kind != "api-error";
        let mark = if kind == "stream-race" { r#""missing":["# } else { r#""site":0"# };
        assert_eq!(fs::read_to_string(&page).unwrap().contains(mark), has_site, "{kind} {which}");
    }
}
