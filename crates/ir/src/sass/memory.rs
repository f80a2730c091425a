//! Loads, stores and atomics.

use smallvec::SmallVec;

use super::lowering::Lowering;
use super::operand::{Area, Memory, Operand, Register, Storage, integer_type};
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{
    Address, Atomic, AtomicOperation, Comparison, Guard, LoadStore, NARROW_GLOBAL_WINDOW, Op, Operation, Order, Reg,
    Scope, SharedVariable, Space, Strength, Type, Value,
};

/// Fermi's opcodes whose address has 64 bits if they are marked `.E`.
pub(super) const GENERIC: [&str; 5] = ["LD", "LDU", "ST", "ATOM", "RED"];

/// Fermi has a lock for each word of shared memory, modulo 1 KiB. We keep them past its end.
const LOCKS: u32 = 0x10_0000;
const LOCK_BYTES: u32 = 1 << 10;

const IN_BLOCK: Order = Order { strength: Strength::Atomic(Scope::Block), ..Order::PLAIN };
const RELAXED: Order = Order { strength: Strength::Atomic(Scope::Device), ..Order::PLAIN };

pub(super) fn lower(code: &mut Lowering, opcode: &str, modifiers: &mut Modifiers) -> Option<Lowered> {
    Some(match opcode {
        "GLD" | "LD" | "LDU" => code.transfer(Area::Global, true, modifiers),
        "GST" | "ST" => code.transfer(Area::Global, false, modifiers),
        "G2R" | "LDS" => code.transfer(Area::Shared, true, modifiers),
        "R2G" | "STS" => code.transfer(Area::Shared, false, modifiers),
        "LLD" | "LDL" => code.transfer(Area::Local, true, modifiers),
        "LST" | "STL" => code.transfer(Area::Local, false, modifiers),
        "LDC" => code.transfer(Area::Implied, true, modifiers),
        "GATOM" | "ATOM" | "GRED" | "RED" => code.atomic(opcode.ends_with("ATOM"), modifiers),
        "LDSLK" => code.load_and_lock(),
        "STSUL" => code.store_and_unlock(),
        _ => return None,
    })
}

fn memory_of(operand: Operand, implied: Area) -> Lowered<Memory> {
    match operand.storage {
        Storage::Memory(memory @ Memory { area: Area::Implied, .. }) if implied != Area::Implied => {
            Ok(Memory { area: implied, ..memory })
        }
        Storage::Memory(memory @ Memory { area: Area::Constant(_), .. }) if implied == Area::Implied => Ok(memory),
        Storage::Memory(memory) if memory.area == implied && implied != Area::Implied => Ok(memory),
        _ => malformed("expected an address in the memory that this instruction reaches"),
    }
}

fn atomic_operation(name: &str) -> Option<AtomicOperation> {
    Some(match name {
        "ADD" | "IADD" => AtomicOperation::Add,
        "MIN" | "IMIN" => AtomicOperation::Min,
        "MAX" | "IMAX" => AtomicOperation::Max,
        "INC" => AtomicOperation::Increment,
        "DEC" => AtomicOperation::Decrement,
        "AND" => AtomicOperation::And,
        "OR" => AtomicOperation::Or,
        "XOR" => AtomicOperation::Xor,
        "EXCH" => AtomicOperation::Exchange,
        "CAS" => AtomicOperation::CompareAndSwap,
        _ => return None,
    })
}

