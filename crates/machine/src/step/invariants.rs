//! Registers that have one value in a warp's place for the whole launch, such as its addresses in shared memory.
//!
//! Blocks take over the registers of those that have ended, so these are computed once, and not by every block.

use ir::{InitialValue, Kernel, Op, Pc, Reg, Special};

use super::decode::computation;

/// A kernel's registers that are the same in every block.
pub(crate) struct Invariants {
    /// The instructions that compute them, each after those that it reads from.
    pub order: Vec<Pc>,
    /// By register.
    holds: Vec<bool>,
}

impl Invariants {
    pub fn of(kernel: &Kernel) -> Invariants {
        let mut writers = vec![0u32; kernel.register_count as usize];
        kernel.code.iter().flat_map(|instruction| instruction.op.outputs()).for_each(|reg| writers[reg.index()] += 1);
        let mut invariants = Invariants { order: Vec::new(), holds: vec![false; writers.len()] };
        for (reg, initial) in &kernel.initial_values {
            invariants.holds[reg.index()] = !matches!(initial, InitialValue::Special(Special::BlockIndex(_)));
        }
        // Machine code may rely on a register being 0 until it is written.
        if kernel.is_machine_code() {
            return invariants;
        }
        for (pc, instruction) in (0..).map(Pc).zip(&kernel.code).filter(|(_, instruction)| instruction.guard.is_none())
        {
            let op @ Op::Compute(compute) = &instruction.op else { continue };
            if op.inputs().into_iter().all(|reg| invariants.holds(reg))
                && op.outputs().iter().all(|reg| writers[reg.index()] == 1)
                && computation(compute).is_some()
            {
                op.outputs().iter().for_each(|reg| invariants.holds[reg.index()] = true);
                invariants.order.push(pc);
            }
        }
        invariants
    }

    pub fn holds(&self, reg: Reg) -> bool {
        self.holds[reg.index()]
    }

    /// For each instruction, how many from there on can be passed over. Lanes may have to stop where paths join, so no
    /// such run reaches that far.
    pub(super) fn runs(&self, is_joined: &[bool]) -> Vec<u32> {
        let mut runs = vec![0; is_joined.len()];
        for index in self.order.iter().rev().map(|pc| pc.index()).filter(|index| !is_joined[index + 1]) {
            runs[index] = runs[index + 1] + 1;
        }
        runs
    }
}
