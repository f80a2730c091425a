//! Edits to the syntax, laid out as the file around them is, and the way back from the new text to the old.

use std::ops::Range;
use std::path::Path;

use report::{Frame, Line};

use super::cuda8;
use super::source::{Code, File, Source, normalised, offset_of};

/// Statements to put around one that is there.
struct Addition<'a> {
    at: Code<'a>,
    before: Vec<String>,
    /// Each with the code that it stands for in a report.
    after: Vec<(String, Code<'a>)>,
}

#[derive(Default)]
pub struct Edits<'a> {
    additions: Vec<Addition<'a>>,
    replacements: Vec<(Code<'a>, Range<usize>, String)>,
}

/// `text` takes the place of `range`, and stands for the old text at `origin`.
struct Splice {
    range: Range<usize>,
    text: String,
    origin: usize,
    /// Orders the splices at one offset: what closes an inner statement, an outer one, then what opens them.
    rank: isize,
}

pub struct Patched {
    pub old: File,
    pub new: File,
    splices: Vec<Splice>,
}

impl<'a> Edits<'a> {
    fn addition(&mut self, at: Code<'a>) -> &mut Addition<'a> {
        let index = self.additions.iter().position(|known| known.at == at).unwrap_or_else(|| {
            self.additions.push(Addition { at, before: Vec::new(), after: Vec::new() });
            self.additions.len() - 1
        });
        &mut self.additions[index]
    }

    pub fn before(&mut self, statement: Code<'a>, line: String) {
        self.addition(statement).before.push(line);
    }

    /// A line that starts with a backspace stands one level further out.
    pub fn after(&mut self, statement: Code<'a>, line: String, origin: Code<'a>) {
        self.addition(statement).after.push((line, origin));
    }

    pub fn replace(&mut self, origin: Code<'a>, range: Range<usize>, text: String) {
        if !self.replacements.iter().any(|known| *known == (origin, range.clone(), text.clone())) {
            self.replacements.push((origin, range, text));
        }
    }

    /// `None` if no edit is in this file.
    pub fn apply(&self, source: &'a Source, keep_cuda8: bool) -> Option<Patched> {
        let (layout, root) = (Layout(&source.file.text), source.root());
        let mut splices = Vec::new();
        for addition in self.additions.iter().filter(|addition| root.contains(addition.at)) {
            layout.add(addition, &mut splices);
        }
        for (origin, range, text) in self.replacements.iter().filter(|(origin, ..)| root.contains(*origin)) {
            // What is put before or after some code goes outside whatever replaces part of it.
            let rank = match range.is_empty() {
                true if range.start == origin.range().end => isize::MIN,
                true => isize::MAX - 1,
                false => isize::MAX,
            };
            splices.push(Splice { range: range.clone(), text: text.clone(), origin: origin.range().start, rank });
        }
        let at = layout.place_for_guard(root, splices.iter().map(|splice| splice.range.start).min()?);
        let mut patched = Patched::new(&source.file, splices);
        if keep_cuda8 {
            let lines = cuda8::guard(&patched.old.text, &patched.new.text);
            let text = lines.iter().map(|line| format!("{line}{}", layout.line_end(at))).collect();
            patched.splices.push(Splice { range: at..at, text, origin: at, rank: isize::MIN });
            patched = Patched::new(&source.file, patched.splices);
        }
        Some(patched)
    }
}

impl Patched {
    /// A splice inside another is dropped with the text that it would have changed.
    fn new(old: &File, mut splices: Vec<Splice>) -> Patched {
        splices.sort_by_key(|splice| (splice.range.start, splice.rank));
        let (mut text, mut from) = (Vec::new(), 0);
        splices.retain(|splice| {
            let is_apart = from <= splice.range.start;
            if is_apart {
                text.extend(old.text[from..splice.range.start].iter().chain(splice.text.as_bytes()));
                from = splice.range.end;
            }
            is_apart
        });
        text.extend(&old.text[from..]);
        Patched { old: old.clone(), new: File { path: old.path.clone(), text }, splices }
    }

    pub fn trace_line(&self, Line { file, line }: Line) -> Line {
        let mut frame = Frame { file, line, ..Frame::default() };
        self.trace_back(&mut frame);
        Line { file: frame.file, line: frame.line }
    }

