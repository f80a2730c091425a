//! The work that a stream or a graph can hold: issuing it, and carrying out the simple kinds.

use std::sync::Arc;

use super::{Call, Computation, Context, Fill, Handle, KernelCall, MemoryKind, Origin, StreamName, Transfer};
use crate::{Code, Result, require};

/// A function of the host's that runs in a stream's order.
#[derive(Clone)]
pub struct HostCall {
    /// It is told the error of a kernel that has failed.
    pub function: Arc<dyn Fn(Option<Code>) + Send + Sync>,
    /// The address of the program's function, and its argument.
    pub description: [usize; 2],
}

/// One thing that a stream does, or one node of a graph.
#[derive(Clone)]
pub enum Work {
    Kernel(KernelCall),
    Transfer(Transfer),
    Fill(Fill),
    Computation(Computation),
    Host(HostCall),
    /// A child graph, owned by the node that holds this.
    Graph(Handle),
    Empty,
    /// A graph's wait for an event from outside it.
    Wait(Handle),
    /// A graph's record of an event, for work outside it.
    Record(Handle),
    /// The memory at this address is there from now on.
    Allocate {
        address: u64,
        bytes: u64,
    },
    Free(u64),
}

impl Work {
    /// Whether it does nothing but order other work.
    pub(super) fn is_marker(&self) -> bool {
        matches!(self, Work::Graph(_) | Work::Empty | Work::Wait(_) | Work::Record(_))
    }
}

/// Work, and the call that asked for it.
#[derive(Clone)]
pub(crate) struct Operation {
    pub work: Work,
    pub origin: Origin,
}

/// How far a call waits for the work that it issues.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Blocking {
    No,
    /// Until the stream's earlier work is done.
    UntilItStarts,
    UntilItEnds,
}

impl Call<'_> {
    /// Adds `work` to the stream, or to the graph that is being captured from it.
    pub fn issue(&mut self, stream: StreamName, work: Work) -> Result {
        let is_empty = match &work {
            Work::Transfer(transfer) => self.check_transfer(transfer)?.is_none(),
            Work::Fill(fill) => fill.extent.is_empty(),
            _ => false,
        };
        if is_empty {
            return self.frontier(stream).map(drop);
        } else if self.capture(stream, &work)? {
            return Ok(());
        }
        let blocking = match &work {
            Work::Transfer(transfer) => self.blocking_of_async_transfer(transfer)?,
            _ => Blocking::No,
        };
        self.issue_and_wait(stream, work, blocking)
    }

    /// For the copies and fills that take no stream, and that CUDA calls synchronous. Not all of them wait.
    pub fn issue_synchronously(&mut self, work: Work) -> Result {
        self.require_uncaptured(StreamName::Default)?;
        let blocking = match &work {
            Work::Transfer(transfer) => self.blocking_of_transfer(transfer)?,
            Work::Fill(fill) => self.blocking_of_fill(fill),
            _ => Blocking::UntilItEnds,
        };
        self.issue_and_wait(StreamName::Default, work, blocking)
    }

    /// Unlike a host function, a stream callback cannot be captured.
    pub fn add_callback(&mut self, stream: StreamName, callback: HostCall) -> Result {
        self.require_uncaptured(stream)?;
        self.issue(stream, Work::Host(callback))
    }

    fn issue_and_wait(&mut self, stream: StreamName, mut work: Work, blocking: Blocking) -> Result {
        self.check(&work)?;
        self.require_live_memory(&work)?;
        let stream = self.resolve(stream);
        if blocking == Blocking::UntilItStarts {
            let earlier = self.dependencies(stream);
            self.wait(&earlier);
        }
        if let Work::Transfer(transfer) = &mut work
            && blocking != Blocking::UntilItEnds
        {
            transfer.returns_early = blocking == Blocking::UntilItStarts;
            if !self.queue.is_empty() || self.order.token.is_some() {
                self.stage(transfer)?;
            }
        }
        let end = self.enqueue(stream, work, None);
        if blocking == Blocking::UntilItEnds {
            self.wait(&[end]);
        }
        if blocking == Blocking::No { Ok(()) } else { self.check_health() }
    }
}

impl Context {
    /// Finds now the errors that `work` would meet when it is run.
    pub(super) fn check(&mut self, work: &Work) -> Result {
        match work {
            Work::Transfer(transfer) => self.check_transfer(transfer).map(drop),
            Work::Fill(fill) => self.check_fill(fill),
            Work::Graph(graph) => self.nodes(*graph).map(drop),
            Work::Wait(event) | Work::Record(event) => self.event(*event).map(drop),
            Work::Free(address) => require(self.memory_kind(*address) == Some(MemoryKind::Graph), Code::InvalidValue),
            Work::Kernel(_) | Work::Computation(_) | Work::Host(_) | Work::Empty | Work::Allocate { .. } => Ok(()),
        }
    }

    /// A graph's memory is there only from its allocation to its free.
    fn require_live_memory(&self, work: &Work) -> Result {
        match work {
            Work::Transfer(Transfer { to, from, .. }) => {
                self.require_live(to.address).and(self.require_live(from.address))
            }
            Work::Fill(fill) => self.require_live(fill.to.address),
            _ => Ok(()),
        }
    }

    pub(super) fn operation(&self, work: Work) -> Operation {
        Operation { work, origin: self.origin() }
    }

    /// For the work that never waits.
    pub(super) fn perform(&mut self, work: &Work) -> Result {
        match work {
            Work::Transfer(transfer) => self.transfer(transfer),
            Work::Fill(fill) => self.fill(fill),
            Work::Allocate { address, .. } if self.device.allocation(*address).is_some() => Ok(()),
            Work::Allocate { address, bytes } => self.device.allocate_again(*address, *bytes),
            Work::Free(address) => {
                if self.device.is_host_visible(*address) {
                    self.lift_guards();
                }
                self.device.free(*address)
            }
            Work::Kernel(_) | Work::Computation(_) | Work::Host(_) => unreachable!("it has its own way to run"),
            Work::Graph(_) | Work::Empty | Work::Wait(_) | Work::Record(_) => Ok(()),
        }
    }
}
