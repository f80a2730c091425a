//! What a finding is about, as data. Its words are derived from this, and programs decide by this, never by the words.

use serde::{Deserialize, Serialize};

/// What there is to know of a finding beyond its kind and its sites. Stored reports do not keep it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Detail {
    #[default]
    None,
    Race(Race),
    /// A shuffle or a vote that has no mask.
    Maskless,
    /// A result that depends on what `__activemask()` returns.
    ActiveMask,
    Deadlock(Awaited),
    /// A stream race that one run cannot decide.
    Doubtful(Doubt),
}

/// Why a stream race may be none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Doubt {
    /// One side is a launch that did not list its bytes. A run in which every launch does decides it.
    UnlistedBytes,
    /// The later side was queued behind something that may have waited for the host. It ran last, so a program that
    /// relies on the other order has failed.
    HostMayHaveOrdered,
    /// Work writes bytes whose loads by the host cannot be seen. It is a race only if the program fails when that work is late.
    UnseenLoads,
}

/// Two accesses that nothing orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Race {
    pub scope: RaceScope,
    /// Those of the finding's first two sites.
    pub accesses: [AccessKind; 2],
    pub missing: MissingOrder,
}

/// The smallest group that holds both threads of a race.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum RaceScope {
    Warp,
    Block,
    Grid,
}

/// What an access does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AccessKind {
    Read,
    Write,
    Atomic,
}

/// What a race lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum MissingOrder {
    /// A barrier of the race's scope. For a grid that is the end of the launch.
    Barrier,
    /// No order can help: lanes write one address in one instruction.
    SingleWriter,
    /// No order can help: threads each load, change and store one address, and lose each other's updates.
    Atomic,
    /// No order can help: the read goes through the read-only cache.
    CoherentRead,
    /// A fence between the first access and the flag or counter that follows it.
    ReleaseFence,
    /// A fence between the read of the flag or counter and the second access.
    AcquireFence,
    /// Device scope on the fences or the flag, which have only the block's.
    FenceScope,
    /// Device scope on the two atomics themselves.
    AtomicScope,
    /// The wait for an asynchronous copy or product.
    CopyWait,
    /// A barrier or an `mbarrier` between an access and the asynchronous work that another thread begins.
    Handover,
    /// A fence between an ordinary write and the asynchronous work that uses it.
    ProxyFence,
    /// The barrier of a cluster.
    ClusterBarrier,
    /// Cluster scope on the release and the acquire by which two blocks of a cluster meet.
    ClusterScope,
}

/// What the threads of a deadlock wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Awaited {
    /// The rest of their warp, to which a loop never yields.
    Turn,
    /// A change to memory.
    Memory,
    /// Other lanes of their mask.
    Lanes,
    Barrier,
}

impl AccessKind {
    pub fn writes(self) -> bool {
        self != AccessKind::Read
    }
}
