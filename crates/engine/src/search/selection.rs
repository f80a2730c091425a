//! Which launches get other schedules, since a program may make millions.

use machine::KernelId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::replayer::ReferenceRun;

/// So many launches of each shape are searched whatever they cost, and at most so many of a kernel.
const FIRST_LAUNCHES: (u64, u64) = (2, 6);
const EXPLORED_LAUNCHES: (u64, u64) = (16, 64);
/// What a kernel's further searches may cost, in warp instructions: this much, and a share of its own launches.
const ALLOWANCE: u64 = 12_000_000;
const SHARE: u64 = 4;
/// A launch that only takes another number of steps may use up this part of that.
const SHARE_OF_LENGTHS: u64 = 2;

/// What has been searched so far.
#[derive(Default)]
pub(crate) struct Selection {
    kernels: FxHashMap<KernelId, Searched>,
    /// By fingerprint, how many launches could have been searched.
    shapes: FxHashMap<u32, u64>,
}

#[derive(Default)]
struct Searched {
    launches: u64,
    /// The instructions that the searched launches reached, and how many steps each took.
    reached: Vec<bool>,
    lengths: FxHashSet<u64>,
    own_work: u64,
    search_work: u64,
}

impl Selection {
    /// The first launches are searched, and those that reach new code. While there is time, so are those that take a new
    /// number of steps, and later ones at doubling intervals.
    pub fn admits(&mut self, reference: &ReferenceRun, explores: bool) -> bool {
        let (of_shape, of_kernel) = if explores { EXPLORED_LAUNCHES } else { FIRST_LAUNCHES };
        let ordinal =
            *self.shapes.entry(reference.job.ticket.name.fingerprint).and_modify(|count| *count += 1).or_insert(1);
        let kernel = self.kernels.entry(reference.job.context.executable.id).or_default();
        let reached = &reference.outcome.reached;
        let steps = reference.outcome.warp_instructions;
        kernel.own_work += steps;
        kernel.reached.resize(reached.len(), false);

        let allowance = ALLOWANCE + kernel.own_work / SHARE;
        let is_admitted = ordinal <= of_shape && kernel.launches < of_kernel
            || reached.iter().zip(&kernel.reached).any(|(now, before)| *now && !before)
            || (ordinal.is_power_of_two() || ordinal <= 2 * of_shape) && kernel.search_work + steps < allowance
            || !kernel.lengths.contains(&steps) && kernel.search_work + steps < allowance / SHARE_OF_LENGTHS;
        if is_admitted {
            kernel.launches += 1;
            kernel.lengths.insert(steps);
            kernel.reached.iter_mut().zip(reached).for_each(|(before, now)| *before |= now);
        }
        is_admitted
    }

    pub fn charge(&mut self, kernel: KernelId, work: u64) {
        self.kernels.entry(kernel).or_default().search_work += work;
    }
}
