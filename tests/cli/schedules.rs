//! Models, witnesses, searches and comparisons, as users ask for them.

use serde_json::{Value, json};

use crate::common::{self, Outcome};
use crate::{Project, assert_no_verdict, assert_says};

const HEADER: &str = ".version 8.0\n.target sm_75\n.address_size 64\n.entry k(.param .u64 v) {
  .reg .b32 t, x, y; .reg .b64 a, own; .reg .pred p;
  ld.param.u64 a, [v]; mov.u32 t, %tid.x; mul.wide.u32 own, t, 4; add.u64 own, own, a;\n";

/// Each lane stores its index, and takes its neighbour's.
const SWAP: &str = "st.volatile.u32 [own], t;\nxor.b64 own, own, 4;\nld.volatile.u32 x, [own];\nxor.b64 own, own, 4;\nst.u32 [own+128], x;";
const ADD_BY_SWAP: &str = "mov.u32 x, 0;\nagain: mov.u32 y, x; add.u32 x, y, 5;\natom.cas.b32 x, [a], y, x;\nsetp.ne.u32 p, x, y; @p bra again;";
const TICKETS: &str = "atom.add.u32 x, [a], 1;\nst.u32 [own+4], x;";
/// Lane 0 waits for lane 1, on the side of the branch that is not taken.
const HANDSHAKE: &str = "setp.eq.u32 p, t, 1; @p bra raise;
  wait: ld.volatile.u32 x, [a]; setp.eq.u32 p, x, 0; @p bra wait; bra end;
  raise: st.volatile.u32 [a], 1;\nend: ld.volatile.u32 x, [a+4];";

/// The test and the update are two steps. It says so only in words, and needs its input.
const CLAIM: &str = r#"
#include <cstdio>
__global__ void claim(int *v) { if (atomicAdd(v, 0) == 0) atomicAdd(v, 1); }
__global__ void unused(int *v) { *v = 0; }
__global__ void last(int *v) {
  if (*v < 0)
    __syncthreads();
}
int main() {
  int *v, blocks, winners = 0;
  if (scanf("%d", &blocks) != 1) return 3;
  cudaMalloc(&v, 4), cudaMemset(v, 0, 4);
  claim<<<blocks, 1>>>(v);
  last<<<1, 32>>>(v);
  cudaMemcpy(&winners, v, 4, cudaMemcpyDeviceToHost);
  puts(winners == 1 ? "one winner" : "too many");
}
"#;

fn kernel(project: &Project, verb: &str, body: &str, options: &str) -> Outcome {
    project.write("k.ptx", format!("{HEADER}{body}\nret; }}"));
    let arguments = ["k.ptx", "--arg", "i32[64]"].into_iter().chain(options.split_whitespace());
    common::outcome(project.command(), verb, arguments)
}

fn witness(outcome: &Outcome) -> &Value {
    &outcome.json["findings"][0]["witness"]
}

#[test]
fn a_witness_has_one_switch_and_replays_only_on_its_own_launch() {
    let project = Project::new();
    let checked = kernel(&project, "check", SWAP, "--block 2");
    assert_eq!((checked.error_kinds(), &witness(&checked)["switch_count"]), (vec!["lockstep-race"], &json!(1)));
    assert_says(&checked.stderr, &["element 32 of the buffer in argument 1 is 0, in lockstep 1"]);

    let replay = format!("--print-buffers --schedule {}", witness(&checked)["schedule"].as_str().unwrap());
    assert_eq!(kernel(&project, "run", SWAP, "--block 2 --print-buffers").json["buffers"][0][32], 1);
    assert_eq!(kernel(&project, "run", SWAP, &format!("--block 2 {replay}")).json["buffers"][0][32], 0);
    assert_no_verdict(&kernel(&project, "run", SWAP, &format!("--block 4 {replay}")), &["did not make"]);
    // Another program's own faults, even one that stops it, are not what the token shows.
    for (verb, other, words) in
        [("check", "st.u32 [a], t;", "did not make"), ("run", "st.u32 [a+256], t;", "a fault stopped the program")]
    {
        assert_no_verdict(&kernel(&project, verb, other, &format!("--block 2 {replay}")), &[words]);
    }
    assert_no_verdict(&kernel(&project, "run", SWAP, &format!("--block 2 --model fermi {replay}")), &["another model"]);
    assert_no_verdict(&kernel(&project, "run", SWAP, "--schedule w9:1.1:volta:turns"), &["versions w1 and w2"]);
}

/// Users keep tokens, so this one must mean the same in every release.
#[test]
fn a_token_of_version_1_replays() {
    let outcome =
        kernel(&Project::new(), "run", SWAP, "--block 2 --print-buffers --schedule w1:de7601d6.1:volta:0.0.2.0");
    assert_eq!(outcome.json["buffers"][0].as_array().unwrap()[32..34], [0, 0], "{}", outcome.stderr);
}

#[test]
fn lockstep_orders_the_lanes_that_run_together() {
    let project = Project::new();
    for (model, status) in [("tesla", 0), ("pascal", 0), ("k=fermi", 0), ("opt-in", 1), ("volta", 1)] {
        assert_eq!(kernel(&project, "check", SWAP, &format!("--model {model}")).status, status, "{model}");
    }
    assert_no_verdict(&kernel(&project, "run", SWAP, "--model other=fermi"), &["no such kernel"]);
    assert_eq!(kernel(&project, "check", SWAP, "--only migration").status, 1);
    let hidden = kernel(&project, "check", SWAP, "--only deadlock,data-race");
    assert_eq!(hidden.status, 0);
    assert_says(&hidden.stderr, &["`--only` hides: 1 more found"]);
}

