//! The lines of source that a page carries: those that it points at, and as many around them as there is room for.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Room;
use super::entry::Entry;
use crate::{Frame, Recording, Source, Terminal};

/// Lines on each side, in the order that they are granted.
const CONTEXT: [u32; 4] = [0, 6, 40, 400];
const MAX_LINE: usize = 400;

/// The lines of one file that a page carries.
#[derive(Serialize)]
pub struct Excerpt {
    file: String,
    /// By their numbers.
    lines: BTreeMap<u32, String>,
}

/// It also gives each site its span, and shortens every path as the terminal does.
pub(super) fn excerpts(
    entries: &mut [Entry],
    recordings: &mut [Recording],
    terminal: &Terminal,
    mut room: Room,
) -> Vec<Excerpt> {
    let mut files: BTreeMap<String, (Option<Source>, BTreeSet<u32>)> = BTreeMap::new();
    let read = |file: &String| (Source::read(&terminal.folder.join(file)), BTreeSet::new());
    for site in entries.iter_mut().flat_map(|entry| &mut entry.sites) {
        let (source, wanted) = files.entry(site.file.clone()).or_insert_with_key(read);
        let frame = Frame { line: site.line, column: site.column, ..Frame::default() };
        site.span = source.as_ref().and_then(|source| source.columns(&frame));
        wanted.insert(site.line);
        site.file = terminal.path(&site.file);
    }
    for line in recordings.iter_mut().flat_map(|recording| &mut recording.code).flat_map(|it| &mut it.lines) {
        files.entry(line.file.clone()).or_insert_with_key(read).1.insert(line.line);
        line.file = terminal.path(&line.file);
    }

    let texts = files.iter().filter_map(|(file, (source, wanted))| Some((file, source.as_ref()?.text(), wanted)));
    let texts: Vec<_> = texts.collect();
    let mut excerpts: Vec<Excerpt> =
        texts.iter().map(|(file, ..)| Excerpt { file: terminal.path(file), lines: BTreeMap::new() }).collect();
    for context in CONTEXT {
        for ((_, text, wanted), excerpt) in texts.iter().zip(&mut excerpts) {
            let is_near =
                |number: u32| wanted.range(number.saturating_sub(context)..=number + context).next().is_some();
            for (number, line) in (1..).zip(text.lines()).filter(|(number, _)| is_near(*number)) {
                let line: String = line.chars().take(MAX_LINE).collect();
                if !excerpt.lines.contains_key(&number) && room.take(&(number, &line)) {
                    excerpt.lines.insert(number, line);
                }
            }
        }
    }
    excerpts
}
