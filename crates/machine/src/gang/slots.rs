//! Gives each register a slot, by linear scan over live ranges (Poletto and Sarkar, 1999).
//!
//! PTX seldom reuses a register, and a gang's are too large to keep them all in the cache.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ir::{Kernel, Op, Operation, Pc, Reg};
use smallvec::SmallVec;

use crate::Executable;

/// The first slots hold operands while an instruction runs.
pub(super) const TEMPORARIES: u32 = 10;
/// A kernel whose live ranges have more instructions than this in all is left to the plain step.
const MAX_WORK: usize = 30_000_000;

/// Where a gang keeps one word of each lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Slot(pub u32);

/// A set of slots, which may seem to hold more than was put in. It is copied at every branch, and so keeps to one cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct SlotSet([u64; 8]);

/// The slots of one kernel.
pub(super) struct Slots {
    pub by_register: Vec<Slot>,
    /// How many can be written. The initial values follow these, in their order, and then `zero`.
    pub variables: u32,
    pub zero: Slot,
    /// What lanes that wait at an instruction will read, for those at which they can wait.
    needed: Vec<SlotSet>,
    index_of_needed: Vec<u32>,
    pub live_at_start: Vec<Reg>,
}

impl Slot {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl SlotSet {
    pub const ALL: SlotSet = SlotSet([u64::MAX; 8]);
    pub const EMPTY: SlotSet = SlotSet([0; 8]);

    fn insert(&mut self, slot: Slot) {
        self.0[slot.index() / 64 % 8] |= 1 << (slot.0 % 64);
    }

    #[inline(always)]
    pub fn contains(&self, slot: Slot) -> bool {
        self.0[slot.index() / 64 % 8] >> (slot.0 % 64) & 1 != 0
    }

