//! Infers what kind of number a register holds, so that its value is shown as its author meant it.
//!
//! PTX keeps little of that: `add.s32` serves `unsigned` too, and a shuffle or a store moves bare bits. So registers that
//! are copies of each other form a class, and a class has the type that the first of these gives it:
//!
//! 1. an instruction on floats;
//! 2. the kernel's signature, for an argument and for what is loaded or stored through one;
//! 3. an instruction that differs by sign, such as a comparison;
//! 4. the nearest class with a type of the first two sorts that it is computed from, or else that it goes into.
//!
//! Nothing but words depends on the answer.

use std::collections::VecDeque;

use ir::{Address, CollectiveKind, Compute, InitialValue, Kernel, Op, Operation, ParameterType, Pc, Reg, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many registers one question may look at.
const MAX_VISITS: usize = 256;

/// A register, or after those a shared variable or what a parameter points to.
type Node = usize;

/// What is known of one class.
#[derive(Clone, Default)]
struct Class {
    float: Option<Type>,
    declared: Option<Type>,
    signedness: Option<Type>,
    is_integer: bool,
    made_from: Vec<Node>,
    goes_into: Vec<Node>,
}

/// The types of one kernel's registers.
pub(crate) struct ValueTypes<'k> {
    kernel: &'k Kernel,
    parameters: Vec<Option<ParameterType>>,
    initial_values: FxHashMap<Reg, InitialValue>,
    /// The first instruction that computes each register.
    definitions: FxHashMap<Reg, &'k Compute>,
    /// A union-find forest of the copies.
    parents: Vec<Node>,
    classes: FxHashMap<Node, Class>,
}

