//! Instantiated graphs: a copy of a graph's work, which can be launched and updated.

use std::collections::BTreeSet;
use std::mem::discriminant;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::events::Record;
use super::task::Point;
use super::work::Operation;
use super::{Context, Handle, StreamName, Track, Work};
use crate::{Code, Result, require};

/// What a program asks of an instance.
#[derive(Clone, Copy)]
pub struct Instantiation {
    /// To be read back.
    pub flags: u64,
    /// Whether a launch first frees what the last one left allocated.
    pub frees_on_launch: bool,
}

/// A graph that can be launched.
pub(super) struct Instance {
    options: Instantiation,
    graph: Handle,
    plan: Arc<Plan>,
    /// The end of its last launch, for which the next waits.
    last_end: Option<Point>,
}

#[derive(Clone)]
struct Plan {
    /// In the order in which the nodes were added.
    steps: Vec<Step>,
    /// Indices of `steps`, each after its dependencies.
    order: Vec<usize>,
    /// Whether some steps are unordered.
    has_branches: bool,
}

#[derive(Clone)]
struct Step {
    node: Handle,
    operation: Operation,
    /// That of a child graph.
    child: Option<Plan>,
    /// Indices of steps.
    dependencies: Vec<usize>,
    is_enabled: bool,
}

/// Why an instance cannot take the work of another graph.
#[derive(Clone, Copy)]
pub enum Mismatch {
    Topology,
    NodeType,
}

impl Plan {
    /// Of the steps that are ready, the earliest added comes first, so that a captured graph runs as its streams would
    /// have. Frees come as late as they can, so that the work which races with one still finds its memory.
    fn new(steps: Vec<Step>) -> Result<Plan> {
        let mut dependents = vec![Vec::new(); steps.len()];
        for (index, step) in steps.iter().enumerate() {
            step.dependencies.iter().for_each(|&earlier| dependents[earlier].push(index));
        }
        let rank = |index: usize| (matches!(steps[index].operation.work, Work::Free(_)), index);
        let mut waits_for: Vec<usize> = steps.iter().map(|step| step.dependencies.len()).collect();
        let mut ready: BTreeSet<_> = (0..steps.len()).filter(|&index| waits_for[index] == 0).map(rank).collect();
        let mut order = Vec::new();
        while let Some((_, index)) = ready.pop_first() {
            order.push(index);
            for &later in &dependents[index] {
                waits_for[later] -= 1;
                if waits_for[later] == 0 {
                    ready.insert(rank(later));
                }
            }
        }
        let has_branches = order.windows(2).any(|pair| !steps[pair[1]].dependencies.contains(&pair[0]));
        // The steps of a cycle are never ready.
        require(order.len() == steps.len(), Code::InvalidValue).and(Ok(Plan { steps, order, has_branches }))
    }

    /// The steps that none depends on.
    fn exits(&self) -> Vec<usize> {
        let mut is_exit = vec![true; self.steps.len()];
        self.steps.iter().flat_map(|step| &step.dependencies).for_each(|&index| is_exit[index] = false);
        (0..self.steps.len()).filter(|&index| is_exit[index]).collect()
    }

    /// For each of its steps, the one in `other` that has the same place. As in CUDA, exits are paired in the order that
    /// they were added, and the rest by the order of each node's dependencies.
    fn pair_with(&self, other: &Plan) -> Result<Vec<usize>, (Mismatch, Handle)> {
        if self.steps.len() != other.steps.len() || self.exits().len() != other.exits().len() {
            return Err((Mismatch::Topology, Handle::NULL));
        }
        let mut twins = vec![None; self.steps.len()];
        let mut pairs: Vec<(usize, usize)> = self.exits().into_iter().zip(other.exits()).collect();
        while let Some((own, twin)) = pairs.pop() {
            let old = &self.steps[own];
            let new = &other.steps[twin];
            match twins[own].replace(twin) {
                Some(known) if known == twin => {}
                None if !old.operation.work.is_like(&new.operation.work) => return Err((Mismatch::NodeType, new.node)),
                None if old.dependencies.len() == new.dependencies.len() => {
                    pairs.extend(old.dependencies.iter().copied().zip(new.dependencies.iter().copied()));
                }
                _ => return Err((Mismatch::Topology, new.node)),
            }
        }
        Ok(twins.into_iter().flatten().collect())
    }

