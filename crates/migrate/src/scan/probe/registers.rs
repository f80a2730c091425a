//! A word in each lane, and what it came from.

use ir::{Op, Pc, Reg, Value};

use super::{Mask, Probe};
use crate::scan::sighting::Position;
use crate::scan::taint::Taint;

pub type Words = [u32; 32];

#[derive(Clone)]
pub struct Register {
    pub words: Words,
    /// Of all its lanes together.
    pub taint: Taint,
    written: Mask,
    /// The last instruction that computed it.
    pub computed_at: Option<Pc>,
    /// The lanes whose word comes from a lane that took no part in `shuffle`.
    pub undefined: Mask,
    pub shuffle: Position,
}

impl Register {
    /// An instruction that was not lowered leaves its result like this.
    pub const UNWRITTEN: Register = Register {
        words: [0; 32],
        taint: Taint::LOADED,
        written: 0,
        computed_at: None,
        undefined: 0,
        shuffle: Position { pc: Pc(0), context: 0 },
    };

    pub fn forget(&mut self) {
        (self.taint, self.written, self.undefined) = (Taint::LOADED, 0, 0);
    }

    pub fn set(&mut self, lanes: Mask, live: Mask, words: &Words, taint: Taint) {
        if lanes == Mask::MAX {
            self.words = *words;
        } else {
            self.words =
                std::array::from_fn(|lane| if lanes >> lane & 1 == 1 { words[lane] } else { self.words[lane] });
        }
        self.taint = if self.written & live & !lanes == 0 { taint } else { self.taint | taint };
        self.written |= lanes;
        self.undefined &= !lanes;
    }

    pub fn undefine(&mut self, lanes: Mask, shuffle: Position) {
        if lanes != 0 {
            (self.undefined, self.shuffle) = (self.undefined | lanes, shuffle);
        }
    }
}

impl Probe<'_, '_> {
    pub(super) fn register(&self, reg: Reg) -> &Register {
        &self.study.registers[reg.index()]
    }

    pub(super) fn register_mut(&mut self, reg: Reg) -> &mut Register {
        &mut self.study.registers[reg.index()]
    }

    pub(super) fn read(&self, value: Value) -> [u64; 32] {
        let low = &self.register(value.reg).words;
        if !value.wide {
            return low.map(u64::from);
        }
        let high = &self.register(value.reg.high()).words;
        std::array::from_fn(|lane| u64::from(high[lane]) << 32 | u64::from(low[lane]))
    }

    pub(super) fn taint_of(&self, regs: impl IntoIterator<Item = Reg>) -> Taint {
        regs.into_iter().fold(Taint::NONE, |all, reg| all | self.register(reg).taint)
    }

    pub(super) fn write(&mut self, reg: Reg, lanes: Mask, words: &Words, taint: Taint) {
        let live = self.live;
        self.register_mut(reg).set(lanes, live, words, taint);
    }

    pub(super) fn taint_all(&mut self, regs: &[Reg], taint: Taint) {
        regs.iter().for_each(|&reg| self.register_mut(reg).taint |= taint);
    }

    /// Gives an instruction's results values that count up from lane to lane, as an atomic's do.
    pub(super) fn invent(&mut self, at: Position, op: &Op, lanes: Mask) {
        for reg in op.outputs() {
            let key = (self.last_step - self.study.steps) << 40 ^ u64::from(at.pc.0 ^ reg.0) << 12;
            let first = self.sample.loaded(key + u64::from(self.warp));
            let words = std::array::from_fn(|lane| first.wrapping_add(lane as u32));
            self.write(reg, lanes, &words, Taint::LOADED | Taint::THREAD);
        }
    }
}
