//! Gives what a function declares its registers, or its place in shared memory or on the stack.

use ptx::{StateSpace, Variable};

use super::emitter::Emitter;
use super::scope::{Binding, Declaration};
use super::variables::is_on_stack;
use super::vectors;
use crate::register_file::MAX_REGISTERS;
use crate::{NamedRegister, Type};

impl Emitter<'_> {
    pub(super) fn declare(&mut self, variable: &Variable) -> Result<(), String> {
        match variable.space {
            StateSpace::Reg => {
                let count = variable.range.unwrap_or(1);
                match vectors::elements(variable) {
                    Some((ty, length)) => {
                        require_room(count * (length as u32) * ty.bytes().div_ceil(4))?;
                        self.declare_vector(variable, ty, length);
                    }
                    None if self.body.reentrant => require_room(count).map(|()| self.declare_registers(variable))?,
                    None => self.declare_registers(variable),
                }
            }
            StateSpace::Shared => {
                let address = self.shared.place_static(variable, self.body.is_kernel)?;
                self.bind(variable, Binding::Shared(address));
            }
            _ if is_on_stack(variable) => {
                let (offset, size) = self.body.frame.place(variable)?;
                self.bind(variable, Binding::Stack { offset: offset as i32, size });
            }
            _ => self.scope().unsupported.push(variable.name.clone()),
        }
        Ok(())
    }

    fn declare_registers(&mut self, variable: &Variable) {
        let Some(ty) = Type::named(&variable.ty).filter(|_| variable.vector == 1) else {
            return self.scope().unsupported.push(variable.name.clone());
        };
        match variable.range {
            // A call saves the registers known by then, so a function that is re-entered needs them all up front.
            Some(count) if self.body.reentrant => {
                for number in 0..count {
                    let name = format!("{}{number}", variable.name);
                    let register = self.register(&name, ty);
                    self.scope().bindings.insert(name.into(), register);
                }
            }
            Some(count) => _ = self.scope().ranges.insert(variable.name.clone(), Declaration { count, ty }),
            None => {
                let register = self.register(&variable.name, ty);
                self.bind(variable, register);
            }
        }
    }

    pub(super) fn register(&mut self, name: &str, ty: Type) -> Binding {
        let value = self.temporary(ty);
        self.file.names.push(NamedRegister { name: name.into(), value, ty });
        self.predicates.extend((ty == Type::Pred).then_some(value.reg));
        Binding::Register(value)
    }

    pub(super) fn bind(&mut self, variable: &Variable, binding: Binding) {
        self.scope().bindings.insert(variable.name.clone(), binding);
    }
}

/// For declarations whose registers are all made at once, whether or not they are used.
fn require_room(words: u32) -> Result<(), String> {
    if words > MAX_REGISTERS { Err(too_many_registers()) } else { Ok(()) }
}

pub(super) fn too_many_registers() -> String {
    format!("the kernel needs more than the limit of {MAX_REGISTERS} registers")
}
