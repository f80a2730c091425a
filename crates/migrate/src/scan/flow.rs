//! The control flow that a probe asks about: which branches leave a loop, and what a branch decides.

use std::rc::Rc;

use ir::{CollectiveKind, Kernel, Op, Pc, Reg};
use rustc_hash::{FxHashMap, FxHashSet};

/// What a piece of code may do.
#[derive(Debug, Default)]
pub struct Effects {
    pub writes: Vec<Reg>,
    /// It may order the lanes' accesses.
    pub orders: bool,
    pub exits: bool,
}

/// A conditional branch that leaves the innermost loop around it.
#[derive(Clone, Copy, Debug)]
pub struct LoopExit {
    pub index: usize,
    /// Whether the way out is the branch's target, and not the next instruction.
    pub when_taken: bool,
    /// The loop's own test, as against a `break` or a `return`.
    pub is_main: bool,
}

/// What a loop's body may do, and how many branches leave it.
pub struct Loop {
    pub effects: Effects,
    pub exits: u32,
}

/// The loops of a kernel, and the code that each branch decides on.
pub struct Flow<'a> {
    kernel: &'a Kernel,
    pub loops: Vec<Loop>,
    pub exits: FxHashMap<Pc, LoopExit>,
    /// All that is in a loop.
    pub repeated: FxHashSet<Pc>,
    regions: FxHashMap<Pc, Rc<Effects>>,
}

impl Flow<'_> {
    pub fn of(kernel: &Kernel) -> Flow<'_> {
        let mut bodies = loop_bodies(kernel);
        let repeated = bodies.iter().flatten().copied().collect();

        let mut flow =
            Flow { kernel, loops: Vec::new(), exits: FxHashMap::default(), repeated, regions: FxHashMap::default() };
        bodies.sort_by_key(FxHashSet::len);
        for (index, body) in bodies.iter().enumerate() {
            let mut exits: Vec<(Pc, Pc)> = body
                .iter()
                .filter(|&&pc| matches!(kernel[pc].op, Op::Branch(_)) && !flow.exits.contains_key(&pc))
                .filter_map(|&pc| Some((pc, kernel[pc].successors(pc).into_iter().find(|to| !body.contains(to))?)))
                .collect();
            exits.sort_by_key(|&(pc, to)| (!kernel[to].op.leaves(), pc));
            for (rank, &(pc, to)) in exits.iter().rev().enumerate() {
                flow.exits.insert(pc, LoopExit { index, when_taken: to != pc.next(), is_main: rank == 0 });
            }
            flow.loops.push(Loop { effects: effects(kernel, body), exits: exits.len() as u32 });
        }
        flow
    }

    /// What may happen between a branch and the point where its sides rejoin.
    pub fn decided_by(&mut self, branch: Pc) -> Rc<Effects> {
        let kernel = self.kernel;
        let region = self.regions.entry(branch).or_insert_with(|| {
            let mut seen = FxHashSet::default();
            let mut waiting = kernel[branch].successors(branch).to_vec();
            while let Some(pc) = waiting.pop() {
                if Some(pc) != kernel.rejoin[branch.index()] && seen.insert(pc) {
                    waiting.extend(kernel[pc].successors(pc));
                }
            }
            Rc::new(effects(kernel, &seen))
        });
        region.clone()
    }
}

fn effects(kernel: &Kernel, code: &FxHashSet<Pc>) -> Effects {
    let ops = || code.iter().map(|&pc| &kernel[pc].op);
    let mut writes: Vec<Reg> = ops().flat_map(Op::outputs).filter(|&reg| reg != kernel.stack_pointer).collect();
    writes.sort();
    writes.dedup();
    let orders = ops().any(|op| match op {
        Op::Collective(collective) => collective.kind == CollectiveKind::Sync,
        op => matches!(op, Op::Barrier(_) | Op::Call(_) | Op::CallIndirect(_)),
    });
    Effects { writes, orders, exits: ops().any(|op| matches!(op, Op::Exit)) }
}

/// For each head of a loop, all that can reach a jump back to it without passing it.
fn loop_bodies(kernel: &Kernel) -> Vec<FxHashSet<Pc>> {
    let mut predecessors = vec![Vec::new(); kernel.code.len()];
    let mut jumps_back: FxHashMap<Pc, Vec<Pc>> = FxHashMap::default();
    let mut seen = vec![false; kernel.code.len()];
    let mut is_open = vec![false; kernel.code.len()];
    let mut stack: Vec<(Pc, usize)> = kernel.functions.iter().map(|function| (function.code.start, 0)).collect();
    while let Some((pc, turn)) = stack.pop() {
        let next = kernel[pc].successors(pc).get(turn).copied();
        (seen[pc.index()], is_open[pc.index()]) = (true, next.is_some());
        let Some(next) = next else { continue };
        stack.push((pc, turn + 1));
        predecessors[next.index()].push(pc);
        if is_open[next.index()] {
            jumps_back.entry(next).or_default().push(pc);
        } else if !seen[next.index()] {
            stack.push((next, 0));
        }
    }
    let body = |(head, mut waiting): (Pc, Vec<Pc>)| {
        let mut body = FxHashSet::from_iter([head]);
        while let Some(pc) = waiting.pop() {
            if body.insert(pc) {
                waiting.extend(&predecessors[pc.index()]);
            }
        }
        body
    };
    jumps_back.into_iter().map(body).collect()
}
