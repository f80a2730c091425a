//! The report as one page that needs nothing else: its findings, their sources, and the recordings of their lanes.
//!
//! Whatever comes from the program goes into one block of JSON, and the scripts put it on the page only as text.

mod entry;
mod sources;

use std::path::Path;

use serde::Serialize;

use crate::terminal::{comparison, exploration, summary};
use crate::{Recording, Report, Terminal, Verdict};
use entry::Entry;
use sources::Excerpt;

const SKELETON: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPTS: [&str; 9] = [
    include_str!("lanes.js"),
    include_str!("words.js"),
    include_str!("source.js"),
    include_str!("timeline.js"),
    include_str!("numbers.js"),
    include_str!("inspector.js"),
    include_str!("card.js"),
    include_str!("streams.js"),
    include_str!("page.js"),
];

/// In bytes. Together with the scripts they stay under 5 MB.
const ROOM_FOR_REMARKS: usize = 100_000;
const ROOM_FOR_ENTRIES: usize = 1_000_000;
const ROOM_FOR_RECORDINGS: usize = 2_700_000;
const ROOM_FOR_SOURCES: usize = 900_000;

#[derive(Serialize)]
struct Page {
    /// `None` for a run that was not judged.
    verdict: Option<Verdict>,
    /// What the terminal says besides the findings.
    remarks: Vec<String>,
    /// How compared runs ended, with a first row that names them; and what its letters mean.
    table: Option<(Vec<Vec<String>>, String)>,
    /// What each of its columns stands for.
    columns: Vec<(String, String)>,
    entries: Vec<Entry>,
    entries_left_out: usize,
    recordings: Vec<Recording>,
    sources: Vec<Excerpt>,
}

/// What is left of a number of bytes.
struct Room(usize);

impl Room {
    /// Says whether `value` fits.
    fn take(&mut self, value: &impl Serialize) -> bool {
        self.0.checked_sub(inert_json(value).len() + 1).map(|left| self.0 = left).is_some()
    }
}

impl Report {
    /// Sources are read from `folder`, and paths are shown relative to it.
    pub fn to_html(&self, folder: &Path) -> String {
        let terminal = &Terminal::plain(folder);
        let mut entries = entry::all(self, terminal);
        let mut room = Room(ROOM_FOR_ENTRIES);
        let count = entries.len();
        entries.retain(|entry| room.take(entry));

        let mut recordings = Vec::new();
        let mut room = Room(ROOM_FOR_RECORDINGS);
        for entry in &mut entries {
            let wanted = std::mem::take(&mut entry.recordings);
            for recording in wanted.into_iter().map(|index| &self.recordings[index]) {
                if room.take(recording) {
                    entry.recordings.push(recordings.len());
                    recordings.push(recording.clone());
                }
            }
        }
        let sources = sources::excerpts(&mut entries, &mut recordings, terminal, Room(ROOM_FOR_SOURCES));

        let gaps = self.gaps.iter().map(|gap| terminal.gap(gap));
        let searches = self.explorations.iter().map(exploration::describe);
        let closing = summary::closing_lines(self, terminal).into_iter().rev();
        let mut room = Room(ROOM_FOR_REMARKS);
        let page = Page {
            verdict: Some(self.verdict()).filter(|verdict| self.is_judged() || *verdict == Verdict::Faulty),
            remarks: closing.chain(gaps).chain(searches).filter(|remark| room.take(remark)).collect(),
            table: (!self.comparison.runs.is_empty()).then(|| comparison::rows(&self.comparison.runs)),
            columns: comparison::columns(&self.comparison.runs),
            entries_left_out: count - entries.len(),
            entries,
            recordings,
            sources,
        };
        // The data goes in last, so that nothing in it is taken for a placeholder.
        SKELETON
            .replace("/*style*/", STYLE)
            .replace("/*scripts*/", &SCRIPTS.join("\n"))
            .replace("/*data*/", &inert_json(&page))
    }
}

/// With no `<`, nothing in it can end its element or begin a comment.
fn inert_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("every key is a string").replace('<', "\\u003c")
}
