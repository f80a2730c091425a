//! The one way to leave the default schedule: hold some lanes back before an instruction whose effect can depend on
//! when it runs, and release them once nobody else can get further.
//!
//! Every interleaving can be had so, and none that is unfair. A [`Strategy`] makes the choices. They are recorded as
//! [`Switch`]es, and a strategy that repeats those repeats the run.

use ir::{BULK_GRANULE, Instruction, Op, Pc, Space};

use super::Model;
use crate::{BlockId, Group, Mask, Registers, Row, WARP_SIZE, WarpId, first_lane, lanes};

/// Makes the choices of a schedule.
pub trait Strategy {
    /// The lanes to hold back. Under a model that cannot part lanes, any stand for all.
    fn hold(&mut self, point: &Point) -> Mask;

    /// Which of `held`, oldest first, goes on, and with which of its lanes; `None` gives the run up.
    /// Some are not idle, and it must be one of those.
    fn release(&mut self, held: &[Held]) -> Option<(usize, Mask)>;

    /// Whether it will hold no more lanes, so that the rest of the launch can run at full speed.
    fn is_spent(&self) -> bool;

    /// Whether counted barriers are points too.
    fn holds_at_barriers(&self) -> bool {
        true
    }

    /// These lanes of these warps have waited for each other, as they would under any schedule.
    fn met(&mut self, _block: BlockId, _warps: u32, _lanes: Mask) {}
}

/// Lanes before an instruction at which they can be held.
pub struct Point<'a> {
    pub warp: WarpId,
    pub group: Group,
    /// For each lane, how many points it has passed.
    pub steps: &'a Row,
    pub instruction: &'a Instruction,
    pub registers: &'a Registers,
}

/// Lanes that are being held back.
pub struct Held {
    pub warp: WarpId,
    pub group: Group,
    /// How many points each lane had passed.
    steps: Row,
    /// They are about to poll again memory that has not changed since they last did.
    pub idle: bool,
    /// The count of changes at which that is so.
    idle_at: Option<u64>,
}

/// Lanes that were held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch {
    pub warp: WarpId,
    pub group: Group,
    /// How many points its first lane had passed.
    pub step: u32,
}

/// A strong read that a lane has made since memory last changed. It is renewed at doubling intervals, so that a lane
/// in a loop soon comes back to it.
#[derive(Clone, Copy, Default)]
struct Poll {
    what: (Pc, u64),
    changes: u64,
    /// How many strong reads it has made since that change.
    count: u32,
}

#[derive(Clone, Default)]
struct Progress {
    steps: Row,
    /// The lanes that have been released, and so pass the point at which they stand.
    released: Mask,
    polls: [Poll; WARP_SIZE],
}

/// Holds and releases lanes as a strategy asks, and records that. It is delay-bounded scheduling (Emmi, Qadeer and
/// Rakamarić, 2011), with lanes as the threads.
pub(super) struct DelayScheduler<'a> {
    pub strategy: &'a mut dyn Strategy,
    may_part: bool,
    held: Vec<Held>,
    /// By the block's slot, then by warp.
    progress: Vec<Vec<Progress>>,
    switches: Vec<Switch>,
    /// The count of changes at which all held lanes were idle. Nobody is held until it moves on.
    stalemate: Option<u64>,
}

