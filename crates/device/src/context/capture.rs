//! Stream capture: while it lasts, work issued to a stream becomes nodes of a graph and does not run.

use rustc_hash::FxHashSet;

use super::streams::{LEGACY, no_stream};
use super::{Context, Handle, StreamName, Work};
use crate::{Code, Error, Result, require};

/// Whose captures forbid a thread to make the calls that cannot be captured.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum CaptureMode {
    #[default]
    Global,
    ThreadLocal,
    Relaxed,
}

/// A capture that has begun and not ended.
pub(super) struct Capture {
    graph: Handle,
    pub origin: Handle,
    mode: CaptureMode,
    thread: Handle,
    invalidated: bool,
}

/// How far a stream has come in a capture.
#[derive(Clone)]
pub(super) struct Frontier {
    pub capture: Handle,
    /// What its next node will depend on.
    pub nodes: Vec<Handle>,
}

/// What a program can ask about the capture that a stream is in.
pub struct CaptureInfo<'a> {
    pub id: Handle,
    pub invalidated: bool,
    pub graph: Handle,
    pub dependencies: &'a [Handle],
}

impl Context {
    /// Captures into `graph`, or else into a new one.
    pub fn begin_capture(
        &mut self,
        stream: StreamName,
        mode: CaptureMode,
        graph: Option<Handle>,
        after: Vec<Handle>,
    ) -> Result {
        let origin = self.resolve(stream);
        require(origin != LEGACY, Code::CaptureUnsupported)?;
        require(self.frontier(stream)?.is_none(), Code::IllegalState)?;
        let graph = graph.unwrap_or_else(|| self.create_graph());
        self.require_nodes(graph, &after)?;
        let capture = Handle::fresh();
        self.captures.insert(capture, Capture { graph, origin, mode, thread: self.caller.thread, invalidated: false });
        self.stream(stream)?.capture = Some(Frontier { capture, nodes: after });
        Ok(())
    }

    pub fn end_capture(&mut self, stream: StreamName) -> Result<Handle> {
        let id = self.capture_info(stream)?.ok_or(Code::IllegalState)?.id;
        let Capture { graph, origin, mode, thread, invalidated } = self.captures[&id];
        if origin != self.resolve(stream) {
            return Err(self.invalidate(id, Code::CaptureUnmatched));
        }
        self.captures.remove(&id);
        let mut joined = Vec::new();
        let mut forked = Vec::new();
        for (&handle, stream) in &mut self.streams.live {
            if let Some(frontier) = stream.capture.take_if(|frontier| frontier.capture == id) {
                if handle == origin { &mut joined } else { &mut forked }.extend(frontier.nodes);
            }
        }
        require(mode == CaptureMode::Relaxed || thread == self.caller.thread, Code::CaptureWrongThread)?;
        require(!invalidated, Code::CaptureInvalidated)?;
        let mut reached = FxHashSet::default();
        while let Some(node) = joined.pop() {
            if reached.insert(node) {
                joined.extend(&self.node(node)?.dependencies);
            }
        }
        require(forked.iter().all(|node| reached.contains(node)), Code::CaptureUnjoined).and(Ok(graph))
    }

