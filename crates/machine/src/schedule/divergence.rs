//! Where the lanes of one warp are, and which of them run next.
//!
//! Lanes that part wait for each other where hardware would rejoin them. Since Volta that is a courtesy and no
//! promise: they go on without the others when those spin, or wait for them. Before Volta the ready groups and the
//! joins are the reconvergence stack, and nothing under its top runs.

use ir::{Pc, StackEntryKind};

use super::Model;
use crate::{Group, Mask, Position};

/// Lanes that parted and mean to meet. Every group lies wholly inside a join, or wholly outside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Join {
    position: Position,
    lanes: Mask,
    arrived: Mask,
    /// Set if machine code pushed it. Then lanes arrive by popping it, and it is all that says where they go on.
    entry: Option<StackEntryKind>,
}

/// Where each lane of a warp is, and what it waits for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Divergence {
    pub model: Model,
    /// The lanes that exist and have not exited.
    pub live: Mask,
    /// The lanes that the delay scheduler has.
    pub held: Mask,
    /// The last runs first.
    ready: Vec<Group>,
    /// Have had their turn, and go on in the warp's next one.
    pub resting: Vec<Group>,
    pub at_collective: Vec<Group>,
    pub at_barrier: Vec<Group>,
    /// Inner joins come after outer ones.
    joins: Vec<Join>,
}

/// Why lanes do not run. A live lane that is in none of the other sets waits only for its turn.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub live: Mask,
    pub held: Mask,
    pub rejoining: Mask,
    /// At a collective or a barrier.
    pub blocked: Mask,
}

impl Divergence {
    pub fn new(model: Model) -> Divergence {
        Divergence { model, ..Divergence::default() }
    }

    #[inline]
    pub fn can_run(&self) -> bool {
        !self.ready.is_empty() && !self.is_stalled()
    }

    /// Whether lanes that wait keep all the others from running.
    #[inline]
    pub fn is_stalled(&self) -> bool {
        !self.model.is_independent()
            && (self.held != 0 || !self.resting.is_empty() || self.model.has_stack() && !self.at_barrier.is_empty())
    }

    /// Sets lanes aside. Where lanes are independent, nobody waits to rejoin them.
    pub fn hold(&mut self, lanes: Mask) {
        self.held |= lanes;
        if self.model.is_independent() {
            let own = |join: &Join| Join { lanes: join.lanes & lanes, arrived: 0, ..*join };
            let entries: Vec<Join> =
                self.joins.iter().filter(|join| join.entry.is_some() && join.lanes & lanes != 0).map(own).collect();
            self.leave_joins(lanes);
            self.joins.extend(entries);
        }
    }

    pub fn release(&mut self, group: Group) {
        self.held &= !group.lanes;
        self.proceed(group);
    }

    /// The lanes that could run if it were their turn, and those that wait to rejoin; the next to go on first.
    pub fn suspended(&self) -> impl Iterator<Item = Group> {
        let arrived = self.joins.iter().rev().map(|join| Group { lanes: join.arrived, position: join.position });
        self.ready.iter().rev().copied().chain(arrived.filter(|group| group.lanes != 0))
    }

    pub fn joins(&self) -> impl Iterator<Item = Group> {
        self.joins.iter().rev().map(|join| Group { lanes: join.lanes, position: join.position })
    }

    pub fn standing(&self) -> Standing {
        let rejoining = self.joins.iter().fold(0, |all, join| all | join.arrived);
        let blocked = self.at_collective.iter().chain(&self.at_barrier).fold(0, |all, group| all | group.lanes);
        Standing { live: self.live, held: self.held, rejoining, blocked }
    }

    pub fn wake_resting(&mut self) {
        while let Some(group) = self.resting.pop() {
            self.resume(group);
        }
    }

    #[inline]
    pub fn next(&mut self) -> Option<Group> {
        if self.is_stalled() { None } else { self.ready.pop() }
    }

