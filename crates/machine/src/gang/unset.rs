//! Registers that a thread may read before it has set them. Only the plain step can follow such a value, so a gang
//! doubts when one is read for more than a move.

use ir::{Instruction, Op, Operation, Reg};
use rustc_hash::FxHashMap;

use super::slots::Slots;
use super::{Doubt, Masks, NOBODY, both, without};
use crate::Executable;

/// Numbers those registers, and then the ones that they may be moved to.
pub(super) struct Unset {
    numbers: FxHashMap<Reg, usize>,
    at_start: usize,
}

impl Unset {
    pub fn of(executable: &Executable, slots: &Slots) -> Unset {
        // The plain step has an invariant in place before the instruction that sets it.
        let early = slots.live_at_start.iter().copied().filter(|reg| executable.is_invariant(*reg));
        let mut numbers = FxHashMap::default();
        for reg in executable.maybe_unset.iter().map(|(reg, _)| *reg).chain(early) {
            let next = numbers.len();
            numbers.entry(reg).or_insert(next);
        }
        let at_start = numbers.len();
        let mut known = 0;
        while known < numbers.len() {
            known = numbers.len();
            for op in executable.kernel.code.iter().map(|instruction| &instruction.op).filter(|op| is_move(op)) {
                if op.inputs().iter().any(|reg| numbers.contains_key(reg)) {
                    for reg in op.outputs() {
                        let next = numbers.len();
                        numbers.entry(reg).or_insert(next);
                    }
                }
            }
        }
        Unset { numbers, at_start }
    }

    pub fn is_touched_by(&self, instruction: &Instruction) -> bool {
        !self.numbers.is_empty()
            && instruction.reads().chain(instruction.op.outputs()).any(|reg| self.numbers.contains_key(&reg))
    }

    /// `lanes` gets, for each register, the lanes in which it is unset.
    pub fn start(&self, lanes: &mut Vec<Masks>) {
        lanes.clear();
        lanes.resize(self.at_start, [u32::MAX; _]);
        lanes.resize(self.numbers.len(), NOBODY);
    }

    /// `present` have come to the instruction, and its guard lets `passing` through.
    pub fn step(
        &self,
        instruction: &Instruction,
        present: &Masks,
        passing: &Masks,
        lanes: &mut [Masks],
    ) -> Result<(), Doubt> {
        let unset_among =
            |reg: &Reg, among: &Masks| self.numbers.get(reg).map_or(NOBODY, |number| both(&lanes[*number], among));
        let read = instruction.op.inputs().iter().map(|reg| unset_among(reg, passing)).fold(NOBODY, either);
        let guard = instruction.guard.map_or(NOBODY, |guard| unset_among(&guard.predicate, present));
        if guard != NOBODY || read != NOBODY && !is_move(&instruction.op) {
            return Err(Doubt::Other("a register is read before it is set"));
        }
        for number in instruction.op.outputs().iter().filter_map(|reg| self.numbers.get(reg)) {
            lanes[*number] = either(without(&lanes[*number], passing), read);
        }
        Ok(())
    }
}

fn is_move(op: &Op) -> bool {
    matches!(op, Op::Compute(compute) if compute.operation == Operation::Move)
}

fn either(a: Masks, b: Masks) -> Masks {
    std::array::from_fn(|warp| a[warp] | b[warp])
}
