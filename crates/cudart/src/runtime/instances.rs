//! Instantiated graphs: a copy of a graph's work, put in an order that respects its dependencies.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{Handle, Runtime, Work};
use crate::status::{Result, Status, require};

pub struct Instance {
    pub flags: u64,
    /// In the order in which the nodes were added.
    steps: Vec<Step>,
    /// Indices of `steps`.
    order: Vec<usize>,
}

pub struct Step {
    node: Handle,
    node_type: u32,
    /// Indices of steps.
    dependencies: Vec<usize>,
    /// Several, for a child graph.
    work: Vec<Work>,
    pub enabled: bool,
}

/// The failures among `cudaGraphExecUpdateResult`.
#[derive(Clone, Copy)]
pub enum Mismatch {
    Topology = 2,
    NodeType = 3,
}

impl Instance {
    fn sequence(&self) -> Vec<Work> {
        let steps = self.order.iter().map(|&index| &self.steps[index]);
        steps.filter(|step| step.enabled).flat_map(|step| step.work.iter().cloned()).collect()
    }

    pub fn step(&mut self, node: Handle) -> Result<&mut Step> {
        self.steps.iter_mut().find(|step| step.node == node).ok_or(Status::INVALID_VALUE)
    }
}

/// Of the steps that are ready, always the earliest added: a captured graph runs as its streams would have.
fn order(steps: &[Step]) -> Result<Vec<usize>> {
    let mut dependents = vec![Vec::new(); steps.len()];
    for (index, step) in steps.iter().enumerate() {
        step.dependencies.iter().for_each(|&earlier| dependents[earlier].push(index));
    }
    let mut waits_for: Vec<usize> = steps.iter().map(|step| step.dependencies.len()).collect();
    let mut ready: BTreeSet<usize> = (0..steps.len()).filter(|&index| waits_for[index] == 0).collect();
    let mut order = Vec::new();
    while let Some(index) = ready.pop_first() {
        order.push(index);
        for &later in &dependents[index] {
            waits_for[later] -= 1;
            if waits_for[later] == 0 {
                ready.insert(later);
            }
        }
    }
    // The steps of a cycle are never ready.
    require(order.len() == steps.len(), Status::INVALID_VALUE).and(Ok(order))
}

impl Runtime {
    pub fn instantiate(&mut self, graph: Handle, flags: u64) -> Result<Handle> {
        let handle = Handle::fresh();
        self.instances.insert(handle, Instance { flags, ..self.snapshot(graph)? });
        Ok(handle)
    }

    pub fn destroy_instance(&mut self, instance: Handle) -> Result {
        self.instances.remove(&instance).map(drop).ok_or(Status::INVALID_VALUE)
    }

    pub fn instance(&mut self, instance: Handle) -> Result<&mut Instance> {
        self.instances.get_mut(&instance).ok_or(Status::INVALID_VALUE)
    }

    pub(super) fn sequence(&mut self, instance: Handle) -> Result<Vec<Work>> {
        Ok(self.instance(instance)?.sequence())
    }

    pub fn set_instance_work(&mut self, instance: Handle, node: Handle, work: Work) -> Result {
        self.check(&work)?;
        let inlined = self.inline(&work)?;
        let step = self.instance(instance)?.step(node)?;
        require(step.node_type == work.node_type(), Status::INVALID_VALUE)?;
        step.work = inlined;
        Ok(())
    }

    /// Takes the work of `graph` if that has the same shape. Otherwise says how it differs, and at which node.
    pub fn update_instance(&mut self, instance: Handle, graph: Handle) -> Result<Option<(Mismatch, Handle)>> {
        let new = self.snapshot(graph)?.steps;
        let old = &mut self.instance(instance)?.steps;
        if old.len() != new.len() {
            return Ok(Some((Mismatch::Topology, Handle::NULL)));
        }
        for (old, new) in old.iter().zip(&new) {
            if old.dependencies != new.dependencies {
                return Ok(Some((Mismatch::Topology, new.node)));
            }
            if old.node_type != new.node_type {
                return Ok(Some((Mismatch::NodeType, new.node)));
            }
        }
        old.iter_mut().zip(new).for_each(|(old, new)| old.work = new.work);
        Ok(None)
    }

    fn snapshot(&self, graph: Handle) -> Result<Instance> {
        let nodes = self.nodes(graph)?;
        let indices: FxHashMap<&Handle, usize> = nodes.iter().zip(0..).collect();
        let step = |&handle: &Handle| {
            let node = self.node(handle)?;
            let dependencies = node.dependencies.iter().map(|node| indices[node]).collect();
            let work = self.inline(&node.work)?;
            Ok(Step { node: handle, node_type: node.work.node_type(), dependencies, work, enabled: true })
        };
        let steps = nodes.iter().map(step).collect::<Result<Vec<_>>>()?;
        Ok(Instance { flags: 0, order: order(&steps)?, steps })
    }

    fn inline(&self, work: &Work) -> Result<Vec<Work>> {
        match work {
            Work::Graph(child) => Ok(self.snapshot(*child)?.sequence()),
            work => Ok(vec![work.clone()]),
        }
    }
}
