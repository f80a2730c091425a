//! Lays new statements out as the file around them is: its indentation, its line ends and its braces.

use super::patched::Splice;
use super::{Addition, Following};
use crate::fix::source::Code;

/// A file's text, read for its indentation and its line ends.
pub(super) struct Layout<'t>(pub &'t [u8]);

impl Layout<'_> {
    fn line_start(&self, at: usize) -> usize {
        self.0[..at].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1)
    }

    fn rest_of_line(&self, at: usize) -> &[u8] {
        let line = self.0[at..].split(|&byte| byte == b'\n').next().unwrap_or_default();
        line.strip_suffix(b"\r").unwrap_or(line)
    }

    pub fn line_end(&self, at: usize) -> &'static str {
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
        let closes_last = |inside: &[u8]| {
            inside.windows(2).position(|pair| pair == b"*/").is_some_and(|close| close + 2 == inside.len())
        };
        let is_comment = rest.starts_with(b"//") || rest.strip_prefix(b"/*").is_some_and(closes_last);
        (rest.is_empty() || is_comment && !rest.ends_with(b"\\")).then(|| at + self.rest_of_line(at).len())
    }

    pub fn add(&self, Addition { at, before, after }: &Addition, splices: &mut Vec<Splice>) {
        let depth = at.ancestors().count() as isize;
        let mut insert = |offset: usize, text: String, origin: Code, rank: isize| {
            splices.push(Splice { range: offset..offset, text, origin: origin.range().start, rank });
        };
        // A pragma belongs to the loop below it.
        let is_pragma = |node: &tree_sitter::Node| self.0[node.byte_range()].starts_with(b"#pragma");
        let pragmas = std::iter::successors(at.node.prev_sibling(), |node| node.prev_sibling()).take_while(is_pragma);
        let topmost = pragmas.last().unwrap_or(at.node);
        // So does a macro that stands for one, which the parser was not shown.
        let gap = topmost.prev_sibling().map_or(topmost.start_byte(), |earlier| earlier.end_byte());
        let start = self.0.len() - self.0[gap..].trim_ascii_start().len();
        let end = at.range().end;
        let end = end - self.0[..end].iter().rev().take_while(|byte| byte.is_ascii_whitespace()).count();
        let first = at.descendants().find(|part| part.is_statement()).unwrap_or(*at);
        let indent = self.indent(first.range().start);
        let line_end = self.line_end(start);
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
        let closing = needs_braces.then(|| Following { line: "}".into(), origin: *at, is_outdented: true });
        for Following { line, origin, is_outdented } in after.iter().chain(&closing) {
            let indent = if *is_outdented { &outer_indent } else { &indent };
            match self.end_of_line(end).filter(|_| own_line) {
                Some(offset) => insert(offset, format!("{line_end}{indent}{line}"), *origin, -depth),
                None => insert(end, format!(" {line}"), *origin, -depth),
            }
        }
    }

    /// After the last `#include` above the first edit that is as sure to be read; failing that, at the top.
    pub fn place_for_guard(&self, root: Code, first_edit: usize) -> usize {
        let includes =
            root.descendants().filter(|code| code.kind() == "preproc_include" && code.range().end <= first_edit);
        let places = includes.filter(|code| code.parent().is_some_and(|outer| outer.range().contains(&first_edit)));
        let top = if self.0.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        places.last().map_or(top, |include| self.line_start(include.range().end))
    }
}

#[cfg(test)]
mod tests {
    use super::Layout;

    #[test]
    fn code_between_two_comments_is_no_comment() {
        assert_eq!(Layout(b"a; /* one */\n").end_of_line(2), Some(12));
        assert_eq!(Layout(b"a; /* one */ b; /* two */\n").end_of_line(2), None);
    }
}
