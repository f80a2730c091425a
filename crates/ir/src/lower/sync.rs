//! Lowers warp collectives and block barriers.

use ptx::Operand;

use super::emitter::Emitter;
use super::memory::atomic_operation;
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{Barrier, BarrierReduction, Collective, CollectiveKind, Op, ShuffleMode, Tally, Type, VoteMode};

pub(super) fn collective(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    let has_mask = modifiers.take("sync");
    let (kind, value_type) = collective_kind(&instruction.opcode, modifiers).ok_or(Refusal::Unsupported)?;
    let mut operands = instruction.operands.iter();
    let mut next = || operands.next().map_or_else(|| malformed("an operand is missing"), Ok);

    let results = if kind == CollectiveKind::Sync { None } else { Some(next()?) };
    let value = value_type.map(|ty| code.input(next()?, ty)).transpose()?;
    let route = match kind {
        CollectiveKind::Shuffle(_) => Some((code.word(next()?)?, code.word(next()?)?)),
        _ => None,
    };
    let members = has_mask.then(|| code.word(next()?)).transpose()?;
    if operands.next().is_some() {
        return malformed("there is an operand too many");
    }
    let (result, predicate) = match results {
        Some(Operand::Pair(result, predicate)) => (Some(&**result), Some(&**predicate)),
        result => (result, None),
    };
    let mut output =
        |operand: Option<&Operand>| operand.map(|operand| Ok(code.output(operand, Type::U32)?.reg)).transpose();
    let result = output(result)?;
    let predicate = output(predicate)?;
    code.emit(Op::Collective(Collective { kind, members, value, route, result, predicate, matrix: None }));
    Ok(())
}

/// The kind, and the type of the value that each lane brings.
fn collective_kind(opcode: &str, modifiers: &mut Modifiers) -> Option<(CollectiveKind, Option<Type>)> {
    let ty = modifiers.take_map(Type::named);
    Some(match opcode {
        "bar" => (CollectiveKind::Sync, None),
        "elect" => (CollectiveKind::Elect, None),
        "shfl" => (CollectiveKind::Shuffle(modifiers.take_map(shuffle_mode)?), Some(Type::U32)),
        "vote" => (CollectiveKind::Vote(modifiers.take_map(vote_mode)?), Some(Type::Pred)),
        "match" if modifiers.take("any") => (CollectiveKind::MatchAny(ty?), ty),
        "match" if modifiers.take("all") => (CollectiveKind::MatchAll(ty?), ty),
        "redux" if matches!(ty?, Type::U32 | Type::S32) => {
            (CollectiveKind::Reduce(modifiers.take_map(atomic_operation)?, ty?), ty)
        }
        _ => return None,
    })
}

fn shuffle_mode(name: &str) -> Option<ShuffleMode> {
    match name {
        "idx" => Some(ShuffleMode::Index),
        "up" => Some(ShuffleMode::Up),
        "down" => Some(ShuffleMode::Down),
        "bfly" => Some(ShuffleMode::Butterfly),
        _ => None,
    }
}

fn vote_mode(name: &str) -> Option<VoteMode> {
    match name {
        "all" => Some(VoteMode::All),
        "any" => Some(VoteMode::Any),
        "uni" => Some(VoteMode::Uniform),
        "ballot" => Some(VoteMode::Ballot),
        _ => None,
    }
}

pub(super) fn barrier(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    let aligned = modifiers.take("aligned") || instruction.opcode == "bar";
    let waits = !modifiers.take("arrive");
    let tally = if modifiers.take("red") { Some(modifiers.take_map(tally).ok_or(Refusal::Unsupported)?) } else { None };
    modifiers.ignore(|name| matches!(name, "cta" | "sync" | "u32" | "pred"));
    modifiers.finish()?;

    let (reduction, rest) = match (tally, &instruction.operands[..]) {
        (None, all) => (None, all),
        (Some(tally), [result, rest @ .., predicate]) => {
            let predicate = code.input(predicate, Type::Pred)?.reg;
            let result = code.output(result, Type::U32)?.reg;
            (Some(BarrierReduction { tally, predicate, result }), rest)
        }
        (Some(_), _) => return malformed("a reducing barrier takes a result and a predicate"),
    };
    let (id, count) = match rest {
        [id] if waits => (code.word(id)?, None),
        [id, count] => (code.word(id)?, Some(code.word(count)?)),
        _ => return malformed("expected a barrier's number and a count of threads"),
    };
    code.emit(Op::Barrier(Barrier { id, count, aligned, waits, reduction }));
    Ok(())
}

fn tally(name: &str) -> Option<Tally> {
    match name {
        "popc" => Some(Tally::Count),
        "and" => Some(Tally::All),
        "or" => Some(Tally::Any),
        _ => None,
    }
}
