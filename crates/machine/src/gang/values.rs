//! What a gang has in its slots, each in the cheapest form that holds it.

use super::shapes::{Shaped, Shapes};
use super::slots::{Slot, SlotSet};
use super::{GANG_WARPS, Masks};
use crate::arithmetic::Place;
use crate::simd::Simd;
use crate::{Mask, Row};

/// How a slot holds its words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Shaped(Shaped),
    /// Its first row serves all warps.
    Repeated,
    Rows,
}

/// The lanes that write, and the slots that must keep the other lanes' words.
#[derive(Clone, Copy)]
pub(super) struct Writers<'a> {
    pub masks: &'a Masks,
    pub kept: &'a SlotSet,
}

/// The slots of one gang.
pub(super) struct Values {
    pub warps: usize,
    pub forms: Vec<Form>,
    /// A row for each warp, for each slot that can be written.
    pub rows: Vec<Row>,
}

impl Form {
    pub const ZERO: Form = Form::Shaped(Shaped { shape: super::ShapeId::FLAT, offset: 0 });

    #[inline(always)]
    pub fn as_uniform(self) -> Option<u32> {
        if let Form::Shaped(value) = self { value.as_uniform() } else { None }
    }
}

impl Values {
    pub fn new(warps: usize, variables: usize) -> Values {
        Values { warps, forms: vec![Form::ZERO; variables], rows: vec![Row::default(); variables * warps] }
    }

    #[inline(always)]
    pub fn form(&self, slot: Slot) -> Form {
        self.forms[slot.index()]
    }

    /// The index of the slot's first row.
    #[inline(always)]
    pub fn first(&self, slot: Slot) -> usize {
        slot.index() * self.warps
    }

    /// Each warp that has any lanes, with those.
    #[inline(always)]
    pub fn active<'m>(&self, masks: &'m Masks) -> impl Iterator<Item = (usize, Mask)> + use<'m> {
        masks[..self.warps.min(GANG_WARPS)].iter().copied().enumerate().filter(|(_, mask)| *mask != 0)
    }

    #[inline(always)]
    pub fn row(&self, shapes: &Shapes, slot: Slot, warp: usize) -> Row {
        match self.form(slot) {
            Form::Shaped(value) => shapes.row(value, warp),
            Form::Repeated => self.rows[self.first(slot)],
            Form::Rows => self.rows[self.first(slot) + warp],
        }
    }

    /// Where the slot's rows are, for the warps of `masks`. Unless it has them all, they are put in `temporary`, so
    /// that the slot can be written while they are read.
    #[inline(always)]
    pub fn place(&mut self, shapes: &Shapes, slot: Slot, temporary: Slot, masks: &Masks) -> Place {
        let first = self.first(temporary);
        let stride = match self.form(slot) {
            Form::Rows => return Place { first: self.first(slot) as u32, stride: 1 },
            Form::Repeated => {
                self.rows[first] = self.rows[self.first(slot)];
                0
            }
            Form::Shaped(value) if shapes.get(value.shape).repeats => {
                self.rows[first] = shapes.row(value, 0);
                0
            }
            Form::Shaped(value) => {
                for (warp, _) in self.active(masks) {
                    self.rows[first + warp] = shapes.row(value, warp);
                }
                1
            }
        };
        Place { first: first as u32, stride }
    }

    /// Gives the slot a row for each warp.
    #[inline(always)]
    pub fn expand(&mut self, simd: impl Simd, shapes: &Shapes, slot: Slot) {
        if self.form(slot) != Form::Rows {
            simd.outlined(
                #[inline(always)]
                || {
                    let first = self.first(slot);
                    for warp in 0..self.warps {
                        self.rows[first + warp] = self.row(shapes, slot, warp);
                    }
                    self.forms[slot.index()] = Form::Rows;
                },
            );
        }
    }

    /// Readies the slot to have the writers' lanes written, and returns the index of its first row.
    #[inline(always)]
    pub fn open(&mut self, simd: impl Simd, shapes: &Shapes, slot: Slot, writers: Writers) -> usize {
        if writers.kept.contains(slot) {
            self.expand(simd, shapes, slot);
        }
        self.forms[slot.index()] = Form::Rows;
        self.first(slot)
    }

    #[inline(always)]
    pub fn assign(&mut self, simd: impl Simd, shapes: &Shapes, slot: Slot, value: Shaped, writers: Writers) {
        if !writers.kept.contains(slot) {
            self.forms[slot.index()] = Form::Shaped(value);
        } else if self.form(slot) != Form::Shaped(value) {
            simd.outlined(
                #[inline(always)]
                || {
                    let first = self.open(simd, shapes, slot, writers);
                    for (warp, mask) in self.active(writers.masks) {
                        simd.write(&mut self.rows[first + warp], mask, &shapes.row(value, warp));
                    }
                },
            );
        }
    }

    /// Copies a slot of `other`, in its form if that can be.
    #[inline(always)]
    pub fn copy(
        &mut self,
        simd: impl Simd,
        shapes: &Shapes,
        to: Slot,
        (other, from): (&Values, Slot),
        writers: Writers,
    ) {
        if let Form::Shaped(value) = other.form(from) {
            return self.assign(simd, shapes, to, value, writers);
        }
        let first = self.open(simd, shapes, to, writers);
        for (warp, mask) in self.active(writers.masks) {
            simd.write(&mut self.rows[first + warp], mask, &other.row(shapes, from, warp));
        }
    }

    /// The lanes of `among` in which a predicate is true, or false if it is negated.
    #[inline(always)]
    pub fn passing(&self, simd: impl Simd, shapes: &Shapes, (slot, negated): (Slot, bool), among: &Masks) -> Masks {
        let mut masks = [0; GANG_WARPS];
        match self.form(slot) {
            Form::Shaped(value) => match value.as_uniform() {
                Some(word) => masks = [(word as i32 >> 31) as Mask; _],
                None if value.offset == u32::MAX && shapes.get(value.shape).extent == 1 => {
                    masks = shapes.get(value.shape).zeros;
                }
                None => self.active(among).for_each(|(warp, _)| masks[warp] = simd.mask(&shapes.row(value, warp))),
            },
            Form::Repeated => masks = [simd.mask(&self.rows[self.first(slot)]); _],
            Form::Rows => {
                for (mask, row) in masks.iter_mut().zip(&self.rows[self.first(slot)..][..self.warps]) {
                    *mask = simd.mask(row);
                }
            }
        }
        let flip = Mask::from(negated).wrapping_neg();
        std::array::from_fn(|warp| (masks[warp] ^ flip) & among[warp])
    }
}
