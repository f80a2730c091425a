//! One warp's accesses since its lanes last all met, and the races among them.

use std::collections::VecDeque;

use machine::{Mask, lanes};

use super::candidate::{Candidate, Doubt, Position, Rule};
use super::provenance::Provenance;

/// How many accesses are remembered. Lanes that hand each other data do so within a few.
const MEMORY: usize = 192;

/// One load, store or atomic of a warp, in shared or global memory.
#[derive(Clone)]
pub struct Access {
    pub at: Position,
    pub lanes: Mask,
    pub addresses: [u64; 32],
    pub address_provenance: Provenance,
    pub bytes: u64,
    pub writes: bool,
    pub is_atomic: bool,
    pub is_channel: bool,
    /// A digest of what each lane stores, and what that came from.
    pub stored: Option<([u32; 32], Provenance)>,
    pub doubt: Option<Doubt>,
}

struct Entry {
    access: Access,
    first: u64,
    last: u64,
    /// A bit for each word that it touches, modulo 1024. Most pairs of accesses are told apart by this alone.
    words: [u64; 16],
    /// Each lane's bytes lie past the last one's.
    is_ascending: bool,
    /// For each lane, the lanes that are ordered after its access.
    seen_by: [Mask; 32],
}

impl Entry {
    fn new(access: Access) -> Entry {
        let mut first = u64::MAX;
        let mut last = 0;
        let mut words = [0; 16];
        let mut is_ascending = true;
        for at in lanes(access.lanes).map(|lane| access.addresses[lane]) {
            is_ascending &= first == u64::MAX || at >= u64::saturating_add(last, access.bytes);
            (first, last) = (first.min(at), last.max(at));
            for word in at / 4..at / 4 + access.bytes.div_ceil(4) {
                words[word as usize / 64 % 16] |= 1 << (word % 64);
            }
        }
        Entry { access, first, last, words, is_ascending, seen_by: std::array::from_fn(|lane| 1 << lane) }
    }

    fn may_race(&self, other: &Entry) -> bool {
        let one = &self.access;
        let two = &other.access;
        let is_each_lanes_own =
            || self.is_ascending && (one.lanes, one.bytes, &one.addresses) == (two.lanes, two.bytes, &two.addresses);
        (one.writes || two.writes)
            && !(one.is_atomic && two.is_atomic)
            && other.first < self.last.saturating_add(one.bytes)
            && self.first < other.last.saturating_add(two.bytes)
            && self.words.iter().zip(&other.words).any(|(ours, theirs)| ours & theirs != 0)
            && !is_each_lanes_own()
    }
}

/// A warp's latest accesses that nothing has ordered yet.
#[derive(Default)]
pub struct Accesses(VecDeque<Entry>);

impl Accesses {
    pub fn add(&mut self, access: Access, candidates: &mut Vec<Candidate>) {
        let new = Entry::new(access);
        candidates.extend(self.0.iter().filter(|old| old.may_race(&new)).filter_map(|old| race(old, &new, Rule::Race)));
        candidates.extend(new.may_race(&new).then(|| race(&new, &new, Rule::Overwrite)).flatten());
        if self.0.len() == MEMORY {
            self.0.pop_front();
        }
        self.0.push_back(new);
    }

    /// The lanes of `mask` have met, and it may name some that have exited.
    pub fn order(&mut self, mask: Mask) {
        if mask == Mask::MAX {
            return self.0.clear();
        }
        for seen_by in self.0.iter_mut().flat_map(|entry| &mut entry.seen_by).filter(|lanes| **lanes & mask != 0) {
            *seen_by |= mask;
        }
    }

    /// The lanes may have met.
    pub fn doubt(&mut self, doubt: Doubt) {
        for entry in &mut self.0 {
            entry.access.doubt.get_or_insert(doubt);
        }
    }
}

fn race(old: &Entry, new: &Entry, rule: Rule) -> Option<Candidate> {
    let first = &old.access;
    let second = &new.access;
    let stored = first.stored.as_ref().zip(second.stored.as_ref());
    let is_near = |lane: &usize| {
        let word = first.addresses[*lane] / 4;
        first.bytes > 4 || new.words[word as usize / 64 % 16] >> (word % 64) & 1 == 1
    };
    let (one, other) = lanes(first.lanes).filter(is_near).find_map(|one| {
        let start = first.addresses[one].wrapping_sub(second.bytes - 1);
        let overlaps = |other: usize| second.addresses[other].wrapping_sub(start) < first.bytes + second.bytes - 1;
        let touching = (0..32).fold(0, |mask, other| mask | Mask::from(overlaps(other)) << other);
        let is_harmless = |other: &usize| stored.is_some_and(|(a, b)| a.0[one] == b.0[*other]);
        lanes(touching & second.lanes & !old.seen_by[one]).find(|other| !is_harmless(other)).map(|other| (one, other))
    })?;

    // One store may well write equal values that only look unlike because they were invented.
    let values = stored.filter(|_| first.at == second.at).map_or(Provenance::NONE, |(a, b)| a.1 | b.1);
    let addresses = first.address_provenance | second.address_provenance;
    let is_uniform = old.first == old.last && new.first == new.last;
    let doubt = (is_uniform.then_some(Doubt::Uniform))
        .or(first.doubt)
        .or(second.doubt)
        .or((addresses | values).has(Provenance::LOADED).then_some(Doubt::Loaded));
    Some(Candidate {
        rule,
        at: [first.at, second.at],
        who: [one as u32, other as u32],
        value: first.addresses[one],
        doubt,
        addresses,
        is_channel: first.is_channel || second.is_channel,
    })
}
