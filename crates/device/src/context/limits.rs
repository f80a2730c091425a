//! What a program can set for the whole device.

use ir::Op;

use super::{Call, Context};
use crate::{Code, Kernel, Result, require};

/// A thread's local memory, which holds its stack.
const MAX_STACK_BYTES: u64 = 512 << 10;

/// Choices that a program can make and read back, but that change nothing here.
#[derive(Default)]
pub struct Preferences {
    pub flags: u32,
    pub cache: u32,
}

/// A capacity that a program can change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    StackBytes,
    PrintBufferBytes,
    HeapBytes,
    SyncDepth,
    PendingLaunches,
    L2FetchGranularity,
    PersistingL2Bytes,
}

/// The value of each [`Limit`].
pub(super) struct Limits {
    values: [u64; 7],
    /// A kernel has used the buffer of that size.
    is_fixed: [bool; 7],
}

impl Limit {
    /// Both of CUDA's APIs number them alike.
    pub fn numbered(number: u32) -> Result<Limit> {
        use Limit::*;
        let all = [
            StackBytes,
            PrintBufferBytes,
            HeapBytes,
            SyncDepth,
            PendingLaunches,
            L2FetchGranularity,
            PersistingL2Bytes,
        ];
        Ok(*all.get(number as usize).ok_or(Code::UnsupportedLimit)?)
    }
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { values: [1024, 1 << 20, 8 << 20, 0, 2048, 64, 0], is_fixed: [false; 7] }
    }
}

impl Limits {
    pub fn note_first_launch(&mut self, kernel: &Kernel) {
        let kernel = &kernel.0.kernel;
        let prints = kernel.code.iter().any(|instruction| matches!(instruction.op, Op::Print { .. }));
        self.is_fixed[Limit::HeapBytes as usize] |= kernel.uses_heap();
        self.is_fixed[Limit::PrintBufferBytes as usize] |= prints;
    }
}

impl Context {
    pub fn limit(&self, limit: Limit) -> u64 {
        self.limits.values[limit as usize]
    }
}

impl Call<'_> {
    pub fn set_limit(&mut self, limit: Limit, value: u64) -> Result {
        require(!self.limits.is_fixed[limit as usize], Code::InvalidValue)?;
        require(limit != Limit::StackBytes || value <= MAX_STACK_BYTES, Code::InvalidValue)?;
        // Running kernels have their stacks.
        if limit == Limit::StackBytes {
            self.wait_for_device();
        }
        self.limits.values[limit as usize] = value;
        Ok(())
    }
}
