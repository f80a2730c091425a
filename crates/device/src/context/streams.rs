//! Streams: what the next work in each depends on, and waiting for them.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};
use std::ops::RangeInclusive;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::capture::Frontier;
use super::task::Point;
use super::{Call, Context, DefaultStream, Handle, Origin, Work};
use crate::{Code, Error, Result};

/// Numerically lower is more urgent.
pub const PRIORITIES: RangeInclusive<i32> = -5..=0;

pub(super) const LEGACY: Handle = Handle(1);

/// How a call names a stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StreamName {
    /// One of the next two, as the caller was compiled.
    Default,
    Legacy,
    PerThread,
    Created(Handle),
}

/// The value of a stream's or a launch's attribute, of whichever type.
pub type AttributeValue = [u32; 16];

/// Where work runs, as a report names it.
#[derive(Clone, Default, PartialEq)]
pub(crate) enum Track {
    /// In no stream.
    Host,
    #[default]
    Legacy,
    /// These two are counted from 1, in the order of their making.
    PerThread {
        number: u64,
    },
    Stream {
        number: u64,
        non_blocking: bool,
        created: Origin,
    },
    /// `launch` tells one launch from the next, and `stream` names the one that it is launched in.
    Graph {
        launch: u64,
        launched: Origin,
        stream: Arc<str>,
    },
}

/// A sequence of work.
#[derive(Default)]
pub struct Stream {
    track: Track,
    /// Whether it is free of the legacy default stream.
    pub non_blocking: bool,
    priority: i32,
    /// By their numbers. All are hints.
    pub attributes: FxHashMap<u32, AttributeValue>,
    pub(super) capture: Option<Frontier>,
    /// The end of its last work.
    tail: Option<Point>,
}

/// The streams of a context.
pub(super) struct Streams {
    pub live: FxHashMap<Handle, Stream>,
    /// Those whose work the host may not have waited for. Nothing need come after the others.
    busy: BTreeSet<Handle>,
    /// The end of all work in destroyed streams: the blocking ones, then the others.
    orphans: [Option<Point>; 2],
    created: u64,
    threads: u64,
    has_non_blocking: bool,
}

impl Default for Streams {
    fn default() -> Streams {
        Streams {
            live: [(LEGACY, Stream::default())].into_iter().collect(),
            busy: BTreeSet::new(),
            orphans: [None, None],
            created: 0,
            threads: 0,
            has_non_blocking: false,
        }
    }
}

impl Streams {
    /// Whether the program has streams whose work need not be ordered.
    pub fn may_overlap(&self) -> bool {
        self.created + self.threads > 1 || self.has_non_blocking && self.live[&LEGACY].tail.is_some()
    }

    fn busy(&self) -> impl Iterator<Item = (Handle, &Stream)> {
        self.busy.iter().filter_map(|handle| Some((*handle, self.live.get(handle)?)))
    }
}

impl Track {
    /// The stream in which the host can wait for it.
    pub fn stream(&self) -> String {
        match self {
            Track::Graph { stream, .. } => stream.to_string(),
            track => track.to_string(),
        }
    }
}

impl Display for Track {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Track::Host => write!(out, "the host"),
            Track::Legacy => write!(out, "the default stream"),
            Track::PerThread { number } => write!(out, "the default stream of thread {number}"),
            Track::Stream { number, .. } => write!(out, "stream {number}"),
            Track::Graph { stream, .. } => write!(out, "a graph in {stream}"),
        }
    }
}

impl Stream {
    pub fn priority(&self) -> i32 {
        self.priority
    }

    pub fn set_priority(&mut self, priority: i32) {
        self.priority = priority.clamp(*PRIORITIES.start(), *PRIORITIES.end());
    }
}

impl Context {
    pub fn create_stream(&mut self, non_blocking: bool, priority: i32) -> Handle {
        let handle = Handle::fresh();
        self.streams.created += 1;
        self.streams.has_non_blocking |= non_blocking;
        let track = Track::Stream { number: self.streams.created, non_blocking, created: self.origin() };
        let stream = self.streams.live.entry(handle).or_insert(Stream { track, non_blocking, ..Stream::default() });
        stream.set_priority(priority);
        handle
    }

