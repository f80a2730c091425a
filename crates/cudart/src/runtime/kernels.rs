//! Kernels: their limits, how many blocks of one fit the device, and which launches it can run.

use device::{Kernel, MAX_BLOCK, MAX_GRID, MAX_SHARED_BYTES, MAX_THREADS_PER_BLOCK};

use super::StreamName;
use crate::properties::{
    BLOCKS_PER_MULTIPROCESSOR, MULTIPROCESSORS, SHARED_PER_BLOCK, SHARED_PER_MULTIPROCESSOR, SHARED_RESERVED_PER_BLOCK,
    THREADS_PER_MULTIPROCESSOR, WARP_SIZE,
};
use crate::status::{Result, Status, require};
use crate::version::Version;

/// Shared memory is handed out in multiples of this.
const SHARED_GRANULE: u64 = 128;

/// What stands between `<<<` and `>>>`, laid out as the start of `cudaLaunchConfig_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Configuration {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u64,
    pub stream: StreamName,
}

/// A kernel, with what `cudaFuncSetAttribute` has said about it.
pub struct Function {
    pub kernel: Kernel,
    pub max_dynamic_shared_bytes: u32,
    pub shared_carveout: i32,
}

impl Function {
    pub(super) fn new(kernel: Kernel) -> Function {
        let max_dynamic_shared_bytes = SHARED_PER_BLOCK.saturating_sub(kernel.attributes().shared_bytes);
        Function { kernel, max_dynamic_shared_bytes, shared_carveout: -1 }
    }

    pub fn max_threads(&self) -> u32 {
        self.kernel.attributes().max_threads
    }

    fn static_shared_bytes(&self) -> u64 {
        self.kernel.attributes().shared_bytes.into()
    }

    pub fn allow_dynamic_shared(&mut self, bytes: u32) -> Result {
        let total = u64::from(bytes) + self.static_shared_bytes();
        require(total <= MAX_SHARED_BYTES.into(), Status::INVALID_VALUE)?;
        self.max_dynamic_shared_bytes = bytes;
        Ok(())
    }

    /// How many blocks one multiprocessor holds. Registers never limit that, since PTX has as many as it likes.
    pub fn occupancy(&self, threads: u32, dynamic_shared_bytes: u64) -> u32 {
        if threads == 0
            || threads > MAX_THREADS_PER_BLOCK
            || dynamic_shared_bytes > self.max_dynamic_shared_bytes.into()
        {
            return 0;
        }
        let shared = dynamic_shared_bytes + self.static_shared_bytes() + u64::from(SHARED_RESERVED_PER_BLOCK);
        let by_shared = SHARED_PER_MULTIPROCESSOR / shared.next_multiple_of(SHARED_GRANULE) as u32;
        let by_threads = THREADS_PER_MULTIPROCESSOR / threads.next_multiple_of(WARP_SIZE);
        by_shared.min(by_threads).min(BLOCKS_PER_MULTIPROCESSOR)
    }

    /// The most dynamic shared memory that still lets `blocks` share a multiprocessor.
    pub fn available_shared_bytes(&self, blocks: u32, threads: u32) -> Result<u64> {
        require((1..=self.occupancy(threads, 0)).contains(&blocks), Status::INVALID_VALUE)?;
        let share = u64::from(SHARED_PER_MULTIPROCESSOR / blocks) / SHARED_GRANULE * SHARED_GRANULE;
        let spare = share - u64::from(SHARED_RESERVED_PER_BLOCK) - self.static_shared_bytes();
        Ok(spare.min(self.max_dynamic_shared_bytes.into()))
    }

    /// Why the device cannot run this launch, if it cannot.
    pub(super) fn objection(&self, configuration: &Configuration, cooperative: bool) -> Option<(Status, String)> {
        let Configuration { grid, block, shared_bytes, .. } = *configuration;
        for (what, shape, limits) in [("grid", grid, MAX_GRID), ("block", block, MAX_BLOCK)] {
            for ((axis, size), limit) in ['x', 'y', 'z'].into_iter().zip(shape).zip(limits) {
                if !(1..=limit).contains(&size) {
                    return Some((bad_shape(), format!("its {what} has size {size} in {axis}, outside 1 to {limit}")));
                }
            }
        }
        let threads = block.iter().product();
        if threads > self.max_threads() {
            let status = if threads > MAX_THREADS_PER_BLOCK { bad_shape() } else { Status::INVALID_VALUE };
            return Some((status, format!("a block has {threads} threads, and may have {}", self.max_threads())));
        }
        let allowed = self.max_dynamic_shared_bytes;
        if shared_bytes > allowed.into() {
            let reason = format!("it asks for {shared_bytes} bytes of dynamic shared memory, and may have {allowed}");
            return Some((Status::INVALID_VALUE, reason));
        }
        let blocks: u64 = grid.into_iter().map(u64::from).product();
        let resident = self.occupancy(threads, shared_bytes) * MULTIPROCESSORS;
        (cooperative && blocks > resident.into()).then(|| {
            let reason = format!("it is cooperative with {blocks} blocks, and the simulated device holds {resident}");
            (Status::COOPERATIVE_LAUNCH_TOO_LARGE, reason)
        })
    }
}

pub(super) fn bad_shape() -> Status {
    match Version::of_program() {
        Version::Cuda12 => Status::INVALID_CONFIGURATION,
        Version::Cuda13 => Status::INVALID_VALUE,
    }
}
