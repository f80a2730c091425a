//! Screens shared memory, one interval between barriers at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use ir::{Copies, Kernel};
use machine::{Doubt, GANG_WARPS, GangAccess, Launch, Mask};
use rustc_hash::FxHashMap;

use super::log::{Entry, Kind, Log, Logged, ShapeRows};
use super::stamps::Stamps;
use crate::pages::grown;

/// A longer log is judged before its interval is over.
const MAX_LOG_BYTES: usize = 512 << 10;
const MAX_REMEMBERED_BYTES: usize = 16 << 20;
const RACE: Doubt = Doubt::Other("threads may race in shared memory, or read what is unwritten there");

const READS: u8 = 1;
const WRITES: u8 = 2;
const UPDATES: u8 = 4;

/// The shared memory of the block that runs, and what earlier blocks have shown.
pub(super) struct SharedScreen {
    pub log: Log,
    replayer: Replayer,
    /// The number of the set of written units as it was at the last barrier. While there is one, `replayer.written`
    /// is not kept up.
    state: Option<u32>,
    states: Vec<Rc<[u64]>>,
    numbers: FxHashMap<Rc<[u64]>, u32>,
    /// By the entries of an interval, with a last one for the state that it began in.
    verdicts: FxHashMap<Vec<Entry>, Verdict>,
    remembered_bytes: usize,
    /// Whether a part of this interval has been judged.
    is_continued: bool,
    /// By a gang's first warp.
    in_flight: Vec<InFlight>,
}

/// What is known of an interval's entries.
enum Verdict {
    /// Whichever lanes take part, they do not race, and the state stays.
    Harmless,
    /// For the masks that have been found harmless, the next state.
    ByMasks(FxHashMap<Vec<Mask>, u32>),
}

/// The asynchronous copies that a gang has not waited for.
#[derive(Default)]
struct InFlight {
    groups: VecDeque<Log>,
    open: Log,
}

/// Judges a log thread by thread.
struct Replayer {
    shift: u32,
    threads: u32,
    variables: Vec<Variable>,
    stamps: Stamps,
    /// A bit for each unit.
    written: Vec<u64>,
}

struct Variable {
    /// In `written`.
    units: Range<u32>,
    /// What this interval has done to it, and whether some of that has left no stamps.
    usage: u8,
    has_gaps: bool,
}

