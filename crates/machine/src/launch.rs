//! The shape and the arguments of a launch.

use crate::WARP_SIZE;

/// The shape and the arguments of one launch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The size of the dynamic shared array.
    pub shared_bytes: u32,
    /// The kernel's parameters, each at its offset.
    pub arguments: Vec<u8>,
    /// The address of the workspace for `grid.sync()`; 0 unless the launch is cooperative.
    pub grid_workspace: u64,
    pub limits: Limits,
    /// What `%gridid` reads.
    pub id: u32,
}

/// What the GPU has room for. Where a limit is `None`, only the machine's own holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Limits {
    /// How many blocks of this launch it holds at once. Blocks that wait for more than these wait for ever.
    pub resident_blocks: Option<u32>,
    pub multiprocessors: Option<u32>,
    /// For each thread's recursive calls. Other calls get what they need.
    pub stack_bytes: Option<u64>,
    /// For all that kernels `malloc`.
    pub heap_bytes: Option<u64>,
}

impl Launch {
    pub fn blocks(&self) -> u64 {
        self.grid.iter().fold(1, |all: u64, size| all.saturating_mul((*size).into()))
    }

    pub fn threads_per_block(&self) -> u32 {
        self.block.iter().fold(1, |all: u32, size| all.saturating_mul(*size))
    }

    pub fn warps_per_block(&self) -> u32 {
        self.threads_per_block().div_ceil(WARP_SIZE as u32)
    }

    pub fn block_index(&self, linear: u32) -> [u32; 3] {
        coordinates(linear, self.grid)
    }

    pub fn thread_index(&self, linear: u32) -> [u32; 3] {
        coordinates(linear, self.block)
    }
}

fn coordinates(linear: u32, [width, height, _]: [u32; 3]) -> [u32; 3] {
    [linear % width, linear / width % height, linear / width / height]
}
