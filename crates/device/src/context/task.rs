//! One piece of work, from its issue to its end.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use engine::{LaunchName, Meanwhile};
use report::{Finding, Kind};

use super::checks::releases_before_it_waits;
use super::work::Operation;
use super::{Context, Track, Work};
use crate::launch::{Paused, Progress, Step};
use crate::order::Clock;
use crate::{Code, Error, Refusal, Result};

/// The end of a piece of work, for which other work and the host can wait.
#[derive(Clone)]
pub(crate) struct Point(Arc<PointState>);

struct PointState {
    /// Counts work in the order of issue.
    number: u64,
    reached: OnceLock<Reached>,
    /// The host waits for it, or for work that comes after it.
    is_wanted: AtomicBool,
    /// The host's clock covers it.
    is_seen: AtomicBool,
}

/// What is known of a point once its work is done.
pub(crate) struct Reached {
    pub time: Instant,
    pub clock: Clock,
    chain: Option<usize>,
    /// For a kernel, its stream, and what a kernel that starts early behind it is ordered after.
    pub early: Option<(Track, Clock)>,
}

/// Every point that something may yet wait for, among some that nothing can.
#[derive(Default)]
pub(crate) struct Points(Vec<Weak<PointState>>);

/// Work that has been issued.
pub(crate) struct Task {
    pub operation: Operation,
    pub track: Track,
    /// By which a token can name it.
    pub name: Option<LaunchName>,
    pub after: Vec<Point>,
    pub end: Point,
    pub state: State,
    /// What it is ordered after. Until it starts, that is only what the host had waited for when it was issued.
    pub clock: Clock,
    /// For a kernel that has started, what it was ordered after then.
    start_clock: Option<Clock>,
    /// The same before its wait, if it may start early.
    pub early_clock: Option<Clock>,
    /// The chain that it is in, or would best go on with.
    pub chain: Option<usize>,
    /// It was not done when its call returned.
    pub is_deferred: bool,
    /// It is a host function that the host waits for by means of its own.
    pub is_awaited_unseen: bool,
}

/// How far a task has come. `since` is the count of calls at its issue.
pub(crate) enum State {
    /// It runs as soon as its dependencies allow.
    Queued,
    Held {
        since: u64,
    },
    Late {
        since: u64,
    },
    /// A host function, on its thread.
    Started,
    /// A kernel that polls, with the queue's count of changes when it paused.
    Waiting {
        launch: Box<Paused>,
        changes: u64,
    },
}

impl Points {
    fn add(&mut self, number: u64) -> Point {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|point| point.strong_count() > 0);
            self.0.reserve(self.0.len().max(64));
        }
        let point =
            Arc::new(PointState { number, reached: OnceLock::new(), is_wanted: false.into(), is_seen: false.into() });
        self.0.push(Arc::downgrade(&point));
        Point(point)
    }

    pub fn live(&self) -> Vec<Point> {
        self.0.iter().filter_map(Weak::upgrade).map(Point).collect()
    }
}

impl Point {
    pub fn number(&self) -> u64 {
        self.0.number
    }

    pub fn reached(&self) -> Option<&Reached> {
        self.0.reached.get()
    }

    /// Returns what the host learns by seeing it reached, unless it has already.
    pub fn see(&self) -> Option<&Reached> {
        self.reached().filter(|_| !self.0.is_seen.swap(true, Ordering::Relaxed))
    }

    pub fn is_seen(&self) -> bool {
        self.0.is_seen.load(Ordering::Relaxed)
    }

    pub fn is_reached(&self) -> bool {
        self.reached().is_some()
    }

    pub fn is_wanted(&self) -> bool {
        self.0.is_wanted.load(Ordering::Relaxed)
    }

    /// Says whether that is new.
    pub fn want(&self) -> bool {
        !self.0.is_wanted.swap(true, Ordering::Relaxed)
    }
}

impl Task {
    pub fn is_ready(&self) -> bool {
        self.after.iter().all(Point::is_reached)
    }

    pub fn finish(&mut self) {
        let passes_on = matches!(&self.operation.work, Work::Kernel(call) if call.launch.starts_early && releases_before_it_waits(&call.kernel.0.kernel));
        let early = if passes_on { self.early_clock.take() } else { self.start_clock.take() };
        let early = early.map(|clock| (self.track.clone(), clock));
        let reached =
            Reached { time: Instant::now(), clock: std::mem::take(&mut self.clock), chain: self.chain, early };
        _ = self.end.0.reached.set(reached);
    }

