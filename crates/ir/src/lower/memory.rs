//! Lowers loads, stores, atomics, fences and conversions between address spaces.

use ptx::Operand;
use smallvec::SmallVec;

use super::emitter::Emitter;
use super::operands;
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{
    Atomic, AtomicOperation, Comparison, Compute, Fence, FenceCovers, Handshake, InitialValue, LoadStore, Op,
    Operation, Order, Proxy, Scope, Space, Strength, Type, UpperHalf, Value,
};

pub(super) fn load(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    let [data, address, ..] = &instruction.operands[..] else { return malformed("expected a register and an address") };
    let load = transfer(code, modifiers, address, data, Emitter::output)?;
    let in_arguments = load.address.space == Space::Param
        && load.address.base == code.constant(0, Type::U32)
        && load.part == Type::U32
        && load.address.offset % 4 == 0;
    match u32::try_from(load.address.offset) {
        Ok(offset) if in_arguments => {
            for (word, &register) in (0..).zip(&load.registers) {
                let argument = code.initial_value(InitialValue::Argument(offset + 4 * word));
                code.copy(register, argument);
            }
        }
        _ => code.emit(Op::Load(load)),
    }
    Ok(())
}

pub(super) fn store(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    let [address, data, ..] = &instruction.operands[..] else { return malformed("expected an address and a value") };
    let input = |code: &mut Emitter, operand: &Operand, ty| match operand {
        Operand::Sink => Err(Refusal::Unsupported),
        _ => code.input(operand, ty),
    };
    let store = transfer(code, modifiers, address, data, input)?;
    code.emit(Op::Store(store));
    Ok(())
}

fn transfer<'a>(
    code: &mut Emitter<'a>,
    modifiers: &mut Modifiers,
    address: &Operand,
    data: &Operand,
    resolve: impl Fn(&mut Emitter<'a>, &Operand, Type) -> Lowered<Value>,
) -> Lowered<LoadStore> {
    let space = space(modifiers);
    let ty = modifiers.ty()?;
    let elements = elements(modifiers, data)?;
    let mut order = order(modifiers, Strength::Plain);
    // Before sm_70 PTX had no relaxed accesses, and libraries bypassed the cache instead.
    let bypasses_cache = modifiers.take("cg") | modifiers.take("cv");
    if bypasses_cache && !order.is_strong() && code.program.units[code.body.unit].module.target < 70 {
        order.strength = Strength::Atomic(Scope::Device);
    }
    order.non_coherent = modifiers.take("nc");
    modifiers.ignore(|name| matches!(name, "weak" | "ca" | "cs" | "lu" | "wb" | "wt") || is_cache_hint(name));
    modifiers.finish()?;

    let address = code.address(address, space)?;
    let mut registers = SmallVec::new();
    for element in elements {
        registers.extend(resolve(code, element, ty)?.regs());
    }
    let part = match ty.bytes() {
        1 | 2 if !ty.is_float() => ty,
        2 => Type::U16,
        _ => Type::U32,
    };
    Ok(LoadStore { address, part, registers, order })
}

pub(super) fn atomic(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    let operation = modifiers.take_map(atomic_operation).ok_or(Refusal::Unsupported)?;
    let space = space(modifiers);
    let ty = modifiers.ty()?;
    let order = order(modifiers, Strength::Atomic(Scope::Device));
    modifiers.ignore(|name| name == "noftz" || is_cache_hint(name));
    let (result, rest) = match &instruction.operands[..] {
        [result, rest @ ..] if instruction.opcode == "atom" => (Some(result), rest),
        all => (None, all),
    };
    let (address, expected, operand) = match (operation, rest) {
        (AtomicOperation::CompareAndSwap, [address, expected, operand, ..]) => (address, Some(expected), operand),
        (AtomicOperation::CompareAndSwap, _) => return malformed("a compare-and-swap takes an address and two values"),
        (_, [address, operand, ..]) => (address, None, operand),
        _ => return malformed("an atomic takes an address and a value"),
    };
    let operands = elements(modifiers, operand)?;
    modifiers.finish()?;

    let mut address = code.address(address, space)?;
    if let (AtomicOperation::Exchange | AtomicOperation::CompareAndSwap, [low, high]) = (operation, operands) {
        let [operand, upper_operand] = [code.input(low, ty)?, code.input(high, ty)?];
        let expected = expected.map(|expected| halves(code, expected, Emitter::input)).transpose()?;
        let [result, upper_result] = halves(code, result.unwrap_or(&Operand::Sink), Emitter::output)?;
        let upper = UpperHalf { operand: upper_operand, expected: expected.map(|it| it[1]), result: upper_result };
        let (expected, result, upper) = (expected.map(|it| it[0]), Some(result), Some(upper.into()));
        code.emit(Op::Atomic(Atomic { operation, ty, address, operand, expected, result, upper, order }));
        return Ok(());
    }
    let expected = expected.map(|expected| code.input(expected, ty)).transpose()?;
    // A vector is atomic element by element.
    for (index, operand) in operands.iter().enumerate() {
        let result = match result {
            Some(Operand::Vector(results)) => results.get(index),
            single => single,
        };
        let operand = code.input(operand, ty)?;
        let result = result.map(|result| code.output(result, ty)).transpose()?;
        code.emit(Op::Atomic(Atomic { operation, ty, address, operand, expected, result, upper: None, order }));
        address.offset = address.offset.wrapping_add_unsigned(ty.bytes());
    }
    Ok(())
}

