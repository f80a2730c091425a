//! Races in which one side only reads. Compilers hoist loads out of their branches and widen them, and programs load
//! what they then drop, so such a race is a fault only if the value is used.
//!
//! That cannot be known when the race shows, which may be long after the read. So the race waits here, with each of
//! its reads, for a replay that follows their values as if they were undefined.

use ir::{Kernel, Op, Pc, Strength};
use machine::{Active, Mask, MemoryObject, Position};
use report::Severity;
use rustc_hash::FxHashMap;

use super::conflict::{Race, Side};
use super::footprint::AccessFlags;
use crate::context::LaunchContext;
use crate::findings::{Cause, Draft, Lead};

/// One run lists at most so many reads that are not known yet.
const MAX_READS: usize = 1 << 18;

/// What becomes of a value, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    Dropped,
    /// It only decides what is done next, where is read, or what an atomic is to test.
    Steers,
    Kept,
}

/// The instruction, block, warp, time and line of a read.
type ReadKey = (Position, u32, u32, u32, u64);

/// Reads that raced, each with its lanes and the bytes of its line.
#[derive(Clone, Default)]
pub struct RacyReads(FxHashMap<ReadKey, (Mask, u64)>);

/// The races of one run that wait for a replay.
#[derive(Default)]
pub struct Suspects {
    pub(crate) races: Vec<Suspect>,
    by_cause: FxHashMap<Cause, usize>,
    pub reads: RacyReads,
    /// The reads that an earlier run has listed.
    pub known: RacyReads,
}

/// One cause of such a race.
pub(crate) struct Suspect {
    pub cause: Cause,
    pub lead: Lead,
    pub draft: Draft,
    pub read: Position,
    /// The other side is an atomic that the reader may come to next.
    pub is_optimistic: bool,
}

impl RacyReads {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn extend(&mut self, other: &RacyReads) {
        self.0.extend(&other.0);
    }

    /// A bit for each of the `size` bytes that `lane` reads at `address`, if it raced.
    pub(crate) fn racy_bytes(&self, active: &Active, time: u32, lane: usize, address: u64, size: u32) -> u64 {
        let key = (active.position, active.warp.block.index, active.warp.index, time, address / 64);
        let bytes = self.0.get(&key).filter(|(lanes, _)| lanes >> lane & 1 != 0).map_or(0, |(_, bytes)| *bytes);
        bytes >> (address % 64) & u64::MAX >> (64 - size)
    }
}

/// Each lane of a guess has a time of its own, so a guess is known without it.
pub(crate) fn time_of_read(kernel: &Kernel, pc: Pc, time: u32) -> u32 {
    if kernel[pc].op.order().is_some_and(|order| order.may_be_guess) { 0 } else { time }
}

/// The side of a race that only loads into registers, if one does.
pub(super) fn reader(kernel: &Kernel, race: &Race) -> Option<(Side, Side)> {
    let [first, second] = race.sides;
    if race.object == MemoryObject::Local {
        return None;
    }
    let loads = |side: &Side| matches!(&kernel[side.position.pc].op, Op::Load(load) if !load.order.asynchronous && !load.order.on_mbarrier);
    [(first, second), (second, first)]
        .into_iter()
        .find(|(read, write)| loads(read) && write.flags.contains(AccessFlags::WRITES))
}

impl Suspects {
    pub fn is_empty(&self) -> bool {
        self.races.is_empty()
    }

    /// The instructions that read, each with the usage from which its race is an error.
    pub fn readers(&self) -> FxHashMap<Position, Usage> {
        let mut readers = FxHashMap::default();
        for race in &self.races {
            let least = if race.is_optimistic { Usage::Kept } else { Usage::Steers };
            readers.entry(race.read).and_modify(|known: &mut Usage| *known = least.min(*known)).or_insert(least);
        }
        readers
    }

    pub(super) fn add_read(&mut self, kernel: &Kernel, race: &Race, read: Side) {
        let key =
            (read.position, read.block, read.warp, time_of_read(kernel, read.position.pc, read.time), race.bytes.line);
        let is_known = self
            .known
            .0
            .get(&key)
            .is_some_and(|(lanes, bytes)| read.lanes & !lanes == 0 && race.bytes.bits & !bytes == 0);
        if !is_known && self.reads.0.len() < MAX_READS {
            let (lanes, bytes) =
                self.reads.0.entry(key).or_insert_with(|| self.known.0.get(&key).copied().unwrap_or_default());
            *lanes |= read.lanes;
            *bytes |= race.bytes.bits;
        }
    }

    /// Says whether the cause is new.
    pub(crate) fn count(&mut self, cause: Cause, make: impl FnOnce() -> Suspect) -> bool {
        let is_new = !self.by_cause.contains_key(&cause);
        match self.by_cause.get(&cause) {
            Some(index) => self.races[*index].draft.finding.count += 1,
            None => {
                self.by_cause.insert(cause, self.races.len());
                self.races.push(make());
            }
        }
        is_new
    }

    pub(crate) fn take_where(&mut self, mut is_wanted: impl FnMut(&Suspect) -> bool) -> Vec<Suspect> {
        let taken = self.races.extract_if(.., |race| is_wanted(race)).collect();
        self.by_cause = self.races.iter().enumerate().map(|(index, race)| (race.cause, index)).collect();
        taken
    }
}

impl Suspect {
    /// For a read that only steers an atomic.
    pub fn into_warning(mut self) -> (Cause, Draft) {
        self.draft.finding.severity = Severity::Warning;
        self.draft.finding.notes.truncate(1);
        let draft = self
            .draft
            .note("the read races only with atomics, and only steers a later one; that is safe if a stale value costs no more than a retry")
            .help("read with a relaxed atomic load, such as `cuda::atomic_ref<T>(x).load(cuda::memory_order_relaxed)`");
        (self.cause.with_severity(Severity::Warning), draft)
    }
}

/// Whether `write` is an atomic, and a thread can come to it or its like after `read`.
pub(super) fn is_optimistic(context: LaunchContext, read: Side, write: Side) -> bool {
    let order = context.kernel()[write.position.pc].op.order();
    let [from, to] = [read, write].map(|side| context.executable.call_chain(side.position));
    order.is_some_and(|order| matches!(order.strength, Strength::Atomic(_)))
        && from.iter().any(|from| to.iter().any(|to| context.kernel().leads_to_like(*from, *to)))
}
