//! Groups of lanes that have parted, and which of them runs next.

use ir::Pc;
use machine::Mask;

use super::Probe;
use crate::scan::candidate::Position;
use crate::scan::provenance::Provenance;

/// Why a path cannot go on.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    Join,
    Collective,
    Barrier,
}

/// Where the sides of some branches come together again.
#[derive(Clone)]
pub struct Join {
    /// Tells it from the same place in another turn of a loop.
    pub id: u64,
    /// `None` for the kernel's end.
    pub at: Option<Position>,
    /// What those branches depended on.
    pub provenance: Provenance,
    /// Those among them that loaded values decided.
    pub guessed: Vec<Pc>,
}

/// Lanes that are at one position, and the joins that they have yet to reach.
#[derive(Clone)]
pub struct Path {
    pub lanes: Mask,
    pub at: Position,
    pub wait: Option<Wait>,
    /// The innermost comes last.
    pub joins: Vec<Join>,
    /// What decided that these lanes did not exit earlier.
    pub survived: Provenance,
}

impl Path {
    pub fn new(lanes: Mask) -> Path {
        Path { lanes, at: Position::default(), wait: None, joins: Vec::new(), survived: Provenance::NONE }
    }

    /// What decided that these lanes, and no others, are here.
    pub fn control(&self) -> Provenance {
        self.joins.iter().fold(self.survived, |all, join| all | join.provenance)
    }

    pub fn is_at_join(&self) -> bool {
        self.joins.last().is_some_and(|join| join.at == Some(self.at))
    }

    pub fn leave(&mut self, call: Position) {
        let inner = self.at.context;
        self.joins.retain(|join| join.at.is_none_or(|at| at.context != inner));
        self.at = Position { pc: call.pc.next(), ..call };
    }

    pub fn split_off(&mut self, lanes: Mask) -> Path {
        self.lanes &= !lanes;
        Path { lanes, ..self.clone() }
    }
}

impl Probe<'_, '_> {
    /// As on a GPU, lanes wait at a join only while the others can still get there.
    pub(super) fn next_path(&mut self) -> Option<Path> {
        while !self.paths.is_empty() {
            if let Some(ready) = self.paths.iter().rposition(|path| path.wait.is_none()) {
                return Some(self.paths.remove(ready));
            }
            if !(self.meet() || self.rejoin() || self.break_deadlock()) {
                self.pass_barrier();
            }
        }
        None
    }

    /// Merges the paths that wait at the join that was opened last.
    fn rejoin(&mut self) -> bool {
        let waits_at = |path: &Path| path.joins.last().filter(|_| path.wait == Some(Wait::Join)).map(|join| join.id);
        let Some(id) = self.paths.iter().filter_map(waits_at).max() else { return false };
        let mut arrived: Vec<Path> = self.paths.extract_if(.., |path| waits_at(path) == Some(id)).collect();
        for branch in arrived.iter_mut().filter_map(|path| path.joins.pop()).flat_map(|join| join.guessed) {
            let effects = self.analysis.flow.decided_by(branch);
            self.add_provenance(&effects.writes, Provenance::LOADED);
        }
        self.paths.extend(arrived.into_iter().reduce(|mut merged, path| {
            merged.lanes |= path.lanes;
            merged.survived |= path.survived;
            for (join, other) in merged.joins.iter_mut().zip(path.joins) {
                join.provenance |= other.provenance;
            }
            merged
        }));
        self.paths.last_mut().expect("a path waited").wait = None;
        true
    }
}
