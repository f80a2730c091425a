//! Moves of matrices. Each lane loads or stores consecutive bytes in the ordinary way, so checks need no rule of their
//! own for bounds and alignment, and the warp then deals the elements out.

use ptx::Operand;

use super::layout::{Axis, Layout, MatrixRole, Shape};
use super::product::{HALF_REGISTERS, exists};
use super::{Element, is_row_major};
use crate::lower::emitter::Emitter;
use crate::lower::memory::space;
use crate::lower::operands;
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{Address, Comparison, Guard, InitialValue, LoadStore, Op, Operation, Order, Reg, Special, Type, Value};

/// The most that a lane moves at once, and the alignment that CUDA asks of every line of a tile.
const RUN_BITS: u32 = 128;

/// `movmatrix`.
pub(super) fn transpose(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    require(modifiers, &["m8n8", "trans", "b16"])?;
    let [to, from] = operands(instruction)?;
    let from = code.fragment(from, &squares(1, false), Emitter::input, Type::U32)?;
    let to = code.fragment(to, &squares(1, true), Emitter::output, Type::U32)?;
    code.rearrange(from, to);
    Ok(())
}

/// `ldmatrix` and `stmatrix`: each of the first lanes has the address of one row.
pub(super) fn rows(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    let count = [("x1", 1), ("x2", 2), ("x4", 4)].into_iter().find(|count| modifiers.take(count.0));
    let count = count.ok_or(Refusal::Unsupported)?.1;
    let transposed = modifiers.take("trans");
    let space = space(modifiers);
    require(modifiers, &["m8n8", "b16"])?;
    let loads = instruction.opcode == "ldmatrix";
    let [first, second] = operands(instruction)?;
    let (data, address) = if loads { (first, second) } else { (second, first) };
    let addresses = vec![code.address(address, space)?];
    let has_row = (count < 4).then(|| code.of_lane(Operation::Compare(Comparison::LESS), 8 * count));
    let guard = has_row.map(|has_row| Guard { predicate: has_row.reg, negated: false });
    let in_memory = Layout::new(16, &[8, 16, 32, 64, 128], &[1, 2, 4]);
    Move { loads, data, ty: Type::U32, in_registers: squares(count, transposed), in_memory, addresses, guard }
        .emit(code)
}

/// `wmma.load` and `wmma.store`: all lanes have the address of the tile.
pub(super) fn tile(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    let loads = modifiers.take("load");
    let roles = [("a", MatrixRole::A), ("b", MatrixRole::B), (if loads { "c" } else { "d" }, MatrixRole::Accumulator)];
    let role = roles.into_iter().find(|role| modifiers.take(role.0));
    let (Some((_, role)), Some(row_major), Some(shape), Some(element)) =
        (role, modifiers.take_map(is_row_major), modifiers.take_map(Shape::named), modifiers.take_map(Element::named))
    else {
        return Err(Refusal::Unsupported);
    };
    let space = space(modifiers);
    require(modifiers, if loads { &[] } else { &["store"] })?;
    let is_known = match role {
        MatrixRole::Accumulator => {
            element.bits >= 16
                && [1, 4, 16, 32, 64].into_iter().any(|bits| exists(shape, Element { bits, ..element }, true))
        }
        _ => exists(shape, element, true) && (element.bits >= 8 || row_major == (role == MatrixRole::A)),
    };
    if !is_known {
        return Err(Refusal::Unsupported);
    }
    let (data, address, stride) = match &instruction.operands[..] {
        [data, address, rest @ ..] if loads && rest.len() < 2 => (data, address, rest.first()),
        [address, data, rest @ ..] if rest.len() < 2 => (data, address, rest.first()),
        _ => return malformed("expected a fragment, an address and perhaps a stride"),
    };

    let (rows, columns) = shape.rows_and_columns(role);
    let bits = element.bits;
    let [down, right] = Axis::both((rows, columns));
    let [across, along] = if row_major { [down, right] } else { [right, down] };
    let lane_bits = u32::from(rows * columns) * bits / 32;
    let run_bits = lane_bits.min(RUN_BITS);
    let lanes_per_line = u32::from(along.length) * bits / run_bits;
    let stride = match stride {
        Some(stride) => code.input(stride, Type::U32)?,
        None => code.constant(along.length.into(), Type::U32),
    };
    let stride = match bits {
        ..8 => code.with_constant(Operation::ShiftRight, stride, (8 / bits).ilog2()),
        _ => code.with_constant(Operation::Mul, stride, bits / 8),
    };
    let start = code.address(address, space)?;
    let line = code.of_lane(Operation::ShiftRight, lanes_per_line.ilog2());
    let run = code.of_lane(Operation::And, lanes_per_line - 1);
    let within = code.with_constant(Operation::Mul, run, run_bits / 8);
    let addresses = (0..lane_bits / run_bits).map(|turn| {
        let line = if turn == 0 { line } else { code.with_constant(Operation::Add, line, turn * 32 / lanes_per_line) };
        let offset = code.computed(Operation::MulAdd, Type::U32, &[line, stride, within]);
        code.displaced(start, offset)
    });
    let addresses = addresses.collect();

    let registers = if role != MatrixRole::Accumulator && element.ty == Type::F16 { HALF_REGISTERS } else { 0 };
    let in_registers = Layout::of(role, shape, bits).repeated(registers);
    let in_memory = Layout::in_memory(bits, [across, along], (run_bits / bits) as u16);
    Move { loads, data, ty: element.ty, in_registers, in_memory, addresses, guard: None }.emit(code)
}

