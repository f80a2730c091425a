//! Warp instructions per second and peak memory on unlike workloads, as a table for `docs/performance.md`.

#[path = "../tests/common/mod.rs"]
mod common;

const WORKLOADS: [&str; 9] =
    ["reduction", "matmul", "scan", "histogram", "stencil", "gather", "divergent", "sort", "launches"];
const ROUNDS: usize = 3;

struct Figures {
    seconds: f64,
    megabytes: u64,
    instructions: f64,
}

fn best(verb: &str, options: &[&str], workload: &str) -> Figures {
    let measure = |_| {
        let arguments = ["benches/workloads.cu", "--no-rerun"].iter().chain(options).copied().chain(["--", workload]);
        let outcome = common::warpcheck(verb, arguments);
        assert_eq!(outcome.status, 0, "{}", outcome.stderr);
        let (seconds, megabytes) = outcome.stdout.trim().split_once(' ').unwrap();
        let instructions = outcome.json["warp_instructions"].as_f64().unwrap();
        Figures { seconds: seconds.parse().unwrap(), megabytes: megabytes.parse().unwrap(), instructions }
    };
    (0..ROUNDS).map(measure).min_by(|a, b| a.seconds.total_cmp(&b.seconds)).unwrap()
}

fn main() {
    println!("| Workload | `run`, M/s | MB | `check`, one schedule, M/s | times `run` | `check`, times `run` | MB |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for workload in WORKLOADS {
        let run = best("run", &[], workload);
        let (once, check) = (best("check", &["--schedule", "lockstep"], workload), best("check", &[], workload));
        let rate = |figures: &Figures| figures.instructions / figures.seconds / 1e6;
        let cost = |figures: &Figures| figures.seconds / run.seconds;
        println!(
            "| {workload} | {:.0} | {} | {:.0} | {:.1} | {:.1} | {} |",
            rate(&run),
            run.megabytes,
            rate(&once),
            cost(&once),
            cost(&check),
            check.megabytes
        );
    }
}
