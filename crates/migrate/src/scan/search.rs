//! Chooses the samples on which a kernel is probed, and weighs what the probes saw.

use std::collections::{BTreeMap, VecDeque};

use ir::{InitialValue, Kernel, Op, Order, Special};
use rustc_hash::FxHashSet;

use super::probe::{Comparison, Study, Trace};
use super::sample::{Arguments, Memory, Sample};
use super::sighting::{Doubt, Habit, Position, Sighting};
use super::taint::Taint;
use super::{barriers, intrinsics, turning};

/// The search for arguments stops after this many samples, or once probes have taken this many steps.
const MAX_SAMPLES: usize = 96;
const MAX_STEPS: u64 = 30_000;
/// Every warp of a block is probed if each takes fewer steps than this; otherwise the first two and the last.
const SHORT_PROBE: u64 = 4_000;

const ROWS: [[u32; 2]; 7] = [[256, 1], [128, 1], [64, 1], [32, 1], [16, 1], [8, 1], [4, 1]];
const TILES: [[u32; 2]; 8] = [[32, 8], [32, 4], [32, 2], [16, 16], [16, 8], [16, 4], [8, 8], [8, 4]];

pub struct Search<'a> {
    pub study: Study<'a>,
    pub sightings: BTreeMap<(Habit, [Position; 2]), Sighting>,
    /// Samples to try, each with a warp, and the comparison that it is to turn.
    waiting: VecDeque<(Sample, u32, Comparison)>,
    tried: FxHashSet<Sample>,
}

pub fn explore(kernel: &Kernel) -> Search<'_> {
    let mut search = Search {
        study: Study::new(kernel),
        sightings: BTreeMap::new(),
        waiting: VecDeque::new(),
        tried: FxHashSet::default(),
    };
    intrinsics::sightings(kernel).into_iter().for_each(|sighting| search.keep(sighting));

    let base = search.fitting_sample();
    let last = base.warps() - 1;
    let is_short = search.study.steps < SHORT_PROBE;
    search.try_sample(&base, &Vec::from_iter((0..=last).filter(|&warp| is_short || warp < 2 || warp == last)), None);
    search.try_sample(&Sample { arguments: Arguments::Odd, memory: Memory::Small, ..base.clone() }, &[0, last], None);
    search.try_sample(&Sample { arguments: Arguments::Small, memory: Memory::Zero, ..base.clone() }, &[0], None);
    if search.reads(Special::BlockSize(0)) && base.shape[1] == 1 {
        search.try_sample(&Sample { shape: [32, 1], ..base.clone() }, &[0], Some(Doubt::Shape));
    }

    let has_barriers = kernel.code.iter().any(|instruction| matches!(instruction.op, Op::Barrier(_)));
    if base.shape == ROWS[0] && kernel.max_threads.is_none() && (has_barriers || search.study.reached.contains(&false))
    {
        search.try_larger_block(&base);
    }
    if base.shape[1] == 1 && base.threads() > 64 && search.reads(Special::BlockSize(0)) {
        search.excuse_strided_loops(&base);
    }

    let most_steps = search.study.steps + MAX_STEPS;
    while let Some((sample, warp, comparison)) = search.waiting.pop_front() {
        if search.tried.len() >= MAX_SAMPLES || search.study.steps > most_steps {
            break;
        }
        if !search.study.is_settled(&comparison) {
            let other = (has_barriers && last > 0).then_some(if warp == last { 0 } else { last });
            search.try_sample(&sample, &Vec::from_iter([warp].into_iter().chain(other)), None);
        }
    }
    search
}

