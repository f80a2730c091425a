//! The GPU that a program sees. One description decides every property, limit and capacity.
//!
//! Limits follow from the compute capability. Sizes are those of one well-known product that has it.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

const KIB: u32 = 1 << 10;

/// A real GPU, as far as a program can tell it from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpu {
    /// The compute capability: 80 for `sm_80`.
    pub capability: u32,
    pub name: &'static str,
    pub multiprocessors: u32,
    pub threads_per_multiprocessor: u32,
    pub blocks_per_multiprocessor: u32,
    pub shared_bytes_per_multiprocessor: u32,
    pub memory_bytes: u64,
    pub memory_bus_bits: u32,
    pub l2_cache_bytes: u32,
}

/// By ascending capability.
#[rustfmt::skip]
const PRODUCTS: [Gpu; 19] = [
    // capability, name, multiprocessors; threads, blocks and KiB of shared memory on each; GiB, bus, KiB of L2
    product(50,  "GeForce GTX 750 Ti",  5,   [2048, 32, 64],  [2, 128, 2048]),
    product(52,  "Tesla M40",           24,  [2048, 32, 96],  [12, 384, 3072]),
    product(53,  "Jetson TX1",          2,   [2048, 32, 64],  [4, 64, 256]),
    product(60,  "Tesla P100",          56,  [2048, 32, 64],  [16, 4096, 4096]),
    product(61,  "GeForce GTX 1080 Ti", 28,  [2048, 32, 96],  [11, 352, 2816]),
    product(62,  "Jetson TX2",          2,   [2048, 32, 64],  [8, 128, 512]),
    product(70,  "Tesla V100",          80,  [2048, 32, 96],  [32, 4096, 6144]),
    product(72,  "Jetson AGX Xavier",   8,   [2048, 32, 96],  [32, 256, 512]),
    product(75,  "Tesla T4",            40,  [1024, 16, 64],  [16, 256, 4096]),
    product(80,  "A100",                108, [2048, 32, 164], [80, 5120, 40960]),
    product(86,  "GeForce RTX 3090",    82,  [1536, 16, 100], [24, 384, 6144]),
    product(87,  "Jetson AGX Orin",     16,  [1536, 16, 164], [64, 256, 4096]),
    product(89,  "GeForce RTX 4090",    128, [1536, 24, 100], [24, 384, 73728]),
    product(90,  "H100",                132, [2048, 32, 228], [80, 5120, 51200]),
    product(100, "B200",                148, [2048, 32, 228], [180, 7680, 129024]),
    product(101, "Jetson AGX Thor",     20,  [1536, 24, 228], [128, 256, 32768]),
    product(103, "B300",                148, [2048, 32, 228], [268, 7680, 129024]),
    product(110, "Jetson AGX Thor",     20,  [1536, 24, 228], [128, 256, 32768]),
    product(120, "GeForce RTX 5090",    170, [1536, 24, 100], [32, 512, 98304]),
];

const fn product(capability: u32, name: &'static str, multiprocessors: u32, each: [u32; 3], memory: [u32; 3]) -> Gpu {
    Gpu {
        capability,
        name,
        multiprocessors,
        threads_per_multiprocessor: each[0],
        blocks_per_multiprocessor: each[1],
        shared_bytes_per_multiprocessor: each[2] * KIB,
        memory_bytes: (memory[0] as u64) << 30,
        memory_bus_bits: memory[1],
        l2_cache_bytes: memory[2] * KIB,
    }
}

impl Gpu {
    pub const DEFAULT_CAPABILITY: u32 = 80;
    /// The newest capability whose PTX is preferred, where a program holds several.
    pub const NEWEST_MODELLED: u32 = 90;

    pub const WARP_SIZE: u32 = 32;
    pub const MAX_THREADS_PER_BLOCK: u32 = 1024;
    pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
    pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
    pub const REGISTERS_PER_MULTIPROCESSOR: u32 = 65536;
    /// The most static shared memory, and the most in all for a kernel that has not opted in to more.
    pub const DEFAULT_SHARED_BYTES: u32 = 48 * KIB;

    /// One that the table lacks is like the last before it. Code older than all runs on the oldest.
    pub fn of(capability: u32) -> Gpu {
        match PRODUCTS.iter().rfind(|gpu| gpu.capability <= capability) {
            Some(gpu) => Gpu { capability, ..*gpu },
            None => PRODUCTS[0],
        }
    }

