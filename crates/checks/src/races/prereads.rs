//! Reads that only guess a value for a compare-and-swap. A stale guess makes the swap fail, and harms nothing.
//!
//! Whether a read was a guess shows at its thread's next access to that address, so its races are held until then.

use ir::Value;
use machine::{Access, Active, BlockId, MemoryObject, WarpId, lanes};
use rustc_hash::FxHashMap;

use super::conflict::{Race, Side};
use super::footprint::{AccessFlags, LINE_BYTES};
use super::histories::aligned_offset;

/// A read whose fate is known.
pub(super) struct Closed {
    /// The block whose memory it is in, if that is shared.
    pub owner: BlockId,
    pub object: MemoryObject,
    pub line: u64,
    /// Its own: no other read has it.
    pub time: u32,
    pub confirmed: bool,
    pub race: Option<Race>,
}

/// The reads that a compare-and-swap may yet check.
#[derive(Default)]
pub(super) struct CasPrereads {
    /// By time: the value that was read, its size, and the read as it will close unless it is confirmed.
    open: FxHashMap<u32, (u64, u32, Closed)>,
    /// By block, then by warp, lane and address: the time of the open read.
    by_thread: FxHashMap<u32, FxHashMap<(u32, usize, u64), u32>>,
}

impl CasPrereads {
    #[inline(always)]
    pub fn any_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn open(&mut self, warp: WarpId, lane: usize, access: &Access, value: u64, time: u32) {
        let line = aligned_offset(access, lane) / LINE_BYTES;
        self.open.insert(
            time,
            (
                value,
                access.size,
                Closed { owner: access.owner(warp), object: access.object, line, time, confirmed: false, race: None },
            ),
        );
        self.by_thread.entry(warp.block.index).or_default().insert((warp.index, lane, access.address(lane)), time);
    }

    /// Closes the reads to which `access` is the next. It is a compare-and-swap if it has an `expected` value.
    pub fn close(&mut self, active: &Active, access: &Access, expected: Option<Value>) -> Vec<Closed> {
        let Some(times) = self.by_thread.get_mut(&active.warp.block.index) else { return Vec::new() };
        let close = |lane| {
            let (value, size, read) =
                self.open.remove(&times.remove(&(active.warp.index, lane, access.address(lane)))?)?;
            let expects = |expected| {
                active.registers.get(expected, lane) << (64 - 8 * size.min(8)) == value << (64 - 8 * size.min(8))
            };
            Some(Closed { confirmed: size == access.size && expected.is_some_and(expects), ..read })
        };
        lanes(access.lanes).filter_map(close).collect()
    }

    pub fn close_all(&mut self, block: BlockId) -> Vec<Closed> {
        let mut times: Vec<u32> =
            self.by_thread.remove(&block.index).into_iter().flat_map(|times| times.into_values()).collect();
        times.sort();
        times.iter().filter_map(|time| Some(self.open.remove(time)?.2)).collect()
    }

    pub fn hold_or_pass(&mut self, race: Race, found: &mut Vec<Race>) {
        let is_open = |side: &&Side| side.flags.contains(AccessFlags::OPEN_GUESS);
        match race.sides.iter().find(is_open).and_then(|side| self.open.get_mut(&side.time)) {
            Some((.., read)) if read.race.as_ref().is_none_or(|held| race.class < held.class) => read.race = Some(race),
            Some(_) => {}
            None => found.push(race),
        }
    }
}
