//! The kernel under construction, and what all statements have in common.
//!
//! A statement computes into fresh registers with no guard. Only what others can see is guarded.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::flags::Flags;
use super::listing::{Section, Statement, error};
use super::operand::{Operand, Register};
use super::{Setup, control, integer, logic, memory, sync};
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::register_file::{MAX_REGISTERS, RegisterFile};
use crate::source::Origin;
use crate::{
    Compute, Error, Function, Guard, InitialValue, Instruction, Kernel, Op, Operation, Pc, Reg, SharedVariable,
    Special, StackEntryKind, Type, Unit, Value, analysis,
};

/// A listing does not say how much memory its kernel has, so it gets all that the hardware allows.
pub(super) const LOCAL_BYTES: u32 = 16 << 10;
const TESLA_SHARED_BYTES: u32 = 16 << 10;
const FERMI_SHARED_BYTES: u32 = 48 << 10;

/// Tesla's shared memory begins with the launch's dimensions, and then the arguments.
pub(super) const TESLA_ARGUMENTS: u32 = 0x10;

/// The state of turning one function's machine code into a kernel.
pub(super) struct Lowering<'a> {
    pub section: &'a Section,
    pub setup: &'a Setup,
    pub code: Vec<Instruction>,
    pub file: RegisterFile,
    pub shared: Vec<SharedVariable>,
    pub flags: FxHashMap<u32, Flags>,
    /// The instructions whose target is still the index of a statement.
    pub unresolved: Vec<Pc>,
    /// The statement at hand, and its guard.
    pub index: usize,
    pub guard: Option<Guard>,
    /// The flags that the statement at hand sets, by their number.
    pub sets_flags: Option<u32>,
    addresses: Vec<u32>,
    registers: FxHashMap<Register, Reg>,
}

