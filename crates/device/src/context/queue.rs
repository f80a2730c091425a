//! Runs work, in an order that its dependencies allow.
//!
//! Work runs in the call that issues it, unless it comes after work that is not done. Three things leave work undone:
//!
//! - A kernel waits for others to write what it polls.
//! - A host function is held until the host waits for it. That gives the same order in every run, and shows that what
//!   the host does meanwhile owes nothing to the function.
//! - A token makes one piece of work late: it is held too, and then runs after all else that can.
//!
//! The host may wait for held work by means of its own, which we cannot see. So that also starts once the host has long
//! been silent, or has long gone on without it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use report::Event;
use rustc_hash::FxHashSet;

use super::task::{Point, State, Task};
use super::work::Operation;
use super::{Context, Host, HostCall, Track, Work};

/// What shows that the host waits for held work.
struct Patience {
    /// So long with no call.
    silence: Duration,
    /// So long, if all its threads are asleep too.
    sleep: Duration,
    calls: u64,
}

const FOR_HOST_FUNCTIONS: Patience =
    Patience { silence: Duration::from_millis(200), sleep: Duration::from_millis(4), calls: 2000 };
const FOR_LATE_WORK: Patience =
    Patience { silence: Duration::from_secs(1), sleep: Duration::from_millis(300), calls: 20_000 };

/// How often a kernel may pause before its call returns without it.
const TURNS_IN_OWN_CALL: usize = 256;

/// The work that is not done, in the order of issue.
#[derive(Default)]
pub(super) struct Queue {
    pub tasks: VecDeque<Task>,
    pub calls: u64,
    /// How often work has changed memory. A kernel that is stuck stays so until this grows, or the host writes.
    pub changes: u64,
    /// The count of calls when the background thread last saw it change, and when that was.
    last_heard: Option<(u64, Instant)>,
    /// The host functions that the host has been found to wait for by its own means. They are not held again.
    awaited_unseen: FxHashSet<usize>,
    pub has_news: bool,
    /// How many of the host's threads wait. They run the queue meanwhile.
    pub waiters: usize,
    /// The host waits, and is taken to write no more flags. Until then, a kernel's timeout must not run out early.
    pub is_host_done: bool,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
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

    pub fn started_host_function(&self) -> Option<&Task> {
        self.tasks.iter().find(|task| matches!(task.state, State::Started))
    }

    pub fn started_host_call(&self) -> Option<HostCall> {
        match &self.started_host_function()?.operation.work {
            Work::Host(call) => Some(call.clone()),
            _ => None,
        }
    }

    /// Whether a kernel has paused that may yet end with no help.
    pub fn is_busy(&self) -> bool {
        self.tasks.iter().any(|task| matches!(&task.state, State::Waiting { launch, .. } if !launch.is_stuck()))
    }

    /// Whether only the host can get any work further.
    pub fn is_stuck(&self) -> bool {
        self.tasks.iter().all(|task| match &task.state {
            State::Waiting { launch, changes } => launch.is_stuck() && *changes == self.changes,
            State::Queued | State::Held { .. } | State::Late { .. } => !task.is_ready(),
            State::Started => false,
        })
    }

    /// Lets go of what the host seems to wait for by its own means.
    fn release_overdue(&mut self, host: &dyn Host) {
        let is_held = |task: &Task| matches!(task.state, State::Held { .. } | State::Late { .. });
        if self.started_host_function().is_some() || !self.tasks.iter().any(is_held) {
            self.last_heard = None;
            return;
        }
        let heard = self.last_heard.filter(|(calls, _)| *calls == self.calls).unwrap_or((self.calls, Instant::now()));
        let silence = self.last_heard.insert(heard).1.elapsed();
        let is_asleep = silence >= FOR_HOST_FUNCTIONS.sleep && host.threads().is_some_and(|threads| threads.awake == 0);
        for task in &mut self.tasks {
            let (patience, since) = match task.state {
                State::Held { since } if !task.end.is_wanted() => (FOR_HOST_FUNCTIONS, since),
                State::Late { since } => (FOR_LATE_WORK, since),
                _ => continue,
            };
            if silence >= patience.silence
                || is_asleep && silence >= patience.sleep
                || self.calls - since > patience.calls
            {
                if let Work::Host(call) = &task.operation.work {
                    self.awaited_unseen.insert(call.description[0]);
                    task.is_awaited_unseen = true;
                }
                task.state = State::Queued;
            }
        }
    }

