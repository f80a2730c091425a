//! The work in graph nodes. Most kinds can be added to a graph, changed there, and changed in an instance.

use device::context::{Extent, Fill, Handle, Place, Work};
use device::{Code, Launch, Result};

use super::graphs::{EdgeData, refuse_special_edges, takes_edge_data};
use super::launch::kernel_work;
use super::pools::PoolProperties;
use super::registry::registry;
use super::streams::HostFunction;
use super::transfers::{BoxTransfer, CopyKind, from_symbol, linear, to_symbol};
use crate::channel;
use crate::driver::{BoxCopy, with_arguments};
use crate::foreign::Ptr;
use crate::process::context;
use crate::thread::Export;

/// `cudaKernelNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
struct KernelNode {
    function: u64,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    arguments: Ptr<Ptr<u8>>,
    extra: Ptr<Ptr<u8>>,
}

/// `cudaMemsetParams`.
#[repr(C)]
#[derive(Clone, Copy)]
struct FillNode {
    to: u64,
    pitch: u64,
    value: u32,
    element_bytes: u32,
    /// In elements.
    width: u64,
    height: u64,
}

/// `cudaMemAllocNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
struct AllocationNode {
    pool: PoolProperties,
    accesses: [u64; 2],
    bytes: u64,
    address: u64,
}

fn kernel(node: Ptr<KernelNode>) -> Result<Work> {
    let KernelNode { function, grid, block, shared_bytes, arguments, extra } = node.get()?;
    // The driver's later structures go on with a kernel, for when no function is given.
    let function = if function == 0 && Export::current().is_drivers() { node.skip(1).cast().get()? } else { function };
    let launch = Launch { grid, block, shared_bytes, ..Launch::default() };
    with_arguments(function, arguments, extra, |arguments| kernel_work(function, launch, arguments))
}

/// Each API has a structure of its own for it.
fn copy(node: Ptr<u32>) -> Result<Work> {
    if Export::current().is_drivers() {
        node.cast::<BoxCopy>().get()?.work()
    } else {
        node.cast::<BoxTransfer>().get()?.work()
    }
}

fn fill(node: Ptr<FillNode>) -> Result<Work> {
    let FillNode { to, pitch, value, element_bytes, width, height } = node.get()?;
    let extent = Extent::flat(width.saturating_mul(element_bytes.into()), height);
    Ok(Work::Fill(Fill { to: Place::flat(to, pitch, extent), extent, value, element_bytes }))
}

fn allocation(node: Ptr<AllocationNode>) -> Result<Work> {
    let given = node.get()?;
    given.pool.check()?;
    let address = context()?.reserve_for_graph(given.bytes)?;
    node.set(AllocationNode { address, ..given })?;
    Ok(Work::Allocate { address, bytes: given.bytes })
}

/// Its `cudaGraphNodeType`.
pub fn node_type(work: &Work) -> u32 {
    match work {
        Work::Kernel(_) | Work::Computation(_) => 0,
        Work::Transfer(_) => 1,
        Work::Fill(_) => 2,
        Work::Host(_) => 3,
        Work::Graph(_) => 4,
        Work::Empty => 5,
        Work::Wait(_) => 6,
        Work::Record(_) => 7,
        Work::Allocate { .. } => 10,
        Work::Free(_) => 11,
    }
}

/// From a `cudaGraphNodeParams`: a type, and 16 bytes on, that type's own parameters.
fn any(node: Ptr<u32>) -> Result<Work> {
    let own = node.skip(4);
    match node.get()? {
        0 => kernel(own.cast()),
        1 => copy(own.skip(4)),
        2 => fill(own.cast()),
        3 => own.cast::<HostFunction>().get()?.work(),
        4 => own.cast().get().map(Work::Graph),
        5 => Ok(Work::Empty),
        6 => own.cast().get().map(Work::Wait),
        7 => own.cast().get().map(Work::Record),
        10 => allocation(own.cast()),
        11 => own.cast().get().map(Work::Free),
        8 | 9 | 12 | 13 => channel::refuse(
            "semaphore, memory operation and conditional graph nodes are not supported".into(),
            "check a path of the program that uses none",
        ),
        _ => Err(Code::InvalidValue.into()),
    }
}

fn add(node: Ptr<Handle>, graph: Handle, after: Ptr<Handle>, count: usize, work: Work) -> Result {
    node.set(context()?.add_node(graph, after.get_all(count)?, work)?)
}

fn work_of(node: Handle) -> Result<Work> {
    Ok(context()?.node(node)?.work.clone())
}

