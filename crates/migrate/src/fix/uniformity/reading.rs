//! What the divergence analysis says at each mark in compiled code.

use ir::{Divergence, Kernel, Op, Pc, Reg, SourceFrame, Uniformity};
use ptx::Statement;
use report::{Frame, NoVerdict};
use rustc_hash::{FxHashMap, FxHashSet};

use super::mark::REGISTER;
use crate::link;

/// The uniformity at one copy of a mark.
#[derive(Clone)]
pub struct Reading {
    pub(super) mark: usize,
    /// Of the test's value.
    pub(super) value: Uniformity,
    /// Of whether a thread comes there.
    pub(super) arrival: Uniformity,
    /// The calls of the function that holds the mark, each with the uniformity of whether a thread makes it.
    pub callers: Vec<(Frame, Uniformity)>,
}

/// Reads all the marks in one PTX file, for which `name` stands in messages.
pub fn readings(name: &str, text: String) -> Result<Vec<Reading>, NoVerdict> {
    if !text.contains(REGISTER) {
        return Ok(Vec::new());
    }
    let mut marks: FxHashMap<String, Vec<usize>> = FxHashMap::default();
    let program = link::program(name, text, |module| {
        for function in &module.functions {
            collect_marks(
                function.body.as_deref().unwrap_or_default(),
                marks.entry(function.name.to_string()).or_default(),
            );
        }
    })?;
    let mut readings = Vec::new();
    let mut analysed = FxHashSet::default();
    for kernel in program.kernel_names().filter_map(|name| program.kernel(name)?.ok()) {
        readings.extend(in_kernel(&kernel));
        analysed.extend(kernel.functions.into_iter().map(|function| function.name));
    }
    // Another module may call what no kernel here does, with any values.
    let unknown = marks.into_iter().filter(|(function, _)| !analysed.contains(function)).flat_map(|(_, marks)| marks);
    let varying =
        |mark| Reading { mark, value: Uniformity::Varying, arrival: Uniformity::Varying, callers: Vec::new() };
    Ok(readings.into_iter().chain(unknown.map(varying)).collect())
}

fn number(register: &str) -> Option<usize> {
    register.strip_prefix(REGISTER)?.parse().ok()
}

fn collect_marks(statements: &[Statement], marks: &mut Vec<usize>) {
    for statement in statements {
        match statement {
            Statement::Variable(variable) => marks.extend(number(&variable.name)),
            Statement::Block(inner) => collect_marks(inner, marks),
            _ => {}
        }
    }
}

fn in_kernel(kernel: &Kernel) -> Vec<Reading> {
    let names = kernel.register_names.iter();
    let marks: FxHashMap<Reg, usize> = names.filter_map(|it| Some((it.value.reg, number(&it.name)?))).collect();
    if marks.is_empty() {
        return Vec::new();
    }
    let mut copies: FxHashMap<_, Vec<(Pc, Reg)>> = FxHashMap::default();
    for (pc, instruction) in (0..).map(Pc).zip(&kernel.code) {
        for reg in instruction.op.outputs().into_iter().filter(|reg| marks.contains_key(reg)) {
            let calls = kernel.frames(pc).into_iter().map(|frame| (frame.file, frame.line, frame.column));
            copies.entry((marks[&reg], Vec::from_iter(calls))).or_default().push((pc, reg));
        }
    }

    let divergence = Divergence::of(kernel);
    let mut readings = Vec::new();
    for ((mark, _), copies) in copies {
        for &(pc, reg) in &copies {
            let arrival = divergence.arrival(pc);
            // If the compiler gave each side of a branch its own copy, threads that agree at each may still differ.
            let value = divergence.value(reg).min(if copies.len() > 1 { arrival } else { Uniformity::Block });
            readings.push(Reading { mark, value, arrival, callers: callers(kernel, &divergence, pc) });
        }
    }
    readings
}

fn callers(kernel: &Kernel, divergence: &Divergence, mark: Pc) -> Vec<(Frame, Uniformity)> {
    let frame = |it: &SourceFrame| Frame { file: it.file.into(), line: it.line, column: it.column, ..Frame::default() };
    if let Some(inlined_at) = kernel.frames(mark).get(1) {
        return vec![(frame(inlined_at), divergence.arrival(mark))];
    }
    let calls_it = |pc: &Pc| match kernel[*pc].op {
        Op::Call(callee) => kernel.functions[callee].code.contains(&mark),
        Op::CallIndirect(_) => !kernel.functions[0].code.contains(&mark),
        _ => false,
    };
    let calls = (0..kernel.code.len() as u32).map(Pc).filter(calls_it);
    calls.map(|pc| (frame(&kernel.frames(pc)[0]), divergence.arrival(mark))).collect()
}
