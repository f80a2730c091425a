//! Loads, stores and atomics. Only a thread's stack and the arguments hold real values.

use ir::{Address, LoadStore, Op, Order, Reg, Space, Strength};

use super::arithmetic::{Lanes, extender};
use super::registers::Register;
use super::{Mask, Probe, first_lane, lanes, mask_where};
use crate::scan::accesses::Access;
use crate::scan::sample::Input;
use crate::scan::sighting::{Doubt, Habit, Position, Sighting};
use crate::scan::taint::Taint;

/// The generic addresses of one instruction.
struct Target {
    space: Space,
    addresses: Lanes,
    taint: Taint,
}

impl Probe<'_, '_> {
    pub(super) fn access(&mut self, at: Position, active: Mask, control: Taint, guard: Taint) {
        let op = &self.kernel[at.pc].op;
        let Some(address) = op.address() else { return };
        let target = self.target(address, active);
        match (op, target.space) {
            (Op::Load(load), Space::Local | Space::Param) => self.load_private(load, &target, active, guard),
            (Op::Store(store), Space::Local | Space::Param) => self.store_private(store, &target, active, control),
            (Op::Load(load), _) => {
                self.log(at, &target, active, control, load.bytes(), load.order);
                // Only memory that other threads are likely to write changes, and only at barriers.
                let may_change = target.space == Space::Shared || load.order.is_strong();
                let time = if may_change { self.trace.stops.len() as u64 } else { 0 };
                let extend = extender(load.part);
                let size = u64::from(load.part.bytes());
                for (part, &reg) in (0..).zip(&load.registers) {
                    let key = |address: u64| address.wrapping_add(part * size) ^ time << 50;
                    let words = target.addresses.map(|at| extend(self.sample.loaded(key(at)).into()) as u32);
                    self.write(reg, active, &words, target.taint.only(Taint::THREAD) | Taint::LOADED);
                }
            }
            (Op::Store(store), _) => {
                self.use_values(at, &store.registers, active);
                self.log(at, &target, active, control, store.bytes(), store.order);
            }
            (Op::Atomic(atomic), _) => {
                self.use_values(at, &[atomic.operand.reg], active);
                self.log(at, &target, active, control, atomic.ty.bytes(), atomic.order);
                self.invent(at, op, active);
            }
            _ => {}
        }
    }

    fn target(&self, address: &Address, active: Mask) -> Target {
        let base = self.read(address.base);
        let offset = i64::from(address.offset);
        let addresses = match address.space.window() {
            Some(window) => {
                base.map(|base| u64::from(window) << 32 | u64::from(base.wrapping_add_signed(offset) as u32))
            }
            None => base.map(|base| base.wrapping_add_signed(offset)),
        };
        let window = Some((addresses[first_lane(active)] >> 32) as u32);
        let space = [Space::Shared, Space::Local, Space::Param].into_iter().find(|space| space.window() == window);
        Target { space: space.unwrap_or(Space::Global), addresses, taint: self.taint_of(address.base.regs()) }
    }

    fn log(&mut self, at: Position, target: &Target, mut active: Mask, control: Taint, bytes: u32, order: Order) {
        let op = &self.kernel[at.pc].op;
        let invented = Taint::LOADED | Taint::ARGUMENTS | Taint::SPLITS_BLOCK;
        let is_telling = matches!(op, Op::Store(_)) && !control.has(invented);
        if target.space == Space::Shared {
            let inside = self.inside_shared_variables(&target.addresses);
            self.trace.overflows |= is_telling && active & !inside != 0 && !target.taint.has(invented);
            active &= inside;
        }
        if matches!(op, Op::Store(_)) && !target.taint.has(Taint::LOADED) && self.sample.shape[1] > 1 {
            let addresses = || lanes(active).map(|lane| target.addresses[lane]).collect();
            self.trace.stores.entry(at.pc).or_insert_with(addresses);
        }
        // A flag is how lanes wait for one another, not what they race on.
        if order.reads_flag || order.acquire {
            return self.may_have_waited(active);
        }
        let stored = match op {
            Op::Store(store) => {
                let rows = || store.registers.iter().map(|&reg| &self.register(reg).words);
                let digest = |lane: usize| rows().fold(0, |all: u32, words| all.rotate_left(11) ^ words[lane]);
                Some((std::array::from_fn(digest), self.taint_of(store.registers.iter().copied())))
            }
            _ => None,
        };
        let access = Access {
            at,
            lanes: active,
            addresses: target.addresses,
            address_taint: target.taint,
            bytes: bytes.into(),
            writes: !matches!(op, Op::Load(_)),
            is_atomic: matches!(order.strength, Strength::Atomic(_)),
            is_channel: target.space == Space::Shared || order.is_strong(),
            stored,
            doubt: (control.has(Taint::LOADED).then_some(Doubt::Loaded))
                .or((self.unsure & active != 0).then_some(Doubt::Order)),
        };
        if active != 0 {
            self.accesses.add(access, &mut self.trace.sightings);
        }
    }

