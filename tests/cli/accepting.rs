//! Baselines and suppressions.

use std::fs;

use crate::common::{self, Outcome};
use crate::{Project, assert_no_verdict, assert_says};

const START: &str = ".version 8.0\n.target sm_75\n.address_size 64\n.entry k(.param .u64 v) {
.reg .b32 t, x; .reg .b64 a, own;
ld.param.u64 a, [v]; mov.u32 t, %tid.x; mul.wide.u32 own, t, 4; add.u64 own, own, a;\n";
/// Lines 7 and 8.
pub const RACE: &str =
    "st.volatile.u32 [own], t;\nld.volatile.u32 x, [own+4];\nbar.sync 0; red.add.u32 [own], x; bar.sync 0;\n";
const OVERRUN: &str = "st.u32 [own+256], t;\n";
const DEADLOCK: &str = ".reg .pred p;\nwait: ld.volatile.u32 x, [a+200]; setp.eq.u32 p, x, 0; @p bra wait;\n";

pub fn ptx(body: &str) -> String {
    format!("{START}{body}ret; }}\n")
}

fn check(project: &Project, body: &str, options: &str) -> Outcome {
    project.write("src/k.ptx", ptx(body));
    project.check(["src/k.ptx", "--arg", "i32[64]"].into_iter().chain(options.split_whitespace()))
}

#[track_caller]
fn assert_left(outcome: &Outcome, kinds: &[&str], suppressed: usize) {
    let mut found = outcome.error_kinds();
    found.sort();
    let seen = (outcome.status, found, outcome.json["suppressed"].as_array().unwrap().len());
    assert_eq!(seen, (i32::from(!kinds.is_empty()), kinds.into(), suppressed), "{}", outcome.stderr);
}

#[test]
fn a_baseline_follows_lines_that_move_and_lets_nothing_new_through() {
    let project = Project::new();
    assert_left(&check(&project, RACE, "--write-baseline b.json"), &[], 1);
    let written = fs::read(project.path("b.json")).unwrap();
    let moved = format!("// new\nmov.u32 x, 0;\n\n{}", RACE.replace(", ", " ,  ").replace(";\n", "; // why\r\n\t"));
    let outcome = check(&project, &moved, "--baseline b.json");
    assert_left(&outcome, &[], 1);
    assert!(!outcome.stderr.contains("found lockstep-race"), "{}", outcome.stderr);
    assert_says(&outcome.stderr, &["1 finding by the baseline", "clean: 0 errors, 1 suppressed"]);

    assert_left(&check(&project, &format!("{OVERRUN}{RACE}"), "--baseline b.json"), &["out-of-bounds"], 1);
    assert_left(&check(&project, &RACE.repeat(2), "--baseline b.json"), &["lockstep-race"], 1);
    assert_left(&check(&project, &RACE.replace("+4", "+8"), "--baseline b.json"), &["lockstep-race"], 0);
    assert_says(&check(&project, "", "--baseline b.json").stderr, &["not found: entry 1 (lockstep-race in src/k.ptx)"]);

    let unfinished = check(&project, "nonsense;\n", "--baseline b.json");
    assert_eq!((unfinished.status, &unfinished.json["unused_suppressions"]), (2, &serde_json::json!([])));

    let stopped = check(&project, &format!("{RACE}{DEADLOCK}"), "--write-baseline b.json");
    assert_left(&stopped, &["deadlock", "lockstep-race"], 0);
    assert_says(&stopped.stderr, &["`b.json` was not written"]);
    assert_eq!(fs::read(project.path("b.json")).unwrap(), written);
}

