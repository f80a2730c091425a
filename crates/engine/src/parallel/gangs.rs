//! One thread's blocks on the fast path: gangs run them, and the screen watches.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use checks::Screen;
use checks::pages::{ByAllocation, PAGE_BYTES};
use ir::Copies;
use machine::{
    AllocationId, Doubt, GangAccess, Interest, MemoryObject, Monitor, Outcome, Runner, Sharing, Updates, Usage, View,
    lanes,
};
use report::Mode;

use super::attempt::{Attempt, Finished, Part};
use super::saved_pages::PageSaver;
use crate::accesses::AccessLog;

const STEPS_BETWEEN_POLLS: u64 = 1 << 16;
/// A thread that has put off so many updates hands them in before its share is done.
const UPDATES_TO_HAND_IN: usize = 1 << 14;
/// Past so many that wait for an earlier block, one thread needs less memory.
const MAX_WAITING_UPDATES: usize = 1 << 24;

/// The updates that threads have put off, which are made in the order of their blocks.
#[derive(Default)]
pub(super) struct UpdateQueue(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    next_block: u32,
    /// By first block, with the block after the last.
    by_block: BTreeMap<u32, (u32, Updates)>,
    count: usize,
}

/// All that watches one thread's gangs.
struct Watchers<'a> {
    attempt: &'a Attempt<'a>,
    screen: Screen<'a>,
    saver: PageSaver<'a>,
    log: AccessLog<'a>,
    touched: ByAllocation<()>,
    block: u32,
}

/// `width` is the most warps in a gang.
pub(super) fn work(attempt: &Attempt, width: usize, queue: &UpdateQueue) -> Part {
    let job = &attempt.job;
    let sharing = if attempt.threads == 1 { Sharing::Alone } else { Sharing::Parallel };
    let taint = Some(attempt.taint).filter(|_| job.ticket.mode == Mode::Check);
    let screen =
        Screen::new(job.context.kernel(), job.context.launch, &attempt.writable, taint, sharing == Sharing::Parallel);
    let mut watchers = Watchers {
        attempt,
        screen,
        saver: attempt.saved.saver(),
        log: job.access_log(),
        touched: ByAllocation::default(),
        block: 0,
    };
    let totals = Runner::new(job.context.executable, job.context.launch, attempt.memory, width, sharing)
        .ok_or(Doubt::Other("gangs do not run this kernel"))
        .and_then(|mut runner| watchers.run(&mut runner, queue).map(|()| runner.finish()));

    let Watchers { screen, log, touched, .. } = watchers;
    let mut touched: Vec<AllocationId> = touched.into_items().into_iter().map(|(id, ())| id).collect();
    touched.sort();
    let end = totals.map(|totals| {
        let outcome = Outcome {
            end: Ok(None),
            warp_instructions: totals.warp_instructions,
            output: Vec::new(),
            reached: totals.first_blocks.iter().map(|block| *block != u32::MAX).collect(),
            touched,
            switches: Vec::new(),
            end_time: 0,
            resumable: None,
        };
        Finished { outcome, accesses: log.finish(), first_blocks: totals.first_blocks }
    });
    Part { marks: screen.into_marks(), end }
}

impl Watchers<'_> {
    fn run(&mut self, runner: &mut Runner, queue: &UpdateQueue) -> Result<(), Doubt> {
        let mut next_poll = STEPS_BETWEEN_POLLS;
        for share in self.attempt.shares() {
            let mut first = share.start;
            for block in share.clone() {
                self.block = block;
                runner.run_block(block, self)?;
                self.screen.block_finished()?;
                if runner.warp_instructions() >= next_poll {
                    next_poll = runner.warp_instructions() + STEPS_BETWEEN_POLLS;
                    self.poll(runner.warp_instructions())?;
                }
                if block + 1 == share.end || runner.listed_updates() >= UPDATES_TO_HAND_IN {
                    queue.hand_in(self.attempt, first..block + 1, runner.take_updates())?;
                    first = block + 1;
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn save(&mut self, allocation: AllocationId, access: &GangAccess, memory: View) {
        let writer = (self.block, access.position.pc);
        let reach = access.reach.start as usize..access.reach.end as usize;
        if access.is_dense || reach.len() <= PAGE_BYTES {
            self.saver.save(writer, allocation, reach, memory);
        } else if !self.saver.has_saved(allocation, reach) {
            let bytes = |least: u32, most: u32| {
                least.wrapping_add(access.start) as usize..(most.wrapping_add(access.start) + access.size) as usize
            };
            for (warp, mask) in access.masks.iter().enumerate().filter(|(_, mask)| **mask != 0) {
                match access.ranges.map(|ranges| ranges[warp]).filter(|(least, most)| most - least < PAGE_BYTES as u32)
                {
                    Some((least, most)) => self.saver.save(writer, allocation, bytes(least, most), memory),
                    None => lanes(*mask)
                        .map(|lane| access.rows[warp][lane])
                        .for_each(|word| self.saver.save(writer, allocation, bytes(word, word), memory)),
                }
            }
        }
    }
}

impl Monitor for Watchers<'_> {
    fn access(&mut self, access: &GangAccess, memory: View) -> Result<Interest, Doubt> {
        let interest = self.screen.access(access)?;
        if let MemoryObject::Global(allocation) = access.object {
            self.touched.of(allocation);
            self.log.note_gang(allocation, access);
            if access.usage != Usage::Load {
                self.save(allocation, access, memory);
            }
        }
        Ok(if self.log.is_wanted() { Interest::Lasting } else { interest })
    }

    fn warps_synchronised(&mut self, warps: u32) {
        self.screen.warps_synchronised(warps);
    }

    fn copies(&mut self, first_warp: u32, copies: Copies) -> Result<(), Doubt> {
        self.screen.copies(first_warp, copies)
    }

    fn block_synchronised(&mut self) -> Result<(), Doubt> {
        self.screen.block_synchronised()
    }

    fn poll(&mut self, warp_instructions: u64) -> Result<(), Doubt> {
        let job = self.attempt.job;
        let is_past_steps = job.settings.max_steps.is_some_and(|most| warp_instructions > most);
        if is_past_steps || job.meter.poll(job.context, self.block).is_err() {
            return Err(Doubt::Other("the launch is past a limit"));
        }
        self.attempt.go_on()
    }
}

impl UpdateQueue {
    fn hand_in(&self, attempt: &Attempt, blocks: Range<u32>, updates: Updates) -> Result<(), Doubt> {
        let waiting = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        waiting.count += updates.len();
        waiting.by_block.insert(blocks.start, (blocks.end, updates));
        while let Some((end, updates)) = waiting.by_block.remove(&waiting.next_block) {
            updates.apply(attempt.job.context.kernel(), attempt.memory);
            waiting.count -= updates.len();
            waiting.next_block = end;
        }
        if waiting.count > MAX_WAITING_UPDATES { Err(Doubt::NeedsOneThread) } else { attempt.go_on() }
    }
}