impl<'a> DelayScheduler<'a> {
    pub fn new(strategy: &'a mut dyn Strategy, model: Model) -> DelayScheduler<'a> {
        DelayScheduler {
            strategy,
            may_part: model.is_independent(),
            held: Vec::new(),
            progress: Vec::new(),
            switches: Vec::new(),
            stalemate: None,
        }
    }

    pub fn start(&mut self, block: BlockId, warps: usize) {
        if !self.is_spent() {
            let slot = block.slot as usize;
            self.progress.resize(self.progress.len().max(slot + 1), Vec::new());
            self.progress[slot] = vec![Progress::default(); warps];
        }
    }

    pub fn is_spent(&self) -> bool {
        self.strategy.is_spent()
    }

    pub fn can_hold_at(&self, op: &Op) -> bool {
        op.depends_on_order() || op.is_counted_barrier() && self.strategy.holds_at_barriers()
    }

    pub fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn into_switches(self) -> Vec<Switch> {
        self.switches
    }

    /// The lanes of `group` that are to wait before `instruction`. `changes` counts the changes to memory.
    pub fn ask(
        &mut self,
        warp: WarpId,
        group: Group,
        instruction: &Instruction,
        registers: &Registers,
        changes: u64,
    ) -> Mask {
        let performers = group.lanes & registers.lanes_passing(instruction.guard);
        let address = instruction.op.address().map(|address| registers.address(address, first_lane(performers)));
        if performers == 0 || address.is_some_and(is_private) || self.is_spent() {
            return 0;
        }
        let progress = &mut self.progress[warp.block.slot as usize][warp.index as usize];
        let what = (group.position.pc, address.unwrap_or(0));
        let mut held = 0;
        if progress.released & group.lanes == 0 && self.stalemate != Some(changes) {
            held = group.lanes
                & self.strategy.hold(&Point { warp, group, steps: &progress.steps, instruction, registers });
        }
        if held != 0 {
            held = if self.may_part { held } else { group.lanes };
            let poll = progress.polls[first_lane(held)];
            let idle_at = (poll.count > 0 && poll.what == what).then_some(poll.changes);
            let group = Group { lanes: held, ..group };
            self.held.push(Held { warp, group, steps: progress.steps, idle: false, idle_at });
        }
        progress.pass(group.lanes & !held, reads_strongly(&instruction.op).then_some(what), changes);
        if let Op::Bulk(copy) = &instruction.op
            && !copy.has_tensor()
        {
            // Tokens count a load and a store for every 16 bytes.
            for lane in lanes(group.lanes & !held) {
                let points = registers[copy.bytes][lane].div_ceil(BULK_GRANULE) * 2;
                progress.steps.0[lane] = progress.steps[lane].wrapping_add(points.saturating_sub(1));
            }
        }
        held
    }

    /// The lanes that go on; `None` if the strategy gives the run up.
    pub fn release(&mut self, changes: u64) -> Option<&[Switch]> {
        self.held.iter_mut().for_each(|held| held.idle = held.idle_at == Some(changes));
        let known = self.switches.len();
        if self.held.iter().all(|held| held.idle) {
            self.stalemate = Some(changes);
            while !self.held.is_empty() {
                self.let_go(0, Mask::MAX);
            }
        } else {
            let (index, lanes) = self.strategy.release(&self.held)?;
            self.let_go(index, if self.may_part { lanes } else { Mask::MAX });
        }
        Some(&self.switches[known..])
    }

    fn let_go(&mut self, index: usize, lanes: Mask) {
        let Held { warp, group, steps, .. } = &mut self.held[index];
        let lanes = group.lanes & lanes;
        self.switches.push(Switch { warp: *warp, group: Group { lanes, ..*group }, step: steps[first_lane(lanes)] });
        self.progress[warp.block.slot as usize][warp.index as usize].released |= lanes;
        group.lanes &= !lanes;
        if group.lanes == 0 {
            self.held.remove(index);
        }
    }
}

impl Progress {
    fn pass(&mut self, passing: Mask, polled: Option<(Pc, u64)>, changes: u64) {
        self.released &= !passing;
        self.steps = Row::from_fn(|lane| self.steps[lane].wrapping_add(passing >> lane & 1));
        let Some(what) = polled else { return };
        for lane in lanes(passing) {
            let poll = &mut self.polls[lane];
            poll.count = if poll.changes == changes { poll.count.saturating_add(1) } else { 1 };
            if poll.count.is_power_of_two() {
                (poll.what, poll.changes) = (what, changes);
            }
        }
    }
}

/// Unoptimised code reaches its own stack through generic addresses.
fn is_private(address: u64) -> bool {
    [Space::Local, Space::Param].iter().any(|space| space.window() == Some((address >> 32) as u32))
}

fn reads_strongly(op: &Op) -> bool {
    match op {
        Op::Load(load) => load.order.is_strong(),
        Op::Atomic(atomic) => atomic.result.is_some(),
        _ => false,
    }
}