impl Search<'_> {
    fn reads(&self, special: Special) -> bool {
        self.study.kernel.initial_values.iter().any(|(_, preset)| *preset == InitialValue::Special(special))
    }

    /// Takes the first shape that the code does not contradict: by a store past a shared array, or by two rows of
    /// threads that store to one address. That leaves several full warps unless the kernel cannot be meant for them.
    fn fitting_sample(&mut self) -> Sample {
        let limit = self.study.kernel.max_threads;
        let shapes = match limit {
            _ if self.reads(Special::ThreadIndex(1)) => TILES.to_vec(),
            Some(threads @ 1..=1024) => [[threads, 1]].into_iter().chain(ROWS).collect(),
            _ => ROWS.to_vec(),
        };
        let sample = |shape| Sample { shape, arguments: Arguments::Round, memory: Memory::Large, chosen: Vec::new() };
        let samples: Vec<Sample> = shapes.into_iter().map(sample).collect();
        let fitting =
            samples.iter().filter(|sample| limit.is_none_or(|limit| sample.threads() <= limit)).find(|sample| {
                let mut probe = |warp| self.study.probe(sample, warp);
                let rows_collide = sample.shape[1] > 1 && sample.warps() > 1 && probe(0).shares_a_store_with(&probe(1));
                !rows_collide && !probe(sample.warps() - 1).overflows
            });
        let fitting = fitting.unwrap_or(&samples[0]).clone();
        self.study.forget_comparisons();
        fitting
    }

    /// Some code is only for blocks of more than 256 threads.
    fn try_larger_block(&mut self, base: &Sample) {
        let mut larger = [1024, 512].into_iter().map(|threads| Sample { shape: [threads, 1], ..base.clone() });
        let Some(sample) = larger.find(|it| !self.study.probe_again(it, it.warps() - 1).overflows) else { return };
        let known: Vec<_> = self.sightings.keys().copied().collect();
        self.try_sample(&sample, &[0, sample.warps() - 1], None);
        // A loop that steps through an array by the size of the block is simply not meant for this one.
        for (key, sighting) in &mut self.sightings {
            let is_branch = sighting.habit == Habit::Barrier && !self.study.is_in_loop(sighting.at);
            if !known.contains(key) && !is_branch {
                sighting.doubt.get_or_insert(Doubt::Shape);
            }
        }
    }

    /// A loop over 192 elements parts a block of 256 threads, and not one of 64.
    fn excuse_strided_loops(&mut self, base: &Sample) {
        let is_suspect =
            |it: &&mut Sighting| it.habit == Habit::Barrier && it.doubt.is_none() && self.study.is_in_loop(it.at);
        let suspects: Vec<&mut Sighting> = self.sightings.values_mut().filter(is_suspect).collect();
        if !suspects.is_empty() {
            let [one, other] =
                [0, 1].map(|warp| self.study.probe_again(&Sample { shape: [64, 1], ..base.clone() }, warp));
            let parts = |trace: &Trace| trace.sightings.iter().any(|sighting| sighting.habit == Habit::Barrier);
            if !parts(&one) && !parts(&other) && barriers::compare(&one.stops, &other.stops).is_none() {
                suspects.into_iter().for_each(|sighting| sighting.doubt = Some(Doubt::Shape));
            }
        }
    }

    fn try_sample(&mut self, sample: &Sample, warps: &[u32], doubt: Option<Doubt>) {
        if !self.tried.insert(sample.clone()) {
            return;
        }
        let mut first: Option<Trace> = None;
        for &warp in warps {
            let trace = self.study.probe(sample, warp);
            let divergence = first.as_ref().and_then(|first| barriers::compare(&first.stops, &trace.stops));
            let seen = trace.sightings.iter().copied().chain(divergence);
            self.weigh(sample, warp, seen.map(|sighting| Sighting { doubt: sighting.doubt.or(doubt), ..sighting }));
            for comparison in trace.comparisons.iter().filter(|_| doubt.is_none()) {
                let others = turning::samples(self.study.kernel, sample, comparison);
                self.waiting.extend(others.into_iter().map(|sample| (sample, warp, *comparison)));
            }
            first.get_or_insert(trace);
        }
    }

    /// Two addresses that agree for one choice of arguments may do so by chance, so a race needs a second witness.
    fn weigh(&mut self, sample: &Sample, warp: u32, sightings: impl Iterator<Item = Sighting>) {
        let special = sample.special_arguments(self.study.kernel);
        let mut twin: Option<Trace> = None;
        for mut sighting in sightings {
            let key = (sighting.habit, sighting.at);
            if self.sightings.get(&key).is_some_and(|known| known.doubt <= sighting.doubt) {
                continue;
            }
            let by_chance = sighting.addresses.has(special);
            // Indices from memory collide at will among small values, which only a volatile store is likely to expect.
            let is_volatile = self.study.kernel[sighting.at[0].pc].op.order().is_some_and(Order::is_strong);
            let is_scatter = sighting.habit == Habit::Overwrite && is_volatile;
            let by_luck = sighting.addresses.has(Taint::LOADED) && sample.memory != Memory::Large && !is_scatter;
            if by_luck || by_chance && !sighting.is_channel {
                continue;
            }
            if by_chance {
                sighting.doubt.get_or_insert(Doubt::Arguments);
            } else if sighting.addresses.has(Taint::ARGUMENTS) {
                let arguments = if sample.arguments == Arguments::Odd { Arguments::Round } else { Arguments::Odd };
                let twin =
                    twin.get_or_insert_with(|| self.study.probe_again(&Sample { arguments, ..sample.clone() }, warp));
                if !twin.sightings.iter().any(|other| (other.habit, other.at) == key) {
                    continue;
                }
            }
            self.keep(sighting);
        }
    }

    fn keep(&mut self, sighting: Sighting) {
        let known = self.sightings.entry((sighting.habit, sighting.at)).or_insert(sighting);
        if sighting.doubt < known.doubt {
            *known = sighting;
        }
    }
}
