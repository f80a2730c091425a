//! The events of one device, folded as they arrive.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Coverage, Diagram, Event, Exploration, Finding, NoVerdict, OtherSchedules, Parting, Recording, Snapshot};

/// What one process has said so far. Its size follows the number of findings, not of events.
#[derive(Debug, Default)]
pub struct Transcript {
    pub(crate) findings: BTreeMap<usize, Finding>,
    pub(crate) withheld: Vec<Finding>,
    pub(crate) gaps: Vec<NoVerdict>,
    pub(crate) launches: BTreeMap<String, u64>,
    pub(crate) launches_not_checked: BTreeMap<String, u64>,
    pub(crate) library_calls: u64,
    pub(crate) stopped_early: bool,
    /// The kernels whose launches have started and not ended.
    pub(crate) running: Vec<String>,
    pub(crate) warp_instructions: u64,
    pub(crate) other_schedules: OtherSchedules,
    pub(crate) halted: bool,
    pub(crate) coverage: Coverage,
    pub(crate) explorations: Vec<Exploration>,
    pub(crate) snapshots: Vec<Snapshot>,
    pub(crate) partings: Vec<Parting>,
    pub(crate) recordings: Vec<Recording>,
    pub(crate) diagrams: Vec<Diagram>,
    pub(crate) schedule_applied: bool,
    pub(crate) left_out: BTreeSet<String>,
}

impl Transcript {
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.values()
    }

    pub fn record(&mut self, event: Event) {
        match event {
            Event::LaunchStarted { kernel } => {
                *self.launches.entry(kernel.clone()).or_default() += 1;
                self.running.push(kernel);
            }
            Event::UncheckedLaunchStarted { kernel } => {
                *self.launches_not_checked.entry(kernel.clone()).or_default() += 1;
                self.running.push(kernel);
            }
            Event::LaunchEnded { warp_instructions } => {
                self.running.pop();
                self.warp_instructions += warp_instructions;
            }
            Event::LibraryCalled => self.library_calls += 1,
            Event::StoppedEarly => {
                self.stopped_early = true;
                let launches = self.launches.values().chain(self.launches_not_checked.values()).sum();
                let launches = crate::counted(launches, "launch", "launches");
                self.left_out.insert(format!("all that follows {launches}, where `--stop-after` ended the program"));
            }
            Event::Finding { id, finding } => {
                self.findings.insert(id, finding);
            }
            Event::Withheld(findings) => self.withheld = findings,
            Event::NoVerdict(gap) if self.gaps.contains(&gap) => {}
            Event::NoVerdict(gap) => self.gaps.push(gap),
            Event::Coverage(coverage) => self.coverage.add(coverage),
            Event::Source { file, text } => crate::Source::keep(file.into(), text),
            Event::Step(_) | Event::Progress(_) | Event::Review | Event::Backlog(_) => {}
            Event::Explored(exploration) => self.explorations.push(exploration),
            Event::Snapshot(snapshot) => self.snapshots.push(snapshot),
            Event::Parted(parting) => self.partings.push(parting),
            Event::Recorded(recording) => self.recordings.push(recording),
            Event::CanShowSchedule { is_searched } => {
                self.other_schedules.add(OtherSchedules { could_differ: 1, tried: is_searched.into() })
            }
            Event::Drawn(diagram) => self.diagrams.push(diagram),
            Event::ScheduleApplied => self.schedule_applied = true,
            Event::LeftOut(what) => _ = self.left_out.insert(what),
            Event::Halted => self.halted = true,
        }
    }
}
