//! Takes one piece of synchronisation at a time out of correct programs, and demands that `check` flags every mutant
//! that some schedule makes fail. The PTX is changed inside the executable, so libraries' code is mutated too.

mod common;

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

/// What a mutant that `check` passes is run under, in search of a failure.
const PATTERNS: [&str; 6] = ["turns", "reverse", "split", "split-down", "lowest-ahead", "highest-ahead"];
const SEEDS: u32 = 12;

#[derive(Debug, Default)]
struct Tally {
    flagged: usize,
    harmless: usize,
    missed: Vec<String>,
}

/// What `statement` may be changed to. None is longer.
fn mutants(statement: &str) -> Vec<String> {
    let opcode = statement.split_whitespace().next().unwrap_or_default();
    let is = |starts: &[&str]| starts.iter().any(|start| opcode.starts_with(start));
    let mut mutants = Vec::new();
    if is(&["bar.sync", "barrier.sync", "bar.warp.sync", "membar", "fence"]) {
        mutants.push(String::new());
    }
    if let (true, Some((rest, _))) =
        (is(&["bar.warp.sync", "shfl.sync", "vote.sync"]), statement.rsplit_once([',', '\t', ' ']))
    {
        let comma = if is(&["bar"]) || rest.ends_with(',') { "" } else { "," };
        mutants.push(format!("{}{comma} 255;", rest.trim_end()).replace(", ", ","));
    }
    let narrowings = [("membar.gl", "fence.cta"), (".gpu", ".cta"), (".acquire", ".relaxed"), (".release", ".relaxed")];
    let narrowings = narrowings.iter().filter(|(from, _)| opcode.contains(from));
    mutants.extend(narrowings.map(|(from, to)| statement.replacen(from, to, 1)));
    mutants.retain(|mutant| mutant.len() <= statement.len());
    mutants
}

/// Each statement of the PTX in an executable that starts its line, with its bytes.
fn statements(executable: &[u8]) -> impl Iterator<Item = (Range<usize>, &str)> {
    let lines = executable
        .split(|byte| *byte == b'\n')
        .scan(0, |start, line| Some((std::mem::replace(start, *start + line.len() + 1), line)));
    lines.filter_map(|(start, line)| {
        let line = str::from_utf8(line).ok()?;
        let indent = line.len() - line.trim_start().len();
        let end = line.find(';')? + 1;
        Some((start + indent..start + end, &line[indent..end]))
    })
}

/// At most `most` mutants of each program, evenly spread.
fn mutate(programs: &[&str], most: usize) -> Tally {
    let folder = tempfile::tempdir().unwrap();
    let mut tally = Tally::default();
    let original = folder.path().join("original");
    let mutant = folder.path().join("mutant");
    for program in programs {
        let mut nvcc = Command::new(common::nvcc());
        nvcc.args([
            "-std=c++17",
            "-arch=compute_80",
            "-code=compute_80",
            "-cudart=shared",
            "-lineinfo",
            "-no-compress",
            "-o",
        ]);
        assert!(nvcc.arg(&original).arg(Path::new("tests").join(program)).status().unwrap().success());
        assert_eq!(common::warpcheck("check", [&original]).status, 0, "{program}");
        let bytes = fs::read(&original).unwrap();
        let all: Vec<_> = statements(&bytes)
            .flat_map(|(place, text)| mutants(text).into_iter().map(move |new| (place.clone(), text, new)))
            .collect();
        assert!(!all.is_empty(), "{program}");
        for (place, old, new) in all.iter().step_by(all.len().div_ceil(most)) {
            let mut changed = bytes.clone();
            changed[place.clone()].copy_from_slice(format!("{new:0$}", old.len()).as_bytes());
            fs::copy(&original, &mutant).and_then(|_| fs::write(&mutant, changed)).unwrap();
            let path = mutant.to_str().unwrap();
            let name = format!("{program} at {}: `{old}` to `{new}`", place.start);
            let outcome = common::warpcheck("check", [path, "--rerun"]);
            assert!(outcome.status < 2, "{name}\n{}", outcome.stderr);
            let mut schedules =
                PATTERNS.map(String::from).into_iter().chain((0..SEEDS).map(|seed| format!("seed-{seed}")));
            if outcome.status == 1 {
                tally.flagged += 1;
            } else if let Some(schedule) =
                schedules.find(|schedule| common::warpcheck("run", [path, "--schedule", schedule]).status != 0)
            {
                tally.missed.push(format!("{name} fails under {schedule}"));
            } else {
                tally.harmless += 1;
            }
        }
        println!("after {program}: {tally:?}");
    }
    tally
}

#[test]
fn mutants_that_can_fail_are_flagged() {
    let tally = mutate(&["programs/correct/last_block_with_fence.cu", "programs/field/tensor_sum_mended.cu"], 16);
    assert!(tally.missed.is_empty() && tally.flagged > tally.harmless, "{tally:?}");
}

#[test]
#[ignore = "takes minutes; docs/findings.md gives its result"]
fn mutants_of_all_correct_programs_and_libraries() {
    let mended =
        fs::read_dir("tests/programs/field").unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut programs: Vec<String> =
        mended.filter(|name| name.contains("mended")).map(|name| format!("programs/field/{name}")).collect();
    programs.sort();
    let others = [
        "correct/acquire_release",
        "correct/last_block_with_fence",
        "correct/relay_through_a_third_lane",
        "correct/cub_block_scan",
        "language/cooperative_groups",
    ];
    programs.extend(others.map(|name| format!("programs/{name}.cu")));
    let tally = mutate(&programs.iter().map(String::as_str).collect::<Vec<_>>(), 40);
    assert!(tally.missed.is_empty(), "{tally:#?}");
}
