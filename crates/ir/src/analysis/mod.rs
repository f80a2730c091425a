//! Facts about a kernel that hold for every launch.

mod flags;
mod guesses;
mod liveness;
mod loops;
mod rejoin;
mod select;
mod slices;
mod uniformity;
mod written;

pub use select::Select;
pub use uniformity::{Divergence, Uniformity};
pub use written::Pointer;

use crate::{Kernel, Op};

/// The part that needs neither rejoin points nor 64-bit pointers, and so holds for machine code too.
pub(crate) fn annotate_accesses(kernel: &mut Kernel) {
    drop_unread_atomic_results(kernel);
    flags::mark(kernel);
    guesses::mark(kernel);
    slices::mark(kernel);
}

pub(crate) fn annotate(kernel: &mut Kernel) {
    annotate_accesses(kernel);
    let points =
        |strict| kernel.functions.iter().flat_map(|function| rejoin::points(kernel, function, strict)).collect();
    (kernel.rejoin, kernel.strict_rejoin) = (points(false), points(true));
    kernel.written_through = written::pointers(kernel);
}

/// nvcc writes `atom` even where the result is dropped. Such an atomic tells its thread nothing.
fn drop_unread_atomic_results(kernel: &mut Kernel) {
    let mut is_read = vec![false; kernel.register_count as usize];
    for reg in kernel.code.iter().flat_map(|instruction| instruction.op.inputs()) {
        is_read[reg.index()] = true;
    }
    for instruction in &mut kernel.code {
        if let Op::Atomic(atomic) = &mut instruction.op {
            atomic.result = atomic.result.filter(|result| result.regs().any(|reg| is_read[reg.index()]));
        }
    }
}
