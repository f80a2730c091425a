//! Chooses the samples on which a kernel is probed, and weighs what the probes saw.

use std::collections::{BTreeMap, VecDeque};

use ir::{Op, Order, Special};
use machine::Executable;
use report::RaceScope;
use rustc_hash::FxHashSet;

use super::candidate::{Candidate, Doubt, Key, Rule};
use super::probe::{Analysis, Comparison, Trace};
use super::provenance::Provenance;
use super::sample::{Arguments, Input, Memory, Sample};
use super::{barriers, intrinsics, shapes, turning, warps};

/// The search for arguments stops after this many samples, or once probes have taken this many steps.
const MAX_SAMPLES: usize = 96;
const MAX_STEPS: u64 = 30_000;
/// Every warp of a block is probed if each takes fewer steps than this; otherwise the first two and the last.
const SHORT_PROBE: u64 = 4_000;

/// How many samples that show a race within a warp are tried between warps too.
const MAX_WIDENED: usize = 3;

/// The samples tried on one kernel, those still to try, and the candidates that have held up.
pub struct Search<'a> {
    pub analysis: Analysis<'a>,
    pub candidates: BTreeMap<Key, Candidate>,
    /// The sample that showed each candidate.
    witnesses: BTreeMap<Key, Sample>,
    /// Samples to try, each with a warp, and the comparison that it is to turn.
    waiting: VecDeque<(Sample, u32, Comparison)>,
    tried: FxHashSet<Sample>,
}

pub fn explore(executable: &Executable) -> Search<'_> {
    let mut search = Search {
        analysis: Analysis::new(executable),
        candidates: BTreeMap::new(),
        witnesses: BTreeMap::new(),
        waiting: VecDeque::new(),
        tried: FxHashSet::default(),
    };
    let shape = shapes::likeliest(&mut search.analysis);
    search.vary(Sample::new(shape));

    // If another shape makes every mask right, the kernel may be meant for that, and what else was seen is void.
    let is_wrong_mask = |it: &&Candidate| it.rule.is_wrong_mask() && it.doubt.is_none();
    let wrong_masks = search.candidates.values().filter(is_wrong_mask).map(|it| (*it, &search.witnesses[&it.key()]));
    let wrong_masks = Vec::from_iter(wrong_masks);
    if let Some(shape) = shapes::that_suits(&mut search.analysis, &wrong_masks) {
        let doubted = wrong_masks.iter().map(|(it, _)| (it.key(), Candidate { doubt: Some(Doubt::Shape), ..*it }));
        search.candidates = doubted.collect();
        search.waiting.clear();
        search.tried.clear();
        search.vary(Sample::new(shape));
    }
    intrinsics::candidates(&executable.kernel).into_iter().for_each(|candidate| _ = search.keep(candidate));
    search
}

