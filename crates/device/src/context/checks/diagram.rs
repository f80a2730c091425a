//! The work around a race, for a page to draw: a lane for each stream, the waits that are there, and the one that is not.

use std::collections::VecDeque;

use report::{Diagram, DiagramStep, Event, Finding};

use super::party::{Party, Subject};
use super::races::line_of;
use crate::context::task::{Point, Task};
use crate::context::{Context, Track};
use crate::order::Side;

const MAX_LOGGED: usize = 512;
const MAX_LANES: usize = 6;
/// How many steps are shown after the first side, and before the second.
const CONTEXT: usize = 8;

/// The latest work, in the order in which it ran.
pub(super) type Log = VecDeque<Logged>;

/// One piece of work, or one of the host's waits.
#[derive(Clone)]
pub(crate) struct Logged {
    party: Party,
    /// It tells a graph's branches apart.
    chain: usize,
    /// The numbers of the work that it waited for.
    after: Vec<u64>,
}

impl Logged {
    fn lane(&self) -> String {
        match &self.party.track {
            Track::Graph { .. } => format!("{}, branch {}", self.party.track, self.chain),
            track => track.to_string(),
        }
    }
}

impl Context {
    pub(in crate::context) fn log(&mut self, task: &Task) {
        let is_ours = task.operation.work.is_marker() && matches!(task.track, Track::Graph { .. } | Track::Host);
        if self.order.log.is_some() && !is_ours {
            self.append(Party::of(task), task.chain.unwrap_or(0), &task.after);
        }
    }

    pub(super) fn log_wait(&mut self, points: &[Point]) {
        if self.order.log.is_some() {
            let number = self.order.next_number();
            let party = Party {
                subject: Subject::Marker,
                origin: self.origin(),
                issue: None,
                track: Track::Host,
                number,
                name: None,
            };
            self.append(party, 0, points);
        }
    }

    fn append(&mut self, party: Party, chain: usize, after: &[Point]) {
        let log = self.order.log.get_or_insert_default();
        log.retain(|logged| logged.party.number != party.number);
        log.push_back(Logged { party, chain, after: after.iter().map(Point::number).collect() });
        log.drain(..log.len().saturating_sub(MAX_LOGGED));
    }

    /// `sides` are in the order that the program means.
    pub(super) fn send_diagram(&self, finding: &Finding, sides: [&Side<Party>; 2]) {
        let Some(log) = &self.order.log else { return };
        let [first, second] = sides.map(|side| {
            let known = log.iter().find(|logged| logged.party.number == side.actor.number);
            let after = known.map(|logged| logged.after.clone()).unwrap_or_default();
            Logged { party: (*side.actor).clone(), chain: side.stamp.chain, after }
        });
        let mut log: Vec<&Logged> = log.iter().collect();
        log.sort_by_key(|logged| logged.party.number);
        let between = log.iter().filter(|it| (first.party.number + 1..second.party.number).contains(&it.party.number));
        let mut between: Vec<&Logged> = between.copied().collect();
        if between.len() > 2 * CONTEXT {
            between.drain(CONTEXT..between.len() - CONTEXT);
        }
        let mut shown: Vec<&Logged> = [&first].into_iter().chain(between).chain([&second]).collect();

        let mut lanes = Vec::new();
        for lane in [&first, &second].into_iter().chain(shown.iter().copied()).map(Logged::lane) {
            if !lanes.contains(&lane) && lanes.len() < MAX_LANES {
                lanes.push(lane);
            }
        }
        shown.retain(|logged| lanes.contains(&logged.lane()));
        let index_of = |number: &u64| shown.iter().position(|logged| logged.party.number == *number);
        let step = |logged: &&Logged| DiagramStep {
            lane: lanes.iter().take_while(|lane| **lane != logged.lane()).count(),
            label: match sides.iter().find(|side| side.actor.number == logged.party.number) {
                Some(side) => format!("{} {}", logged.party.noun(), logged.party.verbs(side.manner.writes)[0]),
                None => logged.party.noun(),
            },
            line: line_of(&logged.party.origin).unwrap_or_default(),
            after: logged.after.iter().filter_map(index_of).collect(),
        };
        let missing = [&first, &second].map(|side| index_of(&side.party.number).expect("both sides are shown"));
        let steps = shown.iter().map(step).collect();
        let sites = finding.sites.iter().map(|site| site.frame.clone()).collect();
        self.findings.send(Event::Drawn(Diagram { message: finding.message.clone(), sites, lanes, steps, missing }));
    }
}
