//! Where lanes that part come together again: the post-dominator, leaving out paths that only exit the kernel.
//! That is where ptxas puts it.

use petgraph::algo::dominators;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::Dfs;

use crate::{Function, Kernel, Op, Pc};

/// One entry for each instruction of `function`. If `strict`, no path is left out.
pub(super) fn points(kernel: &Kernel, function: &Function, strict: bool) -> Vec<Option<Pc>> {
    let pcs = (function.code.start.0..function.code.end.0).map(Pc);
    let ends_block = |pc: Pc| kernel[pc].successors(pc)[..] != [pc.next()];
    let mut starts: Vec<Pc> = pcs
        .clone()
        .filter(|&pc| ends_block(pc))
        .flat_map(|pc| kernel[pc].successors(pc).into_iter().chain([pc.next()]))
        .chain([function.code.start])
        .collect();
    starts.sort();
    starts.dedup();
    let block_of = |pc: Pc| NodeIndex::new(starts.partition_point(|start| *start <= pc) - 1);

    // Edges point backward. A function ends by leaving, so the last start is its end, and stands for the exit.
    let mut graph = DiGraph::<(), ()>::new();
    for _ in &starts {
        graph.add_node(());
    }
    let exit = block_of(function.code.end);
    let mut left_out = Vec::new();
    for last in starts[1..].iter().map(|next| Pc(next.0 - 1)) {
        let successors = kernel[last].successors(last);
        if successors.is_empty() {
            graph.add_edge(exit, block_of(last), ());
        }
        for &successor in &successors {
            if !strict && successors.len() > 1 && kernel.only_exits(successor) {
                left_out.push((block_of(successor), block_of(last)));
            } else {
                graph.add_edge(block_of(successor), block_of(last), ());
            }
        }
    }
    // A loop whose only ways out are such paths keeps its last one.
    let mut reaches_exit = Dfs::new(&graph, exit);
    while reaches_exit.next(&graph).is_some() {}
    for (successor, block) in left_out.into_iter().rev() {
        if !reaches_exit.discovered[block.index()] {
            graph.add_edge(successor, block, ());
            reaches_exit.move_to(block);
            while reaches_exit.next(&graph).is_some() {}
        }
    }

    let post_dominators = dominators::simple_fast(&graph, exit);
    pcs.map(|pc| {
        if !ends_block(pc) {
            return Some(pc.next());
        }
        let block = post_dominators.immediate_dominator(block_of(pc)).filter(|block| *block != exit)?;
        Some(starts[block.index()])
    })
    .collect()
}

impl Kernel {
    /// Whether a thread does nothing more from here on but end.
    pub fn only_exits(&self, mut pc: Pc) -> bool {
        // Unoptimised code gets there by a few jumps; the bound keeps an endless loop from hanging us.
        for _ in 0..8 {
            match &self[pc].op {
                Op::Branch(target) if self[pc].guard.is_none() => pc = *target,
                op => return matches!(op, Op::Exit | Op::Trap),
            }
        }
        false
    }
}