impl<'k> ValueTypes<'k> {
    pub fn of(kernel: &'k Kernel) -> ValueTypes<'k> {
        let mut parameters = ir::parameter_types(&kernel.name);
        if parameters.len() != kernel.parameters.len() {
            parameters = vec![None; kernel.parameters.len()];
        }
        let mut types = ValueTypes {
            kernel,
            initial_values: kernel.initial_values.iter().copied().collect(),
            definitions: FxHashMap::default(),
            parents: (0..kernel.register_count as usize + kernel.shared.len() + parameters.len()).collect(),
            parameters,
            classes: FxHashMap::default(),
        };
        kernel.code.iter().for_each(|instruction| types.join_copies(&instruction.op));
        for node in 0..types.parents.len() {
            types.parents[node] = types.root(node);
        }
        kernel.code.iter().for_each(|instruction| types.learn(&instruction.op));
        for register in kernel.register_names.iter().filter(|register| register.ty.is_float()) {
            types.note(register.value, |class| class.float = Some(register.ty.element()));
        }
        for &(reg, _) in &kernel.initial_values {
            if let Some(ParameterType::Value(ty)) = types.parameter_in(reg).and_then(|index| types.parameters[index]) {
                types.note(Value::word(reg), |class| class.declared = Some(ty));
            }
        }
        types
    }

    /// The type of an element: a register may hold two of them, or half of one. An integer's says only its sign.
    pub fn get(&self, reg: Reg) -> Option<Type> {
        let start = self.parents[reg.index()];
        let own = self.classes.get(&start)?;
        let fits = |ty: &Type| !own.is_integer || !ty.is_float();
        let nearest = |next: fn(&Class) -> &Vec<Node>| {
            let mut seen = FxHashSet::from_iter([start]);
            let mut queue = VecDeque::from([own]);
            while let Some(class) = queue.pop_front().filter(|_| seen.len() < MAX_VISITS) {
                if let Some(ty) = class.float.or(class.declared).filter(fits) {
                    return Some(ty);
                }
                let unseen = next(class).iter().filter(|node| seen.insert(**node));
                queue.extend(unseen.filter_map(|node| self.classes.get(node)));
            }
            None
        };
        let known = own.float.or(own.declared.filter(fits)).or(own.signedness);
        known.or_else(|| nearest(|class| &class.made_from)).or_else(|| nearest(|class| &class.goes_into))
    }

    /// The type of what the store or the atomic at `pc` writes.
    pub fn written_by(&self, pc: Pc) -> Option<Type> {
        let (address, reg) = match &self.kernel[pc].op {
            Op::Store(store) => (&store.address, *store.registers.first()?),
            Op::Atomic(atomic) => (&atomic.address, atomic.operand.reg),
            _ => return None,
        };
        self.object_at(address).and_then(|object| self.pointee(object)).or_else(|| self.get(reg))
    }

    /// The register that `reg` is a plain copy of.
    pub fn original(&self, reg: Reg) -> Option<Reg> {
        let compute = self.definitions.get(&reg).filter(|compute| compute.operation == Operation::Move)?;
        Some(compute.inputs.first()?.reg)
    }

    fn join_copies(&mut self, op: &'k Op) {
        match op {
            Op::Compute(compute) => {
                for output in &compute.outputs {
                    self.definitions.entry(output.reg).or_insert(compute);
                }
                for (input, output) in self.copied_inputs(compute).iter().zip(compute.outputs.iter().take(1).cycle()) {
                    input.regs().zip(output.regs()).for_each(|(input, output)| self.join(input, output));
                }
            }
            Op::Collective(collective) if matches!(collective.kind, CollectiveKind::Shuffle(_)) => {
                if let Some((value, result)) = collective.value.zip(collective.result) {
                    self.join(value.reg, result);
                }
            }
            _ => {}
        }
    }

    /// Those whose bits it only passes on. Packing two halves into a word counts.
    fn copied_inputs(&self, compute: &'k Compute) -> &'k [Value] {
        match (compute.operation, &compute.inputs[..]) {
            (Operation::Move, inputs) => inputs,
            (Operation::Select, [sides @ .., _]) => sides,
            _ => self.packed_halves(compute).filter(|halves| self.word(halves[0]) != Some(0)).unwrap_or_default(),
        }
    }

    fn packed_halves(&self, compute: &'k Compute) -> Option<&'k [Value]> {
        let (selector, halves) = compute.inputs.split_last()?;
        (compute.operation == Operation::Permute && self.word(*selector) == Some(0x5410)).then_some(halves)
    }

    fn learn(&mut self, op: &'k Op) {
        match op {
            Op::Compute(compute) => self.learn_from(compute),
            Op::Load(load) => self.transfer(&load.address, load.part, &load.registers, true),
            Op::Store(store) => self.transfer(&store.address, store.part, &store.registers, false),
            Op::Atomic(atomic) => {
                for (value, is_load) in [(atomic.operand, false)].into_iter().chain(atomic.result.map(|it| (it, true)))
                {
                    self.used_as(value, atomic.ty, false);
                    self.transfer(&atomic.address, atomic.ty, &Vec::from_iter(value.regs()), is_load);
                }
            }
            _ => {}
        }
    }

    fn learn_from(&mut self, compute: &'k Compute) {
        use Operation::*;
        let Compute { operation, ty, inputs, outputs, .. } = compute;
        let (Some(&first), Some(&output)) = (inputs.first(), outputs.first()) else { return };
        match *operation {
            Move | Select => self.used_as(output, *ty, false),
            Convert { from } => {
                inputs.iter().for_each(|input| self.used_as(*input, from, true));
                self.used_as(output, *ty, from.is_float());
            }
            Compare(test) => inputs.iter().for_each(|input| self.used_as(*input, *ty, test.less != test.greater)),
            _ if ty.is_float() => inputs.iter().chain(outputs).for_each(|value| self.used_as(*value, *ty, false)),
            // A bf16 becomes a float by getting zeros below it.
            Permute if self.word(first) == Some(0) && self.packed_halves(compute).is_some() => {
                self.used_as(inputs[1], Type::Bf16, false)
            }
            // So is the upper one of two halves taken out.
            ShiftRight if self.word(inputs[1]) == Some(16) => self.flow(first.reg.index(), output.reg.index()),
            MulWide | ShiftRight => self.used_as(first, *ty, true),
            Div | Rem | Min | Max | MulHigh => [first, output].into_iter().for_each(|it| self.used_as(it, *ty, true)),
            Add | Sub | Mul | MulAdd | And | Or | Xor | Not | ShiftLeft => {
                self.note(output, |class| class.is_integer = true);
                for input in inputs.iter().filter(|input| input.wide == output.wide) {
                    self.flow(input.reg.index(), output.reg.index());
                }
            }
            _ => {}
        }
    }

    /// Compilers test signed ranges without a sign, but never the reverse, so a signed use has the last word.
    fn used_as(&mut self, value: Value, ty: Type, tells_sign: bool) {
        self.note(value, |class| match ty {
            Type::Pred => {}
            _ if ty.is_float() => class.float = class.float.or(Some(ty.element())),
            _ if tells_sign && !class.signedness.is_some_and(Type::is_signed) => class.signedness = Some(ty),
            _ => {}
        });
    }

    fn transfer(&mut self, address: &Address, part: Type, registers: &[Reg], is_load: bool) {
        let Some(object) = self.object_at(address) else { return };
        let declared = self.pointee(object).filter(|ty| ty.is_float() || ty.bytes().min(4) == part.bytes().min(4));
        for &reg in registers {
            self.note(Value::word(reg), |class| class.declared = class.declared.or(declared));
            if is_load { self.flow(object, reg.index()) } else { self.flow(reg.index(), object) }
        }
    }

    /// Follows an address back to the shared variable or the argument that it is an offset from.
    fn object_at(&self, address: &Address) -> Option<Node> {
        let first_object = self.kernel.register_count as usize;
        let mut pending = VecDeque::from([address.base]);
        for _ in 0..MAX_VISITS {
            let value = pending.pop_front()?;
            let variable = self.kernel.shared.iter().position(|it| Some(it.address) == self.word(value));
            let is_pointer = |index: &usize| !matches!(self.parameters[*index], Some(ParameterType::Value(_)));
            let parameter = self.parameter_in(value.reg).filter(|index| address.base.wide && is_pointer(index));
            if let Some(object) = variable.or(parameter.map(|index| self.kernel.shared.len() + index)) {
                return Some(first_object + object);
            }
            match self.definitions.get(&value.reg).map(|compute| (compute.operation, &compute.inputs[..])) {
                Some((Operation::MulAdd, [_, _, base])) => pending.push_back(*base),
                Some((Operation::Move | Operation::Add | Operation::Or, inputs)) => pending.extend(inputs),
                _ => {}
            }
        }
        None
    }

    fn pointee(&self, object: Node) -> Option<Type> {
        match self.parameters[object.checked_sub(self.kernel.register_count as usize + self.kernel.shared.len())?] {
            Some(ParameterType::Pointer(ty)) => Some(ty),
            _ => None,
        }
    }

    /// The parameter of which `reg` holds a word from the start.
    fn parameter_in(&self, reg: Reg) -> Option<usize> {
        let InitialValue::Argument(offset) = *self.initial_values.get(&reg)? else { return None };
        self.kernel.parameters.iter().position(|it| (it.offset..it.offset + it.size).contains(&offset))
    }

    fn word(&self, value: Value) -> Option<u32> {
        match self.initial_values.get(&value.reg)? {
            InitialValue::Word(word) => Some(*word),
            _ => None,
        }
    }

    /// One constant serves every type, so it belongs to no class.
    fn is_constant(&self, node: Node) -> bool {
        self.word(Value::word(Reg(node as u32))).is_some()
    }

    fn join(&mut self, one: Reg, other: Reg) {
        if !self.is_constant(one.index()) {
            let [one, other] = [one, other].map(|reg| self.root(reg.index()));
            self.parents[one.max(other)] = one.min(other);
        }
    }

    fn root(&mut self, mut node: Node) -> Node {
        while self.parents[node] != node {
            self.parents[node] = self.parents[self.parents[node]];
            node = self.parents[node];
        }
        node
    }

    fn note(&mut self, value: Value, mut change: impl FnMut(&mut Class)) {
        for reg in value.regs() {
            if !self.is_constant(reg.index()) {
                change(self.classes.entry(self.parents[reg.index()]).or_default());
            }
        }
    }

    fn flow(&mut self, from: Node, to: Node) {
        if !self.is_constant(from) {
            let [from, to] = [from, to].map(|node| self.parents[node]);
            self.classes.entry(from).or_default().goes_into.push(to);
            self.classes.entry(to).or_default().made_from.push(from);
        }
    }
}

/// The number that the low bits hold.
pub(crate) fn show(bits: u64, ty: Type) -> String {
    let spare = 64 - ty.bits();
    match ty {
        Type::F64 => format!("{:?}", f64::from_bits(bits)),
        Type::F32 => format!("{:?}", f32::from_bits(bits as u32)),
        Type::Bf16 => format!("{:?}", f32::from_bits((bits as u32) << 16)),
        Type::F16 => format!("{:?}", widened(bits as u16)),
        _ if ty.is_signed() => ((bits << spare) as i64 >> spare).to_string(),
        _ => (bits << spare >> spare).to_string(),
    }
}

fn widened(half: u16) -> f32 {
    let sign = u32::from(half >> 15) << 31;
    let rest = u32::from(half & 0x7fff) << 13;
    match half >> 10 & 31 {
        31 => f32::from_bits(sign | 0xff << 23 | rest),
        // The two formats' exponents are biased by 15 and by 127.
        _ => f32::from_bits(sign | rest) * 2f32.powi(127 - 15),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bits_are_shown_by_their_type() {
        assert_eq!(show(3_000_000_000, Type::U32), "3000000000");
        assert_eq!(show(0x1_ffff_fffe, Type::S32), "-2");
        assert_eq!(show(0x3fc0, Type::Bf16), "1.5");
        let halves = [0xc100, 0x7bff, 0x0001, 0xfc00].map(|bits| show(bits, Type::F16));
        assert_eq!(halves, ["-2.5", "65504.0", "5.9604645e-8", "-inf"]);
    }
}
