//! PTX text to a syntax tree, with source positions and inline chains.

mod syntax;

pub use syntax::*;