/// The lower and the upper 64 bits of a 128-bit operand.
fn halves<'a>(
    code: &mut Emitter<'a>,
    operand: &Operand,
    resolve: impl Fn(&mut Emitter<'a>, &Operand, Type) -> Lowered<Value>,
) -> Lowered<[Value; 2]> {
    let [low, high] = match operand {
        Operand::Vector(halves) if halves.len() == 2 => [&halves[0], &halves[1]],
        Operand::Sink => [operand; 2],
        _ => return malformed("expected a 128-bit register"),
    };
    Ok([resolve(code, low, Type::U64)?, resolve(code, high, Type::U64)?])
}

pub(super) fn atomic_operation(name: &str) -> Option<AtomicOperation> {
    Some(match name {
        "add" => AtomicOperation::Add,
        "min" => AtomicOperation::Min,
        "max" => AtomicOperation::Max,
        "inc" => AtomicOperation::Increment,
        "dec" => AtomicOperation::Decrement,
        "and" => AtomicOperation::And,
        "or" => AtomicOperation::Or,
        "xor" => AtomicOperation::Xor,
        "exch" => AtomicOperation::Exchange,
        "cas" => AtomicOperation::CompareAndSwap,
        _ => return None,
    })
}

pub(super) fn fence(code: &mut Emitter, modifiers: &mut Modifiers) -> Lowered {
    let (scope, is_system) = modifiers.take_map(scope).ok_or(Refusal::Unsupported)?;
    let only_acquires = modifiers.take("acquire");
    let only_releases = modifiers.take("release");
    let covers = modifiers.take_map(|name| match name {
        "mbarrier_init" => Some(FenceCovers::MbarrierInit),
        "sync_restrict::shared::cta" | "sync_restrict::shared::cluster" => Some(FenceCovers::SharedMemory),
        _ => None,
    });
    let covers = covers.unwrap_or(FenceCovers::Everything);
    modifiers.ignore(|name| name == "sc" || name == "acq_rel");
    code.emit(Op::Fence(Fence { scope, is_system, acquire: !only_releases, release: !only_acquires, covers }));
    Ok(())
}

/// What follows `fence.proxy`.
pub(super) fn proxy_fence(code: &mut Emitter, modifiers: &mut Modifiers) -> Lowered {
    let proxies: &[Proxy] = if modifiers.take("async") {
        match space(modifiers) {
            Space::Shared => &[Proxy::Shared],
            Space::Global => &[Proxy::Global],
            _ => &[Proxy::Shared, Proxy::Global],
        }
    } else if modifiers.take("async::generic") {
        fence(code, modifiers)?;
        &[Proxy::Shared]
    } else if modifiers.take("tensormap::generic") {
        let acquires = modifiers.take("acquire");
        modifiers.ignore(|name| name == "release" || scope(name).is_some());
        if acquires { &[Proxy::TensorMapAcquire] } else { &[Proxy::TensorMapRelease] }
    } else if modifiers.take("alias") {
        // No memory has two addresses here.
        &[]
    } else {
        return Err(Refusal::Unsupported);
    };
    proxies.iter().for_each(|proxy| code.emit(Op::Handshake(Handshake::ProxyFence(*proxy))));
    Ok(())
}

