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
pub use slices::OwnValue;
pub use uniformity::{Divergence, Uniformity};
pub use written::Pointer;

use crate::{Atomic, Instruction, Kernel, Op};

/// The part that needs neither rejoin points nor 64-bit pointers, and so holds for machine code too.
pub(crate) fn annotate_accesses(kernel: &mut Kernel) {
    mark_unread_results(kernel);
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
/// It also loads a whole vector for the sake of some of its parts.
fn mark_unread_results(kernel: &mut Kernel) {
    let mut is_read = vec![false; kernel.register_count as usize];
    for reg in kernel.code.iter().flat_map(Instruction::reads) {
        is_read[reg.index()] = true;
    }
    for instruction in &mut kernel.code {
        match &mut instruction.op {
            Op::Atomic(atomic @ Atomic { upper: None, .. }) => {
                atomic.result = atomic.result.filter(|result| result.regs().any(|reg| is_read[reg.index()]));
            }
            Op::Load(load) if !load.order.asynchronous => {
                let unread = (0..u8::BITS).zip(&load.registers).filter(|(_, reg)| !is_read[reg.index()]);
                load.order.unread_parts = unread.fold(0, |all, (part, _)| all | 1 << part);
            }
            _ => {}
        }
    }
}
