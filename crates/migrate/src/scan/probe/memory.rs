//! Loads, stores and atomics. Only a thread's stack and the arguments hold real values.

use ir::{Address, LoadStore, Op, Order, Reg, Space, Strength};
use machine::{Mask, Row, first_lane, lanes};

use super::registers::{History, Lanes, extended};
use super::{Probe, mask_where};
use crate::scan::accesses::Access;
use crate::scan::candidate::{Candidate, Doubt, Position, Rule};
use crate::scan::provenance::Provenance;
use crate::scan::sample::Input;

const UNWRITTEN_WORD: (Row, History) = (Row([0; 32]), History::UNWRITTEN);

/// The generic addresses of one instruction.
struct Target {
    space: Space,
    addresses: Lanes,
    provenance: Provenance,
}

impl Probe<'_, '_> {
    pub(super) fn access(&mut self, at: Position, active: Mask, control: Provenance, guard: Provenance) {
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
                let size = u64::from(load.part.bytes());
                for (part, &reg) in (0..).zip(&load.registers) {
                    let key = |address: u64| address.wrapping_add(part * size) ^ time << 50;
                    let words =
                        Row(target.addresses.map(|at| extended(self.sample.loaded(key(at)).into(), load.part) as u32));
                    self.write(reg, active, &words, target.provenance.only(Provenance::THREAD) | Provenance::LOADED);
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
        let addresses: Lanes = std::array::from_fn(|lane| self.analysis.registers.address(address, lane));
        let window = Some((addresses[first_lane(active)] >> 32) as u32);
        let space = [Space::Shared, Space::Local, Space::Param].into_iter().find(|space| space.window() == window);
        Target { space: space.unwrap_or(Space::Global), addresses, provenance: self.provenance_of(address.base.regs()) }
    }

    fn log(&mut self, at: Position, target: &Target, mut active: Mask, control: Provenance, bytes: u32, order: Order) {
        let op = &self.kernel[at.pc].op;
        let invented = Provenance::LOADED | Provenance::ARGUMENTS | Provenance::SPLITS_BLOCK;
        let is_telling = matches!(op, Op::Store(_)) && !control.has(invented);
        if target.space == Space::Shared {
            let inside = self.inside_shared_variables(&target.addresses);
            self.trace.overflows |= is_telling && active & !inside != 0 && !target.provenance.has(invented);
            active &= inside;
        }
        if matches!(op, Op::Store(_)) && !target.provenance.has(Provenance::LOADED) && self.sample.shape[1] > 1 {
            let addresses = || lanes(active).map(|lane| target.addresses[lane]).collect();
            self.trace.stores.entry(at.pc).or_insert_with(addresses);
        }
        // A flag is how lanes wait for one another, not what they race on.
        if order.reads_flag || order.acquire {
            return self.may_have_waited(active);
        }
        let stored = match op {
            Op::Store(store) => {
                let rows = || store.registers.iter().map(|&reg| self.row(reg));
                let digest = |lane: usize| rows().fold(0, |all: u32, words| all.rotate_left(11) ^ words[lane]);
                Some((std::array::from_fn(digest), self.provenance_of(store.registers.iter().copied())))
            }
            _ => None,
        };
        let access = Access {
            at,
            lanes: active,
            addresses: target.addresses,
            address_provenance: target.provenance,
            bytes: bytes.into(),
            writes: !matches!(op, Op::Load(_)),
            is_atomic: matches!(order.strength, Strength::Atomic(_)),
            is_channel: target.space == Space::Shared || order.is_strong(),
            stored,
            doubt: (control.has(Provenance::LOADED).then_some(Doubt::Loaded))
                .or((self.unsure & active != 0).then_some(Doubt::Order)),
        };
        if active != 0 {
            self.accesses.add(access, &mut self.trace.candidates);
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
            let History { undefined, shuffle, .. } = *self.history(reg);
            if undefined & active != 0 && self.reported.insert(shuffle) {
                let candidate = Candidate::new(Rule::AbsentLane, [shuffle, at], Some(Doubt::Intent));
                self.trace.candidates.push(Candidate { who: [first_lane(undefined & active) as u32; 2], ..candidate });
            }
        }
    }

    fn load_private(&mut self, load: &LoadStore, target: &Target, active: Mask, guard: Provenance) {
        for (reg, address, group) in parts(load, target, active) {
            let (mut words, mut history) = self.stack.get(&(address / 4)).copied().unwrap_or(UNWRITTEN_WORD);
            if target.space == Space::Param {
                let input = Input::Word(address / 4);
                words = Row::splat(self.sample.value(self.kernel, input));
                history = History::UNWRITTEN;
                history.provenance = Provenance::of(input);
            }
            let words = Row::from_fn(|lane| extended(u64::from(words[lane] >> (address % 4 * 8)), load.part) as u32);
            self.write(reg, group, &words, history.provenance | target.provenance | guard);
            self.history_mut(reg).undefine(history.undefined & group, history.shuffle);
        }
    }

    fn store_private(&mut self, store: &LoadStore, target: &Target, active: Mask, control: Provenance) {
        for (reg, address, group) in parts(store, target, active) {
            let from = *self.history(reg);
            let new = *self.row(reg);
            let shift = address % 4 * 8;
            let place = u32::MAX >> (32 - store.part.bits()) << shift;
            let (words, history) = self.stack.entry(address / 4).or_insert(UNWRITTEN_WORD);
            words.blend(group, &Row::from_fn(|lane| words[lane] & !place | new[lane] << shift & place));
            let rest = if place == u32::MAX { Provenance::NONE } else { history.provenance };
            history.write(
                group,
                self.live,
                from.provenance | target.provenance | rest | control.only(Provenance::LOADED),
            );
            history.undefine(from.undefined & group, from.shuffle);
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