impl Search<'_> {
    fn vary(&mut self, base: Sample) {
        self.analysis.forget_comparisons();
        let last = base.warps() - 1;
        let is_short = self.analysis.steps < SHORT_PROBE;
        let warps = Vec::from_iter((0..=last).filter(|&warp| is_short || warp < 2 || warp == last));
        let traces = self.try_sample(&base, &warps, None);
        self.try_sample(&Sample { arguments: Arguments::Odd, memory: Memory::Small, ..base.clone() }, &[0, last], None);
        self.try_sample(&Sample { arguments: Arguments::Small, memory: Memory::Zero, ..base.clone() }, &[0], None);
        let takes_any_row = self.analysis.reads(Special::BlockSize(0)) && !base.has_rows();
        if takes_any_row {
            self.try_sample(&Sample { shape: [32, 1, 1], ..base.clone() }, &[0], Some(Doubt::Shape));
        }

        let kernel = self.analysis.kernel;
        let has_barriers = kernel.code.iter().any(|instruction| matches!(instruction.op, Op::Barrier(_)));
        let has_more = has_barriers || self.analysis.reached.contains(&false);
        if base.shape == shapes::USUAL && kernel.max_threads.is_none() && has_more {
            self.try_larger_block(&base);
        }
        if takes_any_row && base.threads() > 64 {
            self.excuse_strided_loops(&base);
        }

        let max_steps = self.analysis.steps + MAX_STEPS;
        while let Some((sample, warp, comparison)) = self.waiting.pop_front() {
            if self.tried.len() >= MAX_SAMPLES || self.analysis.steps > max_steps {
                break;
            }
            if !self.analysis.is_settled(&comparison) {
                let other = (has_barriers && last > 0).then_some(if warp == last { 0 } else { last });
                self.try_sample(&sample, &Vec::from_iter([warp].into_iter().chain(other)), None);
            }
        }

        let mut samples = vec![base.clone()];
        for (key, sample) in self.witnesses.iter().filter(|(key, sample)| key.0.is_race() && sample.shape == base.shape)
        {
            if self.candidates.contains_key(key) && samples.len() <= MAX_WIDENED && !samples.contains(sample) {
                samples.push(sample.clone());
            }
        }
        let mut traces = Some(traces);
        samples.iter().for_each(|sample| self.widen(sample, &warps, traces.take()));
    }

    /// Looks for races between warps, unless the kernel may well be a right one for a single warp. One that is in any
    /// doubt, or between blocks, counts only where lanes race too.
    fn widen(&mut self, sample: &Sample, warps: &[u32], traces: Option<Vec<Trace>>) {
        let racing = self.candidates.values().filter(|it| it.rule.is_race() && it.scope == RaceScope::Warp);
        let racing: FxHashSet<_> = racing.flat_map(|candidate| candidate.at).collect();
        let has_blocks = !racing.is_empty() && self.analysis.reads(Special::BlockIndex(0));
        let special = sample.special_arguments(self.analysis.kernel);
        let traces = traces.unwrap_or_else(|| self.probe_warps(sample, warps));
        if racing.is_empty() && !warps::are_expected(self.analysis.kernel) && !warps::have_own_shared_memory(&traces) {
            return;
        }
        let counts = |it: &Candidate| {
            let is_sure = it.scope == RaceScope::Block && it.doubt.is_none_or(|doubt| doubt == Doubt::Uniform);
            let by_luck = it.addresses.has(Provenance::LOADED) && sample.memory != Memory::Large;
            (is_sure || it.at.iter().any(|at| racing.contains(at))) && !by_luck && !it.addresses.has(special)
        };
        let mut found = self.races_between(sample, &traces, has_blocks);
        found.retain(counts);
        if found.iter().any(|candidate| candidate.addresses.has(Provenance::ARGUMENTS)) {
            let traces = self.probe_warps(&sample.twin(), warps);
            let twins = self.races_between(&sample.twin(), &traces, has_blocks);
            found.retain(|it| {
                !it.addresses.has(Provenance::ARGUMENTS) || twins.iter().any(|twin| twin.key() == it.key())
            });
        }
        found.into_iter().for_each(|candidate| _ = self.keep(Candidate { doubt: Some(Doubt::Launch), ..candidate }));
    }

    fn probe_warps(&mut self, sample: &Sample, warps: &[u32]) -> Vec<Trace> {
        warps.iter().map(|&warp| self.analysis.probe_again(sample, warp)).collect()
    }

    fn races_between(&mut self, sample: &Sample, traces: &[Trace], has_blocks: bool) -> Vec<Candidate> {
        let mut found = warps::within_block(traces);
        if let Some(last) = traces.last().filter(|_| has_blocks) {
            let mut next = sample.clone();
            next.chosen.push((Input::Block(0), sample.value(self.analysis.kernel, Input::Block(0)).wrapping_add(1)));
            found.extend(warps::between_blocks(last, &self.analysis.probe_again(&next, 0)));
        }
        found
    }

    /// Some code is only for blocks of more than 256 threads.
    fn try_larger_block(&mut self, base: &Sample) {
        let mut larger = [1024, 512].into_iter().map(|threads| Sample { shape: [threads, 1, 1], ..base.clone() });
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
                [0, 1].map(|warp| self.analysis.probe_again(&Sample { shape: [64, 1, 1], ..base.clone() }, warp));
            let parts = |trace: &Trace| trace.candidates.iter().any(|candidate| candidate.rule == Rule::Barrier);
            if !parts(&one) && !parts(&other) && barriers::compare(&one.stops, &other.stops).is_none() {
                suspects.into_iter().for_each(|candidate| candidate.doubt = Some(Doubt::Shape));
            }
        }
    }

    fn try_sample(&mut self, sample: &Sample, warps: &[u32], doubt: Option<Doubt>) -> Vec<Trace> {
        let mut traces: Vec<Trace> = Vec::new();
        if !self.tried.insert(sample.clone()) {
            return traces;
        }
        for &warp in warps {
            let trace = self.analysis.probe(sample, warp);
            let divergence = traces.first().and_then(|first| barriers::compare(&first.stops, &trace.stops));
            let seen = trace.candidates.iter().copied().chain(divergence);
            self.weigh(sample, warp, seen.map(|candidate| Candidate { doubt: candidate.doubt.or(doubt), ..candidate }));
            for comparison in trace.comparisons.iter().filter(|_| doubt.is_none()) {
                let others = turning::samples(self.analysis.kernel, sample, comparison);
                self.waiting.extend(others.into_iter().map(|sample| (sample, warp, *comparison)));
            }
            traces.push(trace);
        }
        traces
    }

    /// Two addresses that agree for one choice of arguments may do so by chance, so a race needs a second witness.
    fn weigh(&mut self, sample: &Sample, warp: u32, candidates: impl Iterator<Item = Candidate>) {
        let special = sample.special_arguments(self.analysis.kernel);
        let mut twin: Option<Trace> = None;
        for mut candidate in candidates {
            let key = candidate.key();
            // A pipeline may be meant for enough turns to fill it.
            if candidate.rule == Rule::CopyInFlight && special != Provenance::NONE {
                candidate.doubt.get_or_insert(Doubt::Arguments);
            }
            if self.candidates.get(&key).is_some_and(|known| known.doubt <= candidate.doubt) {
                continue;
            }
            let by_chance = candidate.addresses.has(special);
            // Indices from memory collide at will among small values, which only a volatile store or a tally is likely to expect.
            let is_volatile = self.analysis.kernel[candidate.at[0].pc].op.order().is_some_and(Order::is_strong);
            let is_scatter = candidate.rule == Rule::Overwrite && is_volatile
                || candidate.rule == Rule::LostUpdate && candidate.is_channel;
            let by_luck = candidate.addresses.has(Provenance::LOADED) && sample.memory != Memory::Large && !is_scatter;
            if by_luck || by_chance && !candidate.is_channel {
                continue;
            }
            if by_chance {
                candidate.doubt.get_or_insert(Doubt::Arguments);
            } else if candidate.addresses.has(Provenance::ARGUMENTS) {
                let twin = twin.get_or_insert_with(|| self.analysis.probe_again(&sample.twin(), warp));
                if !twin.candidates.iter().any(|other| other.key() == key) {
                    continue;
                }
            }
            if self.keep(candidate) {
                self.witnesses.insert(key, sample.clone());
            }
        }
    }

    /// Returns whether it is new, or surer than before.
    fn keep(&mut self, candidate: Candidate) -> bool {
        let is_news = self.candidates.get(&candidate.key()).is_none_or(|known| candidate.doubt < known.doubt);
        if is_news {
            self.candidates.insert(candidate.key(), candidate);
        }
        is_news
    }
}
