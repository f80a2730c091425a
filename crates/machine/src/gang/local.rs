//! A gang's local memory. Each word of it is a slot, so that arguments and spilled values keep their shapes.

use std::ops::Range;

use ir::LoadStore;

use super::control::Context;
use super::locate::Target;
use super::runner::Common;
use super::slots::{Slot, SlotSet};
use super::values::{Form, Values, Writers};
use super::{Doubt, Masks, NOBODY, active, without};
use crate::arithmetic::threads;
use crate::simd::Simd;
use crate::step::extend;
use crate::{Row, lanes};

/// For each thread. A gang's is 256 times this.
const MAX_BYTES: u32 = 32 << 10;
const UNWRITTEN: Doubt = Doubt::Other("local memory is read before it is written");

/// The stacks of a gang's lanes.
pub(super) struct Local {
    words: Values,
    /// For each byte, the lanes that have written it.
    written: Vec<Masks>,
}

impl Local {
    pub fn new(warps: usize) -> Local {
        Local { words: Values::new(warps, 0), written: Vec::new() }
    }

    pub fn clear(&mut self) {
        self.written.clear();
    }

    pub fn forget(&mut self, bytes: Range<u32>, masks: &Masks) {
        let bytes = self.written.iter_mut().take(bytes.end as usize).skip(bytes.start as usize);
        bytes.for_each(|written| *written = without(written, masks));
    }

    fn reserve(&mut self, end: u32) -> Result<(), Doubt> {
        if end > MAX_BYTES {
            return Err(Doubt::Other("much local memory"));
        }
        let words = end.div_ceil(4) as usize;
        self.written.resize(self.written.len().max(4 * words), NOBODY);
        if words > self.words.forms.len() {
            self.words.forms.resize(words, Form::ZERO);
            self.words.rows.resize(words * self.words.warps, Row::default());
        }
        Ok(())
    }
}

impl Context<'_, '_> {
    #[inline(never)]
    pub fn load_local(
        &mut self,
        simd: impl Simd,
        load: &LoadStore,
        target: &Target,
        writers: Writers,
    ) -> Result<(), Doubt> {
        let Common { storage, calculator, program, .. } = &mut *self.common;
        let shapes = &calculator.shapes;
        let opened = storage.open(shapes, target);
        let super::control::Gang { values, local, .. } = &mut *self.gang;
        local.reserve(target.reach.end)?;
        let size = load.part.bytes() as usize;
        for (skip, reg) in (0..).step_by(size).zip(&load.registers) {
            let slot = program.slots.of_register(*reg);
            if let Some(at) = common_offset(target, load).map(|at| at + skip) {
                if local.written[at..at + size].iter().any(|written| without(target.masks, written) != NOBODY) {
                    return Err(UNWRITTEN);
                }
                values.copy(simd, shapes, slot, (&local.words, Slot(at as u32 / 4)), writers);
                continue;
            }
            let first = values.open(simd, shapes, slot, writers);
            for (warp, mask) in active(target.masks) {
                let mut row = Row::default();
                for lane in lanes(mask) {
                    let at = opened.offset(warp, lane) + skip;
                    if local.written[at..at + size].iter().any(|written| written[warp] >> lane & 1 == 0) {
                        return Err(UNWRITTEN);
                    }
                    let word = Slot(at as u32 / 4);
                    local.words.expand(simd, shapes, word);
                    row.0[lane] = local.words.rows[local.words.first(word) + warp][lane] >> (at % 4 * 8);
                }
                values.rows[first + warp].blend(mask, &extend(&row, load.part));
            }
        }
        Ok(())
    }

    #[inline(never)]
    pub fn store_local(&mut self, simd: impl Simd, store: &LoadStore, target: &Target) -> Result<(), Doubt> {
        let Common { storage, calculator, program, .. } = &mut *self.common;
        let shapes = &calculator.shapes;
        let opened = storage.open(shapes, target);
        let super::control::Gang { values, local, paths, .. } = &mut *self.gang;
        local.reserve(target.reach.end)?;
        let size = store.part.bytes() as usize;
        for (skip, reg) in (0..).step_by(size).zip(&store.registers) {
            let slot = program.slots.of_register(*reg);
            if let Some(at) = common_offset(target, store).map(|at| at + skip) {
                let bytes = &mut local.written[at..at + size];
                let others = without(&paths.live, target.masks);
                let is_needed = bytes.iter().any(|written| without(&others, written) != others);
                let writers =
                    Writers { masks: target.masks, kept: if is_needed { &SlotSet::ALL } else { &SlotSet::EMPTY } };
                bytes
                    .iter_mut()
                    .for_each(|written| *written = std::array::from_fn(|warp| written[warp] | target.masks[warp]));
                local.words.copy(simd, shapes, Slot(at as u32 / 4), (values, slot), writers);
                continue;
            }
            let place = values.place(shapes, slot, Slot(0), target.masks);
            for (warp, lane) in threads(target.masks) {
                let at = opened.offset(warp, lane) + skip;
                local.written[at..at + size].iter_mut().for_each(|written| written[warp] |= 1 << lane);
                let word = Slot(at as u32 / 4);
                local.words.expand(simd, shapes, word);
                let row = local.words.first(word) + warp;
                let old = &mut local.words.rows[row].0[lane];
                let shift = at % 4 * 8;
                let bits = u32::MAX >> (32 - 8 * size) << shift;
                *old = *old & !bits | values.rows[place.of(warp)][lane] << shift & bits;
            }
        }
        Ok(())
    }
}

/// The offset, if all lanes move whole words at the same one.
fn common_offset(target: &Target, transfer: &LoadStore) -> Option<usize> {
    (transfer.part.bytes() == 4 && target.reach.len() == transfer.bytes() as usize)
        .then_some(target.reach.start as usize)
}
