//! Accesses, and whether two of them that nothing orders are a fault.

use machine::{Mask, lanes};
use report::{AccessKind, RaceScope};

use super::candidate::{Candidate, Doubt, Position, Rule};
use super::provenance::Provenance;
use super::slice::{Node, Slice, Use};

/// One load, store or atomic of a warp, in shared or global memory.
pub struct Access {
    pub at: Position,
    pub warp: u32,
    pub kind: AccessKind,
    pub footprint: Footprint,
    pub address_provenance: Provenance,
    pub is_atomic: bool,
    pub is_shared: bool,
    /// It is in shared or volatile memory, where lanes are likely to talk.
    pub is_channel: bool,
    /// The same place in the source has run before, as in a later turn of a loop.
    pub is_repeat: bool,
    /// A load's results, in the order of their addresses.
    pub loaded: Vec<Node>,
    pub stored: Option<Stored>,
    pub doubt: Option<Doubt>,
}

/// What a store puts into memory.
pub struct Stored {
    /// Equal for lanes that store equal values.
    pub digests: [u32; 32],
    pub provenance: Provenance,
    pub update: Option<Update>,
}

/// How a stored value follows from the one that the thread loaded from the same address.
#[derive(Clone, Copy, PartialEq)]
pub enum Update {
    /// From that alone, as in `n++`: two threads that store the same still lose one update.
    Count,
    /// From other data too. Threads that store the same may just repeat one another's work.
    Combine,
}

/// The bytes that the lanes of one access touch.
pub struct Footprint {
    pub lanes: Mask,
    pub addresses: [u64; 32],
    bytes: u64,
    first: u64,
    last: u64,
    /// A bit for each word that it touches, modulo 1024. Most pairs of accesses are told apart by this alone.
    words: [u64; 16],
    /// Each lane's bytes lie past the last one's.
    is_ascending: bool,
}

impl Footprint {
    pub fn new(active: Mask, addresses: [u64; 32], bytes: u64) -> Footprint {
        let mut first = u64::MAX;
        let mut last = 0;
        let mut words = [0; 16];
        let mut is_ascending = true;
        for at in lanes(active).map(|lane| addresses[lane]) {
            is_ascending &= first == u64::MAX || at >= u64::saturating_add(last, bytes);
            first = first.min(at);
            last = last.max(at);
            for word in at / 4..at / 4 + bytes.div_ceil(4) {
                words[word as usize / 64 % 16] |= 1 << (word % 64);
            }
        }
        Footprint { lanes: active, addresses, bytes, first, last, words, is_ascending }
    }

    fn may_overlap(&self, other: &Footprint) -> bool {
        other.first < self.last.saturating_add(self.bytes)
            && self.first < other.last.saturating_add(other.bytes)
            && self.words.iter().zip(&other.words).any(|(ours, theirs)| ours & theirs != 0)
    }

    /// Whether each lane touches only what it touches in `other`, and no other lane does.
    pub fn is_private_with(&self, other: &Footprint) -> bool {
        self.is_ascending && (self.lanes, self.bytes, &self.addresses) == (other.lanes, other.bytes, &other.addresses)
    }

    fn lanes_touching(&self, address: u64, bytes: u64) -> Mask {
        let word = address / 4;
        if bytes <= 4 && self.words[word as usize / 64 % 16] >> (word % 64) & 1 == 0 {
            return 0;
        }
        let start = address.wrapping_sub(self.bytes - 1);
        let overlaps = |lane: &usize| self.addresses[*lane].wrapping_sub(start) < bytes + self.bytes - 1;
        lanes(self.lanes).filter(overlaps).fold(0, |mask, lane| mask | 1 << lane)
    }
}

/// A race that may yet prove harmless, if nothing uses what its read gives.
pub struct Conflict {
    candidate: Candidate,
    /// Empty if both sides write.
    reads: Vec<RacingRead>,
}

struct RacingRead {
    value: Node,
    lane: usize,
    /// The thread on each side, and where they meet.
    who: [u32; 2],
    address: u64,
}