#[test]
fn both_orders_of_a_branch_are_tried_before_volta() {
    let project = Project::new();
    assert_eq!(kernel(&project, "run", HANDSHAKE, "--block 2 --model pascal").status, 0);
    let flipped = kernel(&project, "run", HANDSHAKE, "--block 2 --model pascal --branch-order fallthrough-first");
    assert_eq!(flipped.error_kinds(), ["deadlock"]);
    let checked = kernel(&project, "check", HANDSHAKE, "--block 2 --model pascal");
    let replay = format!("--block 2 --schedule {}", witness(&checked)["schedule"].as_str().unwrap());
    assert_eq!(kernel(&project, "run", HANDSHAKE, &replay).error_kinds(), ["deadlock"]);
    assert_eq!(kernel(&project, "check", HANDSHAKE, "--block 2").status, 0);
    assert_says(&kernel(&project, "compare", HANDSHAKE, "--block 2").stderr, &["pascal flipped"]);
}

#[test]
fn a_trace_shows_masks_and_the_stack() {
    let trace = kernel(&Project::new(), "run", HANDSHAKE, "--block 2 --model pascal --trace").stderr;
    let line = |text: &str| trace.lines().find(|line| line.contains(text)).unwrap_or_else(|| panic!("{trace}"));
    assert_says(line("mov.u32 t"), &["b0 w0 00000003"]);
    assert_says(line("st.volatile"), &["b0 w0 00000002", "waiting: 00000001@", "rejoin: 00000003@"]);
    assert_says(line("[a+4]"), &["b0 w0 00000003"]);
}

#[test]
fn compare_names_the_line_at_which_runs_part() {
    let project = Project::new();
    let outcome = kernel(&project, "compare", SWAP, "");
    let Value::Array(runs) = &outcome.json["comparison"]["runs"] else { panic!("{}", outcome.stderr) };
    let differing: Vec<_> =
        runs.iter().filter(|run| run["memory"] != runs[0]["memory"]).map(|run| &run["name"]).collect();
    assert_eq!((outcome.status, runs.len(), differing), (1, 6, vec![&json!("hostile")]));
    assert_says(&outcome.json["comparison"]["partings"][0]["site"].to_string(), &["ld.volatile", "lane 0 gets"]);
    assert_eq!(kernel(&project, "compare", ADD_BY_SWAP, "--block 4").status, 0);
}

#[test]
fn an_exhaustive_search_says_how_far_it_went() {
    let project = Project::new();
    let sums = kernel(&project, "explore", ADD_BY_SWAP, "--block 3 --exhaustive");
    assert_says(&sums.stderr, &["no, for this input: all", "inequivalent schedules tried", "weak memory"]);
    assert_says(&kernel(&project, "explore", ADD_BY_SWAP, "--exhaustive --budget 20").stderr, &["budget of 20 runs"]);
    let random = kernel(&project, "explore", TICKETS, "--block 3 --budget 200");
    assert_eq!((random.status, random.json["explorations"][0]["outcomes"].as_array().unwrap().len()), (0, 6));
}

#[test]
fn shards_merge_into_the_whole_search() {
    let project = Project::new();
    for shard in 1..=3 {
        let part = kernel(&project, "explore", TICKETS, &format!("--block 4 --exhaustive --shard {shard}/3"));
        project.write(&format!("{shard}.json"), part.json.to_string());
    }
    let merge = |files: &[&str]| common::outcome(project.command(), "merge", files);
    let whole = merge(&["1.json", "2.json", "3.json"]);
    assert_says(&whole.stderr, &["yes, 24 in all: all 24 inequivalent schedules tried", "in 1 launch"]);
    assert_says(&merge(&["1.json", "3.json"]).stderr, &["in 2 of 3 shards"]);
    let refused = project.command().args(["merge", "k.ptx"]).output().unwrap();
    assert_eq!(refused.status.code(), Some(2));
    assert_says(&String::from_utf8_lossy(&refused.stderr), &["`k.ptx` is not a report"]);
}

#[test]
fn the_programs_own_check_judges_an_outcome_that_varies() {
    let project = Project::new();
    project.write("claim.cu", CLAIM).write("input", "2\n");
    project.build(common::nvcc(), "-arch=sm_75 -cudart=shared -lineinfo claim.cu -o claim");
    let check = |options: &[&str], is_piped: bool| {
        let mut command = project.command();
        let (reader, mut writer) = std::io::pipe().unwrap();
        std::io::Write::write_all(&mut writer, b"2\n").unwrap();
        drop(writer);
        if is_piped {
            command.stdin(reader)
        } else {
            command.stdin(std::fs::File::open(project.path("input")).unwrap())
        };
        let outcome = common::outcome(command, "check", ["./claim"].iter().chain(options));
        assert_eq!(outcome.stdout, "one winner\n");
        outcome
    };
    for is_piped in [false, true] {
        let judged = check(&["--fail-regex", "^too"], is_piped);
        assert_eq!(judged.error_kinds(), ["schedule-dependent"], "{}", judged.stderr);
        assert_says(&judged.stderr, &["printed `too many`"]);
    }
    assert_says(&check(&[], false).stderr, &["note[schedule-dependent]", "own check passes"]);

    let once = check(&["--no-rerun", "--fail-regex", "^too"], false);
    assert_says(
        &once.stderr,
        &["warning[schedule-dependent]", "undecided", "never ran: `unused`", "never reached: claim.cu:7"],
    );
    assert_eq!((once.status, &once.json["kernels_not_run"]), (0, &json!(["unused"])));
}

#[test]
fn a_launch_past_the_step_limit_gets_no_verdict() {
    let endless = "again: add.u32 t, t, 1; st.u32 [own], t; bra again;";
    assert_no_verdict(
        &kernel(&Project::new(), "check", endless, "--max-steps 100000"),
        &["limit of 100000 warp instructions"],
    );
}
