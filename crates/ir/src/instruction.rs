//! One instruction, and the registers it reads and writes.

use smallvec::SmallVec;

use crate::source::Origin;
use crate::{
    Address, Atomic, Barrier, BulkCopy, Collective, Compute, Copies, Fence, Fragment, Handshake, LoadStore, Order, Reg,
    Scope, Space, Strength, Value, WarpgroupProduct,
};

/// An index into a kernel's code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pc(pub u32);

impl Pc {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub fn next(self) -> Pc {
        Pc(self.0 + 1)
    }
}

/// The `@p` or `@!p` that says which lanes run an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    pub predicate: Reg,
    pub negated: bool,
}

/// An operation, with its guard and its place in the text.
#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub op: Op,
    /// Never on an instruction that waits or calls, and only in machine code on one that leaves: lowering branches
    /// around the others.
    pub guard: Option<Guard>,
    pub(crate) origin: Origin,
}

/// The kinds of entry that machine code puts on the reconvergence stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackEntryKind {
    Sync,
    Break,
    Continue,
    Return,
}

/// What an instruction does.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Compute(Compute),
    Load(LoadStore),
    Store(LoadStore),
    Atomic(Atomic),
    Fence(Fence),
    Copies(Copies),
    Bulk(Box<BulkCopy>),
    /// The whole warp has met just before.
    Product(Box<WarpgroupProduct>),
    Handshake(Handshake),
    Collective(Collective),
    ActiveMask(Reg),
    Barrier(Barrier),
    Branch(Pc),
    BranchIndexed {
        index: Reg,
        targets: Vec<Pc>,
    },
    /// Calls the function with this index. Arguments and results travel on the stack.
    Call(usize),
    CallIndirect(Value),
    Return,
    /// The active lanes are to go on together at `target`, once each has popped this or left it behind.
    Push {
        entry: StackEntryKind,
        target: Pc,
    },
    /// Waits for the other lanes of the innermost such token. With no `Return` token, the thread exits.
    Pop {
        entry: StackEntryKind,
        /// Where that leads if the code is nested as it is laid out. Only a run can tell.
        likely: Option<Pc>,
    },
    Exit,
    Trap,
    /// Reads the 64-bit clock.
    Clock(Value),
    Print {
        format: Value,
        arguments: Value,
        result: Reg,
    },
    AssertionFailed {
        condition: Value,
        file: Value,
        line: Reg,
        function: Value,
    },
    Malloc {
        size: Value,
        result: Value,
    },
    Free(Value),
    /// What we do not model, by name. It is an error only if it runs.
    Unsupported(String),
}

/// The registers that an instruction reads, or those that it writes.
pub type Regs = SmallVec<[Reg; 8]>;

fn regs_of(values: impl IntoIterator<Item = Value>) -> Regs {
    values.into_iter().flat_map(Value::regs).collect()
}

impl Op {
    pub fn address(&self) -> Option<&Address> {
        match self {
            Op::Load(transfer) | Op::Store(transfer) => Some(&transfer.address),
            Op::Atomic(atomic) => Some(&atomic.address),
            _ => None,
        }
    }

    pub fn order(&self) -> Option<Order> {
        match self {
            Op::Load(transfer) | Op::Store(transfer) => Some(transfer.order),
            Op::Atomic(atomic) => Some(atomic.order),
            Op::Bulk(copy) if copy.reduction.is_some() => {
                Some(Order { strength: Strength::Atomic(Scope::Device), ..Order::PLAIN })
            }
            _ => None,
        }
    }

    /// Whether it may touch memory that other threads can reach.
    pub fn is_visible_to_others(&self) -> bool {
        matches!(self, Op::Bulk(_))
            || self.address().is_some_and(|address| !matches!(address.space, Space::Local | Space::Param))
    }

    /// Whether its result depends on which lanes happen to run it together.
    pub fn sees_convergence(&self) -> bool {
        matches!(self, Op::ActiveMask(_) | Op::Collective(Collective { members: None, .. }))
    }

    /// Whether its effect can depend on when it runs. Schedule tokens count these, so the set must not change.
    pub fn depends_on_order(&self) -> bool {
        self.is_visible_to_others() || self.sees_convergence()
    }

    /// How many such instructions it counts as in a token. A bulk copy counts as a load and a store.
    pub fn points(&self) -> u32 {
        if matches!(self, Op::Bulk(_)) { 2 } else { self.depends_on_order().into() }
    }

    /// Whether it begins work that goes on by itself until an `mbarrier`, a bulk group or a `wgmma` group is waited for.
    pub fn is_bulk_work(&self) -> bool {
        matches!(self, Op::Bulk(_) | Op::Product(_)) || self.order().is_some_and(|order| order.delivers)
    }

    /// Whether it is a barrier for a number of threads, which are whichever come first.
    pub fn is_counted_barrier(&self) -> bool {
        matches!(self, Op::Barrier(Barrier { count: Some(_), .. }))
    }

