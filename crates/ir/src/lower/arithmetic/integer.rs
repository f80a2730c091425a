//! Integer arithmetic, with its carry chains.

use super::Lowering;
use crate::Type::{S8, S16, S32, S64, U8, U16, U32, U64};
use crate::refusal::{Lowered, Refusal};
use crate::{Combine, Compute, Mode, Operation, Type, Value, Video, VideoOperation};

pub(super) const INTEGERS: [Type; 6] = [U16, S16, U32, S32, U64, S64];

impl Lowering<'_, '_> {
    pub(super) fn integer(&mut self, opcode: &str) -> Lowered {
        if let Some(part) = self.choice(&[("u16x2", U16), ("s16x2", S16)]) {
            return self.pair_of_halves(opcode, part);
        }
        let sets_carry = self.modifiers.take("cc");
        match opcode {
            _ if sets_carry => self.carry_chain(opcode, true),
            "addc" | "subc" | "madc" => self.carry_chain(opcode, false),
            "add" => self.sum(Operation::Add),
            "sub" => self.sum(Operation::Sub),
            "mul" => self.mul(),
            "mad" => self.mad(),
            "mul24" | "mad24" => self.product_of_24_bits(opcode == "mad24"),
            "div" => self.binary(Operation::Div),
            "rem" => self.binary(Operation::Rem),
            "min" => self.extreme(Operation::Min),
            "max" => self.extreme(Operation::Max),
            "neg" | "abs" => self.sign(opcode == "abs"),
            "sad" => self.sad(),
            "dp4a" | "dp2a" => self.dot_product(opcode == "dp2a"),
            _ => self.bits(opcode),
        }
    }

    fn binary(&mut self, operation: Operation) -> Lowered {
        let ty = self.type_among(&INTEGERS)?;
        self.uniform::<2>(operation, ty, Mode::default())
    }

    fn saturation(&mut self, ty: Type) -> Mode {
        Mode { saturate: ty == S32 && self.modifiers.take("sat"), ..Mode::default() }
    }

    fn sum(&mut self, operation: Operation) -> Lowered {
        let ty = self.type_among(&INTEGERS)?;
        let mode = self.saturation(ty);
        self.uniform::<2>(operation, ty, mode)
    }

    /// Which part of a product is wanted: the operation, its type and the type of its result.
    fn product(&mut self) -> Lowered<(Operation, Type, Type)> {
        let parts = [("lo", Operation::Mul), ("hi", Operation::MulHigh), ("wide", Operation::MulWide)];
        let operation = self.choice(&parts).ok_or(Refusal::Unsupported)?;
        let ty = self.type_among(&INTEGERS)?;
        let result = match ty {
            _ if operation != Operation::MulWide => ty,
            U16 => U32,
            S16 => S32,
            U32 => U64,
            S32 => S64,
            _ => return Err(Refusal::Unsupported),
        };
        Ok((operation, ty, result))
    }

    fn mul(&mut self) -> Lowered {
        let (operation, ty, result) = self.product()?;
        let (d, inputs) = self.operands(result, [ty; 2])?;
        self.emit(operation, ty, d, &inputs)
    }

    fn mad(&mut self) -> Lowered {
        let (operation, ty, result) = self.product()?;
        if operation == Operation::Mul {
            return self.uniform::<3>(Operation::MulAdd, ty, Mode::default());
        }
        let mode = self.saturation(result);
        let (d, [a, b, c]) = self.operands(result, [ty, ty, result])?;
        let product = self.step(operation, ty, &[a, b]);
        self.emit_with(mode, Operation::Add, result, d, &[product, c])
    }

    fn product_of_24_bits(&mut self, adds: bool) -> Lowered {
        let high = self.either("hi", "lo")?;
        let ty = self.type_among(&[U32, S32])?;
        let mode = self.saturation(ty);
        let (destination, sources) = self.split(2 + usize::from(adds))?;
        let [a, b, addend_or_zero] = self.inputs(sources, [ty; 3])?;
        let factors = [a, b].map(|factor| self.field(ty, factor, 0, 24));
        let product = if high {
            let whole = self.step(Operation::MulWide, ty, &factors);
            let amount = self.word(16);
            Value::word(self.step(Operation::ShiftRight, U64, &[whole, amount]).reg)
        } else {
            self.step(Operation::Mul, ty, &factors)
        };
        let d = self.code.output(destination, ty)?;
        self.emit_with(mode, Operation::Add, ty, d, &[product, addend_or_zero])
    }

