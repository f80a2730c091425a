//! Launches that are only run, and what the verdict says of them.

use serde_json::json;

use crate::{Project, assert_no_verdict, assert_says};

/// Only the second launch of `shift` races. `fill` writes what the others read.
const PROGRAM: &str = r#"
template <class T> struct a_name_that_goes_on_and_on {};
template <class T> __global__ void fill(int *v) { v[threadIdx.x] = 1; }
__global__ void shift(volatile int *v, int by) { if (v[threadIdx.x + by]) v[threadIdx.x] = threadIdx.x + 2; }
int main() {
  int *v;
  cudaMalloc(&v, 64 * sizeof(int));
  fill<a_name_that_goes_on_and_on<a_name_that_goes_on_and_on<int>>><<<1, 64>>>(v);
  for (int by : {0, 1, 32}) shift<<<1, 32>>>(v, by);
}
"#;

#[test]
fn filters_choose_launches_and_the_verdict_names_the_rest() {
    let project = Project::new();
    project.write("a.cu", format!("#include <initializer_list>{PROGRAM}"));
    let check = |options: &str| project.check(["a.cu"].into_iter().chain(options.split(' ')));
    for (options, status, checked) in [
        ("--kernel-name shift", 1, 3),
        ("--kernel-name kns=shi --launch-count 1", 0, 1),
        ("--kernel-name-exclude fill --launch-skip 1 --launch-count 1", 1, 1),
        ("--launch-skip 3", 0, 1),
    ] {
        let outcome = check(options);
        assert_eq!((outcome.status, &outcome.json["launches"]), (status, &json!({"shift": checked})), "{options}");
        assert_eq!(outcome.errors().len(), status as usize, "{}", outcome.stderr);
        assert_says(
            &outcome.stderr,
            &[
                "launches that filters left out: 1 of `fill<a_name_that_goes_on_and_on<a_name_that_goes_on_and_on<int>>>`",
            ],
        );
        assert_says(&outcome.json["left_out"].to_string(), &[&format!("{} launch", 4 - checked)]);
    }
    assert_no_verdict(&check("--kernel-name shfit"), &["no launch to check", "3 of `shift`"]);
    assert_no_verdict(&check("--launch-skip 4"), &["no launch to check"]);
    assert_no_verdict(&project.run(["a.cu", "--launch-skip", "1"]), &["only to `check`"]);
}

#[test]
fn stop_after_gives_the_verdict_for_the_first_launches_and_says_so() {
    let project = Project::new();
    project.write("a.cu", format!("#include <initializer_list>{PROGRAM}"));
    for (limit, status, is_stopped) in [("2", 0, true), ("3", 1, true), ("4", 1, false)] {
        let outcome = project.check(["a.cu", "--stop-after", limit]);
        assert_eq!(
            (outcome.status, &outcome.json["stopped_early"]),
            (status, &json!(is_stopped)),
            "{}",
            outcome.stderr
        );
        assert_says(&outcome.stderr, &[&format!("in {limit} launches")]);
        let left_out = format!("all that follows {limit} launches, where `--stop-after` ended the program");
        assert_eq!(outcome.stderr.contains(&left_out), is_stopped, "{}", outcome.stderr);
    }
    assert_no_verdict(&project.run(["a.cu", "--stop-after", "1"]), &["only to `check`"]);
}
