//! Branches, and the instructions that work the reconvergence stack.

use super::lowering::Lowering;
use super::operand::number;
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{Guard, Op, Pc, StackEntryKind, VoteMode};

pub(super) fn lower(code: &mut Lowering, opcode: &str, modifiers: &mut Modifiers) -> Option<Lowered> {
    let op = match opcode {
        "BRA" => return Some(code.branch(modifiers)),
        "CAL" => return Some(code.call(modifiers)),
        "SSY" => return Some(code.prepare(StackEntryKind::Sync)),
        "PBK" => return Some(code.prepare(StackEntryKind::Break)),
        "PCNT" => return Some(code.prepare(StackEntryKind::Continue)),
        "PRET" => return Some(code.prepare(StackEntryKind::Return)),
        // It still takes a step, and shows in a trace.
        "NOP" => {
            let [to, from] = [code.fresh(), code.word(0)];
            code.copy(to, from);
            return Some(Ok(()));
        }
        "BRK" => Op::Pop { entry: StackEntryKind::Break, likely: None },
        "CONT" => Op::Pop { entry: StackEntryKind::Continue, likely: None },
        "RET" => Op::Pop { entry: StackEntryKind::Return, likely: None },
        "EXIT" => Op::Exit,
        "TRAP" => Op::Trap,
        "BPT" if modifiers.take("TRAP") => {
            code.emit(Op::Trap);
            return Some(Ok(()));
        }
        _ => return None,
    };
    code.emit(op);
    Some(code.operands::<0>().map(drop))
}

/// Turns the indices of statements into the instructions at which they start, and guesses where each pop leads.
pub(super) fn resolve(code: &mut Lowering, starts: &[Pc]) {
    for pc in &code.unresolved {
        let joins_first = |index: Pc| {
            code.section.is_tesla() && code.section.statements.get(index.index()).is_some_and(|to| to.joins())
        };
        match &mut code.code[pc.index()].op {
            // Lanes that have met at a `.S` go on behind its pop.
            Op::Push { entry: StackEntryKind::Sync, target } if joins_first(*target) => {
                *target = starts[target.index()].next()
            }
            Op::Push { target, .. } | Op::Branch(target) => *target = starts[target.index()],
            _ => unreachable!("nothing else has a target"),
        }
    }
    let mut open: Vec<(StackEntryKind, Pc)> = Vec::new();
    for (pc, instruction) in (0..).map(Pc).zip(&mut code.code) {
        open.truncate(
            open.iter()
                .rposition(|&(entry, target)| target > pc || entry == StackEntryKind::Continue)
                .map_or(0, |last| last + 1),
        );
        match &mut instruction.op {
            Op::Push { entry, target } => open.push((*entry, *target)),
            Op::Pop { entry, likely } => {
                *likely = open.iter().rfind(|(other, _)| other == entry).map(|(_, target)| *target)
            }
            _ => {}
        }
    }
}

impl Lowering<'_> {
    /// The index of the statement that the operand names.
    fn target(&self) -> Lowered<Pc> {
        let address = match &self.statement().operands[..] {
            [operand] if operand.starts_with("c[") => {
                return Err(Refusal::Undefined("a target in constant memory".into()));
            }
            [operand] => number(operand),
            _ => None,
        };
        let Some(address) = address else { return malformed("expected one address, such as `0x48`") };
        match self.section.statement_at(address) {
            Some(index) => Ok(Pc(index as u32)),
            None => malformed(format!("no instruction is at {address:#x}")),
        }
    }

    fn emit_unresolved(&mut self, guard: Option<Guard>, op: Op) {
        self.unresolved.push(self.next_pc());
        self.emit_if(guard, op);
    }

    fn branch(&mut self, modifiers: &mut Modifiers) -> Lowered {
        let is_uniform = modifiers.take("U");
        let target = self.target()?;
        let mut guard = self.guard.take();
        // `.U` skips predicated code, and so is taken by all lanes or by none.
        if let Some(guard) = guard.as_mut().filter(|_| is_uniform) {
            guard.predicate = self.ask(VoteMode::All, guard.predicate);
        }
        self.emit_unresolved(guard, Op::Branch(target));
        Ok(())
    }

    fn prepare(&mut self, entry: StackEntryKind) -> Lowered {
        if self.guard.is_some() {
            return Err(Refusal::Unsupported);
        }
        let target = self.target()?;
        self.emit_unresolved(None, Op::Push { entry, target });
        Ok(())
    }

    /// Lanes that a guard keeps from calling return at once.
    fn call(&mut self, modifiers: &mut Modifiers) -> Lowered {
        modifiers.take("NOINC");
        let target = self.target()?;
        self.emit_unresolved(None, Op::Push { entry: StackEntryKind::Return, target: Pc(self.index as u32 + 1) });
        if let Some(guard) = self.guard {
            self.emit_if(
                Some(Guard { negated: true, ..guard }),
                Op::Pop { entry: StackEntryKind::Return, likely: None },
            );
        }
        self.emit_unresolved(None, Op::Branch(target));
        Ok(())
    }

    pub fn pop(&mut self, entry: StackEntryKind) {
        self.emit(Op::Pop { entry, likely: None });
    }

    /// Emits an instruction at which lanes meet. Those that its guard leaves out wait behind it.
    pub fn meet(&mut self, op: Op) {
        let Some(guard) = self.guard else { return self.emit(op) };
        let pop = Op::Pop { entry: StackEntryKind::Sync, likely: None };
        self.emit_if(None, Op::Push { entry: StackEntryKind::Sync, target: Pc(self.next_pc().0 + 4) });
        self.emit_if(Some(Guard { negated: true, ..guard }), pop.clone());
        self.emit_if(None, op);
        self.emit_if(None, pop);
    }
}