pub(super) fn convert_address(
    code: &mut Emitter,
    instruction: &ptx::Instruction,
    modifiers: &mut Modifiers,
) -> Lowered {
    let from_generic = modifiers.take("to");
    let space = space(modifiers);
    let ty = modifiers.ty()?;
    let [result, address] = operands(instruction)?;
    let address = code.input(address, ty)?;
    let result = code.output(result, ty)?;
    match space.window() {
        None => code.compute(Compute::new(Operation::Move, ty, result, &[address])),
        Some(window) if result.wide => {
            let high = code.initial_value(InitialValue::Word(if from_generic { 0 } else { window }));
            code.copy(result.reg, address.reg);
            code.copy(result.reg.high(), high);
        }
        Some(_) => return Err(Refusal::Unsupported),
    }
    Ok(())
}

pub(super) fn test_space(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    let [result, address] = operands(instruction)?;
    let address = code.input(address, Type::U64)?;
    let result = code.output(result, Type::Pred)?;
    // The generic addresses in question, as starts and sizes. Constant memory has no window: it is its variables.
    let window = |space: Space| (u64::from(space.window().unwrap_or(0)) << 32, 1 << 32);
    let constants =
        code.program.globals().iter().filter(|global| global.constant).map(|global| (global.address, global.size));
    let means_own_block = instruction.modifiers.iter().any(|name| name == "shared" || name == "shared::cta");
    let (ranges, inside): (Vec<(u64, u64)>, bool) = match (modifiers.take("const"), space(modifiers)) {
        (true, _) => (constants.collect(), true),
        (_, Space::Generic) => return malformed("`isspacep` needs a state space"),
        (_, Space::Global) => (constants.chain([Space::Shared, Space::Local].map(window)).collect(), false),
        (_, space) => (vec![window(space)], true),
    };
    let mut found = code.constant(0, Type::Pred);
    for (start, size) in ranges {
        let [start, size] = [start, size].map(|bits| code.constant(bits, Type::U64));
        let offset = code.computed(Operation::Sub, Type::U64, &[address, start]);
        let is_within = code.computed(Operation::Compare(Comparison::LESS), Type::U64, &[offset, size]);
        found = code.computed(Operation::Or, Type::Pred, &[found, is_within]);
    }
    if means_own_block && code.program.units[code.body.unit].module.target >= 90 {
        let is_own = code.is_in_own_block(Value::word(address.reg));
        found = code.computed(Operation::And, Type::Pred, &[found, is_own]);
    }
    code.compute(Compute::new(if inside { Operation::Move } else { Operation::Not }, Type::Pred, result, &[found]));
    Ok(())
}

fn elements<'o>(modifiers: &mut Modifiers, data: &'o Operand) -> Lowered<&'o [Operand]> {
    let count = modifiers
        .take_map(|name| ["v2", "v4", "v8"].iter().position(|vector| *vector == name))
        .map_or(1, |log| 2 << log);
    match data {
        Operand::Vector(elements) if elements.len() == count => Ok(elements),
        Operand::Vector(elements) => malformed(format!("expected {count} elements, not {}", elements.len())),
        single if count == 1 => Ok(std::slice::from_ref(single)),
        _ => Err(Refusal::Unsupported),
    }
}

pub(super) fn space(modifiers: &mut Modifiers) -> Space {
    let named = modifiers.take_map(|name| match name {
        "global" | "const" => Some(Space::Global),
        // An address says whose shared memory it is in.
        "shared" | "shared::cta" | "shared::cluster" => Some(Space::Shared),
        "local" => Some(Space::Local),
        "param" | "param::entry" | "param::func" => Some(Space::Param),
        _ => None,
    });
    named.unwrap_or(Space::Generic)
}

/// Also says whether it takes in the host.
pub(super) fn scope(name: &str) -> Option<(Scope, bool)> {
    match name {
        "cta" => Some((Scope::Block, false)),
        "cluster" => Some((Scope::Cluster, false)),
        "gpu" | "gl" | "sys" => Some((Scope::Device, name == "sys")),
        _ => None,
    }
}

fn order(modifiers: &mut Modifiers, default: Strength) -> Order {
    let both = modifiers.take("acq_rel");
    let acquire = both | modifiers.take("acquire");
    let release = both | modifiers.take("release");
    let is_atomic = acquire | release | modifiers.take("relaxed") | modifiers.take("mmio");
    let scope = modifiers.take_map(scope);
    let is_system = scope.is_some_and(|(_, is_system)| is_system);
    let strength = match scope {
        Some((scope, _)) => Strength::Atomic(scope),
        None if is_atomic => Strength::Atomic(Scope::Device),
        None if modifiers.take("volatile") => Strength::Volatile,
        None => default,
    };
    Order { strength, is_system, acquire, release, ..Order::PLAIN }
}

fn is_cache_hint(name: &str) -> bool {
    name.starts_with("L1::") || name.starts_with("L2::")
}
