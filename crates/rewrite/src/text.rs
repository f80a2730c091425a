//! From positions in a syntax tree to bytes of the text, and edits to those.

use std::ops::Range;

use ptx::{Function, Instruction, Module, Position};

/// The text of a module that has been parsed, so that its brackets match and its statements end.
pub struct Text<'a> {
    text: &'a str,
    line_starts: Vec<usize>,
}

/// Where the parts of a function's first line are.
pub struct Signature {
    /// Of `.func` or `.entry`.
    pub start: usize,
    pub name: Range<usize>,
    /// With their parentheses. It is empty if there are none.
    pub parameters: Range<usize>,
}

/// Replacements of parts of a text. Those at one place are made in the order given.
#[derive(Default)]
pub struct Edits(Vec<(Range<usize>, String)>);

impl<'a> Text<'a> {
    pub fn new(text: &'a str) -> Text<'a> {
        let later = text.match_indices('\n').map(|(offset, _)| offset + 1);
        let first = text.len() - text.trim_start_matches('\u{feff}').len();
        Text { text, line_starts: [first].into_iter().chain(later).collect() }
    }

    pub fn get(&self, range: Range<usize>) -> &'a str {
        &self.text[range]
    }

    pub fn whole(&self) -> Range<usize> {
        0..self.text.len()
    }

    pub fn offset(&self, Position { line, column }: Position) -> usize {
        let start = self.line_starts[line as usize - 1];
        let within = self.text[start..].char_indices().nth(column as usize - 1);
        within.map_or(self.text.len(), |(offset, _)| start + offset)
    }

    /// From its guard to its semicolon.
    pub fn statement(&self, instruction: &Instruction) -> Range<usize> {
        let start = self.offset(instruction.position);
        start..self.find(start, b';') + 1
    }

    pub fn signature(&self, function: &Function) -> Signature {
        let start = self.offset(function.position);
        let name = self.word(start, &function.name);
        let parameters = match self.code(name.end).find(|(_, byte)| !byte.is_ascii_whitespace()) {
            Some((open, b'(')) => open..self.find(open, b')') + 1,
            _ => name.end..name.end,
        };
        Signature { start, name, parameters }
    }

    /// With its braces.
    pub fn body(&self, function: &Function) -> Range<usize> {
        let start = self.find(self.offset(function.position), b'{');
        let mut depth = 0;
        let end = self.code(start).find(|&(_, byte)| {
            depth += i32::from(byte == b'{') - i32::from(byte == b'}');
            depth == 0
        });
        start..end.map_or(self.text.len(), |(offset, _)| offset + 1)
    }

    /// The first place after the header, where anything may be declared.
    pub fn after_header(&self) -> usize {
        let end = self.word(0, ".target").end.max(self.word(0, ".address_size").end);
        self.code(end).find(|&(_, byte)| byte == b'\n').map_or(self.text.len(), |(offset, _)| offset + 1)
    }

    /// Raises the module's `.version`, if it is older.
    pub fn require_version(&self, module: &Module, (major, minor): (u32, u32), edits: &mut Edits) {
        if module.version < (major, minor) {
            let keyword = self.word(0, ".version");
            let start = self.code(keyword.end).find(|(_, byte)| byte.is_ascii_digit()).map_or(0, |(offset, _)| offset);
            let length = self.text[start..].bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'.').count();
            edits.replace(start..start + length, format!("{major}.{minor}"));
        }
    }

    /// The first whole `word` from `from` on.
    pub fn word(&self, from: usize, word: &str) -> Range<usize> {
        let bytes = self.text.as_bytes();
        let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$%.".contains(byte);
        let is_it = |&start: &usize| {
            bytes[start..].starts_with(word.as_bytes())
                && !bytes[..start].last().is_some_and(is_in_word)
                && !bytes.get(start + word.len()).is_some_and(is_in_word)
        };
        let start = self.code(from).map(|(offset, _)| offset).find(is_it);
        start.map_or(from..from, |start| start..start + word.len())
    }

    pub fn find(&self, from: usize, wanted: u8) -> usize {
        self.code(from).find(|&(_, byte)| byte == wanted).map_or(self.text.len() - 1, |(offset, _)| offset)
    }

    /// The bytes from `from` on that are in no comment or string.
    fn code(&self, from: usize) -> impl Iterator<Item = (usize, u8)> {
        let bytes = self.text.as_bytes();
        let distance = |rest: &[u8], end: &[u8]| rest.windows(end.len()).position(|it| it == end).unwrap_or(rest.len());
        let mut next = from;
        std::iter::from_fn(move || {
            loop {
                next += match bytes.get(next..)? {
                    [] => return None,
                    [b'/', b'/', rest @ ..] => 2 + distance(rest, b"\n"),
                    [b'/', b'*', rest @ ..] => 4 + distance(rest, b"*/"),
                    [b'"', rest @ ..] => 2 + distance(rest, b"\""),
                    [byte, ..] => {
                        next += 1;
                        return Some((next - 1, *byte));
                    }
                };
            }
        })
    }
}

impl Edits {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn replace(&mut self, range: Range<usize>, with: String) {
        self.0.push((range, with));
    }

    pub fn insert(&mut self, offset: usize, new: String) {
        self.replace(offset..offset, new);
    }

    /// Puts statements in front of the one that starts at `offset`.
    pub fn before(&mut self, offset: usize, statements: &[String]) {
        statements.iter().for_each(|statement| self.insert(offset, format!("{statement}\n\t")));
    }

    /// Puts statements after what ends at `offset`.
    pub fn after(&mut self, offset: usize, statements: &[String]) {
        statements.iter().for_each(|statement| self.insert(offset, format!("\n\t{statement}")));
    }

    /// A part of the text that holds all the edits, once they are made.
    pub fn apply(mut self, text: &Text, part: Range<usize>) -> String {
        self.0.sort_by_key(|(range, _)| (range.start, range.end));
        let mut result = String::new();
        let mut copied = part.start;
        for (range, new) in self.0 {
            result += text.get(copied..range.start);
            result += &new;
            copied = range.end;
        }
        result + text.get(copied..part.end)
    }
}

/// A list of statements, each written as for `format!`.
macro_rules! statements {
    ($($format:literal),* $(,)?) => {
        Vec::from([$(format!($format)),*])
    };
}
pub(crate) use statements;
