//! Finds a site in the user's source.

use std::collections::BTreeMap;
use std::fs;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::{Frame, printable};

/// A larger file is not quoted.
const MAX_BYTES: u64 = 64 << 20;

/// Code that was compiled from a string, by the path that its line table gives. It stands in for files, and so like them
/// it is there for every part of this process.
static KEPT: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());

/// A source file as it will be shown.
pub struct Source {
    bytes: Vec<u8>,
}

impl Source {
    /// The path comes from the program under test, so it may name anything: a device or a pipe is not read.
    pub fn read(path: &Path) -> Option<Source> {
        let kept = || Some(KEPT.lock().unwrap_or_else(PoisonError::into_inner).get(path)?.clone().into_bytes());
        let is_fit = path.metadata().is_ok_and(|file| file.is_file() && (1..=MAX_BYTES).contains(&file.len()));
        let bytes = kept().or_else(|| fs::read(is_fit.then_some(path)?).ok())?;
        Some(Source { bytes: bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec() })
    }

    /// From now on, `path` reads as `text`.
    pub(crate) fn keep(path: PathBuf, text: String) {
        KEPT.lock().unwrap_or_else(PoisonError::into_inner).insert(path, text);
    }

    /// Only these lines, of which the first becomes line 1.
    pub fn only(&self, lines: RangeInclusive<u32>) -> Source {
        let all = self.bytes.split_inclusive(|&byte| byte == b'\n').take(*lines.end() as usize);
        Source { bytes: all.skip((*lines.start() as usize).saturating_sub(1)).collect::<Vec<_>>().concat() }
    }

    pub fn text(&self) -> String {
        self.text_before(self.bytes.len())
    }

    /// What to underline in [`Source::text`]; nothing if the file has changed and has no code on that line.
    pub fn span(&self, frame: &Frame) -> Option<Range<usize>> {
        let (line_start, code) = self.locate(frame)?;
        Some(self.text_before(line_start + code.start).len()..self.text_before(line_start + code.end).len())
    }

    /// The same from the start of its line, in the UTF-16 units that a browser counts.
    pub fn columns(&self, frame: &Frame) -> Option<[usize; 2]> {
        let (start, code) = self.locate(frame)?;
        let units = |end: usize| String::from_utf8_lossy(&self.bytes[start..start + end]).encode_utf16().count();
        Some([code.start, code.end].map(units))
    }

    /// Where the line starts, and the bytes of it that are meant.
    fn locate(&self, frame: &Frame) -> Option<(usize, Range<usize>)> {
        let mut lines = self.bytes.split_inclusive(|&byte| byte == b'\n');
        let line_start: usize = lines.by_ref().take(frame.line.checked_sub(1)? as usize).map(<[u8]>::len).sum();
        let line = lines.next()?.trim_ascii_end();
        let code = body_after_header(line).filter(|_| frame.column > 0).or_else(|| code_at(line, frame.column))?;
        Some((line_start, code))
    }

    fn text_before(&self, end: usize) -> String {
        printable(&String::from_utf8_lossy(&self.bytes[..end]))
    }
}

/// nvcc counts columns after `__global__` and its like have been expanded and rewritten. On a line with a function's
/// header they tell nothing, so all of the body that is on the line stands for the site.
fn body_after_header(line: &[u8]) -> Option<Range<usize>> {
    let brace = line.iter().position(|&byte| byte == b'{')?;
    let header = String::from_utf8_lossy(line[..brace].trim_ascii());
    let words: Vec<&str> = header.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let is_plain_header = header.ends_with(')')
        && !header.contains([';', '='])
        && !["", "if", "else", "for", "while", "switch"].contains(&words[0]);
    if !is_plain_header && !words.iter().any(|word| ["__global__", "__device__"].contains(word)) {
        return None;
    }
    let comment = line.windows(2).skip(brace).position(|pair| pair == b"//" || pair == b"/*");
    let body = line[brace + 1..comment.map_or(line.len(), |length| brace + length)].trim_ascii_end();
    let is_closed = |body: &&[u8]| {
        let count = |wanted| body.iter().filter(|&&byte| byte == wanted).count();
        count(b'{') == count(b'}')
    };
    let body = body.strip_suffix(b"}").filter(is_closed).unwrap_or(body).trim_ascii_end();
    let body = body.strip_suffix(b";").unwrap_or(body);
    Some(brace + 1 + body.iter().position(u8::is_ascii_graphic)?..brace + 1 + body.len())
}

fn code_at(line: &[u8], column: u32) -> Option<Range<usize>> {
    const SHARED: &[u8] = b"__shared__";
    let mut column = column.saturating_sub(1) as usize;
    for (start, _) in line.windows(SHARED.len()).enumerate().filter(|(_, word)| *word == SHARED) {
        if column >= start + "__attribute__((shared))".len() {
            column -= "__attribute__(())".len() - "____".len();
        }
    }
    // Other macros shift it too. If that shows, the statement that it falls in is the best guess.
    let is_word = |at: usize| line[at].is_ascii_alphanumeric() || line[at] == b'_';
    if column >= line.len() {
        column = 0;
    } else if column > 0 && is_word(column) && is_word(column - 1) {
        column = line[..column].iter().rposition(|byte| b";{}".contains(byte)).map_or(0, |end| end + 1);
    }
    let start = column + line[column..].iter().position(u8::is_ascii_graphic)?;
    Some(start..start + code_length(&line[..start], &line[start..]).max(1))
}

/// nvcc's columns are those of statements and calls. An operator just `before` the code tells which this is, and so
/// whether to underline up to the semicolon or the closing bracket.
fn code_length(before: &[u8], code: &[u8]) -> usize {
    let is_operand = before.trim_ascii_end().last().is_some_and(|byte| b"=,([+-*/%&|^!<>?".contains(byte));
    let mut depth = 0;
    let mut quote = None;
    let mut end = 0;
    while let Some(&byte) = code.get(end) {
        match (quote, byte) {
            (Some(_), b'\\') => end += 1,
            (Some(open), _) if open == byte => quote = None,
            (Some(_), _) => {}
            (None, b'"') => quote = Some(byte),
            (None, b'/') if code.get(end + 1) == Some(&b'/') => break,
            // A comment of Python's.
            (None, b' ') if code[end..].starts_with(b" # ") => break,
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
