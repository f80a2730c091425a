//! A function's body as a flat list of instructions, with its registers and labels resolved.

mod flow;
mod resolve;

use std::ops::Range;

use ptx::{Function, Instruction, Literal, Module, Operand, Variable};

pub use flow::{BlockSet, Flow};

/// Registers are numbered as they are first met.
pub type Register = usize;

/// The operations whose result depends on their operands alone.
const PURE: [&str; 44] = [
    "mov", "add", "sub", "mul", "mad", "mul24", "mad24", "div", "rem", "abs", "neg", "min", "max", "and", "or", "xor",
    "not", "cnot", "shl", "shr", "shf", "bfe", "bfi", "bfind", "brev", "clz", "popc", "prmt", "lop3", "setp", "set",
    "selp", "slct", "cvt", "cvta", "fma", "sad", "rcp", "sqrt", "rsqrt", "lg2", "ex2", "testp", "copysign",
];

/// What an operand stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Register(Register),
    Constant(i64),
    /// A variable, a function or a special register, and what is added to it.
    Symbol(&'a str, i64),
    Other,
}

/// One instruction.
pub struct Step<'a> {
    pub instruction: &'a Instruction,
    /// One for each operand.
    pub values: Vec<Value<'a>>,
    /// The base and the offset of its first operand in brackets.
    pub address: Option<(Value<'a>, i64)>,
    pub guard: Option<Register>,
    /// With the guard.
    pub reads: Vec<Register>,
    pub writes: Vec<Register>,
    /// All that it names and that is no register.
    pub symbols: Vec<&'a str>,
    /// The steps that it may branch to.
    pub targets: Vec<usize>,
    /// For a call, the declaration of each result, and of each argument that is not a constant.
    pub results: Vec<Option<&'a Variable>>,
    pub arguments: Vec<Option<&'a Variable>>,
}

/// The body of one function.
pub struct Code<'a> {
    pub function: &'a Function,
    pub steps: Vec<Step<'a>>,
    /// For each register, the steps that write it.
    pub definitions: Vec<Vec<usize>>,
    /// The registers that hold arguments at its start.
    pub parameters: Vec<Register>,
    /// The shared variables that it declares.
    pub variables: Vec<&'a Variable>,
}

impl<'a> Code<'a> {
    /// Those of all the functions that the module defines.
    pub fn all(module: &'a Module) -> Vec<Code<'a>> {
        module.functions.iter().filter_map(|function| Some(resolve::code(function, function.body.as_ref()?))).collect()
    }

    /// The step that gives a register the only value that it ever has.
    pub fn sole_definition(&self, register: Register) -> Option<&Step<'a>> {
        let [index] = self.definitions[register][..] else { return None };
        Some(&self.steps[index]).filter(|step| step.guard.is_none() && !self.parameters.contains(&register))
    }

    /// The number that `value` always is, if that is plain to see.
    pub fn constant(&self, mut value: Value<'a>) -> Option<i64> {
        // The bound keeps a cycle of copies from hanging us.
        for _ in 0..8 {
            value = match value {
                Value::Constant(number) => return Some(number),
                Value::Register(register) => self.sole_definition(register).filter(|step| step.is("mov"))?.value(1),
                _ => return None,
            };
        }
        None
    }

    /// A step of `block`, and if it is a call, the stores of its arguments and the loads of its results. Nothing may be
    /// put between those.
    pub fn sequence(&self, index: usize, block: &Range<usize>) -> Range<usize> {
        let moves = |opcode| move |step: &&Step| self.steps[index].is("call") && step.is(opcode) && step.has("param");
        let stores = self.steps[block.start..index].iter().rev().take_while(moves("st")).count();
        index - stores..index + 1 + self.steps[index + 1..block.end].iter().take_while(moves("ld")).count()
    }

    /// Whether no other step of `block` names a parameter of the call at `index`, short of another call.
    pub fn is_sequence_whole(&self, index: usize, block: &Range<usize>) -> bool {
        let sequence = self.sequence(index, block);
        let call = &self.steps[index];
        let is_other = |step: &&Step| !step.is("call");
        let mut earlier = self.steps[block.start..sequence.start].iter().rev().take_while(is_other);
        let mut later = self.steps[sequence.end..block.end].iter().take_while(is_other);
        let names =
            |step: &Step, all: &[Option<&Variable>]| all.iter().flatten().any(|it| step.symbols.contains(&&*it.name));
        !earlier.any(|step| names(step, &call.arguments)) && !later.any(|step| names(step, &call.results))
    }
}

impl<'a> Step<'a> {
    pub fn opcode(&self) -> &'a str {
        &self.instruction.opcode
    }

    pub fn is(&self, opcode: &str) -> bool {
        self.opcode() == opcode
    }

    /// `shared` stands for `shared::cta` too.
    pub fn has(&self, modifier: &str) -> bool {
        self.instruction.modifiers.iter().any(|own| own.split("::").next() == Some(modifier))
    }

    fn ends_block(&self) -> bool {
        matches!(self.opcode(), "bra" | "brx" | "ret" | "exit" | "trap")
    }

    pub fn is_pure(&self) -> bool {
        PURE.contains(&self.opcode())
    }

    pub fn value(&self, operand: usize) -> Value<'a> {
        self.values.get(operand).copied().unwrap_or(Value::Other)
    }

    /// Which operand of a call is the function.
    pub fn callee_operand(&self) -> usize {
        usize::from(matches!(self.instruction.operands.first(), Some(Operand::List(_))))
    }

    /// `p` or `!p`: what holds in the lanes that carry it out, or else in the others.
    pub fn condition(&self, is_carried_out: bool) -> Option<String> {
        let guard = self.instruction.guard.as_ref()?;
        Some(format!("{}{}", if guard.negated == is_carried_out { "!" } else { "" }, guard.predicate))
    }

    fn has_result(&self) -> bool {
        match self.opcode() {
            "call" => self.callee_operand() == 1,
            "bar" | "barrier" => self.has("red"),
            "bra" | "brx" | "nanosleep" => false,
            _ => !matches!(self.instruction.operands.first(), Some(Operand::Address { .. } | Operand::Coordinates(_))),
        }
    }
}

/// The text of an operand that is a name or an integer.
pub fn scalar(operand: &Operand) -> Option<String> {
    match operand {
        Operand::Name(name) => Some(name.to_string()),
        Operand::Literal(Literal::Integer(number)) => Some(number.to_string()),
        _ => None,
    }
}
