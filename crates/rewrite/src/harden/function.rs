//! What is known of each function by itself, and who calls whom.

use std::collections::BTreeSet;

use ptx::{Initializer, Module, Variable};
use rustc_hash::{FxHashMap, FxHashSet};

use super::addresses::Addresses;
use super::divergence::Divergence;
use super::effects::{self, Effect};
use crate::code::{BlockSet, Code, Flow, Step, Value};

/// The functions of the driver's that have nothing to do with other lanes.
const SYSTEM_CALLS: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];

/// What one call may lead to.
#[derive(Clone, Debug)]
pub enum Callee<'a> {
    /// One of the module's functions, by its number.
    Direct(usize),
    /// Any of these, by a pointer.
    Indirect(Vec<usize>),
    System,
    /// A function of CUDA's device runtime, which may touch any memory.
    Runtime,
    /// It is in another module. There is no name if it is called by a pointer.
    Elsewhere(Option<&'a str>),
}

/// One function that the module defines.
pub struct Function<'a> {
    pub code: Code<'a>,
    pub flow: Flow,
    pub divergence: Divergence,
    /// The blocks in which some of the lanes that entered may be elsewhere.
    pub parted: BlockSet,
    pub addresses: Addresses<'a>,
    pub effects: Vec<Effect<'a>>,
    /// By the steps that call them.
    pub calls: FxHashMap<usize, Callee<'a>>,
    /// Its own number, and those of all that it may come to call.
    pub reach: BTreeSet<usize>,
}

impl Callee<'_> {
    pub fn functions(&self) -> &[usize] {
        match self {
            Callee::Direct(function) => std::slice::from_ref(function),
            Callee::Indirect(functions) => functions,
            _ => &[],
        }
    }
}

impl<'a> Function<'a> {
    pub fn all(module: &'a Module) -> Vec<Function<'a>> {
        let codes = Code::all(module);
        let calls = calls(module, &codes);
        let reaches = Vec::from_iter((0..codes.len()).map(|function| reach(function, &calls)));
        let has_more_axes = Vec::from_iter(
            codes.iter().map(|code| code.steps.iter().flat_map(|step| &step.symbols).any(is_other_axis)),
        );
        let analyse = |((code, calls), reach): ((Code<'a>, _), BTreeSet<usize>)| {
            let flow = Flow::new(&code);
            let divergence = Divergence::new(&code, &flow);
            let mut parted = flow.set([]);
            divergence.partings.iter().for_each(|parting| parted.union_with(&parting.region));
            let is_flat = code.function.is_kernel && reach.iter().all(|&function| !has_more_axes[function]);
            let addresses = Addresses::new(&code, &flow, &divergence, is_flat);
            let effects = effects::effects(module, &code, &addresses);
            Function { code, flow, divergence, parted, addresses, effects, calls, reach }
        };
        codes.into_iter().zip(calls).zip(reaches).map(analyse).collect()
    }

    pub fn name(&self) -> &'a str {
        &self.code.function.name
    }

    /// The module's functions that a step may call.
    pub fn callees(&self, step: usize) -> &[usize] {
        self.calls.get(&step).map_or(&[], Callee::functions)
    }
}

/// Whether code that reads this may be meant for a block in which two lanes have one `threadIdx.x`.
fn is_other_axis(name: &&str) -> bool {
    matches!(*name, "%tid" | "%tid.y" | "%tid.z" | "%ntid.y" | "%ntid.z" | "%laneid") || name.starts_with("%lanemask")
}

fn calls<'a>(module: &'a Module, codes: &[Code<'a>]) -> Vec<FxHashMap<usize, Callee<'a>>> {
    let mut numbers = FxHashMap::from_iter(codes.iter().zip(0..).map(|(code, it)| (code.function.name.as_str(), it)));
    for (alias, function) in &module.aliases {
        if let Some(&number) = numbers.get(function.as_str()) {
            numbers.insert(alias, number);
        }
    }
    let in_code = codes.iter().flat_map(|code| &code.steps).filter(|step| !step.is("call")).flat_map(|it| &it.symbols);
    let in_data = module.variables.iter().flat_map(|variable| &variable.initializer).filter_map(|it| match it {
        Initializer::Address { symbol, .. } => Some(symbol.as_str()),
        Initializer::Literal(_) => None,
    });
    let named: FxHashSet<&str> = in_code.copied().chain(in_data).collect();
    let pointed_to = BTreeSet::from_iter(named.iter().filter_map(|name| numbers.get(name).copied()));

    let callee = |step: &Step<'a>| match step.value(step.callee_operand()) {
        Value::Symbol(name, _) => match numbers.get(name) {
            Some(&function) => Callee::Direct(function),
            None if SYSTEM_CALLS.contains(&name) => Callee::System,
            None if name.starts_with("cuda") || name.starts_with("__cuda") => Callee::Runtime,
            None => Callee::Elsewhere(Some(name)),
        },
        _ => match Vec::from_iter(pointed_to.iter().copied().filter(|&it| fits(codes[it].function, step))) {
            none if none.is_empty() => Callee::Elsewhere(None),
            functions => Callee::Indirect(functions),
        },
    };
    let of_function = |code: &Code<'a>| {
        let calls = code.steps.iter().enumerate().filter(|(_, step)| step.is("call"));
        calls.map(|(index, step)| (index, callee(step))).collect()
    };
    codes.iter().map(of_function).collect()
}

/// Whether the function takes and returns what the call has.
fn fits(function: &ptx::Function, call: &Step) -> bool {
    let shape = |variable: &Variable| (effects::type_bytes(&variable.ty), variable.dimensions.clone());
    let are_alike = |formals: &[Variable], actuals: &[Option<&Variable>]| {
        formals.len() == actuals.len()
            && formals.iter().zip(actuals).all(|(formal, actual)| actual.is_none_or(|it| shape(it) == shape(formal)))
    };
    !function.is_kernel && are_alike(&function.returns, &call.results) && are_alike(&function.params, &call.arguments)
}

fn reach(start: usize, calls: &[FxHashMap<usize, Callee>]) -> BTreeSet<usize> {
    let mut reached = BTreeSet::new();
    let mut waiting = vec![start];
    while let Some(function) = waiting.pop() {
        if reached.insert(function) {
            waiting.extend(calls[function].values().flat_map(Callee::functions));
        }
    }
    reached
}
