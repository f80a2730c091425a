//! `alloca`, `stacksave` and `stackrestore`.

use ptx::{Literal, Operand, Statement};

use super::emitter::Emitter;
use super::variables::STACK_ALIGNMENT;
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, malformed};
use crate::{Compute, Operation, Type, Value};

/// Whether the stack pointer moves by amounts that are not known here.
pub(super) fn is_dynamic(statements: &[Statement]) -> bool {
    statements.iter().any(|statement| match statement {
        Statement::Instruction(instruction) => instruction.opcode == "alloca",
        Statement::Block(inner) => is_dynamic(inner),
        _ => false,
    })
}

pub(super) fn lower(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    let ty = modifiers.ty()?;
    let top = code.stack_pointer;
    let (result, value) = match (instruction.opcode.as_str(), &instruction.operands[..]) {
        ("stackrestore", [saved]) => {
            let saved = code.word(saved)?;
            code.copy(top.reg, saved);
            return Ok(());
        }
        ("stacksave", [result]) => (result, top),
        ("alloca", [result, size, rest @ ..]) => {
            let alignment = match rest {
                [] => 1,
                [Operand::Literal(Literal::Integer(bytes @ 1..=0x80_0000))] if bytes.count_ones() == 1 => *bytes as u32,
                _ => return malformed("expected a power of two for the alignment"),
            };
            let start = round_up(code, top, alignment);
            let size = Value::word(code.word(size)?);
            let end = code.computed(Operation::Add, Type::U32, &[start, size]);
            let end = round_up(code, end, STACK_ALIGNMENT);
            code.copy(top.reg, end.reg);
            (result, start)
        }
        _ => return malformed(format!("`{}` takes other operands", instruction.opcode)),
    };
    let result = code.output(result, ty)?;
    code.compute(Compute::new(Operation::Convert { from: Type::U32 }, ty, result, &[value]));
    Ok(())
}

fn round_up(code: &mut Emitter, value: Value, multiple: u32) -> Value {
    let raised = code.with_constant(Operation::Add, value, multiple - 1);
    code.with_constant(Operation::And, raised, multiple.wrapping_neg())
}
