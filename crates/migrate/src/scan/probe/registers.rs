//! What a probe knows of a register beyond its value, which the machine keeps.

use ir::{Op, Pc, Reg, Type, Value};
use machine::{Mask, Row};

use super::Probe;
use crate::scan::candidate::Position;
use crate::scan::provenance::Provenance;
use crate::scan::slice::{Node, Slice, Use};

/// A value of up to 64 bits in each lane.
pub type Lanes = [u64; 32];

/// Where the words in a register, or in a word of the stack, came from.
#[derive(Clone, Copy)]
pub struct History {
    /// Of all its lanes together.
    pub provenance: Provenance,
    written: Mask,
    /// `None` if it owes nothing to a load.
    pub node: Option<Node>,
    /// The last instruction that computed it.
    pub computed_at: Option<Pc>,
    /// The lanes whose word comes from a lane that took no part in `shuffle`.
    pub undefined: Mask,
    pub shuffle: Position,
}

impl History {
    /// An instruction that was not lowered leaves its result like this.
    pub const UNWRITTEN: History = History {
        provenance: Provenance::LOADED,
        written: 0,
        node: None,
        computed_at: None,
        undefined: 0,
        shuffle: Position { pc: Pc(0), context: 0 },
    };

    /// Records a write. What the register owed before counts only while some live lane keeps its old word.
    pub fn write(&mut self, lanes: Mask, live: Mask, provenance: Provenance) {
        self.provenance = if self.written & live & !lanes == 0 { provenance } else { self.provenance | provenance };
        self.written |= lanes;
        self.undefined &= !lanes;
    }

    /// Gives some lanes the value of `node`, and leaves the others what they had.
    pub fn link(&mut self, slice: &mut Slice, lanes: Mask, live: Mask, node: Option<Node>) {
        let others = live & !lanes;
        self.node = if others == 0 { node } else { slice.derive([(self.node, others), (node, lanes)]) };
    }

    pub fn undefine(&mut self, lanes: Mask, shuffle: Position) {
        if lanes != 0 {
            self.undefined |= lanes;
            self.shuffle = shuffle;
        }
    }
}

/// The lanes for which something holds.
#[inline(always)]
pub fn mask_where(holds: impl Fn(usize) -> bool) -> Mask {
    (0..32).fold(0, |mask, lane| mask | Mask::from(holds(lane)) << lane)
}

/// Replaces whatever lies above a value of type `ty` with its sign, or with zeros.
pub fn extended(value: u64, ty: Type) -> u64 {
    let mask = u64::MAX >> (64 - ty.bits());
    let sign = u64::from(ty.is_signed()) << (ty.bits() - 1);
    (value & mask ^ sign).wrapping_sub(sign)
}

impl Probe<'_, '_> {
    pub(super) fn row(&self, reg: Reg) -> &Row {
        &self.analysis.registers[reg]
    }

    pub(super) fn history(&self, reg: Reg) -> &History {
        &self.analysis.histories[reg.index()]
    }

    pub(super) fn history_mut(&mut self, reg: Reg) -> &mut History {
        &mut self.analysis.histories[reg.index()]
    }

    pub(super) fn read(&self, value: Value) -> Lanes {
        std::array::from_fn(|lane| self.analysis.registers.get(value, lane))
    }

    pub(super) fn provenance_of(&self, regs: impl IntoIterator<Item = Reg>) -> Provenance {
        regs.into_iter().fold(Provenance::NONE, |all, reg| all | self.history(reg).provenance)
    }

    pub(super) fn write(&mut self, reg: Reg, lanes: Mask, row: &Row, provenance: Provenance) {
        self.analysis.registers[reg].blend(lanes, row);
        self.analysis.histories[reg.index()].write(lanes, self.live, provenance);
        self.link(reg, lanes, None);
    }

    pub(super) fn link(&mut self, reg: Reg, lanes: Mask, node: Option<Node>) {
        self.analysis.histories[reg.index()].link(&mut self.trace.slice, lanes, self.live, node);
    }

    pub(super) fn record_use(&mut self, regs: impl IntoIterator<Item = Reg>, lanes: Mask, how: Use) {
        for reg in regs {
            self.trace.slice.record(self.analysis.histories[reg.index()].node, lanes, how);
        }
    }

    pub(super) fn add_provenance(&mut self, regs: &[Reg], provenance: Provenance) {
        regs.iter().for_each(|&reg| self.history_mut(reg).provenance |= provenance);
    }

    /// Gives an instruction's results values that count up from lane to lane, as an atomic's do.
    pub(super) fn invent(&mut self, at: Position, op: &Op, lanes: Mask) {
        for reg in op.outputs() {
            let key = (self.last_step - self.analysis.steps) << 40 ^ u64::from(at.pc.0 ^ reg.0) << 12;
            let first = self.sample.loaded(key + u64::from(self.warp));
            let row = Row::from_fn(|lane| first.wrapping_add(lane as u32));
            self.write(reg, lanes, &row, Provenance::LOADED | Provenance::THREAD);
        }
    }
}
