//! Where barriers go: as late as can be, between any two accesses whose order may matter to two lanes.
//!
//! A forward analysis follows the accesses that no barrier has come after. Where one of them conflicts with the next
//! access, a barrier goes in. Where it conflicts with one that comes once the warp has parted, the barrier goes before
//! the branch, since a later one would leave out the lanes that went the other way.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::effects::{Access, Effect};
use super::function::Function;

/// The accesses that no barrier has come after, by their numbers.
#[derive(Clone, PartialEq)]
struct Unordered {
    /// For the lanes that run together here.
    in_group: FixedBitSet,
    /// For all the lanes that entered the function. A barrier on one side of a branch does nothing for these.
    in_all: FixedBitSet,
}

struct Placer<'f, 'a> {
    function: &'f Function<'a>,
    /// The distinct accesses.
    accesses: Vec<&'f Access<'a>>,
    /// For each step, the numbers of its own.
    made_by: Vec<Vec<usize>>,
    /// For each block, the accesses that may come while some of the lanes at its end are elsewhere.
    made_apart: Vec<Vec<usize>>,
    barriers: FixedBitSet,
}

/// The steps that get a barrier in front. `called` gives the accesses of a call.
pub fn place<'f, 'a>(function: &'f Function<'a>, called: impl Fn(usize) -> Vec<&'f Access<'a>>) -> FixedBitSet {
    let mut accesses = Vec::new();
    let mut numbers = FxHashMap::default();
    let mut number = |access: &'f Access<'a>| {
        *numbers.entry(access).or_insert_with(|| {
            accesses.push(access);
            accesses.len() - 1
        })
    };
    let made_by = Vec::from_iter(function.effects.iter().enumerate().map(|(step, effect)| match effect {
        Effect::Access(access) => vec![number(access)],
        Effect::Call => called(step).into_iter().map(&mut number).collect(),
        _ => Vec::new(),
    }));
    let made_apart = made_apart(function, &made_by, accesses.len());
    let barriers = FixedBitSet::with_capacity(made_by.len());
    let mut placer = Placer { function, accesses, made_by, made_apart, barriers };
    placer.solve();
    placer.barriers
}

/// Lanes that exit are apart from all that comes later.
fn made_apart(function: &Function, made_by: &[Vec<usize>], count: usize) -> Vec<Vec<usize>> {
    let Function { code, flow, divergence, .. } = function;
    let mut all = vec![Vec::new(); flow.blocks.len()];
    let regions = FxHashMap::from_iter(divergence.partings.iter().map(|parting| (parting.block, &parting.region)));
    let exits = flow.set((0..flow.blocks.len()).filter(|&block| flow.blocks[block].only_exits));
    for &block in flow.order.iter().filter(|&&block| divergence.branch_varies(code, flow, block)) {
        let region = match regions.get(&block) {
            Some(region) if region.is_disjoint(&exits) => *region,
            _ => &flow.forward(flow.blocks[block].successors.iter().copied(), |_, _| true),
        };
        let mut made = FixedBitSet::with_capacity(count);
        made.extend(flow.steps(region).flat_map(|step| made_by[step].iter().copied()));
        all[block] = made.ones().collect();
    }
    all
}

impl Placer<'_, '_> {
    fn solve(&mut self) {
        let Function { flow, divergence, .. } = self.function;
        let rejoins = flow.set(divergence.partings.iter().filter_map(|parting| parting.rejoin));
        let none = FixedBitSet::with_capacity(self.accesses.len());
        let mut at_start = vec![Unordered { in_group: none.clone(), in_all: none }; flow.blocks.len()];
        let mut waiting = flow.set(flow.order.iter().copied());
        while !waiting.is_clear() {
            for &block in &flow.order {
                if !waiting[block] {
                    continue;
                }
                waiting.remove(block);
                let at_end = self.pass(block, at_start[block].clone());
                for &next in &flow.blocks[block].successors {
                    let before = at_start[next].clone();
                    at_start[next].in_all.union_with(&at_end.in_all);
                    at_start[next].in_group.union_with(if rejoins[next] { &at_end.in_all } else { &at_end.in_group });
                    waiting.extend((at_start[next] != before).then_some(next));
                }
            }
        }
    }

    fn pass(&mut self, block: usize, mut unordered: Unordered) -> Unordered {
        let steps = self.function.flow.blocks[block].steps.clone();
        for step in steps.clone() {
            let apart = if step + 1 == steps.end { &self.made_apart[block][..] } else { &[] };
            let conflicts = |&next: &usize| {
                unordered.in_group.ones().any(|earlier| self.accesses[earlier].conflicts_with(self.accesses[next]))
            };
            if !self.barriers[step] && self.made_by[step].iter().chain(apart).any(conflicts) {
                self.barriers.insert(step);
            }
            let orders_all = matches!(self.function.effects[step], Effect::Wait(wait) if wait.orders_all);
            if orders_all || self.barriers[step] {
                unordered.in_group.clear();
            }
            if orders_all || self.barriers[step] && !self.function.parted[block] {
                unordered.in_all.clear();
            }
            unordered.in_group.extend(self.made_by[step].iter().copied());
            unordered.in_all.extend(self.made_by[step].iter().copied());
        }
        unordered
    }
}
