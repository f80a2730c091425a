//! Programs repeat a launch to time it. One with the arguments and the memory of an earlier one is not run again:
//! memory is given what that one left.
//!
//! The first launch shows which allocations matter, and the second is remembered.

use std::sync::Arc;

use machine::{Allocation, Executable, Launch, Memory, Outcome};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_128;

use crate::taint::{GlobalTaint, Shadow};

/// Comparing memory is worth it only for a launch that runs an instruction for every so many bytes.
const BYTES_PER_STEP: u64 = 64;
/// After so many launches in a row on other memory, it is no longer compared.
const MOST_MISSES: u32 = 4;
const MOST_LAUNCHES: usize = 4096;
const MOST_BYTES: usize = 512 << 20;

/// The digest of each touched allocation, and which of its bytes are defined.
pub(crate) type State = Vec<(u128, Shadow)>;

#[derive(Default)]
pub(crate) struct Repeats {
    /// By the address of the executable, and the launch.
    launches: FxHashMap<(usize, Launch), Known>,
    bytes: usize,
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
}

impl Repeats {
    /// Gives memory the launch's effect, and returns what it prints. Or else returns what [`Repeats::remember`] needs.
    pub fn skip(
        &mut self,
        executable: &Arc<Executable>,
        launch: &Launch,
        memory: &mut Memory,
        taint: &mut GlobalTaint,
        may_skip: bool,
    ) -> Result<Vec<u8>, Option<State>> {
        let known =
            self.launches.get_mut(&key(executable, launch)).filter(|known| known.misses < MOST_MISSES).ok_or(None)?;
        let now = state(&known.touched, memory, taint).ok_or(None)?;
        let Some(effect) = known.effect.as_ref().filter(|effect| may_skip && effect.before == now) else {
            known.misses += u32::from(may_skip);
            return Err(Some(now));
        };
        known.misses = 0;
        for (allocation, bytes, shadow) in &effect.changes {
            memory.bytes(allocation.id).copy_from_slice(bytes);
            taint.shadow_of(*allocation).clone_from(shadow);
        }
        Ok(effect.output.clone())
    }

    /// For a launch that ran to its end with no error.
    pub fn remember(
        &mut self,
        executable: &Arc<Executable>,
        launch: &Launch,
        before: Option<State>,
        outcome: &Outcome,
        memory: &mut Memory,
        taint: &mut GlobalTaint,
    ) {
        let touched: Vec<Allocation> = outcome.touched.iter().filter_map(|id| memory.get(*id)).collect();
        let bytes: u64 = touched.iter().map(|allocation| allocation.size).sum();
        if bytes / BYTES_PER_STEP > outcome.warp_instructions
            || bytes > MOST_BYTES as u64
            || executable.kernel.uses_heap()
        {
            return;
        }
        if self.launches.len() > MOST_LAUNCHES || self.bytes > MOST_BYTES {
            *self = Repeats::default();
        }
        let known = self.launches.entry(key(executable, launch)).or_default();
        self.bytes -= known.effect.take().map_or(0, |effect| effect.bytes());
        let before = before.filter(|_| known.touched == touched);
        if let Some((after, before)) = before.and_then(|before| Some((state(&touched, memory, taint)?, before))) {
            let changed = touched.iter().zip(after).zip(&before).filter(|((_, after), before)| after != *before);
            let changes = changed.map(|((it, (_, shadow)), _)| (*it, memory.bytes(it.id).to_vec(), shadow)).collect();
            self.bytes += known.effect.insert(Effect { before, changes, output: outcome.output.clone() }).bytes();
        }
        known.touched = touched;
    }
}

impl Effect {
    fn bytes(&self) -> usize {
        self.output.len() + self.changes.iter().map(|(_, bytes, _)| bytes.len()).sum::<usize>()
    }
}

fn key(executable: &Arc<Executable>, launch: &Launch) -> (usize, Launch) {
    (Arc::as_ptr(executable) as usize, launch.clone())
}

/// `None` if one of them has been freed.
fn state(allocations: &[Allocation], memory: &mut Memory, taint: &mut GlobalTaint) -> Option<State> {
    let one = |allocation: &Allocation| {
        memory.get(allocation.id).filter(|live| live == allocation)?;
        Some((xxh3_128(memory.bytes(allocation.id)), taint.shadow_of(*allocation).clone()))
    };
    allocations.iter().map(one).collect()
}
