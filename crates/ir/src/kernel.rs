//! A kernel with everything it can call, ready to run.

use std::ops::{Index, Range};
use std::sync::Arc;

use crate::{ClusterUse, Handshake, Instruction, NamedRegister, Op, Pc, Pointer, Reg, Unit};

/// Every function has registers of its own in one file, so a call moves no register window;
/// a function that can be re-entered saves its own on the stack.
#[derive(Debug)]
pub struct Kernel {
    /// The mangled name.
    pub name: String,
    /// The architecture it was compiled for: 75 for `sm_75`.
    pub target: u32,
    pub code: Vec<Instruction>,
    /// The kernel's own body comes first.
    pub functions: Vec<Function>,
    pub register_count: u32,
    /// The registers that hold a value from the start, and are never written.
    pub initial_values: Vec<(Reg, InitialValue)>,
    pub register_names: Vec<NamedRegister>,
    /// Holds the end of the local memory that a thread may touch.
    pub stack_pointer: Reg,
    pub parameters: Vec<Parameter>,
    /// What the source calls the first of them, if the program has said. PTX only numbers them.
    pub parameter_names: Vec<String>,
    pub shared: Vec<SharedVariable>,
    /// The most threads in a block, from `.maxntid` or `.reqntid`.
    pub max_threads: Option<u32>,
    pub cluster: ClusterUse,
    /// For each instruction, where lanes that part there come together; `None` if only after the function.
    pub rejoin: Vec<Option<Pc>>,
    /// The same if a path that only exits the kernel keeps them apart.
    pub strict_rejoin: Vec<Option<Pc>>,
    /// The pointers from which all addresses of written global memory derive; `None` if that is unknown.
    pub written_through: Option<Vec<Pointer>>,
    /// For machine code, the address that each instruction came from.
    pub(crate) addresses: Vec<u32>,
    pub(crate) units: Arc<[Unit]>,
}

impl Index<Pc> for Kernel {
    type Output = Instruction;

    #[inline]
    fn index(&self, pc: Pc) -> &Instruction {
        &self.code[pc.index()]
    }
}

impl Kernel {
    /// Then it also fixes which side of a branch goes first.
    pub fn is_machine_code(&self) -> bool {
        !self.addresses.is_empty()
    }

    pub fn uses_heap(&self) -> bool {
        self.code.iter().any(|instruction| matches!(instruction.op, Op::Malloc { .. } | Op::Free(_)))
    }

    /// Whether it uses what `grid.sync()` needs, which only a cooperative launch has.
    pub fn syncs_grid(&self) -> bool {
        self.initial_values.iter().any(|(_, it)| matches!(it, InitialValue::Special(Special::GridWorkspace { .. })))
    }

    pub fn has_bulk_work(&self) -> bool {
        self.code.iter().any(|instruction| instruction.op.is_bulk_work())
    }

    /// Where it has this instruction.
    pub fn places_of(&self, handshake: Handshake) -> impl Iterator<Item = Pc> {
        let is_it = move |(_, instruction): &(Pc, &Instruction)| instruction.op == Op::Handshake(handshake);
        (0..).map(Pc).zip(&self.code).filter(is_it).map(|(pc, _)| pc)
    }

    pub fn parameter_bytes(&self) -> u32 {
        self.parameters.last().map_or(0, |last| last.offset + last.size)
    }

    pub fn static_shared_bytes(&self) -> u32 {
        self.shared
            .iter()
            .filter(|variable| !variable.reserved)
            .filter_map(|variable| variable.size)
            .fold(0, u32::saturating_add)
    }

    pub fn function_at(&self, pc: Pc) -> &Function {
        &self.functions[self.functions.partition_point(|function| function.code.end <= pc)]
    }
}

/// A function's part of a kernel's code, and its frame.
#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub code: Range<Pc>,
    /// What a pointer to it holds.
    pub address: u64,
    pub frame_bytes: u32,
    /// How much of the frame is its own local variables, which a GPU keeps on the stack too.
    pub local_bytes: u32,
}

/// Where a kernel's parameter lies in the arguments, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub offset: u32,
    pub size: u32,
}

/// Variables lie far apart, so that an index past one does not land in the next.
#[derive(Clone, Debug)]
pub struct SharedVariable {
    /// The mangled name.
    pub name: String,
    pub address: u32,
    /// `None` for the dynamic array, whose size comes with the launch.
    pub size: Option<u32>,
    /// The system's own area, which does not count against the kernel's.
    pub reserved: bool,
}

/// What a register holds when a thread starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InitialValue {
    Word(u32),
    /// The word at this offset in the arguments.
    Argument(u32),
    Special(Special),
}

/// The axes are 0, 1 and 2 for x, y and z.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    ThreadIndex(usize),
    BlockSize(usize),
    BlockIndex(usize),
    GridSize(usize),
    ClusterSize(usize),
    /// A predicate: the launch has asked for clusters, if only of one block.
    HasClusters,
    Lane,
    Warp,
    /// The lanes below the thread's own, its own, and those above, as far as each is asked for.
    LaneMask {
        below: bool,
        own: bool,
        above: bool,
    },
    DynamicSharedBytes,
    Multiprocessors,
    /// A number that no other launch has.
    GridId,
    /// One word of the address of the workspace that `grid.sync()` uses.
    GridWorkspace {
        high: bool,
    },
}
