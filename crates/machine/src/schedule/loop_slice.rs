//! The part of a block's state on which a loop's course depends. The rest, such as a count of its turns, may differ
//! between two states that have the same future.

use ir::{Instruction, Op, Pc, Reg};
use rustc_hash::FxHashSet;

use super::block::Block;
use crate::memory::{Stack, StackFlow, StackSource};

/// The registers and stack words in the backward slice of a loop's branches and effects.
pub(super) struct LoopSlice {
    registers: FxHashSet<Reg>,
    /// The words of the stack; `None` for all.
    words: Option<FxHashSet<usize>>,
}

impl LoopSlice {
    /// What anything in `code` depends on, other than registers and the stack. `is_private` says of a store that it has
    /// reached nothing but the stack.
    pub fn of(code: &[(Pc, &Instruction)], blocks: &[Block], is_private: impl Fn(Pc) -> bool) -> LoopSlice {
        let flows: Option<Vec<&StackFlow>> =
            blocks.iter().flat_map(|block| &block.warps).map(|warp| warp.state.stack.flow.as_deref()).collect();
        let follows_stack = flows.is_some();
        let flows = flows.unwrap_or_default();

        // Instructions matter in themselves, or once their results are found to.
        let mut registers = FxHashSet::default();
        let mut words = FxHashSet::default();
        let mut matters = FxHashSet::default();
        for &(pc, Instruction { op, guard, .. }) in code {
            registers.extend(guard.map(|guard| guard.predicate));
            registers.extend(op.address().into_iter().flat_map(|address| address.base.regs()));
            match op {
                Op::Compute(_) | Op::Load(_) => {}
                Op::Store(_) if follows_stack && is_private(pc) => {}
                _ => _ = matters.insert(pc),
            }
        }
        loop {
            let known = (registers.len(), matters.len());
            for (pc, Instruction { op, .. }) in code.iter().rev() {
                if matters.contains(pc) || op.outputs().iter().any(|reg| registers.contains(reg)) {
                    matters.insert(*pc);
                    registers.extend(op.inputs());
                }
            }
            for &(reader, source) in flows.iter().flat_map(|flow| &flow.reads) {
                match source {
                    _ if !matters.contains(&reader) => {}
                    StackSource::Store(pc) => _ = matters.insert(pc),
                    // The next turn reads what this one left there.
                    StackSource::Word(word) if words.insert(word) => {
                        matters.extend(flows.iter().flat_map(|flow| flow.writers(word)))
                    }
                    StackSource::Word(_) => {}
                }
            }
            if (registers.len(), matters.len()) == known {
                return LoopSlice { registers, words: follows_stack.then_some(words) };
            }
        }
    }

    pub fn are_same(&self, a: &Block, b: &Block) -> bool {
        let are_same_stacks = |a: &Stack, b: &Stack| match &self.words {
            Some(words) => words.iter().all(|word| a.rows.get(*word) == b.rows.get(*word)),
            None => a.rows == b.rows,
        };
        a.barriers == b.barriers
            && a.warps.iter().zip(&b.warps).all(|(a, b)| {
                a.lanes == b.lanes
                    && are_same_stacks(&a.state.stack, &b.state.stack)
                    && self.registers.iter().all(|reg| a.state.registers[*reg] == b.state.registers[*reg])
            })
    }
}
