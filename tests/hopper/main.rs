//! Hopper's features: their results against a GPU's, each rule in a sound and a faulty form, and a pipeline's mutants.

#[path = "../common/mod.rs"]
mod common;

use std::fs;

use common::Outcome;

fn warpcheck(verb: &str, program: &str, argument: Option<&str>) -> Outcome {
    let path = format!("tests/hopper/{program}.cu");
    common::warpcheck(verb, ["--arch", "sm_90a", &path, "--"].into_iter().chain(argument))
}

/// The errors and warnings, each as `error[kind]: message` and its notes.
fn findings(outcome: &Outcome) -> Vec<String> {
    let all = outcome.json["findings"].as_array().unwrap_or_else(|| panic!("{}", outcome.stderr));
    let text = |finding: &serde_json::Value| {
        let word = |key: &str| finding[key].as_str().unwrap().to_owned();
        format!("{}[{}]: {} {}", word("severity"), word("kind"), word("message"), finding["notes"])
    };
    all.iter().filter(|finding| finding["severity"] != "note").map(text).collect()
}

#[track_caller]
fn assert_clean(outcome: &Outcome, output: &str) {
    assert!(outcome.status == 0 && findings(outcome).is_empty(), "{}", outcome.stderr);
    for (line, expected) in outcome.stdout.lines().zip(output.lines()) {
        assert_eq!(line, expected);
    }
    assert_eq!(outcome.stdout.len(), output.len());
}

/// Each case is the program's argument, and some words of a finding that it must get.
fn assert_found(program: &str, cases: &[(&str, &str)]) {
    for (case, words) in cases {
        let outcome = warpcheck("check", program, Some(case));
        let is_it = |finding: &String| words.split(" … ").all(|part| finding.contains(part));
        assert!(findings(&outcome).iter().any(is_it), "{case} lacks `{words}`:\n{}", outcome.stderr);
    }
}

/// The `.out` is what the program printed on an H200.
#[track_caller]
fn assert_as_recorded(verb: &str, program: &str) {
    let recording = fs::read_to_string(format!("tests/hopper/recorded/{program}.out")).unwrap();
    assert_clean(&warpcheck(verb, &format!("recorded/{program}"), None), &recording);
}

#[test]
fn products_give_the_bits_of_a_gpu() {
    assert_as_recorded("run", "products");
}

#[test]
fn tensor_copies_move_the_bytes_of_a_gpu() {
    assert_as_recorded("run", "tensors");
}

#[test]
fn copies_barriers_and_clusters_do_as_on_a_gpu() {
    assert_as_recorded("check", "copies");
}

#[test]
fn maps_and_clusters_are_refused_as_by_a_gpu() {
    let outcome = warpcheck("run", "recorded/limits", None);
    assert_eq!(outcome.stdout, include_str!("recorded/limits.out"));
    let is_rejection = |finding: &String| finding.starts_with("warning[api-error]");
    assert!(findings(&outcome).iter().all(is_rejection), "{}", outcome.stderr);
}

