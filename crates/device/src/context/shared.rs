//! A context among threads: the program's, which call it and wait, and two of its own, which run what is queued.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use super::task::Point;
use super::{Caller, Context, Host, Threads};
use crate::{Code, Result, Settings, Sink, require};

/// How often queued work is looked at while nothing else happens.
const TICK: Duration = Duration::from_millis(2);
/// How long a query lets a host function run before it answers "not ready".
const QUERY_PATIENCE: Duration = Duration::from_millis(100);
/// How long a kernel may be stuck while the host waits for it: if the host has no other thread but can write memory, if its
/// other threads sleep, and if they are busy.
const PATIENCE_WITH_SIGNALS: Duration = Duration::from_millis(1200);
const PATIENCE_WITH_SLEEPERS: Duration = Duration::from_secs(6);
const PATIENCE_WITH_WORKERS: Duration = Duration::from_secs(120);
/// Kernels may run on our threads, and these have as much stack as a main thread.
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    static RUNS_HOST_FUNCTIONS: Cell<bool> = const { Cell::new(false) };
}

/// Whether this is the thread that runs host functions.
pub fn is_in_host_function() -> bool {
    RUNS_HOST_FUNCTIONS.get()
}

/// A time in which no work has got further.
struct Stall {
    /// The queue's, of calls and of changes.
    counts: (u64, u64),
    since: Instant,
    /// When another thread of the program was last seen awake.
    last_awake: Instant,
}

/// A context that any thread may enter, one at a time.
pub struct SharedContext {
    context: Mutex<Context>,
    /// Tells of each change to the queue.
    changed: Condvar,
    /// Our threads start when work first has to wait.
    threads: Once,
    process: u32,
}

/// One thread's turn in a context. It lets others in while it waits.
pub struct Call<'a> {
    shared: &'a Arc<SharedContext>,
    /// `None` only while others are let in.
    guard: Option<MutexGuard<'a, Context>>,
}

impl SharedContext {
    /// # Safety
    /// Copies take an address outside the device's allocations for one in the host's memory. Each such range that is
    /// given to this context, and each that is registered with it, must be valid for as long as CUDA demands.
    #[allow(unsafe_code, reason = "the program's own memory")]
    pub unsafe fn new(settings: Settings, sink: Sink, host: Arc<dyn Host>) -> Arc<SharedContext> {
        let context = Mutex::new(Context::new(settings, sink, host));
        Arc::new(SharedContext { context, changed: Condvar::new(), threads: Once::new(), process: std::process::id() })
    }

    /// For a call that needs a working device.
    pub fn enter(self: &Arc<Self>, caller: Caller) -> Result<Call<'_>> {
        if is_in_host_function() {
            return Err(Code::NotPermitted.because("a host function may not call CUDA"));
        }
        let call = self.enter_even_if_failed(caller);
        call.check_health().and(Ok(call))
    }

    pub fn enter_even_if_failed(self: &Arc<Self>, caller: Caller) -> Call<'_> {
        let mut call = self.lock();
        call.caller = caller;
        call.queue.calls += 1;
        call.observe_host();
        call
    }

    /// The process is about to end. A forked child has no say, and may find the context taken for good.
    pub fn finish(self: &Arc<Self>, caller: Caller) {
        if self.is_in_own_process() {
            let mut call = self.enter_even_if_failed(caller);
            call.wait_for_device();
            call.report_leaks();
            call.findings.flush();
        }
    }

    fn is_in_own_process(&self) -> bool {
        self.process == std::process::id()
    }

    fn lock(self: &Arc<Self>) -> Call<'_> {
        let mut context = self.context.lock().unwrap_or_else(PoisonError::into_inner);
        context.caller = Caller::default();
        context.origin.take();
        Call { shared: self, guard: Some(context) }
    }

    fn spawn(self: &Arc<Self>, name: &str, job: fn(&Arc<SharedContext>)) {
        let shared = self.clone();
        let builder = engine::own_thread(name).stack_size(STACK_BYTES);
        builder.spawn(move || job(&shared)).expect("a thread can be started");
    }

    /// Keeps work moving while the host makes no call.
    fn attend_to_queue(self: &Arc<Self>) {
        let mut call = self.lock();
        loop {
            let start = Instant::now();
            call.advance_unasked();
            let time = (!call.queue.is_empty()).then(|| call.time_to_pause(start).max(TICK));
            call.pause(time);
        }
    }

    /// One at a time, as CUDA does, and outside the context: a function may wait for a thread that is calling it.
    fn run_host_functions(self: &Arc<Self>) {
        RUNS_HOST_FUNCTIONS.set(true);
        let mut call = self.lock();
        loop {
            let Some(function) = call.queue.started_host_call() else {
                call.pause(None);
                continue;
            };
            let failure = call.sticky_error;
            drop(call);
            (function.function)(failure);
            call = self.lock();
            call.finish_host_function();
        }
    }
}

