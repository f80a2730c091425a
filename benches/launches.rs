//! What a million small launches cost in time and memory, in one stream and in two that wait for each other.

#[path = "../tests/common/mod.rs"]
mod common;

use std::time::Instant;

const LAUNCHES: u32 = 1_000_000;

fn main() {
    let check = |launches: u32, streams: u32| {
        let outcome =
            common::warpcheck("check", ["benches/launches.cu", "--", &launches.to_string(), &streams.to_string()]);
        assert_eq!(outcome.status, 0, "{}", outcome.stderr);
        outcome.stdout
    };
    // This compiles it.
    check(10, 1);
    for streams in [1, 2] {
        let start = Instant::now();
        let memory = check(LAUNCHES, streams);
        println!("streams: {streams}; {memory}{:.1?} for each launch", start.elapsed() / LAUNCHES);
    }
}
