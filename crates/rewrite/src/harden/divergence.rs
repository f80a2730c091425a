//! Which registers may differ among lanes that run together, and which branches may therefore part them.
//!
//! The rules are those of the IR's divergence analysis. But here lanes from two sides of a branch never come together
//! before its rejoin point, and a load from one address may give two values, since it may race.

use fixedbitset::FixedBitSet;

use crate::code::{BlockSet, Code, Flow, Register, Step};

/// The special registers that are the same throughout a warp, and do not change.
const UNIFORM: [&str; 6] = ["%ctaid", "%nctaid", "%ntid", "%gridid", "%nsmid", "%dynamic_smem_size"];

/// A branch that may part a warp, with lanes going on along at least two of its sides.
pub struct Parting {
    pub block: usize,
    pub rejoin: Option<usize>,
    /// What the lanes run while they are apart.
    pub region: BlockSet,
    /// The registers that are written there and read afterwards, and so tell which way a lane went.
    pub merged: Vec<Register>,
}

/// What varies in one function.
pub struct Divergence {
    pub varying: FixedBitSet,
    pub partings: Vec<Parting>,
    /// For each block, where lanes that part at its end come together.
    pub rejoins: Vec<Option<usize>>,
}

impl Divergence {
    pub fn new(code: &Code, flow: &Flow) -> Divergence {
        let live = live_registers(code, flow);
        let varying = FixedBitSet::with_capacity(code.definitions.len());
        let mut divergence = Divergence { varying, partings: Vec::new(), rejoins: flow.rejoins() };
        divergence.varying.extend(code.parameters.iter().copied());
        let mut is_known = flow.set([]);
        loop {
            let before = divergence.varying.count_ones(..);
            for &block in &flow.order {
                for step in &code.steps[flow.blocks[block].steps.clone()] {
                    if !divergence.has_uniform_result(code, step) {
                        divergence.varying.extend(step.writes.iter().copied());
                    }
                }
                let successors = &flow.blocks[block].successors;
                let sides = successors.iter().filter(|&&side| !flow.blocks[side].only_exits);
                if sides.count() > 1 && divergence.branch_varies(code, flow, block) && !is_known.put(block) {
                    divergence.part(code, flow, block, &live);
                }
            }
            if divergence.varying.count_ones(..) == before {
                return divergence;
            }
        }
    }

    pub fn branch_varies(&self, code: &Code, flow: &Flow, block: usize) -> bool {
        flow.blocks[block].successors.len() > 1 && self.reads_varying(&code.steps[flow.last(block)])
    }

    pub fn reads_varying(&self, step: &Step) -> bool {
        let is_varying = |name: &&str| name.starts_with('%') && !UNIFORM.iter().any(|it| name.starts_with(it));
        step.reads.iter().any(|&register| self.varying[register]) || step.symbols.iter().any(is_varying)
    }

    /// The partings that a lane in `block` may be on one side of.
    pub fn around(&self, block: usize) -> impl Iterator<Item = &Parting> {
        self.partings.iter().filter(move |parting| parting.region[block])
    }

    fn has_uniform_result(&self, code: &Code, step: &Step) -> bool {
        match step.opcode() {
            "ld" => (reads_fixed_memory(code, step) || step.has("nc")) && !self.reads_varying(step),
            "vote" | "activemask" if step.guard.is_none() => {
                !step.has("sync") || code.constant(step.value(2)) == Some(-1)
            }
            _ => step.is_pure() && !self.reads_varying(step),
        }
    }

    fn part(&mut self, code: &Code, flow: &Flow, block: usize, live: &[FixedBitSet]) {
        let rejoin = self.rejoins[block];
        let sides = flow.blocks[block].successors.iter().copied().filter(|&side| Some(side) != rejoin);
        let region = flow.forward(sides, |_, next| Some(next) != rejoin);
        let mut merged = Vec::new();
        if let Some(rejoin) = rejoin {
            let written = flow.steps(&region).flat_map(|step| &code.steps[step].writes);
            merged.extend(written.filter(|&&register| live[rejoin][register]));
        }
        self.varying.extend(merged.iter().copied());
        self.partings.push(Parting { block, rejoin, region, merged });
    }
}

/// Whether a load is from constant memory, or of a kernel's own argument.
pub fn reads_fixed_memory(code: &Code, load: &Step) -> bool {
    let is_own = |name: &&str| code.function.params.iter().any(|parameter| parameter.name == name);
    load.has("const") || load.has("param") && code.function.is_kernel && load.symbols.iter().any(is_own)
}

/// For each block, the registers whose values at its start may yet be read.
fn live_registers(code: &Code, flow: &Flow) -> Vec<FixedBitSet> {
    let none = FixedBitSet::with_capacity(code.definitions.len());
    let mut live = vec![none.clone(); flow.blocks.len()];
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &block in flow.order.iter().rev() {
            let mut own = none.clone();
            flow.blocks[block].successors.iter().for_each(|&next| own.union_with(&live[next]));
            for step in code.steps[flow.blocks[block].steps.clone()].iter().rev() {
                step.writes.iter().filter(|_| step.guard.is_none()).for_each(|&register| own.remove(register));
                own.extend(step.reads.iter().copied());
            }
            has_changed |= own != live[block];
            live[block] = own;
        }
    }
    live
}
