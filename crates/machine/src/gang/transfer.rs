//! Loads and stores.

use ir::{LoadStore, Type};

use super::control::Context;
use super::locate::{Demand, Opened, Target};
use super::runner::Common;
use super::shapes::{Layout, Shaped, Spacing};
use super::slots::Slot;
use super::values::{Form, Writers};
use super::{Doubt, Masks, Usage, active};
use crate::memory::HALF;
use crate::simd::{HalfRow, Simd};
use crate::step::extend;
use crate::{Mask, MemoryObject, Position, Row, first_lane, lanes};

/// So few lanes of a half are read one by one, and more all at once.
const FEW: u32 = 3;
const FIRST_WARP: Masks = [Mask::MAX, 0, 0, 0, 0, 0, 0, 0];
const TEMPORARY: Slot = Slot(0);

impl Context<'_, '_> {
    #[inline(always)]
    pub fn load(
        &mut self,
        simd: impl Simd,
        position: Position,
        load: &LoadStore,
        writers: Writers,
    ) -> Result<(), Doubt> {
        simd.outlined(
            #[inline(always)]
            || {
                let demand = demand(position, Usage::Load, load)?;
                self.for_each_target(
                    simd,
                    &demand,
                    writers,
                    #[inline(always)]
                    |context, target, writers| {
                        match target.object {
                            MemoryObject::Local => simd.outlined(
                                #[inline(always)]
                                || context.load_local(simd, load, target, writers),
                            )?,
                            _ => context.read(simd, load, target, writers),
                        }
                        if load.order.is_strong() {
                            context.note_poll(position, target, load.registers[0]);
                        }
                        Ok(())
                    },
                )
            },
        )
    }

    #[inline(always)]
    pub fn store(
        &mut self,
        simd: impl Simd,
        position: Position,
        store: &LoadStore,
        writers: Writers,
    ) -> Result<(), Doubt> {
        simd.outlined(
            #[inline(always)]
            || {
                let demand = demand(position, Usage::Store, store)?;
                self.for_each_target(
                    simd,
                    &demand,
                    writers,
                    #[inline(always)]
                    |context, target, _| {
                        match target.object {
                            MemoryObject::Local => simd.outlined(
                                #[inline(always)]
                                || context.store_local(simd, store, target),
                            )?,
                            _ => context.write(simd, store, target),
                        }
                        Ok(())
                    },
                )
            },
        )
    }

    #[inline(always)]
    fn read(&mut self, simd: impl Simd, load: &LoadStore, target: &Target, writers: Writers) {
        let Common { storage, calculator, program, .. } = &mut *self.common;
        let shapes = &calculator.shapes;
        let values = &mut self.gang.values;
        let mut opened = storage.open(shapes, target);
        let size = load.part.bytes();
        let shaped = target.shaped.filter(|_| target.is_regular);
        for reg in &load.registers {
            let slot = program.slots.of_register(*reg);
            let is_kept = writers.kept.contains(slot);
            if shaped.is_some_and(|it| it.as_uniform().is_some()) {
                let spare = 32 - 8 * size;
                let word = opened.memory.load(opened.start as usize, size) as u32;
                let word = if load.part.is_signed() { ((word << spare) as i32 >> spare) as u32 } else { word };
                values.assign(simd, shapes, slot, Shaped::uniform(word), writers);
            } else {
                let shape = shaped.map(
                    #[inline(always)]
                    |it| shapes.get(it.shape),
                );
                let repeats = !is_kept && shape.is_some_and(|shape| shape.repeats);
                let masks = if repeats { &FIRST_WARP } else { writers.masks };
                let own = values.open(simd, shapes, slot, writers);
                let first = if is_kept { values.first(TEMPORARY) } else { own };
                let rows = &mut values.rows[first..][..values.warps];
                if size == 4 && shape.is_some_and(|shape| shape.is_of_words) {
                    for (warp, _) in active(masks) {
                        let [low, high] = rows[warp].halves_mut();
                        *low = opened.memory.load_half_row(simd, opened.offset(warp, 0));
                        *high = opened.memory.load_half_row(simd, opened.offset(warp, HALF));
                    }
                } else {
                    read_rows(simd, &opened, load.part, masks, rows);
                }
                if repeats {
                    values.forms[slot.index()] = Form::REPEATED;
                } else if is_kept {
                    for (warp, mask) in active(masks) {
                        let row = values.rows[first + warp];
                        simd.write(&mut values.rows[own + warp], mask, &row);
                    }
                }
            }
            opened.start = opened.start.wrapping_add(size);
        }
    }

    #[inline(always)]
    fn write(&mut self, simd: impl Simd, store: &LoadStore, target: &Target) {
        let Common { storage, calculator, program, .. } = &mut *self.common;
        let values = &mut self.gang.values;
        let mut opened = storage.open(&calculator.shapes, target);
        let size = store.part.bytes();
        for reg in &store.registers {
            let slot = program.slots.of_register(*reg);
            let place = values.place(&calculator.shapes, slot, TEMPORARY, target.masks);
            let is_shared = matches!(target.object, MemoryObject::Shared(_));
            for (warp, mask) in active(target.masks) {
                let row = &values.rows[place.of(warp)];
                match size {
                    4 => write_words(simd, &opened, (warp, mask), row, is_shared),
                    2 => write_lanes(&opened, (warp, mask), 2, row),
                    _ => write_lanes(&opened, (warp, mask), 1, row),
                }
            }
            opened.start = opened.start.wrapping_add(size);
        }
    }

