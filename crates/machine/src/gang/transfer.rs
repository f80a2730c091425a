//! Loads and stores.

use ir::LoadStore;

use super::control::Context;
use super::locate::{Demand, Target};
use super::moves::{read_halves, read_pair, read_rows, write_lanes, write_words};
use super::runner::Common;
use super::shapes::{Shaped, Spacing};
use super::slots::Slot;
use super::values::{Form, Writers};
use super::{Doubt, FIRST_WARP, Usage, active, span};
use crate::memory::HALF;
use crate::simd::Simd;
use crate::{Mask, MemoryObject, Position, first_lane};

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
            move || {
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
            move || {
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
        let shape = shaped.map(
            #[inline(always)]
            |it| shapes.get(it.shape),
        );
        let is_broadcast = shape.is_some_and(|shape| shape.spacing == Spacing::Zero);
        let has_same_addresses = shape.is_some_and(|shape| shape.repeats);
        if size == 4 && load.registers.len().is_multiple_of(2) && !is_broadcast {
            for pair in load.registers.as_chunks::<2>().0 {
                let slots = pair.map(|reg| program.slots.of_register(reg));
                read_pair(simd, &opened, (values, shapes), slots, writers, has_same_addresses);
                opened.start = opened.start.wrapping_add(8);
            }
            return;
        }
        for reg in &load.registers {
            let slot = program.slots.of_register(*reg);
            let is_kept = writers.kept.contains(slot);
            if shaped.is_some_and(|it| it.as_uniform().is_some()) {
                let spare = 32 - 8 * size;
                let word = opened.memory.load(opened.start as usize, size) as u32;
                let word = if load.part.is_signed() { ((word << spare) as i32 >> spare) as u32 } else { word };
                values.assign(simd, shapes, slot, Shaped::uniform(word), writers);
            } else {
                let repeats = !is_kept && has_same_addresses;
                let masks = if repeats { &FIRST_WARP } else { writers.masks };
                let own = values.open(simd, shapes, slot, writers);
                let first = if is_kept { values.first(TEMPORARY) } else { own };
                let rows = &mut values.rows[first..][..values.warps];
                match shape.filter(|_| size == 4).map(|shape| (shape.step, shape.spacing)) {
                    Some((Some(4), _)) => {
                        let warps = span(masks);
                        opened.memory.load_rows(simd, opened.offset(warps.start, 0), &mut rows[warps]);
                    }
                    Some((_, Spacing::Four)) => read_halves(
                        &opened,
                        masks,
                        rows,
                        #[inline(always)]
                        |at| opened.memory.load_half_row(simd, at),
                    ),
                    Some((_, Spacing::Zero)) => read_halves(
                        &opened,
                        masks,
                        rows,
                        #[inline(always)]
                        |at| [opened.memory.load(at, 4) as u32; HALF],
                    ),
                    _ => read_rows(simd, &opened, load.part, masks, rows),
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
        let shapes = &calculator.shapes;
        let mut opened = storage.open(shapes, target);
        let size = store.part.bytes();
        let is_shared = matches!(target.object, MemoryObject::Shared(_));
        let is_contiguous = target.is_regular && target.shaped.is_some_and(|it| shapes.get(it.shape).step == Some(4));
        for regs in store.registers.chunks(if size == 4 { 2 } else { 1 }) {
            let low = values.place(simd, shapes, program.slots.of_register(regs[0]), TEMPORARY, target.masks);
            if let Some(high) = regs.get(1) {
                let high = values.place(simd, shapes, program.slots.of_register(*high), Slot(1), target.masks);
                for (warp, mask) in active(target.masks) {
                    write_lanes(simd, &opened, (warp, mask), 8, [low, high].map(|place| &values.rows[place.of(warp)]));
                }
            } else {
                for (warp, mask) in active(target.masks) {
                    let row = &values.rows[low.of(warp)];
                    match size {
                        4 if is_contiguous && mask == Mask::MAX => {
                            opened.memory.store_row(simd, opened.offset(warp, 0), row)
                        }
                        4 => write_words(simd, &opened, (warp, mask), row, is_shared),
                        2 => write_lanes(simd, &opened, (warp, mask), 2, [row; 2]),
                        _ => write_lanes(simd, &opened, (warp, mask), 1, [row; 2]),
                    }
                }
            }
            opened.start = opened.start.wrapping_add(size * regs.len() as u32);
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
