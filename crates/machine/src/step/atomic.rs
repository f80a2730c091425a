//! Atomic read-modify-writes.

use ir::{Atomic, AtomicOperation, Type, UpperHalf, mbarrier};

use super::WarpContext;
use super::locate::Request;
use crate::arithmetic::combine_floats;
use crate::outcome::Stop;
use crate::simd::Simd;
use crate::{AtomicEffect, Group, MemoryObject, Observer, Registers, View, WARP_SIZE, first_lane, lanes};

impl<O: Observer> WarpContext<'_, '_, O> {
    #[inline(always)]
    pub(super) fn atomic(&mut self, simd: impl Simd, group: Group, atomic: &Atomic) -> Result<(), Stop> {
        let size = atomic.ty.bytes();
        let significant = u64::MAX >> (64 - 8 * size);
        let mut request = Request::new(&self.warp.registers, group, &atomic.address, atomic.bytes(), true);
        if atomic.expected.is_some() {
            request.allow_whole_word();
        }
        let mut effect = AtomicEffect { found: [0; WARP_SIZE], wrote: 0, left: [0; WARP_SIZE] };
        while let Some(access) = self.next_access(simd, &mut request) {
            let memory = match access.object {
                MemoryObject::Global(id) => self.grid.memory.view(id),
                MemoryObject::Shared(variable) => {
                    self.grid.peers.view(self.shared, &self.grid.shared_layout, access.peer, variable)
                }
                MemoryObject::Local | MemoryObject::Arguments => {
                    return Err(self.trap(Group { lanes: access.lanes, ..group }, "an atomic on local memory".into()));
                }
            };
            self.grid.observer.before_atomic(&self.warp.active(group), &access, memory);
            let is_shared = matches!(access.object, MemoryObject::Shared(_));
            let is_counter = atomic.operation == AtomicOperation::Add && matches!(atomic.ty, Type::U32 | Type::S32);
            for lane in lanes(access.lanes) {
                let at = access.offsets[lane] as usize;
                if let Some(upper) = &atomic.upper {
                    self.grid.changes +=
                        u64::from(swap_wide(atomic, upper, memory, at, &mut self.warp.registers, lane, &mut effect));
                    continue;
                }
                let operand = self.warp.registers.get(atomic.operand, lane) & significant;
                let expected = atomic.expected.map(|expected| self.warp.registers.get(expected, lane) & significant);
                let change = |old: u64| match expected {
                    _ if is_counter => old.wrapping_add(operand) & significant,
                    Some(expected) if expected != old => old,
                    _ => combine(atomic.operation, atomic.ty, old, operand, is_shared) & significant,
                };
                // No other thread of ours has this block's shared memory, so there the slow instruction is spared.
                let old = if is_shared { memory.load(at, size) } else { memory.update(at, size, change) };
                let new = change(old);
                if is_shared {
                    memory.store(at, size, new);
                }
                if matches!(atomic.operation, AtomicOperation::Arrive { .. }) && mbarrier::is_overrun(old, operand) {
                    let reason = "more arrivals than the `mbarrier`'s phase expects".into();
                    return Err(self.trap(Group { lanes: 1 << lane, ..group }, reason));
                }
                effect.found[lane] = old;
                effect.left[lane] = new;
                effect.wrote |= u32::from(expected.is_none_or(|expected| expected == old)) << lane;
                self.grid.changes += u64::from(new != old);
            }
            for lane in lanes(if atomic.order.on_mbarrier { access.lanes } else { 0 }) {
                if mbarrier::completes_phase(effect.found[lane], effect.left[lane]) {
                    self.grid.peers.complete_phase(access.owner(self.warp.id), access.address(lane));
                }
            }
            self.grid.observer.atomic(&self.warp.active(group), &access, &effect);
            if atomic.result.is_some() {
                let lane = first_lane(access.lanes);
                self.warp.spin.polled(group.position, [access.lanes, access.offsets[lane], effect.found[lane] as u32]);
            }
        }
        if let Some(result) = atomic.result {
            lanes(group.lanes).for_each(|lane| self.warp.registers.set(result, lane, effect.found[lane]));
        }
        if request.refused != 0 { self.refuse(&request) } else { Ok(()) }
    }
}

/// One lane's exchange or compare-and-swap of 128 bits. Says whether it changed memory.
#[inline(never)]
fn swap_wide(
    atomic: &Atomic,
    upper: &UpperHalf,
    memory: View,
    at: usize,
    registers: &mut Registers,
    lane: usize,
    effect: &mut AtomicEffect,
) -> bool {
    let old = [memory.load(at, 8), memory.load(at + 8, 8)];
    let expected = atomic.expected.zip(upper.expected).map(|it| [it.0, it.1].map(|half| registers.get(half, lane)));
    let writes = expected.is_none_or(|expected| expected == old);
    let new = if writes { [atomic.operand, upper.operand].map(|half| registers.get(half, lane)) } else { old };
    memory.store(at, 8, new[0]);
    memory.store(at + 8, 8, new[1]);
    registers.set(upper.result, lane, old[1]);
    (effect.found[lane], effect.left[lane]) = (old[0], new[0]);
    effect.wrote |= u32::from(writes) << lane;
    new != old
}

#[inline]
pub(crate) fn combine(operation: AtomicOperation, ty: Type, old: u64, operand: u64, is_shared: bool) -> u64 {
    let signed = |bits: u64| (bits << (64 - 8 * ty.bytes())) as i64;
    let operand_is_less = if ty.is_signed() { signed(operand) < signed(old) } else { operand < old };
    match operation {
        AtomicOperation::Exchange | AtomicOperation::CompareAndSwap => operand,
        AtomicOperation::Arrive { leaves } => mbarrier::arrive(old, operand, leaves),
        _ if ty.is_float() => combine_floats(operation, ty, old, operand, is_shared),
        AtomicOperation::Add => old.wrapping_add(operand),
        AtomicOperation::Min if operand_is_less => operand,
        AtomicOperation::Max if !operand_is_less => operand,
        AtomicOperation::Min | AtomicOperation::Max => old,
        AtomicOperation::Increment if old >= operand => 0,
        AtomicOperation::Increment => old + 1,
        AtomicOperation::Decrement if old == 0 || old > operand => operand,
        AtomicOperation::Decrement => old - 1,
        AtomicOperation::And => old & operand,
        AtomicOperation::Or => old | operand,
        AtomicOperation::Xor => old ^ operand,
    }
}
