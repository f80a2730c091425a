//! Checks every labelled program in this folder. The README here explains the labels.

#[path = "../common/mod.rs"]
mod common;

use std::fs;
use std::path::{Path, PathBuf};

use libtest_mimic::{Arguments, Trial};

fn main() {
    let mut trials = Vec::new();
    for path in programs(Path::new("tests/programs")) {
        let name = path.strip_prefix("tests/programs").unwrap().with_extension("").display().to_string();
        // Unoptimised code is so different that it is a second test, for as many as there is time to build.
        let builds: &[&[&str]] = if ["core", "values", "language/calls"].iter().any(|start| name.starts_with(start)) {
            &[&[], &["-G"]]
        } else {
            &[&[]]
        };
        for &flags in builds {
            let path = path.clone();
            trials.push(Trial::test(format!("{name}{}", flags.concat()), move || {
                check(&path, flags);
                Ok(())
            }));
        }
    }
    assert!(!trials.is_empty());
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn programs(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let expand = |path: PathBuf| if path.is_dir() { programs(&path) } else { vec![path] };
    paths
        .into_iter()
        .flat_map(expand)
        .filter(|path| path.extension().is_some_and(|extension| extension == "cu"))
        .collect()
}

fn check(path: &Path, flags: &[&str]) {
    let text = fs::read_to_string(path).unwrap();
    let labels = |name: &str| -> Vec<&str> {
        text.lines().filter_map(|line| line.strip_prefix(&format!("// {name}: "))).collect()
    };
    let arch = labels("arch").into_iter().flat_map(|arch| ["--arch", arch]);
    let target: Vec<&str> = [path.to_str().unwrap()].into_iter().chain(arch).chain(flags.iter().copied()).collect();
    let run = |options: [&str; 2]| common::warpcheck("run", target.iter().chain(&options));
    // Where lanes rejoin is the optimiser's doing.
    for label in labels("runs").iter().flat_map(|label| label.split(' ')).filter(|_| flags.is_empty()) {
        let (model, result) = label.split_once('=').unwrap();
        let outcome = run(["--model", model]);
        assert!(outcome.stdout.contains(result) || outcome.error_kinds() == [result], "{label}:\n{}", outcome.stderr);
    }

    let outcome = common::warpcheck("check", &target);
    if labels("also").iter().any(|label| label.contains("witness")) {
        let mut tokens = outcome.errors().into_iter().filter_map(|error| error["witness"]["schedule"].as_str());
        let fails = |token| (0..2).all(|_| run(["--schedule", token]).stdout.contains("FAIL"));
        assert!(tokens.any(fails), "no witness replays to FAIL:\n{}", outcome.stderr);
    }
    let snapshot = format!("{}{}", path.file_stem().unwrap().display(), flags.concat());
    let folder = std::path::absolute(path.with_file_name("snapshots")).unwrap();
    insta::with_settings!({ snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(snapshot, findings(&outcome));
    });
    let said = format!("{}{}", outcome.stdout, outcome.stderr);
    for line in labels("prints") {
        assert!(outcome.stdout.lines().any(|printed| printed == line), "`{line}` was not printed:\n{said}");
    }

    let kinds: Vec<&str> = labels("expect")[0].split(" | ").collect();
    if kinds == ["clean"] {
        return assert!(
            outcome.status == 0 && outcome.json["verdict"] == "clean" && outcome.stdout.contains("PASS"),
            "{said}"
        );
    }
    assert!(outcome.status == 1, "{said}");
    for word in labels("help") {
        assert!(outcome.errors().iter().any(|error| error["help"].to_string().contains(word)), "{said}");
    }
    let marked: Vec<usize> =
        (1..).zip(text.lines()).filter(|(_, line)| line.contains("// <- here")).map(|(number, _)| number).collect();
    let expected = outcome.errors().into_iter().filter(|error| kinds.iter().any(|kind| error["kind"] == *kind));
    let mut sites = expected.flat_map(|error| error["sites"].as_array().unwrap());
    let is_marked = |site: &serde_json::Value| {
        site["file"].as_str().unwrap().ends_with(path.to_str().unwrap())
            && marked.iter().any(|line| site["line"] == *line)
    };
    assert!(sites.any(|site| marked.is_empty() || is_marked(site)), "no {kinds:?} on lines {marked:?}:\n{said}");
}

/// Each finding's headline, lines and help. The toolkit's own lines differ between its versions, and are left out.
fn findings(outcome: &common::Outcome) -> String {
    let mut text = format!("verdict: {}\n", outcome.json["verdict"].as_str().unwrap());
    // These programs need not free their memory.
    let is_leak = |finding: &&serde_json::Value| finding["kind"] == "api-error" && finding["severity"] == "note";
    for finding in outcome.json["findings"].as_array().unwrap().iter().filter(|finding| !is_leak(finding)) {
        let word = |key: &str| finding[key].as_str().unwrap_or("");
        let sites = finding["sites"].as_array().unwrap().iter();
        let own = sites.filter(|site| site["file"].as_str().unwrap().contains("tests/programs"));
        let lines: Vec<String> = own.map(|site| site["line"].to_string()).collect();
        text += &format!("\n{}[{}]: {}\n", word("severity"), word("kind"), word("message"));
        text += &format!("  lines: {}\n", lines.join(", "));
        text.extend(word("help").lines().next().map(|help| format!("  help: {help}\n")));
    }
    text
}
