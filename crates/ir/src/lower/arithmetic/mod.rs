//! Lowers the instructions that only turn registers into other registers.
//!
//! Rare instructions become a few common operations. The destination is written last, since it may also be a source.

mod bits;
mod compare;
mod convert;
mod float;
mod integer;
mod moves;
mod video;

use ptx::Operand;

use super::emitter::Emitter;
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{Compute, Mode, Operation, Type, Value};

pub(super) fn lower(code: &mut Emitter, instruction: &ptx::Instruction) -> Lowered {
    let is_float = instruction.modifiers.iter().any(|name| Type::named(name).is_some_and(Type::is_float));
    let mut lowering = Lowering { code, instruction, modifiers: Modifiers::new(instruction) };
    match instruction.opcode.as_str() {
        "mov" => lowering.mov(),
        "cvt" => lowering.cvt(),
        "setp" => lowering.setp(),
        "set" => lowering.set(),
        "selp" => lowering.selp(),
        "slct" => lowering.slct(),
        "testp" => lowering.testp(),
        opcode if opcode.starts_with('v') => lowering.video(opcode),
        opcode if is_float => lowering.float(opcode),
        opcode => lowering.integer(opcode),
    }
}

/// One instruction on its way into the kernel.
struct Lowering<'a, 'p> {
    code: &'a mut Emitter<'p>,
    instruction: &'a ptx::Instruction,
    modifiers: Modifiers<'a>,
}

impl<'a> Lowering<'a, '_> {
    /// Takes the next type, which must be one of `allowed`.
    fn type_among(&mut self, allowed: &[Type]) -> Lowered<Type> {
        Some(self.modifiers.ty()?).filter(|ty| allowed.contains(ty)).ok_or(Refusal::Unsupported)
    }

    /// Takes whichever of the named modifiers comes first.
    fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.modifiers.take_map(|modifier| choices.iter().find(|choice| choice.0 == modifier).map(|choice| choice.1))
    }

    /// Takes one of two modifiers, and says whether it was the first.
    fn either(&mut self, first: &str, second: &str) -> Lowered<bool> {
        self.choice(&[(first, true), (second, false)]).ok_or(Refusal::Unsupported)
    }

    /// The destination and `count` sources. All modifiers must be taken by now: an unknown one may add operands.
    fn split(&self, count: usize) -> Lowered<(&'a Operand, &'a [Operand])> {
        self.modifiers.finish()?;
        let ptx::Instruction { opcode, operands, .. } = self.instruction;
        match operands.split_first() {
            Some((destination, sources)) if sources.len() == count => Ok((destination, sources)),
            _ => malformed(format!("`{opcode}` takes {} operands here, not {}", count + 1, operands.len())),
        }
    }

    /// An optional last source that is missing reads as zero.
    fn inputs<const N: usize>(&mut self, sources: &[Operand], types: [Type; N]) -> Lowered<[Value; N]> {
        let mut values = [self.word(0); N];
        for ((value, source), ty) in values.iter_mut().zip(sources).zip(types) {
            *value = self.code.input(source, ty)?;
        }
        Ok(values)
    }

    fn operands<const N: usize>(&mut self, result: Type, types: [Type; N]) -> Lowered<(Value, [Value; N])> {
        let (destination, sources) = self.split(N)?;
        Ok((self.code.output(destination, result)?, self.inputs(sources, types)?))
    }

    /// Lowers the whole instruction to one operation on `N` operands of one type.
    fn uniform<const N: usize>(&mut self, operation: Operation, ty: Type, mode: Mode) -> Lowered {
        let (d, inputs) = self.operands(ty, [ty; N])?;
        self.emit_with(mode, operation, ty, d, &inputs)
    }

    fn emit(&mut self, operation: Operation, ty: Type, output: Value, inputs: &[Value]) -> Lowered {
        self.emit_with(Mode::default(), operation, ty, output, inputs)
    }

    fn emit_with(&mut self, mode: Mode, operation: Operation, ty: Type, output: Value, inputs: &[Value]) -> Lowered {
        self.code.compute(Compute { mode, ..Compute::new(operation, ty, output, inputs) });
        Ok(())
    }

    /// Computes into a new temporary.
    fn step(&mut self, operation: Operation, ty: Type, inputs: &[Value]) -> Value {
        self.step_with(Mode::default(), operation, ty, inputs)
    }

    fn step_with(&mut self, mode: Mode, operation: Operation, ty: Type, inputs: &[Value]) -> Value {
        let output = self.code.temporary(match operation {
            Operation::Compare(_) | Operation::LeadingZeros => Type::U32,
            Operation::MulWide if ty.bytes() == 4 => Type::U64,
            _ => ty,
        });
        self.code.compute(Compute { mode, ..Compute::new(operation, ty, output, inputs) });
        output
    }

    fn word(&mut self, bits: u32) -> Value {
        self.code.constant(bits.into(), Type::U32)
    }

    /// `length` bits of a word from `position`, extended as `ty` says.
    fn field(&mut self, ty: Type, word: Value, position: u32, length: u32) -> Value {
        let inputs = [word, self.word(position), self.word(length)];
        self.step(Operation::ExtractField, ty, &inputs)
    }

    /// Shifts a word down by `bits`, to where a narrow value belongs.
    fn lowered_by(&mut self, word: Value, bits: u32) -> Value {
        let amount = self.word(bits);
        if bits == 0 { word } else { self.step(Operation::ShiftRight, Type::U32, &[word, amount]) }
    }

    /// Joins two values of 8 or 16 bits.
    fn join(&mut self, output: Value, low: Value, high: Value, bits: u32) -> Lowered {
        let selector = self.word(if bits == 8 { 0x0040 } else { 0x5410 });
        self.emit(Operation::Permute, Type::U32, output, &[low, high, selector])
    }
}

/// The two destinations of `d|p`, or the one.
fn destinations(operand: &Operand) -> (&Operand, Option<&Operand>) {
    match operand {
        Operand::Pair(first, second) => (first, Some(second)),
        only => (only, None),
    }
}
