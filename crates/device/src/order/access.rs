//! What work does to memory, and which two accesses need an order.

use ir::{Kernel, Op, Pc, Scope};
use machine::Position;

use super::Bytes;

/// How far before a store a fence is looked for that makes the store a flag.
const FENCE_HORIZON: usize = 32;
/// More volatile bytes than this, with no fence and no poll, are data and no flag.
const MAX_BARE_FLAG_BYTES: u64 = 64;
/// A copy or a fill of more bytes than this is no flag.
const MAX_COPIED_FLAG_BYTES: u64 = 8;

/// What one instruction, or one side of a copy, did to one allocation.
#[derive(Clone, PartialEq)]
pub(crate) struct Access {
    /// The allocation's address.
    pub base: u64,
    pub bytes: Bytes,
    pub manner: Manner,
    /// For a kernel.
    pub position: Option<Position>,
}

/// All that matters of an access, besides its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Manner {
    pub writes: bool,
    pub strength: Strength,
    is_volatile: bool,
    /// It reads a flag.
    polls: bool,
    /// Its kernel has a fence that takes up what a flag hands over.
    acquires: bool,
    /// To whom its kernel has a fence that hands earlier writes over.
    releases: Option<Strength>,
}

/// For whom an access is atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Strength {
    Plain,
    /// For other kernels.
    Device,
    /// For the host too.
    System,
    /// A copy or a fill of one word. It is as atomic as a kernel takes it to be.
    Copied,
    /// A load or a store of the host's. That too, since its instruction is the same whether it is atomic or not.
    Host,
    /// A launch that listed no bytes, and may have done anything to the allocation.
    Unknown,
}

/// What is wrong with two accesses to one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Hazard {
    /// Nothing orders them.
    Race,
    /// A flag would order them, but its writer has no fence before it.
    NoReleaseFence,
    /// A flag would order them, but its reader has no fence after it.
    NoAcquireFence,
    /// Nothing orders them, and both are volatile.
    Volatile,
    /// One is not known to the byte.
    Unknown,
}

/// The widest fences in a kernel's code.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fences {
    acquires: bool,
    releases: Option<Strength>,
}

impl Fences {
    pub fn of(kernel: &Kernel) -> Fences {
        let mut fences = Fences::default();
        for instruction in &kernel.code {
            if let Op::Fence(fence) = &instruction.op
                && fence.scope >= Scope::Device
            {
                fences.acquires |= fence.acquire;
                fences.releases = fences.releases.max(fence.release.then_some(reach(fence.is_system)));
            }
        }
        fences
    }
}

fn reach(is_system: bool) -> Strength {
    if is_system { Strength::System } else { Strength::Device }
}

/// Whether a system fence is the last thing that the code before `pc` does to memory.
fn follows_system_fence(kernel: &Kernel, pc: Pc) -> bool {
    let before = kernel.code[..pc.index()].iter().rev().take(FENCE_HORIZON).map(|instruction| &instruction.op);
    let mut quiet = before.take_while(|op| !matches!(op, Op::Store(_) | Op::Atomic(_)) || !op.is_visible_to_others());
    quiet.any(|op| matches!(op, Op::Fence(fence) if fence.is_system))
}

impl Manner {
    pub fn new(writes: bool, strength: Strength) -> Manner {
        Manner { writes, strength, is_volatile: false, polls: false, acquires: false, releases: None }
    }

    pub fn of_host(writes: bool, polls: bool) -> Manner {
        Manner { polls, ..Manner::new(writes, Strength::Host) }
    }

    pub fn of_copy(writes: bool, bytes: u64) -> Manner {
        Manner::new(writes, if bytes <= MAX_COPIED_FLAG_BYTES { Strength::Copied } else { Strength::Plain })
    }

    pub fn of_instruction(kernel: &Kernel, fences: Fences, pc: Pc, writes: bool, bytes: &Bytes) -> Manner {
        let order = kernel[pc].op.order().unwrap_or(ir::Order::PLAIN);
        let has_system_fence = fences.releases == Some(Strength::System);
        let strength = match order.strength {
            ir::Strength::Plain if writes && has_system_fence && follows_system_fence(kernel, pc) => Strength::System,
            ir::Strength::Plain | ir::Strength::Atomic(Scope::Block) => return Manner::new(writes, Strength::Plain),
            ir::Strength::Volatile => reach(has_system_fence || bytes.count() <= MAX_BARE_FLAG_BYTES),
            ir::Strength::Atomic(_) => reach(has_system_fence || order.is_system),
        };
        Manner {
            writes,
            strength,
            is_volatile: order.strength == ir::Strength::Volatile,
            polls: order.reads_flag || order.acquire,
            acquires: order.acquire || fences.acquires,
            releases: fences.releases.max(order.release.then_some(reach(order.is_system))).filter(|_| writes),
        }
    }

    fn is_of_kernel(self) -> bool {
        matches!(self.strength, Strength::Device | Strength::System)
    }

    fn is_from_outside(self) -> bool {
        matches!(self.strength, Strength::Copied | Strength::Host)
    }

    fn is_atomic_with(self, other: Manner) -> bool {
        let is_meant_for = |own: Manner, outside: Manner| {
            let is_flag = own.strength == Strength::System || own.is_of_kernel() && own.polls;
            outside.is_from_outside() && (is_flag || outside.polls)
        };
        self.is_of_kernel() && other.is_of_kernel() || is_meant_for(self, other) || is_meant_for(other, self)
    }

    /// What is wrong if nothing orders the two.
    pub fn hazard(self, later: Manner) -> Option<Hazard> {
        if !self.writes && !later.writes {
            None
        } else if self.strength == Strength::Unknown || later.strength == Strength::Unknown {
            Some(Hazard::Unknown)
        } else if !self.is_atomic_with(later) {
            Some(Hazard::Race)
        } else {
            let is_data = |manner: Manner| manner.is_volatile && !manner.polls && manner.releases.is_none();
            (is_data(self) && is_data(later) && self.writes != later.writes).then_some(Hazard::Volatile)
        }
    }

    /// Whether this may read a flag at all. What looks like a store of the host's may be an exchange.
    pub fn may_read_flag(self) -> bool {
        self.polls || self.strength == Strength::Host || self.strength == Strength::Copied && !self.writes
    }

    /// Whether this reads a flag that `earlier` wrote, if they share a byte.
    pub fn reads_flag_of(self, earlier: Manner) -> bool {
        self.may_read_flag() && earlier.writes && earlier.is_atomic_with(self)
    }

    /// Whether this, as a flag, hands over all that came before it to some reader.
    pub fn may_release(self) -> bool {
        self.writes && (self.is_from_outside() || self.releases.is_some())
    }

    pub fn releases_to(self, reader: Strength) -> bool {
        self.may_release() && (reader != Strength::Host || self.releases != Some(Strength::Device))
    }

    /// Whether a kernel hands its writes over to the host with this.
    pub fn signals_host(self) -> bool {
        self.releases == Some(Strength::System)
    }

    /// Whether this takes up what a flag hands over. What comes from outside a kernel is in no cache that needs a fence.
    pub fn acquires_from(self, writer: Manner) -> bool {
        self.acquires || self.is_from_outside() || writer.is_from_outside()
    }

    pub fn polls(self) -> bool {
        self.polls
    }
}
