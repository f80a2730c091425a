//! Loads and stores.

use ir::LoadStore;

use super::control::Context;
use super::locate::{Demand, Opened, Target};
use super::runner::Common;
use super::shapes::{Layout, Shaped, Spacing};
use super::slots::SlotSet;
use super::values::{Form, Writers};
use super::{Doubt, NOBODY, Usage, without};
use crate::memory::HALF;
use crate::simd::{HalfRow, Simd};
use crate::step::extend;
use crate::{Mask, MemoryObject, Position, Row, first_lane, lanes};

/// So few lanes of a half are read one by one, and more all at once.
const FEW: u32 = 5;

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
                let mut pending = *writers.masks;
                while pending != NOBODY {
                    let target = self.locate(simd, &demand, &pending)?;
                    self.announce(&demand, &target)?;
                    let kept = if target.masks == *writers.masks { writers.kept } else { &SlotSet::ALL };
                    let writers = Writers { masks: &target.masks, kept };
                    match target.object {
                        MemoryObject::Local => self.load_local(simd, load, &target, writers)?,
                        _ => self.read(simd, load, &target, writers),
                    }
                    if load.order.is_strong() {
                        self.note_poll(position, &target, load.registers[0]);
                    }
                    pending = without(&pending, &target.masks);
                }
                Ok(())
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
                let mut pending = *writers.masks;
                while pending != NOBODY {
                    let target = self.locate(simd, &demand, &pending)?;
                    self.announce(&demand, &target)?;
                    match target.object {
                        MemoryObject::Local => self.store_local(simd, store, &target)?,
                        _ => self.write(simd, store, &target),
                    }
                    pending = without(&pending, &target.masks);
                }
                Ok(())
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
                let repeats = !is_kept && shaped.is_some_and(|it| shapes.get(it.shape).repeats);
                let masks = if repeats { &[Mask::MAX, 0, 0, 0, 0, 0, 0, 0] } else { writers.masks };
                let first = values.open(simd, shapes, slot, writers);
                for (warp, mask) in values.active(masks) {
                    let row = match size {
                        4 => read_row(simd, &opened, warp, mask, 4),
                        2 => extend(&read_row(simd, &opened, warp, mask, 2), load.part),
                        _ => extend(&read_row(simd, &opened, warp, mask, 1), load.part),
                    };
                    simd.write(&mut values.rows[first + warp], if is_kept { mask } else { Mask::MAX }, &row);
                }
                if repeats {
                    values.forms[slot.index()] = Form::Repeated;
                }
            }
            opened.start = opened.start.wrapping_add(size);
        }
    }

    #[inline(always)]
    fn write(&mut self, simd: impl Simd, store: &LoadStore, target: &Target) {
        let Common { storage, calculator, program, .. } = &mut *self.common;
        let values = &self.gang.values;
        let mut opened = storage.open(&calculator.shapes, target);
        let size = store.part.bytes();
        for reg in &store.registers {
            let slot = program.slots.of_register(*reg);
            for (warp, mask) in values.active(&target.masks) {
                let row = values.row(&calculator.shapes, slot, warp);
                match size {
                    4 => write_row(simd, &opened, warp, mask, 4, &row),
                    2 => write_row(simd, &opened, warp, mask, 2, &row),
                    _ => write_row(simd, &opened, warp, mask, 1, &row),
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
        for (warp, mask) in values.active(&target.masks) {
            let lane = first_lane(mask);
            let found = values.row(&calculator.shapes, program.slots.of_register(result), warp)[lane];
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

/// The words of lanes outside `mask` are unspecified.
#[inline(always)]
fn read_row(simd: impl Simd, opened: &Opened, warp: usize, mask: Mask, size: u32) -> Row {
    let Layout { halves, has_twins } = opened.layout(simd, warp);
    let memory = opened.memory;
    let offsets = &opened.rows[warp];
    let at = |lane: usize| offsets[lane].wrapping_add(opened.start) as usize;
    let mut row = [[0; HALF]; 2];
    for half in 0..2 {
        let first = half * HALF;
        let wanted = if has_twins { mask | mask >> HALF } else { mask >> first } & 0xffff;
        let mut words: HalfRow = [0; HALF];
        match halves[half] {
            _ if half == 1 && has_twins => words = row[0],
            Spacing::Four if size == 4 => words = memory.load_half_row(simd, at(first)),
            Spacing::Zero => words = [memory.load(at(first), size) as u32; HALF],
            _ if wanted.count_ones() <= FEW => {
                lanes(wanted).for_each(|lane| words[lane % HALF] = memory.load(at(first + lane % HALF), size) as u32);
            }
            _ => words = memory.gather(offsets.half(half), opened.start, size),
        }
        row[half] = words;
    }
    Row::of_halves(row)
}

#[inline(always)]
fn write_row(simd: impl Simd, opened: &Opened, warp: usize, mask: Mask, size: u32, row: &Row) {
    let halves = opened.layout(simd, warp).halves;
    let mut rest = mask;
    for (half, own) in [(0, 0xffff), (1, !0xffff)] {
        if size == 4 && halves[half] == Spacing::Four && mask & own == own {
            opened.memory.store_half_row(simd, opened.offset(warp, half * HALF), row.half(half));
            rest &= !own;
        }
    }
    let offsets = &opened.rows[warp];
    for lane in lanes(rest) {
        opened.memory.store(offsets[lane].wrapping_add(opened.start) as usize, size, row[lane].into());
    }
}
