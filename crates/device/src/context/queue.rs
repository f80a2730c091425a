//! Runs work, in an order that its dependencies allow.
//!
//! Work runs in the call that issues it, unless it has to wait. A host function is held until the host waits for it, so
//! that the same program gives the same order in every run. The host may wait by means of its own, which we cannot see:
//! so a function also starts once the host has long been silent, or has long gone on without it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::work::Operation;
use super::{Context, Host, HostCall, Work};

/// After so long with no call, the host is taken to be waiting for what is held: if it is awake, and if it sleeps.
const SILENCE: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(4)];
/// The same, after so many calls.
const MAX_CALLS_WHILE_HELD: u64 = 2000;

/// The end of a piece of work, for which other work and the host can wait.
#[derive(Clone, Default)]
pub(super) struct Point(Arc<PointState>);

#[derive(Default)]
struct PointState {
    reached: OnceLock<Instant>,
    /// The host waits for it, or for work that comes after it.
    is_wanted: AtomicBool,
}

/// Work that has been issued and is not done.
struct Task {
    operation: Operation,
    after: Vec<Point>,
    end: Point,
    state: State,
}

enum State {
    /// It runs as soon as its dependencies allow.
    Queued,
    /// It waits to be wanted, since the call with this number.
    Held { since: u64 },
    /// A host function, on its thread.
    Started,
}

/// The work that has to wait, in the order of issue.
#[derive(Default)]
pub(super) struct Queue {
    tasks: VecDeque<Task>,
    calls: u64,
    /// The count of calls when the background thread last saw it change, and when that was.
    last_heard: Option<(u64, Instant)>,
    /// The host functions that the host has been found to wait for by its own means. They are not held again.
    awaited_unseen: FxHashSet<usize>,
    has_news: bool,
}

impl Point {
    pub fn is_reached(&self) -> bool {
        self.time().is_some()
    }

    pub fn time(&self) -> Option<Instant> {
        self.0.reached.get().copied()
    }

    fn is_wanted(&self) -> bool {
        self.0.is_wanted.load(Ordering::Relaxed)
    }

    /// Says whether that is new.
    fn want(&self) -> bool {
        !self.0.is_wanted.swap(true, Ordering::Relaxed)
    }

    fn reach(&self) {
        self.0.reached.get_or_init(Instant::now);
    }
}

impl Task {
    fn is_held(&self) -> bool {
        matches!(self.state, State::Held { .. }) && !self.end.is_wanted()
    }

    fn may_start(&self) -> bool {
        let is_let_go = match self.state {
            State::Queued => true,
            State::Held { .. } => self.end.is_wanted(),
            State::Started => false,
        };
        is_let_go && self.after.iter().all(Point::is_reached)
    }
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn note_call(&mut self) {
        self.calls += 1;
    }

    /// Whether other threads have something new to look at.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    /// The ends of all work that is not done.
    pub fn ends(&self) -> Vec<Point> {
        self.tasks.iter().map(|task| task.end.clone()).collect()
    }

    /// Lets go of all that `points` depend on. Says whether any of them was not wanted before.
    pub fn want(&mut self, points: &[Point]) -> bool {
        let is_new = points.iter().filter(|point| !point.is_reached() && point.want()).count() > 0;
        if is_new {
            // Work depends only on what was issued before it.
            for task in self.tasks.iter().rev().filter(|task| task.end.is_wanted()) {
                task.after.iter().for_each(|point| _ = point.want());
            }
        }
        is_new
    }

    pub fn started_host_function(&self) -> Option<HostCall> {
        self.tasks.iter().find_map(|task| match (&task.state, &task.operation.work) {
            (State::Started, Work::Host(call)) => Some(call.clone()),
            _ => None,
        })
    }

    /// Lets go of what the host seems to wait for by its own means.
    fn release_overdue(&mut self, host: &dyn Host) {
        if self.started_host_function().is_some() || !self.tasks.iter().any(Task::is_held) {
            self.last_heard = None;
            return;
        }
        let heard = self.last_heard.filter(|(calls, _)| *calls == self.calls).unwrap_or((self.calls, Instant::now()));
        let silence = self.last_heard.insert(heard).1.elapsed();
        let is_asleep = || host.threads().is_some_and(|threads| threads.awake == 0);
        let is_silent = silence >= SILENCE[0] || silence >= SILENCE[1] && is_asleep();
        for task in &mut self.tasks {
            if let (State::Held { since }, Work::Host(call)) = (&task.state, &task.operation.work)
                && !task.end.is_wanted()
                && (is_silent || self.calls - since > MAX_CALLS_WHILE_HELD)
            {
                self.awaited_unseen.insert(call.description[0]);
                task.state = State::Queued;
            }
        }
    }
}

impl Context {
    /// Runs the work once all of `after` are reached, which may be now. Returns its end.
    pub(super) fn submit(&mut self, operation: Operation, after: Vec<Point>) -> Point {
        let is_held = match &operation.work {
            Work::Host(call) => !self.queue.awaited_unseen.contains(&call.description[0]),
            Work::Kernel(call) => self.device.is_gate(&call.kernel, &call.launch),
            _ => false,
        };
        let state = if is_held { State::Held { since: self.queue.calls } } else { State::Queued };
        let end = Point::default();
        let mut task = Task { operation, after, end: end.clone(), state };
        if !self.try_to_finish(&mut task) {
            self.queue.has_news |= self.queue.is_empty();
            self.queue.tasks.push_back(task);
        }
        end
    }

    /// Runs all that can run now.
    pub(super) fn advance(&mut self) {
        let mut index = 0;
        while let Some(task) = self.queue.tasks.get(index) {
            if !task.may_start() {
                index += 1;
                continue;
            }
            let mut task = self.queue.tasks.remove(index).expect("it was just seen");
            if self.try_to_finish(&mut task) {
                self.queue.has_news = true;
            } else {
                self.queue.tasks.insert(index, task);
                index += 1;
            }
        }
    }

    /// The same, on no call's behalf.
    pub(super) fn advance_unasked(&mut self) {
        self.queue.release_overdue(&*self.host);
        self.advance();
    }

    pub(super) fn finish_host_function(&mut self) {
        let index = self.queue.tasks.iter().position(|task| matches!(task.state, State::Started));
        let task = index.and_then(|index| self.queue.tasks.remove(index)).expect("a host function has started");
        task.end.reach();
        self.queue.has_news = true;
        self.advance();
    }

    /// Says whether the task is done.
    fn try_to_finish(&mut self, task: &mut Task) -> bool {
        if !task.may_start() {
            return false;
        }
        if let Work::Host(_) = task.operation.work {
            if self.queue.started_host_function().is_none() {
                task.state = State::Started;
                self.queue.has_news = true;
            }
            return false;
        }
        self.perform(&task.operation);
        task.end.reach();
        true
    }
}
