//! The operations that a stream or a graph can hold, and running them.

use std::sync::{Mutex, MutexGuard};

use super::{Fill, Handle, KernelCall, MemoryKind, Runtime, StreamName, Transfer, runtime};
use crate::status::{Result, Status, require};

/// `cudaHostNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HostCall {
    pub function: Option<extern "C" fn(usize)>,
    pub data: usize,
}

#[derive(Clone)]
pub enum Work {
    Kernel(KernelCall),
    Transfer(Transfer),
    Fill(Fill),
    Host(HostCall),
    /// A child graph, owned by the node that holds this.
    Graph(Handle),
    Empty,
    Wait(Handle),
    Record(Handle),
    /// Graph memory is allocated when its node is made, so these two only mark its lifetime.
    Allocate,
    Free(u64),
}

/// Runs `work`, unless the stream is being captured.
pub fn issue(stream: StreamName, work: Work) -> Result {
    let captured = runtime()?.capture(stream, &work)?;
    if captured { Ok(()) } else { run(&work) }
}

/// For the calls that take no stream and return when the work is done.
pub fn run_now(work: Work) -> Result {
    idle_runtime()?.synchronize_stream(StreamName::DEFAULT)?;
    execute(&work)
}

pub fn launch_graph(instance: Handle, stream: StreamName) -> Result {
    runtime()?.synchronize_stream(stream)?;
    let sequence = runtime()?.sequence(instance)?;
    // A kernel that fails ends the graph, but not the call that launched it.
    sequence.iter().take_while(|_| runtime().is_ok()).try_for_each(run)
}

/// The runtime once all work is done, for the calls that wait.
pub fn idle_runtime() -> Result<MutexGuard<'static, Runtime>> {
    static RELEASING: Mutex<()> = Mutex::new(());
    let _one_thread_at_a_time = RELEASING.lock();
    loop {
        let state = runtime()?;
        // It stays in the queue while it runs, so that no other thread's work overtakes it.
        let Some(work) = state.held.front().cloned() else { return Ok(state) };
        drop(state);
        let outcome = execute(&work);
        runtime()?.held.pop_front();
        outcome?;
    }
}

/// A gate would wait for ever if it ran now, so it and all later work are held until the host waits in turn.
fn run(work: &Work) -> Result {
    let mut state = runtime()?;
    let is_gate = matches!(work, Work::Kernel(call) if state.device.is_gate(&call.kernel, &call.launch));
    if is_gate || !state.held.is_empty() {
        state.check(work)?;
        // The program may reuse pageable memory as soon as the call returns.
        if !matches!(work, Work::Transfer(transfer) if state.check_transfer(transfer)? != Some((true, true))) {
            state.held.push_back(work.clone());
            return Ok(());
        }
        drop(state);
        state = idle_runtime()?;
    }
    drop(state);
    execute(work)
}

fn execute(work: &Work) -> Result {
    match work {
        Work::Kernel(call) => runtime()?.call(call),
        Work::Transfer(transfer) => runtime()?.transfer(transfer),
        Work::Fill(fill) => runtime()?.fill(fill),
        // Without the lock, since the function may wait for a thread that is calling the runtime.
        Work::Host(call) => call.function.map(|function| function(call.data)).ok_or(Status::INVALID_VALUE),
        // An event may be destroyed before its turn comes.
        Work::Record(event) => runtime()?.stamp(*event).or(Ok(())),
        Work::Graph(_) => unreachable!("instantiation inlines child graphs"),
        Work::Empty | Work::Wait(_) | Work::Allocate | Work::Free(_) => Ok(()),
    }
}

impl Runtime {
    /// Finds now the errors that `work` would meet when it is run later, in a graph.
    pub(super) fn check(&mut self, work: &Work) -> Result {
        match work {
            Work::Transfer(transfer) => self.check_transfer(transfer).map(drop),
            Work::Fill(fill) => self.check_fill(fill),
            Work::Host(call) => require(call.function.is_some(), Status::INVALID_VALUE),
            Work::Graph(graph) => self.nodes(*graph).map(drop),
            Work::Wait(event) | Work::Record(event) => self.event(*event).map(drop),
            Work::Free(address) => {
                require(self.memory_kind(*address) == Some(MemoryKind::Graph), Status::INVALID_VALUE)
            }
            Work::Kernel(_) | Work::Empty | Work::Allocate => Ok(()),
        }
    }
}
