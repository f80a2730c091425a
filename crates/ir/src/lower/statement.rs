//! Lowers one PTX instruction: its guard, its place in the source, and control flow.

use ptx::Operand;

use super::emitter::Emitter;
use super::{
    arithmetic, bulk, calls, cluster, copies, matrix, mbarrier, memory, operands, register_pool, stack, sync, texture,
};
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{Compute, Error, Guard, Handshake, Op, Operation, Type};

/// Opcodes that wait, call, leave or branch inside. A guard on one becomes a branch around it.
const BRANCHED_AROUND: [&str; 18] = [
    "call",
    "ret",
    "exit",
    "trap",
    "brkpt",
    "brx",
    "bar",
    "barrier",
    "shfl",
    "vote",
    "match",
    "redux",
    "elect",
    "tex",
    "cp",
    "mbarrier",
    "tensormap",
    "setmaxnreg",
];

impl Emitter<'_> {
    pub(super) fn statement(&mut self, instruction: &ptx::Instruction) -> Result<(), Error> {
        self.locate(instruction);
        self.guarded(&self.spell_out_vectors(instruction)).map_err(|message| self.error(instruction.position, message))
    }

    /// Line 0 says that the compiler merged code; the last real line is the best guess then.
    fn locate(&mut self, instruction: &ptx::Instruction) {
        let locations = &self.program.units[self.body.unit].module.locations;
        let has_line = |index: &u32| locations.get(*index as usize).is_some_and(|location| location.line != 0);
        self.origin.location = instruction.location.filter(has_line).or(self.origin.location);
        self.origin.position = instruction.position;
    }

    fn guarded(&mut self, instruction: &ptx::Instruction) -> Result<(), String> {
        self.guard = None;
        self.guard = match self.guard_of(instruction) {
            Ok(guard) => guard,
            Err(refusal) => return self.refuse(instruction, refusal),
        };
        let mut skip = None;
        let opcode = instruction.opcode.as_str();
        if let Some(guard) =
            self.guard.filter(|_| BRANCHED_AROUND.contains(&opcode) || matrix::OPCODES.contains(&opcode))
        {
            let label = *skip.insert(self.new_label());
            self.guard = Some(Guard { negated: !guard.negated, ..guard });
            self.emit(Op::Branch(label));
            self.guard = None;
        }
        let start = self.code.len();
        match self.operation(instruction) {
            Ok(()) => self.extend_outputs(),
            Err(refusal) => {
                self.code.truncate(start);
                self.to_extend.clear();
                self.refuse(instruction, refusal)?;
            }
        }
        if let Some(label) = skip {
            self.place_label(label);
        }
        Ok(())
    }

    fn guard_of(&mut self, instruction: &ptx::Instruction) -> Lowered<Option<Guard>> {
        let Some(ptx::Guard { predicate: name, negated }) = &instruction.guard else { return Ok(None) };
        let named = Operand::Name(name.clone());
        let mut predicate = self.input(&named, Type::Pred)?.reg;
        // One instruction may become several, and the first may overwrite the guard.
        let overwritten = match instruction.operands.first() {
            Some(Operand::Pair(first, second)) => **first == named || **second == named,
            first => first == Some(&named),
        };
        if overwritten {
            let copy = self.temporary(Type::Pred).reg;
            self.copy(copy, predicate);
            predicate = copy;
        }
        Ok(Some(Guard { predicate, negated: *negated }))
    }

    fn refuse(&mut self, instruction: &ptx::Instruction, refusal: Refusal) -> Result<(), String> {
        let what = match refusal {
            Refusal::Malformed(message) => return Err(message),
            Refusal::Undefined(symbol) => format!("the external symbol `{symbol}`"),
            Refusal::Unsupported => {
                let modifiers: String = instruction.modifiers.iter().flat_map(|modifier| [".", modifier]).collect();
                let special = instruction.operands.iter().find_map(|operand| match operand {
                    Operand::Name(name) if self.special(name).is_err() => Some(format!(" of `{name}`")),
                    _ => None,
                });
                format!("the instruction `{}{modifiers}`{}", instruction.opcode, special.unwrap_or_default())
            }
        };
        self.emit(Op::Unsupported(what));
        Ok(())
    }

    fn operation(&mut self, instruction: &ptx::Instruction) -> Lowered {
        let mut modifiers = Modifiers::new(instruction);
        match instruction.opcode.as_str() {
            "ld" | "ldu" => memory::load(self, instruction, &mut modifiers)?,
            "st" | "red" if modifiers.take("async") => bulk::reported_store(self, instruction, &mut modifiers)?,
            "st" => memory::store(self, instruction, &mut modifiers)?,
            "atom" | "red" => memory::atomic(self, instruction, &mut modifiers)?,
            "tex" => texture::fetch(self, instruction, &mut modifiers)?,
            "membar" | "fence" if modifiers.take("proxy") => memory::proxy_fence(self, &mut modifiers)?,
            "membar" | "fence" => memory::fence(self, &mut modifiers)?,
            "cp" if modifiers.take("async") => copies::lower(self, instruction, &mut modifiers)?,
            "mbarrier" => mbarrier::lower(self, instruction, &mut modifiers)?,
            "cvta" => memory::convert_address(self, instruction, &mut modifiers)?,
            "isspacep" => memory::test_space(self, instruction, &mut modifiers)?,
            "barrier" if modifiers.take("cluster") => cluster::barrier(self, &mut modifiers)?,
            "bar" | "barrier" if !modifiers.take("warp") => sync::barrier(self, instruction, &mut modifiers)?,
            "bar" | "shfl" | "vote" | "match" | "redux" | "elect" => {
                sync::collective(self, instruction, &mut modifiers)?
            }
            opcode if matrix::OPCODES.contains(&opcode) => matrix::lower(self, instruction, &mut modifiers)?,
            "alloca" | "stacksave" | "stackrestore" => stack::lower(self, instruction, &mut modifiers)?,
            "tensormap" => bulk::tensor_map(self, instruction, &mut modifiers)?,
            "setmaxnreg" => register_pool::resize(self, instruction, &mut modifiers)?,
            "mapa" => cluster::map_address(self, instruction, &mut modifiers)?,
            "getctarank" => cluster::rank_of(self, instruction, &mut modifiers)?,
            "griddepcontrol" if modifiers.take("wait") => self.emit(Op::Handshake(Handshake::AwaitPredecessor)),
            "griddepcontrol" if modifiers.take("launch_dependents") => {
                self.emit(Op::Handshake(Handshake::ReleaseDependents))
            }
            // A cache policy is a hint.
            "createpolicy" => {
                let [result, ..] = &instruction.operands[..] else {
                    return malformed("expected a register for the result");
                };
                let policy = self.constant(0, Type::U64);
                let result = self.output(result, Type::U64)?;
                self.compute(Compute::new(Operation::Move, Type::U64, result, &[policy]));
                return Ok(());
            }
            "activemask" => {
                let [result] = operands(instruction)?;
                let result = self.output(result, modifiers.ty()?)?;
                self.emit(Op::ActiveMask(result.reg));
            }
            "call" => calls::call(self, instruction)?,
            "bra" => {
                let [Operand::Name(name)] = operands(instruction)? else { return malformed("expected a label") };
                self.emit(Op::Branch(self.label(name)?));
            }
            "brx" if modifiers.take("idx") => self.branch_indexed(instruction)?,
            "ret" => self.leave(),
            "exit" => self.emit(Op::Exit),
            "trap" | "brkpt" => self.emit(Op::Trap),
            // Hints, which no thread can observe. A sleep may last no time at all.
            "nanosleep" | "discard" | "prefetch" | "prefetchu" | "applypriority" | "pmevent" => return Ok(()),
            _ => return arithmetic::lower(self, instruction),
        }
        modifiers.take("uni");
        modifiers.finish()
    }

    fn branch_indexed(&mut self, instruction: &ptx::Instruction) -> Lowered {
        let [index, Operand::Name(list)] = operands(instruction)? else {
            return malformed("expected a list of targets");
        };
        let Some(labels) = self.body.scopes.iter().rev().find_map(|scope| scope.branch_targets.get(list)) else {
            return malformed(format!("`{list}` is not a list of branch targets"));
        };
        let targets = labels.iter().map(|name| self.label(name)).collect::<Result<_, _>>()?;
        let index = self.word(index)?;
        self.emit(Op::BranchIndexed { index, targets });
        Ok(())
    }
}
