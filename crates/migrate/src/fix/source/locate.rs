//! From a position in a line table to a statement.
//!
//! nvcc counts columns in the preprocessed text, and may give an `if`'s column to its body. So a statement is picked
//! among those on the line by what it does, and only then by the column.

use std::path::Path;

use report::{AccessKind, Frame};

use super::{Code, Project, normalised};

impl<'a> Project<'a> {
    /// The statements that have part of their own text on a frame's line.
    pub fn statements(&self, frame: &Frame) -> Vec<Code<'a>> {
        let path = normalised(Path::new(&frame.file));
        let row = frame.line.saturating_sub(1) as usize;
        let is_on_line = |code: &Code| (code.node.start_position().row..=code.node.end_position().row).contains(&row);
        let mut waiting =
            Vec::from_iter(self.sources.iter().find(|source| source.file.path == path).map(|it| it.root()));
        let mut found = Vec::new();
        while let Some(code) = waiting.pop() {
            if code.is_statement()
                && !code.is_block()
                && code.function().is_some()
                && code.head().iter().any(is_on_line)
            {
                found.push(code);
            }
            waiting.extend(code.children().into_iter().rev().filter(is_on_line));
        }
        found
    }

    /// The statement that makes an access of this kind at a frame, or with `None` the one that makes a call there.
    pub fn statement(&self, frame: &Frame, access: Option<AccessKind>) -> Option<Code<'a>> {
        let is_memory = |code: Code<'a>| {
            let is_shared =
                |variable: Code| variable.is_declared("__shared__") || variable.has_layer("reference_declarator");
            code.is_memory() || code.kind() == "identifier" && self.declarator(code).is_some_and(is_shared)
        };
        let fit = |part: Code<'a>| match access {
            Some(AccessKind::Write) if part.target().is_some_and(|target| is_memory(target.bare())) => 2,
            Some(AccessKind::Read) if is_memory(part) && !is_only_written(part) => 2,
            _ => u8::from(part.callee().is_some_and(|name| !name.starts_with("__sync") || access.is_none())),
        };
        let best_fit = |statement: &Code<'a>| statement.own_parts().map(fit).max();
        let distance = |statement: &Code| match statement.line() == frame.line {
            true => (statement.node.start_position().column + 1).abs_diff(frame.column as usize),
            false => frame.column as usize,
        };
        self.statements(frame)
            .into_iter()
            .min_by_key(|statement| (std::cmp::Reverse(best_fit(statement)), distance(statement)))
    }
}

fn is_only_written(place: Code) -> bool {
    let whole = place
        .ancestors()
        .take_while(|outer| outer.range().start == place.range().start && outer.target().is_none())
        .last();
    whole.and_then(Code::parent).is_some_and(|outer| outer.operator() == "=" && outer.field("left") == whole)
}
