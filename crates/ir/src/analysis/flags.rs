//! Which strong reads read a flag: one address polled until another thread changes it, or a fence's partner.
//!
//! A run cannot tell, since a poll may succeed at the first try.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::slices::Definitions;
use crate::{AtomicOperation, Kernel, Op, Order, Pc, Reg, Space, Strength};

/// How many instructions a search looks at. Polling loops and fences' partners are short.
const HORIZON: usize = 512;

pub(super) fn mark(kernel: &mut Kernel) {
    let reads: Vec<Pc> = (0..kernel.code.len() as u32).map(Pc).filter(|&pc| is_strong_read(&kernel[pc].op)).collect();
    let polls: Vec<Pc> = reads.iter().copied().filter(|&pc| is_polled(kernel, pc)).collect();
    // Compilers copy a loop's first test in front of it.
    let definitions = Definitions::of(kernel);
    let is_first_test = |read: Pc, poll: Pc| {
        let are_alike = match (&kernel[read].op, &kernel[poll].op) {
            (Op::Load(a), Op::Load(b)) => (a.order, a.bytes()) == (b.order, b.bytes()),
            (Op::Atomic(a), Op::Atomic(b)) => (a.order, a.operation) == (b.order, b.operation),
            _ => false,
        };
        let addresses = kernel[read].op.address().zip(kernel[poll].op.address());
        let leads_there = || {
            shortest_path(kernel, read, |pc| pc == poll, Op::is_visible_to_others)
                .is_some_and(|path| decides_a_branch(kernel, read, &path))
        };
        read == poll || are_alike && (addresses.is_some_and(|(a, b)| definitions.are_same(a, b)) || leads_there())
    };
    let flags: Vec<Pc> = reads
        .into_iter()
        .filter(|&read| polls.iter().any(|&poll| is_first_test(read, poll)) || precedes_fence(kernel, read))
        .collect();
    for pc in flags {
        if let Some(order) = order_mut(&mut kernel.code[pc.index()].op) {
            order.reads_flag = true;
        }
    }
}

impl Kernel {
    /// Whether a thread can tell another block that it is past an instruction. `calls` are that and the calls around it.
    pub fn may_signal_after(&self, calls: &[Pc]) -> bool {
        let mut open: Vec<Pc> = calls.iter().flat_map(|&pc| self[pc].successors(pc)).collect();
        let mut seen = FxHashSet::default();
        while let Some(pc) = open.pop() {
            if !seen.insert(pc) {
                continue;
            } else if may_signal(&self[pc].op) {
                return true;
            } else if let Op::Call(function) = self[pc].op {
                open.push(self.functions[function].code.start);
            }
            open.extend(self[pc].successors(pc));
        }
        false
    }
}

/// A minimum or a maximum may leave no trace. Behind a counted barrier, a thread on another path may signal.
fn may_signal(op: &Op) -> bool {
    match op {
        Op::Store(store) => store.order.is_strong(),
        Op::Atomic(atomic) => !matches!(atomic.operation, AtomicOperation::Min | AtomicOperation::Max),
        _ => matches!(op, Op::CallIndirect(_)) || op.is_counted_barrier(),
    }
}

fn order_mut(op: &mut Op) -> Option<&mut Order> {
    match op {
        Op::Load(load) => Some(&mut load.order),
        Op::Atomic(atomic) => Some(&mut atomic.order),
        _ => None,
    }
}

fn is_strong_read(op: &Op) -> bool {
    match op {
        Op::Load(load) => load.order.is_strong(),
        Op::Atomic(atomic) => atomic.result.is_some(),
        _ => false,
    }
}

/// A loop that stores nothing reads one address here, and branches on what it finds.
fn is_polled(kernel: &Kernel, read: Pc) -> bool {
    let stores = |op: &Op| matches!(op, Op::Store(_)) && op.is_visible_to_others();
    let Some(cycle) = shortest_path(kernel, read, |pc| pc == read, stores) else { return false };
    // A volatile store earlier in the loop's body means that lanes hand each other work, not that they wait.
    let start = cycle.iter().min().map_or(read.0, |pc| pc.0);
    let hands_over = |pc| matches!(&kernel[Pc(pc)].op, Op::Store(store) if store.order.strength == Strength::Volatile);
    decides_a_branch(kernel, read, &cycle)
        && keeps_its_address(kernel, read, &cycle)
        && !(start..read.0).any(hands_over)
}

/// The next thing it does to memory is a fence, at once or after testing the value.
fn precedes_fence(kernel: &Kernel, read: Pc) -> bool {
    let path = shortest_path(kernel, read, |pc| matches!(kernel[pc].op, Op::Fence(_)), Op::is_visible_to_others);
    path.is_some_and(|path| path.len() == 1 || decides_a_branch(kernel, read, &path))
}

/// The instructions after `from`, up to and with the nearest goal, on a way that passes no obstacle.
fn shortest_path(
    kernel: &Kernel,
    from: Pc,
    is_goal: impl Fn(Pc) -> bool,
    is_obstacle: impl Fn(&Op) -> bool,
) -> Option<Vec<Pc>> {
    let mut came_from = FxHashMap::default();
    let mut queue = VecDeque::from([from]);
    while let Some(pc) = queue.pop_front().filter(|_| came_from.len() < HORIZON) {
        for next in kernel[pc].successors(pc) {
            if is_goal(next) {
                let back = std::iter::successors(Some(pc), |pc| came_from.get(pc).copied());
                let mut path: Vec<Pc> = [next].into_iter().chain(back.take_while(|pc| *pc != from)).collect();
                path.reverse();
                return Some(path);
            }
            if next != from && !is_obstacle(&kernel[next].op) && !came_from.contains_key(&next) {
                came_from.insert(next, pc);
                queue.push_back(next);
            }
        }
    }
    None
}

fn decides_a_branch(kernel: &Kernel, read: Pc, path: &[Pc]) -> bool {
    let mut derived: FxHashSet<Reg> = kernel[read].op.outputs().into_iter().collect();
    // Unoptimised code passes a value to a vote through a call's arguments.
    let mut on_stack = false;
    path.iter().any(|&pc| {
        let op = &kernel[pc].op;
        let is_local = op.address().is_some_and(|address| address.space == Space::Local);
        if op.inputs().iter().any(|reg| derived.contains(reg)) || is_local && on_stack {
            on_stack |= is_local;
            derived.extend(op.outputs());
        }
        matches!(op, Op::Branch(_) | Op::Pop { .. } | Op::Exit)
            && kernel[pc].guard.is_some_and(|guard| derived.contains(&guard.predicate))
    })
}

/// Whether the address owes nothing to an earlier turn of `cycle`, which ends with the read.
fn keeps_its_address(kernel: &Kernel, read: Pc, cycle: &[Pc]) -> bool {
    let mut needed: FxHashSet<Reg> =
        kernel[read].op.address().into_iter().flat_map(|address| address.base.regs()).collect();
    // Twice round: what the first turn leaves open, the turn before it must not compute from anything.
    for turn in 0..2 {
        for &pc in cycle.iter().rev().skip(1 - turn) {
            let op = &kernel[pc].op;
            if op.outputs().iter().filter(|reg| needed.remove(reg)).count() > 0 {
                if turn == 1 || op.is_visible_to_others() {
                    return false;
                }
                needed.extend(op.inputs().into_iter().filter(|reg| *reg != kernel.stack_pointer));
            }
        }
    }
    true
}
