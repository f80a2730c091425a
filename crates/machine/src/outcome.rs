//! How a launch ends. A fault of the program is a value; what we do not support is an error.

use crate::{AllocationId, Group, Mask, Resumable, Switch, WarpId};

/// How a launch ended, and what it did on the way.
pub struct Outcome {
    /// What stopped the launch, if it did not run to its end.
    pub end: Result<Option<Fault>, Unsupported>,
    pub warp_instructions: u64,

    /// What the kernel printed.
    pub output: Vec<u8>,
    /// For each instruction, whether any lane came to it.
    pub reached: Vec<bool>,
    /// The allocations that were read or written.
    pub touched: Vec<AllocationId>,
    /// Every choice that was not the default, in the order that the held lanes were released.
    pub switches: Vec<Switch>,
    /// What the clock read at the end.
    pub end_time: u64,
    /// If the plan let it wait, and it does.
    pub resumable: Option<Resumable>,
}

/// Something that the program did wrong, and that stops its launch.
#[derive(Debug)]
pub enum Fault {
    BadAccess(BadAccess),
    Deadlock(Deadlock),
    /// Before Volta: the lanes of a mask are not at one instruction together.
    DivergentMask {
        warp: WarpId,
        group: Group,
        mask: Mask,
        missing: Mask,
    },
    /// Recursion has outgrown the stack.
    StackOverflow {
        warp: WarpId,
        group: Group,
        depth: u32,
        limit: u64,
    },
    Assertion {
        warp: WarpId,
        group: Group,
        condition: String,
        file: String,
        line: u32,
        function: String,
    },
    /// `trap`, or something else that makes hardware abort the kernel.
    Trap {
        warp: WarpId,
        group: Group,
        reason: String,
    },
}

/// An access that is out of bounds or misaligned.
#[derive(Clone, Debug)]
pub struct BadAccess {
    pub warp: WarpId,
    /// The lanes whose address is bad.
    pub group: Group,
    /// The first of those lanes' generic address.
    pub address: u64,
    pub size: u32,
    pub writes: bool,
    /// The address is within bounds, and not a multiple of the size. For a bulk copy the size is then the alignment that
    /// it needs, unless the size itself is no multiple of 16.
    pub misaligned: bool,
    /// The closest thing that the instruction could have meant.
    pub nearest: Option<Nearest>,
    /// The address is within bounds, of memory that kernels may only read.
    pub read_only: bool,
    /// The address is in the shared memory of the block with this rank, which the cluster does not have.
    pub absent_rank: Option<u32>,
}

/// The memory object that lies closest to a bad address.
#[derive(Clone, Copy, Debug)]
pub struct Nearest {
    pub object: crate::MemoryObject,
    pub base: u64,
    pub size: u32,
    pub freed: bool,
}

/// A state from which no thread can move on.
#[derive(Debug)]
pub struct Deadlock {
    pub waiters: Vec<Waiter>,
    /// Blocks that cannot start until one of the running ones ends.
    pub unstarted_blocks: u64,
    /// The allocations that loops poll.
    pub polled: Vec<AllocationId>,
    pub phases: Vec<StalledPhase>,
}

/// An `mbarrier` whose phase lanes wait for.
#[derive(Clone, Copy, Debug)]
pub struct StalledPhase {
    pub waiter: Waiter,
    pub variable: u32,
    pub offset: u32,
    /// How many phases have completed there since the block started.
    pub completed: u32,
    pub outstanding: ir::mbarrier::Outstanding,
}

/// Lanes that cannot move on.
#[derive(Clone, Copy, Debug)]
pub struct Waiter {
    pub warp: WarpId,
    pub group: Group,
    pub wait: Wait,
}

/// What such lanes wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// At a collective with this mask, which lacks these lanes.
    Lanes {
        mask: Mask,
        missing: Mask,
    },
    Barrier {
        id: usize,
        count: Option<u32>,
    },
    /// For the rest of the warp, which does not yield.
    Turn,
    /// In a loop that changes nothing. The position is the last thing it polled, if it polls.
    Spin {
        polls: bool,
    },
}

/// Something that the machine does not model, or a limit of its own. It says nothing against the program.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Unsupported {
    pub message: String,
    pub position: Option<crate::Position>,
}

/// Either reason for a launch to stop early; boxed, so that results on the hot path stay small.
#[derive(Debug)]
pub(crate) enum Stop {
    Fault(Box<Fault>),
    Unsupported(Box<Unsupported>),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Stop {
        Stop::Fault(fault.into())
    }
}

impl From<Unsupported> for Stop {
    fn from(unsupported: Unsupported) -> Stop {
        Stop::Unsupported(unsupported.into())
    }
}

impl Unsupported {
    pub fn past_steps(limit: u64) -> Unsupported {
        Unsupported { message: format!("the launch is past the limit of {limit} warp instructions"), position: None }
    }
}