    /// Once late work is wanted, lets go of the host functions that could run before it, or else of it. Says whether it did.
    fn release_late(&mut self) -> bool {
        let is_due = |task: &Task| matches!(task.state, State::Late { .. }) && task.end.is_wanted() && task.is_ready();
        let Some(late) = self.tasks.iter().position(is_due).filter(|_| self.started_host_function().is_none()) else {
            return false;
        };
        let held = self.tasks.iter().position(|task| matches!(task.state, State::Held { .. }) && task.is_ready());
        self.tasks[held.unwrap_or(late)].state = State::Queued;
        true
    }
}

impl Context {
    /// Runs the work once all of `after` are reached, which may be now. Returns its end.
    pub(super) fn submit(&mut self, operation: Operation, track: Track, after: Vec<Point>) -> Point {
        let mut task = self.new_task(operation, track, after);
        let since = self.queue.calls;
        if task.name.is_some_and(|name| self.order.token.as_ref().is_some_and(|token| token.makes_late(name))) {
            self.findings.send(Event::ScheduleApplied);
            task.state = State::Late { since };
        } else if let Work::Host(call) = &task.operation.work {
            task.is_awaited_unseen = self.queue.awaited_unseen.contains(&call.description[0]);
            task.state = if task.is_awaited_unseen { State::Queued } else { State::Held { since } };
        }
        let end = task.end.clone();
        // A kernel that polls, and yet gets on, is most likely waiting only for itself.
        for _ in 0..TURNS_IN_OWN_CALL {
            let changes = self.queue.changes;
            if self.may_go_on(&task, false) {
                task = self.go_on(task);
            }
            if self.queue.changes == changes || end.is_reached() {
                break;
            }
        }
        if !end.is_reached() {
            task.is_deferred = true;
            self.queue.has_news |= self.queue.is_empty();
            self.queue.tasks.push_back(task);
            self.order.are_guards_stale = true;
        }
        end
    }

    /// Runs all that can run now, and gives each kernel that waits one more turn.
    pub(super) fn advance(&mut self) {
        let mut host_may_have_written = self.device.has_host_visible_memory();
        loop {
            let mut index = 0;
            while let Some(task) = self.queue.tasks.get(index) {
                if self.may_go_on(task, host_may_have_written) {
                    self.observe_host();
                    let task = self.queue.tasks.remove(index).expect("it was just seen");
                    let task = self.go_on(task);
                    if task.end.is_reached() {
                        self.queue.has_news = true;
                        continue;
                    }
                    self.queue.tasks.insert(index, task);
                }
                index += 1;
            }
            host_may_have_written = false;
            if !self.queue.release_late() {
                break;
            }
        }
    }

    /// The same, on no call's behalf.
    pub(super) fn advance_unasked(&mut self) {
        self.queue.release_overdue(&*self.host);
        if self.queue.waiters == 0 {
            self.advance();
        }
    }

    pub(super) fn finish_host_function(&mut self) {
        self.observe_host();
        let index = self.queue.tasks.iter().position(|task| matches!(task.state, State::Started));
        let mut task = index.and_then(|index| self.queue.tasks.remove(index)).expect("a host function has started");
        self.meet_host(&mut task);
        task.finish();
        self.queue.changes += 1;
        self.queue.has_news = true;
        self.advance();
    }

    /// Ends the first kernel that is stuck, of those that the host waits for. That is a deadlock.
    pub(super) fn give_up(&mut self) {
        let is_it = |task: &Task| matches!(task.state, State::Waiting { .. }) && task.end.is_wanted();
        if let Some(task) = self.queue.tasks.iter().position(is_it).and_then(|index| self.queue.tasks.remove(index)) {
            self.abandon(task);
            self.queue.has_news = true;
        }
    }

    fn may_go_on(&self, task: &Task, host_may_have_written: bool) -> bool {
        let is_let_go = match &task.state {
            State::Queued => true,
            State::Held { .. } => task.end.is_wanted(),
            State::Late { .. } | State::Started => false,
            State::Waiting { launch, changes } => {
                !launch.is_stuck() || *changes != self.queue.changes || host_may_have_written
            }
        };
        let lacks_its_thread =
            || matches!(task.operation.work, Work::Host(_)) && self.queue.started_host_function().is_some();
        is_let_go && task.is_ready() && !lacks_its_thread()
    }
}
