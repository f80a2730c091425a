//! What the page lists: findings, launches in which compared runs part, and kernels.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::recording::Topic;
use crate::terminal::{lanes, occurrence};
use crate::{
    Diagram, Finding, Frame, Kind, Lanes, Mode, Parting, Recording, Report, Severity, Site, Terminal, printable, short,
};

/// One item in the page's list, with the text that is shown when it is picked.
#[derive(Default, Serialize)]
pub struct Entry {
    /// What follows the `#` in its link.
    id: String,
    /// A kind of finding, "difference", "agreement" or "kernel".
    tag: String,
    severity: Option<Severity>,
    title: String,
    /// Which two threads race, and on which byte.
    example: Option<String>,
    /// Whole commands that show it again.
    commands: Vec<String>,
    pub sites: Vec<Highlight>,
    /// Each has a heading, such as "note" or "help".
    paragraphs: Vec<(&'static str, String)>,
    /// For when there is no recording.
    diagram: String,
    /// For a stream race, in place of a recording.
    streams: Option<Diagram>,
    /// Indices, at first into the report's recordings and then into the page's.
    pub recordings: Vec<usize>,
}

/// A stretch of source that the page points at, with its label.
#[derive(Serialize)]
pub struct Highlight {
    pub file: String,
    pub line: u32,
    #[serde(skip)]
    pub column: u32,
    /// The code that is meant, in UTF-16 units from the start of the line.
    pub span: Option<[usize; 2]>,
    /// The lane that the finding gives as its example.
    lane: Option<u32>,
    label: String,
    instruction: String,
}

pub fn all(report: &Report, terminal: &Terminal) -> Vec<Entry> {
    let findings = report.findings.iter().map(|finding| of_finding(finding, report, terminal));
    let mut entries: Vec<Entry> = of_partings(report).into_iter().chain(findings).collect();
    // A kernel comes again for a launch that a token names, and in every process.
    let mut shown: BTreeMap<(&String, String), usize> = BTreeMap::new();
    for (index, Recording { topic, kernel, launch, tracks, .. }) in report.recordings.iter().enumerate() {
        let (tag, title) = match topic {
            Topic::Kernel => ("kernel", printable(&format!("`{}`, in {launch}", short(kernel)))),
            Topic::Comparison { launch } if report.comparison.partings.is_empty() => {
                ("agreement", printable(&format!("launch {launch}, of `{}`, under every model", short(kernel))))
            }
            _ => continue,
        };
        let place = *shown.entry((kernel, title.clone())).or_insert(entries.len());
        if place == entries.len() {
            let id = format!("{tag}-{}", short(kernel));
            entries.push(Entry { id, tag: tag.into(), title, recordings: vec![index], ..Entry::default() });
        } else if tracks.len() > 1 {
            entries[place].recordings = vec![index];
        }
    }
    make_links(&mut entries);
    entries
}

/// Leaves in each id only what an address can hold, and numbers those that are alike.
fn make_links(entries: &mut [Entry]) {
    let mut counts: BTreeMap<String, u32> = BTreeMap::new();
    for entry in entries {
        let words = entry.id.split(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c));
        let id = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
        let count = *counts.entry(id.clone()).and_modify(|count| *count += 1).or_insert(1);
        entry.id = if count == 1 { id } else { format!("{id}~{count}") };
    }
}

fn of_finding(finding: &Finding, report: &Report, terminal: &Terminal) -> Entry {
    let notes = terminal.chains(&finding.sites).into_iter().chain(occurrence(finding)).chain(finding.notes.clone());
    let paragraphs = notes.map(|note| ("note", note)).chain(terminal.witness(finding));
    let paragraphs = paragraphs.chain(finding.help.clone().map(|help| ("help", help)));
    let frame = finding.sites.first().map(|site| &site.frame);
    let place_in_id = frame.map(|it| format!("{}-{}", it.file.rsplit('/').next().unwrap_or_default(), it.line));
    Entry {
        id: format!("{}-{}", finding.kind.name(), place_in_id.unwrap_or_default()),
        example: example(finding),
        commands: command(finding, report).into_iter().collect(),
        tag: finding.kind.name(),
        severity: Some(finding.severity),
        title: printable(&finding.message),
        sites: finding.sites.iter().map(place).collect(),
        paragraphs: paragraphs.map(|(heading, text)| (heading, printable(&text))).collect(),
        diagram: lanes::diagram(finding).join("\n"),
        streams: report
            .diagrams
            .iter()
            .find(|diagram| diagram.is_of(finding))
            .map(|it| Diagram { sites: Vec::new(), ..it.clone() }),
        recordings: recordings_of(finding, &report.recordings),
    }
}

fn example(finding: &Finding) -> Option<String> {
    let [first, second] = [0, 1].map(|side| finding.sites.get(side)?.lanes.as_deref());
    let (first, second) = first.zip(second).filter(|_| matches!(finding.kind, Kind::LockstepRace | Kind::DataRace))?;
    let [warp, other_warp] = [first, second].map(Lanes::warp_name);
    let elsewhere = if warp == other_warp { String::new() } else { format!(" of {other_warp}") };
    let one = format!("lane {} of {warp} {}s byte {}", first.lane, first.doing, first.byte?);
    Some(format!("{one}, and lane {}{elsewhere} {}s it", second.lane, second.doing))
}

