//! The taints in one warp's registers.

use ir::{Reg, Select};
use machine::{Mask, Position, Row};
use rustc_hash::FxHashMap;

/// Some lanes, each with the number of its taint's origin.
#[derive(Clone, Copy, Default)]
pub(super) struct Tainted {
    pub lanes: Mask,
    origins: Row,
}

impl Tainted {
    pub fn add(&mut self, lane: usize, origin: u32) {
        self.lanes |= 1 << lane;
        self.origins.0[lane] = origin;
    }

    pub fn origin(&self, lane: usize) -> Option<u32> {
        (self.lanes & 1 << lane != 0).then(|| self.origins[lane])
    }

    pub fn within(self, lanes: Mask) -> Tainted {
        Tainted { lanes: self.lanes & lanes, ..self }
    }

    pub fn or(mut self, other: Tainted) -> Tainted {
        if other.lanes & !self.lanes != 0 {
            self.origins.blend(!self.lanes, &other.origins);
            self.lanes |= other.lanes;
        }
        self
    }
}

#[derive(Default)]
pub(super) struct TaintedRegisters {
    registers: FxHashMap<Reg, Tainted>,
    /// Lanes inside a select whose condition was tainted: where it ends, and the registers to taint there.
    selects: Vec<(Position, Vec<Reg>, Tainted)>,
}

impl TaintedRegisters {
    pub fn is_clean(&self) -> bool {
        self.registers.is_empty() && self.selects.is_empty()
    }

    pub fn get(&self, reg: Reg, lanes: Mask) -> Tainted {
        self.registers.get(&reg).map(|tainted| tainted.within(lanes)).unwrap_or_default()
    }

    /// Gives the lanes of `written` the taints that they have in `tainted`, or none.
    pub fn set(&mut self, reg: Reg, written: Mask, tainted: &Tainted) {
        match tainted.within(written).or(self.get(reg, !written)) {
            Tainted { lanes: 0, .. } => self.registers.remove(&reg),
            both => self.registers.insert(reg, both),
        };
    }

    pub fn begin_select(&mut self, branch: Position, select: &Select, condition: Tainted) {
        let end = branch.at(select.end);
        match self.selects.iter_mut().find(|(position, results, _)| *position == end && *results == select.results) {
            Some((.., known)) => *known = known.or(condition),
            None => self.selects.push((end, select.results.clone(), condition)),
        }
    }

    pub fn end_selects(&mut self, position: Position, lanes: Mask) {
        let mut selects = std::mem::take(&mut self.selects);
        selects.retain_mut(|(end, results, condition)| {
            if *end == position {
                results.iter().for_each(|reg| self.set(*reg, condition.lanes & lanes, condition));
                *condition = condition.within(!lanes);
            }
            condition.lanes != 0
        });
        self.selects = selects;
    }
}