    /// Moves a frame in the new text to where it was in the old.
    pub fn trace_back(&self, frame: &mut Frame) {
        let is_ours = normalised(Path::new(&frame.file)) == self.old.path;
        let Some(offset) = is_ours.then(|| offset_of(&self.new.text, frame.line, frame.column)).flatten() else {
            return;
        };
        let mut old = offset + self.new.text[offset..].iter().take_while(|byte| b" \t".contains(byte)).count();
        let mut in_splice = None;
        // Each splice is undone in turn, so `old` and the next one's range are offsets into the same text.
        for splice in &self.splices {
            if old >= splice.range.start + splice.text.len() {
                old = old - splice.text.len() + splice.range.len();
            } else {
                in_splice = (old >= splice.range.start).then_some(splice.origin);
                break;
            }
        }
        let before = &self.old.text[..in_splice.unwrap_or(old).min(self.old.text.len())];
        frame.line = before.iter().filter(|&&byte| byte == b'\n').count() as u32 + 1;
        frame.column = before.iter().rev().take_while(|&&byte| byte != b'\n').count() as u32 + 1;
    }
}

struct Layout<'t>(&'t [u8]);

impl Layout<'_> {
    fn line_start(&self, at: usize) -> usize {
        self.0[..at].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1)
    }

    fn rest_of_line(&self, at: usize) -> &[u8] {
        let line = self.0[at..].split(|&byte| byte == b'\n').next().unwrap_or_default();
        line.strip_suffix(b"\r").unwrap_or(line)
    }

    fn line_end(&self, at: usize) -> &'static str {
        if self.0.get(at + self.rest_of_line(at).len()) == Some(&b'\r') { "\r\n" } else { "\n" }
    }

    fn indent(&self, at: usize) -> String {
        self.0[self.line_start(at)..].iter().take_while(|byte| b" \t".contains(byte)).map(|&b| char::from(b)).collect()
    }

    fn starts_line(&self, at: usize) -> bool {
        self.0[self.line_start(at)..at].trim_ascii().is_empty()
    }

    /// Where the line ends, if only a comment stands between `at` and there.
    fn end_of_line(&self, at: usize) -> Option<usize> {
        let rest = self.rest_of_line(at).trim_ascii();
        let is_comment = rest.starts_with(b"//") || rest.starts_with(b"/*") && rest.ends_with(b"*/");
        (rest.is_empty() || is_comment && !rest.ends_with(b"\\")).then(|| at + self.rest_of_line(at).len())
    }

    fn add(&self, Addition { at, before, after }: &Addition, splices: &mut Vec<Splice>) {
        let depth = at.ancestors().count() as isize;
        let mut insert = |offset: usize, text: String, origin: Code, rank: isize| {
            splices.push(Splice { range: offset..offset, text, origin: origin.range().start, rank });
        };
        // A pragma belongs to the loop below it.
        let is_pragma = |node: &tree_sitter::Node| self.0[node.byte_range()].starts_with(b"#pragma");
        let pragmas = std::iter::successors(at.node.prev_sibling(), |node| node.prev_sibling()).take_while(is_pragma);
        let (start, end) = (pragmas.last().unwrap_or(at.node).start_byte(), at.range().end);
        let end = end - self.0[..end].iter().rev().take_while(|byte| byte.is_ascii_whitespace()).count();
        let first = at.descendants().find(|part| part.is_statement()).unwrap_or(*at);
        let (indent, line_end) = (self.indent(first.range().start), self.line_end(start));
        let outer = at.parent().and_then(|parent| parent.ancestors().find(|outer| !outer.is_block()));
        let outer_indent = self.indent(outer.unwrap_or(*at).range().start);

        let own_line = self.starts_line(start);
        let needs_braces = !at.parent().is_some_and(Code::is_block);
        if needs_braces {
            let mut tokens = std::iter::successors(at.node.prev_sibling(), |node| node.prev_sibling());
            let opening = tokens.find(|node| node.kind() != "comment").map_or(start, |node| node.end_byte());
            match own_line {
                true => insert(opening, " {".into(), *at, depth),
                false => insert(start, "{ ".into(), *at, depth),
            }
        }
        for line in before {
            match own_line {
                true => insert(self.line_start(start), format!("{indent}{line}{line_end}"), *at, depth),
                false => insert(start, format!("{line} "), *at, depth),
            }
        }
        let closing = needs_braces.then(|| ("\u{8}}".to_owned(), *at));
        for (line, origin) in after.iter().chain(&closing) {
            let (indent, line) = line.strip_prefix('\u{8}').map_or((&indent, &line[..]), |line| (&outer_indent, line));
            match self.end_of_line(end).filter(|_| own_line) {
                Some(offset) => insert(offset, format!("{line_end}{indent}{line}"), *origin, -depth),
                None => insert(end, format!(" {line}"), *origin, -depth),
            }
        }
    }

    /// After the last `#include` above the first edit that is as sure to be read; failing that, at the top.
    fn place_for_guard(&self, root: Code, first_edit: usize) -> usize {
        let includes =
            root.descendants().filter(|code| code.kind() == "preproc_include" && code.range().end <= first_edit);
        let places = includes.filter(|code| code.parent().is_some_and(|outer| outer.range().contains(&first_edit)));
        let top = if self.0.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        places.last().map_or(top, |include| self.line_start(include.range().end))
    }
}
