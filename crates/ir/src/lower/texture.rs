//! Lowers `tex1Dfetch` to a load of the descriptor, a jump on its format, and an ordinary load of the texel.

use ptx::Operand;

use super::emitter::Emitter;
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{
    Address, Channel, Comparison, Compute, Guard, LoadStore, Op, Operation, Order, Reg, Space, TexelFormat, Type, Value,
};

pub(super) fn fetch(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    let is_row_of_words = modifiers.take("1d") && modifiers.take("v4") && modifiers.ty()?.bytes() == 4;
    let [Operand::Vector(results), Operand::Coordinates(place)] = &instruction.operands[..] else {
        return Err(Refusal::Unsupported);
    };
    let ([texture, index], true, Type::S32) = (&place[..], is_row_of_words, modifiers.ty()?) else {
        return Err(Refusal::Unsupported);
    };
    if results.len() != 4 {
        return malformed("a texture fetch has four results");
    }
    // The index may be a vector of four, of which only the first counts.
    let index = if let Operand::Vector(elements) = index { elements.first().unwrap_or(index) } else { index };
    let texture = code.input(texture, Type::U64)?;
    let index = code.input(index, Type::U32)?;

    let base = code.temporary(Type::U64);
    let width = code.temporary(Type::U32);
    let format = code.temporary(Type::U32);
    load(code, texture, Type::U32, &[base.reg, base.reg.high(), width.reg, format.reg]);
    let inside = code.temporary(Type::Pred);
    let address = code.temporary(Type::U64);
    code.compute(Compute::new(Operation::Compare(Comparison::LESS), Type::U32, inside, &[index, width]));

    // Texels outside the texture are zero, as are the channels that it lacks.
    let texel = [(); 4].map(|()| code.temporary(Type::U32).reg);
    let zero = code.constant(0, Type::U32).reg;
    texel.iter().for_each(|&channel| code.copy(channel, zero));

    let arms: Vec<_> = TexelFormat::all().map(|format| (format, code.new_label())).collect();
    let end = code.new_label();
    code.emit(Op::BranchIndexed { index: format.reg, targets: arms.iter().map(|&(_, label)| label).collect() });
    for (format, label) in arms {
        code.place_label(label);
        let size = code.constant(format.bytes().into(), Type::U32);
        let channels = &texel[..format.channels as usize];
        code.compute(Compute::new(Operation::MulWide, Type::U32, address, &[index, size]));
        code.compute(Compute::new(Operation::Add, Type::U64, address, &[base, address]));
        code.guard = Some(Guard { predicate: inside.reg, negated: false });
        load(code, address, format.channel.part(), channels);
        code.guard = None;
        channels.iter().for_each(|&channel| convert(code, format.channel, Value::word(channel)));
        code.emit(Op::Branch(end));
    }
    code.place_label(end);
    for (result, channel) in results.iter().zip(texel) {
        let result = code.output(result, Type::U32)?;
        code.copy(result.reg, channel);
    }
    Ok(())
}

fn load(code: &mut Emitter, base: Value, part: Type, registers: &[Reg]) {
    let address = Address { space: Space::Global, base, offset: 0 };
    code.emit(Op::Load(LoadStore {
        address,
        part,
        registers: registers.into(),
        order: Order { non_coherent: true, ..Order::PLAIN },
    }));
}

fn convert(code: &mut Emitter, channel: Channel, value: Value) {
    let mut apply = |operation, operand: Option<f32>| {
        let operand = operand.map(|number| code.constant(number.to_bits().into(), Type::F32));
        let inputs: Vec<Value> = [value].into_iter().chain(operand).collect();
        code.compute(Compute::new(operation, Type::F32, value, &inputs));
    };
    match channel {
        Channel::Plain(_) => {}
        Channel::Half => apply(Operation::Convert { from: Type::F16 }, None),
        Channel::Normalized(part) => {
            let largest = (1 << (part.bits() - u32::from(part.is_signed()))) - 1;
            apply(Operation::Convert { from: Type::S32 }, None);
            apply(Operation::Div, Some(largest as f32));
            apply(Operation::Max, Some(-1.0));
        }
    }
}
