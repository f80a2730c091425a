//! Has the machine carry out a computation, follows where its result came from, and tells the search about comparisons.

use ir::{Compute, Op, Operation, Pc, Reg, Type};
use machine::{Mask, Row, first_lane, lanes};

use super::registers::{Lanes, extended};
use super::{Comparison, Probe, mask_where};
use crate::scan::provenance::Provenance;
use crate::scan::slice::Node;

impl Probe<'_, '_> {
    pub(super) fn compute(&mut self, pc: Pc, compute: &Compute, active: Mask, guard: Provenance) {
        // All that looks at the inputs comes first, since a result may replace one.
        let mut provenance = guard | self.provenance_of(compute.inputs.iter().flat_map(|value| value.regs()));
        let is_comparison = matches!(compute.operation, Operation::Compare(_));
        let is_on_inputs = provenance.has_inputs() && !provenance.has(Provenance::LOADED);
        let sides = (is_comparison && is_on_inputs).then(|| [0, 1].map(|side| self.read(compute.inputs[side])));
        let mut undefined = 0;
        let mut shuffle = Default::default();
        for (index, value) in compute.inputs.iter().enumerate() {
            let history = self.history(value.reg);
            if history.undefined != 0 {
                undefined |= history.undefined & active & self.lanes_that_use(compute, index);
                shuffle = history.shuffle;
            }
        }
        let node = self.derive(compute, active);

        if self.would_degenerate(compute, provenance, active) {
            provenance |= Provenance::LOADED;
            self.resample(compute, active);
        } else {
            self.analysis.executable.compute(pc, &mut self.analysis.registers, active);
        }

        if let Some(sides) = sides {
            let held = active & self.holds(compute.outputs[0].reg);
            provenance |= self.compared(pc, compute.ty, &sides, held, active, provenance);
        }
        for reg in compute.outputs.iter().flat_map(|output| output.regs()) {
            let history = &mut self.analysis.histories[reg.index()];
            history.write(active, self.live, provenance);
            history.undefine(undefined, shuffle);
            history.computed_at = Some(pc);
            history.link(&mut self.trace.slice, active, self.live, node);
        }
    }

    /// The node of a result. An input is left out only where no invented value makes it idle.
    fn derive(&mut self, compute: &Compute, active: Mask) -> Option<Node> {
        let mut parts = Vec::new();
        for (index, input) in compute.inputs.iter().enumerate() {
            for node in input.regs().filter_map(|reg| self.history(reg).node) {
                let decider = match compute.operation {
                    Operation::Select => compute.inputs.get(2),
                    _ => compute.inputs.get(index ^ 1),
                };
                let is_exact = decider.is_some_and(|it| !self.provenance_of(it.regs()).has(Provenance::LOADED));
                parts.push((Some(node), if is_exact { active & self.lanes_that_use(compute, index) } else { active }));
            }
        }
        self.trace.slice.derive(parts)
    }

    /// Invented words make poor floats, and poor lengths for a shift. The true results would mostly be zero, and
    /// addresses made from them would collide.
    fn would_degenerate(&self, compute: &Compute, provenance: Provenance, active: Mask) -> bool {
        let is_invented = provenance.has(Provenance::LOADED | Provenance::ARGUMENTS);
        match compute.operation {
            Operation::Move | Operation::Select | Operation::Compare(_) => false,
            Operation::ShiftLeft | Operation::ShiftRight => {
                provenance.has(Provenance::ARGUMENTS) && self.row(compute.inputs[1].reg)[first_lane(active)] > 64
            }
            Operation::Convert { from } if from.is_float() => is_invented,
            _ => is_invented && compute.ty.is_float(),
        }
    }

    /// Draws results from the sample by the sum of the inputs, so that lanes that add the same values in another order
    /// agree.
    fn resample(&mut self, compute: &Compute, active: Mask) {
        let registers = &mut self.analysis.registers;
        let key = |lane| compute.inputs.iter().fold(0, |sum: u64, input| sum.wrapping_add(registers.get(*input, lane)));
        let row = Row::from_fn(|lane| self.sample.loaded(key(lane)));
        for output in &compute.outputs {
            for (reg, row) in output.regs().zip([row, Row::splat(0)]) {
                registers[reg].blend(active, &row);
            }
        }
    }

