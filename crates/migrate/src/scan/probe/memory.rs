//! Loads, stores and atomics. Only a thread's stack and the arguments hold real values.

use ir::{Address, LoadStore, Op, Reg, Space, Strength};
use machine::{Mask, Row, first_lane};

use super::registers::{History, Lanes, extended};
use super::{Probe, mask_where};
use crate::scan::candidate::{Candidate, Doubt, Position, Rule};
use crate::scan::provenance::Provenance;
use crate::scan::sample::Input;
use crate::scan::slice::{Node, Use};

const UNWRITTEN_WORD: (Row, History) = (Row([0; 32]), History::UNWRITTEN);

/// The generic addresses of one instruction.
pub(super) struct Target {
    pub space: Space,
    pub addresses: Lanes,
    pub provenance: Provenance,
}

impl Probe<'_, '_> {
    pub(super) fn access(&mut self, at: Position, active: Mask, control: Provenance, guard: Provenance) {
        let op = &self.kernel[at.pc].op;
        let Some(address) = op.address() else { return };
        let target = self.target(address, active);
        self.record_use(address.base.regs(), active, Use::Surely);
        match (op, target.space) {
            (Op::Load(load), Space::Local | Space::Param) => self.load_private(load, &target, active, guard),
            (Op::Store(store), Space::Local | Space::Param) => self.store_private(store, &target, active, control),
            (Op::Load(load), _) => {
                let loaded: Vec<Node> = load.registers.iter().map(|_| self.trace.slice.new_node()).collect();
                self.log(at, &target, active, control, load.bytes(), loaded.clone());
                // A compiler makes up no volatile load. If nothing reads one, the source's use of it was optimised away.
                if load.order.strength == Strength::Volatile && load.order.unread_parts & 1 != 0 && loaded.len() == 1 {
                    self.trace.slice.record(Some(loaded[0]), active, Use::Surely);
                }
                // Only memory that other threads are likely to write changes, and only at barriers.
                let may_change = target.space == Space::Shared || load.order.is_strong();
                let time = if may_change { self.trace.stops.len() as u64 } else { 0 };
                let size = u64::from(load.part.bytes());
                for (part, &reg) in (0..).zip(&load.registers) {
                    let key = |address: u64| address.wrapping_add(part * size) ^ time << 50;
                    let words =
                        Row(target.addresses.map(|at| extended(self.sample.loaded(key(at)).into(), load.part) as u32));
                    self.write(reg, active, &words, target.provenance.only(Provenance::THREAD) | Provenance::LOADED);
                    self.link(reg, active, Some(loaded[part as usize]));
                }
            }
            (Op::Store(store), _) => {
                self.use_values(at, &store.registers, active);
                self.log(at, &target, active, control, store.bytes(), Vec::new());
            }
            (Op::Atomic(atomic), _) => {
                self.use_values(at, &[atomic.operand.reg], active);
                self.log(at, &target, active, control, atomic.ty.bytes(), Vec::new());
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

    fn use_values(&mut self, at: Position, regs: &[Reg], active: Mask) {
        self.record_use(regs.iter().copied(), active, Use::Surely);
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
            self.link(reg, group, history.node);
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
            let kept = if place == u32::MAX { 0 } else { group };
            let node = self.trace.slice.derive([(from.node, group), (history.node, kept)]);
            history.link(&mut self.trace.slice, group, self.live, node);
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
