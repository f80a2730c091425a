//! Which registers hold a value that may yet be read.

use rustc_hash::FxHashMap;

use crate::{Kernel, Pc, Reg};

/// The registers that are live at the start of each basic block, less those that hold an initial value.
pub(super) fn at_blocks(kernel: &Kernel, predecessors: &[Vec<Pc>]) -> FxHashMap<Pc, Vec<Reg>> {
    let mut readers = vec![Vec::new(); kernel.register_count as usize];
    for (pc, instruction) in (0..).map(Pc).zip(&kernel.code) {
        instruction.reads().for_each(|reg| readers[reg.index()].push(pc));
    }
    kernel.initial_values.iter().for_each(|(reg, _)| readers[reg.index()].clear());
    let starts_block = |pc: Pc| match predecessors[pc.index()][..] {
        [only] => kernel[only].successors(only)[..] != [only.next()],
        _ => true,
    };

    let mut live: FxHashMap<Pc, Vec<Reg>> = FxHashMap::default();
    let mut last_seen = vec![None; kernel.code.len()];
    for (reg, mut waiting) in (0..).map(Reg).zip(readers) {
        let overwrites = |pc: &Pc| kernel[*pc].guard.is_none() && kernel[*pc].op.outputs().contains(&reg);
        while let Some(pc) = waiting.pop() {
            if last_seen[pc.index()].replace(reg) != Some(reg) {
                if starts_block(pc) {
                    live.entry(pc).or_default().push(reg);
                }
                waiting.extend(predecessors[pc.index()].iter().filter(|before| !overwrites(before)));
            }
        }
    }
    live
}
