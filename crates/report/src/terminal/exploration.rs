//! What a search of schedules found, and how far it went.

use crate::{Exploration, counted, printable, short};

const MAX_OUTCOMES: usize = 20;

pub fn describe(exploration: &Exploration) -> String {
    let Exploration { kernel, schedules, bound, outcomes, shards, shard_count, .. } = exploration;
    let answer = match outcomes.len() {
        1 if exploration.has_tried_all() => "no, for this input".into(),
        1 => "none was found".into(),
        count => format!("yes, {count} in all"),
    };
    let kind = if exploration.exhaustive { "inequivalent" } else { "random" };
    let tried = counted(*schedules, &format!("{kind} schedule"), &format!("{kind} schedules"));
    let extent = match bound {
        Some(bound) => format!("{tried} tried, and stopped by {bound}"),
        None if exploration.has_tried_all() => format!("all {tried} tried"),
        None => format!("{tried} tried"),
    };
    let mut text = format!("can `{}` have another outcome? {answer}: {extent}", short(kernel));
    if shards.len() < *shard_count as usize {
        text += &format!(", in {} of {shard_count} shards", shards.len());
    }
    for outcome in outcomes.iter().take(MAX_OUTCOMES).filter(|_| outcomes.len() > 1) {
        let what = outcome.difference.as_deref().unwrap_or("as in lockstep");
        text += &format!(
            "\n  {what} ({})\n    --schedule {}",
            counted(outcome.count, "schedule", "schedules"),
            outcome.schedule
        );
    }
    if outcomes.len() > MAX_OUTCOMES {
        text += &format!("\n  and {} more, which `--json` lists", outcomes.len() - MAX_OUTCOMES);
    }
    printable(&text)
}
