//! Finds loops that only another thread can end.
//!
//! A loop polls if one of its exits depends on a read that can see another thread's write, and on nothing that the
//! loop carries from one round to the next. That leaves out counted loops, searches, and waits that time out.
//! Retried compare-and-swaps and work queues make progress on their own, and are left out by their shape.

use std::collections::{BTreeMap, BTreeSet};

use super::Poll;
use super::listing::{Instruction, Section};

/// Instructions, by their index.
type Set = BTreeSet<usize>;

/// Opcodes whose first operand is not a result.
const NO_RESULT: [&str; 10] = ["BRA", "BRX", "JMP", "RET", "CALL", "BAR", "WARPSYNC", "NANOSLEEP", "EXIT", "BREAK"];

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
    let mut loops: Vec<Set> = (0..graph.code.len()).filter_map(|head| graph.loop_at(head)).collect();
    loops.sort_by_key(Set::len);

    let mut polls = BTreeMap::new();
    for body in &loops {
        let holds = |opcode| body.iter().any(|&index| graph.code[index].opcode() == opcode);
        let poll = Poll { yields: holds("YIELD") };
        // The whole block goes round a loop with a barrier together.
        if !holds("BAR") && body.iter().any(|&index| can_poll(&graph.code[index])) {
            for read in graph.polled(body) {
                polls.entry(read).or_insert(poll);
            }
        }
    }
    polls
}

impl Graph<'_> {
    /// The instructions on a way from `head` back to it, if any branches back there.
    fn loop_at(&self, head: usize) -> Option<Set> {
        let tails = self.predecessors[head].iter().copied().filter(|&tail| tail >= head);
        let before = closure(tails, |index| if index == head { Vec::new() } else { self.predecessors[index].clone() });
        let onward =
            |index: usize| self.successors[index].iter().flatten().copied().filter(|to| before.contains(to)).collect();
        before.contains(&head).then(|| closure([head], onward))
    }

    fn polled(&self, body: &Set) -> Set {
        let sources = |index| self.sources(index, body);
        let slice = |index| closure(sources(index), sources);
        let leaves = |index: &usize| self.successors[*index].iter().any(|to| to.is_none_or(|to| !body.contains(&to)));
        let mut polled = Set::new();
        for deciders in body.iter().copied().filter(leaves).map(slice) {
            let reads: Set = deciders.iter().copied().filter(|&index| can_poll(&self.code[index])).collect();
            // Lanes that vote on what they read leave together, and a swap of what was read is a retry.
            let excuses = |&index: &usize| {
                let combines = self.code[index].opcode().starts_with("VOTE") || is_swap(&self.code[index]);
                let sources = slice(index);
                sources.contains(&index) || combines && !sources.is_disjoint(&reads)
            };
            if !reads.is_empty() && !deciders.iter().any(excuses) {
                polled.extend(reads);
            }
        }
        polled
    }

    /// The instructions of the loop whose results the one at `index` can read.
    fn sources(&self, index: usize, body: &Set) -> Vec<usize> {
        let before =
            |index: usize| self.predecessors[index].iter().copied().filter(|from| body.contains(from)).collect();
        let writers = |register: String| {
            let writes = |index: usize| registers(&self.code[index]).0.contains(&register);
            // ptxas lets one lane do an atomic for its warp, and the others' registers do not matter then.
            let hides_older =
                |index: usize| writes(index) && (self.code[index].guard.is_none() || can_poll(&self.code[index]));
            let seen =
                closure::<Vec<_>>(before(index), |index| if hides_older(index) { Vec::new() } else { before(index) });
            seen.into_iter().filter(|&index| writes(index)).collect::<Vec<_>>()
        };
        registers(&self.code[index]).1.into_iter().flat_map(writers).collect()
    }
}

fn closure<Start: IntoIterator<Item = usize>>(start: Start, next: impl Fn(usize) -> Vec<usize>) -> Set {
    let (mut seen, mut pending) = (Set::new(), Vec::from_iter(start));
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

/// The registers and predicates that it writes, and those that it reads.
fn registers(instruction: &Instruction) -> (Vec<String>, Vec<String>) {
    let operands = &instruction.operands;
    let is_predicate =
        |index: usize| operands.get(index).is_some_and(|text| text.trim_start_matches('U').starts_with('P'));
    let results = match operands.first() {
        Some(first) if !first.contains('[') && !NO_RESULT.contains(&instruction.opcode()) => {
            let register_follows =
                is_predicate(0) && ["ATOM", "SHFL", "LOP"].iter().any(|start| instruction.opcode().starts_with(start));
            1 + usize::from(register_follows || is_predicate(1))
        }
        _ => 0,
    };
    let (written, read) = operands.split_at(results.min(operands.len()));
    let words = match () {
        () if instruction.has("128") => 4,
        () if instruction.has("64") || instruction.has("WIDE") => 2,
        () => 1,
    };
    let written = written.iter().flat_map(|operand| named(operand, words));
    let read = read.iter().chain(&instruction.guard).flat_map(|operand| named(operand, 1));
    (written.collect(), read.collect())
}

/// The registers in an operand; a general one stands for `words` of them in a row.
fn named(operand: &str, words: u32) -> Vec<String> {
    let register = |word: &str| {
        let (file, number) = word.split_at(word.find(|character: char| character.is_ascii_digit())?);
        let count = match file {
            "R" | "UR" => words,
            "P" | "UP" => 1,
            _ => return None,
        };
        let first: u32 = number.parse().ok()?;
        Some((0..count).map(|offset| format!("{file}{}", first.saturating_add(offset))).collect::<Vec<_>>())
    };
    operand.split(|character: char| !character.is_ascii_alphanumeric()).filter_map(register).flatten().collect()
}
