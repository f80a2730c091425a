//! Graphs: their shape, instantiation and launch. The work in their nodes is in `nodes`.

use crate::foreign::Ptr;
use crate::runtime::{Edge, Handle, Runtime, StreamName, launch_graph, runtime};
use crate::status::{Result, Status, require};
use crate::version::Version;
use crate::{channel, thread};

/// `cudaGraphEdgeData`, which is zero for an ordinary edge.
pub type EdgeData = u64;

/// `cudaGraphInstantiateParams`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Instantiation {
    flags: u64,
    upload_stream: StreamName,
    failed_node: Handle,
    result: u32,
}

/// `cudaGraphExecUpdateResultInfo`.
#[repr(C)]
#[derive(Clone, Copy)]
struct UpdateResult {
    result: u32,
    node: Handle,
    from_node: Handle,
}

/// Several calls have a `_v2` in CUDA 12 with one more parameter, for edge data, and lose the suffix in 13. They are
/// declared here in that form; without edge data, the later arguments arrive one place early.
pub fn takes_edge_data() -> bool {
    thread::CALL.get().contains("_v2") || Version::of_program() == Version::Cuda13
}

pub fn refuse_special_edges(edges: Ptr<EdgeData>, count: usize) -> Result {
    if !edges.is_null() && edges.get_all(count)?.iter().any(|&edge| edge != 0) {
        channel::refuse("programmatic graph dependencies are not supported".into(), "pass no edge data");
    }
    Ok(())
}

fn change_edges(
    change: fn(&mut Runtime, Handle, Edge) -> Result,
    graph: Handle,
    [from, to]: [Ptr<Handle>; 2],
    edges: Ptr<EdgeData>,
    count: usize,
) -> Result {
    let count =
        if takes_edge_data() { refuse_special_edges(edges, count).and(Ok(count))? } else { edges.address() as usize };
    let mut runtime = runtime()?;
    let mut pairs = from.get_all(count)?.into_iter().zip(to.get_all(count)?);
    pairs.try_for_each(|(from, to)| change(&mut runtime, graph, Edge { from, to }))
}

/// Without a list, gives the count. With one, `count` is its capacity on entry, and spare places are set to null.
fn list(mut nodes: Vec<Handle>, list: Ptr<Handle>, count: Ptr<usize>) -> Result {
    if list.is_null() {
        return count.set(nodes.len());
    }
    let capacity = count.get()?;
    count.set(nodes.len().min(capacity))?;
    nodes.resize(capacity, Handle::NULL);
    list.set_all(&nodes)
}

/// As `list`, for the calls that may take edge data. Returns where the count went.
fn list_with_edges(nodes: Vec<Handle>, to: Ptr<Handle>, edges: Ptr<EdgeData>, count: Ptr<usize>) -> Result<Ptr<usize>> {
    if !takes_edge_data() {
        return list(nodes, to, edges.cast()).and(Ok(edges.cast()));
    }
    list(nodes, to, count)?;
    if !edges.is_null() {
        require(!to.is_null(), Status::INVALID_VALUE)?;
        edges.set_all(&vec![0; count.get()?])?;
    }
    Ok(count)
}

