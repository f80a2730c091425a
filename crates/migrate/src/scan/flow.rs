//! The control flow that a probe asks about: which branches leave a loop, and what a branch decides.

use std::rc::Rc;

use ir::{CollectiveKind, Kernel, Op, Pc, Reg};
use rustc_hash::{FxHashMap, FxHashSet};

/// What a piece of code may do.
#[derive(Debug, Default)]
pub struct Effects {
    pub writes: Vec<Reg>,
    /// The registers that it reads and does not write.
    pub reads: Vec<Reg>,
    /// It may order the lanes' accesses.
    pub orders: bool,
    pub orders_warps: bool,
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
        let mut bodies = kernel.loops();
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
            let code = kernel.reachable(&kernel[branch].successors(branch), kernel.rejoin[branch.index()].as_slice());
            Rc::new(effects(kernel, &code))
        });
        region.clone()
    }
}

fn effects(kernel: &Kernel, code: &FxHashSet<Pc>) -> Effects {
    let ops = || code.iter().map(|&pc| &kernel[pc].op);
    let mut writes: Vec<Reg> = ops().flat_map(Op::outputs).filter(|&reg| reg != kernel.stack_pointer).collect();
    writes.sort();
    writes.dedup();
    let reads =
        code.iter().flat_map(|&pc| kernel[pc].reads()).filter(|reg| writes.binary_search(reg).is_err()).collect();
    let orders_warps = ops().any(|op| matches!(op, Op::Barrier(_) | Op::Call(_) | Op::CallIndirect(_)));
    let orders = orders_warps
        || ops().any(|op| match op {
            Op::Collective(collective) => collective.kind == CollectiveKind::Sync,
            op => matches!(op, Op::Copies(_)),
        });
    Effects { writes, reads, orders, orders_warps, exits: ops().any(|op| matches!(op, Op::Exit)) }
}
