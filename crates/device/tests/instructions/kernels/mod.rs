//! Whole kernels, for what one thread cannot show. Each is known by a line of text, and judged by the memory it leaves.

mod control;
mod warp;

use crate::form::digest;

/// Starts the name of a random kernel; its seed follows.
pub const RANDOM: &str = "random kernel ";

/// A module whose kernel `form` takes one array.
pub struct Kernel {
    pub ptx: String,
    pub blocks: u32,
    pub threads: u32,
    pub memory: Vec<u8>,
}

impl Kernel {
    pub fn named(name: &str) -> Kernel {
        match name.strip_prefix(RANDOM) {
            Some(seed) => control::kernel(seed.parse().expect("a seed is a number")),
            None => warp::kernel(name),
        }
    }
}

pub fn digest_of(memory: &[u8]) -> u64 {
    digest(&memory.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect::<Vec<_>>())
}
