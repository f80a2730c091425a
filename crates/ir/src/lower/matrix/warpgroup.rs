//! `wgmma`.

use ptx::{Literal, Operand};

use super::Element;
use super::layout::Shape;
use crate::lower::copies::constant;
use crate::lower::emitter::Emitter;
use crate::lower::operands;
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{Handshake, LeftFactor, Op, Reg, Type, WarpgroupProduct};

pub(super) fn lower(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    let op = if modifiers.take("fence") {
        Op::Handshake(Handshake::FenceProducts)
    } else if modifiers.take("commit_group") {
        Op::Handshake(Handshake::CommitProducts)
    } else if modifiers.take("wait_group") {
        let [left] = operands(instruction)?;
        let left = constant(left)?;
        modifiers.finish()?;
        code.meet_whole_warp(None);
        code.repeat_until_done(|done| Handshake::WaitProducts { left, done });
        return Ok(());
    } else if modifiers.take("mma_async") {
        Op::Product(product(code, instruction, modifiers)?.into())
    } else {
        return Err(Refusal::Unsupported);
    };
    if matches!(op, Op::Product(_)) {
        code.repeat_until_done(|done| Handshake::MeetWarpgroup { done });
    }
    code.meet_whole_warp(None);
    code.emit(op);
    Ok(())
}

fn product(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered<WarpgroupProduct> {
    use Type::{Bf16, E4m3, E5m2, F16, F32, Pred, S8, S32, Tf32, U8};
    let is_sparse = modifiers.take("sp");
    let shape = modifiers.take_map(Shape::named).ok_or(Refusal::Unsupported)?;
    let [Some(d), Some(a), Some(b)] = [(); 3].map(|()| modifiers.take_map(Element::named)) else {
        return Err(Refusal::Unsupported);
    };
    let has_known_types = match [d.ty, a.ty, b.ty] {
        [F16 | F32, F16, F16] | [F32, Bf16, Bf16] | [F32, Tf32, Tf32] | [F16 | F32, E4m3 | E5m2, E4m3 | E5m2] => true,
        [S32, S8 | U8, S8 | U8] => a.bits == 8 && b.bits == 8,
        [S32, Pred, Pred] => modifiers.take("and") && modifiers.take("popc") && !is_sparse,
        _ => false,
    };
    let has_known_shape = shape.m == 64
        && (8..=256).contains(&shape.n)
        && shape.n.is_multiple_of(8)
        && u32::from(shape.k) * a.bits == 256 << u32::from(is_sparse);
    let saturate = modifiers.take("satfinite");
    if !has_known_types || !has_known_shape {
        return Err(Refusal::Unsupported);
    }

    let mut operands = instruction.operands.iter();
    let mut next = || operands.next().map_or_else(|| malformed("an operand is missing"), Ok);
    let accumulators = registers(next()?, |operand| Ok(code.output(operand, Type::U32)?.reg))?;
    if accumulators.len() as u32 != u32::from(shape.n) * d.bits / 64 {
        return malformed("the accumulators do not fit the shape");
    }
    let left = match next()? {
        fragment @ Operand::Vector(_) => match registers(fragment, |operand| code.word(operand))?.try_into() {
            Ok(registers) => LeftFactor::Registers(registers),
            Err(_) => return malformed("expected a fragment of 4 registers"),
        },
        descriptor => LeftFactor::Descriptor(code.input(descriptor, Type::U64)?),
    };
    let right = code.input(next()?, Type::U64)?;
    let sparsity = if is_sparse { Some(code.sparsity([next()?, next()?], a, 512)?) } else { None };
    let accumulates = code.input(next()?, Pred)?.reg;
    let negated = d.ty != S32 && is_minus(next()?)? != is_minus(next()?)?;
    let mut transposed = [false; 2];
    if a.bits == 16 {
        let first = usize::from(matches!(left, LeftFactor::Registers(_)));
        for flag in &mut transposed[first..] {
            *flag = constant(next()?)? != 0;
        }
    }
    Ok(WarpgroupProduct {
        columns: shape.n.into(),
        factors: [a.ty, b.ty],
        result: d.ty,
        a: left,
        b: right,
        transposed,
        negated,
        saturate,
        sparsity,
        accumulates,
        accumulators,
    })
}

fn registers(operand: &Operand, resolve: impl FnMut(&Operand) -> Lowered<Reg>) -> Lowered<Vec<Reg>> {
    let Operand::Vector(elements) = operand else { return malformed("expected registers in braces") };
    elements.iter().map(resolve).collect()
}

fn is_minus(scale: &Operand) -> Lowered<bool> {
    match scale {
        Operand::Literal(Literal::Integer(scale @ (1 | -1))) => Ok(*scale < 0),
        _ => malformed("expected a scale of 1 or -1"),
    }
}
