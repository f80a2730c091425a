//! Graphs: their shape, instantiation and launch. The work in their nodes is in `nodes`.

use device::context::{Edge, Handle, Instantiation, Mismatch};
use device::{Code, Context, Result, require};

use super::nodes::node_type;
use super::version::Version;
use crate::channel;
use crate::foreign::{Ptr, StreamHandle};
use crate::process::context;
use crate::thread::Export;

/// `cudaGraphEdgeData`, which is zero for an ordinary edge.
pub type EdgeData = u64;

/// `cudaGraphInstantiateParams`.
#[repr(C)]
#[derive(Clone, Copy)]
struct InstantiationParameters {
    flags: u64,
    upload_stream: StreamHandle,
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
    Export::current().symbol.contains("_v2") || Version::of_call() == Version::Cuda13
}

pub fn refuse_special_edges(edges: Ptr<EdgeData>, count: usize) -> Result {
    if !edges.is_null() && edges.get_all(count)?.iter().any(|&edge| edge != 0) {
        channel::refuse("programmatic graph dependencies are not supported".into(), "pass no edge data");
    }
    Ok(())
}

pub fn instantiate(graph: Handle, flags: u64) -> Result<Handle> {
    const AUTO_FREE_ON_LAUNCH: u64 = 1;
    context()?.instantiate(graph, Instantiation { flags, frees_on_launch: flags & AUTO_FREE_ON_LAUNCH != 0 })
}

fn change_edges(
    change: fn(&mut Context, Handle, Edge) -> Result,
    graph: Handle,
    [from, to]: [Ptr<Handle>; 2],
    edges: Ptr<EdgeData>,
    count: usize,
) -> Result {
    let count =
        if takes_edge_data() { refuse_special_edges(edges, count).and(Ok(count))? } else { edges.address() as usize };
    let mut context = context()?;
    let mut pairs = from.get_all(count)?.into_iter().zip(to.get_all(count)?);
    pairs.try_for_each(|(from, to)| change(&mut context, graph, Edge { from, to }))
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
        require(!to.is_null(), Code::InvalidValue)?;
        edges.set_all(&vec![0; count.get()?])?;
    }
    Ok(count)
}