    pub fn capture_info(&mut self, stream: StreamName) -> Result<Option<CaptureInfo<'_>>> {
        let handle = self.resolve(stream);
        require(handle != LEGACY || self.blocking_captures().is_empty(), Code::CaptureImplicit)?;
        let stream = self.streams.live.get(&handle).ok_or_else(no_stream)?;
        Ok(stream.capture.as_ref().and_then(|frontier| {
            let Capture { graph, invalidated, .. } = *self.captures.get(&frontier.capture)?;
            Some(CaptureInfo { id: frontier.capture, invalidated, graph, dependencies: &frontier.nodes })
        }))
    }

    /// Where new work in `stream` would be captured, if it would be.
    pub(super) fn frontier(&mut self, stream: StreamName) -> Result<Option<Frontier>> {
        if self.resolve(stream) == LEGACY {
            self.forbid(self.blocking_captures(), Code::CaptureImplicit)?;
        }
        let Some(info) = self.capture_info(stream)? else { return Ok(None) };
        require(!info.invalidated, Code::CaptureInvalidated)?;
        Ok(Some(Frontier { capture: info.id, nodes: info.dependencies.to_vec() }))
    }

    /// Whether `work` became a node.
    pub(super) fn capture(&mut self, stream: StreamName, work: &Work) -> Result<bool> {
        let Some(Frontier { capture, nodes }) = self.frontier(stream)? else { return Ok(false) };
        let node = self.add_node(self.captures[&capture].graph, nodes, work.clone())?;
        self.stream(stream)?.capture = Some(Frontier { capture, nodes: vec![node] });
        Ok(true)
    }

    /// Makes `stream` wait for a point in a capture, which draws it into that capture.
    pub(super) fn join_capture(&mut self, stream: StreamName, point: Frontier) -> Result {
        require(self.captures.contains_key(&point.capture), Code::InvalidValue)?;
        match self.frontier(stream)? {
            Some(own) if own.capture != point.capture => {
                self.forbid(vec![own.capture, point.capture], Code::CaptureMerge)
            }
            Some(_) => self.update_frontier(stream, point.nodes, false),
            None if self.resolve(stream) == LEGACY => Err(self.invalidate(point.capture, Code::CaptureImplicit)),
            None => self.stream(stream).map(|stream| stream.capture = Some(point)),
        }
    }

    pub fn update_frontier(&mut self, stream: StreamName, nodes: Vec<Handle>, replace: bool) -> Result {
        let mut frontier = self.frontier(stream)?.ok_or(Code::IllegalState)?;
        self.require_nodes(self.captures[&frontier.capture].graph, &nodes)?;
        frontier.nodes.retain(|node| !replace && !nodes.contains(node));
        frontier.nodes.extend(nodes);
        self.stream(stream)?.capture = Some(frontier);
        Ok(())
    }

    /// For calls such as `cudaMalloc`, which a capture would silently leave out of its graph.
    pub(super) fn forbid_during_capture(&mut self) -> Result {
        let own_mode = self.caller.capture_mode;
        let forbids = |capture: &Capture| match capture.thread == self.caller.thread {
            true => capture.mode != CaptureMode::Relaxed && own_mode != CaptureMode::Relaxed,
            false => capture.mode == CaptureMode::Global && own_mode == CaptureMode::Global,
        };
        let captures = self.captures.iter().filter(|(_, capture)| forbids(capture)).map(|(&id, _)| id).collect();
        self.forbid(captures, Code::CaptureUnsupported)
    }

    pub(super) fn forbid_during_any_capture(&mut self) -> Result {
        self.forbid(self.captures.keys().copied().collect(), Code::CaptureUnsupported)
    }

    /// For what cannot be captured in a stream.
    pub(super) fn require_uncaptured(&mut self, stream: StreamName) -> Result {
        match self.frontier(stream)? {
            Some(frontier) => Err(self.invalidate(frontier.capture, Code::CaptureUnsupported)),
            None => Ok(()),
        }
    }

    /// Returns the error that spoils the capture.
    pub(super) fn invalidate(&mut self, capture: Handle, code: Code) -> Error {
        self.captures.entry(capture).and_modify(|capture| capture.invalidated = true);
        code.into()
    }

    fn forbid(&mut self, captures: Vec<Handle>, code: Code) -> Result {
        for &capture in &captures {
            self.invalidate(capture, code);
        }
        require(captures.is_empty(), code)
    }

    /// The captures that the legacy default stream would have to wait for.
    fn blocking_captures(&self) -> Vec<Handle> {
        let blocking = self.streams.live.values().filter(|stream| !stream.non_blocking);
        let captures = blocking.filter_map(|stream| Some(stream.capture.as_ref()?.capture));
        captures.filter(|capture| self.captures.contains_key(capture)).collect()
    }
}
