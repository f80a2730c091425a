//! Stream capture: while it lasts, work issued to a stream becomes nodes of a graph and does not run.

use rustc_hash::FxHashSet;

use super::streams::LEGACY;
use super::{Handle, Runtime, StreamName, Work};
use crate::status::{Result, Status, require};
use crate::thread;

/// `cudaStreamCaptureMode`: whose captures forbid a thread to make calls that cannot be captured.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CaptureMode(u32);

impl CaptureMode {
    pub const GLOBAL: CaptureMode = CaptureMode(0);
    const RELAXED: CaptureMode = CaptureMode(2);

    pub fn checked(self) -> Result<CaptureMode> {
        require(self.0 <= CaptureMode::RELAXED.0, Status::INVALID_VALUE).and(Ok(self))
    }
}

pub struct Capture {
    graph: Handle,
    pub(super) origin: Handle,
    mode: CaptureMode,
    thread: Handle,
    invalidated: bool,
}

/// How far a stream has come in a capture.
#[derive(Clone)]
pub struct Frontier {
    pub capture: Handle,
    /// What its next node will depend on.
    pub nodes: Vec<Handle>,
}

pub struct CaptureInfo<'a> {
    pub id: Handle,
    invalidated: bool,
    pub graph: Handle,
    pub dependencies: &'a [Handle],
}

impl CaptureInfo<'_> {
    /// Its `cudaStreamCaptureStatus`.
    pub fn status(&self) -> u32 {
        if self.invalidated { 2 } else { 1 }
    }
}

impl Runtime {
    /// Captures into `graph`, or else into a new one.
    pub fn begin_capture(
        &mut self,
        stream: StreamName,
        mode: CaptureMode,
        graph: Option<Handle>,
        after: Vec<Handle>,
    ) -> Result {
        let origin = self.resolve(stream);
        require(origin != LEGACY, Status::CAPTURE_UNSUPPORTED)?;
        require(self.frontier(stream)?.is_none(), Status::ILLEGAL_STATE)?;
        let mode = mode.checked()?;
        let graph = graph.unwrap_or_else(|| self.create_graph());
        self.require_nodes(graph, &after)?;
        let capture = Handle::fresh();
        self.captures.insert(capture, Capture { graph, origin, mode, thread: thread::identity(), invalidated: false });
        self.stream(stream)?.capture = Some(Frontier { capture, nodes: after });
        Ok(())
    }

    pub fn end_capture(&mut self, stream: StreamName) -> Result<Handle> {
        let id = self.capture_info(stream)?.ok_or(Status::ILLEGAL_STATE)?.id;
        let Capture { graph, origin, mode, thread, invalidated } = self.captures[&id];
        if origin != self.resolve(stream) {
            return Err(self.invalidate(id, Status::CAPTURE_UNMATCHED));
        }
        self.captures.remove(&id);
        let mut joined = Vec::new();
        let mut forked = Vec::new();
        for (&handle, stream) in &mut self.streams.streams {
            if let Some(frontier) = stream.capture.take_if(|frontier| frontier.capture == id) {
                if handle == origin { &mut joined } else { &mut forked }.extend(frontier.nodes);
            }
        }
        require(mode == CaptureMode::RELAXED || thread == thread::identity(), Status::CAPTURE_WRONG_THREAD)?;
        require(!invalidated, Status::CAPTURE_INVALIDATED)?;
        let mut reached = FxHashSet::default();
        while let Some(node) = joined.pop() {
            if reached.insert(node) {
                joined.extend(&self.node(node)?.dependencies);
            }
        }
        require(forked.iter().all(|node| reached.contains(node)), Status::CAPTURE_UNJOINED).and(Ok(graph))
    }

