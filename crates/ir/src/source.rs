//! From an instruction back to the text it came from.

use std::sync::OnceLock;

use crate::{Kernel, Op, Pc, Type, Value};

/// In instructions. A function with no line among its first so many has no line table.
const MAX_PROLOGUE: usize = 64;

/// One PTX file, or a listing with an empty module.
#[derive(Debug)]
pub struct Unit {
    /// A path, or what stands for one in messages.
    pub name: String,
    pub text: String,
    pub module: ptx::Module,
    line_starts: OnceLock<Vec<usize>>,
}

impl Unit {
    pub fn new(name: String, text: String, module: ptx::Module) -> Unit {
        Unit { name, text, module, line_starts: OnceLock::new() }
    }

    /// Counted from 1.
    fn line(&self, number: u32) -> Option<&str> {
        let find_starts = || [0].into_iter().chain(self.text.match_indices('\n').map(|(end, _)| end + 1)).collect();
        let start = self.line_starts.get_or_init(find_starts).get((number as usize).saturating_sub(1))?;
        self.text[*start..].lines().next()
    }
}

/// Where an instruction stands in the text that it was lowered from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Origin {
    pub unit: u32,
    pub position: ptx::Position,
    /// An index into the unit's locations.
    pub location: Option<u32>,
}

/// A place in the source, as one link of an inline chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceFrame<'a> {
    pub file: &'a str,
    pub line: u32,
    pub column: u32,
    /// The mangled name.
    pub function: &'a str,
}

/// A register as the text declares it.
#[derive(Clone, Debug)]
pub struct NamedRegister {
    pub name: ptx::Name,
    pub value: Value,
    pub ty: Type,
}

impl Kernel {
    /// The inline chain at `pc`, innermost first. With no line information it is the line of PTX.
    pub fn frames(&self, pc: Pc) -> Vec<SourceFrame<'_>> {
        let Origin { unit, position, location } = self[pc].origin;
        let Unit { name, module, .. } = &self.units[unit as usize];
        let function = self.function_at(pc);
        let outermost = function.name.as_str();
        // A prologue has no line of its own, and counts as the function's first.
        let prologue = self.code[function.code.start.index()..function.code.end.index()].iter().take(MAX_PROLOGUE);
        let location = location.or_else(|| prologue.filter_map(|instruction| instruction.origin.location).next());
        let resolve = |index: Option<u32>| module.locations.get(index? as usize);
        let frames: Vec<_> = std::iter::successors(resolve(location), |inner| resolve(inner.inlined_at))
            .filter_map(|location| {
                let file = module.files.get(&location.file)?;
                let function = location.function.as_deref().unwrap_or(outermost);
                Some(SourceFrame { file, line: location.line, column: location.column, function })
            })
            .collect();
        if frames.is_empty() {
            return vec![SourceFrame { file: name, line: position.line, column: position.column, function: outermost }];
        }
        frames
    }

    /// How a trace names `pc`: by its address if it came from machine code.
    pub fn label(&self, pc: Pc) -> String {
        self.addresses.get(pc.index()).map_or_else(|| pc.0.to_string(), |address| format!("{address:#x}"))
    }

    /// Whether `pc` only carries on with a machine instruction that the same lanes have begun.
    pub fn continues_statement(&self, pc: Pc) -> bool {
        let Some(before) = pc.index().checked_sub(1).filter(|_| self.is_machine_code()) else { return false };
        self.addresses[before] == self.addresses[pc.index()] && !matches!(self.code[before].op, Op::Pop { .. })
    }

    /// Whether both were lowered from one statement.
    pub fn share_statement(&self, one: Pc, other: Pc) -> bool {
        self[one].origin == self[other].origin
    }

    /// The statement that `pc` came from, on one line.
    pub fn text(&self, pc: Pc) -> String {
        let Origin { unit, position, .. } = self[pc].origin;
        let line = self.units[unit as usize].line(position.line).unwrap_or("");
        let from_column = line.get((position.column as usize).saturating_sub(1)..).unwrap_or(line);
        let statement = from_column.split_inclusive(';').next().unwrap_or("");
        statement.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}
