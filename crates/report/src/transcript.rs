//! The events of one device, folded as they arrive.

use std::collections::BTreeMap;

use crate::{Event, Finding, Gap};

/// What one process has said so far. Its size follows the number of findings, not of events.
#[derive(Debug, Default)]
pub struct Transcript {
    pub(crate) findings: BTreeMap<usize, Finding>,
    pub(crate) gaps: Vec<Gap>,
    pub(crate) launches: BTreeMap<String, u64>,
    /// The kernels whose launches have started and not ended.
    pub(crate) running: Vec<String>,
    pub(crate) warp_instructions: u64,
    pub(crate) halted: bool,
}

impl Transcript {
    pub fn record(&mut self, event: Event) {
        match event {
            Event::LaunchStarted { kernel } => {
                *self.launches.entry(kernel.clone()).or_default() += 1;
                self.running.push(kernel);
            }
            Event::LaunchEnded { warp_instructions } => {
                self.running.pop();
                self.warp_instructions += warp_instructions;
            }
            Event::Finding { id, finding } => {
                self.findings.insert(id, finding);
            }
            Event::Gap(gap) if self.gaps.contains(&gap) => {}
            Event::Gap(gap) => self.gaps.push(gap),
            Event::Halted => self.halted = true,
        }
    }
}
