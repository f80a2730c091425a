//! Gates: kernels that do nothing but hold up their stream until the host sets a flag. Benchmarks use them.

use ir::Op;

use crate::{Device, Kernel, Launch};

impl Device {
    /// Whether the kernel writes no global memory, polls a flag, and is given memory that the host can write.
    pub fn is_gate(&self, kernel: &Kernel, launch: &Launch) -> bool {
        let code = &kernel.0.kernel;
        let mut pointers = launch.arguments.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes));
        code.written_through.as_ref().is_some_and(Vec::is_empty)
            && pointers.any(|pointer| self.allocation(pointer).is_some_and(|allocation| allocation.host_visible))
            && code.code.iter().any(|instruction| matches!(&instruction.op, Op::Load(load) if load.order.reads_flag))
    }
}
