//! Streams, events, host callbacks and stream capture.

use std::sync::Arc;

use device::context::{AttributeValue, CaptureInfo, CaptureMode, Handle, HostCall, Work};
use device::{Code, Result, require};

use super::graphs::{EdgeData, refuse_special_edges, takes_edge_data};
use super::{Status, require_flags};
use crate::foreign::{Ptr, StreamHandle};
use crate::process::{context, context_even_if_failed};
use crate::thread::CAPTURE_MODE;

const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
const EXTERNAL: u32 = 1;
const REPLACE_DEPENDENCIES: u32 = 1;
/// Of `cudaLaunchAttributeID`.
const PRIORITY: u32 = 8;
/// By `cudaStreamCaptureMode`.
const CAPTURE_MODES: [CaptureMode; 3] = [CaptureMode::Global, CaptureMode::ThreadLocal, CaptureMode::Relaxed];

/// `cudaHostNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HostFunction {
    function: Option<extern "C" fn(usize)>,
    data: usize,
}

impl HostFunction {
    /// Unlike a callback, it is not called once a kernel has failed.
    pub fn work(self) -> Result<Work> {
        let function = self.function.ok_or(Code::InvalidValue)?;
        let call = move |failure: Option<Code>| {
            if failure.is_none() {
                function(self.data);
            }
        };
        Ok(Work::Host(HostCall { function: Arc::new(call), description: [function as usize, self.data] }))
    }
}

fn capture_mode(number: u32) -> Result<CaptureMode> {
    Ok(*CAPTURE_MODES.get(number as usize).ok_or(Code::InvalidValue)?)
}

/// A `cudaStreamCaptureStatus`.
fn capture_status(info: Option<&CaptureInfo>) -> u32 {
    info.map_or(0, |info| if info.invalidated { 2 } else { 1 })
}

fn create_stream(stream: Ptr<Handle>, flags: u32, priority: i32) -> Result {
    require_flags(flags, NON_BLOCKING)?;
    stream.set(context()?.create_stream(flags == NON_BLOCKING, priority))
}

/// Answers through those of `results` that are not null.
fn describe_capture(stream: StreamHandle, status: Ptr<u32>, results: CaptureResults) -> Result {
    let mut context = context()?;
    let info = context.capture_info(stream.name())?;
    status.set(capture_status(info.as_ref()))?;
    let Some(info) = info else { return Ok(()) };
    results.id.offer(info.id)?;
    results.graph.offer(info.graph)?;
    results.dependencies.offer(info.dependencies.as_ptr())?;
    if let Some(edges) = results.edges.filter(|edges| !edges.is_null()) {
        edges.set(Ptr::leak(vec![0; info.dependencies.len()]))?;
    }
    results.count.offer(info.dependencies.len())
}

struct CaptureResults {
    id: Ptr<Handle>,
    graph: Ptr<Handle>,
    dependencies: Ptr<*const Handle>,
    edges: Option<Ptr<Ptr<EdgeData>>>,
    count: Ptr<usize>,
}

fn update_dependencies(stream: StreamHandle, nodes: Ptr<Handle>, count: usize, flags: u32) -> Result {
    require_flags(flags, REPLACE_DEPENDENCIES)?;
    context()?.update_frontier(stream.name(), nodes.get_all(count)?, flags == REPLACE_DEPENDENCIES)
}

