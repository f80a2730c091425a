//! The taints in one warp's registers.

use std::sync::Arc;

use ir::{Reg, Select};
use machine::{Mask, Position, Row};
use rustc_hash::FxHashMap;

/// Set in an origin's number once the value has been computed with, and is no longer a mere copy.
pub(super) const COMPUTED: u32 = 1 << 31;
/// Set once the value has come out of a select with an undefined condition. As an address it is one of the arms' own,
/// such as the reference that `std::max` returns, so reading from it only passes the taint on.
pub(super) const CHOSEN: u32 = 1 << 30;
/// Set once the value has gone through a comparison.
pub(super) const DECIDED: u32 = 1 << 29;
pub(super) const FLAGS: u32 = COMPUTED | CHOSEN | DECIDED;

/// Some lanes, each with the bits of its word that are undefined and the number of their origin.
#[derive(Clone, Copy, Default)]
pub(super) struct Tainted {
    pub lanes: Mask,
    pub origins: Row,
    bits: Row,
}

impl Tainted {
    pub fn everywhere(origin: u32) -> Tainted {
        Tainted { lanes: Mask::MAX, origins: Row::splat(origin), bits: Row::splat(u32::MAX) }
    }

    pub fn add(&mut self, lane: usize, origin: u32, bits: u32) {
        self.lanes |= u32::from(bits != 0) << lane;
        (self.origins.0[lane], self.bits.0[lane]) = (origin, bits);
    }

    pub fn origin(&self, lane: usize) -> Option<u32> {
        (self.lanes & 1 << lane != 0).then(|| self.origins[lane])
    }

    #[inline(always)]
    pub fn bits(&self, lane: usize) -> u32 {
        self.bits[lane] & (self.lanes >> lane & 1).wrapping_neg()
    }

    pub fn within(self, lanes: Mask) -> Tainted {
        Tainted { lanes: self.lanes & lanes, ..self }
    }

    /// The same origins, with the undefined bits that `change` gives each lane.
    pub fn with_bits(&self, change: impl Fn(usize, u32) -> u32) -> Tainted {
        let mut changed = Tainted::default();
        machine::lanes(self.lanes)
            .for_each(|lane| changed.add(lane, self.origins[lane], change(lane, self.bits[lane])));
        changed
    }

    /// Wholly undefined, and no longer a mere copy.
    pub fn computed(self) -> Tainted {
        Tainted { origins: Row::from_fn(|lane| self.origins[lane] | COMPUTED), bits: Row::splat(u32::MAX), ..self }
    }

    pub fn decided(self) -> Tainted {
        Tainted { origins: Row::from_fn(|lane| self.origins[lane] | DECIDED), ..self }
    }

    pub fn chosen_lanes(&self) -> Mask {
        machine::lanes(self.lanes).filter(|lane| self.origins[*lane] & CHOSEN != 0).fold(0, |all, lane| all | 1 << lane)
    }

    pub fn or(mut self, other: Tainted) -> Tainted {
        if other.lanes != 0 {
            self.bits = Row::from_fn(|lane| self.bits(lane) | other.bits(lane));
            self.origins.blend(!self.lanes, &other.origins);
            self.lanes |= other.lanes;
        }
        self
    }
}

/// The taints of one warp.
#[derive(Default)]
pub(super) struct TaintedRegisters {
    /// For each register, its tainted lanes.
    lanes: Vec<Mask>,
    registers: FxHashMap<Reg, Tainted>,
    /// Lanes inside a select whose condition was tainted, with where it ends.
    selects: Vec<(Position, Arc<Select>, Tainted)>,
}

impl TaintedRegisters {
    pub fn is_clean(&self) -> bool {
        self.registers.is_empty() && self.selects.is_empty()
    }

    #[inline(always)]
    pub fn lanes(&self, reg: Reg) -> Mask {
        self.lanes.get(reg.index()).copied().unwrap_or(0)
    }

    pub fn get(&self, reg: Reg, lanes: Mask) -> Tainted {
        if self.lanes(reg) & lanes == 0 { Tainted::default() } else { self.registers[&reg].within(lanes) }
    }

    pub fn any_of(&self, regs: impl IntoIterator<Item = Reg>, lanes: Mask) -> Tainted {
        let tainted = regs.into_iter().filter(|reg| self.lanes(*reg) & lanes != 0);
        tainted.fold(Tainted::default(), |all, reg| all.or(self.get(reg, lanes)))
    }

    #[inline]
    pub fn clear(&mut self, reg: Reg, written: Mask) {
        if self.lanes(reg) & written != 0 {
            self.set(reg, written, &Tainted::default());
        }
    }

    /// Gives the lanes of `written` the taints that they have in `tainted`, or none.
    pub fn set(&mut self, reg: Reg, written: Mask, tainted: &Tainted) {
        let both = tainted.within(written).or(self.get(reg, !written));
        *crate::pages::grown(&mut self.lanes, reg.index()) = both.lanes;
        if both.lanes == 0 {
            self.registers.remove(&reg);
        } else {
            self.registers.insert(reg, both);
        }
    }

    pub fn is_in_select(&self) -> bool {
        !self.selects.is_empty()
    }

    pub fn begin_select(&mut self, end: Position, select: Arc<Select>, condition: Tainted) {
        let condition = Tainted { origins: Row::from_fn(|lane| condition.origins[lane] | CHOSEN), ..condition };
        match self.selects.iter_mut().find(|(position, known, _)| *position == end && Arc::ptr_eq(known, &select)) {
            Some((.., known)) => *known = known.or(condition.computed()),
            None => self.selects.push((end, select, condition.computed())),
        }
    }

    /// Taints the results of one select that ends here for some of `lanes`, and returns it with their condition.
    pub fn end_select(&mut self, position: Position, lanes: Mask) -> Option<(Arc<Select>, Tainted)> {
        let index = self.selects.iter().position(|(end, _, taint)| *end == position && taint.lanes & lanes != 0)?;
        let (end, select, condition) = self.selects.remove(index);
        if condition.lanes & !lanes != 0 {
            self.selects.push((end, select.clone(), condition.within(!lanes)));
        }
        let condition = condition.within(lanes);
        for &reg in &select.results {
            self.set(reg, condition.lanes, &self.get(reg, condition.lanes).computed().or(condition));
        }
        Some((select, condition))
    }
}
