//! Computations: on shapes if all inputs have one, and otherwise on rows, by the plain step's own arithmetic.

use ir::Pc;
use rustc_hash::FxHashMap;

use super::affine::{Algebra, Derivations, Habit, Rule};
use super::program::Computation;
use super::shapes::{Shaped, Shapes};
use super::slots::Slot;
use super::values::{Values, Writers};
use super::{GANG_WARPS, Masks, span};
use crate::arithmetic::Places;
use crate::simd::Simd;
use crate::step::Action;
use crate::{ALL_LANES, Row};

/// How many shapes one instruction may try for each gang, before it is taken to have none that come again.
const TRIES: u32 = 48;
/// The temporaries that take a result before it is known to have a shape.
const RESULT: [Slot; 2] = [Slot(8), Slot(9)];

/// All the words that an instruction reads, if they are so few.
type Inputs = [Shaped; 4];

/// All that a launch has learnt about shapes.
pub(super) struct Calculator {
    pub shapes: Shapes,
    derivations: Derivations,
    /// What instructions that no rule fits have made of their inputs.
    results: FxHashMap<(Pc, Inputs), [Shaped; 2]>,
    /// By instruction.
    habits: Vec<Habit>,
    /// By instruction, the last that it has had of `results`, or has made of uniform inputs.
    recent: Vec<Option<(Inputs, [Shaped; 2])>>,
}

impl Calculator {
    pub fn new(instructions: usize, gangs: usize) -> Calculator {
        Calculator {
            shapes: Shapes::new(),
            derivations: Derivations::default(),
            results: FxHashMap::default(),
            habits: vec![Habit::new(TRIES * gangs as u32); instructions],
            recent: vec![None; instructions],
        }
    }

    #[inline(always)]
    pub fn compute(
        &mut self,
        simd: impl Simd,
        values: &mut Values,
        (pc, computation): (Pc, &Computation),
        writers: Writers,
    ) {
        let input = |input: usize, word: usize| values.form(computation.inputs[input][word]).as_shaped();
        let habit = &mut self.habits[pc.index()];
        let mut algebra = Algebra { shapes: &mut self.shapes, derivations: &mut self.derivations, habit };
        let (low, high) = match algebra.apply(computation.rule, input) {
            Some(result) => result,
            None => {
                let may_have_shape = input(0, 0).is_some() && input(1, 0).is_some() && input(2, 0).is_some();
                let found = if may_have_shape { self.look_up(simd, values, (pc, computation)) } else { None };
                let Some([low, high]) = found else {
                    return on_rows(simd, values, &self.shapes, (computation, &computation.outputs), writers);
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

    #[inline(never)]
    fn look_up(
        &mut self,
        simd: impl Simd,
        values: &mut Values,
        (pc, computation): (Pc, &Computation),
    ) -> Option<[Shaped; 2]> {
        let word = |input: usize, word: usize| values.form(computation.inputs[input][word]).as_shaped();
        let key = match (computation.words, computation.arity) {
            (1, _) => Some([word(0, 0)?, word(1, 0)?, word(2, 0)?, word(3, 0)?]),
            (_, ..=2) => Some([word(0, 0)?, word(0, 1)?, word(1, 0)?, word(1, 1)?]),
            _ => None,
        };
        if let Some((_, result)) = self.recent[pc.index()].filter(|(inputs, _)| key == Some(*inputs)) {
            return Some(result);
        }
        let result = self.work_out(simd, values, (pc, computation), key)?;
        self.recent[pc.index()] = key.map(|key| (key, result));
        Some(result)
    }

    /// Carries the instruction out for one lane if its inputs are uniform, and otherwise for all lanes, once.
    #[inline(never)]
    fn work_out(
        &mut self,
        simd: impl Simd,
        values: &mut Values,
        (pc, computation): (Pc, &Computation),
        key: Option<Inputs>,
    ) -> Option<[Shaped; 2]> {
        let [outputs, [None, _]] = computation.outputs else { return None };
        let outputs = [[Some(RESULT[0]), outputs[1].and(Some(RESULT[1]))], [None; 2]];
        let evaluate = |values: &mut Values, shapes: &Shapes, masks: &Masks| {
            let writers = Writers { masks, kept: &super::slots::SlotSet::EMPTY };
            on_rows(simd, values, shapes, (computation, &outputs), writers);
        };
        if computation.inputs.as_flattened().iter().all(|slot| values.form(*slot).as_uniform().is_some()) {
            evaluate(values, &self.shapes, &std::array::from_fn(|warp| u32::from(warp == 0)));
            return Some(RESULT.map(|slot| Shaped::uniform(values.rows[values.first(slot)][0])));
        }
        let key = key.filter(|_| !matches!(computation.rule, Rule::Float))?;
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
fn on_rows(
    simd: impl Simd,
    values: &mut Values,
    shapes: &Shapes,
    (computation, outputs): (&Computation, &[[Option<Slot>; 2]; 2]),
    writers: Writers,
) {
    simd.outlined(
        #[inline(always)]
        move || {
            let masks = writers.masks;
            let mut places = Places::default();
            // Loops would not be unrolled, and would cost more than most arithmetic.
            macro_rules! place {
                ($word:literal of $($input:literal),*) => {$(
                    if $input < computation.arity {
                        let slot = computation.inputs[$input][$word];
                        places.inputs[$input][$word] = values.place(simd, shapes, slot, Slot(2 * $input + $word), masks);
                    }
                )*};
            }
            place!(0 of 0, 1, 2, 3);
            if computation.words == 2 {
                place!(1 of 0, 1, 2, 3);
            }
            let mut keeps_others = false;
            macro_rules! open {
                ($([$output:literal, $word:literal]),*) => {$(
                    if let Some(slot) = outputs[$output][$word] {
                        keeps_others |= writers.kept.contains(slot);
                        places.outputs[$output][$word] = values.open(simd, shapes, slot, writers) as u32;
                    }
                )*};
            }
            open!([0, 0], [0, 1], [1, 0], [1, 1]);
            match &computation.action {
                // Whole rows are written faster than some of their lanes.
                Action::Common(common, _) if !keeps_others => {
                    common.execute(simd, &mut values.rows, &places, (span(masks), |_| ALL_LANES))
                }
                Action::Common(common, _) => {
                    common.execute(simd, &mut values.rows, &places, (span(masks), |warp| masks[warp % GANG_WARPS]))
                }
                Action::Lanewise(function, _) => {
                    // Only a copy's address is taken, so that the other arms find the places in registers.
                    function(&mut values.rows, &{ places }, &masks[..values.warps.min(GANG_WARPS)])
                }
                _ => unreachable!("a computation has no other action"),
            }
        },
    )
}
