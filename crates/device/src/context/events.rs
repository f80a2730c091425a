//! Events. Each stands for the point at which it was last recorded.

use super::capture::Frontier;
use super::task::Point;
use super::{Call, Context, Handle, StreamName, Work};
use crate::{Code, Error, Result};

/// A mark that a program can put in a stream, and wait for.
pub(super) struct Event {
    timed: bool,
    pub record: Record,
}

/// Where an event was last recorded.
#[derive(Clone)]
pub(super) enum Record {
    Never,
    At(Point),
    Captured(Frontier),
}

impl Event {
    /// `None` if there is nothing to wait for outside a capture.
    pub fn point(&self) -> Option<Point> {
        match &self.record {
            Record::At(point) => Some(point.clone()),
            Record::Never | Record::Captured(_) => None,
        }
    }
}

impl Context {
    pub fn create_event(&mut self, timed: bool) -> Handle {
        let handle = Handle::fresh();
        self.events.insert(handle, Event { timed, record: Record::Never });
        handle
    }

    pub fn destroy_event(&mut self, event: Handle) -> Result {
        self.events.remove(&event).map(drop).ok_or_else(no_event)
    }

    pub(super) fn event(&mut self, event: Handle) -> Result<&mut Event> {
        self.events.get_mut(&event).ok_or_else(no_event)
    }

    /// During a capture, an `external` record becomes a node; any other only carries dependencies to other streams.
    pub fn record_event(&mut self, event: Handle, stream: StreamName, external: bool) -> Result {
        let record = match self.frontier(stream)? {
            Some(_) if external => return self.capture(stream, &Work::Record(event)).map(drop),
            None if external => return Err(Code::IllegalState.into()),
            Some(frontier) => Record::Captured(frontier),
            None => {
                self.event(event)?;
                let stream = self.resolve(stream);
                Record::At(self.enqueue(stream, Work::Empty, None))
            }
        };
        self.event(event)?.record = record;
        Ok(())
    }

    pub fn wait_for_event(&mut self, stream: StreamName, event: Handle, external: bool) -> Result {
        let waiter = self.frontier(stream)?;
        match (self.event(event)?.record.clone(), waiter) {
            (_, Some(_)) if external => self.capture(stream, &Work::Wait(event)).map(drop),
            (_, None) if external => Err(Code::IllegalState.into()),
            (Record::Never, _) => Ok(()),
            (Record::Captured(frontier), _) => self.join_capture(stream, frontier),
            (Record::At(_), Some(waiter)) => Err(self.invalidate(waiter.capture, Code::CaptureIsolation)),
            (Record::At(point), None) => {
                let stream = self.resolve(stream);
                self.enqueue(stream, Work::Empty, Some(point));
                Ok(())
            }
        }
    }

    /// What the host must wait for to see the event complete.
    fn end_of_event(&mut self, event: Handle) -> Result<Option<Point>> {
        match self.event(event)?.record.clone() {
            Record::Never => Ok(None),
            Record::At(point) => Ok(Some(point)),
            Record::Captured(Frontier { capture, .. }) if self.captures.contains_key(&capture) => {
                Err(self.invalidate(capture, Code::CapturedEvent))
            }
            Record::Captured(_) => Err(Code::InvalidValue.into()),
        }
    }
}

impl Call<'_> {
    pub fn synchronize_event(&mut self, event: Handle) -> Result {
        let point = self.end_of_event(event)?;
        self.forbid_during_capture()?;
        self.wait(point.as_slice());
        self.pools.release();
        self.check_health()
    }

    pub fn query_event(&mut self, event: Handle) -> Result {
        let point = self.end_of_event(event)?;
        self.forbid_during_capture()?;
        self.query(point.as_slice())?;
        self.check_health()
    }

    pub fn milliseconds_between(&mut self, start: Handle, end: Handle) -> Result<f32> {
        let mut point = |event| -> Result<Point> {
            let timed = self.event(event)?.timed;
            Ok(self.end_of_event(event)?.filter(|_| timed).ok_or(Code::InvalidHandle)?)
        };
        let points = [point(start)?, point(end)?];
        self.query(&points)?;
        let [start, end] = points.map(|point| point.reached().expect("the query succeeded").time);
        // One of the two differences saturates at zero.
        Ok(((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1000.0)
    }
}

fn no_event() -> Error {
    Code::InvalidHandle.because("the event was never created, or has been destroyed")
}
