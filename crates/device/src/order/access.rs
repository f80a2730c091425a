//! What work does to memory, and which two accesses need an order.

use ir::{Kernel, Op, Pc, Scope};
use machine::Position;

use super::{Bytes, Code};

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

impl Access {
    /// A write to all of an allocation.
    pub fn to_all(base: u64, size: u64, strength: Strength) -> Access {
        Access { base, bytes: (0..size as u32).into(), manner: Manner::new(true, strength), position: None }
    }
}

/// All that matters of an access, besides its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Manner {
    pub writes: bool,
    pub strength: Strength,
    is_volatile: bool,
    /// It is a plain load that may only steer an atomic on the same address.
    is_optimistic: bool,
    /// It is the load or the store of an update in two steps, such as `*total += x`.
    updates: bool,
    /// See [`Kernel::constant_stores`].
    constant: Option<u64>,
    /// See [`dropped_bytes`].
    dropped_bytes: u32,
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
    /// Nothing orders an atomic and a read that only steers another.
    Optimistic,
    /// Nothing orders two stores of one constant.
    SameValue,
    /// One is not known to the byte.
    Unknown,
}

impl Strength {
    pub(super) fn reaching(is_system: bool) -> Strength {
        if is_system { Strength::System } else { Strength::Device }
    }
}

impl Access {
    /// The bytes that both touch, less those that a wide load drops.
    pub fn shared_with(&self, other: &Access) -> Bytes {
        let shared = self.bytes.intersection(&other.bytes);
        let dropped = self.manner.dropped_bytes | other.manner.dropped_bytes;
        if dropped == 0 {
            return shared;
        }
        let is_used = |offset: &u32| dropped >> ((self.base + u64::from(*offset)) % u64::from(u32::BITS)) & 1 == 0;
        shared.runs().iter().cloned().flatten().filter(is_used).map(|offset| offset..offset + 1).collect()
    }
}

/// A bit for each of 32 aligned bytes that a vector load reads only because it reads their neighbours.
fn dropped_bytes(op: &Op) -> u32 {
    let Op::Load(load) = op else { return 0 };
    let is_dropped = |byte: &u32| {
        let part = byte % load.bytes() / load.part.bytes();
        load.registers.len() > 1 && load.order.unread_parts.unbounded_shr(part) & 1 != 0
    };
    (0..u32::BITS).filter(is_dropped).fold(0, |all, byte| all | 1 << byte)
}

/// Whether a system fence is the last thing that the code before `pc` does to memory.
fn follows_system_fence(kernel: &Kernel, pc: Pc) -> bool {
    let before = kernel.code[..pc.index()].iter().rev().take(FENCE_HORIZON).map(|instruction| &instruction.op);
    let mut quiet = before.take_while(|op| !matches!(op, Op::Store(_) | Op::Atomic(_)) || !op.is_visible_to_others());
    quiet.any(|op| matches!(op, Op::Fence(fence) if fence.is_system))
}

impl Manner {
    pub fn new(writes: bool, strength: Strength) -> Manner {
        Manner {
            writes,
            strength,
            is_volatile: false,
            is_optimistic: false,
            updates: false,
            constant: None,
            dropped_bytes: 0,
            polls: false,
            acquires: false,
            releases: None,
        }
    }

    pub fn of_host(writes: bool, polls: bool) -> Manner {
        Manner { polls, ..Manner::new(writes, Strength::Host) }
    }

    pub fn of_copy(writes: bool, bytes: u64) -> Manner {
        Manner::new(writes, if bytes <= MAX_COPIED_FLAG_BYTES { Strength::Copied } else { Strength::Plain })
    }

    pub fn of_instruction(kernel: &Kernel, code: &Code, pc: Pc, writes: bool, bytes: &Bytes) -> Manner {
        let order = kernel[pc].op.order().unwrap_or(ir::Order::PLAIN);
        let has_system_fence = code.releases == Some(Strength::System);
        let constant = code.constant_stores.get(&pc).copied();
        let strength = match order.strength {
            ir::Strength::Plain if writes && has_system_fence && follows_system_fence(kernel, pc) => Strength::System,
            // The compare-and-swap checks it.
            ir::Strength::Plain if order.may_be_guess => return Manner::new(writes, Strength::Device),
            ir::Strength::Plain | ir::Strength::Atomic(Scope::Block | Scope::Cluster) => {
                return Manner {
                    is_optimistic: code.optimistic_loads.contains(&pc),
                    constant,
                    dropped_bytes: dropped_bytes(&kernel[pc].op),
                    ..Manner::new(writes, Strength::Plain)
                };
            }
            ir::Strength::Volatile => Strength::reaching(has_system_fence || bytes.count() <= MAX_BARE_FLAG_BYTES),
            ir::Strength::Atomic(_) => Strength::reaching(has_system_fence || order.is_system),
        };
        Manner {
            is_volatile: order.strength == ir::Strength::Volatile,
            updates: order.update.is_some(),
            constant,
            polls: order.reads_flag || order.acquire,
            acquires: order.acquire || code.acquires,
            releases: code
                .releases
                .max(order.release.then_some(Strength::reaching(order.is_system)))
                .filter(|_| writes),
            ..Manner::new(writes, strength)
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
            let steers = |read: Manner, write: Manner| read.is_optimistic && write.is_of_kernel() && !write.is_volatile;
            Some(match () {
                () if self.constant.is_some() && self.constant == later.constant => Hazard::SameValue,
                () if steers(self, later) || steers(later, self) => Hazard::Optimistic,
                () => Hazard::Race,
            })
        } else {
            let is_data = |manner: Manner| manner.is_volatile && !manner.polls && manner.releases.is_none();
            let loses = |update: Manner, write: Manner| {
                update.updates && is_data(update) && write.writes && write.is_of_kernel()
            };
            if loses(self, later) || loses(later, self) {
                return Some(Hazard::Race);
            }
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