    fn work(&self) -> impl Iterator<Item = &Work> {
        self.order.iter().map(|&index| &self.steps[index].operation.work)
    }
}

impl Work {
    /// Whether both are of one type of node.
    pub(super) fn is_like(&self, other: &Work) -> bool {
        discriminant(self) == discriminant(other)
    }

    /// The work that a node has when it is set to `self`, after it had `old`. That a launch is cooperative is an
    /// attribute of the node.
    pub(super) fn replacing(mut self, old: &Work) -> Result<Work> {
        require(self.is_like(old), Code::InvalidValue)?;
        if let (Work::Kernel(new), Work::Kernel(old)) = (&mut self, old) {
            new.launch.cooperative = old.launch.cooperative;
        }
        Ok(self)
    }
}

impl Context {
    pub fn instantiate(&mut self, graph: Handle, options: Instantiation) -> Result<Handle> {
        if self.has_memory_nodes(graph)? && self.instances.values().any(|instance| instance.graph == graph) {
            return Err(Code::NotSupported.because("a graph that allocates or frees can have only one instance"));
        }
        let handle = Handle::fresh();
        self.instances.insert(handle, Instance { options, graph, plan: Arc::new(self.plan(graph)?), last_end: None });
        Ok(handle)
    }

    pub fn destroy_instance(&mut self, instance: Handle) -> Result {
        Ok(self.instances.remove(&instance).map(drop).ok_or(Code::InvalidValue)?)
    }

    pub fn instantiation(&mut self, instance: Handle) -> Result<Instantiation> {
        Ok(self.instance(instance)?.options)
    }

    /// The switch that says whether launches of the instance run this node.
    pub fn is_enabled(&mut self, instance: Handle, node: Handle) -> Result<&mut bool> {
        Ok(&mut self.step(instance, node)?.is_enabled)
    }

    pub fn set_instance_work(&mut self, instance: Handle, node: Handle, work: Work) -> Result {
        let work = work.replacing(&self.step(instance, node)?.operation.work)?;
        self.check(&work)?;
        let child = self.plan_of_child(&work)?;
        let operation = self.operation(work);
        let step = self.step(instance, node)?;
        step.operation = operation;
        step.child = child;
        Ok(())
    }

    /// Takes the work of `graph` if that has the same shape. Otherwise says how it differs, and at which node.
    pub fn update_instance(&mut self, instance: Handle, graph: Handle) -> Result<Option<(Mismatch, Handle)>> {
        let new = self.plan(graph)?;
        let old = Arc::make_mut(&mut self.instance(instance)?.plan);
        let twins = match old.pair_with(&new) {
            Ok(twins) => twins,
            Err(mismatch) => return Ok(Some(mismatch)),
        };
        for (step, twin) in old.steps.iter_mut().zip(twins) {
            step.operation = new.steps[twin].operation.clone();
            step.child = new.steps[twin].child.clone();
        }
        Ok(None)
    }

    pub fn launch_graph(&mut self, handle: Handle, stream: StreamName) -> Result {
        self.require_uncaptured(stream)?;
        let stream = self.resolve(stream);
        let instance = self.instance(handle)?;
        let plan = instance.plan.clone();
        let last_end = instance.last_end.clone();
        let frees_on_launch = instance.options.frees_on_launch;
        let left_over = self.account_for_launch(&plan, frees_on_launch)?;
        let mut start = self.enqueue(stream, Work::Empty, last_end);
        for address in left_over {
            start = self.enqueue(stream, Work::Free(address), None);
        }
        let track = Track::Graph {
            launch: start.number(),
            launched: self.origin(),
            stream: self.track(stream).to_string().into(),
        };
        let end = self.submit_plan(&plan, &track, start);
        self.instance(handle)?.last_end = Some(self.enqueue(stream, Work::Empty, Some(end)));
        Ok(())
    }

