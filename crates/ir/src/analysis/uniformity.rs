//! Which values and branches are the same in all threads of a warp or a block, in every launch.
//!
//! This is divergence analysis as in Coutinho et al., "Divergence Analysis and Optimizations" (PACT 2011), on registers
//! in place of SSA values. All start out uniform, and lose that by two rules until nothing changes:
//!
//! - *Data dependence.* A result is at most as uniform as its inputs and its guard.
//! - *Sync dependence.* A register that is written between a branch and its rejoin point is at most as uniform as the
//!   branch, if it is live where threads from different sides, or from different turns of a loop, may come together.
//!
//! What is unknown varies: the stack, and so the arguments and results of calls, and all of machine code. No shape of
//! block is assumed, so `threadIdx.x < 32` varies too: it parts a warp in a block of 48 by 2. The one assumption is that
//! a plain load does not race, so that threads that load from one address get one value.

use rustc_hash::{FxHashMap, FxHashSet};

use super::liveness;
use crate::{Collective, CollectiveKind, InitialValue, Kernel, LoadStore, Op, Pc, Reg, ShuffleMode, Space, Special};

/// The largest group whose threads all agree on something, when they come to it in the same turn of every loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Uniformity {
    Varying,
    Warp,
    Block,
}

/// The uniformity of each register and each instruction of a kernel.
pub struct Divergence {
    values: Vec<Uniformity>,
    arrivals: Vec<Uniformity>,
}

impl Divergence {
    pub fn of(kernel: &Kernel) -> Divergence {
        if kernel.is_machine_code() {
            return Divergence {
                values: vec![Uniformity::Varying; kernel.register_count as usize],
                arrivals: vec![Uniformity::Varying; kernel.code.len()],
            };
        }
        let mut solver = Solver::new(kernel);
        while solver.sweep() {}
        while solver.follow_calls() {}
        solver.divergence
    }

    /// How uniform a register is wherever it is read, among the threads that come there.
    pub fn value(&self, reg: Reg) -> Uniformity {
        self.values[reg.index()]
    }

    /// The group whose threads come to `pc` all or none. Threads that do nothing more but exit do not count.
    pub fn arrival(&self, pc: Pc) -> Uniformity {
        self.arrivals[pc.index()]
    }

    fn all(&self, regs: impl IntoIterator<Item = Reg>) -> Uniformity {
        regs.into_iter().map(|reg| self.value(reg)).min().unwrap_or(Uniformity::Block)
    }
}

struct Solver<'a> {
    kernel: &'a Kernel,
    divergence: Divergence,
    predecessors: Vec<Vec<Pc>>,
    loops: Vec<FxHashSet<Pc>>,
    live: FxHashMap<Pc, Vec<Reg>>,
    /// For each branch, the uniformity that its sync dependences have been given.
    branches: Vec<Uniformity>,
    /// The most that a load from shared or global memory can be, and one through a generic address.
    loads: Uniformity,
    generic_loads: Uniformity,
}

/// Returns whether that changed anything.
fn lower(known: &mut Uniformity, bound: Uniformity) -> bool {
    let is_lower = bound < *known;
    *known = bound.min(*known);
    is_lower
}

