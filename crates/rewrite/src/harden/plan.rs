//! Which branches of a function narrow the mask, and which rejoin points restore it. Only what some use needs is planned.

use std::collections::BTreeMap;

use super::Obstacle;
use super::divergence::Parting;
use super::effects::Effect;
use super::function::{Callee, Function};
use super::needs::{Awaited, Needs};
use super::progress;
use crate::code::BlockSet;

/// How the mask is restored at a rejoin point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Join {
    /// All the lanes that entered the function come here, so nothing need be saved.
    Whole,
    /// From a register that the branches have saved it in.
    Saved,
    /// The same, once a vote has shown that no lane waits on the way for those that are here.
    Voted,
}

/// A branch that narrows the mask.
#[derive(Clone, Copy, Debug)]
pub struct Ballot {
    /// The block of its join, if it has one.
    pub join: Option<usize>,
    /// Lanes that have exited stay in the masks of both sides, so that they do not pass for lanes that are elsewhere.
    pub keeps_exited: bool,
}

/// How one function keeps its mask.
pub struct Plan {
    /// By the blocks that they end.
    pub ballots: BTreeMap<usize, Ballot>,
    /// By the blocks that they start. Returning may be one.
    pub joins: BTreeMap<usize, Join>,
    /// The blocks in which the mask is the one that the function was entered with.
    pub whole: BlockSet,
}

impl Plan {
    /// Fails with the step that stands in the way.
    pub fn new(needs: &Needs, number: usize) -> Result<Plan, (Obstacle, usize)> {
        let function = &needs.functions[number];
        let Function { flow, divergence, effects, .. } = function;
        let blocks_with = |test: &dyn Fn(usize) -> bool| {
            flow.set((0..effects.len()).filter(|&step| test(step)).map(|step| flow.block_of(step)))
        };
        let mut uses = blocks_with(&|step| {
            needs.barriers[number][step]
                || matches!(effects[step], Effect::SeesCompany)
                || function.callees(step).iter().any(|&callee| needs.takes_mask(callee))
        });
        // The caller goes on to use it.
        let returning = (needs.may_disband[number] && !function.code.function.is_kernel).then_some(flow.returned);
        uses.extend(returning);
        let leads_to_use = flow.backward(uses.ones(), |_| true);
        let waits = blocks_with(&|step| needs.awaited(function, step) != Awaited::Nobody);
        let join_of = |parting: &Parting| parting.rejoin.or(returning).filter(|&block| leads_to_use[block]);

        let with_waits = divergence.partings.iter().filter(|parting| !parting.region.is_disjoint(&waits));
        let voted = flow.set(with_waits.filter_map(join_of).chain(returning));
        let disbanding = blocks_with(&|step| function.callees(step).iter().any(|&callee| needs.may_disband[callee]));
        let mut whole = flow.forward(voted.union(&disbanding), |_, _| true);
        whole.union_with(&function.parted);
        whole.toggle_range(..);

        let joins = BTreeMap::from_iter(returning.map(|block| (block, Join::Voted)));
        let mut plan = Plan { ballots: BTreeMap::new(), joins, whole };
        for parting in &divergence.partings {
            let join = join_of(parting);
            let keeps_exited = !parting.region.is_disjoint(&waits);
            if !parting.region.is_disjoint(&uses) || keeps_exited && join.is_some() {
                plan.ballots.insert(parting.block, Ballot { join, keeps_exited });
                plan.joins.extend(join.map(|block| match block {
                    _ if voted[block] => (block, Join::Voted),
                    _ if plan.whole[block] => (block, Join::Whole),
                    _ => (block, Join::Saved),
                }));
            }
        }

        let obstacle = |step| Some((plan.obstacle(needs, function, step)?, step));
        let waiting = || progress::waiting_loop(function, &|step| needs.accesses(function, step));
        match (0..effects.len()).find_map(obstacle).or_else(|| Some((Obstacle::WaitingLoop, waiting()?))) {
            Some(found) => Err(found),
            None => Ok(plan),
        }
    }

    /// The joins with a vote at which others may be waiting for a lane in `block`, from the innermost out.
    pub fn votes_around(&self, function: &Function, block: usize) -> Vec<usize> {
        let Function { flow, divergence, .. } = function;
        let chain = std::iter::successors(divergence.rejoins[block], |&inner| divergence.rejoins[inner]);
        let open = flow.set(divergence.around(block).filter_map(|parting| parting.rejoin));
        let joins = chain.filter(|&join| open[join]).chain((block != flow.returned).then_some(flow.returned));
        joins.filter(|join| self.joins.get(join) == Some(&Join::Voted)).collect()
    }

    fn obstacle(&self, needs: &Needs, function: &Function, index: usize) -> Option<Obstacle> {
        let step = &function.code.steps[index];
        let callees = function.callees(index);
        let waits = needs.awaited(function, index) != Awaited::Nobody;
        let takes_mask = callees.iter().any(|&callee| needs.takes_mask(callee));
        let guard_varies = step.guard.is_some_and(|guard| function.divergence.varying[guard]);
        let block = function.flow.block_of(index);
        let may_be_awaited = || function.parted[block] && !self.votes_around(function, block).is_empty();
        let is_plain_call =
            || step.guard.is_none() && function.code.is_sequence_whole(index, &function.flow.blocks[block].steps);
        match function.calls.get(&index) {
            _ if matches!(function.effects[index], Effect::Foreign) => {
                Some(Obstacle::Instruction(step.opcode().into()))
            }
            Some(Callee::Elsewhere(name)) => Some(Obstacle::CallsOtherModule(name.map(String::from))),
            Some(Callee::Indirect(_)) if waits => Some(Obstacle::CallThatWaits),
            Some(Callee::Indirect(_)) if takes_mask && !is_plain_call() => Some(Obstacle::Instruction("call".into())),
            Some(_) if needs.awaited(function, index) == Awaited::Members && may_be_awaited() => {
                Some(Obstacle::CallThatWaits)
            }
            _ if guard_varies && (waits || takes_mask) => Some(Obstacle::Guarded(step.opcode().into())),
            _ => None,
        }
    }
}