export! {
    fn cudaStreamCreate(stream: Ptr<Handle>) {
        create_stream(stream, 0, 0)
    }

    fn cudaStreamCreateWithFlags | cuStreamCreate(stream: Ptr<Handle>, flags: u32) {
        create_stream(stream, flags, 0)
    }

    fn cudaStreamCreateWithPriority | cuStreamCreateWithPriority(stream: Ptr<Handle>, flags: u32, priority: i32) {
        create_stream(stream, flags, priority)
    }

    fn cudaStreamDestroy | cuStreamDestroy | cuStreamDestroy_v2(stream: StreamHandle) {
        context()?.destroy_stream(stream.name())
    }

    fn cudaStreamSynchronize | cudaStreamSynchronize_ptsz | cuStreamSynchronize | cuStreamSynchronize_ptsz(
        stream: StreamHandle
    ) {
        context()?.synchronize_stream(stream.name())
    }

    fn cudaStreamQuery | cudaStreamQuery_ptsz | cuStreamQuery | cuStreamQuery_ptsz(stream: StreamHandle) {
        context()?.query_stream(stream.name())
    }

    fn cudaStreamGetFlags | cudaStreamGetFlags_ptsz | cuStreamGetFlags | cuStreamGetFlags_ptsz(
        stream: StreamHandle, flags: Ptr<u32>
    ) {
        flags.set(context()?.stream(stream.name())?.non_blocking.into())
    }

    fn cudaStreamGetPriority | cudaStreamGetPriority_ptsz | cuStreamGetPriority | cuStreamGetPriority_ptsz(
        stream: StreamHandle, priority: Ptr<i32>
    ) {
        priority.set(context()?.stream(stream.name())?.priority())
    }

    fn cudaStreamGetDevice | cudaStreamGetDevice_ptsz | cuStreamGetDevice | cuStreamGetDevice_ptsz(
        stream: StreamHandle, device: Ptr<i32>
    ) {
        context()?.stream(stream.name())?;
        device.set(0)
    }

    fn cudaStreamGetId | cudaStreamGetId_ptsz | cuStreamGetId | cuStreamGetId_ptsz(
        stream: StreamHandle, id: Ptr<Handle>
    ) {
        context()?.stream(stream.name())?;
        id.set(context()?.resolve(stream.name()))
    }

    fn cudaStreamGetAttribute | cudaStreamGetAttribute_ptsz | cuStreamGetAttribute | cuStreamGetAttribute_ptsz(
        stream: StreamHandle, attribute: u32, value: Ptr<AttributeValue>
    ) {
        let mut context = context()?;
        let stream = context.stream(stream.name())?;
        match attribute {
            PRIORITY => value.cast().set(stream.priority()),
            _ => value.set(stream.attributes.get(&attribute).copied().unwrap_or_default()),
        }
    }

    fn cudaStreamSetAttribute | cudaStreamSetAttribute_ptsz | cuStreamSetAttribute | cuStreamSetAttribute_ptsz(
        stream: StreamHandle, attribute: u32, value: Ptr<AttributeValue>
    ) {
        let mut context = context()?;
        let stream = context.stream(stream.name())?;
        match attribute {
            PRIORITY => stream.set_priority(value.cast().get()?),
            _ => _ = stream.attributes.insert(attribute, value.get()?),
        }
        Ok(())
    }

    fn cudaStreamCopyAttributes | cudaStreamCopyAttributes_ptsz | cuStreamCopyAttributes | cuStreamCopyAttributes_ptsz(
        to: StreamHandle, from: StreamHandle
    ) {
        let attributes = context()?.stream(from.name())?.attributes.clone();
        context()?.stream(to.name())?.attributes = attributes;
        Ok(())
    }

    fn cudaEventCreate(event: Ptr<Handle>) {
        event.set(context()?.create_event(true))
    }

    fn cudaEventCreateWithFlags | cuEventCreate(event: Ptr<Handle>, flags: u32) {
        require_flags(flags, 0b111)?;
        require(flags & (INTERPROCESS | DISABLE_TIMING) != INTERPROCESS, Code::InvalidValue)?;
        event.set(context()?.create_event(flags & DISABLE_TIMING == 0))
    }

    fn cudaEventDestroy | cuEventDestroy | cuEventDestroy_v2(event: Handle) {
        context()?.destroy_event(event)
    }

    fn cudaEventRecord | cudaEventRecord_ptsz | cuEventRecord | cuEventRecord_ptsz(
        event: Handle, stream: StreamHandle
    ) {
        context()?.record_event(event, stream.name(), false)
    }

    fn cudaEventRecordWithFlags | cudaEventRecordWithFlags_ptsz | cuEventRecordWithFlags | cuEventRecordWithFlags_ptsz(
        event: Handle, stream: StreamHandle, flags: u32
    ) {
        require_flags(flags, EXTERNAL)?;
        context()?.record_event(event, stream.name(), flags == EXTERNAL)
    }

    fn cudaEventSynchronize | cuEventSynchronize(event: Handle) {
        context()?.synchronize_event(event)
    }

    fn cudaEventQuery | cuEventQuery(event: Handle) {
        // A host function may ask this.
        context_even_if_failed().query_event(event)
    }

    fn cudaEventElapsedTime | cudaEventElapsedTime_v2 | cuEventElapsedTime | cuEventElapsedTime_v2(
        milliseconds: Ptr<f32>, start: Handle, end: Handle
    ) {
        milliseconds.set(context()?.milliseconds_between(start, end)?)
    }

    fn cudaStreamIsCapturing | cudaStreamIsCapturing_ptsz | cuStreamIsCapturing | cuStreamIsCapturing_ptsz(
        stream: StreamHandle, status: Ptr<u32>
    ) {
        status.set(capture_status(context()?.capture_info(stream.name())?.as_ref()))
    }

    fn cudaStreamGetCaptureInfo_v2 | cudaStreamGetCaptureInfo_v2_ptsz | cuStreamGetCaptureInfo_v2
        | cuStreamGetCaptureInfo_v2_ptsz(
        stream: StreamHandle, status: Ptr<u32>, id: Ptr<Handle>, graph: Ptr<Handle>, dependencies: Ptr<*const Handle>,
        count: Ptr<usize>
    ) {
        describe_capture(stream, status, CaptureResults { id, graph, dependencies, edges: None, count })
    }

    /// CUDA 12's header always adds a suffix.
    fn cudaStreamGetCaptureInfo | cudaStreamGetCaptureInfo_ptsz | cudaStreamGetCaptureInfo_v3
        | cudaStreamGetCaptureInfo_v3_ptsz | cuStreamGetCaptureInfo_v3 | cuStreamGetCaptureInfo_v3_ptsz(
        stream: StreamHandle, status: Ptr<u32>, id: Ptr<Handle>, graph: Ptr<Handle>, dependencies: Ptr<*const Handle>,
        edges: Ptr<Ptr<EdgeData>>, count: Ptr<usize>
    ) {
        describe_capture(stream, status, CaptureResults { id, graph, dependencies, edges: Some(edges), count })
    }

    fn cudaStreamUpdateCaptureDependencies | cudaStreamUpdateCaptureDependencies_ptsz
        | cudaStreamUpdateCaptureDependencies_v2 | cudaStreamUpdateCaptureDependencies_v2_ptsz
        | cuStreamUpdateCaptureDependencies | cuStreamUpdateCaptureDependencies_ptsz
        | cuStreamUpdateCaptureDependencies_v2 | cuStreamUpdateCaptureDependencies_v2_ptsz(
        stream: StreamHandle, nodes: Ptr<Handle>, edges: Ptr<EdgeData>, count: usize, flags: u32
    ) {
        if !takes_edge_data() {
            return update_dependencies(stream, nodes, edges.address() as usize, count as u32);
        }
        refuse_special_edges(edges, count)?;
        update_dependencies(stream, nodes, count, flags)
    }

    fn cudaThreadExchangeStreamCaptureMode | cuThreadExchangeStreamCaptureMode(mode: Ptr<u32>) {
        let old = CAPTURE_MODE.replace(capture_mode(mode.get()?)?);
        mode.set(CAPTURE_MODES.iter().take_while(|other| **other != old).count() as u32)
    }
}