    /// Where `group` is to stop and wait for others, if that is in the function it is in.
    #[inline]
    pub fn stop_for(&self, group: &Group) -> Option<Pc> {
        let Join { position, entry, .. } = self.joins[self.innermost_join(group.lanes)?];
        (entry.is_none() && position.stack == group.position.stack).then_some(position.pc)
    }

    /// Lets `group` go on before any other.
    #[inline]
    pub fn proceed(&mut self, group: Group) {
        self.ready.push(group);
    }

    /// Lets `group` go on, as one with any ready lanes that are at the same position.
    #[inline]
    pub fn resume(&mut self, group: Group) {
        let alike = self.ready.iter().position(|other| other.position == group.position);
        let Some(index) =
            alike.filter(|_| !self.model.has_stack() && self.joins.iter().all(|join| join.entry.is_none()))
        else {
            return self.ready.push(group);
        };
        self.ready[index].lanes |= group.lanes;
        let merged = self.ready[index].lanes;
        for join in self.joins.iter_mut().filter(|join| join.lanes & merged != merged) {
            join.lanes &= !merged;
        }
        self.complete_joins();
    }

    /// The parts run in the order given, and wait for each other at `rejoin`.
    pub fn split(&mut self, parts: &[Group], rejoin: Option<Position>) {
        let lanes = parts.iter().fold(0, |all, part| all | part.lanes);
        // Lanes that leave a loop one after another all go to one join.
        let enclosing = self.innermost_join(lanes).map(|index| self.joins[index].position);
        if let Some(position) = rejoin.filter(|position| parts.len() > 1 && Some(*position) != enclosing) {
            self.joins.push(Join { position, lanes, arrived: 0, entry: None });
        }
        self.ready.extend(parts.iter().rev());
    }

    pub fn arrive(&mut self, group: Group) {
        if let Some(index) = self.innermost_join(group.lanes) {
            self.joins[index].arrived |= group.lanes;
        }
        self.complete_joins();
    }

    /// Says how many entries the stack then has.
    pub fn push(&mut self, entry: StackEntryKind, lanes: Mask, position: Position) -> usize {
        self.joins.push(Join { position, lanes, arrived: 0, entry: Some(entry) });
        self.joins.len()
    }

    /// `lanes` arrive at their innermost such token, and leave all that were pushed since. Says whether there is one.
    pub fn pop(&mut self, entry: StackEntryKind, lanes: Mask) -> bool {
        let Some(index) = self.joins.iter().rposition(|join| join.entry == Some(entry) && join.lanes & lanes != 0)
        else {
            return false;
        };
        self.joins[index].arrived |= lanes;
        self.joins[index + 1..].iter_mut().for_each(|join| join.lanes &= !lanes);
        self.complete_joins();
        true
    }

    pub fn exit(&mut self, lanes: Mask) {
        self.live &= !lanes;
        self.leave_joins(lanes);
    }

    fn leave_joins(&mut self, lanes: Mask) {
        self.joins.iter_mut().for_each(|join| join.lanes &= !lanes);
        self.complete_joins();
    }

    /// Lets go the innermost lanes among `wanted` that wait to rejoin any of `stalled`; says whether there were any.
    pub fn let_go(&mut self, wanted: Mask, stalled: Mask) -> bool {
        let Some(join) = self.joins.iter_mut().rfind(|join| join.arrived & wanted != 0 && join.lanes & stalled != 0)
        else {
            return false;
        };
        let group = Group { lanes: std::mem::take(&mut join.arrived), position: join.position };
        join.lanes &= !group.lanes;
        self.resume(group);
        true
    }

    #[inline]
    pub fn has_joins(&self) -> bool {
        !self.joins.is_empty()
    }

    #[inline]
    fn innermost_join(&self, lanes: Mask) -> Option<usize> {
        self.joins.iter().rposition(|join| join.lanes & lanes != 0)
    }

    #[inline]
    fn complete_joins(&mut self) {
        self.joins.retain(|join| {
            let is_complete = join.arrived == join.lanes;
            if is_complete && join.lanes != 0 {
                self.ready.push(Group { lanes: join.lanes, position: join.position });
            }
            !is_complete
        });
    }
}