#[test]
fn what_version_1_stored_still_opens_and_other_versions_are_refused() {
    let project = Project::new();
    project
        .write("b.json", include_str!("stored/baseline-1.json"))
        .write("r.json", include_str!("stored/report-1.json"));
    assert_left(&check(&project, &format!("\n{RACE}"), "--baseline b.json"), &[], 1);
    assert_left(&check(&project, RACE, "--baseline r.json"), &[], 1);
    let stored: serde_json::Value = serde_json::from_str(include_str!("stored/report-1.json")).unwrap();
    let mut merged = common::outcome(project.command(), "merge", ["r.json"]).json;
    merged["findings"][0]["sites"].as_array_mut().unwrap().iter_mut().for_each(|site| {
        site.as_object_mut().unwrap().remove("source");
    });
    // What that release did not check comes after what this one does not.
    merged["left_out"].as_array_mut().unwrap().rotate_right(1);
    stored.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(&merged[field], value, "{field}"));

    project
        .write("next.json", r#"{"schema": 2, "findings": "of another shape"}"#)
        .write("cut.json", r#"{"schema": 1, "#);
    assert_no_verdict(&check(&project, RACE, "--baseline next.json"), &["schema 2", "knows only 1"]);
    assert_no_verdict(&check(&project, RACE, "--baseline cut.json"), &["not a baseline"]);
    assert_no_verdict(&check(&project, RACE, "--baseline none.json"), &["cannot read", "--write-baseline"]);
    let refusal = project.command().args(["merge", "next.json"]).output().unwrap();
    assert_says(&String::from_utf8_lossy(&refusal.stderr), &["schema 2"]);
}

#[test]
fn a_report_serves_as_a_baseline_and_so_does_the_next() {
    let project = Project::new();
    let mut report = check(&project, RACE, "").json;
    for lines in ["\n", "\n\n\n"] {
        project.write("r.json", format!("\u{feff}{report}"));
        let outcome = check(&project, &format!("{lines}{RACE}"), "--baseline r.json");
        assert_left(&outcome, &[], 1);
        report = outcome.json;
    }
}

#[test]
fn a_comment_suppresses_its_kind_on_its_line_and_needs_a_reason() {
    let project = Project::new();
    let above = |comment: &str| check(&project, &format!("// warpcheck: {comment}\n{RACE}{OVERRUN}"), "");
    let outcome = above("allow(lockstep-race, out-of-bounds): ships for Pascal alone");
    assert_left(&outcome, &["out-of-bounds"], 1);
    assert_eq!(outcome.json["suppressed"][0]["by"][0]["reason"], "ships for Pascal alone");

    let unused = above("allow(deadlock): stale");
    assert_left(&unused, &["lockstep-race", "out-of-bounds"], 0);
    assert_says(&unused.stderr, &["unused suppressions: src/k.ptx:7"]);
    assert_says(&above("allow(lockstep-race)").stderr, &["gives no reason", "src/k.ptx:7", "error[lockstep-race]"]);
    assert_no_verdict(&check(&project, "// warpcheck: allow(race): x\nbar.sync 0;\n", ""), &["`race` is no kind"]);

    let hangs = DEADLOCK.replace("wait;", "wait; // warpcheck: allow(deadlock): known");
    assert_no_verdict(&check(&project, &hangs, ""), &["stopped by a fault that is suppressed"]);
}

#[test]
fn the_configuration_suppresses_by_kind_kernel_and_file() {
    let project = Project::new();
    let with = |keys: &str| {
        project.write("warpcheck.toml", format!("\u{feff}# Ours\r\n[[suppress]]\r\n{keys}\r\n"));
        check(&project, &format!("{RACE}{OVERRUN}"), "")
    };
    for (keys, left) in [
        ("kind = 'lockstep-race'", &["out-of-bounds"][..]),
        ("kernel = 'k*'", &[]),
        ("file = 'src/'", &[]),
        ("file = '**/*.ptx'\nline = 10", &["lockstep-race"]),
        ("file = '*.ptx'", &["lockstep-race", "out-of-bounds"]),
        ("kind = 'lockstep-race'\nkernel = 'other'", &["lockstep-race", "out-of-bounds"]),
    ] {
        let outcome = with(&format!("{keys}\nreason = 'theirs'"));
        assert_left(&outcome, left, 2 - left.len());
        assert_eq!(outcome.stderr.contains("unused suppressions: warpcheck.toml:2"), left.len() == 2, "{keys}");
    }
    for (keys, cause) in [
        ("kind = 'deadlock'", "missing field `reason`"),
        ("kind = 'deadlock'\nreason = ' '", "gives no reason"),
        ("reason = 'all'", "needs a `kind`"),
        ("kernal = 'k'\nreason = 'x'", "unknown field `kernal`"),
        ("kind = 'race'\nreason = 'x'", "`race` is no kind"),
    ] {
        assert_no_verdict(&with(keys), &[cause, "warpcheck.toml"]);
    }
}

#[test]
fn merging_keeps_what_was_suppressed_and_what_no_part_used() {
    let project = Project::new();
    let table = |kind| format!("[[suppress]]\nkind = '{kind}'\nreason = 'x'\n");
    project.write("warpcheck.toml", ["lockstep-race", "out-of-bounds", "deadlock"].map(table).concat());
    project.write("1.json", check(&project, RACE, "").json.to_string());
    project.write("2.json", check(&project, OVERRUN, "").json.to_string());
    let merged = common::outcome(project.command(), "merge", ["1.json", "2.json"]);
    assert_left(&merged, &[], 2);
    assert_says(&merged.stderr, &["unused suppressions: warpcheck.toml:7\n"]);
}

/// Its exit status is its number of arguments.
const CALLS_A_HELPER: &str = "\
template <class T> __device__ void slide(volatile T *v) { v[threadIdx.x] = v[threadIdx.x + 1] + threadIdx.x; }
__global__ void k(int *v) {
  slide(v);
}
int main(int count, char **) {
  int *v;
  cudaMalloc(&v, 256), cudaMemset(v, 0, 256);
  k<<<1, 32>>>(v);
  return count - 1;
}
";

#[test]
fn a_known_fault_does_not_explain_a_new_failure_and_a_scan_accepts_too() {
    let project = Project::new();
    let scan = |options: &[&str]| common::outcome(project.command(), "scan", ["a.cu"].iter().chain(options));
    project.write("a.cu", CALLS_A_HELPER);
    assert_left(&project.check(["a.cu", "--write-baseline", "b.json"]), &[], 1);
    assert_left(&project.check(["a.cu", "--baseline", "b.json", "--", "fail"]), &["program-failed"], 1);
    assert_left(&scan(&["--write-baseline", "s.json"]), &[], 1);
    project.write("all.toml", "[[suppress]]\nkernel = '*'\nreason = 'theirs'");
    assert_left(&project.check(["a.cu", "--config", "all.toml", "--", "fail"]), &["program-failed"], 1);
    let recorded = project.check(["a.cu", "--write-baseline", "failing.json", "--", "fail"]);
    assert_left(&recorded, &[], 2);
    assert_says(&recorded.stderr, &["why the program failed", "a launch with a suppressed error"]);

    project.write("a.cu", CALLS_A_HELPER.replace("  slide", "  // warpcheck: allow(lockstep-race): old\n  slide"));
    for outcome in [project.check(["a.cu"]), scan(&[])] {
        assert_left(&outcome, &[], 1);
        assert_says(&outcome.stderr, &["1 finding by comments"]);
    }
    project.write("a.cu", format!("\n\n{CALLS_A_HELPER}"));
    assert_left(&scan(&["--baseline", "s.json"]), &[], 1);
}

/// With an argument, the second kernel runs too.
const SHARES_A_HELPER: &str = "\
__device__ void put(int *v, int at) { v[at] = 1; }
__global__ void first(int *v) {
  put(v, 64);  // warpcheck: allow(misaligned): known
}
__global__ void second(int *v) {
  put(v, 99);
}
int main(int count, char **) {
  int *v;
  cudaMalloc(&v, 256);
  first<<<1, 1>>>(v);
  if (count > 1) second<<<1, 1>>>(v);
  cudaFree(v);
}
";

#[test]
fn a_fault_accepted_in_one_kernel_is_new_in_the_next_that_shares_its_line() {
    let project = Project::new();
    let both = |options: &[&str]| project.check(["a.cu"].iter().chain(options).chain(&["--", "both"]));
    let assert_second_is_left = |outcome: Outcome| {
        assert_left(&outcome, &["out-of-bounds"], 1);
        assert_says(&outcome.stderr, &["seen once, in kernel `second`", "offset 396"]);
    };
    project.write("a.cu", SHARES_A_HELPER).write("first.toml", "[[suppress]]\nkernel = 'first'\nreason = 'known'");
    assert_left(&project.check(["a.cu", "--write-baseline", "first.json"]), &[], 1);
    assert_second_is_left(both(&["--baseline", "first.json"]));
    assert_second_is_left(both(&["--config", "first.toml"]));

    let plain = both(&[]);
    assert_left(&plain, &["out-of-bounds"], 0);
    project.write("r.json", plain.json.to_string());
    assert_left(&both(&["--baseline", "r.json"]), &[], 2);
    assert_second_is_left(common::outcome(project.command(), "merge", ["r.json", "--baseline", "first.json"]));

    project.write("a.cu", SHARES_A_HELPER.replace("misaligned", "out-of-bounds"));
    assert_second_is_left(both(&[]));
}

/// Lines 4 and 5 make the faults.
const TWO_BUFFERS: &str = "\
__device__ void put(int *v, int at) { v[at] = 1; }
__device__ void slide(volatile int *v) { v[threadIdx.x] = v[threadIdx.x + 1] + threadIdx.x; }
__global__ void k(int *a, int *b, int is_swapped, int is_called_again) {
  put(is_swapped ? b : a, 64), slide(is_swapped ? b : a);
  if (is_called_again) __syncthreads(), put(a, 70), slide(a);
}
int main(int, char **argv) {
  int *a, *b;
  cudaMalloc(&a, 256), cudaMemset(a, 0, 256), cudaMalloc(&b, 256), cudaMemset(b, 0, 256);
  k<<<1, 32>>>(a, b, *argv[1] == 's', *argv[1] == 'c');
  if (*argv[1] == 'b') k<<<1, 32>>>(a, b, 1, 0);
  cudaFree(a), cudaFree(b);
}
";

/// The stored baseline also keeps buffers' names from changing.
#[test]
fn a_fault_accepted_in_a_function_is_new_through_another_call_or_on_another_buffer() {
    let project = Project::new();
    project.write("a.cu", TWO_BUFFERS).write("stored.json", include_str!("stored/baseline-1-with-routes.json"));
    project.write("r.json", project.check(["a.cu", "--", "plain"]).json.to_string());
    assert_left(&project.check(["a.cu", "--write-baseline", "b.json", "--", "plain"]), &[], 2);
    for baseline in ["b.json", "r.json", "stored.json"] {
        let check = |how| project.check(["a.cu", "--baseline", baseline, "--", how]);
        assert_left(&check("plain"), &[], 2);
        for (how, news) in
            [("swapped", "not on the buffer in argument 2"), ("both", "argument 2"), ("called", "called from a.cu:5")]
        {
            let outcome = check(how);
            assert_left(&outcome, &["lockstep-race", "out-of-bounds"], 0);
            assert_says(&outcome.json.to_string(), &[news]);
        }
    }

    project.write("a.cu", TWO_BUFFERS.replace("b : a);", "b : a); // warpcheck: allow(out-of-bounds): known"));
    assert_left(&project.check(["a.cu", "--", "plain"]), &["lockstep-race"], 1);
    assert_left(&project.check(["a.cu", "--", "called"]), &["lockstep-race", "out-of-bounds"], 0);
}
