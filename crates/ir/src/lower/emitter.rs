//! The kernel under construction: its code, its registers and its constants.

use rustc_hash::{FxHashMap, FxHashSet};

use super::scope::NameScope;
use super::shared::SharedVariables;
use super::variables::Packing;
use crate::program::Item;
use crate::register_file::RegisterFile;
use crate::source::Origin;
use crate::{Compute, Guard, InitialValue, Instruction, Op, Operation, Pc, Program, Reg, Type, Value};

/// Compilers' output lowers to far less than one instruction for each byte of text. A kernel may have so many more.
const SPARE_INSTRUCTIONS: usize = 1 << 18;

/// The state of turning a PTX kernel, and all that it calls, into instructions.
pub(crate) struct Emitter<'a> {
    pub(super) program: &'a Program,
    pub(super) code: Vec<Instruction>,
    pub(super) file: RegisterFile,
    pub(super) shared: SharedVariables,
    /// Whether it has made an address in another block's shared memory.
    pub(super) reaches_peers: bool,
    pub(super) stack_pointer: Value,
    /// The functions met so far; a call holds an index into this.
    pub(super) functions: Vec<Item>,
    pub(super) function_indices: FxHashMap<Item, usize>,
    /// Past so many instructions the kernel is refused.
    pub(super) most_instructions: usize,
    pub(super) body: Body,
    /// The guard and the origin of the PTX instruction being lowered, which all that is emitted for it shares.
    pub(super) guard: Option<Guard>,
    pub(super) origin: Origin,
    /// Results to widen once the current instruction is complete, with whether they are signed.
    pub(super) to_extend: Vec<(Reg, bool)>,
    /// The declared registers that are predicates.
    pub(super) predicates: FxHashSet<Reg>,
    wide_constants: FxHashMap<u64, Reg>,
    carry: Value,
}

/// The state of lowering one function.
#[derive(Default)]
pub(super) struct Body {
    pub unit: usize,
    pub is_kernel: bool,
    pub reentrant: bool,
    pub scopes: Vec<NameScope>,
    /// Where each label stands.
    pub labels: Vec<Pc>,
    pub frame: Packing,
    /// How far the stack pointer is past the start of the frame.
    pub stack_depth: u32,
    /// In a function that uses `alloca`, the register that keeps the end of the frame, and the frame's size.
    pub frame_end: Option<(Value, u32)>,
    /// Results declared as registers, with where on the stack each must be left.
    pub register_results: Vec<(Value, i32)>,
}

impl<'a> Emitter<'a> {
    pub(super) fn new(program: &'a Program, kernel: Item) -> Emitter<'a> {
        let mut file = RegisterFile::default();
        Emitter {
            program,
            code: Vec::new(),
            stack_pointer: file.allocate(false),
            carry: file.allocate(false),
            file,
            shared: SharedVariables::default(),
            reaches_peers: false,
            functions: vec![kernel],
            function_indices: FxHashMap::default(),
            most_instructions: SPARE_INSTRUCTIONS + program.units.iter().map(|unit| unit.text.len()).sum::<usize>(),
            body: Body::default(),
            guard: None,
            origin: Origin::default(),
            to_extend: Vec::new(),
            predicates: FxHashSet::default(),
            wide_constants: FxHashMap::default(),
        }
    }

    pub(super) fn next_pc(&self) -> Pc {
        Pc(self.code.len() as u32)
    }

    pub(super) fn emit(&mut self, op: Op) {
        self.code.push(Instruction { op, guard: self.guard, origin: self.origin });
    }

    pub fn compute(&mut self, compute: Compute) {
        self.emit(Op::Compute(compute));
    }

    /// Emits `op` for the lanes in which `predicate` is `wanted`.
    pub(super) fn emit_if(&mut self, predicate: Value, wanted: bool, op: Op) {
        let guard = Some(Guard { predicate: predicate.reg, negated: !wanted });
        self.code.push(Instruction { op, guard, origin: self.origin });
    }

    pub(super) fn copy(&mut self, to: Reg, from: Reg) {
        self.compute(Compute::new(Operation::Move, Type::U32, Value::word(to), &[Value::word(from)]));
    }

    /// Emits `to = from + amount`, as wide as `to`.
    pub(super) fn add(&mut self, to: Value, from: Value, amount: i64) {
        let ty = if to.wide { Type::U64 } else { Type::U32 };
        let amount = self.constant(amount as u64, ty);
        self.compute(Compute::new(Operation::Add, ty, to, &[from, amount]));
    }

    /// Computes into a new temporary.
    pub(super) fn computed(&mut self, operation: Operation, ty: Type, inputs: &[Value]) -> Value {
        let result = self.temporary(if matches!(operation, Operation::Compare(_)) { Type::Pred } else { ty });
        self.compute(Compute::new(operation, ty, result, inputs));
        result
    }

    pub(super) fn with_constant(&mut self, operation: Operation, word: Value, constant: u32) -> Value {
        let constant = self.constant(constant.into(), Type::U32);
        self.computed(operation, Type::U32, &[word, constant])
    }

    pub fn temporary(&mut self, ty: Type) -> Value {
        self.allocate(ty.is_wide())
    }

    pub(super) fn allocate(&mut self, wide: bool) -> Value {
        self.file.allocate(wide)
    }

    /// The register that holds the carry flag.
    pub fn carry(&self) -> Value {
        self.carry
    }

    pub fn constant(&mut self, bits: u64, ty: Type) -> Value {
        if !ty.is_wide() {
            return Value::word(self.initial_value(InitialValue::Word(bits as u32)));
        }
        if let Some(&reg) = self.wide_constants.get(&bits) {
            return Value { reg, wide: true };
        }
        let value = self.allocate(true);
        self.file.initial_values.extend([
            (value.reg, InitialValue::Word(bits as u32)),
            (value.reg.high(), InitialValue::Word((bits >> 32) as u32)),
        ]);
        self.wide_constants.insert(bits, value.reg);
        value
    }

    pub(super) fn initial_value(&mut self, initial_value: InitialValue) -> Reg {
        self.file.initial_value(initial_value)
    }
}
