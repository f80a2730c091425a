//! Atomics, in the order that the default schedule gives them: by block, then by warp from one barrier to the next.

use ir::{Atomic, AtomicOperation, Kernel, Op, Pc, Type};
use smallvec::SmallVec;

use super::control::Context;
use super::locate::{Demand, Target};
use super::runner::Common;
use super::slots::Slot;
use super::values::Writers;
use super::{Doubt, Usage, active, warps_of};
use crate::arithmetic::Places;
use crate::simd::Simd;
use crate::step::combine;
use crate::{AllocationId, Memory, MemoryObject, Position, View, lanes};

/// A block with more updates runs on one thread, which need not list them.
const MAX_LISTED: usize = 1 << 23;

/// An operation whose updates give the same in any order, and whose results nobody reads.
type Tally = (AtomicOperation, Type);

/// The atomics since the last barrier, by object.
#[derive(Default)]
pub(super) struct Sequence(SmallVec<[Updated; 4]>);

struct Updated {
    object: MemoryObject,
    /// `None` unless all were of this one tally.
    tally: Option<Tally>,
    last_warp: u32,
    is_out_of_order: bool,
}

/// Atomics on global memory whose results nobody reads, put off until those of earlier blocks have been made.
#[derive(Default)]
pub struct Updates {
    /// Each instruction and allocation, with how many of the offsets and operands are theirs.
    runs: Vec<(Pc, AllocationId, u32)>,
    offsets: Vec<u32>,
    operands: Vec<u64>,
}

pub(super) fn tally_of(atomic: &Atomic) -> Option<Tally> {
    use AtomicOperation::{Add, And, Max, Min, Or, Xor};
    let commutes = matches!(atomic.operation, Add | Min | Max | And | Or | Xor) && !atomic.ty.is_float();
    (commutes && atomic.result.is_none()).then_some((atomic.operation, atomic.ty))
}

impl Sequence {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// `warps` has a bit for each warp of the block.
    fn add(&mut self, object: MemoryObject, tally: Option<Tally>, warps: u32) -> Result<(), Doubt> {
        let index = self.0.iter().position(|known| known.object == object).unwrap_or_else(|| {
            self.0.push(Updated { object, tally, last_warp: 0, is_out_of_order: false });
            self.0.len() - 1
        });
        let known = &mut self.0[index];
        known.tally = known.tally.filter(|_| known.tally == tally);
        known.is_out_of_order |= warps.trailing_zeros() < known.last_warp;
        known.last_warp = known.last_warp.max(warps.ilog2());
        if known.is_out_of_order && known.tally.is_none() { Err(Doubt::TooWide) } else { Ok(()) }
    }
}

impl Updates {
    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    pub fn is_empty(&self) -> bool {
        self.offsets.is_empty()
    }

    /// Nobody else may be applying any meanwhile.
    pub fn apply(&self, kernel: &Kernel, memory: &Memory) {
        let mut all = self.offsets.iter().zip(&self.operands);
        for &(pc, allocation, count) in &self.runs {
            let Op::Atomic(atomic) = &kernel[pc].op else { unreachable!("only atomics are listed") };
            let updater = Updater::new(atomic, memory, MemoryObject::Global(allocation), memory.view(allocation));
            all.by_ref()
                .take(count as usize)
                .for_each(|(at, operand)| _ = updater.update(*at as usize, *operand, None));
        }
    }
}

/// One atomic instruction on one object.
struct Updater<'u> {
    atomic: &'u Atomic,
    memory: View<'u>,
    is_shared: bool,
    /// Only then does it need the processor's own atomics, which are slow.
    is_seen_by_host: bool,
    is_counter: bool,
}

impl<'u> Updater<'u> {
    #[inline(always)]
    fn new(atomic: &'u Atomic, global: &Memory, object: MemoryObject, memory: View<'u>) -> Updater<'u> {
        let is_seen_by_host =
            matches!(object, MemoryObject::Global(id) if global.get(id).is_none_or(|it| it.host_visible));
        let adds_words = atomic.operation == AtomicOperation::Add && matches!(atomic.ty, Type::U32 | Type::S32);
        let is_shared = matches!(object, MemoryObject::Shared(_));
        Updater { atomic, memory, is_shared, is_seen_by_host, is_counter: adds_words && !is_seen_by_host }
    }

    /// Returns what it found.
    #[inline(always)]
    fn update(&self, at: usize, operand: u64, expected: Option<u64>) -> u64 {
        if self.is_counter {
            let old = self.memory.load(at, 4);
            self.memory.store(at, 4, old.wrapping_add(operand));
            return old;
        }
        let Atomic { operation, ty, .. } = *self.atomic;
        let significant = u64::MAX >> (64 - ty.bits());
        let change = |old: u64| match expected {
            Some(expected) if expected & significant != old => old,
            _ => combine(operation, ty, old, operand & significant, self.is_shared) & significant,
        };
        if self.is_seen_by_host {
            return self.memory.update(at, ty.bytes(), change);
        }
        let old = self.memory.load(at, ty.bytes());
        self.memory.store(at, ty.bytes(), change(old));
        old
    }
}

