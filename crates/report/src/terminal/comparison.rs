//! The table of compared runs, and under it where they part.

use annotate_snippets::{Group, Level};

use super::{Terminal, distinct, note};
use crate::{CommandLine, Comparison, Kind, Parting, Run, printable, short};

const MAX_LAUNCHES: usize = 12;

impl Terminal {
    pub(super) fn comparison(&self, comparison: &Comparison, line: &CommandLine) -> Vec<String> {
        let Comparison { runs, partings } = comparison;
        if runs.is_empty() {
            return Vec::new();
        }
        // Runs that part in the same way share one explanation.
        let way = |parting: &Parting| Parting { run: 0, reason: String::new(), ..parting.clone() };
        let explain = |kind: Parting| {
            let alike: Vec<&Parting> = partings.iter().filter(|parting| way(parting) == kind).collect();
            self.parting(&alike, runs, line)
        };
        [table(runs)].into_iter().chain(distinct(partings.iter().map(way)).into_iter().map(explain)).collect()
    }

    fn parting(&self, alike: &[&Parting], runs: &[Run], line: &CommandLine) -> String {
        let Parting { launch, kernel, site, difference, .. } = alike[0];
        let run = &runs[alike[0].run];
        let names: Vec<&str> = alike.iter().map(|parting| runs[parting.run].name.as_str()).collect();
        let title =
            printable(&format!("{} and volta part in launch {launch}, of `{}`", names.join(", "), short(kernel)));
        let sites = match (site, &run.fault) {
            (None, Some(fault)) => &fault.sites[..],
            _ => site.as_slice(),
        };
        let reasons = distinct(alike.iter().map(|parting| &parting.reason));
        let group = Group::with_title(Level::ERROR.with_name("difference").primary_title(title))
            .elements(self.sites(sites))
            .element(note(difference))
            .elements(reasons.into_iter().map(|reason| note(reason)))
            .element(Level::HELP.message(printable(&format!("repeat it with `{}`", line.with("run", &run.options)))));
        self.draw(group)
    }
}

/// The cells of the table, and what its letters mean.
pub fn rows(runs: &[Run]) -> (Vec<Vec<String>>, String) {
    let row = |title: &str, cell: &dyn Fn(&Run) -> String| -> Vec<String> {
        [title.to_owned()].into_iter().chain(runs.iter().map(cell)).collect()
    };
    let digests = |launch: usize| distinct(runs.iter().map(|run| run.memory.get(launch)));
    let launches = runs.iter().map(|run| run.memory.len()).max().unwrap_or(0);
    let shown: Vec<usize> = (0..launches)
        .filter(|launch| launches <= MAX_LAUNCHES || digests(*launch).len() > 1)
        .take(MAX_LAUNCHES)
        .collect();

    let mut rows = vec![row("", &|run| run.name.clone())];
    for &launch in &shown {
        let states: Vec<_> = digests(launch).into_iter().flatten().collect();
        let kernel = printable(&short(&states[0].kernel));
        rows.push(row(&format!("memory after {} `{kernel}`", launch + 1), &|run| {
            let state = states.iter().position(|state| run.memory.get(launch) == Some(state));
            state.map_or('-', |state| (b'A' + state as u8).into()).into()
        }));
    }
    rows.push(row("exit status", &|run| match &run.fault {
        Some(fault) if fault.kind != Kind::Deadlock => fault.kind.name(),
        _ => run.status.map_or("-".into(), |status| status.to_string()),
    }));
    let hangs = |run: &Run| run.fault.as_ref().is_some_and(|fault| fault.kind == Kind::Deadlock);
    rows.push(row("deadlock", &|run| if hangs(run) { "yes" } else { "no" }.into()));

    let mut key = String::from("one letter in a row stands for one state of device memory");
    if shown.len() < launches {
        key += &format!("; of {launches} launches, only the first that differ are shown");
    }
    (rows, key)
}

/// Each column's heading, and what it stands for.
pub fn columns(runs: &[Run]) -> Vec<(String, String)> {
    let meaning = |run: &Run| match run.name.as_str() {
        "tesla" => "sm_1x, in lockstep".into(),
        "fermi" => "sm_2x, in lockstep; an early return keeps the sides of a branch apart".into(),
        "pascal" => "sm_3x to sm_6x, in lockstep".into(),
        "opt-in" => "compute_60 code on a newer GPU".into(),
        "volta" => "sm_70 and later, with the lanes kept together wherever they can be".into(),
        "hostile" => format!("sm_70 and later, under the most harmful schedule that was tried: `{}`", run.options),
        _ => "the same, with the other side of each branch first".into(),
    };
    runs.iter().map(|run| (run.name.clone(), meaning(run))).collect()
}

fn table(runs: &[Run]) -> String {
    let (rows, key) = rows(runs);
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let line = |row: &Vec<String>| {
        let cells: Vec<String> =
            row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column))).collect();
        cells.join("  ").trim_end().to_owned() + "\n"
    };
    let widest = rows[0].iter().map(String::len).max().unwrap_or(0);
    let columns = columns(runs).into_iter().map(|(name, meaning)| format!("\n  {name:widest$}  {meaning}"));
    rows.iter().map(line).chain([key]).chain(columns).collect()
}
