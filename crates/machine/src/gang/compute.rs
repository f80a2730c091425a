//! Computations: on shapes if all inputs have one, and otherwise on rows, by the plain step's own arithmetic.

use ir::Pc;
use rustc_hash::FxHashMap;

use super::affine::{Algebra, Derivations, Habit, Rule};
use super::program::Computation;
use super::shapes::{Shaped, Shapes};
use super::slots::Slot;
use super::values::{Values, Writers};
use super::{GANG_WARPS, Masks, active, warps_of};
use crate::arithmetic::Places;
use crate::simd::Simd;
use crate::step::Action;
use crate::{ALL_LANES, Row, lanes};

/// How many shapes one instruction may try for each gang, before it is taken to have none that come again.
const TRIES: u32 = 48;
/// The temporaries that take a result before it is known to have a shape.
const RESULT: [Slot; 2] = [Slot(8), Slot(9)];

/// All that a launch has learnt about shapes.
pub(super) struct Calculator {
    pub shapes: Shapes,
    derivations: Derivations,
    /// What instructions that no rule fits have made of their inputs.
    results: FxHashMap<(Pc, [Shaped; 4]), [Shaped; 2]>,
    /// By instruction.
    habits: Vec<Habit>,
}

impl Calculator {
    pub fn new(instructions: usize, gangs: usize) -> Calculator {
        Calculator {
            shapes: Shapes::new(),
            derivations: Derivations::default(),
            results: FxHashMap::default(),
            habits: vec![Habit::new(TRIES * gangs as u32); instructions],
        }
    }

    #[inline(always)]
    pub fn compute(
        &mut self,
        simd: impl Simd,
        values: &mut Values,
        (pc, computation, action): (Pc, &Computation, &Action),
        writers: Writers,
    ) {
        let input = |input: usize, word: usize| values.form(computation.inputs[input][word]).as_shaped();
        let habit = &mut self.habits[pc.index()];
        let mut algebra = Algebra { shapes: &mut self.shapes, derivations: &mut self.derivations, habit };
        let (low, high) = match algebra.apply(computation.rule, input) {
            Some(result) => result,
            None => {
                let may_have_shape = input(0, 0).is_some() && input(1, 0).is_some() && input(2, 0).is_some();
                let found = if may_have_shape { self.look_up(simd, values, (pc, computation, action)) } else { None };
                let Some([low, high]) = found else {
                    return on_rows(simd, values, &self.shapes, (computation, &computation.outputs), action, writers);
                };
                (low, high)
            }
        };
        if let Some(slot) = computation.outputs[0][0] {
            values.assign(simd, &self.shapes, slot, low, writers);
        }
        if let Some(slot) = computation.outputs[0][1] {
            values.assign(simd, &self.shapes, slot, high, writers);
        }
    }

    /// Carries the instruction out for one lane if its inputs are uniform, and otherwise for all lanes, once.
    #[inline(never)]
    fn look_up(
        &mut self,
        simd: impl Simd,
        values: &mut Values,
        (pc, computation, action): (Pc, &Computation, &Action),
    ) -> Option<[Shaped; 2]> {
        let inputs = shaped_inputs(values, computation)?;
        let [outputs, [None, _]] = computation.outputs else { return None };
        let outputs = [[Some(RESULT[0]), outputs[1].and(Some(RESULT[1]))], [None; 2]];
        let evaluate = |values: &mut Values, shapes: &Shapes, masks: &Masks| {
            let writers = Writers { masks, kept: &super::slots::SlotSet::EMPTY };
            on_rows(simd, values, shapes, (computation, &outputs), action, writers);
        };
        if inputs.as_flattened().iter().all(|word| word.as_uniform().is_some()) {
            evaluate(values, &self.shapes, &std::array::from_fn(|warp| u32::from(warp == 0)));
            return Some(RESULT.map(|slot| Shaped::uniform(values.rows[values.first(slot)][0])));
        }
        let key = match (computation.rule, computation.words, computation.arity) {
            (Rule::Float, ..) => return None,
            (_, 1, _) => inputs.map(|[low, _]| low),
            (_, _, ..=2) => [inputs[0][0], inputs[0][1], inputs[1][0], inputs[1][1]],
            _ => return None,
        };
        if let Some(known) = self.results.get(&(pc, key)) {
            return Some(*known);
        }
        let allowance = &mut self.habits[pc.index()].allowance;
        *allowance = allowance.checked_sub(1)?;
        let everyone = std::array::from_fn(|warp| if warp < values.warps { ALL_LANES } else { 0 });
        evaluate(values, &self.shapes, &everyone);
        let mut result = [Shaped::default(); 2];
        for (word, slot) in result.iter_mut().zip(outputs[0].into_iter().flatten()) {
            let rows: &[Row] = &values.rows[values.first(slot)..][..values.warps];
            *word = self.shapes.intern(rows)?;
        }
        self.results.insert((pc, key), result);
        Some(result)
    }
}

#[inline(always)]
fn shaped_inputs(values: &Values, computation: &Computation) -> Option<[[Shaped; 2]; 4]> {
    let mut inputs = [[Shaped::default(); 2]; 4];
    for (input, slots) in inputs.iter_mut().zip(&computation.inputs).take(computation.arity) {
        *input = [values.form(slots[0]).as_shaped()?, values.form(slots[1]).as_shaped()?];
    }
    Some(inputs)
}

#[inline(always)]
fn on_rows(
    simd: impl Simd,
    values: &mut Values,
    shapes: &Shapes,
    (computation, outputs): (&Computation, &[[Option<Slot>; 2]; 2]),
    action: &Action,
    writers: Writers,
) {
    simd.outlined(
        #[inline(always)]
        || {
            let mut places = Places::default();
            for input in 0..4 {
                if input < computation.arity {
                    let [low, high] = computation.inputs[input];
                    places.inputs[input][0] = values.place(shapes, low, Slot(2 * input as u32), writers.masks);
                    if computation.words == 2 {
                        places.inputs[input][1] = values.place(shapes, high, Slot(2 * input as u32 + 1), writers.masks);
                    }
                }
            }
            let mut keeps_others = false;
            for (first, slot) in places.outputs.as_flattened_mut().iter_mut().zip(outputs.as_flattened()) {
                if let Some(slot) = *slot {
                    keeps_others |= writers.kept.contains(slot);
                    *first = values.open(simd, shapes, slot, writers) as u32;
                }
            }
            let warps = values.warps.min(GANG_WARPS);
            match action {
                // Whole rows are written faster than some of their lanes.
                Action::Common(common, _) if !keeps_others => {
                    let whole = lanes(warps_of(writers.masks)).map(
                        #[inline(always)]
                        |warp| (warp, ALL_LANES),
                    );
                    common.execute(simd, &mut values.rows, &places, whole);
                }
                Action::Common(common, _) => common.execute(simd, &mut values.rows, &places, active(writers.masks)),
                Action::Lanewise(function, _) => function(&mut values.rows, &places, &writers.masks[..warps]),
                _ => unreachable!("the caller has a computation"),
            }
        },
    )
}