impl Context<'_, '_> {
    #[inline(always)]
    pub fn atomic(
        &mut self,
        simd: impl Simd,
        position: Position,
        atomic: &Atomic,
        writers: Writers,
    ) -> Result<(), Doubt> {
        if atomic.order.on_mbarrier || matches!(atomic.operation, AtomicOperation::Arrive { .. }) {
            return Err(Doubt::Other("an `mbarrier`"));
        }
        let demand = Demand {
            position,
            usage: Usage::Atomic,
            address: &atomic.address,
            order: &atomic.order,
            size: atomic.ty.bytes(),
        };
        self.for_each_target(
            simd,
            &demand,
            writers,
            #[inline(always)]
            |context, target, writers| {
                match (target.object, &context.common.updates) {
                    (MemoryObject::Local | MemoryObject::Arguments, _) => {
                        return Err(Doubt::Other("an atomic on local memory"));
                    }
                    (MemoryObject::Global(_), Some(listed))
                        if atomic.result.is_some() || atomic.expected.is_some() || listed.len() > MAX_LISTED =>
                    {
                        return Err(Doubt::NeedsOneThread);
                    }
                    _ => {}
                }
                let warps = warps_of(target.masks) << context.gang.first_warp;
                context.common.sequence.add(target.object, tally_of(atomic), warps)?;
                simd.outlined(
                    #[inline(always)]
                    || context.update(simd, position.pc, atomic, target, writers),
                );
                if let Some(result) = atomic.result {
                    context.note_poll(position, target, result.reg);
                }
                Ok(())
            },
        )
    }

    #[inline(always)]
    fn update(&mut self, simd: impl Simd, pc: Pc, atomic: &Atomic, target: &Target, writers: Writers) {
        let Common { storage, calculator, program, updates, .. } = &mut *self.common;
        let shapes = &calculator.shapes;
        let values = &mut self.gang.values;
        let mut places = Places::default();
        for (input, value) in [atomic.operand].into_iter().chain(atomic.expected).enumerate() {
            for (word, reg) in value.regs().enumerate() {
                let temporary = Slot((2 * input + word) as u32);
                places.inputs[input][word] =
                    values.place(simd, shapes, program.slots.of_register(reg), temporary, writers.masks);
            }
        }
        for (word, reg) in atomic.result.into_iter().flat_map(|result| result.regs()).enumerate() {
            places.outputs[0][word] = values.open(simd, shapes, program.slots.of_register(reg), writers) as u32;
        }

        let global = storage.memory;
        let opened = storage.open(shapes, target);
        if let (Some(updates), MemoryObject::Global(allocation)) = (updates, target.object) {
            updates.runs.push((pc, allocation, target.masks.iter().map(|mask| mask.count_ones()).sum()));
            for (warp, mask) in active(writers.masks) {
                updates.offsets.extend(lanes(mask).map(|lane| opened.offset(warp, lane) as u32));
                updates
                    .operands
                    .extend(lanes(mask).map(|lane| places.get(&values.rows, 0, atomic.operand.wide, (warp, lane))));
            }
            return;
        }
        let updater = Updater::new(atomic, global, target.object, opened.memory);
        if updater.is_counter {
            // The results go to a temporary if nobody reads them.
            let first = if atomic.result.is_some() { places.outputs[0][0] as usize } else { values.first(Slot(4)) };
            for (warp, mask) in active(writers.masks) {
                let operands = values.rows[places.inputs[0][0].of(warp)];
                let results = &mut values.rows[first + warp];
                for lane in lanes(mask) {
                    results.0[lane] = updater.update(opened.offset(warp, lane), operands[lane].into(), None) as u32;
                }
            }
            return;
        }
        for (warp, mask) in active(writers.masks) {
            for lane in lanes(mask) {
                let operand = places.get(&values.rows, 0, atomic.operand.wide, (warp, lane));
                let expected = atomic.expected.map(|expected| places.get(&values.rows, 1, expected.wide, (warp, lane)));
                let found = updater.update(opened.offset(warp, lane), operand, expected);
                if let Some(result) = atomic.result {
                    places.set(&mut values.rows, 0, result.wide, (warp, lane), found);
                }
            }
        }
    }
}
