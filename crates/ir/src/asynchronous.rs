//! Work that a thread hands to the copy engine or to the tensor cores, and the instructions that order it.

use smallvec::SmallVec;

use crate::{Address, AtomicOperation, Reg, Space, Sparsity, Type, Value};

/// What a bulk copy's addresses and size are multiples of.
pub const BULK_GRANULE: u32 = 16;
/// How many warps run a `wgmma` together.
pub const WARPGROUP_WARPS: u32 = 4;

/// `cp.async.bulk`, with its tensor and reducing forms. One that goes to shared memory is followed by the update of
/// the `mbarrier` that it reports to; one that goes to global memory joins its thread's bulk group.
#[derive(Clone, Debug, PartialEq)]
pub struct BulkCopy {
    pub to: BulkEnd,
    pub from: BulkEnd,
    /// It combines what it brings with what is there. A tensor has its type in its map.
    pub reduction: Option<(AtomicOperation, Option<Type>)>,
    /// Its size. A tensor copy writes this register, and any other reads it.
    pub bytes: Reg,
}

/// Where a bulk copy reads or writes.
#[derive(Clone, Debug, PartialEq)]
pub enum BulkEnd {
    Linear(Address),
    /// The box that starts at `coordinates`, innermost first, in the tensor that the map at this address describes.
    Tensor {
        map: Address,
        coordinates: SmallVec<[Reg; 5]>,
    },
}

impl BulkCopy {
    pub fn has_tensor(&self) -> bool {
        [&self.to, &self.from].into_iter().any(|end| matches!(end, BulkEnd::Tensor { .. }))
    }

    pub fn writes_global(&self) -> bool {
        !matches!(self.to, BulkEnd::Linear(Address { space: Space::Shared, .. }))
    }

    pub fn is_between_blocks(&self) -> bool {
        !self.writes_global() && matches!(self.from, BulkEnd::Linear(Address { space: Space::Shared, .. }))
    }

    pub(crate) fn inputs(&self) -> impl Iterator<Item = Reg> {
        let ends = [&self.to, &self.from].into_iter().flat_map(|end| match end {
            BulkEnd::Linear(address) => address.base.regs().chain([].iter().copied()),
            BulkEnd::Tensor { map, coordinates } => map.base.regs().chain(coordinates.iter().copied()),
        });
        ends.chain((!self.has_tensor()).then_some(self.bytes))
    }
}

/// One warp's part of a `wgmma.mma_async`: 16 of the 64 rows. A row of A has 32 bytes, whatever its type.
#[derive(Clone, Debug, PartialEq)]
pub struct WarpgroupProduct {
    pub columns: u32,
    /// The types of A and B. Single bits are `Pred`.
    pub factors: [Type; 2],
    pub result: Type,
    pub a: LeftFactor,
    /// The descriptor of B.
    pub b: Value,
    /// For A and B, whether neighbours in shared memory are in different dot products.
    pub transposed: [bool; 2],
    pub negated: bool,
    pub saturate: bool,
    pub sparsity: Option<Sparsity>,
    /// A predicate. If it is false, the accumulators start from zero.
    pub accumulates: Reg,
    pub accumulators: Vec<Reg>,
}

/// Where A is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LeftFactor {
    Registers([Reg; 4]),
    Descriptor(Value),
}

impl WarpgroupProduct {
    /// The registers of A, which it may read until it is waited for.
    pub fn factor_registers(&self) -> &[Reg] {
        match &self.a {
            LeftFactor::Registers(registers) => registers,
            LeftFactor::Descriptor(_) => &[],
        }
    }

    /// The registers that say where its factors are, and what to do with them.
    pub fn controls(&self) -> impl Iterator<Item = Reg> {
        let a = if let LeftFactor::Descriptor(a) = self.a { Some(a) } else { None };
        a.into_iter().chain([self.b]).flat_map(Value::regs).chain([self.accumulates])
    }

    pub(crate) fn inputs(&self) -> impl Iterator<Item = Reg> {
        let metadata = self.sparsity.map(|sparsity| sparsity.metadata);
        self.controls().chain(metadata).chain(self.factor_registers().iter().chain(&self.accumulators).copied())
    }
}

/// An instruction that only orders: a thread with its asynchronous work, its cluster or another launch.
///
/// A wait that depends on other warps is a test, which sets the predicate `done` and is repeated until it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handshake {
    ClusterArrive {
        release: bool,
    },
    ClusterWait {
        done: Reg,
    },
    /// Makes a group of the thread's bulk copies to global memory that are in none.
    CommitBulk,
    /// Waits until only `left` of its latest groups are not done, or have not done reading.
    WaitBulk {
        left: u32,
        only_reads: bool,
    },
    FenceProducts,
    /// Comes before each product. A GPU begins none of a group until all four warps are there, but promises no order.
    MeetWarpgroup {
        done: Reg,
    },
    CommitProducts,
    WaitProducts {
        left: u32,
        done: Reg,
    },
    ProxyFence(Proxy),
    /// `setmaxnreg`: waits until the warp can have so many registers more than it started with. Others must have given them up.
    ResizeRegisters {
        surplus: i32,
        done: Reg,
    },
    /// `griddepcontrol.wait`.
    AwaitPredecessor,
    /// `griddepcontrol.launch_dependents`.
    ReleaseDependents,
}

impl Handshake {
    /// The predicate that says whether the wait is over.
    pub fn outcome(self) -> Option<Reg> {
        match self {
            Handshake::ClusterWait { done }
            | Handshake::MeetWarpgroup { done }
            | Handshake::ResizeRegisters { done, .. }
            | Handshake::WaitProducts { done, .. } => Some(done),
            _ => None,
        }
    }
}

/// A way to memory that does not see ordinary writes without a fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proxy {
    /// That of bulk copies and `wgmma` to shared memory.
    Shared,
    /// That of bulk copies to global memory.
    Global,
    /// That by which tensor maps are read. It takes two fences, one on the writer's side and one on the reader's.
    TensorMapRelease,
    TensorMapAcquire,
}