export! {
    fn cudaGraphCreate(graph: Ptr<Handle>, flags: u32) {
        super::require_flags(flags, 0)?;
        graph.set(runtime()?.create_graph())
    }

    fn cudaGraphDestroy(graph: Handle) {
        runtime()?.destroy_graph(graph)
    }

    fn cudaGraphClone(clone: Ptr<Handle>, graph: Handle) {
        clone.set(runtime()?.clone_graph(graph)?)
    }

    fn cudaGraphNodeFindInClone(twin: Ptr<Handle>, node: Handle, clone: Handle) {
        twin.set(runtime()?.find_in_clone(node, clone)?)
    }

    fn cudaGraphDestroyNode(node: Handle) {
        runtime()?.destroy_node(node)
    }

    fn cudaGraphNodeGetType(node: Handle, node_type: Ptr<u32>) {
        node_type.set(runtime()?.node(node)?.work.node_type())
    }

    fn cudaGraphGetNodes(graph: Handle, nodes: Ptr<Handle>, count: Ptr<usize>) {
        list(runtime()?.nodes(graph)?.to_vec(), nodes, count)
    }

    fn cudaGraphGetRootNodes(graph: Handle, nodes: Ptr<Handle>, count: Ptr<usize>) {
        let runtime = runtime()?;
        let is_root = |&node: &Handle| runtime.node(node).is_ok_and(|node| node.dependencies.is_empty());
        list(runtime.nodes(graph)?.iter().copied().filter(is_root).collect(), nodes, count)
    }

    fn cudaGraphGetEdges | cudaGraphGetEdges_v2(
        graph: Handle, from: Ptr<Handle>, to: Ptr<Handle>, edges: Ptr<EdgeData>, count: Ptr<usize>
    ) {
        require(from.is_null() == to.is_null(), Status::INVALID_VALUE)?;
        let (sources, targets) = runtime()?.edges(graph)?.iter().map(|edge| (edge.from, edge.to)).unzip();
        let count = list_with_edges(sources, from, edges, count)?;
        list(targets, to, count)
    }

    fn cudaGraphNodeGetDependencies | cudaGraphNodeGetDependencies_v2(
        node: Handle, nodes: Ptr<Handle>, edges: Ptr<EdgeData>, count: Ptr<usize>
    ) {
        let dependencies = runtime()?.node(node)?.dependencies.clone();
        list_with_edges(dependencies, nodes, edges, count).map(drop)
    }

    fn cudaGraphNodeGetDependentNodes | cudaGraphNodeGetDependentNodes_v2(
        node: Handle, nodes: Ptr<Handle>, edges: Ptr<EdgeData>, count: Ptr<usize>
    ) {
        let graph = runtime()?.node(node)?.graph;
        let dependents = runtime()?.edges(graph)?.iter().filter(|edge| edge.from == node).map(|edge| edge.to).collect();
        list_with_edges(dependents, nodes, edges, count).map(drop)
    }

    fn cudaGraphAddDependencies | cudaGraphAddDependencies_v2(
        graph: Handle, from: Ptr<Handle>, to: Ptr<Handle>, edges: Ptr<EdgeData>, count: usize
    ) {
        change_edges(Runtime::add_edge, graph, [from, to], edges, count)
    }

    fn cudaGraphRemoveDependencies | cudaGraphRemoveDependencies_v2(
        graph: Handle, from: Ptr<Handle>, to: Ptr<Handle>, edges: Ptr<EdgeData>, count: usize
    ) {
        change_edges(Runtime::remove_edge, graph, [from, to], edges, count)
    }

    fn cudaGraphInstantiate | cudaGraphInstantiateWithFlags(instance: Ptr<Handle>, graph: Handle, flags: u64) {
        instance.set(runtime()?.instantiate(graph, flags)?)
    }

    fn cudaGraphInstantiateWithParams | cudaGraphInstantiateWithParams_ptsz(
        instance: Ptr<Handle>, graph: Handle, parameters: Ptr<Instantiation>
    ) {
        let given = parameters.get()?;
        let outcome = runtime()?.instantiate(graph, given.flags);
        parameters.set(Instantiation { failed_node: Handle::NULL, result: outcome.is_err().into(), ..given })?;
        instance.set(outcome?)
    }

    fn cudaGraphExecDestroy(instance: Handle) {
        runtime()?.destroy_instance(instance)
    }

    fn cudaGraphExecGetFlags(instance: Handle, flags: Ptr<u64>) {
        flags.set(runtime()?.instance(instance)?.flags)
    }

    fn cudaGraphExecUpdate(instance: Handle, graph: Handle, outcome: Ptr<UpdateResult>) {
        let mismatch = runtime()?.update_instance(instance, graph)?;
        let (result, node) = mismatch.map_or((0, Handle::NULL), |(mismatch, node)| (mismatch as u32, node));
        outcome.set(UpdateResult { result, node, from_node: Handle::NULL })?;
        require(mismatch.is_none(), Status::GRAPH_EXEC_UPDATE_FAILURE)
    }

    fn cudaGraphNodeGetEnabled(instance: Handle, node: Handle, enabled: Ptr<u32>) {
        enabled.set(runtime()?.instance(instance)?.step(node)?.enabled.into())
    }

    fn cudaGraphNodeSetEnabled(instance: Handle, node: Handle, enabled: u32) {
        runtime()?.instance(instance)?.step(node)?.enabled = enabled != 0;
        Ok(())
    }

    fn cudaGraphUpload | cudaGraphUpload_ptsz(instance: Handle) {
        runtime()?.instance(instance).map(drop)
    }

    fn cudaGraphLaunch | cudaGraphLaunch_ptsz(instance: Handle, stream: StreamName) {
        launch_graph(instance, stream)
    }
}