    pub fn capture_info(&mut self, stream: StreamName) -> Result<Option<CaptureInfo<'_>>> {
        let handle = self.resolve(stream);
        require(handle != LEGACY || self.blocking_captures().is_empty(), Status::CAPTURE_IMPLICIT)?;
        let stream = self.streams.streams.get(&handle).ok_or(Status::INVALID_RESOURCE_HANDLE)?;
        Ok(stream.capture.as_ref().and_then(|frontier| {
            let Capture { graph, invalidated, .. } = *self.captures.get(&frontier.capture)?;
            Some(CaptureInfo { id: frontier.capture, invalidated, graph, dependencies: &frontier.nodes })
        }))
    }

    /// Where new work in `stream` would be captured, if it would be.
    pub fn frontier(&mut self, stream: StreamName) -> Result<Option<Frontier>> {
        if self.resolve(stream) == LEGACY {
            self.forbid(self.blocking_captures(), Status::CAPTURE_IMPLICIT)?;
        }
        let Some(info) = self.capture_info(stream)? else { return Ok(None) };
        require(!info.invalidated, Status::CAPTURE_INVALIDATED)?;
        Ok(Some(Frontier { capture: info.id, nodes: info.dependencies.to_vec() }))
    }

    /// Whether `work` became a node.
    pub fn capture(&mut self, stream: StreamName, work: &Work) -> Result<bool> {
        let Some(Frontier { capture, nodes }) = self.frontier(stream)? else { return Ok(false) };
        let node = self.add_node(self.captures[&capture].graph, nodes, work.clone())?;
        self.stream(stream)?.capture = Some(Frontier { capture, nodes: vec![node] });
        Ok(true)
    }

    /// Makes `stream` wait for a point in a capture, which draws it into that capture.
    pub(super) fn join_capture(&mut self, stream: StreamName, point: Frontier) -> Result {
        require(self.captures.contains_key(&point.capture), Status::INVALID_VALUE)?;
        match self.frontier(stream)? {
            Some(own) if own.capture != point.capture => {
                self.forbid(vec![own.capture, point.capture], Status::CAPTURE_MERGE)
            }
            Some(_) => self.update_frontier(stream, point.nodes, false),
            None if self.resolve(stream) == LEGACY => Err(self.invalidate(point.capture, Status::CAPTURE_IMPLICIT)),
            None => self.stream(stream).map(|stream| stream.capture = Some(point)),
        }
    }

    pub fn update_frontier(&mut self, stream: StreamName, nodes: Vec<Handle>, replace: bool) -> Result {
        let mut frontier = self.frontier(stream)?.ok_or(Status::ILLEGAL_STATE)?;
        self.require_nodes(self.captures[&frontier.capture].graph, &nodes)?;
        frontier.nodes.retain(|node| !replace && !nodes.contains(node));
        frontier.nodes.extend(nodes);
        self.stream(stream)?.capture = Some(frontier);
        Ok(())
    }

    /// For calls such as `cudaMalloc`, which a capture would silently leave out of its graph.
    pub fn forbid_during_capture(&mut self) -> Result {
        let own_mode = thread::CAPTURE_MODE.get();
        let forbids = |capture: &Capture| match capture.thread == thread::identity() {
            true => capture.mode != CaptureMode::RELAXED && own_mode != CaptureMode::RELAXED,
            false => capture.mode == CaptureMode::GLOBAL && own_mode == CaptureMode::GLOBAL,
        };
        let captures = self.captures.iter().filter(|(_, capture)| forbids(capture)).map(|(&id, _)| id).collect();
        self.forbid(captures, Status::CAPTURE_UNSUPPORTED)
    }

    pub fn synchronize_device(&mut self) -> Result {
        self.forbid(self.captures.keys().copied().collect(), Status::CAPTURE_UNSUPPORTED)
    }

    /// Returns `status`, the error that spoils the capture.
    pub(super) fn invalidate(&mut self, capture: Handle, status: Status) -> Status {
        self.captures.entry(capture).and_modify(|capture| capture.invalidated = true);
        status
    }

    fn forbid(&mut self, captures: Vec<Handle>, status: Status) -> Result {
        for &capture in &captures {
            self.invalidate(capture, status);
        }
        require(captures.is_empty(), status)
    }

    /// The captures that the legacy default stream would have to wait for.
    fn blocking_captures(&self) -> Vec<Handle> {
        let blocking = self.streams.streams.values().filter(|stream| !stream.non_blocking);
        let captures = blocking.filter_map(|stream| Some(stream.capture.as_ref()?.capture));
        captures.filter(|capture| self.captures.contains_key(capture)).collect()
    }
}