export! {
    fn cudaGraphCreate | cuGraphCreate(graph: Ptr<Handle>, flags: u32) {
        super::require_flags(flags, 0)?;
        graph.set(context()?.create_graph())
    }

    fn cudaGraphDestroy | cuGraphDestroy(graph: Handle) {
        context()?.destroy_graph(graph)
    }

    fn cudaGraphClone | cuGraphClone(clone: Ptr<Handle>, graph: Handle) {
        clone.set(context()?.clone_graph(graph)?)
    }

    fn cudaGraphNodeFindInClone | cuGraphNodeFindInClone(twin: Ptr<Handle>, node: Handle, clone: Handle) {
        twin.set(context()?.find_in_clone(node, clone)?)
    }

    fn cudaGraphDestroyNode | cuGraphDestroyNode(node: Handle) {
        context()?.destroy_node(node)
    }

    fn cudaGraphNodeGetType | cuGraphNodeGetType(node: Handle, result: Ptr<u32>) {
        result.set(node_type(&context()?.node(node)?.work))
    }

    fn cudaGraphGetNodes | cuGraphGetNodes(graph: Handle, nodes: Ptr<Handle>, count: Ptr<usize>) {
        list(context()?.nodes(graph)?.to_vec(), nodes, count)
    }

    fn cudaGraphGetRootNodes | cuGraphGetRootNodes(graph: Handle, nodes: Ptr<Handle>, count: Ptr<usize>) {
        let context = context()?;
        let is_root = |&node: &Handle| context.node(node).is_ok_and(|node| node.dependencies.is_empty());
        list(context.nodes(graph)?.iter().copied().filter(is_root).collect(), nodes, count)
    }

    fn cudaGraphGetEdges | cudaGraphGetEdges_v2 | cuGraphGetEdges | cuGraphGetEdges_v2(
        graph: Handle, from: Ptr<Handle>, to: Ptr<Handle>, edges: Ptr<EdgeData>, count: Ptr<usize>
    ) {
        require(from.is_null() == to.is_null(), Code::InvalidValue)?;
        let (sources, targets) = context()?.edges(graph)?.iter().map(|edge| (edge.from, edge.to)).unzip();
        let count = list_with_edges(sources, from, edges, count)?;
        list(targets, to, count)
    }

    fn cudaGraphNodeGetDependencies | cudaGraphNodeGetDependencies_v2 | cuGraphNodeGetDependencies
        | cuGraphNodeGetDependencies_v2(
        node: Handle, nodes: Ptr<Handle>, edges: Ptr<EdgeData>, count: Ptr<usize>
    ) {
        let dependencies = context()?.node(node)?.dependencies.clone();
        list_with_edges(dependencies, nodes, edges, count).map(drop)
    }

    fn cudaGraphNodeGetDependentNodes | cudaGraphNodeGetDependentNodes_v2 | cuGraphNodeGetDependentNodes
        | cuGraphNodeGetDependentNodes_v2(
        node: Handle, nodes: Ptr<Handle>, edges: Ptr<EdgeData>, count: Ptr<usize>
    ) {
        let graph = context()?.node(node)?.graph;
        let dependents = context()?.edges(graph)?.iter().filter(|edge| edge.from == node).map(|edge| edge.to).collect();
        list_with_edges(dependents, nodes, edges, count).map(drop)
    }

    fn cudaGraphAddDependencies | cudaGraphAddDependencies_v2 | cuGraphAddDependencies | cuGraphAddDependencies_v2(
        graph: Handle, from: Ptr<Handle>, to: Ptr<Handle>, edges: Ptr<EdgeData>, count: usize
    ) {
        change_edges(Context::add_edge, graph, [from, to], edges, count)
    }

    fn cudaGraphRemoveDependencies | cudaGraphRemoveDependencies_v2 | cuGraphRemoveDependencies
        | cuGraphRemoveDependencies_v2(
        graph: Handle, from: Ptr<Handle>, to: Ptr<Handle>, edges: Ptr<EdgeData>, count: usize
    ) {
        change_edges(Context::remove_edge, graph, [from, to], edges, count)
    }

    fn cudaGraphInstantiate | cudaGraphInstantiateWithFlags | cuGraphInstantiateWithFlags(
        instance: Ptr<Handle>, graph: Handle, flags: u64
    ) {
        instance.set(instantiate(graph, flags)?)
    }

    fn cudaGraphInstantiateWithParams | cudaGraphInstantiateWithParams_ptsz | cuGraphInstantiateWithParams
        | cuGraphInstantiateWithParams_ptsz(
        instance: Ptr<Handle>, graph: Handle, parameters: Ptr<InstantiationParameters>
    ) {
        let given = parameters.get()?;
        let outcome = instantiate(graph, given.flags);
        parameters.set(InstantiationParameters { failed_node: Handle::NULL, result: outcome.is_err().into(), ..given })?;
        instance.set(outcome?)
    }

    fn cudaGraphExecDestroy | cuGraphExecDestroy(instance: Handle) {
        context()?.destroy_instance(instance)
    }

    fn cudaGraphExecGetFlags | cuGraphExecGetFlags(instance: Handle, flags: Ptr<u64>) {
        flags.set(context()?.instantiation(instance)?.flags)
    }

    fn cudaGraphExecUpdate | cuGraphExecUpdate_v2(instance: Handle, graph: Handle, outcome: Ptr<UpdateResult>) {
        let mismatch = context()?.update_instance(instance, graph)?;
        let (result, node) = match mismatch {
            None => (0, Handle::NULL),
            Some((Mismatch::Topology, node)) => (2, node),
            Some((Mismatch::NodeType, node)) => (3, node),
        };
        outcome.set(UpdateResult { result, node, from_node: Handle::NULL })?;
        require(mismatch.is_none(), Code::GraphUpdateFailure)
    }

    fn cudaGraphNodeGetEnabled | cuGraphNodeGetEnabled(instance: Handle, node: Handle, enabled: Ptr<u32>) {
        enabled.set(u32::from(*context()?.is_enabled(instance, node)?))
    }

    fn cudaGraphNodeSetEnabled | cuGraphNodeSetEnabled(instance: Handle, node: Handle, enabled: u32) {
        *context()?.is_enabled(instance, node)? = enabled != 0;
        Ok(())
    }

    fn cudaGraphUpload | cudaGraphUpload_ptsz | cuGraphUpload | cuGraphUpload_ptsz(instance: Handle) {
        context()?.instantiation(instance).map(drop)
    }
}

export_work! {
    fn cudaGraphLaunch | cudaGraphLaunch_ptsz | cuGraphLaunch | cuGraphLaunch_ptsz(
        instance: Handle, stream: StreamHandle
    ) {
        context()?.launch_graph(instance, stream.name())
    }
}
