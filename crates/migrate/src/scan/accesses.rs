//! One warp's accesses since its lanes last all met, and the races among them.

use std::collections::VecDeque;
use std::rc::Rc;

use ir::Copies;
use machine::Mask;
use report::AccessKind;

use super::candidate::{Candidate, Doubt, Rule};
use super::conflict::{Access, Conflict};

/// How many accesses are remembered. Lanes that hand each other data do so within a few.
const MEMORY: usize = 192;

struct Entry {
    access: Rc<Access>,
    /// For each lane, the lanes that are ordered after its access.
    seen_by: [Mask; 32],
    /// Why later accesses may be ordered after it all the same.
    doubt: Option<Doubt>,
}

/// An asynchronous copy that nothing has waited for.
struct Copy {
    access: Rc<Access>,
    /// How many groups have been committed since it began.
    commits: u32,
    doubt: Option<Doubt>,
}

/// A warp's latest accesses that nothing has ordered yet.
#[derive(Default)]
pub struct Accesses {
    entries: VecDeque<Entry>,
    in_flight: Vec<Copy>,
    pub conflicts: Vec<Conflict>,
}

impl Accesses {
    pub fn add(&mut self, new: Rc<Access>, is_copy: bool) {
        let doubted = |doubt| move |candidate: Candidate| Candidate { doubt: candidate.doubt.or(doubt), ..candidate };
        let writes = new.kind.writes();
        for old in self.entries.iter().filter(|old| writes || !matches!(old.access.kind, AccessKind::Read)) {
            if !old.access.footprint.is_private_with(&new.footprint) {
                let conflict = Conflict::between(&old.access, &new, |one, other| old.seen_by[one] >> other & 1 == 0);
                self.conflicts.extend(conflict.map(|conflict| conflict.map(doubted(old.doubt))));
            }
        }
        if writes && !new.footprint.is_private_with(&new.footprint) {
            self.conflicts.extend(Conflict::between(&new, &new, |one, other| one != other));
        }
        for copy in self.in_flight.iter().filter(|_| !writes) {
            let early = |candidate| doubted(copy.doubt)(Candidate { rule: Rule::CopyInFlight, ..candidate });
            self.conflicts.extend(Conflict::between(&copy.access, &new, |_, _| true).map(|it| it.map(early)));
        }
        if !is_copy {
            self.remember(new);
        } else if self.in_flight.len() < MEMORY {
            self.in_flight.push(Copy { access: new, commits: 0, doubt: None });
        }
    }

    fn remember(&mut self, access: Rc<Access>) {
        if self.entries.len() == MEMORY {
            self.entries.pop_front();
        }
        self.entries.push_back(Entry { access, seen_by: std::array::from_fn(|lane| 1 << lane), doubt: None });
    }

    /// A copy that has been waited for counts as a store made just then. Returns those.
    pub fn step_copies(&mut self, copies: Copies, active: Mask) -> Vec<Rc<Access>> {
        let is_theirs = |copy: &Copy| copy.access.footprint.lanes & active != 0;
        let mut landed = Vec::new();
        match copies {
            Copies::Commit => self.in_flight.iter_mut().filter(|it| is_theirs(it)).for_each(|it| it.commits += 1),
            Copies::Wait(left) => landed
                .extend(self.in_flight.extract_if(.., |it| is_theirs(it) && it.commits > left).map(|it| it.access)),
            _ => self.forget_copies(),
        }
        landed.iter().for_each(|access| self.remember(access.clone()));
        landed
    }

    /// For when they may be waited for in some way that a probe does not follow.
    pub fn forget_copies(&mut self) {
        self.in_flight.clear();
    }

    /// The lanes of `mask` have met, and it may name some that have exited.
    pub fn order(&mut self, mask: Mask) {
        if mask == Mask::MAX {
            return self.entries.clear();
        }
        let seen_by = self.entries.iter_mut().flat_map(|entry| &mut entry.seen_by);
        seen_by.filter(|lanes| **lanes & mask != 0).for_each(|lanes| *lanes |= mask);
    }

    /// The lanes may have met.
    pub fn doubt(&mut self, doubt: Doubt) {
        let entries = self.entries.iter_mut().map(|entry| &mut entry.doubt);
        for known in entries.chain(self.in_flight.iter_mut().map(|copy| &mut copy.doubt)) {
            known.get_or_insert(doubt);
        }
    }
}
