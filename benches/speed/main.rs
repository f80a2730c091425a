//! The tables of `docs/performance.md`. Arguments name those to make; with none, all are made.

#[path = "../../tests/common/mod.rs"]
mod common;
mod measure;

use measure::{Figures, limited_to, medians, warpcheck};

const WORKLOADS: [&str; 10] =
    ["reduction", "matmul", "scan", "histogram", "stencil", "gather", "scatter", "divergent", "sort", "launches"];
const TWINS: [&str; 6] = ["reduction", "matmul", "histogram", "stencil", "gather", "divergent"];
const INDEPENDENT: [&str; 5] = ["reduction", "matmul", "scan", "stencil", "divergent"];

const ROUNDS: usize = 9;
/// There a tenth matters.
const ROUNDS_FOR_SCALING: usize = 25;
const ELEMENTS: u32 = 1 << 22;
const ELEMENTS_FOR_OCLGRIND: u32 = 1 << 19;
const RUN: &str = "run --threads 1";
const CHECK: &str = "check --threads 1";

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let tables: [(&str, fn()); 4] =
        [("workloads", workloads), ("twins", twins), ("scaling", scaling), ("memory", memory)];
    for (name, table) in tables.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name))
    {
        println!("\n{name}\n");
        table();
    }
}

fn heading(columns: &[&str]) {
    println!("| Workload | {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len()));
}

fn times(slower: Figures, faster: Figures) -> f64 {
    slower.seconds / faster.seconds
}

fn workloads() {
    heading(&["`run`, M/s", "MB", "`check`, one schedule, M/s", "times `run`", "`check`, times `run`", "MB"]);
    for workload in WORKLOADS {
        let ours = |words| move || warpcheck(words, workload, ELEMENTS);
        let [run, once, check] =
            medians(ROUNDS, [&ours(RUN), &ours("check --threads 1 --schedule lockstep"), &ours(CHECK)]);
        println!(
            "| {workload} | {:.0} | {} | {:.0} | {:.1} | {:.1} | {} |",
            run.rate(),
            run.megabytes,
            once.rate(),
            times(once, run),
            times(check, run),
            check.megabytes
        );
    }
}

fn twins() {
    let folder = tempfile::tempdir().unwrap();
    let twins = &folder.path().join("twins");
    measure::build_twins(twins);
    heading(&["PoCL, ms", "MB", "`run`, times PoCL", "`check`, times PoCL", "Oclgrind, times `check`", "MB"]);
    for workload in TWINS {
        let ours = |words, elements| move || warpcheck(words, workload, elements);
        let [pocl, run, check, small] = medians(
            ROUNDS,
            [
                &|| measure::pocl(twins, workload, ELEMENTS),
                &ours(RUN, ELEMENTS),
                &ours(CHECK, ELEMENTS),
                &ours(CHECK, ELEMENTS_FOR_OCLGRIND),
            ],
        );
        let oclgrind = measure::oclgrind(twins, workload, ELEMENTS_FOR_OCLGRIND);
        println!(
            "| {workload} | {:.0} | {} | {:.2} | {:.2} | {:.0} | {} |",
            pocl.seconds * 1e3,
            pocl.megabytes,
            times(run, pocl),
            times(check, pocl),
            times(oclgrind, small),
            oclgrind.megabytes
        );
    }
}

fn scaling() {
    heading(&["Two threads, speed-up", "Ten times the work, times", "AVX2, times", "Portable, times"]);
    for workload in INDEPENDENT {
        let ours = |words, elements| move || warpcheck(words, workload, elements);
        let with = |set| move || limited_to(set, CHECK, workload, ELEMENTS);
        let large = 10 * ELEMENTS;
        let two_threads = "check --threads 2";
        let [check, tenfold, shared, avx2, portable] = medians(
            ROUNDS_FOR_SCALING,
            [&ours(CHECK, ELEMENTS), &ours(CHECK, large), &ours(two_threads, large), &with("avx2"), &with("portable")],
        );
        println!(
            "| {workload} | {:.2} | {:.1} | {:.2} | {:.1} |",
            times(tenfold, shared),
            10.0 * check.rate() / tenfold.rate(),
            times(avx2, check),
            times(portable, check)
        );
    }
}

fn memory() {
    const LARGE: u32 = 1 << 27;
    let array = LARGE >> 18;
    heading(&["Read, MB", "Written, MB", "`check`, MB", "Seconds"]);
    for (workload, written) in [("reduction", array / 256), ("stencil", array), ("scatter", array)] {
        let check = warpcheck("check --threads 2", workload, LARGE);
        println!("| {workload} | {array} | {written} | {} | {:.1} |", check.megabytes, check.seconds);
    }
}