    /// The one that every program saw when `w1` tokens were made. It is like no real GPU.
    pub(crate) fn of_w1_tokens(capability: u32) -> Gpu {
        product(capability.max(90), "H100", 4, [2048, 32, 228], [4, 128, 4096])
    }

    /// What the driver keeps for itself of each block's shared memory.
    pub fn reserved_shared_bytes(&self) -> u32 {
        if self.capability >= 80 { KIB } else { 0 }
    }

    /// Static and dynamic together, for a kernel that has opted in to the most.
    pub fn max_shared_bytes(&self) -> u32 {
        match self.capability {
            ..70 => Gpu::DEFAULT_SHARED_BYTES,
            _ => self.shared_bytes_per_multiprocessor - self.reserved_shared_bytes(),
        }
    }

    /// How many blocks one multiprocessor holds. Registers never limit that, since PTX has as many as it likes.
    pub fn occupancy(&self, threads: u32, shared_bytes: u32) -> u32 {
        if !(1..=Gpu::MAX_THREADS_PER_BLOCK).contains(&threads) || shared_bytes > self.max_shared_bytes() {
            return 0;
        }
        let shared = (shared_bytes + self.reserved_shared_bytes()).next_multiple_of(self.shared_granule());
        let by_shared = self.shared_bytes_per_multiprocessor.checked_div(shared).unwrap_or(u32::MAX);
        let by_threads = self.threads_per_multiprocessor / threads.next_multiple_of(Gpu::WARP_SIZE);
        by_shared.min(by_threads).min(self.blocks_per_multiprocessor)
    }

    /// How many blocks the whole GPU holds at once.
    pub fn resident_blocks(&self, threads: u32, shared_bytes: u32) -> u32 {
        self.occupancy(threads, shared_bytes) * self.multiprocessors
    }

    /// The most shared memory that each of so many blocks can have on one multiprocessor.
    pub fn shared_bytes_for_each_of(&self, blocks: u32) -> u32 {
        let granule = self.shared_granule();
        let share = self.shared_bytes_per_multiprocessor / blocks.max(1) / granule * granule;
        share.saturating_sub(self.reserved_shared_bytes()).min(self.max_shared_bytes())
    }

    /// Shared memory is handed out in multiples of this.
    fn shared_granule(&self) -> u32 {
        if self.capability >= 80 { 128 } else { 256 }
    }
}

impl Default for Gpu {
    fn default() -> Gpu {
        Gpu::of(Gpu::DEFAULT_CAPABILITY)
    }
}

impl Display for Gpu {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "sm_{}", self.capability)
    }
}

/// Reads `sm_86`, and nvcc's other spellings of it: `compute_86`, and `sm_90a` for `sm_90`.
impl FromStr for Gpu {
    type Err = String;

    fn from_str(text: &str) -> Result<Gpu, String> {
        let number = text.strip_prefix("sm_").or(text.strip_prefix("compute_"));
        let capability = number.and_then(|number| number.strip_suffix(['a', 'f']).unwrap_or(number).parse().ok());
        let exists = |capability: &u32| {
            (100..1000).contains(capability) || PRODUCTS.iter().any(|gpu| gpu.capability == *capability)
        };
        capability.filter(exists).map(Gpu::of).ok_or_else(|| {
            let known = PRODUCTS.iter().filter(|gpu| gpu.capability <= Gpu::NEWEST_MODELLED);
            format!("expected one of {}, or a later one", known.map(Gpu::to_string).collect::<Vec<_>>().join(", "))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_nvcc_spells_them() {
        let capability = |text: &str| text.parse::<Gpu>().ok().map(|gpu| gpu.capability);
        assert_eq!(["sm_50", "compute_86", "sm_90a", "sm_121"].map(capability), [50, 86, 90, 121].map(Some));
        assert_eq!(["", "80", "sm_", "sm_35", "sm_81", "sm_99999999999"].map(capability), [None; 6]);
    }

    /// The figures are those of the programming guide's table of technical specifications.
    #[test]
    fn a_block_may_opt_in_to_what_its_generation_allows() {
        let most = |capability| Gpu::of(capability).max_shared_bytes() / KIB;
        assert_eq!([52, 61, 70, 75, 80, 86, 89, 90, 121].map(most), [48, 48, 96, 64, 163, 99, 99, 227, 99]);
    }
}
