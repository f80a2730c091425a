//! Branches: who parts from whom, what that hangs on, and when a loop has shown enough.

use ir::{Pc, Reg};
use machine::{Mask, first_lane};

use super::paths::{Join, Path};
use super::{Probe, mask_where};
use crate::scan::barriers::Stop;
use crate::scan::candidate::{Doubt, Position};
use crate::scan::provenance::Provenance;
use crate::scan::slice::Use;

/// How often lanes have passed a loop's exits and stayed.
#[derive(Clone, Copy, Default)]
pub struct Turns {
    since_entry: u32,
    in_all: u32,
}

impl Turns {
    /// Enough for a lane to take its turn, or for a size to be halved to 1, unless the loop has been seen often.
    fn allowed(self, test: Provenance) -> u32 {
        if self.in_all > 150 {
            2
        } else if test.has(Provenance::LOADED) {
            3
        } else if test.has(Provenance::ARGUMENTS) {
            15
        } else {
            34
        }
    }
}

impl Probe<'_, '_> {
    pub(super) fn branch(&mut self, path: &mut Path, at: Position, target: Pc, taken: Mask, provenance: Provenance) {
        let taken = self.limit_loop(path, at, taken, provenance);
        self.note_decision(path, at, provenance, taken != 0 && taken != path.lanes);
        self.send(path, taken, target);
    }

    pub(super) fn switch(&mut self, path: &mut Path, at: Position, index: Reg, targets: &[Pc]) {
        let provenance = self.history(index).provenance;
        let index = *self.row(index);
        let target = |lane: usize| targets.get(index[lane] as usize).or(targets.last()).unwrap_or(&at.pc);
        self.note_decision(path, at, provenance, true);
        loop {
            let to = *target(first_lane(path.lanes));
            let alike = path.lanes & mask_where(|lane| *target(lane) == to);
            let is_last = alike == path.lanes;
            self.send(path, alike, to);
            if is_last {
                return;
            }
        }
    }

    fn send(&mut self, path: &mut Path, lanes: Mask, to: Pc) {
        if lanes == path.lanes {
            path.at.pc = to;
        } else if lanes != 0 {
            self.paths.push(Path { at: Position { pc: to, ..path.at }, ..path.split_off(lanes) });
        }
    }

    /// Opens a join where lanes part, or where they might have with other values.
    fn note_decision(&mut self, path: &mut Path, at: Position, provenance: Provenance, parts: bool) {
        let provenance = provenance.only(Provenance::LOADED | Provenance::SPLITS_BLOCK | Provenance::SPLITS_WARP);
        if provenance == Provenance::NONE && !parts {
            return;
        }
        let after_call = self.analysis.calls.caller(at.context).map(|call| Position { pc: call.pc.next(), ..call });
        let rejoin = self.kernel.rejoin[at.pc.index()].map(|pc| Position { pc, ..at }).or(after_call);
        if path.joins.last().is_none_or(|join| join.at != rejoin) {
            path.joins.push(Join { id: self.analysis.steps, at: rejoin, provenance, guessed: Vec::new() });
        }
        let join = path.joins.last_mut().expect("a join is open");
        join.provenance |= provenance;
        if provenance == Provenance::NONE {
            return;
        }
        let effects = self.analysis.flow.decided_by(at.pc);
        if provenance.has(Provenance::LOADED) && !join.guessed.contains(&at.pc) {
            join.guessed.push(at.pc);
        }
        if provenance.has(Provenance::LOADED) && effects.orders {
            self.accesses.doubt(Doubt::Loaded);
            self.has_waited |= effects.orders_warps;
        }
        if provenance.has(Provenance::LOADED) && !self.analysis.flow.exits.contains_key(&at.pc) {
            self.record_use(effects.reads.iter().copied(), path.lanes, Use::Perhaps);
        }
        if effects.exits {
            path.survived |= provenance;
        }
    }

    /// Returns the lanes that take the branch. After enough turns they all leave, and what the loop writes is unknown.
    fn limit_loop(&mut self, path: &Path, at: Position, taken: Mask, provenance: Provenance) -> Mask {
        let Some(&exit) = self.analysis.flow.exits.get(&at.pc) else { return taken };
        let all_leave = if exit.when_taken { path.lanes } else { 0 };
        let turns = &mut self.turns[exit.index];
        let the_loop = &self.analysis.flow.loops[exit.index];
        let allowed =
            the_loop.exits * if exit.is_main { turns.allowed(provenance) } else { 2 * turns.allowed(Provenance::NONE) };
        if taken != all_leave && turns.since_entry < allowed {
            *turns = Turns { since_entry: turns.since_entry + 1, in_all: turns.in_all + 1 };
            return taken;
        }
        turns.since_entry = 0;
        if taken != all_leave {
            for reg in &the_loop.effects.writes {
                self.analysis.histories[reg.index()].provenance |= Provenance::LOADED;
            }
            if the_loop.effects.orders {
                self.accesses.doubt(Doubt::Order);
                self.accesses.forget_copies();
                self.trace.stops.push(Stop::Skipped(at));
            }
        }
        all_leave
    }
}