export_work! {
    fn cudaStreamWaitEvent | cudaStreamWaitEvent_ptsz | cuStreamWaitEvent | cuStreamWaitEvent_ptsz(
        stream: StreamHandle, event: Handle, flags: u32
    ) {
        require_flags(flags, EXTERNAL)?;
        context()?.wait_for_event(stream.name(), event, flags == EXTERNAL)
    }

    fn cudaLaunchHostFunc | cudaLaunchHostFunc_ptsz | cuLaunchHostFunc | cuLaunchHostFunc_ptsz(
        stream: StreamHandle, function: Option<extern "C" fn(usize)>, data: usize
    ) {
        context()?.issue(stream.name(), HostFunction { function, data }.work()?)
    }

    fn cudaStreamAddCallback | cudaStreamAddCallback_ptsz | cuStreamAddCallback | cuStreamAddCallback_ptsz(
        stream: StreamHandle, callback: Option<extern "C" fn(StreamHandle, Status, usize)>, data: usize, flags: u32
    ) {
        require_flags(flags, 0)?;
        let callback = callback.ok_or(Code::InvalidValue)?;
        let function = Arc::new(move |failure: Option<Code>| callback(stream, failure.map_or(Status::SUCCESS, Status::from), data));
        context()?.add_callback(stream.name(), HostCall { function, description: [callback as usize, data] })
    }

    fn cudaStreamBeginCapture | cudaStreamBeginCapture_ptsz | cuStreamBeginCapture_v2 | cuStreamBeginCapture_v2_ptsz(
        stream: StreamHandle, mode: u32
    ) {
        context()?.begin_capture(stream.name(), capture_mode(mode)?, None, Vec::new())
    }

    fn cudaStreamBeginCaptureToGraph | cudaStreamBeginCaptureToGraph_ptsz | cuStreamBeginCaptureToGraph
        | cuStreamBeginCaptureToGraph_ptsz(
        stream: StreamHandle, graph: Handle, after: Ptr<Handle>, edges: Ptr<EdgeData>, count: usize, mode: u32
    ) {
        refuse_special_edges(edges, count)?;
        context()?.begin_capture(stream.name(), capture_mode(mode)?, Some(graph), after.get_all(count)?)
    }

    fn cudaStreamEndCapture | cudaStreamEndCapture_ptsz | cuStreamEndCapture | cuStreamEndCapture_ptsz(
        stream: StreamHandle, graph: Ptr<Handle>
    ) {
        graph.offer(Handle::NULL)?;
        graph.offer(context()?.end_capture(stream.name())?)
    }
}
