//! Registers that a thread may read before it has written them, as when it copies a struct with a member unset.
//!
//! A block takes over the registers of any that has ended, so these must be cleared for it.

use ir::{Kernel, Pc, Reg};
use smallvec::SmallVec;

use super::Invariants;

/// Clearing a register is cheap beside running so many instructions, so the search stops there.
const MAX_SEARCH: usize = 1024;

pub(crate) fn unset_registers(kernel: &Kernel, invariants: &Invariants) -> Vec<Reg> {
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
    let mut reaches_an_entry = |reg: Reg| {
        let writes = |pc: Pc| kernel[pc].guard.is_none() && kernel[pc].op.outputs().contains(&reg);
        let mut open = readers[reg.index()].clone();
        let mut searched = 0;
        while let Some(pc) = open.pop() {
            searched += 1;
            // Where machine code goes on after a pop is only a guess.
            if is_entry[pc.index()] || searched > MAX_SEARCH || kernel.is_machine_code() {
                return true;
            }
            let is_new = |before: &Pc| last_sought[before.index()].replace(reg) != Some(reg);
            open.extend(predecessors[pc.index()].iter().copied().filter(is_new).filter(|before| !writes(*before)));
        }
        false
    };
    (0..kernel.register_count).map(Reg).filter(|reg| !invariants.holds(*reg) && reaches_an_entry(*reg)).collect()
}
