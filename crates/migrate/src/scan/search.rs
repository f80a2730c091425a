//! Chooses the samples on which a kernel is probed, and weighs what the probes saw.

use std::collections::{BTreeMap, VecDeque};

use ir::{InitialValue, Op, Order, Special};
use machine::Executable;
use rustc_hash::FxHashSet;

use super::candidate::{Candidate, Doubt, Position, Rule};
use super::probe::{Analysis, Comparison, Trace};
use super::provenance::Provenance;
use super::sample::{Arguments, Memory, Sample};
use super::{barriers, intrinsics, turning};

/// The search for arguments stops after this many samples, or once probes have taken this many steps.
const MAX_SAMPLES: usize = 96;
const MAX_STEPS: u64 = 30_000;
/// Every warp of a block is probed if each takes fewer steps than this; otherwise the first two and the last.
const SHORT_PROBE: u64 = 4_000;

const ROWS: [[u32; 2]; 7] = [[256, 1], [128, 1], [64, 1], [32, 1], [16, 1], [8, 1], [4, 1]];
const TILES: [[u32; 2]; 8] = [[32, 8], [32, 4], [32, 2], [16, 16], [16, 8], [16, 4], [8, 8], [8, 4]];

/// The samples tried on one kernel, those still to try, and the candidates that have held up.
pub struct Search<'a> {
    pub analysis: Analysis<'a>,
    pub candidates: BTreeMap<(Rule, [Position; 2]), Candidate>,
    /// Samples to try, each with a warp, and the comparison that it is to turn.
    waiting: VecDeque<(Sample, u32, Comparison)>,
    tried: FxHashSet<Sample>,
}

pub fn explore(executable: &Executable) -> Search<'_> {
    let kernel = &executable.kernel;
    let mut search = Search {
        analysis: Analysis::new(executable),
        candidates: BTreeMap::new(),
        waiting: VecDeque::new(),
        tried: FxHashSet::default(),
    };
    intrinsics::candidates(kernel).into_iter().for_each(|candidate| search.keep(candidate));

    let base = search.fitting_sample();
    let last = base.warps() - 1;
    let is_short = search.analysis.steps < SHORT_PROBE;
    search.try_sample(&base, &Vec::from_iter((0..=last).filter(|&warp| is_short || warp < 2 || warp == last)), None);
    search.try_sample(&Sample { arguments: Arguments::Odd, memory: Memory::Small, ..base.clone() }, &[0, last], None);
    search.try_sample(&Sample { arguments: Arguments::Small, memory: Memory::Zero, ..base.clone() }, &[0], None);
    if search.reads(Special::BlockSize(0)) && base.shape[1] == 1 {
        search.try_sample(&Sample { shape: [32, 1], ..base.clone() }, &[0], Some(Doubt::Shape));
    }

    let has_barriers = kernel.code.iter().any(|instruction| matches!(instruction.op, Op::Barrier(_)));
    if base.shape == ROWS[0]
        && kernel.max_threads.is_none()
        && (has_barriers || search.analysis.reached.contains(&false))
    {
        search.try_larger_block(&base);
    }
    if base.shape[1] == 1 && base.threads() > 64 && search.reads(Special::BlockSize(0)) {
        search.excuse_strided_loops(&base);
    }

    let most_steps = search.analysis.steps + MAX_STEPS;
    while let Some((sample, warp, comparison)) = search.waiting.pop_front() {
        if search.tried.len() >= MAX_SAMPLES || search.analysis.steps > most_steps {
            break;
        }
        if !search.analysis.is_settled(&comparison) {
            let other = (has_barriers && last > 0).then_some(if warp == last { 0 } else { last });
            search.try_sample(&sample, &Vec::from_iter([warp].into_iter().chain(other)), None);
        }
    }
    search
}

