//! Which steps of each run are kept: as many around those that matter as there is room for.

use std::collections::BTreeSet;

use report::recording::{Mark, Topic};

use super::shot::{Shot, Take};
use super::stage::Stage;
use super::survey::Survey;

/// Steps in one run's window.
const ROOM: usize = 240;
const ROOM_FOR_KERNEL: usize = 400;

pub(super) struct Window {
    pub take: Take,
    pub survey: Survey,
    pub numbers: BTreeSet<u64>,
}

/// Surveys every run, and marks where each leaves the first. Runs that do not differ share a window.
pub(super) fn windows(stage: &mut Stage, shot: &mut Shot) -> Vec<Window> {
    let is_comparison = matches!(shot.topic, Topic::Comparison { .. });
    let mut runs: Vec<(Take, Survey)> = Vec::new();
    for take in std::mem::take(&mut shot.takes) {
        let survey = Survey::of(stage, &shot.warps, &take);
        let is_alike = |(_, other): &&mut (Take, Survey)| {
            survey.departure_from(other).is_none()
                && survey.first_other_values(other, "").is_none()
                && survey.fault == other.fault
        };
        let has_stack = take.scheduling.model.has_stack();
        match runs
            .iter_mut()
            .filter(is_alike)
            .find(|(it, _)| !is_comparison || it.scheduling.model.has_stack() == has_stack && it.ending == take.ending)
        {
            Some((other, _)) if is_comparison => other.title += &format!(", {}", take.title),
            Some(run) if run.0.is_optional => {
                let title = format!("{}, the same as {}", take.title, run.0.title);
                *run = (Take { title, ..take }, survey);
            }
            _ => runs.push((take, survey)),
        }
    }

    let ((usual_take, usual), others) = runs.split_first_mut().expect("a shot has a take");
    let (title, mut departures) = (usual_take.title.split(',').next().unwrap_or_default(), Vec::new());
    for (take, survey) in others {
        if let Some(number) = survey.departure_from(usual) {
            survey.marks.push((number, note(format!("this run and {title} part at this step"))));
            departures.push((number, &take.title));
        }
        if let Some((mark, there)) = survey.first_other_values(usual, title) {
            survey.marks.push(mark);
            usual.context.push(there);
        }
    }
    usual.marks.extend(
        departures.into_iter().map(|(number, title)| (number, note(format!("this run and {title} part at this step")))),
    );

    let room = if shot.topic == Topic::Kernel { ROOM_FOR_KERNEL } else { ROOM };
    let is_finding = matches!(shot.topic, Topic::Finding { .. });
    let window = |(take, survey): (Take, Survey)| {
        let mut anchors: Vec<u64> = survey.marks.iter().map(|(number, _)| *number).collect();
        if anchors.is_empty() && (!is_finding || survey.context.is_empty()) || shot.topic == Topic::Kernel {
            anchors.extend(&survey.highlights);
        }
        anchors.extend(&survey.context);
        anchors.extend(survey.fault.as_ref().map(|_| survey.statements.saturating_sub(1)));
        Window { numbers: around(&anchors, survey.statements, room), take, survey }
    };
    runs.into_iter().map(window).collect()
}

fn note(label: String) -> Mark {
    Mark { label, lanes: 0, site: None }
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
