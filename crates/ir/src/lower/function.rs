//! Lowers one function: its parameters, its frame and its scopes.
//!
//! The stack grows upward. A caller pushes an area for results and arguments, and the callee's frame follows it.

use ptx::{StateSpace, Statement, Variable};

use super::declarations::too_many_registers;
use super::emitter::{Body, Emitter};
use super::scope::{Binding, NameScope};
use super::stack;
use super::variables::{Packing, STACK_ALIGNMENT, local_bytes};
use crate::program::{Item, function_address};
use crate::register_file::MAX_REGISTERS;
use crate::source::Origin;
use crate::{Error, Function, Op, Parameter, Type};

impl Emitter<'_> {
    /// Returns the function and, for a kernel, its parameters.
    pub(super) fn function(&mut self, item: Item) -> Result<(Function, Vec<Parameter>), Error> {
        let syntax = self.program.function(item);
        let statements = syntax.body.as_deref().unwrap_or_default();
        let frame_bytes = Packing::default().extent(statements).next_multiple_of(STACK_ALIGNMENT);
        let start = self.next_pc();
        self.body = Body {
            unit: item.unit,
            is_kernel: syntax.is_kernel,
            reentrant: !syntax.is_kernel && self.program.call_graph().is_reentrant(item),
            scopes: vec![NameScope::default()],
            stack_depth: frame_bytes,
            ..Body::default()
        };
        self.guard = None;
        self.origin = Origin { unit: item.unit as u32, position: syntax.position, location: None };

        let mut parameters = Vec::new();
        if syntax.is_kernel {
            parameters = self.bind_kernel_parameters(&syntax.params)?;
            let frame_end = self.constant(frame_bytes.into(), Type::U32);
            self.copy(self.stack_pointer.reg, frame_end.reg);
        } else {
            self.move_stack_pointer(frame_bytes as i32);
            self.bind_function_parameters(syntax)?;
        }
        if stack::is_dynamic(statements) {
            let end = self.temporary(Type::U32);
            self.copy(end.reg, self.stack_pointer.reg);
            self.body.frame_end = Some((end, frame_bytes));
            // Calls save the registers that have a name.
            self.scope().bindings.insert("the end of the frame".into(), Binding::Register(end));
        }
        self.block(statements)?;
        self.guard = None;
        self.leave();
        self.resolve_labels(start);

        let name = syntax.name.to_string();
        let local_bytes = local_bytes(statements);
        Ok((
            Function { name, local_bytes, code: start..self.next_pc(), address: function_address(item), frame_bytes },
            parameters,
        ))
    }

    pub(super) fn move_stack_pointer(&mut self, bytes: i32) {
        if bytes != 0 {
            self.add(self.stack_pointer, self.stack_pointer, bytes.into());
        }
    }

    pub(super) fn leave(&mut self) {
        if self.body.is_kernel {
            self.emit(Op::Exit);
        } else {
            for (result, offset) in self.body.register_results.clone() {
                self.move_value(Op::Store, offset, result);
            }
            if let Some((end, _)) = self.body.frame_end {
                self.copy(self.stack_pointer.reg, end.reg);
            }
            self.move_stack_pointer(-(self.body.stack_depth as i32));
            self.emit(Op::Return);
        }
    }

    fn bind_kernel_parameters(&mut self, variables: &[Variable]) -> Result<Vec<Parameter>, Error> {
        let mut layout = Packing::default();
        let mut parameters = Vec::new();
        for variable in variables {
            let (offset, size) = layout.place(variable).map_err(|message| self.error(variable.position, message))?;
            self.bind(variable, Binding::Argument(offset));
            parameters.push(Parameter { offset, size });
        }
        Ok(parameters)
    }

    fn bind_function_parameters(&mut self, function: &ptx::Function) -> Result<(), Error> {
        let variables = || function.returns.iter().chain(&function.params);
        let mut sizes = Vec::new();
        for variable in variables() {
            let (_, size) =
                Packing::default().place(variable).map_err(|message| self.error(variable.position, message))?;
            sizes.push(size);
        }
        for (index, ((variable, &size), offset)) in variables().zip(&sizes).zip(argument_offsets(&sizes)).enumerate() {
            match (variable.space, Type::named(&variable.ty)) {
                (StateSpace::Param, _) => self.bind(variable, Binding::Stack { offset, size }),
                (StateSpace::Reg, Some(ty)) if variable.vector == 1 => {
                    let register = self.temporary(ty);
                    self.bind(variable, Binding::Register(register));
                    if index < function.returns.len() {
                        self.body.register_results.push((register, offset));
                    } else {
                        self.move_value(Op::Load, offset, register);
                    }
                }
                _ => self.scope().unsupported.push(variable.name.clone()),
            }
        }
        Ok(())
    }

    fn block(&mut self, statements: &[Statement]) -> Result<(), Error> {
        let frame = self.body.frame;
        self.body.scopes.push(NameScope::default());
        self.declare_labels(statements);
        for statement in statements {
            match statement {
                Statement::Instruction(instruction) => self.statement(instruction)?,
                Statement::Label(name) => {
                    let label = self.scope().labels[name];
                    self.place_label(label);
                }
                Statement::Variable(variable) => {
                    self.declare(variable).map_err(|message| self.error(variable.position, message))?;
                }
                Statement::Block(inner) => self.block(inner)?,
                Statement::BranchTargets { .. } => {}
            }
            if self.file.count > MAX_REGISTERS {
                return Err(self.error(self.origin.position, too_many_registers()));
            } else if self.code.len() > self.most_instructions {
                let message =
                    format!("the kernel needs more than the limit of {} instructions", self.most_instructions);
                return Err(self.error(self.origin.position, message));
            }
        }
        self.body.scopes.pop();
        self.body.frame = frame;
        Ok(())
    }

    pub(super) fn scope(&mut self) -> &mut NameScope {
        self.body.scopes.last_mut().expect("a function has a scope")
    }

    pub(super) fn error(&self, position: ptx::Position, message: String) -> Error {
        Error { unit: self.body.unit, position, message }
    }
}

/// Where a call's results and then its arguments lie, counting back from the start of the callee's frame.
pub(super) fn argument_offsets(sizes: &[u32]) -> impl Iterator<Item = i32> {
    sizes.iter().scan(0, |offset: &mut i32, size| {
        *offset = offset.saturating_sub_unsigned(size.next_multiple_of(STACK_ALIGNMENT));
        Some(*offset)
    })
}
