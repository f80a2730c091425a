//! Schedules that treat all lanes by one hostile rule.

use ir::Op;
use machine::{Held, Mask, Point, Position, Strategy};

use super::MOST_HOLDS;
use crate::findings::Lead;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::search) enum Habit {
    /// Warps take turns, an access each.
    Turns,
    /// The last warp runs as far as it can, then the one before it.
    Reverse,
    /// Each lane runs alone as far as it can, from the lowest up.
    Split,
    SplitDown,
    /// The first warp to come waits for all the others.
    Straggle,
    /// The lowest lane goes ahead, and the others follow together.
    LowestAhead,
    HighestAhead,
}

const NAMES: [(Habit, &str); 7] = [
    (Habit::Turns, "turns"),
    (Habit::Reverse, "reverse"),
    (Habit::Split, "split"),
    (Habit::SplitDown, "split-down"),
    (Habit::Straggle, "straggle"),
    (Habit::LowestAhead, "lowest-ahead"),
    (Habit::HighestAhead, "highest-ahead"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::search) enum Places {
    All,
    /// The strong accesses, and the instructions that see convergence.
    Sites,
    /// One of those, counted as the run first comes to them.
    Site(usize),
    /// This has no name, so its runs are replayed from their switches.
    Lead(Lead),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::search) struct Pattern {
    pub habit: Habit,
    pub places: Places,
}

pub(in crate::search) struct Following {
    pattern: Pattern,
    holds_left: u32,
    pub sites: Vec<Position>,
    pub points: u32,
}

impl Habit {
    pub fn parts_lanes(self) -> bool {
        !matches!(self, Habit::Turns | Habit::Reverse | Habit::Straggle)
    }

    /// Those of `lanes` that go first.
    fn leader(self, lanes: Mask) -> Mask {
        match self {
            Habit::Split | Habit::LowestAhead => lanes & lanes.wrapping_neg(),
            Habit::SplitDown | Habit::HighestAhead => 1 << lanes.ilog2(),
            Habit::Turns | Habit::Reverse | Habit::Straggle => 0,
        }
    }
}

impl Pattern {
    pub fn named(text: &str) -> Option<Pattern> {
        let (name, places) = match text.split_once('@') {
            Some((name, "all")) => (name, Places::Sites),
            Some((name, site)) => (name, Places::Site(site.parse().ok()?)),
            None => (text, Places::All),
        };
        NAMES.iter().find(|(_, known)| *known == name).map(|&(habit, _)| Pattern { habit, places })
    }

    pub fn name(self) -> String {
        let name = NAMES[self.habit as usize].1;
        match self.places {
            Places::Sites => format!("{name}@all"),
            Places::Site(site) => format!("{name}@{site}"),
            Places::All | Places::Lead(_) => name.into(),
        }
    }

    pub fn begin(self) -> Following {
        Following {
            pattern: self,
            holds_left: if self.habit == Habit::Straggle { 1 } else { MOST_HOLDS },
            sites: Vec::new(),
            points: 0,
        }
    }
}

impl Strategy for Following {
    fn hold(&mut self, Point { warp, group, instruction, .. }: &Point) -> Mask {
        if is_site(&instruction.op) && !self.sites.contains(&group.position) {
            self.sites.push(group.position);
        }
        self.points = self.points.saturating_add(1);
        let followers = group.lanes & !self.pattern.habit.leader(group.lanes);
        let held = match self.pattern.places {
            Places::All => followers,
            Places::Sites if is_site(&instruction.op) => followers,
            Places::Site(site) if self.sites.get(site) == Some(&group.position) => followers,
            Places::Lead(lead)
                if lead.position == group.position
                    && lead.warp.is_none_or(|own| own == (warp.block.index, warp.index)) =>
            {
                followers & lead.lanes
            }
            _ => 0,
        };
        self.holds_left -= u32::from(held != 0);
        held
    }

    fn release(&mut self, held: &[Held]) -> Option<(usize, Mask)> {
        let (habit, mut ready) = (self.pattern.habit, held.iter().enumerate().filter(|(_, held)| !held.idle));
        let (index, held) =
            if matches!(habit, Habit::Reverse | Habit::SplitDown) { ready.next_back() } else { ready.next() }?;
        Some((
            index,
            if matches!(habit, Habit::Split | Habit::SplitDown) { habit.leader(held.group.lanes) } else { Mask::MAX },
        ))
    }

    fn is_spent(&self) -> bool {
        self.holds_left == 0
    }
}

pub(in crate::search) fn is_site(op: &Op) -> bool {
    op.sees_convergence() || op.order().is_some_and(|order| order.is_strong())
}