/// Exports the three calls that take the same description of some work: add, set, and set in an instance.
macro_rules! export_node_calls {
    ($($($add:ident)|+, $($set:ident)|+, $($set_in_instance:ident)|+: |$($parameter:ident: $type:ty),*| $work:expr;)*) => {$(export_work! {
        fn $($add)|+(node: Ptr<Handle>, graph: Handle, after: Ptr<Handle>, count: usize, $($parameter: $type),*) {
            add(node, graph, after, count, $work)
        }

        fn $($set)|+(node: Handle, $($parameter: $type),*) {
            let work = $work;
            context()?.set_work(node, work)
        }

        fn $($set_in_instance)|+(instance: Handle, node: Handle, $($parameter: $type),*) {
            let work = $work;
            context()?.set_instance_work(instance, node, work)
        }
    })*};
}

export_node_calls! {
    cudaGraphAddKernelNode | cuGraphAddKernelNode | cuGraphAddKernelNode_v2,
    cudaGraphKernelNodeSetParams | cuGraphKernelNodeSetParams | cuGraphKernelNodeSetParams_v2,
    cudaGraphExecKernelNodeSetParams | cuGraphExecKernelNodeSetParams | cuGraphExecKernelNodeSetParams_v2:
        |given: Ptr<KernelNode>| kernel(given)?;
    cudaGraphAddMemcpyNode | cuGraphAddMemcpyNode,
    cudaGraphMemcpyNodeSetParams | cuGraphMemcpyNodeSetParams,
    cudaGraphExecMemcpyNodeSetParams | cuGraphExecMemcpyNodeSetParams:
        |given: Ptr<u32>| copy(given)?;
    cudaGraphAddMemcpyNode1D, cudaGraphMemcpyNodeSetParams1D, cudaGraphExecMemcpyNodeSetParams1D:
        |to: u64, from: u64, bytes: u64, direction: CopyKind| linear(to, from, bytes, direction)?;
    cudaGraphAddMemcpyNodeToSymbol, cudaGraphMemcpyNodeSetParamsToSymbol, cudaGraphExecMemcpyNodeSetParamsToSymbol:
        |to: u64, from: u64, bytes: u64, offset: u64, way: CopyKind| to_symbol(to, from, bytes, offset, way)?;
    cudaGraphAddMemcpyNodeFromSymbol, cudaGraphMemcpyNodeSetParamsFromSymbol, cudaGraphExecMemcpyNodeSetParamsFromSymbol:
        |to: u64, from: u64, bytes: u64, offset: u64, way: CopyKind| from_symbol(to, from, bytes, offset, way)?;
    cudaGraphAddMemsetNode | cuGraphAddMemsetNode,
    cudaGraphMemsetNodeSetParams | cuGraphMemsetNodeSetParams,
    cudaGraphExecMemsetNodeSetParams | cuGraphExecMemsetNodeSetParams:
        |given: Ptr<FillNode>| fill(given)?;
    cudaGraphAddHostNode | cuGraphAddHostNode,
    cudaGraphHostNodeSetParams | cuGraphHostNodeSetParams,
    cudaGraphExecHostNodeSetParams | cuGraphExecHostNodeSetParams:
        |given: Ptr<HostFunction>| given.get()?.work()?;
    cudaGraphAddEventRecordNode | cuGraphAddEventRecordNode,
    cudaGraphEventRecordNodeSetEvent | cuGraphEventRecordNodeSetEvent,
    cudaGraphExecEventRecordNodeSetEvent | cuGraphExecEventRecordNodeSetEvent:
        |event: Handle| Work::Record(event);
    cudaGraphAddEventWaitNode | cuGraphAddEventWaitNode,
    cudaGraphEventWaitNodeSetEvent | cuGraphEventWaitNodeSetEvent,
    cudaGraphExecEventWaitNodeSetEvent | cuGraphExecEventWaitNodeSetEvent:
        |event: Handle| Work::Wait(event);
}

