//! From a run that shows something to the shortest schedule that does.

use machine::Switch;
use report::Witness;

use super::replayer::{Replayer, Trial};
use crate::schedules::{Choices, Token, Version};
use crate::schedules::{Delay, FixedDelays};
use checks::lanes_that;

/// What shrinking one schedule may cost: runs like the reference run, and instructions for a short one.
const RUNS: u64 = 6;
const MIN_WORK: u64 = 2_000_000;
/// A token with more switches gives way to the name of the strategy that made them.
const MAX_IN_TOKEN: usize = 24;
const MAX_SHOWN: usize = 4;

impl Replayer<'_> {
    /// Drops ever smaller runs of switches for as long as the result `still_shows` it.
    /// `maker` made the trial, if it has a name.
    pub(super) fn witness(
        &mut self,
        trial: &Trial,
        maker: Option<&Choices>,
        still_shows: impl Fn(&Trial) -> bool,
    ) -> Witness {
        let allowance = self.allowance(RUNS, MIN_WORK);
        let mut shortest = None::<Trial>;
        let mut length = trial.switches.len().div_ceil(2);
        let mut start = 0;
        while length > 0 && self.work < allowance {
            let switches = &shortest.as_ref().unwrap_or(trial).switches;
            if start >= switches.len() || switches.len() == 1 {
                (length, start) = (if length == 1 { 0 } else { length.min(switches.len()).div_ceil(2) }, 0);
                continue;
            }
            let kept: Vec<Delay> =
                switches[..start].iter().chain(switches.iter().skip(start + length)).map(Delay::of).collect();
            match self
                .steer(&mut FixedDelays::new(&kept))
                .filter(|shorter| shorter.switches.len() <= kept.len() && still_shows(shorter))
            {
                Some(shorter) => shortest = Some(shorter),
                None => start += length,
            }
        }
        let shortest = shortest.as_ref().unwrap_or(trial);
        match maker.filter(|_| shortest.switches.len() > MAX_IN_TOKEN) {
            Some(maker) => self.as_it_is(trial, Some(maker)),
            None => self.as_it_is(shortest, None),
        }
    }

    pub(super) fn as_it_is(&self, trial: &Trial, maker: Option<&Choices>) -> Witness {
        let context = self.context();
        let choices = maker.cloned().unwrap_or_else(|| Choices::Delays(trial.switches.iter().map(Delay::of).collect()));
        let token = Token {
            launch: Some(self.reference.job.ticket.name),
            model: context.model,
            fallthrough_first: trial.fallthrough_first,
            choices,
            version: Version::W2,
        };
        let site = |Switch { warp, group, .. }: &Switch| {
            context
                .site(group.position, format!("in {}, {} behind", context.warp(*warp), lanes_that(group.lanes, "fall")))
                .by(context.lanes(*warp, group.lanes, "fall behind"))
        };
        Witness {
            schedule: token.to_string(),
            switches: trial.switches.iter().take(MAX_SHOWN).map(site).collect(),
            switch_count: trial.switches.len(),
            difference: trial.difference.clone(),
            ..Witness::default()
        }
    }
}
