//! Registers that a thread may read before it has written them, as when it copies a struct with a member unset.
//!
//! A block takes over the registers of any that has ended, so these must be cleared for it.

use ir::{Kernel, Pc, Reg};
use smallvec::SmallVec;

use super::Invariants;

/// Clearing a register is cheap beside running so many instructions, so the search stops there.
const MAX_SEARCH: usize = 1024;

/// Returns all that must be cleared, and those of the declared ones that a path leads to unset, each with its reader.
pub(crate) fn unset_registers(kernel: &Kernel, invariants: &Invariants) -> (Vec<Reg>, Vec<(Reg, Pc)>) {
    let mut readers = vec![SmallVec::<[Pc; 4]>::new(); kernel.register_count as usize];
    let mut predecessors = vec![SmallVec::<[Pc; 4]>::new(); kernel.code.len() + 1];
    for (pc, instruction) in (0..).map(Pc).zip(&kernel.code) {
        instruction.reads().for_each(|reg| readers[reg.index()].push(pc));
        instruction.successors(pc).into_iter().for_each(|next| predecessors[next.index()].push(pc));
    }
    kernel.initial_values.iter().for_each(|(reg, _)| readers[reg.index()].clear());
    let mut is_entry = vec![false; predecessors.len()];
    kernel.functions.iter().for_each(|function| is_entry[function.code.start.index()] = true);

    let mut last_sought = vec![None; predecessors.len()];
    let mut doubtful = Vec::new();
    let mut is_declared = vec![false; readers.len()];
    kernel.register_names.iter().flat_map(|named| named.value.regs()).for_each(|reg| is_declared[reg.index()] = true);
    let mut may_be_unset = |reg: Reg| {
        let writes = |pc: Pc| kernel[pc].guard.is_none() && kernel[pc].op.outputs().contains(&reg);
        let mut open: Vec<(Pc, Pc)> = readers[reg.index()].iter().rev().map(|reader| (*reader, *reader)).collect();
        let mut searched = 0;
        while let Some((pc, reader)) = open.pop() {
            searched += 1;
            // Where machine code goes on after a pop is only a guess.
            if searched > MAX_SEARCH || kernel.is_machine_code() {
                return true;
            } else if is_entry[pc.index()] {
                doubtful.extend(is_declared[reg.index()].then_some((reg, reader)));
                return true;
            }
            let is_new = |before: &Pc| last_sought[before.index()].replace(reg) != Some(reg);
            let earlier = predecessors[pc.index()].iter().copied().filter(is_new).filter(|before| !writes(*before));
            open.extend(earlier.map(|before| (before, reader)));
        }
        false
    };
    let unset =
        (0..kernel.register_count).map(Reg).filter(|reg| !invariants.holds(*reg) && may_be_unset(*reg)).collect();
    (unset, doubtful)
}
