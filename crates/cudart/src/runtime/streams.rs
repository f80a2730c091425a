//! Streams and events. All work is done by the time that one is waited for.

use std::time::Instant;

use rustc_hash::FxHashMap;

use super::capture::Frontier;
use super::{Handle, Runtime, Work};
use crate::status::{Result, Status, require};
use crate::thread;

/// A `cudaStream_t`: a stream's handle, or one of the names for a default stream.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct StreamName(u64);

impl StreamName {
    pub const DEFAULT: StreamName = StreamName(0);
    const PER_THREAD: StreamName = StreamName(2);
}

pub(super) const LEGACY: Handle = Handle(1);

/// A `cudaLaunchAttributeValue`.
pub type AttributeValue = [u32; 16];

#[derive(Default)]
pub struct Stream {
    /// Whether it is free of the legacy default stream.
    pub non_blocking: bool,
    pub priority: i32,
    /// By `cudaLaunchAttributeID`. All are hints.
    pub attributes: FxHashMap<u32, AttributeValue>,
    pub(super) capture: Option<Frontier>,
}

pub struct Event {
    timed: bool,
    record: Record,
}

#[derive(Clone)]
enum Record {
    Never,
    At(Instant),
    Captured(Frontier),
}

pub struct Streams {
    pub(super) streams: FxHashMap<Handle, Stream>,
    events: FxHashMap<Handle, Event>,
}

impl Default for Streams {
    fn default() -> Streams {
        Streams { streams: [(LEGACY, Stream::default())].into_iter().collect(), events: FxHashMap::default() }
    }
}

impl Runtime {
    pub fn create_stream(&mut self, non_blocking: bool, priority: i32) -> Handle {
        let handle = Handle::fresh();
        self.streams.streams.insert(handle, Stream { non_blocking, priority, ..Default::default() });
        handle
    }

    pub fn destroy_stream(&mut self, stream: Handle) -> Result {
        require(stream != LEGACY && self.streams.streams.remove(&stream).is_some(), Status::INVALID_RESOURCE_HANDLE)?;
        self.captures.retain(|_, capture| capture.origin != stream);
        Ok(())
    }

    pub fn resolve(&mut self, name: StreamName) -> Handle {
        if name == StreamName::PER_THREAD || name == StreamName::DEFAULT && thread::defaults_to_own_stream() {
            let handle = thread::identity();
            self.streams.streams.entry(handle).or_default();
            handle
        } else if name == StreamName::DEFAULT {
            LEGACY
        } else {
            Handle(name.0)
        }
    }

    pub fn stream(&mut self, name: StreamName) -> Result<&mut Stream> {
        let handle = self.resolve(name);
        self.streams.streams.get_mut(&handle).ok_or(Status::INVALID_RESOURCE_HANDLE)
    }

    pub fn synchronize_stream(&mut self, stream: StreamName) -> Result {
        match self.frontier(stream)? {
            Some(frontier) => Err(self.invalidate(frontier.capture, Status::CAPTURE_UNSUPPORTED)),
            None => Ok(()),
        }
    }

    pub fn create_event(&mut self, timed: bool) -> Handle {
        let handle = Handle::fresh();
        self.streams.events.insert(handle, Event { timed, record: Record::Never });
        handle
    }

    pub fn destroy_event(&mut self, event: Handle) -> Result {
        self.streams.events.remove(&event).map(drop).ok_or(Status::INVALID_RESOURCE_HANDLE)
    }

    pub(super) fn event(&mut self, event: Handle) -> Result<&mut Event> {
        self.streams.events.get_mut(&event).ok_or(Status::INVALID_RESOURCE_HANDLE)
    }

    pub(super) fn stamp(&mut self, event: Handle) -> Result {
        self.event(event)?.record = Record::At(Instant::now());
        Ok(())
    }

    /// During a capture, an `external` record becomes a node; any other only carries dependencies to other streams.
    pub fn record_event(&mut self, event: Handle, stream: StreamName, external: bool) -> Result {
        match self.frontier(stream)? {
            Some(_) if external => self.capture(stream, &Work::Record(event)).map(drop),
            Some(frontier) => self.event(event).map(|event| event.record = Record::Captured(frontier)),
            None if external => Err(Status::ILLEGAL_STATE),
            None if self.held.is_empty() => self.stamp(event),
            None => self.check(&Work::Record(event)).map(|()| self.held.push_back(Work::Record(event))),
        }
    }

    pub fn wait_for_event(&mut self, stream: StreamName, event: Handle, external: bool) -> Result {
        let waiter = self.frontier(stream)?;
        match (&self.event(event)?.record, waiter) {
            (_, Some(_)) if external => self.capture(stream, &Work::Wait(event)).map(drop),
            (_, None) if external => Err(Status::ILLEGAL_STATE),
            (Record::Captured(frontier), _) => {
                let frontier = frontier.clone();
                self.join_capture(stream, frontier)
            }
            (Record::At(_), Some(waiter)) => Err(self.invalidate(waiter.capture, Status::CAPTURE_ISOLATION)),
            _ => Ok(()),
        }
    }

    /// When the event was recorded, if it was.
    pub fn synchronize_event(&mut self, event: Handle) -> Result<Option<Instant>> {
        match self.event(event)?.record.clone() {
            Record::Never => Ok(None),
            Record::At(time) => Ok(Some(time)),
            Record::Captured(Frontier { capture, .. }) if self.captures.contains_key(&capture) => {
                Err(self.invalidate(capture, Status::CAPTURED_EVENT))
            }
            Record::Captured(_) => Err(Status::INVALID_VALUE),
        }
    }

    pub fn milliseconds_between(&mut self, start: Handle, end: Handle) -> Result<f32> {
        let mut time = |event| {
            let timed = self.event(event)?.timed;
            self.synchronize_event(event)?.filter(|_| timed).ok_or(Status::INVALID_RESOURCE_HANDLE)
        };
        let start = time(start)?;
        let end = time(end)?;
        // One of the two differences saturates at zero.
        Ok(((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1000.0)
    }
}