impl Search<'_> {
    fn reads(&self, special: Special) -> bool {
        self.analysis
            .kernel
            .initial_values
            .iter()
            .any(|(_, initial_value)| *initial_value == InitialValue::Special(special))
    }

    /// Takes the first shape that the code does not contradict: by a store past a shared array, or by two rows of
    /// threads that store to one address. That leaves several full warps unless the kernel cannot be meant for them.
    fn fitting_sample(&mut self) -> Sample {
        let limit = self.analysis.kernel.max_threads;
        let shapes = match limit {
            _ if self.reads(Special::ThreadIndex(1)) => TILES.to_vec(),
            Some(threads @ 1..=1024) => [[threads, 1]].into_iter().chain(ROWS).collect(),
            _ => ROWS.to_vec(),
        };
        let sample = |shape| Sample { shape, arguments: Arguments::Round, memory: Memory::Large, chosen: Vec::new() };
        let samples: Vec<Sample> = shapes.into_iter().map(sample).collect();
        let fitting =
            samples.iter().filter(|sample| limit.is_none_or(|limit| sample.threads() <= limit)).find(|sample| {
                let mut probe = |warp| self.analysis.probe(sample, warp);
                let rows_collide = sample.shape[1] > 1 && sample.warps() > 1 && probe(0).shares_a_store_with(&probe(1));
                !rows_collide && !probe(sample.warps() - 1).overflows
            });
        let fitting = fitting.unwrap_or(&samples[0]).clone();
        self.analysis.forget_comparisons();
        fitting
    }

    /// Some code is only for blocks of more than 256 threads.
    fn try_larger_block(&mut self, base: &Sample) {
        let mut larger = [1024, 512].into_iter().map(|threads| Sample { shape: [threads, 1], ..base.clone() });
        let Some(sample) = larger.find(|it| !self.analysis.probe_again(it, it.warps() - 1).overflows) else { return };
        let known: Vec<_> = self.candidates.keys().copied().collect();
        self.try_sample(&sample, &[0, sample.warps() - 1], None);
        // A loop that steps through an array by the size of the block is simply not meant for this one.
        for (key, candidate) in &mut self.candidates {
            let is_branch = candidate.rule == Rule::Barrier && !self.analysis.is_in_loop(candidate.at);
            if !known.contains(key) && !is_branch {
                candidate.doubt.get_or_insert(Doubt::Shape);
            }
        }
    }

    /// A loop over 192 elements parts a block of 256 threads, and not one of 64.
    fn excuse_strided_loops(&mut self, base: &Sample) {
        let is_suspect =
            |it: &&mut Candidate| it.rule == Rule::Barrier && it.doubt.is_none() && self.analysis.is_in_loop(it.at);
        let suspects: Vec<&mut Candidate> = self.candidates.values_mut().filter(is_suspect).collect();
        if !suspects.is_empty() {
            let [one, other] =
                [0, 1].map(|warp| self.analysis.probe_again(&Sample { shape: [64, 1], ..base.clone() }, warp));
            let parts = |trace: &Trace| trace.candidates.iter().any(|candidate| candidate.rule == Rule::Barrier);
            if !parts(&one) && !parts(&other) && barriers::compare(&one.stops, &other.stops).is_none() {
                suspects.into_iter().for_each(|candidate| candidate.doubt = Some(Doubt::Shape));
            }
        }
    }

    fn try_sample(&mut self, sample: &Sample, warps: &[u32], doubt: Option<Doubt>) {
        if !self.tried.insert(sample.clone()) {
            return;
        }
        let mut first: Option<Trace> = None;
        for &warp in warps {
            let trace = self.analysis.probe(sample, warp);
            let divergence = first.as_ref().and_then(|first| barriers::compare(&first.stops, &trace.stops));
            let seen = trace.candidates.iter().copied().chain(divergence);
            self.weigh(sample, warp, seen.map(|candidate| Candidate { doubt: candidate.doubt.or(doubt), ..candidate }));
            for comparison in trace.comparisons.iter().filter(|_| doubt.is_none()) {
                let others = turning::samples(self.analysis.kernel, sample, comparison);
                self.waiting.extend(others.into_iter().map(|sample| (sample, warp, *comparison)));
            }
            first.get_or_insert(trace);
        }
    }

    /// Two addresses that agree for one choice of arguments may do so by chance, so a race needs a second witness.
    fn weigh(&mut self, sample: &Sample, warp: u32, candidates: impl Iterator<Item = Candidate>) {
        let special = sample.special_arguments(self.analysis.kernel);
        let mut twin: Option<Trace> = None;
        for mut candidate in candidates {
            let key = (candidate.rule, candidate.at);
            if self.candidates.get(&key).is_some_and(|known| known.doubt <= candidate.doubt) {
                continue;
            }
            let by_chance = candidate.addresses.has(special);
            // Indices from memory collide at will among small values, which only a volatile store is likely to expect.
            let is_volatile = self.analysis.kernel[candidate.at[0].pc].op.order().is_some_and(Order::is_strong);
            let is_scatter = candidate.rule == Rule::Overwrite && is_volatile;
            let by_luck = candidate.addresses.has(Provenance::LOADED) && sample.memory != Memory::Large && !is_scatter;
            if by_luck || by_chance && !candidate.is_channel {
                continue;
            }
            if by_chance {
                candidate.doubt.get_or_insert(Doubt::Arguments);
            } else if candidate.addresses.has(Provenance::ARGUMENTS) {
                let arguments = if sample.arguments == Arguments::Odd { Arguments::Round } else { Arguments::Odd };
                let twin = twin
                    .get_or_insert_with(|| self.analysis.probe_again(&Sample { arguments, ..sample.clone() }, warp));
                if !twin.candidates.iter().any(|other| (other.rule, other.at) == key) {
                    continue;
                }
            }
            self.keep(candidate);
        }
    }

    fn keep(&mut self, candidate: Candidate) {
        let known = self.candidates.entry((candidate.rule, candidate.at)).or_insert(candidate);
        if candidate.doubt < known.doubt {
            *known = candidate;
        }
    }
}
