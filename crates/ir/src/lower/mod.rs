//! Lowers a kernel, and every function it can reach, from the syntax tree to instructions.

mod arithmetic;
mod bulk;
mod call_graph;
mod calls;
mod cluster;
mod copies;
mod declarations;
mod emitter;
mod function;
mod labels;
mod matrix;
mod mbarrier;
mod memory;
mod operands;
mod register_pool;
mod scope;
mod shared;
mod special;
mod stack;
mod statement;
mod sync;
mod texture;
mod variables;
mod vectors;

pub(crate) use call_graph::CallGraph;
use emitter::Emitter;
pub(crate) use variables::{literal_bits, size_of};

use crate::program::Item;
use crate::refusal::{Lowered, malformed};
use crate::{ClusterUse, Error, Function, Kernel, Parameter, Program, analysis};

fn operands<const N: usize>(instruction: &ptx::Instruction) -> Lowered<&[ptx::Operand; N]> {
    instruction.operands[..].try_into().or_else(|_| {
        malformed(format!("`{}` takes {N} operands here, not {}", instruction.opcode, instruction.operands.len()))
    })
}

pub(crate) fn kernel(program: &Program, item: Item) -> Result<Kernel, Error> {
    let entry = program.function(item);
    let (mut code, mut functions, mut parameters) = emit(program, item, None)?;
    // The addresses of shared variables are constants in the code, and depend on which others the kernel has.
    if let plan @ Some(_) = code.plan_shared() {
        (code, functions, parameters) = emit(program, item, plan)?;
    }
    let thread_limits = entry.directives.iter().filter(|(name, _)| name == "maxntid" || name == "reqntid");
    let mut kernel = Kernel {
        parameter_names: Vec::new(),
        name: entry.name.to_string(),
        target: program.units[item.unit].module.target,
        code: code.code,
        functions,
        register_count: code.file.count,
        initial_values: code.file.initial_values,
        register_names: code.file.names,
        stack_pointer: code.stack_pointer.reg,
        parameters,
        shared: code.shared.all,
        cluster: ClusterUse::of(entry, code.reaches_peers),
        max_threads: thread_limits
            .map(|(_, sizes)| sizes.iter().fold(1, |all: u32, size| all.saturating_mul(*size)))
            .min(),
        rejoin: Vec::new(),
        strict_rejoin: Vec::new(),
        written_through: None,
        addresses: Vec::new(),
        units: program.units.clone(),
    };
    analysis::annotate(&mut kernel);
    Ok(kernel)
}

fn emit(
    program: &Program,
    item: Item,
    plan: Option<shared::Plan>,
) -> Result<(Emitter<'_>, Vec<Function>, Vec<Parameter>), Error> {
    let mut code = Emitter::new(program, item);
    code.shared.plan = plan;
    let (body, parameters) = code.function(item)?;
    let mut functions = vec![body];
    while let Some(&callee) = code.functions.get(functions.len()) {
        functions.push(code.function(callee)?.0);
    }
    Ok((code, functions, parameters))
}
