//! Lowers bulk and tensor copies, `st.async` and `red.async`, and the instructions that edit a tensor map.

use ptx::Operand;

use super::copies::constant;
use super::emitter::Emitter;
use super::memory::{atomic_operation, scope, space};
use super::{mbarrier, memory, operands};
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{
    Address, BulkCopy, BulkEnd, Comparison, Compute, Fence, FenceCovers, Handshake, LoadStore, MAX_TENSOR_RANK, Op,
    Operation, Order, Proxy, Space, TensorMap, Type, Value,
};

const REPORTS_TO_MBARRIER: &str = "mbarrier::complete_tx::bytes";

/// What follows `cp.async.bulk` or `cp.reduce.async.bulk`.
pub(super) fn lower(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    if modifiers.take("commit_group") {
        code.emit(Op::Handshake(Handshake::CommitBulk));
    } else if modifiers.take("wait_group") {
        let [left] = operands(instruction)?;
        code.emit(Op::Handshake(Handshake::WaitBulk { left: constant(left)?, only_reads: modifiers.take("read") }));
    } else if modifiers.take("prefetch") {
        modifiers.ignore(|_| true);
    } else {
        copy(code, instruction, modifiers)?;
    }
    Ok(())
}

fn copy(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    let rank = modifiers.take_map(|name| name.strip_suffix('d')?.parse::<usize>().ok());
    let is_tensor = modifiers.take("tensor");
    let spaces = [space(modifiers), space(modifiers)];
    let reduction = match modifiers.take("reduce") {
        true => Some((modifiers.take_map(atomic_operation).ok_or(Refusal::Unsupported)?, modifiers.ty().ok())),
        false => None,
    };
    let is_multicast = modifiers.take("multicast::cluster");
    let is_known = match spaces {
        [Space::Shared, Space::Global | Space::Shared] => modifiers.take(REPORTS_TO_MBARRIER),
        [Space::Global, Space::Shared] => modifiers.take("bulk_group") && !is_multicast,
        _ => false,
    };
    modifiers.ignore(|name| matches!(name, "tile" | "noftz"));
    modifiers.finish()?;
    if !is_known || reduction.is_some_and(|(_, ty)| ty.is_none() != is_tensor) {
        return Err(Refusal::Unsupported);
    }

    let mut operands = instruction.operands.iter();
    let mut next = || operands.next().map_or_else(|| malformed("an operand is missing"), Ok);
    let mut end = |space| match (next()?, space, is_tensor) {
        (operand, Space::Global, true) => tensor(code, operand, rank),
        (operand, ..) => code.address(operand, space).map(BulkEnd::Linear),
    };
    let to = end(spaces[0])?;
    let from = end(spaces[1])?;
    let mut copy = BulkCopy { to, from, reduction, bytes: code.temporary(Type::U32).reg };
    if !copy.has_tensor() {
        copy.bytes = code.word(next()?)?;
    }
    let (&BulkEnd::Linear(to), false) = (&copy.to, copy.writes_global()) else {
        code.emit(Op::Bulk(copy.into()));
        return Ok(());
    };
    let barrier = code.address(next()?, Space::Shared)?;
    if is_multicast {
        let ranks = code.input(next()?, Type::U32)?;
        multicast(code, copy, [to, barrier], ranks);
    } else {
        let bytes = Value::word(copy.bytes);
        code.emit(Op::Bulk(copy.into()));
        deliver(code, barrier, bytes, mbarrier::RELAXED);
    }
    Ok(())
}

fn tensor(code: &mut Emitter, operand: &Operand, rank: Option<usize>) -> Lowered<BulkEnd> {
    let Operand::Coordinates(parts) = operand else { return malformed("expected a tensor map and coordinates") };
    let [Operand::Name(map), Operand::Vector(coordinates)] = &parts[..] else {
        return malformed("expected a tensor map and coordinates");
    };
    if Some(coordinates.len()) != rank || coordinates.len() > MAX_TENSOR_RANK {
        return malformed("expected one coordinate for each of at most five dimensions");
    }
    Ok(BulkEnd::Tensor {
        map: code.address(&Operand::Address { base: Some(map.clone()), offset: 0 }, Space::Generic)?,
        coordinates: coordinates.iter().map(|coordinate| code.word(coordinate)).collect::<Lowered<_>>()?,
    })
}

