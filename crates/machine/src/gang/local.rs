//! A gang's local memory. Each word of it is a slot, so that arguments and spilled values keep their shapes.

use std::ops::Range;

use ir::LoadStore;

use super::control::Context;
use super::locate::{Opened, Target};
use super::runner::Common;
use super::slots::{Slot, SlotSet};
use super::values::{Form, Values, Writers};
use super::{Doubt, Masks, NOBODY, active, without};
use crate::simd::Simd;
use crate::step::extend;
use crate::{Mask, Row, first_lane};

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
    #[inline(always)]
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
                let mut pending = mask;
                while pending != 0 {
                    let (at, alike) = take_alike(simd, &opened, warp, &mut pending);
                    let at = at + skip;
                    if local.written[at..at + size].iter().any(|written| alike & !written[warp] != 0) {
                        return Err(UNWRITTEN);
                    }
                    let words = local.words.row(shapes, Slot(at as u32 / 4), warp);
                    row = simd.select(alike, &Row::from_fn(|lane| words[lane] >> (at % 4 * 8)), &row);
                }
                simd.write(&mut values.rows[first + warp], mask, &extend(&row, load.part));
            }
        }
        Ok(())
    }

    #[inline(always)]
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
            let place = values.place(simd, shapes, slot, Slot(0), target.masks);
            for (warp, mut pending) in active(target.masks) {
                let new = &values.rows[place.of(warp)];
                while pending != 0 {
                    let (at, alike) = take_alike(simd, &opened, warp, &mut pending);
                    let at = at + skip;
                    local.written[at..at + size].iter_mut().for_each(|written| written[warp] |= alike);
                    let word = Slot(at as u32 / 4);
                    local.words.expand(simd, shapes, word);
                    let row = local.words.first(word) + warp;
                    let old = &mut local.words.rows[row];
                    let shift = at % 4 * 8;
                    let bits = u32::MAX >> (32 - 8 * size) << shift;
                    *old = simd.select(alike, &Row::from_fn(|lane| old[lane] & !bits | new[lane] << shift & bits), old);
                }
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

/// Takes out of `pending` the lanes that have its first one's offset, and returns that with them.
#[inline(always)]
fn take_alike(simd: impl Simd, opened: &Opened, warp: usize, pending: &mut Mask) -> (usize, Mask) {
    let first = first_lane(*pending);
    let offsets = &opened.rows[warp];
    let alike = *pending & simd.lanes_where(|lane| offsets[lane] == offsets[first]);
    *pending &= !alike;
    (opened.offset(warp, first), alike)
}
