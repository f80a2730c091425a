//! Lowers `cp.async`. A copy is a load and a store, done at once; both are marked, so that checks can tell who
//! comes to their bytes too early.

use ptx::{Literal, Operand};

use super::emitter::Emitter;
use super::memory::space;
use super::{bulk, mbarrier, operands};
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{Address, Comparison, Compute, Copies, LoadStore, Op, Operation, Order, Space, Type, Value};

pub(super) fn lower(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    modifiers.ignore(|name| name.starts_with("L2::"));
    if modifiers.take("bulk") {
        return bulk::lower(code, instruction, modifiers);
    }
    modifiers.ignore(|name| matches!(name, "ca" | "cg" | "b64"));
    if modifiers.take("commit_group") {
        code.emit(Op::Copies(Copies::Commit));
    } else if modifiers.take("wait_all") {
        code.emit(Op::Copies(Copies::Commit));
        code.emit(Op::Copies(Copies::Wait(0)));
    } else if modifiers.take("wait_group") {
        let [groups] = operands(instruction)?;
        code.emit(Op::Copies(Copies::Wait(constant(groups)?)));
    } else if modifiers.take("mbarrier") && modifiers.take("arrive") {
        let [barrier] = operands(instruction)?;
        let barrier = code.address(barrier, space(modifiers))?;
        // Unless told otherwise, it first adds the arrival that it then makes.
        let amounts = [modifiers.take("noinc").into(), 0].map(|amount| code.constant(amount, Type::U32));
        code.emit(Op::Copies(Copies::Track(barrier)));
        mbarrier::update(code, barrier, amounts, false, None, mbarrier::RELEASE);
    } else if space(modifiers) == Space::Shared && modifiers.take("global") {
        let has_policy = instruction.modifiers.iter().any(|modifier| modifier == "L2::cache_hint");
        element(code, &instruction.operands[..instruction.operands.len().saturating_sub(has_policy.into())])?;
    } else {
        return Err(Refusal::Unsupported);
    }
    Ok(())
}

fn element(code: &mut Emitter, operands: &[Operand]) -> Lowered {
    let [to, from, size, rest @ ..] = operands else { return malformed("expected two addresses and a size") };
    let size @ (4 | 8 | 16) = constant(size)? else { return malformed("a copy moves 4, 8 or 16 bytes") };
    let to = code.address(to, Space::Shared)?;
    let from = code.address(from, Space::Global)?;
    let (load, store) = halves(code, to, from, size);
    match rest.first().filter(|available| constant(available) != Ok(size)) {
        None => code.emit(Op::Load(load)),
        Some(available) => {
            let available = code.input(available, Type::U32)?;
            let zero = code.constant(0, Type::U32);
            load.registers.iter().for_each(|word| code.copy(*word, zero.reg));
            if code.predicates.contains(&available.reg) {
                code.emit_if(available, false, Op::Load(load));
            } else {
                load_part(code, load, available);
            }
        }
    }
    code.emit(Op::Store(store));
    Ok(())
}

/// Loads the first `available` bytes. Those after them are not read, and need not exist.
fn load_part(code: &mut Emitter, load: LoadStore, available: Value) {
    let size = code.constant(load.bytes().into(), Type::U32);
    let end = code.new_label();
    let is_short = code.computed(Operation::Compare(Comparison::LESS), Type::U32, &[available, size]);
    code.emit_if(is_short, false, Op::Load(load.clone()));
    code.emit_if(is_short, false, Op::Branch(end));
    let byte = code.temporary(Type::U8);
    let eight = code.constant(8, Type::U32);
    for index in 0..load.bytes() {
        let [loaded, shift] = [index, index % 4 * 8].map(|number| code.constant(number.into(), Type::U32));
        let is_done = code.computed(Operation::Compare(Comparison::EQUAL), Type::U32, &[available, loaded]);
        code.emit_if(is_done, true, Op::Branch(end));
        let address = Address { offset: load.address.offset.wrapping_add_unsigned(index), ..load.address };
        code.emit(Op::Load(LoadStore {
            address,
            part: Type::U8,
            registers: byte.regs().collect(),
            order: Order::PLAIN,
        }));
        let word = Value::word(load.registers[index as usize / 4]);
        code.compute(Compute::new(Operation::InsertField, Type::U32, word, &[byte, word, shift, eight]));
    }
    code.place_label(end);
}

fn halves(code: &mut Emitter, to: Address, from: Address, size: u32) -> (LoadStore, LoadStore) {
    let registers = (0..size / 4).map(|_| code.temporary(Type::U32).reg).collect();
    let load =
        LoadStore { address: from, part: Type::U32, registers, order: Order { asynchronous: true, ..Order::PLAIN } };
    let store = LoadStore { address: to, ..load.clone() };
    (load, store)
}

pub(super) fn constant(operand: &Operand) -> Lowered<u32> {
    match operand {
        Operand::Literal(Literal::Integer(number)) => Ok(*number as u32),
        _ => malformed("expected a constant"),
    }
}
