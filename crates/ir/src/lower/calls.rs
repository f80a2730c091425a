//! Lowers calls. Arguments and saved registers move by ordinary loads and stores, so checks need no rule for them.

use ptx::{Literal, Operand};

use super::emitter::Emitter;
use super::function::argument_offsets;
use super::scope::{Binding, NameScope};
use super::variables::STACK_ALIGNMENT;
use crate::program::{Item, Symbol};
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{LoadStore, Op, Order, Reg, Type, Value};

/// For arguments and saved registers. Each word of them costs instructions.
const MAX_PUSHED_BYTES: u32 = 256 << 10;

/// The operands of one `call`.
pub(super) struct CallSite<'a> {
    results: &'a [Operand],
    pub callee: &'a str,
    arguments: &'a [Operand],
}

impl CallSite<'_> {
    pub fn parse(instruction: &ptx::Instruction) -> Lowered<CallSite<'_>> {
        let (results, rest) = match &instruction.operands[..] {
            [Operand::List(results), rest @ ..] => (&results[..], rest),
            all => (&[][..], all),
        };
        match rest {
            [Operand::Name(callee), Operand::List(arguments), ..] => Ok(CallSite { results, callee, arguments }),
            [Operand::Name(callee), ..] => Ok(CallSite { results, callee, arguments: &[] }),
            _ => malformed("expected a function to call"),
        }
    }
}

/// Where the caller has an argument, or wants a result.
#[derive(Clone, Copy)]
enum Slot {
    /// A `.param` variable in its frame.
    Stack {
        offset: i32,
        size: u32,
    },
    Register(Value),
}

impl Slot {
    fn size(self) -> u32 {
        match self {
            Slot::Stack { size, .. } => size,
            Slot::Register(value) => 4 << u32::from(value.wide),
        }
    }
}

pub(super) fn call(code: &mut Emitter, instruction: &ptx::Instruction) -> Lowered {
    let site = CallSite::parse(instruction)?;
    let results = slots(code, site.results)?;
    let arguments = slots(code, site.arguments)?;
    let program = code.program;
    let unit = code.body.unit;
    let op = match program.symbol(unit, site.callee) {
        Some(Symbol::Function(item)) if program.function(item).is_kernel => {
            return malformed("a kernel cannot be called");
        }
        Some(Symbol::Function(item)) => Op::Call(function_index(code, item)),
        _ if program.declares_function(unit, site.callee) => {
            return system_call(code, site.callee, &results, &arguments);
        }
        _ => {
            for &target in program.call_graph().address_taken() {
                function_index(code, target);
            }
            Op::CallIndirect(code.input(&Operand::Name(site.callee.into()), Type::U64)?)
        }
    };

    let mut saved: Vec<Reg> = Vec::new();
    if code.body.reentrant {
        saved.extend(code.body.scopes.iter().flat_map(NameScope::registers));
        saved.sort();
    }
    let sizes: Vec<u32> = results.iter().chain(&arguments).map(|slot| slot.size()).collect();
    let offsets: Vec<i32> = argument_offsets(&sizes).collect();
    let save_area = code.body.stack_depth as i32;
    let pushed =
        (4 * saved.len() as u32).next_multiple_of(STACK_ALIGNMENT) + offsets.last().unwrap_or(&0).unsigned_abs();
    if pushed > MAX_PUSHED_BYTES {
        return malformed(format!("the call needs more than the limit of {} KiB of stack", MAX_PUSHED_BYTES >> 10));
    }
    let callee_frame = save_area + pushed as i32;

    code.move_stack_pointer(pushed as i32);
    code.body.stack_depth += pushed;
    for (chunk, registers) in (0..).zip(saved.chunks(4)) {
        move_words(code, Op::Store, save_area + 16 * chunk, registers);
    }
    for (argument, offset) in arguments.iter().zip(&offsets[results.len()..]) {
        match *argument {
            Slot::Stack { offset: from, size } => copy(code, callee_frame + offset, from, size),
            Slot::Register(value) => code.move_value(Op::Store, callee_frame + offset, value),
        }
    }
    code.emit(op);
    for (chunk, registers) in (0..).zip(saved.chunks(4)) {
        move_words(code, Op::Load, save_area + 16 * chunk, registers);
    }
    for (result, offset) in results.iter().zip(&offsets) {
        match *result {
            Slot::Stack { offset: to, size } => copy(code, to, callee_frame + offset, size),
            Slot::Register(value) => code.move_value(Op::Load, callee_frame + offset, value),
        }
    }
    code.body.stack_depth -= pushed;
    code.move_stack_pointer(-(pushed as i32));
    Ok(())
}

