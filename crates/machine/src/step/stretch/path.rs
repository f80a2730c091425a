//! Follows a warp through the code for as long as its place in the block alone says what it does.

use ir::{Instruction, Kernel, Op, Order, Pc, Space};

use crate::simd::Portable;
use crate::step::common::Scale;
use crate::step::decode::computation;
use crate::step::locate::Request;
use crate::step::{Core, Invariants};
use crate::{Access, Group, Mask, Observer, Position};

/// So few computations cost less one by one.
const LEAST_COMPUTATIONS: u32 = 3;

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

#[derive(Default)]
pub(super) struct Path {
    pub items: Vec<Item>,
    /// Where it goes on after each branch.
    pub leaders: Vec<Pc>,
    pub end: Pc,
    pub steps: u32,
    /// Whether some lanes pass over code that others run.
    pub parts: bool,
    joins: u32,
}

/// For each instruction, whether a stretch worth having may start there.
pub(in crate::step) fn starts(kernel: &Kernel, invariants: &Invariants, is_joined: &[bool]) -> Vec<bool> {
    let fits: Vec<bool> = (0..).map(Pc).zip(&kernel.code).map(|(pc, it)| is_foreseeable(it, pc, invariants)).collect();
    let (mut starts, mut worth) = (vec![false; fits.len()], 0);
    for (index, instruction) in kernel.code.iter().enumerate().rev().filter(|_| !kernel.is_machine_code()) {
        worth = match &instruction.op {
            _ if !fits[index] => 0,
            op @ Op::Compute(_) => worth + u32::from(!invariants.computes(op)),
            _ => LEAST_COMPUTATIONS,
        };
        starts[index] = worth >= LEAST_COMPUTATIONS && (index == 0 || is_joined[index] || !fits[index - 1]);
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

impl<O: Observer> Core<'_, '_, O> {
    pub(super) fn path_from(&mut self, start: Pc) -> Path {
        let mut path = Path::default();
        path.end = self.follow(&mut path, start, self.warp.threads, None);
        path
    }

    /// Returns where it had to stop, which is at the latest where `lanes` are to `rejoin` the others.
    fn follow(&mut self, path: &mut Path, mut pc: Pc, lanes: Mask, rejoin: Option<Pc>) -> Pc {
        let (kernel, executable) = (self.kernel(), self.grid.executable);
        while Some(pc) != rejoin && is_foreseeable(&kernel[pc], pc, &executable.invariants) {
            let (op, passing) = (&kernel[pc].op, lanes & self.warp.registers.lanes_passing(kernel[pc].guard));
            path.joins += u32::from(executable.is_joined[pc.index()]);
            let mut next = pc.next();
            let mut item = Item {
                pc,
                lanes: passing,
                keeps_other_lanes: true,
                op: op.clone(),
                access: None,
                scale: None,
                joins: path.joins,
            };
            match op {
                Op::Branch(target) if rejoin.is_some_and(|rejoin| *target > rejoin) => break,
                Op::Branch(_) if passing == 0 => {}
                Op::Branch(target) if passing == lanes => next = *target,
                // Some lanes pass over code that the others run, and wait for them behind it.
                Op::Branch(target) if rejoin.is_none() && self.grid.model.rejoin(kernel, pc) == Some(*target) => {
                    let mut inner = Path { leaders: vec![pc.next()], joins: path.joins, ..Path::default() };
                    if self.follow(&mut inner, pc.next(), lanes & !passing, Some(*target)) != *target {
                        break;
                    }
                    path.parts = true;
                    path.items.extend(inner.items);
                    path.leaders.extend(inner.leaders);
                    (next, path.steps, path.joins) = (*target, path.steps + inner.steps, inner.joins);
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
                    path.items.push(item);
                }
                _ => path.items.push(item),
            }
            path.leaders.extend(matches!(op, Op::Branch(_)).then_some(next));
            (pc, path.steps) = (next, path.steps + 1);
        }
        pc
    }
}
