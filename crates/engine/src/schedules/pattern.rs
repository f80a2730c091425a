//! Schedules that treat all lanes by one hostile rule.

use ir::Op;
use machine::{Held, Mask, Point, Position, Strategy};

use super::MAX_HOLDS;
use checks::Lead;

/// Who is held, and who goes on first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Policy {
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
    /// The first warp that can run does, so the last gets a turn only while all the others wait.
    Ascending,
    Descending,
}

const NAMES: [(Policy, &str); 9] = [
    (Policy::Turns, "turns"),
    (Policy::Reverse, "reverse"),
    (Policy::Split, "split"),
    (Policy::SplitDown, "split-down"),
    (Policy::Straggle, "straggle"),
    (Policy::LowestAhead, "lowest-ahead"),
    (Policy::HighestAhead, "highest-ahead"),
    (Policy::Ascending, "ascending"),
    (Policy::Descending, "descending"),
];

/// The instructions at which a pattern holds lanes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HoldPoints {
    All,
    /// The strong accesses, the counted barriers and the instructions that see convergence.
    Sites,
    /// One of those, counted as the run first comes to them.
    Site(usize),
    /// This has no name, so its runs are replayed from their switches.
    Lead(Lead),
}

/// A schedule that applies one policy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pattern {
    pub policy: Policy,
    pub places: HoldPoints,
}

/// A pattern at work in one run.
pub(crate) struct PatternRun {
    pattern: Pattern,
    holds_left: u32,
    pub sites: Vec<Position>,
    pub points: u32,
}

impl Policy {
    pub fn parts_lanes(self) -> bool {
        !matches!(self, Policy::Turns | Policy::Reverse | Policy::Straggle | Policy::Ascending | Policy::Descending)
    }

    /// Those of `lanes` that go first.
    fn leader(self, lanes: Mask) -> Mask {
        match self {
            Policy::Split | Policy::LowestAhead => lanes & lanes.wrapping_neg(),
            Policy::SplitDown | Policy::HighestAhead => 1 << lanes.ilog2(),
            Policy::Turns | Policy::Reverse | Policy::Straggle | Policy::Ascending | Policy::Descending => 0,
        }
    }
}

impl Pattern {
    pub fn named(text: &str) -> Option<Pattern> {
        let (name, places) = match text.split_once('@') {
            Some((name, "all")) => (name, HoldPoints::Sites),
            Some((name, site)) => (name, HoldPoints::Site(site.parse().ok()?)),
            None => (text, HoldPoints::All),
        };
        NAMES.iter().find(|(_, known)| *known == name).map(|&(policy, _)| Pattern { policy, places })
    }

    pub fn name(self) -> String {
        let name = NAMES[self.policy as usize].1;
        match self.places {
            HoldPoints::Sites => format!("{name}@all"),
            HoldPoints::Site(site) => format!("{name}@{site}"),
            HoldPoints::All | HoldPoints::Lead(_) => name.into(),
        }
    }

    pub fn begin(self) -> PatternRun {
        PatternRun {
            pattern: self,
            holds_left: if self.policy == Policy::Straggle { 1 } else { MAX_HOLDS },
            sites: Vec::new(),
            points: 0,
        }
    }
}

impl Strategy for PatternRun {
    fn hold(&mut self, Point { warp, group, instruction, .. }: &Point) -> Mask {
        if is_site(&instruction.op) && !self.sites.contains(&group.position) {
            self.sites.push(group.position);
        }
        self.points = self.points.saturating_add(1);
        let followers = group.lanes & !self.pattern.policy.leader(group.lanes);
        let held = match self.pattern.places {
            HoldPoints::All => followers,
            HoldPoints::Sites if is_site(&instruction.op) => followers,
            HoldPoints::Site(site) if self.sites.get(site) == Some(&group.position) => followers,
            HoldPoints::Lead(lead)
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
        let policy = self.pattern.policy;
        let mut ready = held.iter().enumerate().filter(|(_, held)| !held.idle);
        let rank = |(_, held): &(usize, &Held)| (held.warp.block.index, held.warp.index);
        let (index, held) = match policy {
            Policy::Reverse | Policy::SplitDown => ready.next_back(),
            Policy::Ascending => ready.min_by_key(rank),
            Policy::Descending => ready.max_by_key(rank),
            _ => ready.next(),
        }?;
        Some((
            index,
            if matches!(policy, Policy::Split | Policy::SplitDown) {
                policy.leader(held.group.lanes)
            } else {
                Mask::MAX
            },
        ))
    }

    fn is_spent(&self) -> bool {
        self.holds_left == 0
    }
}

pub(crate) fn is_site(op: &Op) -> bool {
    op.sees_convergence() || op.is_counted_barrier() || op.order().is_some_and(|order| order.is_strong())
}
