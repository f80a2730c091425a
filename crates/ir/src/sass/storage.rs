//! Reading and writing operands, wherever they live.

use super::lowering::{LOCAL_BYTES, Lowering, TESLA_ARGUMENTS};
use super::operand::{Area, Memory, Operand, Register, Storage};
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{InitialValue, Operation, Order, Reg, Special, Type, Value};

const FERMI_ARGUMENTS: u32 = 0x20;
/// Where in constant bank 1 Fermi finds the top of its stack.
const FERMI_STACK: u32 = 0x100;

impl Lowering<'_> {
    /// The operand as a whole word, extended from `ty`, with its signs applied.
    pub fn read(&mut self, operand: &Operand, ty: Type) -> Lowered<Reg> {
        let mut value = match operand.storage {
            Storage::Register(register) => {
                let whole = self.register(register);
                self.field(whole, operand.shift, if operand.part.is_some() { narrowed(ty, 2) } else { ty })
            }
            Storage::Number(number) => {
                // Fermi's short immediates have 20 bits, and CUDA 4 prints them without their sign.
                let is_short = !self.section.is_tesla() && !self.statement().opcode().ends_with("32I");
                let word = self.word(if is_short && number >> 19 == 1 { number | !0 << 20 } else { number });
                self.field(word, 0, ty)
            }
            Storage::Memory(memory) => {
                let part = self.read_memory(memory, operand.part.unwrap_or(ty))?;
                self.field(part, 0, ty)
            }
        };
        let zero = self.word(0);
        if operand.absolute {
            let negative = self.apply(Operation::Sub, &[zero, value]);
            value = self.typed(Operation::Max, Type::S32, &[value, negative]);
        }
        if operand.negated {
            value = self.apply(Operation::Sub, &[zero, value]);
        }
        Ok(if operand.inverted { self.apply(Operation::Not, &[value]) } else { value })
    }

    pub fn read_all<const N: usize>(&mut self, operands: [Operand; N], ty: Type) -> Lowered<[Reg; N]> {
        let mut values = [Reg(0); N];
        for (value, operand) in values.iter_mut().zip(operands) {
            *value = self.read(&operand, ty)?;
        }
        Ok(values)
    }

    /// Writes a result that has no carry and no overflow.
    pub fn write(&mut self, operand: &Operand, value: Reg) -> Lowered {
        self.set_flags(operand, value, None);
        self.write_value(operand, value)
    }

    pub fn write_value(&mut self, operand: &Operand, value: Reg) -> Lowered {
        let Storage::Register(register) = operand.storage else { return malformed("a result needs a register") };
        let value = match register {
            Register::Address(_) => self.field(value, 0, Type::U16),
            _ if operand.part.is_some() => {
                let whole = self.register(register);
                self.insert(value, whole, operand.shift, 16)
            }
            _ => value,
        };
        self.assign(register, value);
        Ok(())
    }

    /// The part of `word` that begins at bit `shift`, extended as `ty` says.
    pub fn field(&mut self, word: Reg, shift: u32, ty: Type) -> Reg {
        if shift == 0 && ty.bytes() == 4 { word } else { self.bits(word, shift, ty.bits(), ty.is_signed()) }
    }

    pub fn bits(&mut self, word: Reg, shift: u32, length: u32, signed: bool) -> Reg {
        let inputs = [word, self.word(shift), self.word(length)];
        self.typed(Operation::ExtractField, if signed { Type::S32 } else { Type::U32 }, &inputs)
    }

    pub fn insert(&mut self, field: Reg, word: Reg, shift: u32, length: u32) -> Reg {
        let inputs = [field, word, self.word(shift), self.word(length)];
        self.apply(Operation::InsertField, &inputs)
    }

    pub fn pair(&mut self, words: [Reg; 2]) -> Value {
        let pair = self.file.allocate(true);
        pair.regs().zip(words).for_each(|(to, from)| self.copy(to, from));
        pair
    }

    /// The register of an operand, and those after it that a wider value fills.
    pub fn run_of(&self, operand: &Operand, count: u32) -> Lowered<Vec<Register>> {
        match operand.storage {
            Storage::Register(Register::General(first)) => Ok((first..first + count).map(Register::General).collect()),
            Storage::Register(Register::Zero) => Ok(vec![Register::Zero; count as usize]),
            _ => malformed("expected a general register"),
        }
    }

    /// Constants and shared memory, which any instruction can read.
    pub fn read_memory(&mut self, memory: Memory, part: Type) -> Lowered<Reg> {
        let at = self.byte_offset(memory, part) as u32;
        let word = match (memory.area, memory.base) {
            (Area::Constant(bank), Register::Zero) => self.constant(bank, at & !3)?,
            (Area::Constant(_), _) => return Err(Refusal::Undefined("an index into constant memory".into())),
            (Area::Shared, Register::Zero) if at < TESLA_ARGUMENTS => self.dimensions(at / 4),
            (Area::Shared, Register::Zero) if at < self.shared[0].address => {
                self.argument((at & !3) - TESLA_ARGUMENTS)?
            }
            (Area::Shared, _) => return Ok(self.load(memory, part, 1, Order::PLAIN, false)?[0]),
            _ => return malformed("only a load can read this memory"),
        };
        Ok(self.field(word, at % 4 * 8, part))
    }

    /// Tesla counts shared and constant memory in units of what it reads.
    pub fn byte_offset(&self, memory: Memory, part: Type) -> i32 {
        let is_scaled = self.section.is_tesla() && matches!(memory.area, Area::Shared | Area::Constant(_));
        memory.offset.wrapping_mul(if is_scaled { part.bytes() as i32 } else { 1 })
    }

    /// One of the first four words of Tesla's shared memory.
    fn dimensions(&mut self, word: u32) -> Reg {
        use Special::{BlockIndex, BlockSize, GridSize};
        let halves = match word {
            0 => [InitialValue::Word(0), InitialValue::Special(BlockSize(0))],
            1 => [BlockSize(1), BlockSize(2)].map(InitialValue::Special),
            2 => [GridSize(0), GridSize(1)].map(InitialValue::Special),
            _ => [BlockIndex(0), BlockIndex(1)].map(InitialValue::Special),
        };
        let [low, high] = halves.map(|half| self.file.initial_value(half));
        self.insert(high, low, 16, 16)
    }

    fn argument(&mut self, offset: u32) -> Lowered<Reg> {
        let given = self.argument_bytes();
        if offset >= given {
            return malformed(format!("this reads byte {offset} of the arguments, and there are {given}"));
        }
        Ok(self.file.initial_value(InitialValue::Argument(offset)))
    }

    fn constant(&mut self, bank: u32, at: u32) -> Lowered<Reg> {
        let given = self.setup.constants.get(&bank).and_then(|words| words.get(at as usize / 4));
        let is_fermi = !self.section.is_tesla();
        let initial_value = match (bank, at, given) {
            (0, 0x8..0x14, _) if is_fermi => InitialValue::Special(Special::BlockSize(at as usize / 4 - 2)),
            (0, 0x14..FERMI_ARGUMENTS, _) if is_fermi => InitialValue::Special(Special::GridSize(at as usize / 4 - 5)),
            (0, FERMI_ARGUMENTS.., _) if is_fermi => return self.argument(at - FERMI_ARGUMENTS),
            (1, FERMI_STACK, _) if is_fermi => InitialValue::Word(LOCAL_BYTES),
            (.., Some(&word)) => InitialValue::Word(word),
            _ => {
                let index = at / 4;
                let what = format!("word {index} of constant bank {bank} (give it with `--constants {bank}=...`)");
                return Err(Refusal::Undefined(what));
            }
        };
        Ok(self.file.initial_value(initial_value))
    }
}

/// `ty`, or the type of its sign with so many bytes if that is narrower.
pub(super) fn narrowed(ty: Type, bytes: u32) -> Type {
    match (bytes, ty.is_signed()) {
        _ if bytes >= ty.bytes() => ty,
        (1, false) => Type::U8,
        (1, true) => Type::S8,
        (_, false) => Type::U16,
        (_, true) => Type::S16,
    }
}
