//! The parser, through its one public function.

mod constants;
mod declarations;
mod hostile;
mod instructions;
mod locations;
mod text;

use warpcheck_ptx::{Instruction, Module, Statement, parse};

/// A module that uses every part of the grammar, and that ptxas accepts.
const SAMPLE: &str = include_str!("sample.ptx");

/// One line, so that the text under test begins on line 2.
const HEADER: &str = ".version 8.8 .target sm_75 .address_size 64\n";

fn module(text: &str) -> Module {
    parse(&format!("{HEADER}{text}")).unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn refusal(text: &str) -> String {
    parse(&format!("{HEADER}{text}")).map(drop).expect_err("the text should be refused").to_string()
}

fn body(text: &str) -> Vec<Statement> {
    module(&format!(".entry k() {{ {text} }}")).functions.pop().unwrap().body.unwrap()
}

/// The instructions of a module that are not inside an inner block.
fn instructions(module: &Module) -> impl Iterator<Item = &Instruction> {
    module.functions.iter().flat_map(|function| function.body.iter().flatten()).filter_map(
        |statement| match statement {
            Statement::Instruction(instruction) => Some(instruction),
            _ => None,
        },
    )
}
