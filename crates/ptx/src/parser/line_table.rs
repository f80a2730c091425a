//! `.file`, `.loc` and the debug sections: where each instruction came from, and through which inlined calls.
//!
//! A `.loc` names the call it was inlined into by its place alone. That call is the latest `.loc` at that place,
//! which may be inlined in turn. Function names are labels into `.debug_str`, which comes after the code.

use rustc_hash::FxHashMap;

use super::{Parser, Result};
use crate::lexer::TokenKind;
use crate::{Name, Position, SourceLocation, limits};

/// The section that holds the names of inlined functions. Its own name serves as a label for its start.
const STRINGS_SECTION: &str = ".debug_str";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Coordinates {
    file: u32,
    line: u32,
    column: u32,
}

/// A label in the strings section, and an offset from it.
type Label<'a> = (&'a str, u32);

/// A [`SourceLocation`] whose function is still a label.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Frame<'a> {
    place: Coordinates,
    function: Option<Label<'a>>,
    inlined_at: Option<u32>,
}

/// The source locations of a module, as far as it has been read.
#[derive(Default)]
pub(super) struct LineTable<'a> {
    /// The `.loc` in force.
    pub current: Option<u32>,
    /// Each distinct frame, and where the text first has it.
    frames: Vec<(Frame<'a>, Position)>,
    indices: FxHashMap<Frame<'a>, u32>,
    /// The latest frame at each place in this function.
    latest: FxHashMap<Coordinates, u32>,
    strings: Vec<u8>,
    labels: FxHashMap<&'a str, usize>,
}

impl<'a> LineTable<'a> {
    pub fn start_function(&mut self) {
        self.current = None;
        // Not `clear`, which would make each small function pay for the largest before it.
        self.latest = FxHashMap::default();
    }

    fn record(&mut self, frame: Frame<'a>, position: Position) -> u32 {
        let index = *self.indices.entry(frame).or_insert_with(|| {
            self.frames.push((frame, position));
            self.frames.len() as u32 - 1
        });
        self.latest.insert(frame.place, index);
        index
    }

    /// The frame at `place` that `function` was inlined into.
    fn call_at(&mut self, place: Coordinates, function: Option<Label<'a>>, position: Position) -> u32 {
        let Some(&latest) = self.latest.get(&place) else {
            return self.record(Frame { place, function: None, inlined_at: None }, position);
        };
        // The levels of a recursive template share one place, so the latest frame there may lie inside `function`
        // itself. Going back to the call that is already in the chain keeps it from growing with every `.loc`.
        let frame = |index: u32| &self.frames[index as usize].0;
        std::iter::successors(Some(frame(latest)), |inner| inner.inlined_at.map(frame))
            .take(limits::NESTING as usize)
            .find_map(|inner| inner.inlined_at.filter(|&call| frame(call).place == place && inner.function == function))
            .unwrap_or(latest)
    }

    fn string(&self, (label, offset): Label) -> Option<Name> {
        let start = if label == STRINGS_SECTION { 0 } else { *self.labels.get(label)? };
        let rest = self.strings.get(start + offset as usize..)?;
        let bytes = std::ffi::CStr::from_bytes_until_nul(rest).map_or(rest, |name| name.to_bytes());
        Some(String::from_utf8_lossy(bytes).into())
    }
}

impl<'a> Parser<'a> {
    /// `.file 1 "path"`, perhaps with the folder as a string of its own, and a timestamp and size that are dropped.
    pub(super) fn file(&mut self) -> Result<()> {
        self.expect(".file")?;
        let number = self.count()?;
        let mut path = self.string()?;
        if self.token.kind == TokenKind::String {
            path = std::path::Path::new(&path).join(self.string()?).display().to_string();
        }
        while self.eat(",") {
            self.count::<u64>()?;
        }
        self.module.files.insert(number, path);
        Ok(())
    }

    /// `.loc 2 70 5`, perhaps with `, function_name label+8, inlined_at 1 10 5`.
    pub(super) fn location(&mut self) -> Result<()> {
        let position = self.advance().position;
        let mut frame = Frame { place: self.place()?, function: None, inlined_at: None };
        if self.eat(",") {
            self.expect("function_name")?;
            let label = if self.at(STRINGS_SECTION) { self.advance().text } else { self.word()? };
            frame.function = Some((label, if self.eat("+") { self.count()? } else { 0 }));
            self.expect(",")?;
            self.expect("inlined_at")?;
            let call = self.place()?;
            frame.inlined_at = Some(self.lines.call_at(call, frame.function, position));
        }
        self.lines.current = Some(self.lines.record(frame, position));
        Ok(())
    }

    fn place(&mut self) -> Result<Coordinates> {
        Ok(Coordinates { file: self.count()?, line: self.count()?, column: self.count()? })
    }

    pub(super) fn section(&mut self) -> Result<()> {
        self.expect(".section")?;
        let name = self.take(TokenKind::Dotted, "the name of a section")?;
        self.expect("{")?;
        while !self.eat("}") {
            match self.token.kind {
                TokenKind::End | TokenKind::UnclosedComment | TokenKind::UnclosedString => return self.expected("`}`"),
                _ if name == STRINGS_SECTION => self.string_data()?,
                _ => {
                    self.lexer.skip_data();
                    self.advance();
                }
            }
        }
        Ok(())
    }

    /// One label or one list of bytes in the strings section.
    fn string_data(&mut self) -> Result<()> {
        if self.eat(".b8") {
            let bytes = self.separated(|parser| parser.integer().map(|value| value as u8))?;
            self.lines.strings.extend(bytes);
            return Ok(());
        }
        let label = self.take(TokenKind::Word, "a label or `.b8`")?;
        self.lines.labels.insert(label, self.lines.strings.len());
        self.expect(":")
    }

    /// Fills in the module's locations, now that the names are known. A name that is missing is left out.
    pub(super) fn name_inlined_functions(&mut self) -> Result<()> {
        for (Frame { place, function, inlined_at }, position) in std::mem::take(&mut self.lines.frames) {
            let function = function.and_then(|label| self.lines.string(label));
            self.expand(1, function.as_ref().map_or(0, Name::len), position, "the names of inlined functions")?;
            let Coordinates { file, line, column } = place;
            self.module.locations.push(SourceLocation { file, line, column, function, inlined_at });
        }
        Ok(())
    }
}
