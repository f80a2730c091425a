//! From PTX operands to registers and addresses.

use ptx::{Linkage, Operand, StateSpace};

use super::emitter::Emitter;
use super::scope::Binding;
use super::variables::literal_bits;
use crate::program::{Symbol, function_address};
use crate::refusal::{Lowered, Refusal, malformed};
use crate::{Address, Compute, Operation, Reg, Space, Type, Value};

impl Emitter<'_> {
    /// A value to read, as wide as `ty`.
    pub fn input(&mut self, operand: &Operand, ty: Type) -> Lowered<Value> {
        match operand {
            Operand::Literal(literal) => Ok(self.constant(literal_bits(*literal, ty), ty)),
            Operand::Name(name) => self.named_input(name, 0, ty),
            Operand::Offset(name, offset) => self.named_input(name, *offset, ty),
            Operand::Not(name) => {
                let predicate = self.named_input(name, 0, Type::Pred)?;
                let negation = self.temporary(Type::Pred);
                self.compute(Compute::new(Operation::Not, Type::Pred, negation, &[predicate]));
                Ok(negation)
            }
            Operand::Vector(elements) if elements.len() == 1 => self.input(&elements[0], ty),
            _ => malformed("expected a register or a constant"),
        }
    }

    pub(super) fn word(&mut self, operand: &Operand) -> Lowered<Reg> {
        Ok(self.input(operand, Type::U32)?.reg)
    }

    /// A value to write, as wide as `ty`. A wider register gets its high word when the instruction is complete.
    pub fn output(&mut self, operand: &Operand, ty: Type) -> Lowered<Value> {
        let name = match operand {
            Operand::Sink => return Ok(self.temporary(ty)),
            Operand::Name(name) => name,
            Operand::Vector(elements) if elements.len() == 1 => return self.output(&elements[0], ty),
            _ => return malformed("expected a register for the result"),
        };
        match self.binding(name)? {
            Binding::Register(value) if value.wide == ty.is_wide() => Ok(value),
            Binding::Register(value) if value.wide => {
                self.to_extend.push((value.reg, ty.is_signed()));
                Ok(Value::word(value.reg))
            }
            Binding::Register(_) => malformed(format!("`{name}` is too narrow for a 64-bit result")),
            _ => malformed(format!("`{name}` is not a register")),
        }
    }

    pub(super) fn extend_outputs(&mut self) {
        for (reg, signed) in std::mem::take(&mut self.to_extend) {
            self.widen(Value { reg, wide: true }, reg, signed);
        }
    }

    fn widen(&mut self, to: Value, from: Reg, signed: bool) {
        let (wide, narrow) = if signed { (Type::S64, Type::S32) } else { (Type::U64, Type::U32) };
        self.compute(Compute::new(Operation::Convert { from: narrow }, wide, to, &[Value::word(from)]));
    }

    /// A register's value, or a variable's address in its own space, plus `offset`.
    fn named_input(&mut self, name: &str, offset: i64, ty: Type) -> Lowered<Value> {
        let (base, offset) = match self.special(name)? {
            Some(value) => (value, offset),
            None => match self.binding(name)? {
                Binding::Register(value) => (value, offset),
                Binding::Stack { offset: slot, .. } => {
                    let address = self.stack_address(slot);
                    (address.base, offset.wrapping_add(address.offset.into()))
                }
                Binding::Argument(address) | Binding::Shared(address) => {
                    return Ok(self.constant(u64::from(address).wrapping_add_signed(offset), ty));
                }
                Binding::Absolute(address) => return Ok(self.constant(address.wrapping_add_signed(offset), ty)),
            },
        };
        let mut value = base;
        if offset != 0 {
            value = self.allocate(base.wide);
            self.add(value, base, offset);
        }
        if ty.is_wide() && !value.wide {
            let wide = self.temporary(ty);
            self.widen(wide, value.reg, false);
            return Ok(wide);
        }
        Ok(Value { reg: value.reg, wide: ty.is_wide() })
    }

    /// `slot` counts from the start of the frame. What a call pushes comes after any memory from `alloca`.
    pub(super) fn stack_address(&self, slot: i32) -> Address {
        let in_frame = self.body.frame_end.filter(|(_, bytes)| slot < *bytes as i32);
        let (base, depth) = in_frame.unwrap_or((self.stack_pointer, self.body.stack_depth));
        Address { space: Space::Local, base, offset: slot - depth as i32 }
    }

    /// The address in `[...]`, for an instruction that names `space`.
    pub(super) fn address(&mut self, operand: &Operand, space: Space) -> Lowered<Address> {
        let Operand::Address { base, offset } = operand else { return malformed("expected an address in brackets") };
        let binding = base.as_ref().map_or(Ok(Binding::Absolute(0)), |name| self.binding(name))?;
        let mut address = match binding {
            Binding::Stack { offset, .. } => self.stack_address(offset),
            Binding::Argument(at) => {
                Address { space: Space::Param, base: self.constant(0, Type::U32), offset: at as i32 }
            }
            Binding::Shared(at) => {
                Address { space: Space::Shared, base: self.constant(at.into(), Type::U32), offset: 0 }
            }
            Binding::Absolute(at) => Address { space, base: self.constant(at, Type::U64), offset: 0 },
            // A function's parameters live on its stack.
            Binding::Register(base) if space == Space::Param && !self.body.is_kernel => {
                Address { space: Space::Local, base, offset: 0 }
            }
            Binding::Register(base) => Address { space, base, offset: 0 },
        };
        if address.space.window().is_some() {
            address.base.wide = false;
        } else if !address.base.wide {
            let wide = self.temporary(Type::U64);
            self.widen(wide, address.base.reg, false);
            address.base = wide;
        }
        match i32::try_from(offset.wrapping_add(address.offset.into())) {
            Ok(sum) => address.offset = sum,
            Err(_) => {
                let sum = self.allocate(address.base.wide);
                self.add(sum, address.base, *offset);
                address.base = sum;
            }
        }
        Ok(address)
    }

    pub(super) fn binding(&mut self, name: &str) -> Lowered<Binding> {
        for depth in (0..self.body.scopes.len()).rev() {
            let scope = &self.body.scopes[depth];
            if let Some(binding) = scope.bindings.get(name) {
                return Ok(*binding);
            }
            if let Some(range) = scope.range_of(name) {
                let binding = self.register(name, range.ty);
                self.body.scopes[depth].bindings.insert(name.into(), binding);
                return Ok(binding);
            }
            if scope.vectors.contains_key(name)
                || scope.unsupported.iter().any(|start| name.starts_with(start.as_str()))
            {
                return Err(Refusal::Unsupported);
            }
        }
        self.module_binding(name)
    }

    fn module_binding(&mut self, name: &str) -> Lowered<Binding> {
        let program = self.program;
        let unit = self.body.unit;
        match program.symbol(unit, name) {
            Some(Symbol::Function(item)) => Ok(Binding::Absolute(function_address(item))),
            Some(Symbol::Global(index)) => Ok(Binding::Absolute(program.globals()[index].address)),
            Some(Symbol::Variable(item)) if program.variable(item).space == StateSpace::Shared => {
                if let Some(placed) = self.shared.all.iter().find(|variable| variable.name == name) {
                    return Ok(Binding::Shared(placed.address));
                }
                let variable = program.variable(item);
                let is_dynamic = variable.linkage == Linkage::Extern && variable.dimensions.first() == Some(&0);
                let address = if is_dynamic {
                    self.shared.place_dynamic(variable)
                } else {
                    self.shared.place_static(variable, false)
                };
                address.map(Binding::Shared).map_err(Refusal::Malformed)
            }
            Some(Symbol::Variable(_)) => Err(Refusal::Unsupported),
            None if program.declares_function(unit, name)
                || program.units[unit].module.variables.iter().any(|variable| variable.name == name) =>
            {
                Err(Refusal::Undefined(name.into()))
            }
            None => malformed(format!("`{name}` is not declared")),
        }
    }
}
