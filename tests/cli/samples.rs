//! An executable gets the verdict that its source gets.

use std::fs;
use std::path::absolute;

use crate::Project;

/// The first line of each sample names its verdict, or a kind among its errors.
#[test]
fn each_sample_gets_its_verdict_from_source_and_built() {
    let samples = Vec::from_iter(fs::read_dir("tests/cli/samples").unwrap().map(|entry| entry.unwrap().path()));
    assert!(!samples.is_empty());
    for sample in samples.iter().map(|sample| absolute(sample).unwrap()) {
        let project = Project::new();
        let text = fs::read_to_string(&sample).unwrap();
        let expected = text.lines().next().unwrap().trim_start_matches("// expect: ");
        assert!(project.command().args(["build", "--", "nvcc"]).arg(&sample).output().unwrap().status.success());

        let built = project.check(["./a.out"]);
        let kinds = built.error_kinds();
        assert!(built.json["verdict"] == expected || kinds.contains(&expected), "{sample:?}: {}", built.stderr);
        if let Ok(log) = fs::read_to_string(project.path("runs.log")) {
            let result = fs::read_to_string(project.path("result.txt")).unwrap();
            assert_eq!((log.as_str(), result + "PASS\n"), ("run\n", built.stdout.clone()));
        }
        let source = project.check([&sample]);
        assert_eq!((source.status, source.error_kinds()), (built.status, kinds), "{sample:?}");
    }
}