    #[inline(always)]
    pub fn union(&self, other: &SlotSet) -> SlotSet {
        SlotSet(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

impl Slots {
    pub fn of(executable: &Executable) -> Option<Slots> {
        let kernel = &executable.kernel;
        let fixed = fixed_registers(executable);
        let liveness = Liveness::of(kernel, &fixed)?;
        let mut by_register = vec![Slot::default(); kernel.register_count as usize];
        let mut ranges: Vec<(Reg, (Pc, Pc))> =
            (0..).map(Reg).zip(liveness.ranges).filter_map(|(reg, range)| Some((reg, range?))).collect();
        ranges.sort_by_key(|(_, (first, _))| *first);

        let mut variables = TEMPORARIES;
        let mut taken = BinaryHeap::new();
        let mut free = Vec::new();
        for (reg, (first, last)) in ranges {
            while let Some(&Reverse((_, slot))) = taken.peek().filter(|Reverse((end, _))| *end < first) {
                taken.pop();
                free.push(slot);
            }
            let slot = free.pop().unwrap_or_else(|| {
                variables += 1;
                variables - 1
            });
            taken.push(Reverse((last, slot)));
            by_register[reg.index()] = Slot(slot);
        }
        for (slot, initial) in by_register.iter_mut().zip(fixed) {
            *slot = initial.map_or(*slot, |index| Slot(variables + index));
        }

        // The first set is that of every other instruction.
        let mut needed = vec![SlotSet::EMPTY];
        let mut index_of_needed = vec![0; kernel.code.len() + 1];
        for &(pc, reg) in &liveness.waiting {
            if index_of_needed[pc.index()] == 0 {
                index_of_needed[pc.index()] = needed.len() as u32;
                needed.push(SlotSet::EMPTY);
            }
            needed[index_of_needed[pc.index()] as usize].insert(by_register[reg.index()]);
        }
        let live_at_start = liveness.waiting.iter().filter(|(pc, _)| pc.0 == 0).map(|(_, reg)| *reg).collect();
        let zero = Slot(variables + kernel.initial_values.len() as u32);
        Some(Slots { by_register, variables, zero, needed, index_of_needed, live_at_start })
    }

    #[inline(always)]
    pub fn of_register(&self, reg: Reg) -> Slot {
        self.by_register[reg.index()]
    }

    #[inline(always)]
    pub fn needed_at(&self, pc: Pc) -> &SlotSet {
        &self.needed[self.index_of_needed[pc.index()] as usize]
    }
}

/// For each register that only ever holds an initial value, the index of that. Its copies are among them, and so need
/// no instruction to run.
fn fixed_registers(Executable { kernel, invariants, .. }: &Executable) -> Vec<Option<u32>> {
    let mut fixed = vec![None; kernel.register_count as usize];
    for (index, (reg, _)) in (0..).zip(&kernel.initial_values) {
        fixed[reg.index()] = Some(index);
    }
    for pc in &invariants.order {
        if let Op::Compute(compute) = &kernel[*pc].op
            && let (Operation::Move, [from], [to]) = (compute.operation, &compute.inputs[..], &compute.outputs[..])
            && from.wide == to.wide
            && from.regs().all(|reg| fixed[reg.index()].is_some())
        {
            to.regs().zip(from.regs()).for_each(|(to, from)| fixed[to.index()] = fixed[from.index()]);
        }
    }
    fixed
}

/// Liveness in all functions at once: a call leads into its function, and a return to every caller.
struct Liveness {
    /// By register, the first and the last instruction at which it holds anything.
    ranges: Vec<Option<(Pc, Pc)>>,
    /// The registers that are live at the start, and where lanes can wait for others.
    waiting: Vec<(Pc, Reg)>,
}

impl Liveness {
    fn of(kernel: &Kernel, fixed: &[Option<u32>]) -> Option<Liveness> {
        let predecessors = predecessors(kernel);
        let can_wait = places_to_wait(kernel);
        let mut readers = vec![SmallVec::<[Pc; 2]>::new(); kernel.register_count as usize];
        let mut ranges: Vec<Option<(Pc, Pc)>> = vec![None; readers.len()];
        let mut cover = |reg: Reg, pc: Pc| {
            let (first, last) = ranges[reg.index()].get_or_insert((pc, pc));
            (*first, *last) = (pc.min(*first), pc.max(*last));
        };
        let mut overwritten = Vec::new();
        for (pc, instruction) in (0..).map(Pc).zip(&kernel.code) {
            let uses_stack = matches!(instruction.op, Op::Call(_))
                || instruction.op.address().is_some_and(|it| matches!(it.space, ir::Space::Local | ir::Space::Generic));
            let stack_pointer = uses_stack.then_some(kernel.stack_pointer);
            instruction.reads().chain(stack_pointer).for_each(|reg| readers[reg.index()].push(pc));
            let outputs = instruction.op.outputs();
            outputs.iter().filter(|reg| fixed[reg.index()].is_none()).for_each(|reg| cover(*reg, pc));
            overwritten.push(if instruction.guard.is_none() { outputs } else { SmallVec::new() });
        }
        readers.iter_mut().zip(fixed).filter(|(_, fixed)| fixed.is_some()).for_each(|(readers, _)| readers.clear());

        let mut waiting = Vec::new();
        let mut last_seen = vec![None; kernel.code.len()];
        let mut work = 0;
        for (reg, mut open) in (0..).map(Reg).zip(readers) {
            while let Some(pc) = open.pop() {
                if last_seen[pc.index()].replace(reg) == Some(reg) {
                    continue;
                }
                work += 1;
                cover(reg, pc);
                if let Some(until) = can_wait[pc.index()] {
                    waiting.push((pc, reg));
                    cover(reg, until);
                }
                open.extend(
                    predecessors[pc.index()].iter().copied().filter(|it| !overwritten[it.index()].contains(&reg)),
                );
            }
            if work > MAX_WORK {
                return None;
            }
        }
        Some(Liveness { ranges, waiting })
    }
}

fn predecessors(kernel: &Kernel) -> Vec<SmallVec<[Pc; 2]>> {
    let instructions = || (0..).map(Pc).zip(&kernel.code);
    let mut returns = vec![Vec::new(); kernel.functions.len()];
    for (pc, _) in instructions().filter(|(_, instruction)| instruction.op == Op::Return) {
        returns[kernel.functions.partition_point(|function| function.code.end <= pc)].push(pc);
    }
    let mut predecessors = vec![SmallVec::new(); kernel.code.len() + 1];
    for (pc, instruction) in instructions() {
        if let Op::Call(function) = instruction.op {
            predecessors[kernel.functions[function].code.start.index()].push(pc);
            predecessors[pc.next().index()].extend_from_slice(&returns[function]);
        } else {
            instruction.successors(pc).iter().for_each(|next| predecessors[next.index()].push(pc));
        }
    }
    predecessors
}

/// For each instruction at which lanes can wait, how far the others go meanwhile. What the waiting lanes need keeps its
/// slot so far, since a value that had to share it would lose its shape.
fn places_to_wait(kernel: &Kernel) -> Vec<Option<Pc>> {
    let mut places = vec![None; kernel.code.len() + 1];
    let mut add = |pc: Pc, until: Pc| places[pc.index()] = places[pc.index()].max(Some(until.max(pc)));
    add(Pc(0), Pc(0));
    for (pc, instruction) in (0..).map(Pc).zip(&kernel.code) {
        match instruction.op {
            Op::Branch(target) if instruction.guard.is_some() => {
                let rejoin = kernel.rejoin[pc.index()];
                add(target, target);
                add(pc.next(), rejoin.unwrap_or(pc));
                rejoin.into_iter().for_each(|rejoin| add(rejoin, rejoin));
            }
            Op::Call(_) => add(pc.next(), pc),
            _ => {}
        }
    }
    places
}