#[test]
fn each_rule_passes_its_sound_form_and_finds_its_faulty_one() {
    assert_clean(&warpcheck("check", "rules", None), "PASS\n");
    let cases = [
        ("owner_started", "error[data-race] … may not have started"),
        ("owner_stays", "error[data-race] … may have exited"),
        ("peers_meet", "error[data-race] … different blocks race on shared `cells`"),
        ("rank_exists", "error[out-of-bounds] … a block that the cluster does not have"),
        ("relaxed_arrival", "error[data-race] … only by relaxed operations"),
        ("arrival_scope", "error[data-race] … ones of block scope"),
        ("atomic_scope", "error[data-race] … an atomic of block scope"),
        ("flag_scope", "error[data-race] … block scope"),
        ("all_arrive", "error[deadlock]"),
        ("reported_store", "error[data-race] … an asynchronous copy and a thread"),
        ("source_stays", "error[data-race] … a block exits"),
        ("each_reader_waits", "error[data-race] … a bulk copy and a thread"),
        ("all_bytes_expected", "error[data-race] … a bulk copy and a thread"),
        ("expected_in_time", "error[data-race] … a bulk copy and a thread"),
        (
            "all_bytes_come",
            "error[deadlock] … shared `bar` in block 0 is in phase 1 (parity 1), which lacks 0 of 1 arrival and 48 bytes",
        ),
        ("readers_finish", "error[data-race] … a thread and a bulk copy"),
        ("fence_before_overwriting", "error[data-race] … may not see an ordinary write"),
        ("fence_for_the_space", "error[data-race] … may not see an ordinary write to the buffer"),
        ("fence_on_the_way", "error[data-race] … may not see an ordinary write"),
        ("store_lands", "error[data-race] … waits only until the source is read"),
        ("sums_commute", "error[data-race] … a bulk copy and another bulk copy"),
        ("copy_fits", "error[out-of-bounds] … past the end of shared `tile`"),
        ("copy_is_aligned", "error[misaligned]"),
        ("source_is_written", "[uninitialized-read] … shared `tile`"),
        ("product_sees_writes", "error[data-race] … a `wgmma` may not see"),
        ("operand_lands", "error[data-race] … an asynchronous copy and a `wgmma`"),
        ("operand_is_handed_on", "warning[data-race] … only once all four warps are there"),
        ("own_warpgroup_only", "error[data-race] … a `wgmma` and a thread"),
        ("column_is_written", "error[uninitialized-read] … shared `b`"),
        ("whole_warpgroup", "error[deadlock]"),
        ("within_reach", "error[out-of-bounds] … out of this instruction's reach"),
        ("report_follows_copy", "error[out-of-bounds] … not in the block that it goes to"),
        ("report_releases_nothing", "error[data-race] … shared `label`"),
        ("first_of_many_readers", "error[data-race] … a bulk copy and a thread"),
        ("map_is_released", "error[data-race] … may not see an ordinary write … tensor maps"),
        ("map_is_acquired", "error[data-race] … may not see an ordinary write … tensor maps"),
        ("registers_suffice", "error[deadlock] … `setmaxnreg.dec` has given up"),
        ("early_read", "error[stream-race] … `writes_first_word` may still be writing"),
        ("early_write", "error[stream-race] … `writes_first_word` may still be reading"),
        ("no_trigger", "error[stream-race] … may still be writing"),
        ("two_back", "error[stream-race] … `writes_first_word` may still be writing"),
    ];
    assert_found("rules", &cases);
}

#[test]
fn a_pipeline_is_clean_and_needs_each_of_its_waits_arrivals_and_fences() {
    assert_clean(&warpcheck("check", "pipeline", None), "PASS\n");
    let cases = [
        ("init_fence", "error[data-race]"),
        ("first_cluster_sync", "error[data-race]"),
        ("empty_wait", "error["),
        ("expect_bytes", "error[deadlock] … lacks 1 of 1 arrival, and has been sent"),
        ("full_wait", "error[data-race]"),
        ("product_fence", "warning[data-race] … no `wgmma.fence`"),
        ("product_commit", "error[data-race]"),
        ("product_wait", "error[data-race] … a `wgmma` and a tensor copy"),
        ("last_product_wait", "error[data-race] … the registers of a `wgmma`"),
        ("own_release", "error[deadlock] … lacks 2 of 4 arrivals"),
        ("peer_release", "error[deadlock] … lacks 2 of 4 arrivals"),
        ("reuse_wait", "error[data-race] … a tensor copy and a thread"),
        ("reuse_barrier", "error[data-race] … a tensor copy and a thread"),
        ("store_fence", "error[data-race] … may not see an ordinary write"),
        ("store_barrier", "error[data-race]"),
        ("store_commit", "error[data-race] … a tensor copy and a thread"),
        ("last_store_wait", "warning[data-race] … a block exits"),
        ("tail_wait", "error[data-race] … may have exited"),
    ];
    assert_found("pipeline", &cases);
}