    /// Notes what a launch allocates and frees. Returns what an earlier launch left, and this one must free first.
    fn account_for_launch(&mut self, plan: &Plan, frees_on_launch: bool) -> Result<Vec<u64>> {
        let mut own = Vec::new();
        for work in plan.work() {
            match *work {
                Work::Allocate { address, .. } if self.is_live(address) && !frees_on_launch => {
                    return Err(
                        Code::InvalidValue.because("the memory from the graph's last launch has not been freed")
                    );
                }
                Work::Allocate { address, .. } => own.push(address),
                Work::Free(address) if !own.contains(&address) && !self.is_live(address) => {
                    return Err(Code::InvalidValue.because("the graph frees memory that is not allocated"));
                }
                _ => {}
            }
        }
        own.retain(|address| self.is_live(*address));
        for work in plan.work() {
            if let Work::Allocate { address, .. } | Work::Free(address) = work {
                self.set_live(*address, matches!(work, Work::Allocate { .. }));
            }
        }
        Ok(own)
    }

    /// Returns the end of all its steps.
    fn submit_plan(&mut self, plan: &Plan, track: &Track, start: Point) -> Point {
        self.order.has_branches |= plan.has_branches;
        let mut ends = vec![start.clone(); plan.steps.len()];
        for &index in &plan.order {
            let step = &plan.steps[index];
            let mut after: Vec<Point> = step.dependencies.iter().map(|&earlier| ends[earlier].clone()).collect();
            after.push(start.clone());
            ends[index] = self.submit_step(step, track, after);
        }
        ends.push(start);
        self.submit(self.operation(Work::Empty), track.clone(), ends)
    }

    fn submit_step(&mut self, step: &Step, track: &Track, mut after: Vec<Point>) -> Point {
        let work = if step.is_enabled { step.operation.work.clone() } else { Work::Empty };
        // An event may have been destroyed since the graph was made.
        if let Work::Wait(event) = work {
            after.extend(self.events.get(&event).and_then(|event| event.point()));
        }
        let end = self.submit(Operation { work, origin: step.operation.origin.clone() }, track.clone(), after);
        if let Work::Record(event) = step.operation.work {
            self.events.entry(event).and_modify(|event| event.record = Record::At(end.clone()));
        }
        match &step.child {
            Some(child) => self.submit_plan(child, track, end),
            None => end,
        }
    }

    fn instance(&mut self, instance: Handle) -> Result<&mut Instance> {
        let missing = || Code::InvalidValue.because("the graph was never instantiated, or has been destroyed");
        self.instances.get_mut(&instance).ok_or_else(missing)
    }

    fn step(&mut self, instance: Handle, node: Handle) -> Result<&mut Step> {
        let steps = &mut Arc::make_mut(&mut self.instance(instance)?.plan).steps;
        Ok(steps.iter_mut().find(|step| step.node == node).ok_or(Code::InvalidValue)?)
    }

    fn plan(&self, graph: Handle) -> Result<Plan> {
        let nodes = self.nodes(graph)?;
        let indices: FxHashMap<&Handle, usize> = nodes.iter().zip(0..).collect();
        let step = |&handle: &Handle| {
            let node = self.node(handle)?;
            Ok(Step {
                node: handle,
                operation: Operation { work: node.work.clone(), origin: node.origin.clone() },
                child: self.plan_of_child(&node.work)?,
                dependencies: node.dependencies.iter().map(|node| indices[node]).collect(),
                is_enabled: true,
            })
        };
        Plan::new(nodes.iter().map(step).collect::<Result<_>>()?)
    }

    fn plan_of_child(&self, work: &Work) -> Result<Option<Plan>> {
        match work {
            Work::Graph(child) => self.plan(*child).map(Some),
            _ => Ok(None),
        }
    }
}
