//! The parser's state, and the small steps over tokens that every rule is made of.

mod constant;
mod function;
mod initializer;
mod instruction;
mod line_table;
mod module;
mod variable;

use crate::lexer::{Lexer, Token, TokenKind, unquote};
use crate::{Module, ParseError, Position, limits};
use line_table::LineTable;

type Result<T> = std::result::Result<T, ParseError>;

/// A recursive-descent parser, with the module that it has built so far.
pub struct Parser<'a> {
    lexer: Lexer<'a>,
    /// The first token that no rule has taken yet.
    token: Token<'a>,
    module: Module,
    lines: LineTable<'a>,
    depth: u32,
    expansion_left: u64,
}

fn error<T>(position: Position, message: impl Into<String>) -> Result<T> {
    Err(ParseError { position, message: message.into() })
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        if text.len() > limits::TEXT_BYTES {
            let message = format!("the module is longer than the limit of {} bytes", limits::TEXT_BYTES);
            return error(Position { line: 1, column: 1 }, message);
        }
        let mut lexer = Lexer::new(text);
        Ok(Self {
            token: lexer.next(),
            lexer,
            module: Module::default(),
            lines: LineTable::default(),
            depth: 0,
            expansion_left: limits::expansion_bytes(text.len()),
        })
    }

    fn advance(&mut self) -> Token<'a> {
        std::mem::replace(&mut self.token, self.lexer.next())
    }

    /// The token after the current one.
    fn peek(&self) -> Token<'a> {
        self.lexer.clone().next()
    }

    #[inline]
    fn at(&self, text: &str) -> bool {
        self.token.text == text
    }

    #[inline]
    fn eat(&mut self, text: &str) -> bool {
        let found = self.at(text);
        if found {
            self.advance();
        }
        found
    }

    #[inline]
    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { self.expected(format_args!("`{text}`")) }
    }

    #[cold]
    fn expected<T>(&self, wanted: impl std::fmt::Display) -> Result<T> {
        error(self.token.position, format!("expected {wanted}, found {}", self.token.describe()))
    }

    fn take(&mut self, kind: TokenKind, wanted: &str) -> Result<&'a str> {
        if self.token.kind == kind { Ok(self.advance().text) } else { self.expected(wanted) }
    }

    fn word(&mut self) -> Result<&'a str> {
        self.take(TokenKind::Word, "a name")
    }

    fn string(&mut self) -> Result<String> {
        self.take(TokenKind::String, "a string").map(unquote)
    }

    /// One or more items with commas between them.
    fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            items.push(item(self)?);
            if !self.eat(",") {
                return Ok(items);
            }
        }
    }

    /// Any number of items with commas between them, and then `close`.
    fn list_until<T>(&mut self, close: &str, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let items = if self.at(close) { Vec::new() } else { self.separated(item)? };
        self.expect(close)?;
        Ok(items)
    }

    /// Runs a rule that may come back to itself. Every cycle in the grammar passes through here.
    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == limits::NESTING {
            return error(self.token.position, format!("nested deeper than the limit of {} levels", limits::NESTING));
        }
        self.depth += 1;
        let result = rule(self);
        self.depth -= 1;
        result
    }

    /// Accounts for `count` items of `size` bytes that the text implies without spelling them out.
    fn expand(&mut self, count: u64, size: usize, position: Position, what: &str) -> Result<()> {
        let Some(left) = self.expansion_left.checked_sub(count.saturating_mul(size as u64)) else {
            return error(position, format!("{what} would pass the memory limit for a module of this length"));
        };
        self.expansion_left = left;
        Ok(())
    }
}