impl Solver<'_> {
    fn new(kernel: &Kernel) -> Solver<'_> {
        let predecessors = kernel.predecessors();
        let loops = kernel.loops();
        let loads = uniformity_of_memory(kernel, &loops);
        Solver {
            kernel,
            divergence: Divergence { values: seeds(kernel), arrivals: vec![Uniformity::Block; kernel.code.len()] },
            live: liveness::at_blocks(kernel, &predecessors),
            predecessors,
            loops,
            branches: vec![Uniformity::Block; kernel.code.len()],
            loads,
            generic_loads: if points_to_stack(kernel) { Uniformity::Varying } else { loads },
        }
    }

    /// Applies both rules to every instruction, and returns whether anything changed.
    fn sweep(&mut self) -> bool {
        let mut has_changed = false;
        for (pc, instruction) in (0..).map(Pc).zip(&self.kernel.code) {
            let guard = self.divergence.all(instruction.guard.map(|guard| guard.predicate));
            let result = self.result(&instruction.op).min(guard);
            for reg in instruction.op.outputs() {
                has_changed |= lower(&mut self.divergence.values[reg.index()], result);
            }
            let decision = self.divergence.all(instruction.reads());
            if instruction.successors(pc).len() > 1 && lower(&mut self.branches[pc.index()], decision) {
                self.part_at(pc, decision);
                has_changed = true;
            }
        }
        has_changed
    }

    fn result(&self, op: &Op) -> Uniformity {
        let inputs = self.divergence.all(op.inputs());
        match op {
            Op::Compute(_) => inputs,
            Op::Load(load) => inputs.min(self.loaded(load)),
            Op::Collective(collective) if self.is_broadcast(collective) => {
                self.divergence.all(collective.members).min(Uniformity::Warp)
            }
            Op::Barrier(barrier) if barrier.count.is_none() => Uniformity::Block,
            _ => Uniformity::Varying,
        }
    }

    fn loaded(&self, load: &LoadStore) -> Uniformity {
        match load.address.space {
            _ if load.order.is_strong() => Uniformity::Varying,
            Space::Param => Uniformity::Block,
            Space::Global | Space::Shared => self.loads,
            Space::Generic => self.generic_loads,
            Space::Local => Uniformity::Varying,
        }
    }

    /// Whether all the lanes of its mask get one result.
    fn is_broadcast(&self, collective: &Collective) -> bool {
        match (collective.kind, collective.route) {
            (CollectiveKind::Vote(_) | CollectiveKind::Reduce(..) | CollectiveKind::MatchAll(_), _) => true,
            (CollectiveKind::Shuffle(ShuffleMode::Index), Some((lane, clamp))) => {
                self.divergence.value(lane) >= Uniformity::Warp
                    && self.kernel.initial_values.contains(&(clamp, InitialValue::Word(31)))
            }
            _ => false,
        }
    }

    fn part_at(&mut self, branch: Pc, decision: Uniformity) {
        let kernel = self.kernel;
        let rejoin = Vec::from_iter(kernel.rejoin[branch.index()]);
        let region = kernel.reachable(&kernel[branch].successors(branch), &rejoin);
        let written: FxHashSet<Reg> = region.iter().flat_map(|&pc| kernel[pc].op.outputs()).collect();
        for join in self.joins(branch, &region) {
            for reg in self.live.get(&join).into_iter().flatten().filter(|reg| written.contains(reg)) {
                lower(&mut self.divergence.values[reg.index()], decision);
            }
        }
        region.iter().for_each(|pc| _ = lower(&mut self.divergence.arrivals[pc.index()], decision));
    }

    /// Where threads that a branch has parted may first come together.
    fn joins(&self, branch: Pc, region: &FxHashSet<Pc>) -> Vec<Pc> {
        let kernel = self.kernel;
        let mut joins = Vec::from_iter(kernel.rejoin[branch.index()]);

        let ends = [&joins[..], &[branch]].concat();
        let successors = kernel[branch].successors(branch);
        let sides: Vec<FxHashSet<Pc>> = successors.iter().map(|&start| kernel.reachable(&[start], &ends)).collect();
        for (side, start) in sides.iter().zip(successors) {
            for other in sides.iter().filter(|other| !std::ptr::eq(*other, side)) {
                let is_own = |pc: &Pc| side.contains(pc) && !other.contains(pc);
                let is_entered = |pc: &&Pc| **pc == start || self.predecessors[pc.index()].iter().any(is_own);
                joins.extend(side.intersection(other).filter(is_entered));
            }
        }

        // Threads can come back to the branch before they rejoin, and so leave its loops in different turns.
        if region.contains(&branch) {
            let is_join_itself = self.predecessors[branch.index()].len() > 1;
            joins.extend(is_join_itself.then_some(branch));
            let start = kernel.function_at(branch).code.start;
            for body in self.loops.iter().filter(|body| body.contains(&branch)) {
                let has_many_entries = body.contains(&start);
                let next = body.intersection(region).flat_map(|&pc| kernel[pc].successors(pc));
                joins.extend(next.filter(|next| has_many_entries || !body.contains(next)));
            }
        }
        joins
    }

    /// Threads enter a function as they come to its calls. Returns whether anything changed.
    fn follow_calls(&mut self) -> bool {
        let functions = &self.kernel.functions;
        let mut has_changed = false;
        for (pc, instruction) in (0..).map(Pc).zip(&self.kernel.code) {
            let callees = match instruction.op {
                Op::Call(callee) => &functions[callee..=callee],
                Op::CallIndirect(_) => &functions[1..],
                _ => continue,
            };
            let entering = self.divergence.arrival(pc).min(self.divergence.all(instruction.reads()));
            for callee in callees {
                let arrivals = &mut self.divergence.arrivals[callee.code.start.index()..callee.code.end.index()];
                arrivals.iter_mut().for_each(|arrival| has_changed |= lower(arrival, entering));
            }
        }
        has_changed
    }
}

/// What the registers are before any rule is applied.
fn seeds(kernel: &Kernel) -> Vec<Uniformity> {
    let mut values = vec![Uniformity::Varying; kernel.register_count as usize];
    for reg in kernel.code.iter().flat_map(|instruction| instruction.op.outputs()) {
        values[reg.index()] = Uniformity::Block;
    }
    for (reg, initial) in &kernel.initial_values {
        values[reg.index()] = match initial {
            InitialValue::Special(Special::ThreadIndex(_) | Special::Lane | Special::LaneMask { .. }) => {
                Uniformity::Varying
            }
            InitialValue::Special(Special::Warp) => Uniformity::Warp,
            _ => Uniformity::Block,
        };
    }
    // An instruction that was not lowered may write any register that it names.
    let unknown = (0..kernel.code.len() as u32).map(Pc).filter(|&pc| matches!(kernel[pc].op, Op::Unsupported(_)));
    let text: String = unknown.map(|pc| kernel.text(pc)).collect();
    let words: FxHashSet<&str> = text.split(|c: char| !c.is_alphanumeric() && !"%_$".contains(c)).collect();
    for named in kernel.register_names.iter().filter(|named| words.contains(named.name.as_str())) {
        named.value.regs().for_each(|reg| values[reg.index()] = Uniformity::Varying);
    }
    values
}

/// Threads that take turns, by a lock or at a barrier for some warps, see memory change between their loads with no race.
fn uniformity_of_memory(kernel: &Kernel, loops: &[FxHashSet<Pc>]) -> Uniformity {
    let polls = |pc: &Pc| kernel[*pc].op.order().is_some_and(|order| order.reads_flag || order.acquire);
    let is_for_some = |op: &Op| matches!(op, Op::Barrier(barrier) if barrier.count.is_some());
    if loops.iter().flatten().any(polls) {
        Uniformity::Varying
    } else if kernel.code.iter().any(|instruction| is_for_some(&instruction.op)) {
        Uniformity::Warp
    } else {
        Uniformity::Block
    }
}

/// Whether a generic address can lead to the stack, where one address has a value for each thread.
fn points_to_stack(kernel: &Kernel) -> bool {
    kernel.code.iter().any(|instruction| match &instruction.op {
        op @ Op::Compute(_) => {
            op.inputs().contains(&kernel.stack_pointer) && op.outputs()[..] != [kernel.stack_pointer]
        }
        _ => false,
    })
}
