//! Follows a warp through the code for as long as its place in the block alone says what it does.

use ir::{Instruction, Kernel, Op, Order, Pc, Space};

use crate::simd::Portable;
use crate::step::common::Scale;
use crate::step::decode::computation;
use crate::step::locate::Request;
use crate::step::{Invariants, WarpContext};
use crate::{Access, Group, Mask, Observer, Position};

/// So few computations cost less one by one.
const MIN_COMPUTATIONS: u32 = 3;

/// An instruction that has to be carried out.
pub(super) struct Item {
    pub pc: Pc,
    pub lanes: Mask,
    /// Unless this is so, it may write anything to the rest of its rows.
    pub keeps_other_lanes: bool,
    pub op: Op,
    pub access: Option<Access>,
    /// If it is a sum whose first input is an index.
    pub scale: Option<Scale>,
    /// Counts the points before it at which other paths join.
    pub joins: u32,
}

/// The instructions that a superblock stands for.
#[derive(Default)]
pub(super) struct Trace {
    pub items: Vec<Item>,
    /// Where it goes on after each branch.
    pub leaders: Vec<Pc>,
    pub end: Pc,
    pub steps: u32,
    /// Whether some lanes pass over code that others run.
    pub parts: bool,
    joins: u32,
}

/// For each instruction, whether a superblock worth having may start there.
pub(in crate::step) fn starts(kernel: &Kernel, invariants: &Invariants, is_joined: &[bool]) -> Vec<bool> {
    let fits: Vec<bool> = (0..).map(Pc).zip(&kernel.code).map(|(pc, it)| is_foreseeable(it, pc, invariants)).collect();
    let mut starts = vec![false; fits.len()];
    let mut worth = 0;
    for (index, instruction) in kernel.code.iter().enumerate().rev().filter(|_| !kernel.is_machine_code()) {
        worth = match &instruction.op {
            _ if !fits[index] => 0,
            op @ Op::Compute(_) => worth + u32::from(!invariants.computes(op)),
            _ => MIN_COMPUTATIONS,
        };
        starts[index] = worth >= MIN_COMPUTATIONS && (index == 0 || is_joined[index] || !fits[index - 1]);
    }
    starts
}

fn is_foreseeable(instruction: &Instruction, pc: Pc, invariants: &Invariants) -> bool {
    instruction.guard.is_none_or(|guard| invariants.holds(guard.predicate))
        && match &instruction.op {
            Op::Compute(compute) => computation(compute).is_some(),
            Op::Load(transfer) | Op::Store(transfer) => {
                let address = transfer.address;
                address.space == Space::Shared && invariants.holds(address.base.reg) && transfer.order == Order::PLAIN
            }
            Op::Branch(target) => *target > pc,
            _ => false,
        }
}

impl<O: Observer> WarpContext<'_, '_, O> {
    pub(super) fn trace_from(&mut self, start: Pc) -> Trace {
        let mut trace = Trace::default();
        trace.end = self.follow(&mut trace, start, self.warp.threads, None);
        trace
    }

    /// Returns where it had to stop, which is at the latest where `lanes` are to `rejoin` the others.
    fn follow(&mut self, trace: &mut Trace, mut pc: Pc, lanes: Mask, rejoin: Option<Pc>) -> Pc {
        let kernel = self.kernel();
        let executable = self.grid.executable;
        while Some(pc) != rejoin && is_foreseeable(&kernel[pc], pc, &executable.invariants) {
            let op = &kernel[pc].op;
            let passing = lanes & self.warp.registers.lanes_passing(kernel[pc].guard);
            trace.joins += u32::from(executable.is_joined[pc.index()]);
            let mut next = pc.next();
            let mut item = Item {
                pc,
                lanes: passing,
                keeps_other_lanes: true,
                op: op.clone(),
                access: None,
                scale: None,
                joins: trace.joins,
            };
            match op {
                Op::Branch(target) if rejoin.is_some_and(|rejoin| *target > rejoin) => break,
                Op::Branch(_) if passing == 0 => {}
                Op::Branch(target) if passing == lanes => next = *target,
                // Some lanes pass over code that the others run, and wait for them behind it.
                Op::Branch(target) if rejoin.is_none() && self.grid.model.rejoin(kernel, pc) == Some(*target) => {
                    let mut inner = Trace { leaders: vec![pc.next()], joins: trace.joins, ..Trace::default() };
                    if self.follow(&mut inner, pc.next(), lanes & !passing, Some(*target)) != *target {
                        break;
                    }
                    trace.parts = true;
                    trace.items.extend(inner.items);
                    trace.leaders.extend(inner.leaders);
                    (next, trace.steps, trace.joins) = (*target, trace.steps + inner.steps, inner.joins);
                }
                Op::Branch(_) => break,
                _ if passing == 0 || executable.invariants.computes(op) => {}
                Op::Load(transfer) | Op::Store(transfer) => {
                    let group = Group { lanes: passing, position: Position::default().at(pc) };
                    let mut request =
                        Request::new(&self.warp.registers, group, &transfer.address, transfer.bytes(), false);
                    item.access = self.next_access(Portable, &mut request).filter(|access| access.lanes == passing);
                    if item.access.is_none() {
                        break;
                    }
                    trace.items.push(item);
                }
                _ => trace.items.push(item),
            }
            trace.leaders.extend(matches!(op, Op::Branch(_)).then_some(next));
            (pc, trace.steps) = (next, trace.steps + 1);
        }
        pc
    }
}
