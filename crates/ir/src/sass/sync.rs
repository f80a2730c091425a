//! Barriers, fences and votes.

use super::lowering::Lowering;
use super::operand::{Operand, Register, Storage, number};
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{
    Barrier, BarrierReduction, Collective, CollectiveKind, Fence, Op, Reg, Scope, Tally, Type, Value, VoteMode,
};

/// The count of warps with which Tesla means the whole block.
const ALL_WARPS: u32 = 0xfff;

pub(super) fn lower(code: &mut Lowering, opcode: &str, modifiers: &mut Modifiers) -> Option<Lowered> {
    Some(match opcode {
        "BAR" if code.section.is_tesla() => code.tesla_barrier(modifiers),
        "BAR" => code.fermi_barrier(modifiers),
        "MEMBAR" => code.fence(modifiers),
        "VOTE" if !code.section.is_tesla() => code.vote(modifiers),
        // There are no caches here to invalidate.
        "CCTL" if modifiers.take("IVALL") => Ok(()),
        _ => return None,
    })
}

impl Lowering<'_> {
    fn tesla_barrier(&mut self, modifiers: &mut Modifiers) -> Lowered {
        let arrives = modifiers.take("ARV");
        let waits = modifiers.take("WAIT");
        let parsed = match &self.statement().operands[..] {
            [id, warps] => id.strip_prefix('b').and_then(|id| id.parse().ok()).zip(number(warps)),
            _ => None,
        };
        let Some((id, warps)) = parsed else { return malformed("expected a barrier and a count, such as `b0, 0xfff`") };
        if !arrives {
            return Err(Refusal::Unsupported);
        }
        let id = self.word(id);
        let count = (warps != ALL_WARPS).then(|| self.word(warps.saturating_mul(32)));
        self.meet(Op::Barrier(Barrier { id, count, aligned: true, waits, reduction: None }));
        Ok(())
    }

    /// `__syncthreads()` is a reduction whose result is dropped.
    fn fermi_barrier(&mut self, modifiers: &mut Modifiers) -> Lowered {
        let waits = !modifiers.take("ARV");
        let reduces = modifiers.take("RED");
        modifiers.take("SYNC");
        let tally = modifiers.take_map(|modifier| match modifier {
            "POPC" => Some(Tally::Count),
            "AND" => Some(Tally::All),
            "OR" => Some(Tally::Any),
            _ => None,
        });
        let (predicates, numbers): (Vec<_>, Vec<_>) =
            self.parse(&self.statement().operands)?.into_iter().partition(Operand::is_predicate);
        let is_nothing = |operand: &&Operand| {
            matches!(operand.storage, Storage::Register(Register::Zero | Register::True) | Storage::Number(0))
        };
        let (id, count) = match numbers.get(usize::from(reduces)..) {
            Some([id]) => (id, None),
            Some([id, count]) => (id, Some(count).filter(|count| !is_nothing(count))),
            _ => return malformed("expected a barrier, and at most a count of threads after it"),
        };
        let id = self.read(id, Type::U32)?;
        let count = count.map(|count| self.read(count, Type::U32)).transpose()?;
        let (to, input) = match tally.filter(|_| reduces) {
            Some(Tally::Count) => (numbers.first(), predicates.last()),
            Some(_) => (predicates.first(), predicates.get(1)),
            None => (None, None),
        };
        let to = to.filter(|to| !is_nothing(to));
        let predicate = input.map_or(Ok(self.register(Register::True)), |input| self.read(input, Type::U32))?;
        let result = self.fresh();
        let reduction = to.and(tally).map(|tally| BarrierReduction { tally, predicate, result });
        self.meet(Op::Barrier(Barrier { id, count, aligned: true, waits, reduction }));
        to.map_or(Ok(()), |to| self.write(to, result))
    }

    fn fence(&mut self, modifiers: &mut Modifiers) -> Lowered {
        let scope = modifiers.take_map(|modifier| match modifier {
            "CTA" => Some(Scope::Block),
            "GL" | "SYS" => Some(Scope::Device),
            _ => None,
        });
        self.emit(Op::Fence(Fence {
            covers: crate::FenceCovers::Everything,
            scope: scope.ok_or(Refusal::Unsupported)?,
            is_system: false,
            acquire: true,
            release: true,
        }));
        Ok(())
    }

    fn vote(&mut self, modifiers: &mut Modifiers) -> Lowered {
        let mode = modifiers.take_map(|modifier| match modifier {
            "ALL" => Some(VoteMode::All),
            "ANY" => Some(VoteMode::Any),
            "EQ" => Some(VoteMode::Uniform),
            _ => None,
        });
        let mode = mode.ok_or(Refusal::Unsupported)?;
        let mut operands = self.statement().operands.clone();
        if operands.len() == 2 {
            operands.insert(0, "RZ".into());
        }
        let [ballot, verdict, input] = self.exactly(&operands)?;
        let input = self.read(&input, Type::U32)?;
        for (to, mode) in [(ballot, VoteMode::Ballot), (verdict, mode)] {
            if !matches!(to.storage, Storage::Register(Register::Zero | Register::True)) {
                let result = self.ask(mode, input);
                self.write(&to, result)?;
            }
        }
        Ok(())
    }

    /// A vote among whichever lanes are active.
    pub fn ask(&mut self, mode: VoteMode, predicate: Reg) -> Reg {
        let kind = CollectiveKind::Vote(mode);
        let value = Some(Value::word(predicate));
        let result = self.fresh();
        self.meet(Op::Collective(Collective {
            kind,
            members: None,
            value,
            route: None,
            matrix: None,
            result: Some(result),
            predicate: None,
        }));
        result
    }
}
