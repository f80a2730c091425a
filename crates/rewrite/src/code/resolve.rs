//! From the names in a function's nested scopes to numbered registers and steps.

use ptx::{Function, Instruction, Literal, Operand, StateSpace, Statement, Variable};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Code, Register, Step, Value};

/// The names that one pair of braces declares.
#[derive(Default)]
struct Scope<'a> {
    parent: Option<usize>,
    variables: FxHashMap<&'a str, &'a Variable>,
    labels: FxHashMap<&'a str, usize>,
    tables: FxHashMap<&'a str, &'a [ptx::Name]>,
}

#[derive(Default)]
struct Resolver<'a> {
    scopes: Vec<Scope<'a>>,
    /// Each with its scope.
    instructions: Vec<(&'a Instruction, usize)>,
    registers: FxHashMap<(usize, &'a str), Register>,
}

pub fn code<'a>(function: &'a Function, body: &'a [Statement]) -> Code<'a> {
    let formals = function.params.iter().chain(&function.returns);
    let variables = formals.map(|variable| (variable.name.as_str(), variable)).collect();
    let mut resolver = Resolver { scopes: vec![Scope { variables, ..Scope::default() }], ..Resolver::default() };
    resolver.declare(body, 0);
    let parameters = function.params.iter().filter_map(|formal| resolver.register(&formal.name, 0)).collect();
    let instructions = std::mem::take(&mut resolver.instructions);
    let mut steps = Vec::from_iter(instructions.into_iter().map(|(it, scope)| resolver.step(it, scope)));
    let mut definitions = vec![Vec::new(); rename_overwritten(&mut steps, resolver.registers.len())];
    for (index, step) in steps.iter().enumerate() {
        step.writes.iter().for_each(|&register| definitions[register].push(index));
    }
    let declared = resolver.scopes.iter().flat_map(|scope| scope.variables.values().copied());
    let variables = declared.filter(|variable| variable.space == StateSpace::Shared).collect();
    Code { function, steps, definitions, parameters, variables }
}

/// Gives a value that is overwritten within its block a register of its own, so that code which uses one register for
/// several things is understood as well as a compiler's. Returns how many there are then.
fn rename_overwritten(steps: &mut [Step], mut count: usize) -> usize {
    let targets = FxHashSet::from_iter(steps.iter().flat_map(|step| step.targets.iter().copied()));
    let mut written_at = FxHashMap::default();
    for index in 0..steps.len() {
        if targets.contains(&index) || steps[..index].last().is_some_and(Step::ends_block) {
            written_at.clear();
        }
        let step = &steps[index];
        let (Value::Register(old), None, [_]) = (step.value(0), step.guard, &step.writes[..]) else { continue };
        let Some(start) = written_at.insert(old, index) else { continue };
        let rename = |register: &mut Register| *register = if *register == old { count } else { *register };
        for (at, step) in steps.iter_mut().enumerate().take(index + 1).skip(start) {
            let (results, inputs) = step.values.split_at_mut(usize::from(!step.writes.is_empty()));
            let results = results.iter_mut().filter(|_| at < index);
            let inputs = inputs.iter_mut().chain(step.address.as_mut().map(|(base, _)| base)).filter(|_| at > start);
            for value in results.chain(inputs) {
                if let Value::Register(register) = value {
                    rename(register);
                }
            }
            step.writes.iter_mut().filter(|_| at < index).for_each(rename);
            step.reads.iter_mut().chain(&mut step.guard).filter(|_| at > start).for_each(rename);
        }
        count += 1;
    }
    count
}

impl<'a> Resolver<'a> {
    fn declare(&mut self, statements: &'a [Statement], scope: usize) {
        for statement in statements {
            let names = &mut self.scopes[scope];
            match statement {
                Statement::Instruction(instruction) => self.instructions.push((instruction, scope)),
                Statement::Label(name) => _ = names.labels.insert(name, self.instructions.len()),
                Statement::Variable(variable) => _ = names.variables.insert(&variable.name, variable),
                Statement::BranchTargets { name, labels } => _ = names.tables.insert(name, labels),
                Statement::Block(inner) => {
                    self.scopes.push(Scope { parent: Some(scope), ..Scope::default() });
                    self.declare(inner, self.scopes.len() - 1);
                }
            }
        }
    }

    fn outward(&self, scope: usize) -> impl Iterator<Item = (usize, &Scope<'a>)> {
        std::iter::successors(Some(scope), |&inner| self.scopes[inner].parent).map(|index| (index, &self.scopes[index]))
    }

    /// With its scope. `%r<5>` declares `%r0` to `%r4`.
    fn variable(&self, name: &str, scope: usize) -> Option<(usize, &'a Variable)> {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        self.outward(scope).find_map(|(index, names)| {
            let in_range = |split| {
                let variable = *names.variables.get(&name[..split])?;
                (name[split..].parse::<u32>().ok()? < variable.range?).then_some(variable)
            };
            let single = names.variables.get(name).copied().filter(|variable| variable.range.is_none());
            Some((index, single.or_else(|| (stem.len()..name.len()).find_map(in_range))?))
        })
    }

    fn register(&mut self, name: &'a str, scope: usize) -> Option<Register> {
        let name = name.split('.').next()?;
        let (scope, _) = self.variable(name, scope).filter(|(_, variable)| variable.space == StateSpace::Reg)?;
        let next = self.registers.len();
        Some(*self.registers.entry((scope, name)).or_insert(next))
    }

    fn value(&mut self, name: &'a str, offset: i64, scope: usize) -> Value<'a> {
        match self.register(name, scope) {
            Some(register) if offset == 0 && !name.contains('.') => Value::Register(register),
            Some(_) => Value::Other,
            None => Value::Symbol(name, offset),
        }
    }

    fn step(&mut self, instruction: &'a Instruction, scope: usize) -> Step<'a> {
        let guard = instruction.guard.as_ref().and_then(|guard| self.register(&guard.predicate, scope));
        let mut step = Step {
            instruction,
            values: Vec::new(),
            address: None,
            guard,
            reads: Vec::from_iter(guard),
            writes: Vec::new(),
            symbols: Vec::new(),
            targets: self.targets(instruction, scope),
            results: Vec::new(),
            arguments: Vec::new(),
        };
        for (index, operand) in instruction.operands.iter().enumerate() {
            step.values.push(match operand {
                Operand::Name(name) => self.value(name, 0, scope),
                Operand::Offset(name, offset) => self.value(name, *offset, scope),
                Operand::Literal(Literal::Integer(number)) => Value::Constant(*number),
                _ => Value::Other,
            });
            if let (Operand::Address { base, offset }, None) = (operand, step.address) {
                let base = base.as_ref().map_or(Value::Constant(0), |name| self.value(name, 0, scope));
                step.address = Some((base, *offset));
            }
            let is_result = index == 0 && step.has_result();
            for name in names(operand) {
                let Some(register) = self.register(name, scope) else {
                    step.symbols.push(name);
                    continue;
                };
                step.writes.extend(is_result.then_some(register));
                // A write to one part of a register keeps the rest.
                step.reads.extend((!is_result || name.contains('.')).then_some(register));
            }
        }
        let declared = |operand: usize| match instruction.operands.get(operand) {
            Some(Operand::List(all)) => {
                all.iter().map(|it| Some(self.variable(names(it).first()?, scope)?.1)).collect()
            }
            _ => Vec::new(),
        };
        (step.results, step.arguments) = (declared(0), declared(step.callee_operand() + 1));
        step
    }

    /// A label that is nowhere is left for the assembler to complain about.
    fn targets(&self, instruction: &Instruction, scope: usize) -> Vec<usize> {
        let label = |name: &str| self.outward(scope).find_map(|(_, names)| names.labels.get(name).copied());
        match (instruction.opcode.as_str(), &instruction.operands[..]) {
            ("bra", [Operand::Name(name)]) => Vec::from_iter(label(name)),
            ("brx", [_, Operand::Name(name)]) => {
                let table = self.outward(scope).find_map(|(_, names)| names.tables.get(name.as_str()).copied());
                table.into_iter().flatten().filter_map(|name| label(name)).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// All the names in an operand.
fn names(operand: &Operand) -> Vec<&str> {
    match operand {
        Operand::Name(name) | Operand::Offset(name, _) | Operand::Not(name) | Operand::Minus(name) => vec![name],
        Operand::Address { base, .. } => Vec::from_iter(base.as_deref()),
        Operand::Pair(first, second) => [names(first), names(second)].concat(),
        Operand::Vector(parts) | Operand::List(parts) | Operand::Coordinates(parts) => {
            parts.iter().flat_map(names).collect()
        }
        Operand::Literal(_) | Operand::Sink => Vec::new(),
    }
}