    fn inside_shared_variables(&self, addresses: &Lanes) -> Mask {
        /// The most dynamic shared memory that any GPU gives a block.
        const DYNAMIC_BYTES: u32 = 227 << 10;
        self.kernel.shared.iter().fold(0, |inside, variable| {
            let size = variable.size.unwrap_or(DYNAMIC_BYTES);
            inside | mask_where(|lane| (addresses[lane] as u32).wrapping_sub(variable.address) < size)
        })
    }

    fn use_values(&mut self, at: Position, regs: &[Reg], active: Mask) {
        for &reg in regs {
            let Register { undefined, shuffle, .. } = *self.register(reg);
            if undefined & active != 0 && self.reported.insert(shuffle) {
                let sighting = Sighting::new(Habit::AbsentLane, [shuffle, at], Some(Doubt::Intent));
                self.trace.sightings.push(Sighting { who: [first_lane(undefined & active) as u32; 2], ..sighting });
            }
        }
    }

    fn load_private(&mut self, load: &LoadStore, target: &Target, active: Mask, guard: Taint) {
        let extend = extender(load.part);
        for (reg, address, group) in parts(load, target, active) {
            let mut word = self.stack.get(&(address / 4)).cloned().unwrap_or(Register::UNWRITTEN);
            if target.space == Space::Param {
                let input = Input::Word(address / 4);
                word = Register::UNWRITTEN;
                word.set(Mask::MAX, Mask::MAX, &[self.sample.value(self.kernel, input); 32], Taint::of(input));
            }
            let words = word.words.map(|word| extend(u64::from(word >> (address % 4 * 8))) as u32);
            self.write(reg, group, &words, word.taint | target.taint | guard);
            self.register_mut(reg).undefine(word.undefined & group, word.shuffle);
        }
    }

    fn store_private(&mut self, store: &LoadStore, target: &Target, active: Mask, control: Taint) {
        for (reg, address, group) in parts(store, target, active) {
            let from = &self.study.registers[reg.index()];
            let shift = address % 4 * 8;
            let place = u32::MAX >> (32 - store.part.bits()) << shift;
            let word = self.stack.entry(address / 4).or_insert(Register::UNWRITTEN);
            let words = std::array::from_fn(|lane| word.words[lane] & !place | from.words[lane] << shift & place);
            let rest = if place == u32::MAX { Taint::NONE } else { word.taint };
            word.set(group, self.live, &words, from.taint | target.taint | rest | control.only(Taint::LOADED));
            word.undefine(from.undefined & group, from.shuffle);
        }
    }
}

/// Each register of a transfer, with each address that it goes to or comes from, and the lanes that use that address.
fn parts(transfer: &LoadStore, target: &Target, mut left: Mask) -> Vec<(Reg, u32, Mask)> {
    let mut parts = Vec::new();
    while left != 0 {
        let address = target.addresses[first_lane(left)];
        let group = left & mask_where(|lane| target.addresses[lane] == address);
        let places = (0..).map(|index| (address as u32).wrapping_add(index * transfer.part.bytes()));
        parts.extend(transfer.registers.iter().zip(places).map(|(&reg, place)| (reg, place, group)));
        left &= !group;
    }
    parts
}
