//! Steps an instruction that only computes, and tells the search about comparisons.

use ir::{Compute, Op, Operation, Pc, Reg, Type};

use super::arithmetic::{Lanes, evaluate, extender};
use super::{Comparison, Mask, Probe, first_lane, lanes, mask_where};
use crate::scan::taint::Taint;

impl Probe<'_, '_> {
    pub(super) fn compute(&mut self, pc: Pc, compute: &Compute, active: Mask, guard: Taint) {
        let input = |index: usize| compute.inputs.get(index).map_or([0; 32], |&value| self.read(value));
        let inputs = [input(0), input(1), input(2), input(3)];
        let mut taint = guard | self.taint_of(compute.inputs.iter().flat_map(|value| value.regs()));
        let is_comparison = matches!(compute.operation, Operation::Compare(_));

        // An invented argument is far too large for the length of a shift.
        let is_shift = matches!(compute.operation, Operation::ShiftLeft | Operation::ShiftRight);
        let is_nonsense = is_shift && taint.has(Taint::ARGUMENTS) && inputs[1][first_lane(active)] > 64;
        let result = evaluate(compute, &inputs).filter(|_| !is_nonsense).unwrap_or_else(|| {
            taint |= Taint::LOADED;
            // A sum, so that lanes that add the same values in another order agree.
            let key = |lane: usize| inputs.iter().fold(0, |sum: u64, input| sum.wrapping_add(input[lane]));
            std::array::from_fn(|lane| self.sample.loaded(key(lane)).into())
        });
        if is_comparison && taint.has_inputs() && !taint.has(Taint::LOADED) {
            taint |=
                self.compared(pc, compute.ty, &inputs, active & mask_where(|lane| result[lane] != 0), active, taint);
        }

        let mut undefined = 0;
        let mut shuffle = Default::default();
        for (index, value) in compute.inputs.iter().enumerate() {
            let register = self.register(value.reg);
            if register.undefined != 0 {
                undefined |= register.undefined & active & mask_where(|lane| matters(compute, &inputs, index, lane));
                shuffle = register.shuffle;
            }
        }
        for (index, output) in compute.outputs.iter().enumerate() {
            for (half, reg) in output.regs().enumerate() {
                let words = result.map(|value| (value >> (32 * half)) as u32);
                self.write(reg, active, &words, if index == 0 { taint } else { Taint::LOADED });
                self.register_mut(reg).undefine(undefined, shuffle);
                self.register_mut(reg).computed_at = Some(pc);
            }
        }
    }

    /// A branch may hang on several comparisons at once. Each time that fewer of them stand in the way of its other
    /// side, the search is told of the next.
    pub(super) fn aim_at(&mut self, branch: Pc, predicate: Reg, active: Mask) {
        let held = active & mask_where(|lane| self.register(predicate).words[lane] != 0);
        let outcomes = self.study.outcomes.entry(branch).or_default();
        outcomes.add(held, active);
        if outcomes.held && outcomes.failed {
            return;
        }
        let fewest = outcomes.fewest_obstacles;
        let obstacles = self.obstacles(predicate, middle_lane(active), 0);
        if let Some(&next) = obstacles.first().filter(|_| fewest.is_none_or(|fewest| obstacles.len() < fewest)) {
            self.study.outcomes.entry(branch).or_default().fewest_obstacles = Some(obstacles.len());
            self.trace.comparisons.push(Comparison { pc: branch, varies: false, ..next });
        }
    }

    /// The comparisons that must all turn for a lane's predicate to.
    fn obstacles(&self, predicate: Reg, lane: usize, depth: usize) -> Vec<Comparison> {
        let Some(pc) = self.register(predicate).computed_at.filter(|_| depth < 8) else { return Vec::new() };
        let Op::Compute(compute) = &self.kernel[pc].op else { return Vec::new() };
        let holds = |reg: Reg| self.register(reg).words[lane] != 0;
        let inputs = compute.inputs.iter().map(|input| input.reg);
        let deciding = inputs.clone().filter(|&input| holds(input) == holds(predicate));
        let of = |input| self.obstacles(input, lane, depth + 1);
        match (compute.operation, holds(predicate)) {
            (Operation::Compare(_), _) => self.comparisons.get(&pc).copied().into_iter().collect(),
            (Operation::And, false) | (Operation::Or, true) => deciding.flat_map(of).collect(),
            _ => inputs.map(of).find(|obstacles| !obstacles.is_empty()).unwrap_or_default(),
        }
    }

    /// Returns what the comparison adds to the taint of its result.
    fn compared(&mut self, pc: Pc, ty: Type, sides: &[Lanes; 4], held: Mask, active: Mask, taint: Taint) -> Taint {
        let extend = extender(ty);
        let difference = |lane: usize| extend(sides[0][lane]).wrapping_sub(extend(sides[1][lane])) as i64;
        let varies = lanes(active).any(|lane| difference(lane) != difference(first_lane(active)));
        let difference = difference(middle_lane(active));
        let is_wide = ty.is_wide();
        let is_float = ty.is_float();
        let comparison = Comparison { pc, taint, difference, is_wide, is_float, varies };
        self.comparisons.insert(pc, comparison);
        let outcomes = self.study.outcomes.entry(pc).or_insert_with(|| {
            self.trace.comparisons.push(comparison);
            Default::default()
        });
        outcomes.add(held, active);
        match taint.has(Taint::ARGUMENTS) && taint.has(Taint::THREAD) {
            true if varies => Taint::SPLITS_BLOCK | Taint::SPLITS_WARP,
            true => Taint::SPLITS_BLOCK,
            false => Taint::NONE,
        }
    }
}

fn middle_lane(mask: Mask) -> usize {
    lanes(mask).nth(mask.count_ones() as usize / 2).unwrap_or(0)
}

/// Whether the input with this index can change a lane's result.
fn matters(compute: &Compute, inputs: &[Lanes; 4], index: usize, lane: usize) -> bool {
    match (compute.operation, index) {
        (Operation::Select, 0 | 1) => (inputs[2][lane] != 0) == (index == 0),
        (Operation::And | Operation::Mul, 0 | 1) => inputs[1 - index][lane] != 0,
        _ => true,
    }
}
