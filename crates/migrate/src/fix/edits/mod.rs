//! Edits to the syntax. The `layout` turns them into splices of text, which make a `patched` file.

mod layout;
mod patched;

use std::ops::Range;

use layout::Layout;
pub use patched::Patched;
use patched::Splice;

use super::cuda8;
use super::source::{Code, Source};

/// Statements to put around one that is there.
struct Addition<'a> {
    at: Code<'a>,
    before: Vec<String>,
    after: Vec<Following<'a>>,
}

struct Following<'a> {
    line: String,
    /// The code that it stands for in a report.
    origin: Code<'a>,
    /// It stands one level further out than the statement.
    is_outdented: bool,
}

/// The statements to add and the text to replace, in all files.
#[derive(Default)]
pub struct Edits<'a> {
    additions: Vec<Addition<'a>>,
    replacements: Vec<(Code<'a>, Range<usize>, String)>,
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

    pub fn after(&mut self, statement: Code<'a>, line: String, origin: Code<'a>) {
        self.addition(statement).after.push(Following { line, origin, is_outdented: false });
    }

    /// For a line that closes the block around `statement`, or follows one that does.
    pub fn after_outdented(&mut self, statement: Code<'a>, line: String) {
        self.addition(statement).after.push(Following { line, origin: statement, is_outdented: true });
    }

    pub fn replace(&mut self, origin: Code<'a>, range: Range<usize>, text: String) {
        if !self.replacements.iter().any(|known| *known == (origin, range.clone(), text.clone())) {
            self.replacements.push((origin, range, text));
        }
    }

    /// `None` if no edit is in this file.
    pub fn apply(&self, source: &'a Source, keep_cuda8: bool) -> Option<Patched> {
        let layout = Layout(&source.file.text);
        let root = source.root();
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