impl Conflict {
    /// `are_unordered` is asked about a lane of `first` and a lane of `second`.
    pub fn between(first: &Access, second: &Access, are_unordered: impl Fn(usize, usize) -> bool) -> Option<Conflict> {
        if !(first.kind.writes() || second.kind.writes())
            || first.is_atomic && second.is_atomic
            || !first.footprint.may_overlap(&second.footprint)
        {
            return None;
        }
        if first.kind.writes() && second.kind.writes() {
            return Conflict::of_writes(first, second, are_unordered);
        }

        let reads_first = !first.kind.writes();
        let [read, write] = if reads_first { [first, second] } else { [second, first] };
        let part_bytes = read.footprint.bytes / read.loaded.len() as u64;
        let mut reads = Vec::new();
        for lane in lanes(read.footprint.lanes) {
            for (part, &value) in (0..).zip(&read.loaded) {
                let address = read.footprint.addresses[lane].wrapping_add(part * part_bytes);
                let writers = lanes(write.footprint.lanes_touching(address, part_bytes));
                let mut pairs = writers.map(|writer| if reads_first { [lane, writer] } else { [writer, lane] });
                let who =
                    pairs.find(|&[one, other]| are_unordered(one, other)).map(|pair| threads(first, second, pair));
                reads.extend(who.map(|who| RacingRead { value, lane, who, address }));
            }
        }
        (!reads.is_empty()).then(|| Conflict { candidate: candidate(first, second, Provenance::NONE), reads })
    }

    fn of_writes(first: &Access, second: &Access, are_unordered: impl Fn(usize, usize) -> bool) -> Option<Conflict> {
        let stored = first.stored.as_ref().zip(second.stored.as_ref());
        let updates = stored.and_then(|(one, other)| one.update.zip(other.update));
        let pairs = || {
            let partners = |one: usize| {
                let touching = second.footprint.lanes_touching(first.footprint.addresses[one], first.footprint.bytes);
                lanes(touching).map(move |other| [one, other])
            };
            lanes(first.footprint.lanes).flat_map(partners).filter(|&[one, other]| are_unordered(one, other))
        };
        let differ = |&[one, other]: &[usize; 2]| stored.is_none_or(|(a, b)| a.digests[one] != b.digests[other]);
        // Lanes that update one address in different instructions may be taking turns, and only lack an order.
        let is_one_store = first.at == second.at && (std::ptr::eq(first, second) || first.warp != second.warp);
        let both_count = is_one_store && updates == Some((Update::Count, Update::Count));
        let pair = pairs().find(differ).or_else(|| pairs().next().filter(|_| both_count))?;

        // One store may well write equal values that only look unlike because they were invented.
        let values =
            stored.filter(|_| first.at == second.at).map_or(Provenance::NONE, |(a, b)| a.provenance | b.provenance);
        let mut candidate = candidate(first, second, values);
        candidate.rule = match (is_one_store, updates) {
            (true, Some(_)) => Rule::LostUpdate,
            (true, None) => Rule::Overwrite,
            (false, _) => Rule::Race,
        };
        candidate.who = threads(first, second, pair);
        candidate.value = first.footprint.addresses[pair[0]];
        Some(Conflict { candidate, reads: Vec::new() })
    }

    pub fn map(self, change: impl FnOnce(Candidate) -> Candidate) -> Conflict {
        Conflict { candidate: change(self.candidate), ..self }
    }

    /// `slice` is that of the probe that made the read, once it has ended.
    pub fn resolve(self, slice: &Slice) -> Option<Candidate> {
        let use_of = |read: &&RacingRead| slice.use_of(read.value, read.lane);
        let Some(read) = self.reads.iter().rev().max_by_key(use_of) else { return Some(self.candidate) };
        let doubt = match use_of(&read) {
            Use::Never => return None,
            Use::Perhaps => self.candidate.doubt.or(Some(Doubt::Loaded)),
            Use::Surely => self.candidate.doubt,
        };
        Some(Candidate { who: read.who, value: read.address, doubt, ..self.candidate })
    }
}

/// Lanes go by their own numbers within a warp, and by those of their threads between warps.
fn threads(first: &Access, second: &Access, [one, other]: [usize; 2]) -> [u32; 2] {
    let width = if first.warp == second.warp { 0 } else { 32 };
    [width * first.warp + one as u32, width * second.warp + other as u32]
}

fn candidate(first: &Access, second: &Access, values: Provenance) -> Candidate {
    let addresses = first.address_provenance | second.address_provenance;
    let is_by_luck = addresses.has(Provenance::LOADED) && addresses.has(Provenance::THREAD);
    let is_uniform =
        !is_by_luck && [first, second].iter().all(|access| access.footprint.first == access.footprint.last);
    let doubt = (is_uniform.then_some(Doubt::Uniform))
        .or(first.doubt)
        .or(second.doubt)
        .or((addresses | values).has(Provenance::LOADED).then_some(Doubt::Loaded));
    Candidate {
        scope: if first.warp == second.warp { RaceScope::Warp } else { RaceScope::Block },
        addresses,
        is_channel: first.is_channel || second.is_channel,
        takes_turns: first.is_repeat || second.is_repeat,
        ..Candidate::new(Rule::Race, [first.at, second.at], doubt)
    }
}
