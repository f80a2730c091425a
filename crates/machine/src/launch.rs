//! The shape and the arguments of a launch.

use ir::{Kernel, Op};

use crate::WARP_SIZE;

/// The shape and the arguments of one launch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// How many blocks make a cluster, if the launch has any. It divides the grid.
    pub cluster: Option<[u32; 3]>,
    /// It may start before the kernel before it has ended. Only observers can tell.
    pub starts_early: bool,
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

    #[inline]
    pub fn cluster_shape(&self) -> [u32; 3] {
        self.cluster.unwrap_or([1; 3])
    }

    #[inline]
    pub fn blocks_per_cluster(&self) -> u32 {
        self.cluster_shape().iter().product()
    }

    /// Whether it does something that only the plain step can, on one thread.
    pub fn needs_plain_step(&self, kernel: &Kernel) -> bool {
        let is_special = |op: &Op| match op {
            Op::Atomic(atomic) if atomic.upper.is_some() => true,
            op => op.is_bulk_work(),
        };
        self.blocks_per_cluster() > 1
            || self.starts_early
            || kernel.cluster.reaches_peers
            || kernel.code.iter().any(|instruction| is_special(&instruction.op))
    }

    /// The linear index of the block that starts as the so-manieth: cluster by cluster, and in each by rank.
    #[inline]
    pub(crate) fn block_in_turn(&self, turn: u32) -> u32 {
        let Some(shape) = self.cluster else { return turn };
        let cluster =
            coordinates(turn / self.blocks_per_cluster(), [0, 1, 2].map(|axis| self.grid[axis] / shape[axis]));
        let within = coordinates(turn % self.blocks_per_cluster(), shape);
        (0..3).rfold(0, |linear, axis| linear * self.grid[axis] + cluster[axis] * shape[axis] + within[axis])
    }

    /// The linear index of the first block of the cluster that this block is in.
    pub fn cluster_of(&self, block: u32) -> u32 {
        let Some(shape) = self.cluster else { return block };
        let index = self.block_index(block);
        (0..3).rfold(0, |linear, axis| linear * self.grid[axis] + index[axis] / shape[axis] * shape[axis])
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
