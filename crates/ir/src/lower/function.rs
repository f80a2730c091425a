//! Lowers one function: its parameters, its frame and its scopes.
//!
//! The stack grows upward. A caller pushes an area for results and arguments, and the callee's frame follows it.

use ptx::{StateSpace, Statement, Variable};

use super::emitter::{Body, Emitter};
use super::scope::{Binding, Declaration, Scope};
use super::variables::{Layout, STACK_ALIGNMENT, is_on_stack, size_of};
use super::{MAX_REGISTERS, stack};
use crate::program::{Item, function_address};
use crate::source::Origin;
use crate::{Error, Function, NamedRegister, Op, Parameter, Pc, Type};

impl Emitter<'_> {
    /// Returns the function and, for a kernel, its parameters.
    pub(super) fn function(&mut self, item: Item) -> Result<(Function, Vec<Parameter>), Error> {
        let syntax = self.program.function(item);
        let statements = syntax.body.as_deref().unwrap_or_default();
        let frame_bytes = Layout::default().extent(statements).next_multiple_of(STACK_ALIGNMENT);
        let start = self.next_pc();
        self.body = Body {
            unit: item.unit,
            is_kernel: syntax.is_kernel,
            reentrant: !syntax.is_kernel && self.program.call_graph().is_reentrant(item),
            scopes: vec![Scope::default()],
            stack_depth: frame_bytes,
            ..Body::default()
        };
        self.guard = None;
        self.origin = Origin { unit: item.unit as u32, position: syntax.position, location: None };

        let mut parameters = Vec::new();
        if syntax.is_kernel {
            let is_cluster = |(name, sizes): &(ptx::Name, Vec<u32>)| {
                name == "reqnctapercluster" && sizes.iter().any(|size| *size > 1)
            };
            if syntax.directives.iter().any(is_cluster) {
                self.emit(Op::Unsupported("a cluster of several blocks".into()));
            }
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
        Ok((Function { name, code: start..self.next_pc(), address: function_address(item), frame_bytes }, parameters))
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
        let mut layout = Layout::default();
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
                Layout::default().place(variable).map_err(|message| self.error(variable.position, message))?;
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
        self.body.scopes.push(Scope::default());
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

    fn declare_labels(&mut self, statements: &[Statement]) {
        for statement in statements {
            match statement {
                Statement::Label(name) => {
                    let label = self.new_label();
                    self.scope().labels.insert(name.clone(), label);
                }
                Statement::BranchTargets { name, labels } => {
                    self.scope().branch_targets.insert(name.clone(), labels.clone());
                }
                _ => {}
            }
        }
    }

    fn declare(&mut self, variable: &Variable) -> Result<(), String> {
        match variable.space {
            StateSpace::Reg if self.body.reentrant && variable.range.is_some_and(|count| count > MAX_REGISTERS) => {
                return Err(too_many_registers());
            }
            StateSpace::Reg if self.declare_vector(variable) => {}
            StateSpace::Reg => self.declare_registers(variable),
            StateSpace::Shared => {
                let address = self.place_shared(&variable.name, Some(size_of(variable)?));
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

    fn bind(&mut self, variable: &Variable, binding: Binding) {
        self.scope().bindings.insert(variable.name.clone(), binding);
    }

    pub(super) fn scope(&mut self) -> &mut Scope {
        self.body.scopes.last_mut().expect("a function has a scope")
    }

    pub(super) fn new_label(&mut self) -> Pc {
        self.body.labels.push(Pc::default());
        Pc(self.body.labels.len() as u32 - 1)
    }

    pub(super) fn place_label(&mut self, label: Pc) {
        self.body.labels[label.index()] = self.next_pc();
    }

    fn resolve_labels(&mut self, start: Pc) {
        for instruction in &mut self.code[start.index()..] {
            let labels = match &mut instruction.op {
                Op::Branch(target) => std::slice::from_mut(target),
                Op::BranchIndexed { targets, .. } => targets,
                _ => continue,
            };
            for label in labels {
                *label = self.body.labels[label.index()];
            }
        }
    }

    pub(super) fn error(&self, position: ptx::Position, message: String) -> Error {
        Error { unit: self.body.unit, position, message }
    }
}

fn too_many_registers() -> String {
    format!("the kernel needs more than the limit of {MAX_REGISTERS} registers")
}

/// Where a call's results and then its arguments lie, counting back from the start of the callee's frame.
pub(super) fn argument_offsets(sizes: &[u32]) -> impl Iterator<Item = i32> {
    sizes.iter().scan(0, |offset: &mut i32, size| {
        *offset = offset.saturating_sub_unsigned(size.next_multiple_of(STACK_ALIGNMENT));
        Some(*offset)
    })
}
