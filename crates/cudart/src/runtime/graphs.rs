//! Graphs as the program builds them: nodes of work and the dependencies between them.

use rustc_hash::FxHashMap;

use super::{Handle, Runtime, Work};
use crate::status::{Result, Status, require};

#[derive(Clone)]
pub struct Node {
    pub graph: Handle,
    pub work: Work,
    pub dependencies: Vec<Handle>,
    /// The node that this one is a clone of.
    original: Option<Handle>,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: Handle,
    pub to: Handle,
}

#[derive(Default)]
pub struct Graphs {
    /// Each graph's nodes, in the order they were added.
    members: FxHashMap<Handle, Vec<Handle>>,
    nodes: FxHashMap<Handle, Node>,
}

impl Runtime {
    pub fn create_graph(&mut self) -> Handle {
        let graph = Handle::fresh();
        self.graphs.members.insert(graph, Vec::new());
        graph
    }

    pub fn destroy_graph(&mut self, graph: Handle) -> Result {
        let nodes = self.graphs.members.remove(&graph).ok_or(Status::INVALID_VALUE)?;
        nodes.into_iter().try_for_each(|node| self.drop_node(node))
    }

    pub fn clone_graph(&mut self, graph: Handle) -> Result<Handle> {
        let originals = self.nodes(graph)?.to_vec();
        let clone = self.create_graph();
        let twins: FxHashMap<Handle, Handle> = originals.iter().map(|&node| (node, Handle::fresh())).collect();
        for original in &originals {
            let Node { work, dependencies, .. } = self.node(*original)?.clone();
            let dependencies = dependencies.iter().map(|node| twins[node]).collect();
            let node = Node { graph: clone, work: self.own(work)?, dependencies, original: Some(*original) };
            self.graphs.nodes.insert(twins[original], node);
        }
        self.graphs.members.insert(clone, originals.iter().map(|node| twins[node]).collect());
        Ok(clone)
    }

    pub fn find_in_clone(&self, original: Handle, clone: Handle) -> Result<Handle> {
        let twin = self.nodes(clone)?.iter().find(|node| self.graphs.nodes[node].original == Some(original));
        twin.copied().ok_or(Status::INVALID_VALUE)
    }

    pub fn nodes(&self, graph: Handle) -> Result<&[Handle]> {
        self.graphs.members.get(&graph).map(Vec::as_slice).ok_or(Status::INVALID_VALUE)
    }

    pub fn node(&self, node: Handle) -> Result<&Node> {
        self.graphs.nodes.get(&node).ok_or(Status::INVALID_VALUE)
    }

    fn node_mut(&mut self, node: Handle) -> Result<&mut Node> {
        self.graphs.nodes.get_mut(&node).ok_or(Status::INVALID_VALUE)
    }

    /// Fails unless `nodes` are distinct and in `graph`.
    pub(super) fn require_nodes(&self, graph: Handle, nodes: &[Handle]) -> Result {
        self.nodes(graph)?;
        nodes.iter().enumerate().try_for_each(|(index, node)| {
            require(self.node(*node)?.graph == graph && !nodes[..index].contains(node), Status::INVALID_VALUE)
        })
    }

    pub fn add_node(&mut self, graph: Handle, dependencies: Vec<Handle>, work: Work) -> Result<Handle> {
        self.require_nodes(graph, &dependencies)?;
        self.check(&work)?;
        let handle = Handle::fresh();
        let work = self.own(work)?;
        self.graphs.nodes.insert(handle, Node { graph, work, dependencies, original: None });
        self.graphs.members.entry(graph).or_default().push(handle);
        Ok(handle)
    }

    pub fn set_work(&mut self, node: Handle, work: Work) -> Result {
        require(self.node(node)?.work.node_type() == work.node_type(), Status::INVALID_VALUE)?;
        self.check(&work)?;
        self.node_mut(node)?.work = self.own(work)?;
        Ok(())
    }

    pub fn destroy_node(&mut self, node: Handle) -> Result {
        let graph = self.node(node)?.graph;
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
        require(!dependencies.contains(&from), Status::INVALID_VALUE)?;
        dependencies.push(from);
        Ok(())
    }

    pub fn remove_edge(&mut self, graph: Handle, Edge { from, to }: Edge) -> Result {
        self.require_nodes(graph, &[from, to])?;
        let dependencies = &mut self.node_mut(to)?.dependencies;
        dependencies.remove(dependencies.iter().position(|&node| node == from).ok_or(Status::INVALID_VALUE)?);
        Ok(())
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

impl Work {
    /// Its `cudaGraphNodeType`.
    pub fn node_type(&self) -> u32 {
        match self {
            Work::Kernel(_) => 0,
            Work::Transfer(_) => 1,
            Work::Fill(_) => 2,
            Work::Host(_) => 3,
            Work::Graph(_) => 4,
            Work::Empty => 5,
            Work::Wait(_) => 6,
            Work::Record(_) => 7,
            Work::Allocate => 10,
            Work::Free(_) => 11,
        }
    }
}