export! {
    fn cudaGraphAddEmptyNode | cuGraphAddEmptyNode(node: Ptr<Handle>, graph: Handle, after: Ptr<Handle>, count: usize) {
        add(node, graph, after, count, Work::Empty)
    }

    fn cudaGraphAddChildGraphNode | cuGraphAddChildGraphNode(
        node: Ptr<Handle>, graph: Handle, after: Ptr<Handle>, count: usize, child: Handle
    ) {
        add(node, graph, after, count, Work::Graph(child))
    }

    fn cudaGraphExecChildGraphNodeSetParams | cuGraphExecChildGraphNodeSetParams(
        instance: Handle, node: Handle, child: Handle
    ) {
        context()?.set_instance_work(instance, node, Work::Graph(child))
    }

    fn cudaGraphAddMemAllocNode | cuGraphAddMemAllocNode(
        node: Ptr<Handle>, graph: Handle, after: Ptr<Handle>, count: usize, given: Ptr<AllocationNode>
    ) {
        add(node, graph, after, count, allocation(given)?)
    }

    fn cudaGraphAddMemFreeNode | cuGraphAddMemFreeNode(
        node: Ptr<Handle>, graph: Handle, after: Ptr<Handle>, count: usize, address: u64
    ) {
        add(node, graph, after, count, Work::Free(address))
    }

    fn cudaGraphAddNode | cudaGraphAddNode_v2 | cuGraphAddNode | cuGraphAddNode_v2(
        node: Ptr<Handle>, graph: Handle, after: Ptr<Handle>, edges: Ptr<EdgeData>, count: Ptr<u32>, given: Ptr<u32>
    ) {
        if !takes_edge_data() {
            return add(node, graph, after, edges.address() as usize, any(count)?);
        }
        refuse_special_edges(edges, count.address() as usize)?;
        add(node, graph, after, count.address() as usize, any(given)?)
    }

    fn cudaGraphNodeSetParams | cuGraphNodeSetParams(node: Handle, given: Ptr<u32>) {
        let work = any(given)?;
        context()?.set_work(node, work)
    }

    fn cudaGraphExecNodeSetParams | cuGraphExecNodeSetParams(instance: Handle, node: Handle, given: Ptr<u32>) {
        let work = any(given)?;
        context()?.set_instance_work(instance, node, work)
    }

    /// The arguments are a copy that is never freed, since the program may hold on to it as long as the node lives.
    fn cudaGraphKernelNodeGetParams | cuGraphKernelNodeGetParams | cuGraphKernelNodeGetParams_v2(
        node: Handle, result: Ptr<KernelNode>
    ) {
        let Work::Kernel(call) = work_of(node)? else { return Err(Code::InvalidValue.into()) };
        let Launch { grid, block, shared_bytes, arguments, .. } = call.launch;
        let packed = Ptr::leak(arguments);
        let arguments = Ptr::leak(call.kernel.parameters().iter().map(|one| packed.skip(one.offset as usize)).collect());
        let function = registry().twin_of(call.function).filter(|_| !Export::current().is_drivers()).unwrap_or(call.function.0);
        if Export::current().symbol.ends_with("_v2") {
            result.skip(1).cast().set([Handle::NULL; 2])?;
        }
        result.set(KernelNode { function, grid, block, shared_bytes, arguments, extra: Ptr::NULL })
    }

    fn cudaGraphMemcpyNodeGetParams(node: Handle, result: Ptr<BoxTransfer>) {
        let Work::Transfer(transfer) = work_of(node)? else { return Err(Code::InvalidValue.into()) };
        result.set(BoxTransfer::describing(&transfer))
    }

    fn cuGraphMemcpyNodeGetParams(node: Handle, result: Ptr<BoxCopy>) {
        let Work::Transfer(transfer) = work_of(node)? else { return Err(Code::InvalidValue.into()) };
        result.set(BoxCopy::describing(&transfer))
    }

    fn cudaGraphMemsetNodeGetParams | cuGraphMemsetNodeGetParams(node: Handle, result: Ptr<FillNode>) {
        let Work::Fill(Fill { to, extent, value, element_bytes }) = work_of(node)? else { return Err(Code::InvalidValue.into()) };
        let width = extent.width / u64::from(element_bytes);
        let height = extent.height;
        result.set(FillNode { to: to.address, pitch: to.pitch, value, element_bytes, width, height })
    }

    fn cudaGraphHostNodeGetParams | cuGraphHostNodeGetParams(node: Handle, result: Ptr<[usize; 2]>) {
        let Work::Host(call) = work_of(node)? else { return Err(Code::InvalidValue.into()) };
        result.set(call.description)
    }

    fn cudaGraphChildGraphNodeGetGraph | cuGraphChildGraphNodeGetGraph(node: Handle, result: Ptr<Handle>) {
        let Work::Graph(child) = work_of(node)? else { return Err(Code::InvalidValue.into()) };
        result.set(child)
    }

    fn cudaGraphEventRecordNodeGetEvent | cudaGraphEventWaitNodeGetEvent | cuGraphEventRecordNodeGetEvent
        | cuGraphEventWaitNodeGetEvent(node: Handle, result: Ptr<Handle>) {
        let (Work::Record(event) | Work::Wait(event)) = work_of(node)? else { return Err(Code::InvalidValue.into()) };
        result.set(event)
    }

    fn cudaGraphMemAllocNodeGetParams | cuGraphMemAllocNodeGetParams(node: Handle, result: Ptr<AllocationNode>) {
        let Work::Allocate { address, bytes } = work_of(node)? else { return Err(Code::InvalidValue.into()) };
        result.set(AllocationNode { pool: PoolProperties::ON_DEVICE, accesses: [0; 2], bytes, address })
    }

    fn cudaGraphMemFreeNodeGetParams | cuGraphMemFreeNodeGetParams(node: Handle, result: Ptr<u64>) {
        let Work::Free(address) = work_of(node)? else { return Err(Code::InvalidValue.into()) };
        result.set(address)
    }
}