    /// As in the hardware, a subtraction adds the complement, so its flag is set when nothing was borrowed.
    fn carry_chain(&mut self, opcode: &str, sets_carry: bool) -> Lowered {
        let (stem, uses_carry) = opcode.strip_suffix('c').map_or((opcode, false), |stem| (stem, true));
        let (ty, d, a, b) = match stem {
            "add" | "sub" => {
                let ty = self.type_among(&INTEGERS)?;
                let (d, [a, b]) = self.operands(ty, [ty; 2])?;
                (ty, d, a, if stem == "sub" { self.step(Operation::Not, ty, &[b]) } else { b })
            }
            "mad" => {
                let (operation, ty, result) = self.product()?;
                let (d, [a, b, c]) = self.operands(result, [ty, ty, result])?;
                (result, d, self.step(operation, ty, &[a, b]), c)
            }
            _ => return Err(Refusal::Unsupported),
        };
        let carry_in = if uses_carry { self.code.carry() } else { self.word((stem == "sub").into()) };
        let mut compute = Compute::new(Operation::AddWithCarry, ty, d, &[a, b, carry_in]);
        compute.outputs.push(if sets_carry { self.code.carry() } else { self.code.temporary(U32) });
        self.code.compute(compute);
        Ok(())
    }

    fn extreme(&mut self, operation: Operation) -> Lowered {
        if !self.modifiers.take("relu") {
            return self.binary(operation);
        }
        let ty = self.type_among(&[S32])?;
        let (d, inputs) = self.operands(ty, [ty; 2])?;
        let candidates = [self.step(operation, ty, &inputs), self.word(0)];
        self.emit(Operation::Max, ty, d, &candidates)
    }

    fn pair_of_halves(&mut self, opcode: &str, part: Type) -> Lowered {
        let operation = match opcode {
            "add" => VideoOperation::Add,
            "min" => VideoOperation::Min,
            "max" => VideoOperation::Max,
            _ => return Err(Refusal::Unsupported),
        };
        // Clamping signed halves to the unsigned range is all that `.relu` does.
        let mode = Mode { saturate: opcode != "add" && self.modifiers.take("relu"), ..Mode::default() };
        let (d, [a, b]) = self.operands(U32, [U32; 2])?;
        let video = Video { operation, parts: [part; 2], mask: 0b11, combine: Combine::Merge };
        let zero = self.word(0);
        self.emit_with(mode, Operation::Video(video), U16, d, &[a, b, zero])
    }

    fn sign(&mut self, absolute: bool) -> Lowered {
        let ty = self.type_among(&[S16, S32, S64])?;
        let (d, [a]) = self.operands(ty, [ty])?;
        let zero = self.code.constant(0, ty);
        if !absolute {
            return self.emit(Operation::Sub, ty, d, &[zero, a]);
        }
        let negated = self.step(Operation::Sub, ty, &[zero, a]);
        self.emit(Operation::Max, ty, d, &[a, negated])
    }

    fn sad(&mut self) -> Lowered {
        let ty = self.type_among(&INTEGERS)?;
        let (d, [a, b, c]) = self.operands(ty, [ty; 3])?;
        let ends = [Operation::Max, Operation::Min].map(|end| self.step(end, ty, &[a, b]));
        let distance = self.step(Operation::Sub, ty, &ends);
        self.emit(Operation::Add, ty, d, &[distance, c])
    }

    fn dot_product(&mut self, of_halves: bool) -> Lowered {
        let upper_bytes = of_halves && self.either("hi", "lo")?;
        let part = integer_type(self.either("s32", "u32")?, if of_halves { 16 } else { 8 });
        let byte = integer_type(self.either("s32", "u32")?, 8);
        let (d, [a, b, c]) = self.operands(U32, [U32; 3])?;
        let bytes = self.lowered_by(b, if upper_bytes { 16 } else { 0 });
        self.emit(Operation::DotProduct { part, byte }, U32, d, &[a, bytes, c])
    }
}

/// The type of a byte, a half or a word.
pub(super) fn integer_type(signed: bool, bits: u32) -> Type {
    let (unsigned_type, signed_type) = match bits {
        8 => (U8, S8),
        16 => (U16, S16),
        _ => (U32, S32),
    };
    if signed { signed_type } else { unsigned_type }
}
