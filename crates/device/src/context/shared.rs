//! A context among threads: the program's, which call it and wait, and two of its own, which run what is queued.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use super::queue::Point;
use super::{Caller, Context, Host};
use crate::{Code, Result, Settings, Sink, require};

/// How the names of our own threads begin.
pub const OWN_THREAD_PREFIX: &str = "warpcheck-";
/// How often queued work is looked at while nothing else happens.
const TICK: Duration = Duration::from_millis(2);
/// How long a query lets a host function run before it answers "not ready".
const QUERY_PATIENCE: Duration = Duration::from_millis(100);
/// Kernels may run on our threads, and these have as much stack as a main thread.
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    static RUNS_HOST_FUNCTIONS: Cell<bool> = const { Cell::new(false) };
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
        if RUNS_HOST_FUNCTIONS.get() {
            return Err(Code::NotPermitted.because("a host function may not call CUDA"));
        }
        let call = self.enter_even_if_failed(caller);
        call.check_health().and(Ok(call))
    }

    pub fn enter_even_if_failed(self: &Arc<Self>, caller: Caller) -> Call<'_> {
        let mut call = self.lock();
        call.caller = caller;
        call.origin.take();
        call.queue.note_call();
        call
    }

    fn lock(self: &Arc<Self>) -> Call<'_> {
        Call { shared: self, guard: Some(self.context.lock().unwrap_or_else(PoisonError::into_inner)) }
    }

    fn spawn(self: &Arc<Self>, name: &str, job: fn(&Arc<SharedContext>)) {
        let shared = self.clone();
        let builder = std::thread::Builder::new().name(format!("{OWN_THREAD_PREFIX}{name}")).stack_size(STACK_BYTES);
        builder.spawn(move || job(&shared)).expect("a thread can be started");
    }

    /// Keeps work moving while the host makes no call.
    fn attend_to_queue(self: &Arc<Self>) {
        let mut call = self.lock();
        loop {
            let tick = (!call.queue.is_empty()).then_some(TICK);
            call.pause(tick);
            call.advance_unasked();
        }
    }

    /// One at a time, as CUDA does, and outside the context: a function may wait for a thread that is calling it.
    fn run_host_functions(self: &Arc<Self>) {
        RUNS_HOST_FUNCTIONS.set(true);
        let mut call = self.lock();
        loop {
            let Some(function) = call.queue.started_host_function() else {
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
        if RUNS_HOST_FUNCTIONS.get() || !self.queue.is_empty() && self.shared.process != std::process::id() {
            return;
        }
        self.queue.want(points);
        while !self.has_reached(points) {
            self.pause(Some(TICK));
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
        Ok(())
    }

    fn has_reached(&mut self, points: &[Point]) -> bool {
        if !points.iter().all(Point::is_reached) {
            self.advance();
        }
        points.iter().all(Point::is_reached)
    }

    /// Lets other threads in, until the queue changes or the time is up.
    fn pause(&mut self, time: Option<Duration>) {
        self.announce_changes();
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

    fn announce_changes(&mut self) {
        if self.queue.take_news() {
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
        self.announce_changes();
    }
}
