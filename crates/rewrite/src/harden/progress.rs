//! Finds loops in which a lane may wait for another lane that lockstep would hold back.
//!
//! A *watch* is a read whose value keeps a lane in a loop. Lanes that are not in that loop wait at a rejoin point, so
//! lockstep hangs only if the *signal*, the write that ends the wait, comes after such a point:
//!
//! ```text
//! while (atomicCAS(lock, 0, 1) != 0) {}   // the watch; the winner waits for the others at the loop's end
//! atomicExch(lock, 0);                    // the signal
//! ```
//!
//! These wait for no lane: a loop that turns only when it has lost a race, one that counts up to what it reads, one with a
//! block barrier in it, and one whose watch and signals are all made by the same single lane.

use fixedbitset::FixedBitSet;

use super::addresses::{Linear, Root};
use super::effects::{Access, Effect, Kind, Space};
use super::function::Function;
use crate::code::{BlockSet, Step, Value};

/// One function, with what is known of its loops.
struct Search<'f, 'a> {
    function: &'f Function<'a>,
    /// The accesses of each step, those of a call included.
    accesses: &'f dyn Fn(usize) -> Vec<&'f Access<'a>>,
    /// The edges that only a lane that has lost a race takes.
    retries: Vec<(usize, usize)>,
    /// The blocks that the whole warp passes together, or that end by counting.
    advancing: BlockSet,
}

/// A step of such a loop.
pub fn waiting_loop<'f, 'a>(
    function: &'f Function<'a>,
    accesses: &'f dyn Fn(usize) -> Vec<&'f Access<'a>>,
) -> Option<usize> {
    let Function { code, flow, .. } = function;
    let can_end = flow.backward([flow.returned], |_| true);
    if let Some(&endless) = flow.order.iter().find(|&&block| !can_end[block]) {
        return Some(flow.blocks[endless].steps.start);
    }
    // A plain load is made afresh after a fence.
    let has_fence = code.steps.iter().any(is_fence);
    let can_watch =
        |access: &&Access| matches!(access.kind, Kind::Read | Kind::Update) && (access.is_strong || has_fence);
    let reads = (0..code.steps.len()).filter(|&step| accesses(step).iter().any(can_watch));
    let mut reads = reads.filter(|&step| leads_back(function, flow.block_of(step))).peekable();
    reads.peek()?;
    let search = Search::new(function, accesses);
    reads.find(|&read| search.may_hang(read))
}

fn is_fence(step: &Step) -> bool {
    matches!(step.opcode(), "membar" | "fence" | "nanosleep")
}

fn leads_back(function: &Function, block: usize) -> bool {
    function.flow.forward(function.flow.blocks[block].successors.iter().copied(), |_, _| true)[block]
}

impl<'f, 'a> Search<'f, 'a> {
    fn new(function: &'f Function<'a>, accesses: &'f dyn Fn(usize) -> Vec<&'f Access<'a>>) -> Search<'f, 'a> {
        let flow = &function.flow;
        let is_retry = |&(from, to): &(usize, usize)| {
            function.known_on_edge(from, to).iter().any(|comparison| function.shows_lost_race(comparison))
        };
        let is_block_barrier = |&step: &usize| {
            matches!(function.effects[step], Effect::Wait(wait) if wait.orders_all)
                && !function.code.steps[step].has("warp")
        };
        let barriers = (0..function.effects.len()).filter(is_block_barrier).map(|step| flow.block_of(step));
        let counting = function.divergence.partings.iter().filter(|parting| {
            let mut staying = flow.blocks[parting.block].successors.iter().filter(|&&side| parting.region[side]);
            let counts = |&side| {
                function.known_on_edge(parting.block, side).iter().any(|it| function.is_counting(it, &parting.region))
            };
            parting.region[parting.block] && staying.all(counts)
        });
        let advancing = flow.set(barriers.chain(counting.map(|parting| parting.block)));
        Search { function, accesses, retries: flow.edges().filter(is_retry).collect(), advancing }
    }

    fn may_hang(&self, read: usize) -> bool {
        let Function { code, flow, divergence, .. } = self.function;
        let home = flow.block_of(read);
        let derived = self.derived_from(read);
        let depends = |block: &&usize| {
            flow.blocks[**block].successors.len() > 1
                && code.steps[flow.last(**block)].reads.iter().any(|&it| derived[it])
        };
        let is_fresh = |body: &BlockSet| {
            (self.accesses)(read).iter().any(|it| it.is_strong)
                || flow.steps(body).any(|step| is_fence(&code.steps[step]))
        };
        let with_loop = |&branch: &usize| Some((branch, self.cycle(home, branch).filter(is_fresh)?));
        let (branches, loops): (Vec<_>, Vec<_>) = flow.order.iter().filter(depends).filter_map(with_loop).unzip();
        if loops.is_empty() {
            return false;
        }
        let moves_on = loops.iter().all(|body| self.moves_on(read, body));
        // The signal may come after the function has returned.
        if !code.function.is_kernel && !moves_on {
            return true;
        }
        let open = branches.iter().flat_map(|&branch| divergence.around(branch));
        let after_rejoin = flow.forward(open.filter_map(|parting| parting.rejoin), |_, _| true);
        let mut signals = flow.steps(&after_rejoin).filter(|&write| self.may_signal(write, read, moves_on));
        let own_lane = self.for_one_lane_with(home);
        signals.any(|write| !own_lane[flow.block_of(write)])
    }

