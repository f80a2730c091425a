//! Streams, events, host callbacks and stream capture.

use super::device::PRIORITIES;
use super::graphs::{EdgeData, refuse_special_edges, takes_edge_data};
use super::require_flags;
use crate::foreign::Ptr;
use crate::runtime::{AttributeValue, CaptureMode, Handle, HostCall, StreamName, Work, idle_runtime, issue, runtime};
use crate::status::{Result, Status};
use crate::thread::CAPTURE_MODE;

const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;
const EXTERNAL: u32 = 1;
const REPLACE_DEPENDENCIES: u32 = 1;
const NOT_CAPTURING: u32 = 0;

fn create_stream(stream: Ptr<Handle>, flags: u32, priority: i32) -> Result {
    require_flags(flags, NON_BLOCKING)?;
    stream.set(runtime()?.create_stream(flags == NON_BLOCKING, priority.clamp(*PRIORITIES.start(), *PRIORITIES.end())))
}

/// Answers through those of `results` that are not null.
fn describe_capture(stream: StreamName, status: Ptr<u32>, results: CaptureResults) -> Result {
    let mut runtime = runtime()?;
    let Some(info) = runtime.capture_info(stream)? else { return status.set(NOT_CAPTURING) };
    status.set(info.status())?;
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

fn update_dependencies(stream: StreamName, nodes: Ptr<Handle>, count: usize, flags: u32) -> Result {
    require_flags(flags, REPLACE_DEPENDENCIES)?;
    runtime()?.update_frontier(stream, nodes.get_all(count)?, flags == REPLACE_DEPENDENCIES)
}

export! {
    fn cudaStreamCreate(stream: Ptr<Handle>) {
        create_stream(stream, 0, 0)
    }

    fn cudaStreamCreateWithFlags(stream: Ptr<Handle>, flags: u32) {
        create_stream(stream, flags, 0)
    }

    fn cudaStreamCreateWithPriority(stream: Ptr<Handle>, flags: u32, priority: i32) {
        create_stream(stream, flags, priority)
    }

    fn cudaStreamDestroy(stream: Handle) {
        runtime()?.destroy_stream(stream)
    }

    fn cudaStreamSynchronize | cudaStreamSynchronize_ptsz | cudaStreamQuery | cudaStreamQuery_ptsz(stream: StreamName) {
        idle_runtime()?.synchronize_stream(stream)
    }

    fn cudaStreamGetFlags | cudaStreamGetFlags_ptsz(stream: StreamName, flags: Ptr<u32>) {
        flags.set(runtime()?.stream(stream)?.non_blocking.into())
    }

    fn cudaStreamGetPriority | cudaStreamGetPriority_ptsz(stream: StreamName, priority: Ptr<i32>) {
        priority.set(runtime()?.stream(stream)?.priority)
    }

    fn cudaStreamGetDevice | cudaStreamGetDevice_ptsz(stream: StreamName, device: Ptr<i32>) {
        runtime()?.stream(stream)?;
        device.set(0)
    }

    fn cudaStreamGetId | cudaStreamGetId_ptsz(stream: StreamName, id: Ptr<Handle>) {
        runtime()?.stream(stream)?;
        id.set(runtime()?.resolve(stream))
    }

    fn cudaStreamGetAttribute | cudaStreamGetAttribute_ptsz(stream: StreamName, attribute: u32, value: Ptr<AttributeValue>) {
        value.set(runtime()?.stream(stream)?.attributes.get(&attribute).copied().unwrap_or_default())
    }

    fn cudaStreamSetAttribute | cudaStreamSetAttribute_ptsz(stream: StreamName, attribute: u32, value: Ptr<AttributeValue>) {
        runtime()?.stream(stream)?.attributes.insert(attribute, value.get()?);
        Ok(())
    }

    fn cudaStreamCopyAttributes | cudaStreamCopyAttributes_ptsz(to: StreamName, from: StreamName) {
        let attributes = runtime()?.stream(from)?.attributes.clone();
        runtime()?.stream(to)?.attributes = attributes;
        Ok(())
    }

    fn cudaStreamWaitEvent | cudaStreamWaitEvent_ptsz(stream: StreamName, event: Handle, flags: u32) {
        require_flags(flags, EXTERNAL)?;
        runtime()?.wait_for_event(stream, event, flags == EXTERNAL)
    }

    fn cudaLaunchHostFunc | cudaLaunchHostFunc_ptsz(stream: StreamName, function: Option<extern "C" fn(usize)>, data: usize) {
        issue(stream, Work::Host(HostCall { function, data }))
    }

    /// Unlike a host function, a callback cannot be captured.
    fn cudaStreamAddCallback | cudaStreamAddCallback_ptsz(
        stream: StreamName, callback: Option<extern "C" fn(StreamName, Status, usize)>, data: usize, flags: u32
    ) {
        require_flags(flags, 0)?;
        idle_runtime()?.synchronize_stream(stream)?;
        callback.ok_or(Status::INVALID_VALUE)?(stream, Status::SUCCESS, data);
        Ok(())
    }

    fn cudaEventCreate(event: Ptr<Handle>) {
        event.set(runtime()?.create_event(true))
    }

    fn cudaEventCreateWithFlags(event: Ptr<Handle>, flags: u32) {
        require_flags(flags, 0b111)?;
        event.set(runtime()?.create_event(flags & DISABLE_TIMING == 0))
    }

    fn cudaEventDestroy(event: Handle) {
        runtime()?.destroy_event(event)
    }

    fn cudaEventRecord | cudaEventRecord_ptsz(event: Handle, stream: StreamName) {
        runtime()?.record_event(event, stream, false)
    }

    fn cudaEventRecordWithFlags | cudaEventRecordWithFlags_ptsz(event: Handle, stream: StreamName, flags: u32) {
        require_flags(flags, EXTERNAL)?;
        runtime()?.record_event(event, stream, flags == EXTERNAL)
    }

    fn cudaEventSynchronize | cudaEventQuery(event: Handle) {
        idle_runtime()?.synchronize_event(event).map(drop)
    }

    fn cudaEventElapsedTime | cudaEventElapsedTime_v2(milliseconds: Ptr<f32>, start: Handle, end: Handle) {
        milliseconds.set(idle_runtime()?.milliseconds_between(start, end)?)
    }

    fn cudaStreamBeginCapture | cudaStreamBeginCapture_ptsz(stream: StreamName, mode: CaptureMode) {
        runtime()?.begin_capture(stream, mode, None, Vec::new())
    }

    fn cudaStreamBeginCaptureToGraph | cudaStreamBeginCaptureToGraph_ptsz(
        stream: StreamName, graph: Handle, after: Ptr<Handle>, edges: Ptr<EdgeData>, count: usize, mode: CaptureMode
    ) {
        refuse_special_edges(edges, count)?;
        runtime()?.begin_capture(stream, mode, Some(graph), after.get_all(count)?)
    }

    fn cudaStreamEndCapture | cudaStreamEndCapture_ptsz(stream: StreamName, graph: Ptr<Handle>) {
        graph.offer(Handle::NULL)?;
        graph.offer(runtime()?.end_capture(stream)?)
    }

    fn cudaStreamIsCapturing | cudaStreamIsCapturing_ptsz(stream: StreamName, status: Ptr<u32>) {
        status.set(runtime()?.capture_info(stream)?.map_or(NOT_CAPTURING, |info| info.status()))
    }

    fn cudaStreamGetCaptureInfo_v2 | cudaStreamGetCaptureInfo_v2_ptsz(
        stream: StreamName, status: Ptr<u32>, id: Ptr<Handle>, graph: Ptr<Handle>, dependencies: Ptr<*const Handle>,
        count: Ptr<usize>
    ) {
        describe_capture(stream, status, CaptureResults { id, graph, dependencies, edges: None, count })
    }

    /// CUDA 12's header always adds a suffix.
    fn cudaStreamGetCaptureInfo | cudaStreamGetCaptureInfo_ptsz | cudaStreamGetCaptureInfo_v3
        | cudaStreamGetCaptureInfo_v3_ptsz(
        stream: StreamName, status: Ptr<u32>, id: Ptr<Handle>, graph: Ptr<Handle>, dependencies: Ptr<*const Handle>,
        edges: Ptr<Ptr<EdgeData>>, count: Ptr<usize>
    ) {
        describe_capture(stream, status, CaptureResults { id, graph, dependencies, edges: Some(edges), count })
    }

    fn cudaStreamUpdateCaptureDependencies | cudaStreamUpdateCaptureDependencies_ptsz
        | cudaStreamUpdateCaptureDependencies_v2 | cudaStreamUpdateCaptureDependencies_v2_ptsz(
        stream: StreamName, nodes: Ptr<Handle>, edges: Ptr<EdgeData>, count: usize, flags: u32
    ) {
        if !takes_edge_data() {
            return update_dependencies(stream, nodes, edges.address() as usize, count as u32);
        }
        refuse_special_edges(edges, count)?;
        update_dependencies(stream, nodes, count, flags)
    }

    fn cudaThreadExchangeStreamCaptureMode(mode: Ptr<CaptureMode>) {
        mode.set(CAPTURE_MODE.replace(mode.get()?.checked()?))
    }
}
