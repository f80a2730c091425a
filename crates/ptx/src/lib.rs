//! PTX text to a syntax tree, with source positions and inline chains.
//!
//! The lexer hands out one token at a time, and the parser descends over them with one file for each part of the
//! grammar. Opcodes are not looked up here, so a module that holds an instruction we cannot run still loads.

mod lexer;
mod limits;
mod parser;
mod syntax;

pub use syntax::*;

/// The first place where the text is not PTX, or passes one of our limits.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {}, column {}: {message}", position.line, position.column)]
pub struct ParseError {
    pub position: Position,
    pub message: String,
}

/// Parses one whole module, in time and memory proportional to its length.
pub fn parse(text: &str) -> Result<Module, ParseError> {
    parser::Parser::new(text)?.module()
}
