//! Instructions that touch memory, and the layout of the address space.

use smallvec::SmallVec;

use crate::{Pc, Reg, Type, Value};

/// A state space: the kind of memory that an address is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// Any of the others, told apart by [`Space::window`].
    Generic,
    /// Constant memory too.
    Global,
    Shared,
    Local,
    /// The kernel's arguments.
    Param,
}

impl Space {
    /// The high word of the generic addresses of a space whose own addresses have 32 bits.
    #[inline]
    pub const fn window(self) -> Option<u32> {
        match self {
            Space::Generic | Space::Global => None,
            Space::Shared => Some(0x0f00),
            Space::Local => Some(0x0f10),
            Space::Param => Some(0x0f20),
        }
    }
}

/// The high word of the global addresses that old machine code gives in 32 bits. The first allocations lie there.
pub const NARROW_GLOBAL_WINDOW: u32 = 0x1000;

/// The generic address `base + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub space: Space,
    /// A wide value, unless the space has a window: then only the low word counts.
    pub base: Value,
    pub offset: i32,
}

/// Which threads a strong access or a fence is promised to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Block,
    Cluster,
    /// `.gpu` and `.sys`, which one device cannot tell apart.
    Device,
}

impl Scope {
    pub const COUNT: usize = 3;
}

/// Whether an access is weak or strong, as the PTX memory model has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strength {
    Plain,
    Volatile,
    /// Relaxed, or stronger.
    Atomic(Scope),
}

/// What an access means for ordering: its modifiers, and what analysis has found it to be for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    pub strength: Strength,
    /// Its scope is `.sys`, and so takes in the host.
    pub is_system: bool,
    pub acquire: bool,
    pub release: bool,
    /// The access reads a flag: it is polled, or it is a fence's partner.
    pub reads_flag: bool,
    /// What it reads may become the value that a compare-and-swap expects.
    pub may_be_guess: bool,
    /// It is the source or the destination of a copy, which is not done until it is waited for. On an `mbarrier`, it
    /// sees a phase complete, and with it the copies that the phase tracks.
    pub asynchronous: bool,
    pub on_mbarrier: bool,
    /// It is `st.async` or `red.async`, or else the update by which these and bulk copies report to an `mbarrier`.
    pub delivers: bool,
    /// It reads through a cache that nothing keeps up to date during a launch.
    pub non_coherent: bool,
    /// It stores what a load has read, as it is.
    pub copies_load: bool,
    /// That load, if it is known to read global memory.
    pub copied_load: Option<Pc>,
    /// A bit for each register of a load that nothing reads.
    pub unread_parts: u8,
    /// It is the load or the store of such an update.
    pub update: Option<Update>,
    /// The warp as a whole moves a matrix, so such accesses of one warp keep their order.
    pub by_warp: bool,
}

/// A load, and a store to the same address of what is computed from it: `x[i] += 1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Update {
    pub store: Pc,
    /// Nothing else from the same array goes into it, so that one atomic could do it.
    pub is_tally: bool,
}

impl Order {
    pub const PLAIN: Order = Order {
        strength: Strength::Plain,
        is_system: false,
        acquire: false,
        release: false,
        reads_flag: false,
        may_be_guess: false,
        asynchronous: false,
        on_mbarrier: false,
        delivers: false,
        non_coherent: false,
        copies_load: false,
        copied_load: None,
        unread_parts: 0,
        update: None,
        by_warp: false,
    };

    #[inline]
    pub fn is_strong(self) -> bool {
        self.strength != Strength::Plain
    }
}

/// A load or a store: consecutive parts of memory, one register each.
#[derive(Clone, Debug, PartialEq)]
pub struct LoadStore {
    pub address: Address,
    /// An integer type of at most 32 bits; a load extends it to the word.
    pub part: Type,
    pub registers: SmallVec<[Reg; 4]>,
    pub order: Order,
}

impl LoadStore {
    /// What one lane moves, which is also the alignment it needs.
    #[inline]
    pub fn bytes(&self) -> u32 {
        self.part.bytes() * self.registers.len() as u32
    }
}

/// An `atom` or a `red`.
#[derive(Clone, Debug, PartialEq)]
pub struct Atomic {
    pub operation: AtomicOperation,
    pub ty: Type,
    pub address: Address,
    pub operand: Value,
    /// The value that a compare-and-swap expects.
    pub expected: Option<Value>,
    /// `None` for `red`, and where nothing reads the result.
    pub result: Option<Value>,
    /// For an exchange or a compare-and-swap of 128 bits, whose other fields are then about the lower 64.
    pub upper: Option<Box<UpperHalf>>,
    pub order: Order,
}

/// The upper 64 bits of an atomic's values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UpperHalf {
    pub operand: Value,
    pub expected: Option<Value>,
    pub result: Value,
}

impl Atomic {
    #[inline]
    pub fn bytes(&self) -> u32 {
        self.ty.bytes() << u32::from(self.upper.is_some())
    }
}

/// How an [`Atomic`] makes the new value from the old.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomicOperation {
    Add,
    Min,
    Max,
    Increment,
    Decrement,
    And,
    Or,
    Xor,
    Exchange,
    CompareAndSwap,
    /// See [`crate::mbarrier::arrive`].
    Arrive {
        leaves: bool,
    },
}

impl AtomicOperation {
    /// Whether a thread that sees it would change nothing may as well leave it out.
    pub fn can_be_skipped(self) -> bool {
        use AtomicOperation::*;
        matches!(self, CompareAndSwap | Min | Max | And | Or)
    }
}

/// A `fence` or a `membar`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fence {
    pub scope: Scope,
    /// Its scope is `.sys`, and so takes in the host.
    pub is_system: bool,
    pub acquire: bool,
    pub release: bool,
    pub covers: FenceCovers,
}

/// Which accesses a fence is about, from the fewest to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FenceCovers {
    MbarrierInit,
    /// The `sync_restrict` forms.
    SharedMemory,
    Everything,
}

/// What a thread does about the asynchronous copies that it has begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Copies {
    /// Makes a group of those that are in none.
    Commit,
    /// Waits until only so many of its latest groups are left.
    Wait(u32),
    /// Lets the `mbarrier` at this address track them.
    Track(Address),
}
