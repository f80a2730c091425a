//! Finds a site in the user's source, and makes the user's text safe to print.

use std::fs;
use std::ops::Range;
use std::path::Path;

use crate::Frame;

/// A source file as it will be shown.
pub struct Source {
    bytes: Vec<u8>,
}

impl Source {
    /// The path comes from the program under test, so it may name anything: a device or a pipe is not read.
    pub fn read(path: &Path) -> Option<Source> {
        let bytes = path.is_file().then(|| fs::read(path).ok())??;
        Some(Source { bytes: bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec() })
    }

    pub fn text(&self) -> String {
        self.text_before(self.bytes.len())
    }

    /// What to underline in [`Source::text`]; nothing if the file has changed and has no code on that line.
    pub fn span(&self, frame: &Frame) -> Option<Range<usize>> {
        let mut lines = self.bytes.split_inclusive(|&byte| byte == b'\n');
        let line_start: usize = lines.by_ref().take(frame.line.checked_sub(1)? as usize).map(<[u8]>::len).sum();
        let line = lines.next()?.trim_ascii_end();
        let column = Some(frame.column.saturating_sub(1) as usize).filter(|&column| column < line.len()).unwrap_or(0);
        let column = column + line[column..].iter().position(|byte| byte.is_ascii_graphic())?;
        let start = line_start + column;
        let end = start + code_length(&line[..column], &line[column..]).max(1);
        Some(self.text_before(start).len()..self.text_before(end).len())
    }

    fn text_before(&self, end: usize) -> String {
        printable(&String::from_utf8_lossy(&self.bytes[..end]))
    }
}

/// nvcc's columns are those of statements and calls. An operator just `before` the code tells which this is, and so
/// whether to underline up to the semicolon or the closing bracket.
fn code_length(before: &[u8], code: &[u8]) -> usize {
    let is_operand = before.trim_ascii_end().last().is_some_and(|byte| b"=,([+-*/%&|^!<>?".contains(byte));
    let (mut depth, mut quote, mut end) = (0, None, 0);
    while let Some(&byte) = code.get(end) {
        match (quote, byte) {
            (Some(_), b'\\') => end += 1,
            (Some(open), _) if open == byte => quote = None,
            (Some(_), _) => {}
            (None, b'"') => quote = Some(byte),
            (None, b'/') if code.get(end + 1) == Some(&b'/') => break,
            (None, b';' | b'{' | b'}' | b')' | b']') if depth == 0 => break,
            (None, b'(' | b'[') => depth += 1,
            (None, b')') if depth == 1 && is_operand => return end + 1,
            (None, b')' | b']') => depth -= 1,
            (None, _) => {}
        }
        end += 1;
    }
    code[..end.min(code.len())].trim_ascii_end().len()
}

/// Replaces the characters that could move the cursor, change the terminal's state or reorder a line.
pub fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let acts = |c: char| (c.is_control() && c != '\n' && c != '\t') || reorders(c);
    text.replace("\r\n", "\n").replace(acts, "\u{fffd}")
}
