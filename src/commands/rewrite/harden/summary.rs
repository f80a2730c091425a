//! What `harden` says at its end: the kernels that it left alone, a table of those that it changed, and the totals.

use std::collections::BTreeMap;

use device::demangle;
use migrate::scan::aligned;
use report::{Terminal, counted, short};
use rewrite::{Additions, Obstacle, Outcome, SourceLine};

use super::Kernel;

/// Each kernel comes after its file. All the instances of a template have one row, and one note for each reason.
pub fn summary(kernels: &[(&str, Kernel)], terminal: &Terminal) -> String {
    let mut notes = Vec::new();
    let mut changed: BTreeMap<(String, String), (u64, Additions)> = BTreeMap::new();
    for (source, kernel) in kernels {
        let file = terminal.path(source);
        let name = demangle(&kernel.hardened.name).split('<').next().unwrap_or_default().to_owned();
        match &kernel.hardened.outcome {
            Outcome::NeedsNothing | Outcome::NotChosen => {}
            Outcome::Changed(additions) => {
                let (count, sum) = changed.entry((file, name)).or_default();
                (*count, *sum) = (*count + 1, sum.plus(additions));
            }
            Outcome::LeftAlone(obstacle, line) => {
                let place = |at: &SourceLine| format!("{}:{}", terminal.path(&at.file), at.line);
                let own = line.as_ref().map_or(file, place);
                let note = format!("{own}: `{name}` is left alone: {}\n", reason(obstacle));
                notes.push(match &kernel.suspicion {
                    None => format!("note: {note}"),
                    Some((why, line)) => {
                        let at = line.as_ref().map(|line| format!(", at {}", place(line))).unwrap_or_default();
                        format!("error: {note}  it is a suspect: {why}{at}\n  help: {}\n", help(obstacle))
                    }
                });
            }
        }
    }
    notes.sort_by(|one, other| other.cmp(one));
    notes.dedup();
    let parts = [notes.concat(), table(&changed), totals(kernels)];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n")
}

fn table(changed: &BTreeMap<(String, String), (u64, Additions)>) -> String {
    let row = |((file, name), (count, sum)): (&(String, String), &(u64, Additions))| {
        let name = if *count > 1 { format!("{name} ({count} instances)") } else { name.clone() };
        [file.clone(), name]
            .into_iter()
            .chain([sum.barriers, sum.ballots, sum.masks].map(|it| it.to_string()))
            .collect()
    };
    let heading = Vec::from(["file", "kernel", "barriers", "ballots", "masks"].map(String::from));
    let rows = Vec::from_iter([heading].into_iter().chain(changed.iter().map(row)));
    if changed.is_empty() { String::new() } else { aligned(&rows) }
}

fn totals(kernels: &[(&str, Kernel)]) -> String {
    let [mut changed, mut barriers, mut needing_nothing, mut left_alone, mut not_chosen] = [0; 5];
    for (_, kernel) in kernels {
        match kernel.hardened.outcome {
            Outcome::Changed(additions) => (changed, barriers) = (changed + 1, barriers + additions.barriers as u64),
            Outcome::NeedsNothing => needing_nothing += 1,
            Outcome::LeftAlone(..) => left_alone += 1,
            Outcome::NotChosen => not_chosen += 1,
        }
    }
    let others = [(needing_nothing, "needed nothing"), (left_alone, "left alone"), (not_chosen, "not chosen")];
    let others =
        String::from_iter(others.iter().filter(|it| it.0 > 0).map(|(count, what)| format!("; {count} {what}")));
    let all = counted(kernels.len() as u64, "kernel", "kernels");
    format!("hardened {changed} of {all}, with {}{others}\n", counted(barriers, "barrier", "barriers"))
}

fn reason(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::WaitingLoop => {
            "a loop may wait for another lane of its warp, as at a lock, and so needs independent progress".into()
        }
        Obstacle::Instruction(opcode) => format!("lockstep cannot be kept across its `{opcode}`"),
        Obstacle::CallsOtherModule(Some(name)) => {
            format!("it calls `{}`, which is in another file", short(&demangle(name)))
        }
        Obstacle::CallsOtherModule(None) => "it calls a function of another file by a pointer".into(),
        Obstacle::CallThatWaits => "some of a warp may call a function that waits for the rest".into(),
        Obstacle::Guarded(opcode) => format!("some lanes may skip a `{opcode}` with no branch"),
    }
}

fn help(obstacle: &Obstacle) -> String {
    let way_round = match obstacle {
        Obstacle::CallsOtherModule(_) => "compile the two as one file, or ",
        Obstacle::CallThatWaits => "inline the function and build without -G, or ",
        _ => "",
    };
    format!(
        "{way_round}mend it with `warpcheck fix`. If `warpcheck check` clears it, name it with `--kernel-name-exclude`"
    )
}