impl Context {
    pub(super) fn check_health(&self) -> Result {
        self.sticky_error.map_or(Ok(()), |code| Err(code.into()))
    }
}

impl Call<'_> {
    /// Returns once the work before `points` is done.
    pub(super) fn wait(&mut self, points: &[Point]) {
        // Both get here only as they exit. A host function would wait for itself, and a forked child for our threads.
        if is_in_host_function() || !self.queue.is_empty() && !self.shared.is_in_own_process() {
            return;
        }
        self.run_until(points);
        self.join_host(points);
    }

    /// The same, but the checks learn nothing of it.
    pub(super) fn run_until(&mut self, points: &[Point]) {
        self.queue.want(points);
        if !self.has_reached(points) {
            let is_alone = self.host.threads().is_some_and(|threads| threads.count == 1);
            let can_write_flags = !is_alone || self.device.has_host_visible_memory();
            let mut stall = None;
            let since = Instant::now();
            let mut start = since;
            self.queue.waiters += 1;
            while !points.iter().all(Point::is_reached) {
                self.queue.is_host_done = !can_write_flags || since.elapsed() >= PATIENCE_WITH_SIGNALS;
                let pause = self.time_to_pause(start);
                self.watch_for_deadlock(&mut stall);
                self.pause(Some(pause));
                start = Instant::now();
                self.advance();
            }
            self.queue.waiters -= 1;
            self.queue.is_host_done = false;
        }
    }

    /// Fails with "not ready" if the work before `points` cannot be done now.
    pub(super) fn query(&mut self, points: &[Point]) -> Result {
        let is_first = self.queue.want(points);
        let start = Instant::now();
        while !self.has_reached(points) {
            let is_coming = self.queue.started_host_function().is_some() && start.elapsed() < QUERY_PATIENCE;
            require(is_first && is_coming, Code::NotReady)?;
            self.pause(Some(TICK));
        }
        self.join_host(points);
        Ok(())
    }

    /// This thread waits, so a kernel that is stuck can be helped only by another, or by a signal's handler.
    fn watch_for_deadlock(&mut self, stall: &mut Option<Stall>) {
        let counts = (self.queue.calls, self.queue.changes);
        stall.take_if(|stall| stall.counts != counts);
        if !self.queue.is_stuck() {
            return;
        }
        let stall = stall.get_or_insert(Stall { counts, since: Instant::now(), last_awake: Instant::now() });
        let threads = self.host.threads().unwrap_or(Threads { count: 2, awake: 1 });
        if threads.awake > 1 {
            stall.last_awake = Instant::now();
        }
        let patience = match threads.count {
            2.. => PATIENCE_WITH_SLEEPERS,
            _ if self.device.has_host_visible_memory() => PATIENCE_WITH_SIGNALS,
            _ => Duration::ZERO,
        };
        if stall.last_awake.elapsed() >= patience {
            self.give_up();
        } else if stall.since.elapsed() >= PATIENCE_WITH_WORKERS {
            let message =
                "a kernel has long waited for memory that nothing writes, but other threads are busy and may yet";
            let gap = self.unsupported(message.into(), "if none of them does, it is a deadlock");
            self.stop(gap);
        }
    }

    /// After running the queue from `start` until now. Polling for a kernel that is stuck must not take all the time.
    fn time_to_pause(&self, start: Instant) -> Duration {
        match self.queue.is_busy() {
            true => TICK / 20,
            false => (4 * start.elapsed()).clamp(TICK, 50 * TICK),
        }
    }

    fn has_reached(&mut self, points: &[Point]) -> bool {
        if !points.iter().all(Point::is_reached) {
            self.advance();
        }
        points.iter().all(Point::is_reached)
    }

    /// Lets other threads in, until the queue changes or the time is up.
    fn pause(&mut self, time: Option<Duration>) {
        self.leave();
        let caller = self.caller;
        let origin = self.origin.clone();
        let guard = self.guard.take().expect("the call is in the context");
        self.guard = Some(match time {
            Some(time) => self.shared.changed.wait_timeout(guard, time).unwrap_or_else(PoisonError::into_inner).0,
            None => self.shared.changed.wait(guard).unwrap_or_else(PoisonError::into_inner),
        });
        self.caller = caller;
        self.origin = origin;
    }

    /// The program is about to go on.
    fn leave(&mut self) {
        self.refresh_guards();
        if std::mem::take(&mut self.queue.has_news) {
            self.shared.threads.call_once(|| {
                self.shared.spawn("queue", SharedContext::attend_to_queue);
                self.shared.spawn("host", SharedContext::run_host_functions);
            });
            self.shared.changed.notify_all();
        }
    }
}

impl Deref for Call<'_> {
    type Target = Context;

    fn deref(&self) -> &Context {
        self.guard.as_ref().expect("the call is in the context")
    }
}

impl DerefMut for Call<'_> {
    fn deref_mut(&mut self) -> &mut Context {
        self.guard.as_mut().expect("the call is in the context")
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.leave();
    }
}
