//! Natural loops.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Kernel, Pc};

impl Kernel {
    /// For each instruction, those of its function from which a lane can come there.
    pub fn predecessors(&self) -> Vec<Vec<Pc>> {
        let mut predecessors = vec![Vec::new(); self.code.len() + 1];
        for (pc, instruction) in (0..).map(Pc).zip(&self.code) {
            instruction.successors(pc).into_iter().for_each(|next| predecessors[next.index()].push(pc));
        }
        predecessors
    }

    /// For each head of a loop, all that can reach a jump back to it without passing it. A loop that can be entered in
    /// its middle therefore reaches back to the start of its function.
    pub fn loops(&self) -> Vec<FxHashSet<Pc>> {
        let mut jumps_back: FxHashMap<Pc, Vec<Pc>> = FxHashMap::default();
        let mut seen = vec![false; self.code.len()];
        let mut is_open = vec![false; self.code.len()];
        let mut stack: Vec<(Pc, usize)> = self.functions.iter().map(|function| (function.code.start, 0)).collect();
        while let Some((pc, turn)) = stack.pop() {
            let next = self[pc].successors(pc).get(turn).copied();
            seen[pc.index()] = true;
            is_open[pc.index()] = next.is_some();
            let Some(next) = next else { continue };
            stack.push((pc, turn + 1));
            if is_open[next.index()] {
                jumps_back.entry(next).or_default().push(pc);
            } else if !seen[next.index()] {
                stack.push((next, 0));
            }
        }
        let predecessors = self.predecessors();
        let body = |(head, mut waiting): (Pc, Vec<Pc>)| {
            let mut body = FxHashSet::from_iter([head]);
            while let Some(pc) = waiting.pop() {
                if seen[pc.index()] && body.insert(pc) {
                    waiting.extend(&predecessors[pc.index()]);
                }
            }
            body
        };
        jumps_back.into_iter().map(body).collect()
    }

    /// All that a lane can come to from `start` before it comes to one of `ends`.
    pub fn reachable(&self, start: &[Pc], ends: &[Pc]) -> FxHashSet<Pc> {
        let mut seen = FxHashSet::default();
        let mut waiting = start.to_vec();
        while let Some(pc) = waiting.pop() {
            if !ends.contains(&pc) && seen.insert(pc) {
                waiting.extend(self[pc].successors(pc));
            }
        }
        seen
    }
}