    /// The lanes whose result the input with this index can change.
    fn lanes_that_use(&self, compute: &Compute, index: usize) -> Mask {
        let nonzero = |index: usize| compute.inputs[index].regs().fold(0, |all, reg| all | self.holds(reg));
        match (compute.operation, index) {
            (Operation::Select, 0) => nonzero(2),
            (Operation::Select, 1) => !nonzero(2),
            (Operation::And | Operation::Mul, 0 | 1) => nonzero(1 - index),
            (Operation::Or, 0 | 1) if compute.ty == Type::Pred => !nonzero(1 - index),
            _ => Mask::MAX,
        }
    }

    /// The lanes in which a predicate is true, or a word is not zero.
    pub(super) fn holds(&self, reg: Reg) -> Mask {
        let row = self.row(reg);
        mask_where(|lane| row[lane] != 0)
    }

    /// A branch may hang on several comparisons at once. Each time that fewer of them stand in the way of its other
    /// side, the search is told of the next.
    pub(super) fn aim_at(&mut self, branch: Pc, predicate: Reg, active: Mask) {
        let held = active & self.holds(predicate);
        let outcomes = self.analysis.outcomes.entry(branch).or_default();
        outcomes.add(held, active);
        if outcomes.held && outcomes.failed {
            return;
        }
        let fewest = outcomes.fewest_obstacles;
        let obstacles = self.obstacles(predicate, middle_lane(active), 0);
        if let Some(&next) = obstacles.first().filter(|_| fewest.is_none_or(|fewest| obstacles.len() < fewest)) {
            self.analysis.outcomes.entry(branch).or_default().fewest_obstacles = Some(obstacles.len());
            self.trace.comparisons.push(Comparison { pc: branch, varies: false, ..next });
        }
    }

    /// The comparisons that must all turn for a lane's predicate to.
    fn obstacles(&self, predicate: Reg, lane: usize, depth: usize) -> Vec<Comparison> {
        let Some(pc) = self.history(predicate).computed_at.filter(|_| depth < 8) else { return Vec::new() };
        let Op::Compute(compute) = &self.kernel[pc].op else { return Vec::new() };
        let holds = |reg: Reg| self.row(reg)[lane] != 0;
        let inputs = compute.inputs.iter().map(|input| input.reg);
        let deciding = inputs.clone().filter(|&input| holds(input) == holds(predicate));
        let of = |input| self.obstacles(input, lane, depth + 1);
        match (compute.operation, holds(predicate)) {
            (Operation::Compare(_), _) => self.comparisons.get(&pc).copied().into_iter().collect(),
            (Operation::And, false) | (Operation::Or, true) => deciding.flat_map(of).collect(),
            _ => inputs.map(of).find(|obstacles| !obstacles.is_empty()).unwrap_or_default(),
        }
    }

    /// Returns what the comparison adds to the provenance of its result.
    fn compared(
        &mut self,
        pc: Pc,
        ty: Type,
        sides: &[Lanes; 2],
        held: Mask,
        active: Mask,
        provenance: Provenance,
    ) -> Provenance {
        let extend = |value| extended(value, ty);
        let difference = |lane: usize| extend(sides[0][lane]).wrapping_sub(extend(sides[1][lane])) as i64;
        let varies = lanes(active).any(|lane| difference(lane) != difference(first_lane(active)));
        let difference = difference(middle_lane(active));
        let is_wide = ty.is_wide();
        let is_float = ty.is_float();
        let comparison = Comparison { pc, provenance, difference, is_wide, is_float, varies };
        self.comparisons.insert(pc, comparison);
        let outcomes = self.analysis.outcomes.entry(pc).or_insert_with(|| {
            self.trace.comparisons.push(comparison);
            Default::default()
        });
        outcomes.add(held, active);
        match provenance.has(Provenance::ARGUMENTS) && provenance.has(Provenance::THREAD) {
            true if varies => Provenance::SPLITS_BLOCK | Provenance::SPLITS_WARP,
            true => Provenance::SPLITS_BLOCK,
            false => Provenance::NONE,
        }
    }
}

fn middle_lane(mask: Mask) -> usize {
    lanes(mask).nth(mask.count_ones() as usize / 2).unwrap_or(0)
}