impl Lowering<'_> {
    fn transfer(&mut self, area: Area, loads: bool, modifiers: &mut Modifiers) -> Lowered {
        let order = modifiers.take_map(|modifier| match modifier {
            "CV" | "WT" => Some(Order { strength: Strength::Volatile, ..Order::PLAIN }),
            "CG" => Some(RELAXED),
            "CA" | "CS" | "WB" | "LU" => Some(Order::PLAIN),
            _ => None,
        });
        let order = order.unwrap_or(Order::PLAIN);
        let is_wide = modifiers.take("E");
        let bits = modifiers.take_map(|modifier| {
            modifier.trim_start_matches(['S', 'U']).parse().ok().filter(|bits| [64, 128].contains(bits))
        });
        let count = bits.map_or(1, |bits: u32| bits / 32);
        // `R2G` names the register's type and the memory's.
        let types = [(); 2].map(|()| modifiers.take_map(integer_type));
        let [first, second] = self.operands()?;
        let (data, place) = if loads { (first, second) } else { (second, first) };
        let part = place.part.or(types.into_iter().flatten().min_by_key(|ty| ty.bytes())).unwrap_or(Type::U32);
        let memory = memory_of(place, area)?;

        if !loads {
            let registers = match count {
                1 => [self.read(&data, Type::U32)?][..].into(),
                _ => self.run_of(&data, count)?.into_iter().map(|register| self.register(register)).collect(),
            };
            let address = self.address(memory, part, is_wide)?;
            self.emit(Op::Store(LoadStore { address, part, registers, order }));
            return Ok(());
        }
        // These may be arguments, which are not in memory.
        let words = if area == Area::Implied || area == Area::Shared && self.section.is_tesla() {
            let step = if self.section.is_tesla() { 1 } else { 4 };
            let word = |index| Memory { offset: memory.offset.wrapping_add(step * index as i32), ..memory };
            (0..count).map(|index| self.read_memory(word(index), part)).collect::<Result<_, _>>()?
        } else {
            self.load(memory, part, count, order, is_wide)?
        };
        self.write_run(&data, &words)
    }

    fn write_run(&mut self, to: &Operand, words: &[Reg]) -> Lowered {
        if let [word] = words {
            return self.write(to, *word);
        }
        let registers = self.run_of(to, words.len() as u32)?;
        registers.into_iter().zip(words).for_each(|(register, word)| self.assign(register, *word));
        Ok(())
    }

    pub fn load(
        &mut self,
        memory: Memory,
        part: Type,
        count: u32,
        order: Order,
        is_wide: bool,
    ) -> Lowered<SmallVec<[Reg; 4]>> {
        let address = self.address(memory, part, is_wide)?;
        let registers: SmallVec<_> = (0..count).map(|_| self.fresh()).collect();
        self.emit(Op::Load(LoadStore { address, part, registers: registers.clone(), order }));
        Ok(registers)
    }

    fn address(&mut self, memory: Memory, part: Type, is_wide: bool) -> Lowered<Address> {
        let base = self.register(memory.base);
        let offset = self.byte_offset(memory, part);
        let space = match memory.area {
            // Tesla's arguments lie in shared memory, but ours do not. `read_memory` has answered the reads.
            Area::Shared if memory.base == Register::Zero && offset.cast_unsigned() < self.shared[0].address => {
                return Err(Refusal::Undefined("a write to the arguments".into()));
            }
            Area::Shared => Space::Shared,
            Area::Local => Space::Local,
            _ => {
                let high = match memory.base {
                    Register::General(low) if is_wide => self.register(Register::General(low + 1)),
                    _ => self.word(if is_wide { 0 } else { NARROW_GLOBAL_WINDOW }),
                };
                return Ok(Address { space: Space::Global, base: self.pair([base, high]), offset });
            }
        };
        if !self.section.is_tesla() {
            // The offset has 24 bits, and CUDA 4 prints it without its sign.
            return Ok(Address { space, base: Value::word(base), offset: offset << 8 >> 8 });
        }
        let moved = self.with_word(Operation::Add, base, offset as u32);
        let moved = self.field(moved, 0, Type::U16);
        let at = if memory.advances { self.apply(Operation::Move, &[base]) } else { moved };
        if memory.advances {
            self.assign(memory.base, moved);
        }
        Ok(Address { space, base: Value::word(at), offset: 0 })
    }

    fn atomic(&mut self, returns: bool, modifiers: &mut Modifiers) -> Lowered {
        let operation = modifiers.take_map(atomic_operation).ok_or(Refusal::Unsupported)?;
        let is_wide = modifiers.take("E");
        let ty = modifiers.take_map(|modifier| match modifier {
            "U32" => Some(Type::U32),
            "S32" => Some(Type::S32),
            "U64" | "64" => Some(Type::U64),
            _ => None,
        });
        let ty = ty.unwrap_or(Type::U32);
        let (to, place, expected, operand) = match (returns, operation) {
            (true, AtomicOperation::CompareAndSwap) => {
                self.operands().map(|[to, at, old, new]| (Some(to), at, Some(old), new))?
            }
            (false, AtomicOperation::CompareAndSwap) => return Err(Refusal::Unsupported),
            (true, _) => self.operands().map(|[to, at, value]| (Some(to), at, None, value))?,
            (false, _) => self.operands().map(|[at, value]| (None, at, None, value))?,
        };
        let expected = expected.map(|old| self.value(&old, ty)).transpose()?;
        let operand = self.value(&operand, ty)?;
        let address = self.address(memory_of(place, Area::Global)?, ty, is_wide)?;
        let old = self.file.allocate(ty.is_wide());
        self.emit(Op::Atomic(Atomic {
            operation,
            ty,
            address,
            operand,
            expected,
            result: Some(old),
            upper: None,
            order: RELAXED,
        }));
        to.map_or(Ok(()), |to| self.write_run(&to, &old.regs().collect::<Vec<_>>()))
    }

    fn value(&mut self, operand: &Operand, ty: Type) -> Lowered<Value> {
        if !ty.is_wide() {
            return self.read(operand, ty).map(Value::word);
        }
        let run = self.run_of(operand, 2)?;
        let words = [run[0], run[1]].map(|register| self.register(register));
        Ok(self.pair(words))
    }

    fn load_and_lock(&mut self) -> Lowered {
        let [locked, to, place] = self.operands()?;
        let memory = memory_of(place, Area::Shared)?;
        let was_held = self.swap_lock(memory, true)?;
        let taken = self.with_word(Operation::Compare(Comparison::EQUAL), was_held, 0);
        let guard = self.guard;
        let predicate = guard.map_or(taken, |guard| self.apply(Operation::And, &[guard.predicate, taken]));
        self.guard = Some(Guard { predicate, negated: false });
        let word = self.load(memory, Type::U32, 1, IN_BLOCK, false)?;
        self.write(&to, word[0])?;
        self.guard = guard;
        self.write(&locked, taken)
    }

    fn store_and_unlock(&mut self) -> Lowered {
        let [place, data] = self.operands()?;
        let memory = memory_of(place, Area::Shared)?;
        let address = self.address(memory, Type::U32, false)?;
        let registers = [self.read(&data, Type::U32)?][..].into();
        self.emit(Op::Store(LoadStore { address, part: Type::U32, registers, order: IN_BLOCK }));
        self.swap_lock(memory, false).map(drop)
    }

    /// Takes or frees the lock of a word, and gives what it held.
    fn swap_lock(&mut self, memory: Memory, takes: bool) -> Lowered<Reg> {
        if self.shared.len() == 1 {
            let name = "the locks of shared memory".into();
            let size = Some(LOCK_BYTES);
            self.shared.push(SharedVariable { name, address: LOCKS, size, reserved: true });
        }
        let word = self.address(memory, Type::U32, false)?;
        let at = self.with_word(Operation::Add, word.base.reg, word.offset as u32);
        let base = Value::word(self.with_word(Operation::And, at, LOCK_BYTES - 4));
        let old = self.fresh();
        let operand = Value::word(self.word(takes.into()));
        self.emit(Op::Atomic(Atomic {
            upper: None,
            operation: AtomicOperation::Exchange,
            ty: Type::U32,
            address: Address { space: Space::Shared, base, offset: LOCKS as i32 },
            operand,
            expected: None,
            result: Some(Value::word(old)),
            order: IN_BLOCK,
        }));
        Ok(old)
    }
}
