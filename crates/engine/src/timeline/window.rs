//! Which steps of each run are kept: as many around those that matter as there is room for.

use std::collections::BTreeSet;

use report::Kind;
use report::recording::{Mark, Topic};

use super::first_pass::FirstPass;
use super::overtaking;
use super::request::{Request, Run};
use super::session::Session;

/// Steps in one run's window.
const ROOM: usize = 240;
const ROOM_FOR_KERNEL: usize = 400;

/// The steps of one run that are kept.
pub(super) struct Window {
    pub run: Run,
    pub first_pass: FirstPass,
    pub numbers: BTreeSet<u64>,
}

/// Surveys every run, and marks where each leaves the first. Runs that do not differ share a window.
pub(super) fn windows(session: &mut Session, request: &mut Request) -> Vec<Window> {
    let is_comparison = matches!(request.topic, Topic::Comparison { .. });
    let mut runs: Vec<(Run, FirstPass)> = Vec::new();
    for run in std::mem::take(&mut request.runs) {
        let first_pass = FirstPass::of(session, &request.warps, &run);
        let is_alike = |(_, other): &&mut (Run, FirstPass)| {
            first_pass.departure_from(other).is_none()
                && first_pass.first_other_values(other, "").is_none()
                && first_pass.fault == other.fault
        };
        let has_stack = run.scheduling.model.has_stack();
        match runs
            .iter_mut()
            .filter(is_alike)
            .find(|(it, _)| !is_comparison || it.scheduling.model.has_stack() == has_stack && it.ending == run.ending)
        {
            Some((other, _)) if is_comparison => other.title += &format!(", {}", run.title),
            Some(known) if known.0.is_optional => {
                let title = format!("{}, the same as {}", run.title, known.0.title);
                *known = (Run { title, ..run }, first_pass);
            }
            _ => runs.push((run, first_pass)),
        }
    }

    let ((usual_run, usual), others) = runs.split_first_mut().expect("a shot has a take");
    let title = usual_run.title.split(',').next().unwrap_or_default();
    let mut departures = Vec::new();
    for (run, first_pass) in others {
        let departure = first_pass.departure_from(usual);
        let other_values = first_pass.first_other_values(usual, title);
        let misled = other_values.as_ref().map(|((number, mark), _)| (*number, mark.lanes));
        // A fault that a run shows by itself is seen best at its site.
        let kind = run.query.as_ref().map(|query| query.kind);
        let is_about_order = kind.is_none_or(Kind::needs_witness) && (is_comparison || run.scheduling.token.is_some());
        let sites = run.query.as_ref().map_or(&[][..], |query| &query.sites);
        if is_about_order && !overtaking::mark_pair(session, sites, usual, first_pass, misled) {
            first_pass.start = misled.map(|(number, _)| number).or(departure);
            usual.start = usual.start.or(other_values.as_ref().map(|(_, there)| *there)).or(departure);
            if let (Some(((number, _), there)), Some(Kind::ConvergenceAssumed | Kind::ScheduleDependent)) =
                (&other_values, kind)
            {
                first_pass.move_site_to(*number);
                usual.move_site_to(*there);
            }
        }
        if let Some(number) = departure {
            first_pass.marks.push((number, note(format!("this run and {title} part at this step"))));
            departures.push((number, &run.title));
        }
        if let Some((mark, there)) = other_values {
            first_pass.marks.push(mark);
            usual.context.push(there);
        }
    }
    usual.marks.extend(
        departures.into_iter().map(|(number, title)| (number, note(format!("this run and {title} part at this step")))),
    );

    let room = if request.topic == Topic::Kernel { ROOM_FOR_KERNEL } else { ROOM };
    let is_finding = matches!(request.topic, Topic::Finding { .. });
    let window = |(run, first_pass): (Run, FirstPass)| {
        let mut anchors: Vec<u64> = first_pass.marks.iter().map(|(number, _)| *number).collect();
        if anchors.is_empty() && (!is_finding || first_pass.context.is_empty()) || request.topic == Topic::Kernel {
            anchors.extend(&first_pass.highlights);
        }
        anchors.extend(&first_pass.context);
        anchors.extend(first_pass.fault.as_ref().map(|_| first_pass.statements.saturating_sub(1)));
        Window { numbers: around(&anchors, first_pass.statements, room), run, first_pass }
    };
    runs.into_iter().map(window).collect()
}

fn note(label: String) -> Mark {
    Mark { label, lanes: 0, site: None, lane: None }
}

/// The numbers below `count` that are nearest to an anchor. What leads up to one says more than what follows.
fn around(anchors: &[u64], count: u64, room: usize) -> BTreeSet<u64> {
    if count <= room as u64 {
        return (0..count).collect();
    }
    let mut numbers: BTreeSet<u64> = anchors.iter().copied().filter(|number| *number < count).collect();
    for distance in 1..2 * room as u64 {
        if numbers.len() >= room {
            break;
        }
        let near = anchors.iter().flat_map(|anchor| [anchor.saturating_sub(distance), anchor + distance.div_ceil(2)]);
        numbers.extend(near.filter(|number| *number < count));
    }
    numbers
}