    /// The blocks of the loop through `home` in which `branch` may keep a lane, if there is one.
    fn cycle(&self, home: usize, branch: usize) -> Option<BlockSet> {
        let Function { flow, divergence, .. } = self.function;
        let is_parting = divergence.partings.iter().any(|parting| parting.block == branch);
        let end = divergence.rejoins[branch].filter(|_| is_parting);
        let is_open = |from, to| Some(to) != end && !self.advancing[to] && !self.retries.contains(&(from, to));
        let after = |block: usize| {
            flow.forward(flow.blocks[block].successors.iter().copied().filter(|&to| is_open(block, to)), is_open)
        };
        let onward = after(home);
        (onward[branch] && after(branch)[home]).then(|| flow.backward([home], |block| onward[block]))
    }

    /// The registers that owe something to what `read` finds, also by way of branches, the stack and shared memory.
    fn derived_from(&self, read: usize) -> FixedBitSet {
        let Function { code, flow, divergence, effects, .. } = self.function;
        let mut derived = FixedBitSet::with_capacity(code.definitions.len());
        derived.extend(code.steps[read].writes.iter().copied());
        let place = |step: usize| match &effects[step] {
            Effect::Access(access) => (access.space == Some(Space::Shared)).then_some(access.root),
            _ => (!code.steps[step].has("param")).then_some(Root::Local),
        };
        let mut stored = Vec::new();
        loop {
            let before = (derived.count_ones(..), stored.len());
            // Results of calls are loaded just after them, and arguments stored just before.
            let mut is_in_call = false;
            for (index, step) in code.steps.iter().enumerate() {
                let is_of_call = step.is("call") || step.has("param");
                let is_loaded = step.is("ld") && place(index).is_some_and(|place| stored.contains(&place));
                let is_derived =
                    index == read || is_in_call && is_of_call || is_loaded || step.reads.iter().any(|&it| derived[it]);
                is_in_call = is_derived && is_of_call;
                if is_derived {
                    derived.extend(step.writes.iter().copied());
                    stored.extend(place(index).filter(|place| step.is("st") && !stored.contains(place)));
                }
            }
            for parting in &divergence.partings {
                if code.steps[flow.last(parting.block)].reads.iter().any(|&it| derived[it]) {
                    derived.extend(parting.merged.iter().copied());
                }
            }
            if (derived.count_ones(..), stored.len()) == before {
                return derived;
            }
        }
    }

    /// Whether each turn reads something new by the lane's own doing: it takes a ticket, or goes to another address.
    fn moves_on(&self, read: usize, body: &BlockSet) -> bool {
        let Function { code, flow, .. } = self.function;
        let step = &code.steps[read];
        let counts = ["add", "inc", "dec"].iter().any(|name| step.has(name));
        if step.is("atom") && counts && code.constant(step.value(2)) != Some(0) {
            return true;
        }
        let Some((Value::Register(base), _)) = step.address else { return false };
        let mut seen = FixedBitSet::with_capacity(code.definitions.len());
        let mut waiting = vec![base];
        while let Some(register) = waiting.pop() {
            let definitions = &code.definitions[register];
            for &definition in definitions.iter().filter(|&&step| body[flow.block_of(step)]) {
                if definitions.len() > 1 {
                    return true;
                }
                waiting.extend(code.steps[definition].reads.iter().filter(|&&input| !seen.put(input)));
            }
        }
        false
    }

    /// A loop that moves on waits only if some other kind of write undoes its work, as with a semaphore.
    fn may_signal(&self, write: usize, read: usize, moves_on: bool) -> bool {
        let [writer, reader] = [write, read].map(|step| self.function.code.steps[step].instruction);
        let amounts = [write, read].map(|step| self.function.code.constant(self.function.code.steps[step].value(2)));
        let is_alike =
            (&writer.opcode, &writer.modifiers, amounts[0]) == (&reader.opcode, &reader.modifiers, amounts[1]);
        let signals = |written: &Access<'a>, watched: &Access<'a>| {
            let is_same_object = written.root == watched.root || [written.root, watched.root].contains(&Root::Unknown);
            let is_likely = if moves_on { is_same_object && !is_alike } else { is_same_object || written.is_strong };
            written.kind != Kind::Read && written.may_overlap(watched) && is_likely
        };
        let watched = (self.accesses)(read);
        (self.accesses)(write).iter().any(|written| watched.iter().any(|watched| signals(written, watched)))
    }

    /// If only one lane of a warp can come to `home`, the blocks to which only that lane can come.
    fn for_one_lane_with(&self, home: usize) -> BlockSet {
        let function = self.function;
        let flow = &function.flow;
        let mut gates: Vec<((usize, usize), Linear)> = Vec::new();
        for (from, to) in flow.edges() {
            let lanes = function.known_on_edge(from, to).into_iter().filter_map(|it| function.sole_lane(&it));
            gates.extend(lanes.map(|lane| ((from, to), lane)));
        }
        let behind = |(_, lane): &(_, Linear)| {
            let mut others = flow.forward([0], |from, to| !gates.iter().any(|it| it.0 == (from, to) && it.1 == *lane));
            others.toggle_range(..);
            others
        };
        gates.iter().map(behind).find(|blocks| blocks[home]).unwrap_or_else(|| flow.set([]))
    }
}
