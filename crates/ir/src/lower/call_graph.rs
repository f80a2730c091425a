//! Which functions a pointer may lead to, and which can be entered again before they return.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use ptx::{Initializer, Operand, Statement};
use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::CallSite;
use crate::Program;
use crate::program::{Item, Symbol};

/// What lowering must know of a program's calls before it starts.
#[derive(Debug)]
pub(crate) struct CallGraph {
    address_taken: Vec<Item>,
    reentrant: FxHashSet<Item>,
}

impl CallGraph {
    pub fn of(program: &Program) -> CallGraph {
        let function = |unit, name: &str| match program.symbol(unit, name) {
            Some(Symbol::Function(item)) if !program.function(item).is_kernel => Some(item),
            _ => None,
        };
        let mut graph = DiGraph::<Option<Item>, ()>::new();
        // Indirect calls lead here, and from here to every function whose address is taken.
        let any_pointer = graph.add_node(None);
        let nodes: FxHashMap<Item, NodeIndex> =
            program.functions().map(|item| (item, graph.add_node(Some(item)))).collect();
        let mut address_taken = Vec::new();

        for caller in program.functions() {
            for_each_instruction(
                program.function(caller).body.as_deref().unwrap_or_default(),
                &mut |instruction| match (instruction.opcode.as_str(), &instruction.operands[..]) {
                    ("call", _) => {
                        let Ok(CallSite { callee, .. }) = CallSite::parse(instruction) else { return };
                        match function(caller.unit, callee) {
                            Some(callee) => _ = graph.add_edge(nodes[&caller], nodes[&callee], ()),
                            None if program.declares_function(caller.unit, callee) => {}
                            None => _ = graph.add_edge(nodes[&caller], any_pointer, ()),
                        }
                    }
                    ("mov", [_, Operand::Name(name)]) if !name.starts_with('%') => {
                        address_taken.extend(function(caller.unit, name));
                    }
                    _ => {}
                },
            );
        }
        for (unit, source) in program.units.iter().enumerate() {
            for element in source.module.variables.iter().flat_map(|variable| &variable.initializer) {
                if let Initializer::Address { symbol, .. } = element {
                    address_taken.extend(function(unit, symbol));
                }
            }
        }
        for target in &address_taken {
            graph.update_edge(any_pointer, nodes[target], ());
        }
        let cycles =
            kosaraju_scc(&graph).into_iter().filter(|nodes| nodes.len() > 1 || graph.contains_edge(nodes[0], nodes[0]));
        CallGraph { reentrant: cycles.flatten().filter_map(|node| graph[node]).collect(), address_taken }
    }

    pub fn address_taken(&self) -> &[Item] {
        &self.address_taken
    }

    pub fn is_reentrant(&self, function: Item) -> bool {
        self.reentrant.contains(&function)
    }
}

fn for_each_instruction(body: &[Statement], visit: &mut impl FnMut(&ptx::Instruction)) {
    for statement in body {
        match statement {
            Statement::Instruction(instruction) => visit(instruction),
            Statement::Block(inner) => for_each_instruction(inner, visit),
            _ => {}
        }
    }
}