impl SharedScreen {
    pub fn new(kernel: &Kernel, launch: &Launch, shift: u32) -> SharedScreen {
        let mut end = 0;
        let variable = |variable: &ir::SharedVariable| {
            let units = end..end + variable.size.unwrap_or(launch.shared_bytes).div_ceil(1 << shift);
            end = units.end.next_multiple_of(64);
            Variable { units, usage: 0, has_gaps: false }
        };
        let variables = kernel.shared.iter().map(variable).collect();
        let written = vec![0; end as usize / 64];
        let blank: Rc<[u64]> = written[..].into();
        SharedScreen {
            log: Log::default(),
            replayer: Replayer {
                shift,
                threads: launch.threads_per_block(),
                variables,
                stamps: Stamps::new(shift),
                written,
            },
            state: Some(0),
            numbers: FxHashMap::from_iter([(blank.clone(), 0)]),
            states: vec![blank],
            verdicts: FxHashMap::default(),
            remembered_bytes: 0,
            is_continued: false,
            in_flight: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn access(&mut self, variable: u32, access: &GangAccess, shapes: &ShapeRows) -> Result<(), Doubt> {
        self.log.add(variable, access, self.replayer.shift)?;
        if Kind::of(access) == Kind::Copy {
            grown(&mut self.in_flight, access.first_warp as usize).open.add(variable, access, self.replayer.shift)?;
        }
        if self.log.bytes() > MAX_LOG_BYTES {
            self.replay(shapes)?;
            self.is_continued = true;
            self.log.clear();
            // A meeting is noted only after an entry.
            self.log.entries.push(Entry::marker(Kind::Meeting, 0));
        }
        Ok(())
    }

    pub fn copies(&mut self, first_warp: u32, copies: Copies) -> Result<(), Doubt> {
        let InFlight { groups, open } = grown(&mut self.in_flight, first_warp as usize);
        match copies {
            Copies::Commit => groups.push_back(std::mem::take(open)),
            Copies::Wait(left) => _ = groups.drain(..groups.len().saturating_sub(left as usize)),
            _ => return Err(Doubt::Other("an `mbarrier` tracks a copy")),
        }
        Ok(())
    }

    pub fn end_interval(&mut self, shapes: &ShapeRows) -> Result<(), Doubt> {
        match self.state {
            _ if self.log.entries.is_empty() => {}
            Some(state) if self.log.has_only_shapes() => self.recall_or_replay(state, shapes)?,
            _ => {
                self.replay(shapes)?;
                self.number_state();
            }
        }
        self.is_continued = false;
        self.log.clear();
        for copies in self.in_flight.iter().flat_map(|gang| gang.groups.iter().chain([&gang.open])) {
            copies.iter(shapes).for_each(|copy| self.log.push(copy));
        }
        Ok(())
    }

    pub fn end_block(&mut self, shapes: &ShapeRows) -> Result<(), Doubt> {
        self.in_flight.clear();
        self.end_interval(shapes)?;
        self.state = Some(0);
        Ok(())
    }

    fn recall_or_replay(&mut self, state: u32, shapes: &ShapeRows) -> Result<(), Doubt> {
        self.log.entries.push(Entry::marker(Kind::Barrier, state));
        let known = self.verdicts.get(&self.log.entries);
        let next = match known {
            Some(Verdict::Harmless) => Some(state),
            Some(Verdict::ByMasks(known)) => known.get(&self.log.masks).copied(),
            None => None,
        };
        if next.is_some() {
            self.state = next;
            return Ok(());
        }
        let has_room = self.remembered_bytes < MAX_REMEMBERED_BYTES;
        if known.is_none() && has_room {
            self.replayer.written.copy_from_slice(&self.states[state as usize]);
            let is_harmless = self.replayer.is_harmless_for_all_lanes(&self.log, shapes);
            self.remembered_bytes += self.log.bytes();
            let verdict = if is_harmless { Verdict::Harmless } else { Verdict::ByMasks(FxHashMap::default()) };
            self.verdicts.insert(self.log.entries.clone(), verdict);
            if is_harmless {
                return Ok(());
            }
        }
        self.replay(shapes)?;
        self.number_state();
        if let (Some(Verdict::ByMasks(known)), Some(next), true) =
            (self.verdicts.get_mut(&self.log.entries), self.state, has_room)
        {
            self.remembered_bytes += self.log.bytes();
            known.insert(self.log.masks.clone(), next);
        }
        Ok(())
    }

    fn replay(&mut self, shapes: &ShapeRows) -> Result<(), Doubt> {
        if let Some(state) = self.state.take() {
            self.replayer.written.copy_from_slice(&self.states[state as usize]);
        }
        if !self.is_continued {
            self.replayer.begin();
        }
        if self.replayer.replay(&self.log, shapes) { Ok(()) } else { Err(RACE) }
    }

    fn number_state(&mut self) {
        let written = &self.replayer.written[..];
        self.state = self.numbers.get(written).copied();
        if self.state.is_none() && self.remembered_bytes < MAX_REMEMBERED_BYTES {
            self.remembered_bytes += size_of_val(written) + size_of::<Entry>();
            let written: Rc<[u64]> = written.into();
            self.state = Some(self.states.len() as u32);
            self.numbers.insert(written.clone(), self.states.len() as u32);
            self.states.push(written);
        }
    }
}

impl Replayer {
    fn begin(&mut self) {
        self.stamps.begin();
        self.variables.iter_mut().for_each(|variable| (variable.usage, variable.has_gaps) = (0, false));
    }

    /// Says whether the log is harmless. What it writes counts as written from then on.
    fn replay(&mut self, log: &Log, shapes: &ShapeRows) -> bool {
        self.note_usage(log);
        let is_whole: Vec<bool> =
            self.variables.iter().map(|variable| self.is_written(variable.units.clone())).collect();
        log.iter(shapes).all(|logged| {
            let is_settled = !logged.entry.is_access() || is_whole[logged.entry.object as usize];
            (is_settled || self.visit_units(&logged, logged.entry.kind.writes())) && self.is_ordered(&logged)
        })
    }

    /// Whether the log would be harmless, and write nothing new, even if every thread took part in every access.
    fn is_harmless_for_all_lanes(&mut self, log: &Log, shapes: &ShapeRows) -> bool {
        self.begin();
        self.note_usage(log);
        log.iter(shapes).all(|logged| {
            let before = |warp: usize| 32 * (u32::from(logged.entry.first_warp) + warp as u32);
            let masks: [Mask; GANG_WARPS] =
                std::array::from_fn(|warp| !Mask::MAX.unbounded_shl(self.threads.saturating_sub(before(warp))));
            let logged = Logged { masks: &masks[..logged.masks.len()], ..logged };
            (!logged.entry.is_access() || self.visit_units(&logged, false)) && self.is_ordered(&logged)
        })
    }

    fn note_usage(&mut self, log: &Log) {
        for entry in log.entries.iter().filter(|entry| entry.is_access()) {
            let usage = if entry.kind.reads() {
                READS
            } else if entry.kind.writes() {
                WRITES
            } else {
                UPDATES
            };
            self.variables[entry.object as usize].usage |= usage;
        }
    }

    /// A variable that is only read, or only updated atomically, needs no stamps.
    fn is_ordered(&mut self, logged: &Logged) -> bool {
        if !logged.entry.is_access() {
            return self.stamps.apply(logged);
        }
        let variable = &mut self.variables[logged.entry.object as usize];
        if matches!(variable.usage, READS | UPDATES) {
            variable.has_gaps = true;
            return true;
        }
        !variable.has_gaps && self.stamps.apply(logged)
    }

    /// Marks the units of an access as written if it `defines` them. Says whether they are in bounds, and now written.
    fn visit_units(&mut self, logged: &Logged, defines: bool) -> bool {
        let units = self.variables[logged.entry.object as usize].units.clone();
        let last_byte = u64::from(logged.entry.size) - 1;
        let mut are_written = true;
        logged.for_each_thread(|_, offset| {
            let last = (u64::from(offset) + last_byte) >> self.shift;
            if last >= units.len() as u64 {
                return are_written = false;
            }
            for unit in units.start + (offset >> self.shift)..units.start + last as u32 + 1 {
                let word = &mut self.written[unit as usize / 64];
                *word |= u64::from(defines) << (unit % 64);
                are_written &= *word >> (unit % 64) & 1 != 0;
            }
        });
        are_written
    }

    fn is_written(&self, units: Range<u32>) -> bool {
        let words = &self.written[units.start as usize / 64..units.end.div_ceil(64) as usize];
        words.iter().map(|word| word.count_ones() as usize).sum::<usize>() == units.len()
    }
}