impl<'a> Lowering<'a> {
    pub fn new(section: &'a Section, setup: &'a Setup) -> Lowering<'a> {
        let (code, file, shared, flags, unresolved, addresses, registers) = Default::default();
        Lowering {
            section,
            setup,
            code,
            file,
            shared,
            flags,
            unresolved,
            index: 0,
            guard: None,
            sets_flags: None,
            addresses,
            registers,
        }
    }

    pub fn finish(mut self, units: Arc<[Unit]>) -> Result<Kernel, Error> {
        let section = self.section;
        self.begin();
        let mut starts = Vec::new();
        for (index, statement) in section.statements.iter().enumerate() {
            self.index = index;
            starts.push(self.next_pc());
            self.lower(statement).map_err(|cause| error(statement.position, cause))?;
            if self.file.count > MAX_REGISTERS {
                return Err(error(statement.position, "the function is too long"));
            }
        }
        starts.push(self.next_pc());
        // With no encodings to show the exit, Tesla's code simply ends.
        if !section.is_tesla() || self.statement().exits().is_some() {
            self.emit_if(None, Op::Unsupported("the code past the end of the listing".into()));
        }
        self.emit_if(None, Op::Exit);
        control::resolve(&mut self, &starts);

        let stack_pointer = self.word(LOCAL_BYTES);
        let body = Function {
            name: section.name.clone(),
            code: Pc(0)..self.next_pc(),
            address: 0,
            frame_bytes: 0,
            local_bytes: 0,
        };
        let mut kernel = Kernel {
            parameter_names: Vec::new(),
            name: section.name.clone(),
            target: section.arch,
            cluster: Default::default(),
            rejoin: vec![None; self.code.len()],
            strict_rejoin: vec![None; self.code.len()],
            code: self.code,
            functions: vec![body],
            register_count: self.file.count,
            initial_values: self.file.initial_values,
            register_names: self.registers.into_iter().filter_map(|(register, reg)| register.named(reg)).collect(),
            stack_pointer,
            parameters: self.setup.parameters.clone(),
            shared: self.shared,
            max_threads: section.is_tesla().then_some(512),
            written_through: None,
            addresses: self.addresses,
            units,
        };
        analysis::annotate_accesses(&mut kernel);
        Ok(kernel)
    }

    fn begin(&mut self) {
        let (address, end) = match self.section.is_tesla() {
            true => (TESLA_ARGUMENTS + self.argument_bytes(), TESLA_SHARED_BYTES),
            false => (0, FERMI_SHARED_BYTES),
        };
        let size = Some(end.saturating_sub(address));
        self.shared.push(SharedVariable { name: "shared memory".into(), address, size, reserved: false });
        if self.section.is_tesla() {
            let [x, y, z] =
                [0, 1, 2].map(|axis| self.file.initial_value(InitialValue::Special(Special::ThreadIndex(axis))));
            let plane = self.insert(y, x, 16, 10);
            let thread = self.insert(z, plane, 26, 6);
            self.assign(Register::General(0), thread);
        }
    }

    fn lower(&mut self, statement: &'a Statement) -> Result<(), String> {
        // Tesla's lanes meet in front of an instruction marked `.S`, and Fermi's part with it behind them.
        let is_tesla = self.section.is_tesla();
        if statement.joins() && is_tesla {
            self.pop(StackEntryKind::Sync);
        }
        let mut modifiers = Modifiers::of(statement.modifiers());
        modifiers.take("S");
        let guarded = self.evaluate_guards(statement);
        let start = self.next_pc();
        let guard = self.guard;
        let outcome = guarded.and_then(|()| self.perform(statement, &mut modifiers));
        let refusal = match (outcome, modifiers.finish()) {
            (Err(Refusal::Malformed(cause)), Ok(())) => return Err(cause),
            (Err(Refusal::Undefined(what)), _) => Some(what),
            (Ok(()), Ok(())) => None,
            _ => Some(format!("the instruction `{}`", statement.mnemonic)),
        };
        if let Some(what) = refusal {
            self.code.truncate(start.index());
            self.addresses.truncate(start.index());
            self.unresolved.retain(|pc| *pc < start);
            self.emit_if(guard, Op::Unsupported(what));
        }
        if statement.joins() && !is_tesla {
            self.pop(StackEntryKind::Sync);
        }
        (self.guard, self.sets_flags) = (None, None);
        if is_tesla && statement.exits() == Some(true) {
            self.emit(Op::Exit);
        }
        Ok(())
    }

    fn evaluate_guards(&mut self, statement: &Statement) -> Lowered {
        let mut passes = None;
        for guard in &statement.guards {
            let holds = match Operand::parse(guard).filter(Operand::is_predicate) {
                Some(predicate) => self.read(&predicate, Type::U32)?,
                None => self.condition(guard)?,
            };
            // Always a copy, since the statement may change its own guard.
            passes = Some(self.apply(Operation::And, &[passes.unwrap_or(holds), holds]));
        }
        self.guard = passes.map(|predicate| Guard { predicate, negated: false });
        Ok(())
    }

    fn perform(&mut self, statement: &Statement, modifiers: &mut Modifiers) -> Lowered {
        self.sets_flags = modifiers.take_map(|modifier| modifier.strip_prefix('C')?.parse().ok());
        if statement.operands.first().is_some_and(|first| first.ends_with(".CC")) {
            self.sets_flags = Some(0);
        }
        // The short and the immediate forms of an instruction differ only in their encoding.
        let opcode = statement.opcode();
        let opcode = opcode.strip_suffix("32I").or(opcode.strip_suffix("32")).unwrap_or(opcode);
        let families = [integer::lower, logic::lower, memory::lower, sync::lower, control::lower];
        families.into_iter().find_map(|family| family(self, opcode, modifiers)).unwrap_or(Err(Refusal::Unsupported))
    }

    pub fn statement(&self) -> &'a Statement {
        &self.section.statements[self.index]
    }

    pub fn argument_bytes(&self) -> u32 {
        self.setup.parameters.last().map_or(0, |last| last.offset + last.size).next_multiple_of(4)
    }

    /// The operands of the statement, which must have exactly so many.
    pub fn operands<const N: usize>(&self) -> Lowered<[Operand; N]> {
        self.exactly(&self.statement().operands)
    }

    pub fn exactly<const N: usize>(&self, texts: &[String]) -> Lowered<[Operand; N]> {
        let opcode = self.statement().opcode();
        self.parse(texts)?
            .try_into()
            .or_else(|_| malformed(format!("`{opcode}` takes {N} operands here, not {}", texts.len())))
    }

    pub fn parse(&self, texts: &[String]) -> Lowered<Vec<Operand>> {
        let parse =
            |text: &String| Operand::parse(text).map_or_else(|| malformed(format!("`{text}` is not an operand")), Ok);
        texts.iter().map(parse).collect()
    }

    pub fn next_pc(&self) -> Pc {
        Pc(self.code.len() as u32)
    }

    /// Under the statement's guard.
    pub fn emit(&mut self, op: Op) {
        self.emit_if(self.guard, op);
    }

    pub fn emit_if(&mut self, guard: Option<Guard>, op: Op) {
        let origin = Origin { position: self.statement().position, ..Origin::default() };
        self.code.push(Instruction { op, guard, origin });
        self.addresses.push(self.statement().address);
    }

    pub fn fresh(&mut self) -> Reg {
        self.file.allocate(false).reg
    }

    pub fn word(&mut self, word: u32) -> Reg {
        self.file.initial_value(InitialValue::Word(word))
    }

    pub fn typed(&mut self, operation: Operation, ty: Type, inputs: &[Reg]) -> Reg {
        let result = self.fresh();
        let inputs = inputs.iter().copied().map(Value::word).collect::<Vec<_>>();
        self.emit_if(None, Op::Compute(Compute::new(operation, ty, Value::word(result), &inputs)));
        result
    }

    pub fn apply(&mut self, operation: Operation, inputs: &[Reg]) -> Reg {
        self.typed(operation, Type::U32, inputs)
    }

    pub fn with_word(&mut self, operation: Operation, input: Reg, word: u32) -> Reg {
        let word = self.word(word);
        self.apply(operation, &[input, word])
    }

    /// Under the statement's guard.
    pub fn copy(&mut self, to: Reg, from: Reg) {
        self.emit(Op::Compute(Compute::new(Operation::Move, Type::U32, Value::word(to), &[Value::word(from)])));
    }

    pub fn register(&mut self, register: Register) -> Reg {
        match register {
            Register::Zero => self.word(0),
            Register::True => self.word(u32::MAX),
            _ => *self.registers.entry(register).or_insert_with(|| self.file.allocate(false).reg),
        }
    }

    pub fn assign(&mut self, register: Register, value: Reg) {
        if !matches!(register, Register::Zero | Register::True) {
            let to = self.register(register);
            self.copy(to, value);
        }
    }
}
