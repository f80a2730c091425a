//! Lowers the operations on an `mbarrier` to stores, atomics and loads of its state.

use ptx::Operand;

use super::emitter::Emitter;
use super::memory::space;
use super::operands;
use crate::mbarrier::{COUNT_BITS, COUNT_MASK};
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{
    Address, Atomic, AtomicOperation, Comparison, Compute, LoadStore, Op, Operation, Order, Scope, Space, Strength,
    Type, Value,
};

pub(super) const RELAXED: Order = Order { strength: Strength::Atomic(Scope::Block), on_mbarrier: true, ..Order::PLAIN };
pub(super) const RELEASE: Order = Order { release: true, ..RELAXED };

pub(super) fn lower(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    let space = space(modifiers);
    let is_ordered = !modifiers.take("relaxed");
    let scope = if modifiers.take("cluster") { Scope::Cluster } else { Scope::Block };
    let relaxed = Order { strength: Strength::Atomic(scope), ..RELAXED };
    modifiers.ignore(|name| matches!(name, "b64" | "acquire" | "release" | "cta" | "noComplete"));
    let zero = code.constant(0, Type::U32);
    let one = code.constant(1, Type::U32);
    let leaves = modifiers.take("arrive_drop");
    if leaves || modifiers.take("arrive") {
        let [state, barrier, rest @ ..] = &instruction.operands[..] else {
            return malformed("expected a state and an address");
        };
        let given = rest.first().map(|operand| code.input(operand, Type::U32)).transpose()?;
        let amounts =
            if modifiers.take("expect_tx") { [one, given.unwrap_or(zero)] } else { [given.unwrap_or(one), zero] };
        let barrier = code.address(barrier, space)?;
        let state = code.output(state, Type::U64)?;
        update(code, barrier, amounts, leaves, Some(state), Order { release: is_ordered, ..relaxed });
    } else if modifiers.take("test_wait") || modifiers.take("try_wait") {
        test(code, instruction, space, modifiers.take("parity"), Order { acquire: is_ordered, ..relaxed })?;
    } else if modifiers.take("init") {
        let [barrier, count] = operands(instruction)?;
        let count = code.input(count, Type::U32)?;
        let both_fields = code.constant(1 << COUNT_BITS | 1, Type::U32);
        let state = code.temporary(Type::U64);
        code.compute(Compute::new(Operation::MulWide, Type::U32, state, &[count, both_fields]));
        let barrier = code.address(barrier, space)?;
        code.emit(Op::Store(whole(barrier, state, Order { on_mbarrier: true, ..Order::PLAIN })));
    } else if let Some(expects) =
        modifiers.take_map(|name| ["complete_tx", "expect_tx"].iter().position(|known| *known == name))
    {
        let [barrier, bytes] = operands(instruction)?;
        let barrier = code.address(barrier, space)?;
        let bytes = code.input(bytes, Type::U32)?;
        let bytes = if expects == 1 { bytes } else { code.computed(Operation::Sub, Type::U32, &[zero, bytes]) };
        update(code, barrier, [zero, bytes], false, None, RELAXED);
    } else if modifiers.take("pending_count") {
        let [count, state] = operands(instruction)?;
        let inputs = [code.input(state, Type::U32)?, code.constant(COUNT_MASK, Type::U32)];
        let count = code.output(count, Type::U32)?;
        code.compute(Compute::new(Operation::And, Type::U32, count, &inputs));
    } else if !modifiers.take("inval") {
        return Err(Refusal::Unsupported);
    }
    Ok(())
}

/// `amounts` are the arrivals, and the bytes to await.
pub(super) fn update(
    code: &mut Emitter,
    address: Address,
    amounts: [Value; 2],
    leaves: bool,
    result: Option<Value>,
    order: Order,
) {
    let operand = code.temporary(Type::U64);
    operand.regs().zip(amounts).for_each(|(word, amount)| code.copy(word, amount.reg));
    let operation = AtomicOperation::Arrive { leaves };
    code.emit(Op::Atomic(Atomic {
        operation,
        ty: Type::U64,
        address,
        operand,
        expected: None,
        result,
        upper: None,
        order,
    }));
}

/// A test that fails orders nothing, so only one that succeeds goes on to acquire.
fn test(code: &mut Emitter, instruction: &ptx::Instruction, space: Space, by_parity: bool, order: Order) -> Lowered {
    let [result, barrier, phase, ..] = &instruction.operands[..] else {
        return malformed("expected a predicate, an address and a phase");
    };
    let awaited = parity_bit(code, phase, by_parity)?;
    let barrier = code.address(barrier, space)?;
    let state = code.temporary(Type::U64);
    code.emit(Op::Load(whole(barrier, state, Order { reads_flag: true, ..RELAXED })));
    let difference = code.computed(Operation::Xor, Type::U32, &[Value::word(state.reg.high()), awaited]);
    let zero = code.constant(0, Type::S32);
    let result = code.output(result, Type::Pred)?;
    code.compute(Compute::new(Operation::Compare(Comparison::LESS), Type::S32, result, &[difference, zero]));
    code.emit_if(result, true, Op::Load(whole(barrier, state, Order { asynchronous: true, ..order })));
    Ok(())
}

/// A word whose top bit is the parity of the phase that `operand` names.
fn parity_bit(code: &mut Emitter, operand: &Operand, is_parity: bool) -> Lowered<Value> {
    if !is_parity {
        return Ok(Value::word(code.input(operand, Type::U64)?.reg.high()));
    }
    let inputs = [code.input(operand, Type::U32)?, code.constant(31, Type::U32)];
    Ok(code.computed(Operation::ShiftLeft, Type::U32, &inputs))
}

fn whole(address: Address, state: Value, order: Order) -> LoadStore {
    LoadStore { address, part: Type::U32, registers: state.regs().collect(), order }
}
