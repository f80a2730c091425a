//! Basic blocks, and where lanes that part at the end of one come together again.
//!
//! That is where the `pascal` model has it: at the post-dominator, leaving out paths that only exit the kernel.

use std::ops::Range;

use fixedbitset::FixedBitSet;
use petgraph::algo::dominators;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;

use super::Code;

/// Some of a function's blocks, by their numbers.
pub type BlockSet = FixedBitSet;

/// Steps that always run one after another.
#[derive(Default)]
pub struct Block {
    pub steps: Range<usize>,
    /// Where a guarded branch leads comes first, and the next block last.
    pub successors: Vec<usize>,
    pub predecessors: Vec<usize>,
    /// All that a lane does from here is to exit the kernel.
    pub only_exits: bool,
}

/// The control-flow graph of one function. It starts at block 0. The last two, where lanes return and exit, have no steps.
pub struct Flow {
    pub blocks: Vec<Block>,
    /// The blocks that can be reached, in reverse postorder.
    pub order: Vec<usize>,
    /// Where lanes return.
    pub returned: usize,
}

impl Flow {
    pub fn new(code: &Code) -> Flow {
        let count = code.steps.len();
        let ends = code.steps.iter().enumerate().filter(|(_, step)| step.ends_block());
        let starts = ends.flat_map(|(index, step)| step.targets.iter().copied().chain([index + 1]));
        let mut starts = Vec::from_iter(starts.chain([0, count]));
        starts.sort();
        starts.dedup();
        let returned = starts.len() - 1;
        let exited = starts.len();
        let block_at = |step: &usize| starts.partition_point(|start| start < step);

        let mut blocks = Vec::from_iter(starts.windows(2).enumerate().map(|(index, bounds)| {
            let last = &code.steps[bounds[1] - 1];
            let mut successors = match last.opcode() {
                "ret" => vec![returned],
                "exit" | "trap" => vec![exited],
                _ => last.targets.iter().map(block_at).collect(),
            };
            successors.sort();
            successors.dedup();
            if (last.guard.is_some() || successors.is_empty()) && !successors.contains(&(index + 1)) {
                successors.push(index + 1);
            }
            Block { steps: bounds[0]..bounds[1], successors, ..Block::default() }
        }));
        let is_kernel = code.function.is_kernel;
        blocks.push(Block { steps: count..count, only_exits: is_kernel, ..Block::default() });
        blocks.push(Block { steps: count..count, successors: vec![returned], only_exits: true, ..Block::default() });
        for index in 0..blocks.len() {
            blocks[index].successors.clone().into_iter().for_each(|next| blocks[next].predecessors.push(index));
        }

        let mut flow = Flow { blocks, order: Vec::new(), returned };
        let is_jump = |block: &Block| {
            block.steps.len() == 1 && block.successors.len() == 1 && code.steps[block.steps.start].ends_block()
        };
        let exits = [exited].into_iter().chain(is_kernel.then_some(returned));
        for block in flow.backward(exits, |block| is_jump(&flow.blocks[block])).into_ones() {
            flow.blocks[block].only_exits = true;
        }
        let graph = flow.graph(flow.edges());
        let mut walk = DfsPostOrder::new(&graph, NodeIndex::new(0));
        flow.order = std::iter::from_fn(|| walk.next(&graph)).map(NodeIndex::index).collect();
        flow.order.reverse();
        flow
    }

    pub fn block_of(&self, step: usize) -> usize {
        self.blocks.partition_point(|block| block.steps.end <= step)
    }

    /// The branch at its end. It must have steps.
    pub fn last(&self, block: usize) -> usize {
        self.blocks[block].steps.end - 1
    }

    pub fn steps(&self, blocks: &BlockSet) -> impl Iterator<Item = usize> {
        blocks.ones().flat_map(|block| self.blocks[block].steps.clone())
    }

    pub fn set(&self, blocks: impl IntoIterator<Item = usize>) -> BlockSet {
        let mut set = BlockSet::with_capacity(self.blocks.len());
        set.extend(blocks);
        set
    }

    /// `starts`, and all that they lead to by edges that are open.
    pub fn forward(&self, starts: impl IntoIterator<Item = usize>, is_open: impl Fn(usize, usize) -> bool) -> BlockSet {
        self.walk(starts, |block| &block.successors, is_open)
    }

    /// `ends`, and all that leads to them through blocks that are open.
    pub fn backward(&self, ends: impl IntoIterator<Item = usize>, is_open: impl Fn(usize) -> bool) -> BlockSet {
        self.walk(ends, |block| &block.predecessors, |_, earlier| is_open(earlier))
    }

    fn walk(
        &self,
        starts: impl IntoIterator<Item = usize>,
        neighbours: fn(&Block) -> &[usize],
        is_open: impl Fn(usize, usize) -> bool,
    ) -> BlockSet {
        let mut seen = self.set([]);
        let mut waiting = Vec::from_iter(starts);
        while let Some(block) = waiting.pop() {
            if !seen.put(block) {
                waiting.extend(neighbours(&self.blocks[block]).iter().filter(|&&next| is_open(block, next)));
            }
        }
        seen
    }

    /// For each block. There is none where lanes come together only by returning or exiting.
    pub fn rejoins(&self) -> Vec<Option<usize>> {
        let is_left_out = |from: usize, to: usize| self.blocks[to].only_exits && self.blocks[from].successors.len() > 1;
        let (left_out, mut kept): (Vec<_>, Vec<_>) = self.edges().partition(|&(from, to)| is_left_out(from, to));
        let leading_to = |end| self.walk([end], |block| &block.predecessors, |to, from| !is_left_out(from, to));
        // A loop whose only ways out are such paths keeps its last one.
        let mut can_end = leading_to(self.returned);
        for (from, to) in left_out.into_iter().rev() {
            if !can_end[from] {
                kept.push((from, to));
                can_end.union_with(&leading_to(from));
            }
        }
        let reversed = self.graph(kept.into_iter().map(|(from, to)| (to, from)));
        let post_dominators = dominators::simple_fast(&reversed, NodeIndex::new(self.returned));
        let rejoin = |block| post_dominators.immediate_dominator(NodeIndex::new(block)).map(NodeIndex::index);
        let is_real = |&block: &usize| block != self.returned && !self.blocks[block].only_exits;
        (0..self.blocks.len()).map(|block| rejoin(block).filter(is_real)).collect()
    }

    pub fn edges(&self) -> impl Iterator<Item = (usize, usize)> {
        self.blocks.iter().enumerate().flat_map(|(from, block)| block.successors.iter().map(move |&to| (from, to)))
    }

    fn graph(&self, edges: impl Iterator<Item = (usize, usize)>) -> DiGraph<(), ()> {
        let mut graph = DiGraph::new();
        let nodes = Vec::from_iter(self.blocks.iter().map(|_| graph.add_node(())));
        graph.extend_with_edges(edges.map(|(from, to)| (nodes[from], nodes[to])));
        graph
    }
}
