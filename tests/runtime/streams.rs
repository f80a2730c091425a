//! Faults between launches: missing waits, the host's own accesses, and calls that fail.

use std::fs;

use serde_json::Value;

use crate::common::{self, Outcome};
use crate::{assert_passes, check};

/// The severity and the kind of each finding, but for the note on leaks.
fn kinds(outcome: &Outcome) -> Vec<String> {
    let findings = outcome.json["findings"].as_array().unwrap().iter().filter(|it| it["severity"] != "note");
    findings.map(|it| format!("{} {}", it["severity"].as_str().unwrap(), it["kind"].as_str().unwrap())).collect()
}

/// The code on each of a finding's lines.
fn lines(finding: &Value) -> Vec<String> {
    let line = |site: &Value| {
        let text = fs::read_to_string(site["file"].as_str().unwrap()).unwrap();
        text.lines().nth(site["line"].as_u64().unwrap() as usize - 1).unwrap().to_owned()
    };
    finding["sites"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn leaving_out_any_needed_wait_is_flagged() {
    let whole = check("order.cu");
    assert_eq!((whole.stdout.as_str(), kinds(&whole)), ("24 waits\nPASS\n", vec![]), "{}", whole.stderr);
    for wait in 0..24 {
        let mutant = check(&format!("order.cu --no-rerun -- {wait}"));
        let errors = mutant.error_kinds();
        assert!(!errors.is_empty() && errors.iter().all(|kind| *kind == "stream-race"), "{wait}: {}", mutant.stderr);
    }
}

#[test]
fn a_host_that_keeps_to_its_own_bytes_runs_unchanged() {
    for flags in ["", " -O3"] {
        let outcome = check(&format!("host.cu{flags}"));
        assert_passes(&outcome);
        assert_eq!(kinds(&outcome), [""; 0], "{}", outcome.stderr);
    }
}

#[test]
fn one_byte_too_many_is_a_race_at_the_hosts_line() {
    for fault in ["fill", "copy", "tail", "word", "fwrite", "read", "thread"] {
        let outcome = check(&format!("host.cu --no-rerun -- {fault}"));
        assert_eq!(kinds(&outcome), ["error stream-race"], "{fault}: {}", outcome.stderr);
        let finding = outcome.errors()[0];
        assert!(lines(finding)[1].contains(&format!("fault == \"{fault}\"")), "{}", outcome.stderr);
        assert!(finding["notes"][0].as_str().unwrap().starts_with("both touch byte "), "{}", outcome.stderr);
    }
}

#[test]
fn the_hosts_other_faults_are_told_apart() {
    for (fault, expected) in [
        ("atomic", "error stream-race"),
        ("queued", "error stream-race"),
        ("gate", "warning stream-race"),
        ("deadlock", "error deadlock"),
        ("crash", "error program-failed"),
    ] {
        let outcome = check(&format!("host.cu --no-rerun -- {fault}"));
        assert_eq!(kinds(&outcome), [expected], "{fault}: {}", outcome.stderr);
    }
}

#[test]
fn a_flag_orders_only_what_is_on_its_right_side() {
    for (case, expected) in [
        ("handed-over", &[][..]),
        ("written-after", &["error stream-race"]),
        ("read-before", &["error stream-race"]),
        ("one-scratch", &["error stream-race"]),
    ] {
        let outcome = check(&format!("beside.cu --no-rerun -- {case}"));
        assert_eq!(kinds(&outcome), expected, "{case}: {}", outcome.stderr);
    }
}

#[test]
fn a_read_that_cannot_change_the_result_is_no_error() {
    for (case, expected) in [
        ("other-member", &[][..]),
        ("same-member", &["error stream-race"]),
        ("guess", &[]),
        ("optimistic", &["warning stream-race"]),
    ] {
        let outcome = check(&format!("beside.cu --no-rerun -- {case}"));
        assert_eq!(kinds(&outcome), expected, "{case}: {}", outcome.stderr);
    }
}

#[test]
fn two_writes_are_an_error_if_their_order_matters() {
    for (case, expected) in [
        ("same-constant", &[][..]),
        ("other-constant", &["error stream-race"]),
        ("volatile-update", &["error stream-race"]),
    ] {
        let outcome = check(&format!("beside.cu --no-rerun -- {case}"));
        assert_eq!(kinds(&outcome), expected, "{case}: {}", outcome.stderr);
    }
}

#[test]
fn the_wait_for_a_host_function_belongs_before_the_call_that_queues_it() {
    let outcome = check("beside.cu --no-rerun -- host-function");
    let finding = outcome.errors()[0];
    let call = lines(finding).iter().position(|line| line.contains("cudaLaunchHostFunc")).expect(&outcome.stderr);
    let place = format!("before the host function at beside.cu:{}", finding["sites"][call]["line"]);
    assert!(finding["help"].as_str().unwrap().contains(&place), "{}", outcome.stderr);
}

#[test]
fn unwritten_memory_is_reported_at_the_copy_that_fetches_it() {
    let outcome = check("misuse.cu -- unwritten");
    assert_eq!(kinds(&outcome), ["warning uninitialized-read"], "{}", outcome.stderr);
    assert!(lines(&outcome.json["findings"][0])[0].contains("&ignored"), "{}", outcome.stderr);
}

#[test]
fn too_much_shared_memory_is_mended_by_opting_in() {
    let outcome = check("misuse.cu -- no-opt-in");
    assert!(outcome.errors()[0]["help"].as_str().unwrap().contains("cudaFuncSetAttribute"), "{}", outcome.stderr);
}

#[test]
fn an_early_read_of_memory_that_cannot_be_guarded_shows_by_its_effect() {
    let early = check("beside.cu -- registered-early");
    assert_eq!(kinds(&early), ["error stream-race"], "{}", early.stderr);
    let patient = check("beside.cu -- registered");
    assert_passes(&patient);
    assert_eq!(patient.json["findings"], serde_json::json!([]), "{}", patient.stderr);
}

#[test]
fn a_failed_call_is_as_grave_as_the_program_makes_it() {
    for (case, expected) in [
        ("ignored", &["error api-error"][..]),
        ("fetched", &["warning api-error"]),
        ("capture", &["error api-error"]),
        ("reset", &["warning api-error"]),
        ("pageable", &["warning stream-race"]),
        ("probes", &[]),
    ] {
        let outcome = check(&format!("misuse.cu -- {case}"));
        assert_eq!(kinds(&outcome), expected, "{case}: {}", outcome.stderr);
    }
}

#[test]
fn leaks_are_one_note_with_their_lines() {
    let outcome = check("misuse.cu -- leak");
    assert_passes(&outcome);
    let [note] = &outcome.json["findings"].as_array().unwrap()[..] else { panic!("{}", outcome.stderr) };
    assert!(
        lines(note)[0].contains("cudaMalloc(&spare, 100)") && note["sites"][0]["label"] == "300 bytes in 3 allocations"
    );
}

#[test]
fn a_stream_that_is_made_late_is_judged_to_the_byte() {
    let beside = check("misuse.cu -- late-stream-beside");
    assert_passes(&beside);
    assert_eq!(kinds(&beside), [""; 0], "{}", beside.stderr);
    assert_eq!(check("misuse.cu --no-rerun -- late-stream-beside").status, 2);

    let racing = check("misuse.cu -- late-stream");
    assert_eq!(kinds(&racing), ["error stream-race"], "{}", racing.stderr);
    let token = racing.errors()[0]["witness"]["schedule"].as_str().unwrap();
    let replay = common::warpcheck("run", ["tests/runtime/misuse.cu", "--schedule", token, "--", "late-stream"]);
    assert_eq!(replay.stdout, "FAIL\n");
}

#[test]
fn a_finding_in_a_librarys_kernel_names_the_line_that_launched_it() {
    let outcome = check("libraries.cu -- too-many");
    let sites = outcome.errors()[0]["sites"].as_array().unwrap();
    assert_eq!(sites.last().unwrap()["is_launch"], true, "{}", outcome.stderr);
    assert!(lines(outcome.errors()[0]).last().unwrap().contains("too many"), "{}", outcome.stderr);
}
