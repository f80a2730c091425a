//! Programs repeat a launch to time it. One with the arguments and the memory of an earlier one is not run again:
//! memory is given what that one left.
//!
//! The first launch shows which allocations matter, and the second is remembered.

use checks::{GlobalTaint, Shadow};
use ir::Op;
use machine::{Allocation, AllocationId, KernelId, Launch, Memory, Outcome, View};
use report::Mode;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3;

use crate::accesses::Accessed;
use crate::run::Job;

/// Comparing memory is worth it only for a launch that runs an instruction for every so many bytes.
const BYTES_PER_STEP: u64 = 64;
/// After so many launches in a row on other memory, it is no longer compared.
const MAX_MISSES: u32 = 4;
const MAX_LAUNCHES: usize = 4096;
const MAX_BYTES: usize = 512 << 20;

/// The digest of each touched allocation, and which of its bytes are defined.
pub(crate) type State = Vec<(u128, Shadow)>;

/// The effects of launches that have come more than once.
#[derive(Default)]
pub(crate) struct LaunchMemo {
    launches: FxHashMap<Key, Known>,
    bytes: usize,
}

/// It has the mode, since an unchecked launch must never stand in for a checked one, and whether accesses are listed.
type Key = (KernelId, Launch, Mode, bool);

/// What the memo could do for a launch.
pub(crate) enum Lookup {
    /// Memory has been given its effect.
    Applied { output: Vec<u8>, accesses: Vec<Accessed>, touched: Vec<AllocationId> },
    /// With what [`LaunchMemo::remember`] needs, if the launch has been seen before.
    Missed { before: Option<State> },
}

#[derive(Default)]
struct Known {
    touched: Vec<Allocation>,
    misses: u32,
    effect: Option<Effect>,
}

struct Effect {
    before: State,
    changes: Vec<(Allocation, Vec<u8>, Shadow)>,
    output: Vec<u8>,
    accesses: Vec<Accessed>,
}

impl LaunchMemo {
    pub fn forget(&mut self, kernel: KernelId) {
        for (_, known) in self.launches.extract_if(|key, _| key.0 == kernel) {
            self.bytes -= known.effect.map_or(0, |effect| effect.bytes());
        }
    }

    pub fn look_up(&mut self, job: Job, memory: &Memory, taint: &mut GlobalTaint, may_skip: bool) -> Lookup {
        let known = self.launches.get_mut(&key(job)).filter(|known| known.misses < MAX_MISSES);
        let Some((now, known)) = known.and_then(|known| Some((state(&known.touched, memory, taint)?, known))) else {
            return Lookup::Missed { before: None };
        };
        let Some(effect) = known.effect.as_ref().filter(|effect| may_skip && effect.before == now) else {
            known.misses += u32::from(may_skip);
            return Lookup::Missed { before: Some(now) };
        };
        known.misses = 0;
        for (allocation, bytes, shadow) in &effect.changes {
            memory.view(allocation.id).write(0, bytes);
            taint.shadow_of(*allocation).clone_from(shadow);
        }
        let touched = known.touched.iter().map(|allocation| allocation.id).collect();
        Lookup::Applied { output: effect.output.clone(), accesses: effect.accesses.clone(), touched }
    }

    /// For a launch that ran to its end with no error.
    pub fn remember(
        &mut self,
        job: Job,
        before: Option<State>,
        (outcome, accesses): (&Outcome, &[Accessed]),
        memory: &Memory,
        taint: &mut GlobalTaint,
    ) {
        let touched: Vec<Allocation> = outcome.touched.iter().filter_map(|id| memory.get(*id)).collect();
        let bytes: u64 = touched.iter().map(|allocation| allocation.size).sum();
        if bytes / BYTES_PER_STEP > outcome.warp_instructions
            || bytes > MAX_BYTES as u64
            || job
                .context
                .kernel()
                .code
                .iter()
                .any(|it| matches!(it.op, Op::Malloc { .. } | Op::Free(_) | Op::Clock(_)))
        {
            return;
        }
        if self.launches.len() > MAX_LAUNCHES || self.bytes > MAX_BYTES {
            *self = LaunchMemo::default();
        }
        let known = self.launches.entry(key(job)).or_default();
        self.bytes -= known.effect.take().map_or(0, |effect| effect.bytes());
        let before = before.filter(|_| known.touched == touched);
        if let Some((after, before)) = before.and_then(|before| Some((state(&touched, memory, taint)?, before))) {
            let changed = touched.iter().zip(after).zip(&before).filter(|((_, after), before)| after != *before);
            let changes: Vec<_> =
                changed.map(|((it, (_, shadow)), _)| (*it, memory.view(it.id).to_vec(), shadow)).collect();
            // The host may write beside the launch, and what it wrote is no part of the effect.
            if changes.iter().any(|(allocation, ..)| allocation.host_visible) {
                return known.misses = MAX_MISSES;
            }
            self.bytes += known
                .effect
                .insert(Effect { before, changes, output: outcome.output.clone(), accesses: accesses.into() })
                .bytes();
        }
        known.touched = touched;
    }
}

impl Effect {
    fn bytes(&self) -> usize {
        let runs: usize = self.accesses.iter().map(|it| size_of_val(&it.bytes[..])).sum();
        runs + self.output.len() + self.changes.iter().map(|(_, bytes, _)| bytes.len()).sum::<usize>()
    }
}

fn key(job: Job) -> Key {
    (job.context.executable.id, job.context.launch.clone(), job.ticket.mode, job.ticket.records_accesses)
}

pub(crate) fn digest<'a>(views: impl IntoIterator<Item = View<'a>>) -> u128 {
    let mut hasher = Xxh3::new();
    for view in views {
        view.for_each_chunk(|bytes| hasher.update(bytes));
    }
    hasher.digest128()
}

/// `None` if one of them has been freed.
fn state(allocations: &[Allocation], memory: &Memory, taint: &mut GlobalTaint) -> Option<State> {
    let one = |allocation: &Allocation| {
        memory.get(allocation.id).filter(|live| live == allocation)?;
        Some((digest([memory.view(allocation.id)]), taint.shadow_of(*allocation).clone()))
    };
    allocations.iter().map(one).collect()
}
