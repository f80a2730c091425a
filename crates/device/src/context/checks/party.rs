//! Who made an access, and the words for that.

use engine::LaunchName;
use machine::KernelId;
use report::short;

use crate::context::task::Task;
use crate::context::{Origin, Track, Work};
use crate::order::Actor;
use crate::{Kernel, demangle};

/// A piece of work, or one place in the host's code.
#[derive(Clone)]
pub(crate) struct Party {
    pub subject: Subject,
    pub origin: Origin,
    /// The call that queued a host function, if `origin` is a place inside it.
    pub issue: Option<Origin>,
    pub track: Track,
    /// Its place in the order of issue.
    pub number: u64,
    pub name: Option<LaunchName>,
}

/// What sort of thing a party is.
#[derive(Clone)]
pub(crate) enum Subject {
    Kernel(Kernel),
    Copy,
    /// A `cudaMemcpy` from pageable memory, which may return before it lands.
    StagedCopy,
    Fill,
    Computation,
    Allocation,
    Free,
    HostFunction,
    Host,
    /// The host, seen only by what it has changed before a call.
    HostBeforeCall,
    /// The record of an event, or a wait.
    Marker,
}

impl Party {
    pub fn of(task: &Task) -> Party {
        let subject = match &task.operation.work {
            Work::Kernel(call) => Subject::Kernel(call.kernel.clone()),
            Work::Transfer(transfer) if transfer.returns_early => Subject::StagedCopy,
            Work::Transfer(_) => Subject::Copy,
            Work::Fill(_) => Subject::Fill,
            Work::Computation(_) => Subject::Computation,
            Work::Allocate { .. } => Subject::Allocation,
            Work::Free(_) => Subject::Free,
            Work::Host(_) => Subject::HostFunction,
            Work::Graph(_) | Work::Empty | Work::Wait(_) | Work::Record(_) => Subject::Marker,
        };
        let origin = task.operation.origin.clone();
        Party { subject, origin, issue: None, track: task.track.clone(), number: task.end.number(), name: task.name }
    }

    pub fn kernel_name(&self) -> Option<String> {
        let Subject::Kernel(kernel) = &self.subject else { return None };
        Some(demangle(&kernel.0.kernel.name))
    }

    /// Such as "`sum`", "a copy" or "the host".
    pub fn noun(&self) -> String {
        match &self.subject {
            Subject::Kernel(_) => format!("`{}`", short(&self.kernel_name().unwrap_or_default())),
            Subject::Copy | Subject::StagedCopy => "a copy".into(),
            Subject::Fill => "a fill".into(),
            Subject::HostFunction => "a host function".into(),
            Subject::Host | Subject::HostBeforeCall => "the host".into(),
            Subject::Computation | Subject::Allocation | Subject::Free | Subject::Marker => {
                format!("`{}`", self.origin.0.call())
            }
        }
    }

    /// The same, once it has been named: "the copy".
    pub fn definite_noun(&self) -> String {
        let noun = self.noun();
        noun.strip_prefix("a ").map_or(noun.clone(), |rest| format!("the {rest}"))
    }

    /// As in "reads" and "reading".
    pub fn verbs(&self, writes: bool) -> [&'static str; 2] {
        match self.subject {
            Subject::Allocation => ["allocates", "allocating"],
            Subject::Free => ["frees", "freeing"],
            _ if writes => ["writes", "writing"],
            _ => ["reads", "reading"],
        }
    }

    /// Such as ", in stream 2".
    pub fn whereabouts(&self) -> String {
        match self.track {
            Track::Host => String::new(),
            _ => format!(", in {}", self.track),
        }
    }
}

impl Actor for Party {
    type Key = (Origin, Option<KernelId>);

    fn key(&self) -> Self::Key {
        let kernel = if let Subject::Kernel(kernel) = &self.subject { Some(kernel.0.id) } else { None };
        (self.origin.clone(), kernel)
    }
}