/// Functions that the driver supplies.
fn system_call(code: &mut Emitter, name: &str, results: &[Slot], arguments: &[Slot]) -> Lowered {
    let arguments: Vec<Value> = arguments.iter().map(|slot| read_slot(code, *slot)).collect();
    let result = results.first().map(|slot| slot_value(code, *slot));
    let is_pointer = |index: usize| arguments[index].wide;
    code.emit(match (name, &arguments[..], result) {
        ("vprintf", &[format, arguments], Some(result)) if is_pointer(0) && is_pointer(1) => {
            Op::Print { format, arguments, result: result.reg }
        }
        ("__assertfail", &[condition, file, line, function, _], _) if [0, 1, 3].into_iter().all(is_pointer) => {
            Op::AssertionFailed { condition, file, line: line.reg, function }
        }
        ("malloc", &[size], Some(result)) if size.wide && result.wide => Op::Malloc { size, result },
        ("free", &[pointer], _) if pointer.wide => Op::Free(pointer),
        _ => return Err(Refusal::Undefined(name.into())),
    });
    if let (Some(Slot::Stack { offset, .. }), Some(result)) = (results.first(), result) {
        code.move_value(Op::Store, *offset, result);
    }
    Ok(())
}

fn slots(code: &mut Emitter, operands: &[Operand]) -> Lowered<Vec<Slot>> {
    let slot = |operand: &Operand| match operand {
        Operand::Name(name) => match code.binding(name)? {
            Binding::Stack { offset, size } => Ok(Slot::Stack { offset, size }),
            Binding::Register(value) => Ok(Slot::Register(value)),
            _ => Err(Refusal::Unsupported),
        },
        // The callee reads as many of the low bytes as it declares.
        Operand::Literal(Literal::Integer(_)) => Ok(Slot::Register(code.input(operand, Type::U64)?)),
        _ => Err(Refusal::Unsupported),
    };
    operands.iter().map(slot).collect()
}

fn function_index(code: &mut Emitter, function: Item) -> usize {
    *code.function_indices.entry(function).or_insert_with(|| {
        code.functions.push(function);
        code.functions.len() - 1
    })
}

fn slot_value(code: &mut Emitter, slot: Slot) -> Value {
    match slot {
        Slot::Stack { size, .. } => code.allocate(size == 8),
        Slot::Register(value) => value,
    }
}

fn read_slot(code: &mut Emitter, slot: Slot) -> Value {
    let value = slot_value(code, slot);
    if let Slot::Stack { offset, .. } = slot {
        code.move_value(Op::Load, offset, value);
    }
    value
}

impl Emitter<'_> {
    pub(super) fn move_value(&mut self, op: fn(LoadStore) -> Op, offset: i32, value: Value) {
        move_words(self, op, offset, &value.regs().collect::<Vec<_>>());
    }
}

/// Loads or stores consecutive words of the frame, in one instruction where their alignment allows.
fn move_words(code: &mut Emitter, op: fn(LoadStore) -> Op, offset: i32, registers: &[Reg]) {
    let whole = registers.len().is_power_of_two() && offset % (4 * registers.len() as i32) == 0;
    for (index, registers) in (0..).zip(registers.chunks(if whole { registers.len() } else { 1 })) {
        let address = code.stack_address(offset + 4 * index);
        code.emit(op(LoadStore { address, part: Type::U32, registers: registers.into(), order: Order::PLAIN }));
    }
}

fn copy(code: &mut Emitter, to: i32, from: i32, size: u32) {
    let part = if (to | from | size as i32) % 4 == 0 { Type::U32 } else { Type::U8 };
    let registers = [code.temporary(part).reg];
    for offset in (0..size as i32).step_by(part.bytes() as usize) {
        for (op, slot) in [(Op::Load as fn(LoadStore) -> Op, from), (Op::Store, to)] {
            let address = code.stack_address(slot + offset);
            code.emit(op(LoadStore { address, part, registers: registers[..].into(), order: Order::PLAIN }));
        }
    }
}