/// One copy for each bit of `ranks`, to the same place in that block.
fn multicast(code: &mut Emitter, copy: BulkCopy, places: [Address; 2], ranks: Value) {
    let [top, end] = [(); 2].map(|()| code.new_label());
    let left = code.with_constant(Operation::And, ranks, u16::MAX.into());
    code.place_label(top);
    let is_done = code.with_constant(Operation::Compare(Comparison::EQUAL), left, 0);
    code.emit_if(is_done, true, Op::Branch(end));
    let zeros = code.computed(Operation::LeadingZeros, Type::U32, &[left]);
    let rank = code.with_constant(Operation::Xor, zeros, 31);
    let one = code.constant(1, Type::U32);
    let bit = code.computed(Operation::ShiftLeft, Type::U32, &[one, rank]);
    code.compute(Compute::new(Operation::Xor, Type::U32, left, &[left, bit]));
    let [to, barrier] = places.map(|place| Address { base: code.in_peer(place.base, rank), ..place });
    let bytes = Value::word(copy.bytes);
    code.emit(Op::Bulk(BulkCopy { to: BulkEnd::Linear(to), ..copy }.into()));
    deliver(code, barrier, bytes, mbarrier::RELAXED);
    code.emit(Op::Branch(top));
    code.place_label(end);
}

/// Tells an `mbarrier` that `bytes` have landed. A bulk copy hands on nothing that its thread did before.
fn deliver(code: &mut Emitter, barrier: Address, bytes: Value, order: Order) {
    let zero = code.constant(0, Type::U32);
    let delivered = code.computed(Operation::Sub, Type::U32, &[zero, bytes]);
    mbarrier::update(code, barrier, [zero, delivered], false, None, Order { delivers: true, ..order });
}

/// `st.async` and `red.async`: the ordinary instruction, and then its report to an `mbarrier`.
pub(super) fn reported_store(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    if !modifiers.take(REPORTS_TO_MBARRIER) {
        return Err(Refusal::Unsupported);
    }
    let [_, _, barrier] = operands(instruction)?;
    if instruction.opcode == "st" {
        memory::store(code, instruction, modifiers)?;
    } else {
        memory::atomic(code, instruction, modifiers)?;
    }
    let (order, space, bytes) = match code.code.last_mut().map(|instruction| &mut instruction.op) {
        Some(Op::Store(store)) => {
            let bytes = store.bytes();
            (&mut store.order, store.address.space, bytes)
        }
        Some(Op::Atomic(atomic)) => (&mut atomic.order, atomic.address.space, atomic.ty.bytes()),
        _ => unreachable!("one of these has just been emitted"),
    };
    order.delivers = true;
    let barrier = code.address(barrier, space)?;
    let bytes = code.constant(bytes.into(), Type::U32);
    deliver(code, barrier, bytes, mbarrier::RELEASE);
    Ok(())
}

/// `tensormap.replace` and `tensormap.cp_fenceproxy`.
pub(super) fn tensor_map(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    if modifiers.take("cp_fenceproxy") {
        return publish_map(code, instruction, modifiers);
    }
    let (offset, ty) = modifiers.take_map(TensorMap::field).ok_or(Refusal::Unsupported)?;
    let space = space(modifiers);
    modifiers.ignore(|name| matches!(name, "replace" | "tile" | "b1024" | "b32" | "b64"));
    let (map, index, value) = match &instruction.operands[..] {
        [map, value] => (map, 0, value),
        [map, index, value] if constant(index)? < MAX_TENSOR_RANK as u32 => (map, constant(index)?, value),
        _ => return malformed("expected a tensor map, perhaps one of five dimensions, and a value"),
    };
    let mut address = code.address(map, space)?;
    address.offset = address.offset.wrapping_add_unsigned(offset as u32 + index * ty.bytes());
    let registers = code.input(value, ty)?.regs().collect();
    let part = if ty.is_wide() { Type::U32 } else { ty };
    code.emit(Op::Store(LoadStore { address, part, registers, order: Order::PLAIN }));
    Ok(())
}

/// Each lane copies a word of the map.
fn publish_map(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    let [to, from, _] = operands(instruction)?;
    let (scope, is_system) = modifiers.take_map(scope).ok_or(Refusal::Unsupported)?;
    modifiers.ignore(|name| {
        matches!(name, "global" | "shared::cta" | "tensormap::generic" | "release" | "sync" | "aligned")
    });
    let offset = code.of_lane(Operation::Mul, 4);
    let [to, from] = [code.address(to, Space::Global)?, code.address(from, Space::Shared)?];
    let registers = code.temporary(Type::U32).regs().collect();
    let load = LoadStore { address: code.displaced(from, offset), part: Type::U32, registers, order: Order::PLAIN };
    let store = LoadStore { address: code.displaced(to, offset), ..load.clone() };
    code.synchronise_warp();
    code.emit(Op::Load(load));
    code.emit(Op::Store(store));
    code.synchronise_warp();
    code.emit(Op::Fence(Fence { scope, is_system, acquire: false, release: true, covers: FenceCovers::Everything }));
    code.emit(Op::Handshake(Handshake::ProxyFence(Proxy::TensorMapRelease)));
    Ok(())
}