    /// Tells each warp's watch what the plain step would.
    #[inline(never)]
    pub fn note_poll(&mut self, position: Position, target: &Target, result: ir::Reg) {
        let Common { storage, calculator, program, .. } = &mut *self.common;
        let opened = storage.open(&calculator.shapes, target);
        let values = &self.gang.values;
        for (warp, mask) in active(target.masks) {
            let lane = first_lane(mask);
            let found = values.word(&calculator.shapes, program.slots.of_register(result), (warp, lane));
            self.gang.spins[warp].polled(position, [mask, opened.offset(warp, lane) as u32, found]);
        }
    }
}

#[inline(always)]
fn demand(position: Position, usage: Usage, transfer: &LoadStore) -> Result<Demand<'_>, Doubt> {
    if transfer.order.on_mbarrier {
        return Err(Doubt::Other("an `mbarrier`"));
    }
    Ok(Demand { position, usage, address: &transfer.address, order: &transfer.order, size: transfer.bytes() })
}

/// The words of lanes outside `masks` are unspecified.
#[inline(always)]
fn read_rows(simd: impl Simd, opened: &Opened, part: Type, masks: &Masks, rows: &mut [Row]) {
    simd.outlined(
        #[inline(always)]
        || {
            for (warp, mask) in active(masks) {
                let row = &mut rows[warp];
                match part.bytes() {
                    4 => read_row(simd, opened, (warp, mask), 4, row),
                    2 => read_row(simd, opened, (warp, mask), 2, row),
                    _ => read_row(simd, opened, (warp, mask), 1, row),
                }
            }
            if part.is_signed() && part.bytes() < 4 {
                for (warp, _) in active(masks) {
                    rows[warp] = extend(&rows[warp], part);
                }
            }
        },
    )
}

#[inline(always)]
fn read_row(simd: impl Simd, opened: &Opened, (warp, mask): (usize, Mask), size: u32, row: &mut Row) {
    let Layout { halves, has_twins } = opened.layout(simd, warp);
    let offsets = &opened.rows[warp];
    let [low, high] = row.halves_mut();
    let wanted = if has_twins { mask | mask >> HALF } else { mask };
    read_half(simd, opened, (offsets.half(0), halves[0]), wanted & 0xffff, size, low);
    if has_twins {
        *high = *low;
    } else {
        read_half(simd, opened, (offsets.half(1), halves[1]), mask >> HALF, size, high);
    }
}

#[inline(always)]
fn read_half(
    simd: impl Simd,
    opened: &Opened,
    (offsets, spacing): (&HalfRow, Spacing),
    wanted: Mask,
    size: u32,
    words: &mut HalfRow,
) {
    let Opened { memory, start, .. } = *opened;
    let at = |lane: usize| offsets[lane % HALF].wrapping_add(start) as usize;
    match spacing {
        Spacing::Four if size == 4 => *words = memory.load_half_row(simd, at(0)),
        Spacing::Zero => *words = [memory.load(at(0), size) as u32; HALF],
        _ if wanted.count_ones() <= FEW => {
            for lane in lanes(wanted) {
                words[lane % HALF] = memory.load(at(lane), size) as u32;
            }
        }
        _ => {
            for (lane, word) in words.iter_mut().enumerate() {
                *word = memory.load(at(lane), size) as u32;
            }
        }
    }
}

/// In shared memory, which no other thread has, idle lanes may write back what is there.
#[inline(always)]
fn write_words(simd: impl Simd, opened: &Opened, (warp, mask): (usize, Mask), row: &Row, is_shared: bool) {
    if opened.layout(simd, warp).halves != [Spacing::Four; 2] || mask != Mask::MAX && !is_shared {
        return write_lanes(opened, (warp, mask), 4, row);
    }
    let memory = opened.memory;
    let low = opened.offset(warp, 0);
    let high = opened.offset(warp, HALF);
    if mask == Mask::MAX {
        memory.store_half_row(simd, low, row.half(0));
        return memory.store_half_row(simd, high, row.half(1));
    }
    // The halves may overlap, so each reads what the other has left.
    for (half, at) in [(0, low), (1, high)] {
        let old = memory.load_half_row(simd, at);
        memory.store_half_row(simd, at, simd.select(mask, row, &Row::of_halves([old; 2])).half(half));
    }
}

#[inline(always)]
fn write_lanes(opened: &Opened, (warp, mask): (usize, Mask), size: u32, row: &Row) {
    let Opened { memory, start, .. } = *opened;
    let offsets = &opened.rows[warp];
    for lane in lanes(mask) {
        memory.store(offsets[lane].wrapping_add(start) as usize, size, row[lane].into());
    }
}