    /// Its work goes on.
    pub fn destroy_stream(&mut self, name: StreamName) -> Result {
        let StreamName::Created(handle) = name else { return Err(Code::InvalidHandle.into()) };
        let stream = self.streams.live.remove(&handle).ok_or_else(no_stream)?;
        self.streams.busy.remove(&handle);
        self.captures.retain(|_, capture| capture.origin != handle);
        let kind = usize::from(stream.non_blocking);
        let ends = self.streams.orphans[kind].take().into_iter().chain(stream.tail).collect();
        self.streams.orphans[kind] = Some(self.submit(self.operation(Work::Empty), Track::Host, ends));
        Ok(())
    }

    pub fn resolve(&mut self, name: StreamName) -> Handle {
        match (name, self.caller.default_stream) {
            (StreamName::Created(handle), _) => handle,
            (StreamName::Legacy, _) | (StreamName::Default, DefaultStream::Legacy) => LEGACY,
            (StreamName::PerThread, _) | (StreamName::Default, DefaultStream::PerThread) => {
                self.streams.live.entry(self.caller.thread).or_insert_with(|| {
                    self.streams.threads += 1;
                    Stream { track: Track::PerThread { number: self.streams.threads }, ..Stream::default() }
                });
                self.caller.thread
            }
        }
    }

    pub fn stream(&mut self, name: StreamName) -> Result<&mut Stream> {
        let handle = self.resolve(name);
        self.streams.live.get_mut(&handle).ok_or_else(no_stream)
    }

    /// What new work in `stream` comes after, its own last work first. The legacy stream and the blocking ones wait for
    /// each other.
    pub(super) fn dependencies(&self, stream: Handle) -> Vec<Point> {
        let Some(own) = self.streams.live.get(&stream) else { return Vec::new() };
        let mut points: Vec<Point> = own.tail.iter().cloned().collect();
        if stream == LEGACY {
            let others = self.streams.busy().filter(|(handle, other)| *handle != LEGACY && !other.non_blocking);
            points.extend(others.filter_map(|(_, other)| other.tail.clone()).chain(self.streams.orphans[0].clone()));
        } else if !own.non_blocking {
            points.extend(self.streams.live[&LEGACY].tail.clone());
        }
        points
    }

    /// Adds work to the end of a stream, to run after `also_after` too. Returns its end.
    pub(super) fn enqueue(&mut self, stream: Handle, work: Work, also_after: Option<Point>) -> Point {
        let mut after = self.dependencies(stream);
        after.extend(also_after);
        let end = self.submit(self.operation(work), self.track(stream), after);
        self.streams.live.entry(stream).and_modify(|stream| stream.tail = Some(end.clone()));
        self.streams.busy.insert(stream);
        end
    }

    pub(super) fn track(&self, stream: Handle) -> Track {
        self.streams.live.get(&stream).map(|stream| stream.track.clone()).unwrap_or_default()
    }

    /// The end of all work so far.
    pub(super) fn all_ends(&self) -> Vec<Point> {
        let tails = self.streams.busy().map(|(_, stream)| &stream.tail);
        tails
            .chain(&self.streams.orphans)
            .flatten()
            .cloned()
            .chain(self.queue.tasks.iter().map(|task| task.end.clone()))
            .collect()
    }

    /// What the host must wait for to see the stream idle.
    fn end_of_stream(&mut self, name: StreamName) -> Result<Vec<Point>> {
        self.require_uncaptured(name)?;
        self.forbid_during_capture()?;
        let stream = self.resolve(name);
        // Only new work in a blocking stream waits for the legacy stream, and not the host.
        Ok(if stream == LEGACY { self.dependencies(stream) } else { self.stream(name)?.tail.iter().cloned().collect() })
    }
}

impl Call<'_> {
    pub fn synchronize_stream(&mut self, name: StreamName) -> Result {
        let points = self.end_of_stream(name)?;
        self.wait(&points);
        self.pools.release();
        self.check_health()
    }

    pub fn query_stream(&mut self, name: StreamName) -> Result {
        let points = self.end_of_stream(name)?;
        self.query(&points)?;
        self.check_health()
    }

    pub fn synchronize_device(&mut self) -> Result {
        self.forbid_during_any_capture()?;
        self.wait_for_device();
        self.pools.release();
        self.check_health()
    }

    pub(super) fn wait_for_device(&mut self) {
        let points = self.all_ends();
        self.wait(&points);
        let Streams { live, busy, .. } = &mut self.streams;
        busy.retain(|handle| live.get(handle).and_then(|stream| stream.tail.as_ref()).is_some_and(|it| !it.is_seen()));
    }
}

pub(super) fn no_stream() -> Error {
    Code::InvalidHandle.because("the stream was never created, or has been destroyed")
}