    /// The registers it reads, its guard aside.
    pub fn inputs(&self) -> Regs {
        match self {
            Op::Compute(compute) => regs_of(compute.inputs.iter().copied()),
            Op::Load(load) => load.address.base.regs().collect(),
            Op::Store(store) => store.address.base.regs().chain(store.registers.iter().copied()).collect(),
            Op::Atomic(atomic) => {
                let upper = atomic.upper.iter().flat_map(|upper| [upper.operand].into_iter().chain(upper.expected));
                regs_of([atomic.address.base, atomic.operand].into_iter().chain(atomic.expected).chain(upper))
            }
            Op::Bulk(copy) => copy.inputs().collect(),
            Op::Product(product) => product.inputs().collect(),
            Op::Handshake(_) => Regs::new(),
            Op::Collective(collective) => {
                let route = collective.route.into_iter().flat_map(<[Reg; 2]>::from);
                let matrices = collective.matrix.iter().flat_map(|matrix| &matrix.inputs).flat_map(Fragment::regs);
                let metadata = collective.matrix.iter().filter_map(|matrix| Some(matrix.sparsity?.metadata));
                regs_of(collective.value)
                    .into_iter()
                    .chain(collective.members)
                    .chain(route)
                    .chain(matrices)
                    .chain(metadata)
                    .collect()
            }
            Op::Barrier(barrier) => {
                let predicate = barrier.reduction.map(|reduction| reduction.predicate);
                [barrier.id].into_iter().chain(barrier.count).chain(predicate).collect()
            }
            Op::BranchIndexed { index, .. } => [*index][..].into(),
            Op::CallIndirect(value) | Op::Free(value) | Op::Malloc { size: value, .. } => regs_of([*value]),
            Op::Print { format, arguments, .. } => regs_of([*format, *arguments]),
            Op::AssertionFailed { condition, file, line, function } => {
                regs_of([*condition, *file, Value::word(*line), *function])
            }
            Op::Copies(Copies::Track(barrier)) => barrier.base.regs().collect(),
            Op::Fence(_) | Op::Copies(_) | Op::ActiveMask(_) | Op::Branch(_) | Op::Call(_) | Op::Clock(_) => {
                Regs::new()
            }
            Op::Return | Op::Exit | Op::Trap | Op::Unsupported(_) => Regs::new(),
            Op::Push { .. } | Op::Pop { .. } => Regs::new(),
        }
    }

    /// The registers it writes.
    pub fn outputs(&self) -> Regs {
        match self {
            Op::Compute(compute) => regs_of(compute.outputs.iter().copied()),
            Op::Load(load) => load.registers[..].into(),
            Op::Atomic(atomic) => regs_of(atomic.result.into_iter().chain(atomic.upper.as_ref().map(|it| it.result))),
            Op::Bulk(copy) => copy.has_tensor().then_some(copy.bytes).into_iter().collect(),
            Op::Product(product) => product.accumulators[..].into(),
            Op::Handshake(handshake) => handshake.outcome().into_iter().collect(),
            Op::Collective(collective) => {
                let matrix = collective.matrix.iter().flat_map(|matrix| matrix.result.regs());
                collective.result.into_iter().chain(collective.predicate).chain(matrix).collect()
            }
            Op::Barrier(barrier) => barrier.reduction.iter().map(|reduction| reduction.result).collect(),
            Op::ActiveMask(result) | Op::Print { result, .. } => [*result][..].into(),
            Op::Clock(result) | Op::Malloc { result, .. } => regs_of([*result]),
            Op::Store(_)
            | Op::Fence(_)
            | Op::Copies(_)
            | Op::Free(_)
            | Op::Branch(_)
            | Op::BranchIndexed { .. }
            | Op::Call(_)
            | Op::CallIndirect(_)
            | Op::Return
            | Op::Push { .. }
            | Op::Pop { .. }
            | Op::Exit
            | Op::Trap
            | Op::AssertionFailed { .. }
            | Op::Unsupported(_) => Regs::new(),
        }
    }

    /// Whether the function, or the thread, ends here.
    pub fn leaves(&self) -> bool {
        matches!(self, Op::Return | Op::Exit | Op::Trap | Op::AssertionFailed { .. })
    }
}

impl Instruction {
    /// The registers it reads, its guard included.
    pub fn reads(&self) -> impl Iterator<Item = Reg> {
        self.op.inputs().into_iter().chain(self.guard.map(|guard| guard.predicate))
    }

    /// Where a lane can go from here within the function, given that this instruction is at `pc`.
    pub fn successors(&self, pc: Pc) -> SmallVec<[Pc; 2]> {
        match &self.op {
            Op::Branch(target) if self.guard.is_some() => [*target, pc.next()].into(),
            Op::Branch(target) => [*target][..].into(),
            Op::BranchIndexed { targets, .. } => targets[..].into(),
            Op::Pop { likely, .. } => likely.iter().copied().chain(self.guard.map(|_| pc.next())).collect(),
            op if op.leaves() && self.guard.is_none() => SmallVec::new(),
            _ => [pc.next()][..].into(),
        }
    }
}
