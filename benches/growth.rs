//! How time and memory grow with the size of a job.

#[path = "../tests/common/mod.rs"]
mod common;

use std::time::Instant;

const ROUNDS: usize = 3;

/// The cost of one check.
#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    bytes: f64,
}

fn main() {
    println!("| Job | Size | Seconds | Ten times the size, times |\n|---|--:|--:|--:|");
    for (job, size) in [("allocations", 10_000), ("streams", 1000), ("kernels", 100), ("findings", 100)] {
        let [small, large] = [size, 10 * size].map(|size| cost(job, size).seconds);
        println!("| {job} | {size} | {small:.2} | {:.1} |", large / small);
    }
    for (job, size, unit) in [("scatter", 32 << 20, "byte written"), ("malloc", 100_000, "`malloc(16)`")] {
        let [small, large] = [size, 2 * size].map(|size| cost(job, size).bytes);
        println!("{job}: {:.1} bytes for each {unit}, the data included", (large - small) / f64::from(size));
    }
}

/// The quickest of a few runs, of which the first may compile the program.
fn cost(job: &str, size: u32) -> Cost {
    let run = |_| {
        let start = Instant::now();
        let outcome = common::warpcheck("check", ["benches/growth.cu", "--", job, &size.to_string()]);
        assert_eq!(outcome.status, i32::from(job == "findings"), "{}", outcome.stderr);
        let kibibytes: f64 = outcome.stdout.trim().parse().unwrap();
        Cost { seconds: start.elapsed().as_secs_f64(), bytes: kibibytes * 1024.0 }
    };
    (0..ROUNDS).map(run).min_by(|a, b| a.seconds.total_cmp(&b.seconds)).unwrap()
}