/// Matrices of 8 × 8 halves, a register for each.
fn squares(count: u32, transposed: bool) -> Layout {
    let (lane_steps, pair) = if transposed { ([16, 32, 1, 2, 4], 8) } else { ([2, 4, 8, 16, 32], 1) };
    Layout::new(16, &lane_steps, &[pair, 64, 128][..=count.ilog2() as usize])
}

/// Takes `names`, which must be all that is left.
fn require(modifiers: &mut Modifiers, names: &[&str]) -> Lowered {
    if names.iter().all(|name| modifiers.take(name)) { modifiers.finish() } else { Err(Refusal::Unsupported) }
}

struct Move<'a> {
    loads: bool,
    data: &'a Operand,
    ty: Type,
    in_registers: Layout,
    in_memory: Layout,
    /// Where each of a lane's runs lies.
    addresses: Vec<Address>,
    /// The lanes that have any.
    guard: Option<Guard>,
}

impl Move<'_> {
    fn emit(self, code: &mut Emitter) -> Lowered {
        let in_memory = self.in_memory.apart_unless_packed_like(&self.in_registers);
        let bits = in_memory.register_bits();
        let values: Vec<Value> = (0..in_memory.registers()).map(|_| code.allocate(bits == 64)).collect();
        let runs = in_memory.fragment(&values)?;
        let registers: Vec<Reg> = runs.regs().collect();
        let part = [Type::U8, Type::U16].into_iter().find(|part| part.bits() == bits).unwrap_or(Type::U32);
        let access = |code: &mut Emitter, op: fn(LoadStore) -> Op| {
            code.guard = self.guard;
            for (&address, registers) in
                self.addresses.iter().zip(registers.chunks(registers.len() / self.addresses.len()))
            {
                let order = Order { by_warp: true, ..Order::PLAIN };
                code.emit(op(LoadStore { address, part, registers: registers.into(), order }));
            }
            code.guard = None;
        };
        // The warp meets before it touches memory, so no lane overtakes another's part of an earlier move.
        if self.loads {
            let fragment = code.fragment(self.data, &self.in_registers, Emitter::output, self.ty)?;
            code.meet_whole_warp(None);
            access(code, Op::Load);
            code.rearrange(runs, fragment);
        } else {
            let fragment = code.fragment(self.data, &self.in_registers, Emitter::input, self.ty)?;
            code.rearrange(fragment, runs);
            access(code, Op::Store);
        }
        Ok(())
    }
}

impl Emitter<'_> {
    pub(in crate::lower) fn of_lane(&mut self, operation: Operation, constant: u32) -> Value {
        let lane = Value::word(self.initial_value(InitialValue::Special(Special::Lane)));
        self.with_constant(operation, lane, constant)
    }

    pub(in crate::lower) fn displaced(&mut self, address: Address, offset: Value) -> Address {
        let base = if address.base.wide {
            let offset = self.computed(Operation::Convert { from: Type::U32 }, Type::U64, &[offset]);
            self.computed(Operation::Add, Type::U64, &[address.base, offset])
        } else {
            self.computed(Operation::Add, Type::U32, &[address.base, offset])
        };
        Address { base, ..address }
    }
}
