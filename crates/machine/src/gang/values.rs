//! What a gang has in its slots, each in the cheapest form that holds it.

use super::shapes::{ShapeId, Shaped, Shapes};
use super::slots::{Slot, SlotSet};
use super::{FIRST_WARP, GANG_WARPS, Masks, active};
use crate::arithmetic::Place;
use crate::simd::Simd;
use crate::{Mask, Row};

/// How a slot holds its words: as a shape and an offset, or in rows, for which stand two numbers that no shape has.
/// It is one number, since a processor is slow to read at once what it has just written in halves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Form(u64);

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
    pub const ZERO: Form = Form(0);
    /// Its first row serves all warps.
    pub const REPEATED: Form = Form(u32::MAX as u64 - 1);
    pub const ROWS: Form = Form(u32::MAX as u64);

    #[inline(always)]
    pub fn shaped(value: Shaped) -> Form {
        Form(u64::from(value.offset) << 32 | u64::from(value.shape.0))
    }

    #[inline(always)]
    pub fn as_shaped(self) -> Option<Shaped> {
        let value = Shaped { shape: ShapeId(self.0 as u32), offset: (self.0 >> 32) as u32 };
        (value.shape.0 < Form::REPEATED.0 as u32).then_some(value)
    }

    #[inline(always)]
    pub fn as_uniform(self) -> Option<u32> {
        self.as_shaped()?.as_uniform()
    }

    #[inline(always)]
    pub fn is_rows(self) -> bool {
        self == Form::ROWS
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

    #[inline(always)]
    pub fn row(&self, shapes: &Shapes, slot: Slot, warp: usize) -> Row {
        let form = self.form(slot);
        match form.as_shaped() {
            Some(value) => shapes.row(value, warp),
            None => self.rows[self.first(slot) + if form.is_rows() { warp } else { 0 }],
        }
    }

    #[inline(always)]
    pub fn word(&self, shapes: &Shapes, slot: Slot, (warp, lane): (usize, usize)) -> u32 {
        let form = self.form(slot);
        match form.as_shaped() {
            Some(value) => shapes.get(value.shape).rows[warp][lane].wrapping_add(value.offset),
            None => self.rows[self.first(slot) + if form.is_rows() { warp } else { 0 }][lane],
        }
    }

    /// Where the slot's rows are, for the warps of `masks`. Unless it has them all, they are put in `temporary`, so
    /// that the slot can be written while they are read.
    #[inline(always)]
    pub fn place(&mut self, simd: impl Simd, shapes: &Shapes, slot: Slot, temporary: Slot, masks: &Masks) -> Place {
        let form = self.form(slot);
        if form.is_rows() {
            return Place { first: self.first(slot) as u32, stride: 1 };
        }
        let first = self.first(temporary);
        let stride = match form.as_shaped() {
            None => {
                self.rows[first] = self.rows[self.first(slot)];
                0
            }
            Some(Shaped { shape: ShapeId::FLAT, offset }) => {
                self.rows[first] = Row::splat(offset);
                0
            }
            Some(value) => simd.outlined(
                #[inline(always)]
                move || {
                    let repeats = shapes.get(value.shape).repeats;
                    for (warp, _) in active(if repeats { &FIRST_WARP } else { masks }) {
                        self.rows[first + warp] = shapes.row(value, warp);
                    }
                    u32::from(!repeats)
                },
            ),
        };
        Place { first: first as u32, stride }
    }

    /// Gives the slot a row for each warp.
    #[inline(always)]
    pub fn expand(&mut self, simd: impl Simd, shapes: &Shapes, slot: Slot) {
        if !self.form(slot).is_rows() {
            simd.outlined(
                #[inline(always)]
                || {
                    let first = self.first(slot);
                    for warp in 0..self.warps {
                        self.rows[first + warp] = self.row(shapes, slot, warp);
                    }
                    self.forms[slot.index()] = Form::ROWS;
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
        self.forms[slot.index()] = Form::ROWS;
        self.first(slot)
    }

    #[inline(always)]
    pub fn assign(&mut self, simd: impl Simd, shapes: &Shapes, slot: Slot, value: Shaped, writers: Writers) {
        if !writers.kept.contains(slot) {
            self.forms[slot.index()] = Form::shaped(value);
        } else if self.form(slot) != Form::shaped(value) {
            simd.outlined(
                #[inline(always)]
                || {
                    let first = self.open(simd, shapes, slot, writers);
                    for (warp, mask) in active(writers.masks) {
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
        if let Some(value) = other.form(from).as_shaped() {
            return self.assign(simd, shapes, to, value, writers);
        }
        let first = self.open(simd, shapes, to, writers);
        for (warp, mask) in active(writers.masks) {
            simd.write(&mut self.rows[first + warp], mask, &other.row(shapes, from, warp));
        }
    }

    /// The lanes of `among` in which a predicate is true, or false if it is negated.
    #[inline(always)]
    pub fn passing(&self, simd: impl Simd, shapes: &Shapes, (slot, negated): (Slot, bool), among: &Masks) -> Masks {
        let form = self.form(slot);
        let masks = match (form.as_uniform(), form.as_shaped()) {
            (Some(word), _) => [(word as i32 >> 31) as Mask; GANG_WARPS],
            (_, Some(value)) if value.offset == u32::MAX && shapes.get(value.shape).extent == 1 => {
                shapes.get(value.shape).zeros
            }
            _ if form.is_rows() && self.warps == GANG_WARPS => {
                let rows = &self.rows[self.first(slot)..][..GANG_WARPS];
                let mut masks = [0; GANG_WARPS];
                for warp in 0..GANG_WARPS {
                    masks[warp] = simd.mask(&rows[warp]);
                }
                masks
            }
            _ => {
                let mut masks = [0; GANG_WARPS];
                for (warp, _) in active(among) {
                    masks[warp] = simd.mask(&self.row(shapes, slot, warp));
                }
                masks
            }
        };
        let flip = Mask::from(negated).wrapping_neg();
        std::array::from_fn(|warp| (masks[warp] ^ flip) & among[warp])
    }
}
