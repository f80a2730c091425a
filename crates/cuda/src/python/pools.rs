//! The adapters replace each client's pool by exact allocations. But `cudaFree` waits for the device, where a pool does
//! not, and that would hide races between streams.

use std::ops::Range;
use std::sync::OnceLock;

use device::Result;

use crate::process::context_even_if_failed;

/// The caller is among so many frames, the rest of which are ours.
const NEAREST_FRAMES: usize = 16;

/// The addresses of the library whose `cudaFree` stands for a pool's.
static POOL: OnceLock<Range<usize>> = OnceLock::new();

export! {
    fn warpcheckRelease(address: u64) {
        release(address)
    }

    fn warpcheckReleaseFor(start: usize, end: usize) {
        _ = POOL.set(start..end);
        Ok(())
    }
}

/// A pool takes memory back even after the device has failed, and PyTorch aborts if it does not.
pub fn release(address: u64) -> Result {
    context_even_if_failed().release(address)
}

pub fn is_called_by_pool() -> bool {
    let Some(pool) = POOL.get() else { return false };
    let mut frames = 0;
    let mut is_found = false;
    backtrace::trace(|frame| {
        frames += 1;
        is_found = pool.contains(&frame.ip().addr());
        !is_found && frames < NEAREST_FRAMES
    });
    is_found
}
