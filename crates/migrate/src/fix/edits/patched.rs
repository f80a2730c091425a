//! A file with its edits made, and the way back from the new text to the old.

use std::ops::Range;
use std::path::Path;

use report::{Frame, Line};

use crate::fix::source::{File, normalised, offset_of};

/// `text` takes the place of `range`, and stands for the old text at `origin`.
pub(super) struct Splice {
    pub range: Range<usize>,
    pub text: String,
    pub origin: usize,
    /// Orders the splices at one offset: what closes an inner statement, an outer one, then what opens them.
    pub rank: isize,
}

/// One file before and after its edits.
pub struct Patched {
    pub old: File,
    pub new: File,
    pub(super) splices: Vec<Splice>,
}

impl Patched {
    /// A splice inside another is dropped with the text that it would have changed.
    pub(super) fn new(old: &File, mut splices: Vec<Splice>) -> Patched {
        splices.sort_by_key(|splice| (splice.range.start, splice.rank));
        let mut text = Vec::new();
        let mut from = 0;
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
