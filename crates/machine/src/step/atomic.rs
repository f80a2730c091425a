//! Atomic read-modify-writes.

use ir::{Atomic, AtomicOperation, Type, mbarrier};

use super::Core;
use super::locate::Request;
use crate::arithmetic::combine_floats;
use crate::outcome::Stop;
use crate::simd::Simd;
use crate::{AtomicEffect, Group, Observer, Place, WARP_SIZE, first_lane, lanes, read_le};

impl<O: Observer> Core<'_, '_, O> {
    #[inline(always)]
    pub(super) fn atomic(&mut self, simd: impl Simd, group: Group, atomic: &Atomic) -> Result<(), Stop> {
        let size = atomic.ty.bytes();
        let significant = u64::MAX >> (64 - 8 * size);
        let mut request = Request::new(&self.warp.registers, group, &atomic.address, size, true);
        let mut effect = AtomicEffect { found: [0; WARP_SIZE], wrote: 0 };
        while let Some(access) = self.next_access(simd, &mut request) {
            let memory = match access.place {
                Place::Global(id) => self.grid.memory.bytes(id),
                Place::Shared(variable) => &mut self.shared[self.grid.shared_layout.storage(variable)],
                Place::Local | Place::Arguments => {
                    return Err(self.trap(Group { lanes: access.lanes, ..group }, "an atomic on local memory".into()));
                }
            };
            self.grid.observer.before_atomic(&self.warp.active(group), &access, memory);
            let is_shared = matches!(access.place, Place::Shared(_));
            let is_counter = atomic.operation == AtomicOperation::Add && matches!(atomic.ty, Type::U32 | Type::S32);
            if is_counter {
                let operands = &self.warp.registers[atomic.operand.reg];
                for lane in lanes(access.lanes) {
                    let bytes = &mut memory[access.offsets[lane] as usize..][..4];
                    let old: u32 = bytemuck::pod_read_unaligned(bytes);
                    bytes.copy_from_slice(&old.wrapping_add(operands[lane]).to_le_bytes());
                    effect.found[lane] = old.into();
                    self.grid.changes += u64::from(operands[lane] != 0);
                }
                effect.wrote |= access.lanes;
            }
            for lane in lanes(if is_counter { 0 } else { access.lanes }) {
                let (at, registers) = (access.offsets[lane] as usize, &self.warp.registers);
                let old = read_le(memory, at, size);
                effect.found[lane] = old;
                if atomic.expected.is_none_or(|expected| registers.get(expected, lane) & significant == old) {
                    let operand = registers.get(atomic.operand, lane) & significant;
                    let new = combine(atomic.operation, atomic.ty, old, operand, is_shared) & significant;
                    memory[at..at + size as usize].copy_from_slice(&new.to_le_bytes()[..size as usize]);
                    self.grid.changes += u64::from(new != old);
                    effect.wrote |= 1 << lane;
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

pub(super) fn combine(operation: AtomicOperation, ty: Type, old: u64, operand: u64, is_shared: bool) -> u64 {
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