    fn begin(&mut self) {
        let launch = if let Work::Kernel(call) = &self.operation.work { Some(&call.launch) } else { None };
        self.early_clock = launch.filter(|launch| launch.starts_early).map(|_| self.clock.clone());
        for reached in self.after.iter().filter_map(Point::reached) {
            self.clock.join(&reached.clock);
            self.chain = self.chain.or(reached.chain);
            if let Some(clock) = &mut self.early_clock {
                let overtaken = reached.early.as_ref().filter(|(track, _)| *track == self.track);
                clock.join(overtaken.map_or(&reached.clock, |(_, clock)| clock));
            }
        }
        self.start_clock = launch.map(|_| self.clock.clone());
    }
}

impl Context {
    pub(super) fn new_task(&mut self, operation: Operation, track: Track, after: Vec<Point>) -> Task {
        let number = self.order.next_number();
        Task {
            name: self.order.name(&operation.work),
            operation,
            track,
            after,
            end: self.order.points.add(number),
            state: State::Queued,
            clock: self.order.host.clone(),
            start_clock: None,
            early_clock: None,
            chain: None,
            is_deferred: false,
            is_awaited_unseen: false,
        }
    }

    /// Starts a task that is ready, or lets one that waits go on. It must be out of the queue meanwhile.
    pub(super) fn go_on(&mut self, mut task: Task) -> Task {
        let state = std::mem::replace(&mut task.state, State::Queued);
        if !matches!(state, State::Waiting { .. }) {
            task.begin();
        }
        match (state, &task.operation.work) {
            (_, Work::Host(_)) => {
                task.state = State::Started;
                self.queue.has_news = true;
                self.start_host_function(&mut task);
            }
            (_, work) if work.is_marker() || self.sticky_error.is_some() => {
                self.log(&task);
                task.finish();
            }
            (State::Waiting { launch, changes }, _) => {
                let is_left_alone = changes == self.queue.changes && self.queue.is_host_done;
                let meanwhile = if is_left_alone { Meanwhile::Unchanged } else { Meanwhile::MayHaveChanged };
                self.run_kernel(&mut task, |context, _| context.device.resume(*launch, meanwhile))
            }
            (_, Work::Kernel(_)) => self.run_kernel(&mut task, Context::start_kernel),
            _ => {
                self.begin_work();
                let outcome = if let Work::Computation(computation) = &task.operation.work {
                    let computation = computation.clone();
                    self.compute(&mut task, &computation)
                } else {
                    self.order_other_work(&mut task);
                    self.perform(&task.operation.work)
                };
                self.end_work();
                self.queue.changes += 1;
                self.conclude(&mut task, outcome);
            }
        }
        task
    }

    /// Ends a kernel that waits.
    pub(super) fn abandon(&mut self, mut task: Task) {
        if let State::Waiting { launch, .. } = std::mem::replace(&mut task.state, State::Queued) {
            self.run_kernel(&mut task, |context, _| context.device.give_up(*launch));
        }
    }

    /// Lets a kernel run until it ends or waits.
    fn run_kernel(&mut self, task: &mut Task, run: impl FnOnce(&mut Context, &Task) -> Step) {
        self.host.flush_output();
        self.begin_work();
        let Step { progress, touches, has_changed_memory } = run(self, task);
        self.order_kernel(task, touches);
        self.end_work();
        self.queue.changes += u64::from(has_changed_memory);
        match progress {
            Progress::Ended(outcome) => self.conclude(task, outcome),
            Progress::Waiting(launch) => task.state = State::Waiting { launch, changes: self.queue.changes },
        }
    }

    /// The task's call may have returned long ago, so a failure is for later calls to report, or else ends the process.
    fn conclude(&mut self, task: &mut Task, outcome: Result) {
        match outcome {
            Ok(()) => {}
            Err(Error::Assertion) => self.sticky_error = Some(Code::Assert),
            Err(Error::Trap) => self.sticky_error = Some(Code::LaunchFailure),
            Err(Error::Refused(Refusal { code: Code::InvalidValue, .. })) => {
                self.findings.add(missing_memory(&task.operation));
                self.stop(Error::Fault)
            }
            Err(error) if self.host.outlives(&error) => {}
            Err(error) => self.stop(error),
        }
        task.finish();
    }

    pub(super) fn stop(&mut self, error: Error) -> ! {
        self.findings.flush();
        self.host.stop(error)
    }
}

/// For work that was valid when it was issued.
fn missing_memory(operation: &Operation) -> Finding {
    let message = format!("`{}` uses memory that is not allocated when its turn comes", operation.origin.0.call());
    let sites = operation.origin.site("the work is issued here".into()).into_iter().collect();
    let help = Some("order it after the allocation, and before the free".into());
    Finding { help, ..Finding::new(Kind::OutOfBounds, String::new(), message, sites) }
}
