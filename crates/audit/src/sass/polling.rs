//! Finds loops that only another thread can end.
//!
//! A loop polls if its exits depend on a read that can see another thread's write, and neither on a clock nor on
//! anything that the loop carries from one round to the next. That leaves out counted loops, searches, and waits that
//! time out. Retried compare-and-swaps, work queues and loops that free their own lock are left out by their shape.

use std::collections::{BTreeMap, BTreeSet};

use super::Poll;
use super::listing::{Instruction, Section};

/// Instructions, by their index.
type Set = BTreeSet<usize>;

/// Loads that bypass the cache, or are not kept in it.
const STRONG: [&str; 5] = ["STRONG", "CV", "CG", "VOL", "MMIO"];

struct Graph<'a> {
    code: &'a [Instruction<'a>],
    successors: Vec<Vec<Option<usize>>>,
    predecessors: Vec<Vec<usize>>,
}

/// The polled reads, by their index.
pub fn find(section: &Section) -> BTreeMap<usize, Poll> {
    let successors: Vec<_> = (0..section.code.len()).map(|index| section.successors(index)).collect();
    let mut predecessors = vec![Vec::new(); successors.len()];
    for (from, all) in successors.iter().enumerate() {
        all.iter().flatten().for_each(|&to| predecessors[to].push(from));
    }
    let graph = Graph { code: &section.code, successors, predecessors };
    let mut loops: Vec<Set> = (0..graph.code.len()).flat_map(|head| graph.loops_at(head)).collect();
    loops.sort_by_key(Set::len);

    let mut polls = BTreeMap::new();
    for body in &loops {
        let code = || body.iter().map(|&index| &graph.code[index]);
        let holds = |opcode| code().any(|instruction| instruction.opcode() == opcode);
        let poll = Poll { yields: holds("YIELD") };
        // The whole block goes round a loop with a barrier together.
        if code().any(can_poll) && !holds("BAR") && !code().any(unlocks) {
            for read in graph.polled(body) {
                polls.entry(read).or_insert(poll);
            }
        }
    }
    polls
}

impl Graph<'_> {
    /// Nested loops may share their head, so each branch back to it closes one, around those of the earlier branches.
    fn loops_at(&self, head: usize) -> Vec<Set> {
        let tails: Vec<usize> = self.predecessors[head].iter().copied().filter(|&tail| tail >= head).collect();
        (1..=tails.len()).filter_map(|count| self.cycle(head, &tails[..count])).collect()
    }

    /// The instructions on a way from `head` back to it through one of `tails`, if there is such a way.
    fn cycle(&self, head: usize, tails: &[usize]) -> Option<Set> {
        let backward = |index: usize| if index == head { Vec::new() } else { self.predecessors[index].clone() };
        let before = closure(tails.iter().copied(), backward);
        let onward =
            |index: usize| self.successors[index].iter().flatten().copied().filter(|to| before.contains(to)).collect();
        before.contains(&head).then(|| closure([head], onward))
    }

    fn polled(&self, body: &Set) -> Set {
        let leaves = |index: &usize| self.successors[*index].iter().any(|to| to.is_none_or(|to| !body.contains(&to)));
        let mut sources = BTreeMap::new();
        let deciders = closure(body.iter().copied().filter(leaves), |index| {
            sources.entry(index).or_insert_with(|| self.sources(index, body)).clone()
        });
        let reads: Set = deciders.iter().copied().filter(|&index| can_poll(&self.code[index])).collect();
        let ends_the_loop = |&index: &usize| {
            let instruction = &self.code[index];
            let inputs = closure(sources[&index].clone(), |from| sources[&from].clone());
            // Lanes that vote on what they read leave together, and a swap of what was read is a retry.
            let combines = instruction.opcode().starts_with("VOTE") || is_swap(instruction);
            inputs.contains(&index) || reads_clock(instruction) || combines && !inputs.is_disjoint(&reads)
        };
        if reads.is_empty() || deciders.iter().any(ends_the_loop) { Set::new() } else { reads }
    }

    /// The instructions of the loop whose results the one at `index` can read.
    fn sources(&self, index: usize, body: &Set) -> Vec<usize> {
        let before =
            |index: usize| Vec::from_iter(self.predecessors[index].iter().copied().filter(|from| body.contains(from)));
        let writers = |register: String| {
            let writes = |index: usize| self.code[index].written().contains(&register);
            // ptxas lets one lane do an atomic for its warp, and the others' registers do not matter then.
            let hides_older =
                |index: usize| writes(index) && (self.code[index].guard.is_none() || can_poll(&self.code[index]));
            let seen = closure(before(index), |index| if hides_older(index) { Vec::new() } else { before(index) });
            seen.into_iter().filter(|&index| writes(index)).collect::<Vec<_>>()
        };
        self.code[index].read().into_iter().flat_map(writers).collect()
    }
}

fn closure(start: impl IntoIterator<Item = usize>, mut next: impl FnMut(usize) -> Vec<usize>) -> Set {
    let mut seen = Set::new();
    let mut pending = Vec::from_iter(start);
    while let Some(index) = pending.pop() {
        if seen.insert(index) {
            pending.extend(next(index));
        }
    }
    seen
}

fn is_swap(instruction: &Instruction) -> bool {
    instruction.opcode().starts_with("ATOM") && (instruction.has("CAS") || instruction.has("CAST"))
}

/// An exchange whose result is dropped. The lane that took the lock then frees it before the others try again.
fn unlocks(instruction: &Instruction) -> bool {
    instruction.opcode().starts_with("ATOM") && instruction.has("EXCH") && instruction.written().is_empty()
}

fn reads_clock(instruction: &Instruction) -> bool {
    instruction.operands.iter().any(|operand| operand.starts_with("SR_CLOCK") || operand.starts_with("SR_GLOBALTIMER"))
}

/// Machine code does not mark a volatile load of shared memory, but ptxas hoists any other out of a loop if it can.
fn can_poll(instruction: &Instruction) -> bool {
    match instruction.opcode() {
        "LDS" => true,
        "LD" | "LDG" => STRONG.iter().any(|modifier| instruction.has(modifier)),
        "ATOM" | "ATOMG" | "ATOMS" => {
            let counts = ["ADD", "INC", "DEC"].iter().any(|modifier| instruction.has(modifier));
            !counts || instruction.operands.last() == Some(&"RZ")
        }
        _ => false,
    }
}
