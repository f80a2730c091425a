//! What a kernel's code says of its accesses, beyond each one's own instruction.
//!
//! A flag hands over only what comes before its write, and only to what comes after its read. Between launches that is
//! decided by the control flow: an access is on the wrong side if no path at all puts it on the right one.

use ir::{Kernel, Op, Pc, Scope, Space};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Strength;

/// The facts about one kernel.
pub(crate) struct Code {
    /// Whether it has a fence that takes up what a flag hands over.
    pub acquires: bool,
    /// To whom its widest fence hands earlier writes over.
    pub releases: Option<Strength>,
    pub optimistic_loads: FxHashSet<Pc>,
    pub constant_stores: FxHashMap<Pc, u64>,
    /// By instruction, and each within its function.
    may_follow_wait: Vec<bool>,
    may_precede_signal: Vec<bool>,
}

impl Code {
    pub fn of(kernel: &Kernel) -> Code {
        let fences = kernel.code.iter().filter_map(|instruction| match &instruction.op {
            Op::Fence(fence) if fence.scope >= Scope::Device => Some(fence),
            _ => None,
        });
        let predecessors = kernel.predecessors();
        Code {
            acquires: fences.clone().any(|fence| fence.acquire),
            releases: fences.filter(|fence| fence.release).map(|fence| Strength::reaching(fence.is_system)).max(),
            optimistic_loads: kernel.optimistic_loads(),
            constant_stores: kernel.constant_stores(),
            may_follow_wait: spread(kernel, may_wait, |pc| kernel[pc].successors(pc).to_vec()),
            may_precede_signal: spread(kernel, may_signal, |pc| predecessors[pc.index()].clone()),
        }
    }

    /// Whether no wait can have come before the access that `calls` lead to.
    pub fn is_before_every_wait(&self, calls: &[Pc]) -> bool {
        !calls.iter().any(|pc| self.may_follow_wait[pc.index()])
    }

    /// Whether no signal can come after it.
    pub fn is_after_every_signal(&self, calls: &[Pc]) -> bool {
        !calls.iter().any(|pc| self.may_precede_signal[pc.index()])
    }
}

/// A counted barrier may pass on what a thread on another path has waited for.
fn may_wait(op: &Op) -> bool {
    let reads = matches!(op, Op::Load(_)) || matches!(op, Op::Atomic(atomic) if atomic.result.is_some());
    let is_shared = op.address().is_some_and(|address| address.space == Space::Shared);
    let is_flag = |order: ir::Order| order.reads_flag || order.acquire || order.is_strong() && !is_shared;
    op.is_counted_barrier() || reads && op.order().is_some_and(is_flag)
}

/// After a system fence even a plain store is a flag.
fn may_signal(op: &Op) -> bool {
    match op {
        Op::Store(store) => store.order.is_strong(),
        Op::Atomic(_) => true,
        Op::Fence(fence) => fence.is_system,
        _ => op.is_counted_barrier(),
    }
}

/// Marks all that `neighbours` lead to from a source, or from a call that may come to one.
fn spread(kernel: &Kernel, is_source: fn(&Op) -> bool, neighbours: impl Fn(Pc) -> Vec<Pc>) -> Vec<bool> {
    let mut has_source = vec![false; kernel.functions.len()];
    let counts = |op: &Op, has_source: &[bool]| match op {
        Op::Call(function) => has_source[*function],
        Op::CallIndirect(_) => true,
        _ => is_source(op),
    };
    loop {
        let bodies = kernel.functions.iter().map(|it| &kernel.code[it.code.start.index()..it.code.end.index()]);
        let found: Vec<bool> = bodies.map(|body| body.iter().any(|it| counts(&it.op, &has_source))).collect();
        if found == std::mem::replace(&mut has_source, found.clone()) {
            break;
        }
    }
    let mut marked = vec![false; kernel.code.len()];
    let mut open: Vec<Pc> =
        (0..marked.len() as u32).map(Pc).filter(|&pc| counts(&kernel[pc].op, &has_source)).collect();
    while let Some(pc) = open.pop() {
        let mut is_new = |next: &Pc| marked.get_mut(next.index()).is_some_and(|mark| !std::mem::replace(mark, true));
        open.extend(neighbours(pc).into_iter().filter(&mut is_new));
    }
    marked
}
