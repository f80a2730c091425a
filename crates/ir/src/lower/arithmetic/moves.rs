//! `mov`: copies, and packing to and from `{low, high}`.

use ptx::Operand;

use super::Lowering;
use super::integer::integer_type;
use crate::Type::U32;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{Operation, Type, Value};

impl Lowering<'_, '_> {
    pub(super) fn mov(&mut self) -> Lowered {
        let length = self.choice(&[("v2", 2), ("v4", 4)]);
        let ty = self.modifiers.ty()?;
        let (destination, sources) = self.split(1)?;
        match (destination, &sources[0], length) {
            (Operand::Vector(to), Operand::Vector(from), Some(length)) if [to.len(), from.len()] == [length; 2] => {
                self.copy_vector(to, from, ty)
            }
            (_, Operand::Vector(parts), None) if parts.len() > 1 => self.pack(destination, parts, ty),
            (Operand::Vector(parts), whole, None) if parts.len() > 1 => self.unpack(parts, whole, ty),
            (_, _, None) => {
                let (d, inputs) = self.operands(ty, [ty])?;
                self.emit(Operation::Move, ty, d, &inputs)
            }
            _ => Err(Refusal::Unsupported),
        }
    }

    fn copy_vector(&mut self, to: &[Operand], from: &[Operand], ty: Type) -> Lowered {
        let mut copies = Vec::new();
        for source in from {
            let value = self.code.input(source, ty)?;
            copies.push(self.step(Operation::Move, ty, &[value]));
        }
        to.iter().zip(copies).try_for_each(|(destination, copy)| {
            let d = self.code.output(destination, ty)?;
            self.emit(Operation::Move, ty, d, &[copy])
        })
    }

    fn pack(&mut self, destination: &Operand, parts: &[Operand], ty: Type) -> Lowered {
        let part = part_type(ty, parts.len())?;
        let values = parts.iter().map(|operand| self.code.input(operand, part)).collect::<Lowered<Vec<_>>>()?;
        let words = self.code.output(destination, ty)?.regs().map(Value::word);
        words.zip(values.chunks(4 / part.bytes() as usize)).try_for_each(|(word, values)| match *values {
            [low, high] => self.join(word, low, high, part.bits()),
            [a, b, c, d] => {
                let [low, high] = [(); 2].map(|()| self.code.temporary(U32));
                self.join(low, a, b, 8)?;
                self.join(high, c, d, 8)?;
                self.join(word, low, high, 16)
            }
            _ => self.emit(Operation::Move, U32, word, values),
        })
    }

    fn unpack(&mut self, parts: &[Operand], whole: &Operand, ty: Type) -> Lowered {
        let part = part_type(ty, parts.len())?;
        let whole = self.code.input(whole, ty)?;
        for (index, operand) in (0..).zip(parts).filter(|(_, operand)| **operand != Operand::Sink) {
            let position = index * part.bits();
            let d = self.code.output(operand, part)?;
            let word = Value::word(if position < 32 { whole.reg } else { whole.reg.high() });
            if position % 32 == 0 {
                self.emit(Operation::Move, U32, d, &[word])?;
            } else {
                let amount = self.word(position % 32);
                self.emit(Operation::ShiftRight, U32, d, &[word, amount])?;
            }
        }
        Ok(())
    }
}

fn part_type(whole: Type, count: usize) -> Lowered<Type> {
    match (whole.bits(), count) {
        (16, 2) | (32 | 64, 2 | 4) => Ok(integer_type(false, whole.bits() / count as u32)),
        (bits, _) => malformed(format!("`mov` cannot split {bits} bits into {count} parts")),
    }
}
