//! Graphs as the program builds them: nodes of work and the dependencies between them.

use rustc_hash::FxHashMap;

use super::{Context, Handle, Origin, Work};
use crate::{Code, Result, require};

/// One piece of work in a graph.
#[derive(Clone)]
pub struct Node {
    pub graph: Handle,
    pub work: Work,
    pub dependencies: Vec<Handle>,
    /// The call that gave it its work.
    pub(super) origin: Origin,
    /// The node that this one is a clone of.
    original: Option<Handle>,
}

/// Says that one node runs before another.
#[derive(Clone, Copy)]
pub struct Edge {
    pub from: Handle,
    pub to: Handle,
}

/// The graphs of a context.
#[derive(Default)]
pub(super) struct Graphs {
    /// Each graph's nodes, in the order they were added.
    members: FxHashMap<Handle, Vec<Handle>>,
    nodes: FxHashMap<Handle, Node>,
}

impl Context {
    pub fn create_graph(&mut self) -> Handle {
        let graph = Handle::fresh();
        self.graphs.members.insert(graph, Vec::new());
        graph
    }

    pub fn destroy_graph(&mut self, graph: Handle) -> Result {
        let nodes = self.graphs.members.remove(&graph).ok_or(Code::InvalidValue)?;
        nodes.into_iter().try_for_each(|node| self.drop_node(node))
    }

    pub fn clone_graph(&mut self, graph: Handle) -> Result<Handle> {
        self.require_no_memory_nodes(graph)?;
        let originals = self.nodes(graph)?.to_vec();
        let clone = self.create_graph();
        let twins: FxHashMap<Handle, Handle> = originals.iter().map(|&node| (node, Handle::fresh())).collect();
        for original in &originals {
            let Node { work, dependencies, origin, .. } = self.node(*original)?.clone();
            let dependencies = dependencies.iter().map(|node| twins[node]).collect();
            let node = Node { graph: clone, work: self.own(work)?, dependencies, origin, original: Some(*original) };
            self.graphs.nodes.insert(twins[original], node);
        }
        self.graphs.members.insert(clone, originals.iter().map(|node| twins[node]).collect());
        Ok(clone)
    }

    pub fn find_in_clone(&self, original: Handle, clone: Handle) -> Result<Handle> {
        let twin = self.nodes(clone)?.iter().find(|node| self.graphs.nodes[node].original == Some(original));
        Ok(*twin.ok_or(Code::InvalidValue)?)
    }

    pub fn nodes(&self, graph: Handle) -> Result<&[Handle]> {
        Ok(self.graphs.members.get(&graph).ok_or(Code::InvalidValue)?)
    }

    pub fn node(&self, node: Handle) -> Result<&Node> {
        Ok(self.graphs.nodes.get(&node).ok_or(Code::InvalidValue)?)
    }

    fn node_mut(&mut self, node: Handle) -> Result<&mut Node> {
        Ok(self.graphs.nodes.get_mut(&node).ok_or(Code::InvalidValue)?)
    }

    /// Fails unless `nodes` are distinct and in `graph`.
    pub(super) fn require_nodes(&self, graph: Handle, nodes: &[Handle]) -> Result {
        self.nodes(graph)?;
        nodes.iter().enumerate().try_for_each(|(index, node)| {
            require(self.node(*node)?.graph == graph && !nodes[..index].contains(node), Code::InvalidValue)
        })
    }

    pub fn add_node(&mut self, graph: Handle, dependencies: Vec<Handle>, work: Work) -> Result<Handle> {
        self.require_nodes(graph, &dependencies)?;
        self.check(&work)?;
        if let Work::Free(address) = work {
            let frees_it =
                |node: &Handle| matches!(self.graphs.nodes[node].work, Work::Free(other) if other == address);
            if self.nodes(graph)?.iter().any(frees_it) {
                return Err(Code::InvalidValue.because("the graph frees that memory already"));
            }
        }
        let handle = Handle::fresh();
        let work = self.own(work)?;
        self.graphs.nodes.insert(handle, Node { graph, work, dependencies, origin: self.origin(), original: None });
        self.graphs.members.entry(graph).or_default().push(handle);
        Ok(handle)
    }

    pub fn set_work(&mut self, node: Handle, work: Work) -> Result {
        let work = work.replacing(&self.node(node)?.work)?;
        self.check(&work)?;
        self.node_mut(node)?.work = self.own(work)?;
        self.node_mut(node)?.origin = self.origin();
        Ok(())
    }

    pub fn destroy_node(&mut self, node: Handle) -> Result {
        let graph = self.node(node)?.graph;
        self.require_no_memory_nodes(graph)?;
        for member in self.nodes(graph)?.to_vec() {
            self.node_mut(member)?.dependencies.retain(|&other| other != node);
        }
        self.graphs.members.entry(graph).or_default().retain(|&other| other != node);
        self.drop_node(node)
    }

    pub fn edges(&self, graph: Handle) -> Result<Vec<Edge>> {
        let edges_to = |&to: &Handle| self.graphs.nodes[&to].dependencies.iter().map(move |&from| Edge { from, to });
        Ok(self.nodes(graph)?.iter().flat_map(edges_to).collect())
    }

    pub fn add_edge(&mut self, graph: Handle, Edge { from, to }: Edge) -> Result {
        self.require_nodes(graph, &[from, to])?;
        let dependencies = &mut self.node_mut(to)?.dependencies;
        require(!dependencies.contains(&from), Code::InvalidValue)?;
        dependencies.push(from);
        Ok(())
    }

    pub fn remove_edge(&mut self, graph: Handle, Edge { from, to }: Edge) -> Result {
        self.require_nodes(graph, &[from, to])?;
        self.require_no_memory_nodes(graph)?;
        let dependencies = &mut self.node_mut(to)?.dependencies;
        dependencies.remove(dependencies.iter().position(|&node| node == from).ok_or(Code::InvalidValue)?);
        Ok(())
    }

    pub(super) fn has_memory_nodes(&self, graph: Handle) -> Result<bool> {
        let is_one = |node: &Handle| matches!(self.graphs.nodes[node].work, Work::Allocate { .. } | Work::Free(_));
        Ok(self.nodes(graph)?.iter().any(is_one))
    }

    /// A graph that allocates or frees can only grow, and cannot be copied.
    fn require_no_memory_nodes(&self, graph: Handle) -> Result {
        require(!self.has_memory_nodes(graph)?, Code::NotSupported)
    }

    /// A node keeps its own clone of a child graph.
    fn own(&mut self, work: Work) -> Result<Work> {
        match work {
            Work::Graph(child) => self.clone_graph(child).map(Work::Graph),
            work => Ok(work),
        }
    }

    fn drop_node(&mut self, node: Handle) -> Result {
        match self.graphs.nodes.remove(&node) {
            Some(Node { work: Work::Graph(child), .. }) => self.destroy_graph(child),
            _ => Ok(()),
        }
    }
}