/// `run` shows what a witness does to the program, but would stop at a bad access that comes before its launch.
fn command(finding: &Finding, report: &Report) -> Option<String> {
    let line = report.command_line.as_ref()?;
    let stops_a_run = |it: &Finding| matches!(it.kind, Kind::OutOfBounds | Kind::Misaligned);
    let mut all = report.findings.iter().chain(report.suppressions.findings.iter().map(|it| &it.finding));
    let is_shown_by_run = finding.kind.needs_witness() && !all.any(stops_a_run);
    Some(printable(&match &finding.witness {
        Some(witness) if is_shown_by_run => line.with("run", &format!("--schedule {}", witness.schedule)),
        Some(witness) => line.with("check", &format!("--schedule {}", witness.schedule)),
        None => line.with(if report.mode == Mode::Run { "run" } else { "check" }, &line.scheduling),
    }))
}

/// The one that is most nearly of this finding. An undefined value may have been made in an earlier launch than the
/// one that uses it, and then the recording of that launch comes first.
fn recordings_of(finding: &Finding, recordings: &[Recording]) -> Vec<usize> {
    // A token may since have been widened to all launches of its kind.
    let choices = |token: &str| token.splitn(3, ':').last().map(String::from);
    let witness = finding.witness.as_ref().and_then(|witness| choices(&witness.schedule));
    let likeness = |(index, recording): (usize, &Recording)| {
        let Topic::Finding { kind, sites, schedule } = &recording.topic else { return None };
        let is_known = |frame: &Frame| finding.sites.iter().any(|site| site.frame == *frame);
        let same_sites = sites.iter().zip(&finding.sites).take_while(|(frame, site)| **frame == site.frame).count();
        let has_same_witness = schedule.as_deref().and_then(choices) == witness;
        (*kind == finding.kind && sites.first().is_some_and(is_known)).then_some((
            same_sites,
            has_same_witness,
            recording.kernel == finding.kernel,
            std::cmp::Reverse(index),
        ))
    };
    let mut alike: Vec<_> = recordings.iter().enumerate().filter_map(likeness).collect();
    alike.sort();
    let mut alike = alike.into_iter().rev().map(|(.., index)| index.0);
    let shows_origin = |index: &usize| {
        let steps = recordings[*index].tracks.iter().flat_map(|track| &track.steps);
        steps.flat_map(|step| &step.marks).any(|mark| mark.site == Some(0))
    };
    let best = alike.next();
    let is_of_value = matches!(finding.kind, Kind::InactiveLaneRead | Kind::UninitializedRead);
    let origin = alike.find(shows_origin).filter(|_| is_of_value && !best.as_ref().is_some_and(shows_origin));
    origin.into_iter().chain(best).collect()
}

/// One for each launch in which runs part.
fn of_partings(report: &Report) -> Vec<Entry> {
    let runs = &report.comparison.runs;
    let partings = &report.comparison.partings;
    let mut launches: Vec<(u64, &String)> = partings.iter().map(|parting| (parting.launch, &parting.kernel)).collect();
    launches.sort();
    launches.dedup();
    let entry = |(launch, kernel): (u64, &String)| {
        let own: Vec<&Parting> = partings.iter().filter(|it| (it.launch, &it.kernel) == (launch, kernel)).collect();
        let names: Vec<&str> = own.iter().map(|parting| runs[parting.run].name.as_str()).collect();
        let mut entry = Entry {
            id: format!("difference-{launch}"),
            tag: "difference".into(),
            severity: Some(Severity::Error),
            title: printable(&format!(
                "{} and volta part in launch {launch}, of `{}`",
                names.join(", "),
                short(kernel)
            )),
            ..Entry::default()
        };
        for Parting { run, site, difference, reason, .. } in &own {
            let faults = runs[*run].fault.iter().filter(|_| site.is_none()).flat_map(|fault| &fault.sites);
            for site in site.iter().chain(faults).map(place) {
                if !entry.sites.iter().any(|known| (known.line, &known.label) == (site.line, &site.label)) {
                    entry.sites.push(site);
                }
            }
            let alike = own.iter().filter(|other| (&other.difference, &other.reason) == (difference, reason));
            let names: Vec<&str> = alike.map(|parting| runs[parting.run].name.as_str()).collect();
            let paragraph = ("note", printable(&format!("under {}, {difference}\n{reason}", names.join(", "))));
            if !entry.paragraphs.contains(&paragraph) {
                entry.paragraphs.push(paragraph);
                let commands = report.command_line.iter().map(|line| line.with("run", &runs[*run].options));
                entry.commands.extend(commands.map(|command| printable(&command)));
            }
        }
        let is_it = |it: &Recording| it.topic == Topic::Comparison { launch } && it.kernel == *kernel;
        Entry { recordings: report.recordings.iter().position(is_it).into_iter().collect(), ..entry }
    };
    launches.into_iter().map(entry).collect()
}

fn place(Site { frame, label, instruction, lanes, .. }: &Site) -> Highlight {
    let file = frame.file.clone();
    let label = printable(label);
    let instruction = printable(instruction);
    Highlight {
        file,
        line: frame.line,
        column: frame.column,
        span: None,
        lane: lanes.as_ref().map(|lanes| lanes.lane),
        label,
        instruction,
    }
}
