//! Tries one of each class of equivalent interleavings, by dynamic partial-order reduction with source sets and sleep
//! sets (Abdulla, Aronis, Jonsson and Sagonas, 2014).
//!
//! Every lane is held at every access, so a run is a sequence of single accesses. Two depend on each other if they
//! share a byte and one may write. Where a run has two such that nothing else orders, another run reverses them.
//! A lane that would only poll unchanged memory again counts as waiting.

use std::ops::Range;

use ir::{Op, Space};
use machine::{BlockId, Held, Launch, Mask, Point, Strategy, WARP_SIZE, WarpId, lanes};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use checks::pages::grown;

/// A longer run is given up, since each access is held against all before it.
const MAX_ACCESSES: usize = 20_000;
/// The top of the tree is tried in full until it has this many branches for each shard.
const BRANCHES_PER_SHARD: u64 = 8;

/// Its index in the launch, with every warp counted as whole.
type Thread = usize;

#[derive(Clone, Default)]
struct Touch {
    /// The block, for shared memory.
    owner: Option<u32>,
    bytes: Range<u64>,
    writes: bool,
}

/// For each thread that has made an access, in the order that they first did: one past its last that is known.
#[derive(Clone, Default)]
struct Clock(Vec<u32>);

/// A choice on the way to the current run.
struct Node {
    enabled: Vec<Thread>,
    chosen: Thread,
    to_try: Vec<Thread>,
    /// Those whose going first here has been covered.
    asleep: Vec<Thread>,
}

struct Event {
    thread: Thread,
    actor: usize,
    touch: Touch,
    clock: Clock,
}

/// The strategy that takes one branch of the search after another.
pub(super) struct Exhaustive {
    threads_per_block: usize,
    shard: (u32, u32),
    path: Vec<Node>,
    /// How much of the path the last run shared with this one.
    shared_depth: usize,
    run: Run,
}

#[derive(Default)]
struct Run {
    events: Vec<Event>,
    /// By thread: its next access, and what it knows.
    pending: Vec<Touch>,
    clocks: Vec<Clock>,
    actors: Vec<Thread>,
    /// How many branches the top of the tree has along this run, and a digest of those it took.
    branches: u64,
    taken: u64,
    gave_up: bool,
}

impl Touch {
    fn conflicts(&self, other: &Touch) -> bool {
        (self.writes || other.writes)
            && self.owner == other.owner
            && self.bytes.start < other.bytes.end
            && other.bytes.start < self.bytes.end
    }
}

impl Clock {
    fn knows(&self, actor: usize, event: usize) -> bool {
        self.0.get(actor).is_some_and(|known| event < *known as usize)
    }

    fn join(&mut self, other: &Clock) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| *ours = (*ours).max(*theirs));
    }
}

impl Exhaustive {
    pub fn new(launch: &Launch, shard: (u32, u32)) -> Exhaustive {
        let threads_per_block = launch.warps_per_block() as usize * WARP_SIZE;
        Exhaustive {
            threads_per_block,
            shard,
            path: Vec::new(),
            shared_depth: 0,
            run: Run { branches: 1, ..Run::default() },
        }
    }

    /// Whether the run belongs to this shard.
    pub fn is_ours(&self) -> bool {
        self.run.taken % u64::from(self.shard.1) == u64::from(self.shard.0 - 1)
    }

    /// Whether the run was ended because another covers it.
    pub fn gave_up(&self) -> bool {
        self.run.gave_up
    }

    /// Says whether there is one left.
    pub fn next_run(&mut self) -> bool {
        self.run = Run { branches: 1, ..Run::default() };
        while let Some(node) = self.path.last_mut() {
            node.asleep.push(node.chosen);
            if let Some(&thread) = node.to_try.iter().find(|thread| !node.asleep.contains(thread)) {
                node.chosen = thread;
                self.shared_depth = self.path.len() - 1;
                return true;
            }
            self.path.pop();
        }
        false
    }

    fn thread(&self, warp: WarpId, lane: usize) -> Thread {
        warp.block.index as usize * self.threads_per_block + warp.index as usize * WARP_SIZE + lane
    }

    fn is_at_top(&self) -> bool {
        self.shard.1 > 1 && self.run.branches < BRANCHES_PER_SHARD * u64::from(self.shard.1)
    }

    /// `None` if all that can run are asleep.
    fn new_node(&self, enabled: Vec<Thread>) -> Option<Node> {
        let last = self.run.events.last();
        let sleeps_on = |thread: &Thread| last.is_some_and(|last| !self.run.pending[*thread].conflicts(&last.touch));
        let asleep: Vec<Thread> =
            self.path.last().iter().flat_map(|node| node.asleep.iter().copied()).filter(sleeps_on).collect();
        // Staying with one thread keeps the switches few.
        let awake = enabled.iter().copied().filter(|thread| !asleep.contains(thread));
        let chosen = awake.min_by_key(|thread| (last.is_none_or(|last| last.thread != *thread), *thread))?;
        let to_try = if self.is_at_top() { enabled.clone() } else { vec![chosen] };
        Some(Node { enabled, chosen, to_try, asleep })
    }

    fn perform(&mut self, thread: Thread) {
        let touch = self.run.pending[thread].clone();
        let depth = self.run.events.len();
        let mut clock = std::mem::take(grown(&mut self.run.clocks, thread));
        for earlier in (0..depth).rev() {
            let event = &self.run.events[earlier];
            if event.touch.conflicts(&touch) && !clock.knows(event.actor, earlier) {
                if depth >= self.shared_depth {
                    self.reverse(earlier, thread, &clock);
                }
                clock.join(&self.run.events[earlier].clock);
            }
        }
        let actor = self.run.actors.iter().position(|known| *known == thread).unwrap_or(self.run.actors.len());
        *grown(&mut self.run.actors, actor) = thread;
        *grown(&mut clock.0, actor) = depth as u32 + 1;
        self.run.clocks[thread] = clock.clone();
        self.run.events.push(Event { thread, actor, touch, clock });
    }

    /// Sees to it that some run lets the next access of `thread`, which knows `clock`, come before event `earlier`.
    fn reverse(&mut self, earlier: usize, thread: Thread, clock: &Clock) {
        let events = &self.run.events;
        let node = &mut self.path[earlier];
        // Of the accesses that need not follow it: the first of each actor, and the threads that could start them.
        let (mut firsts, mut starters): (Vec<(usize, usize)>, Vec<Thread>) = Default::default();
        let is_free =
            |firsts: &[(usize, usize)], clock: &Clock| !firsts.iter().any(|(actor, event)| clock.knows(*actor, *event));
        for (index, event) in events.iter().enumerate().skip(earlier + 1) {
            if !event.clock.knows(events[earlier].actor, earlier)
                && !firsts.iter().any(|(actor, _)| *actor == event.actor)
            {
                starters.extend(is_free(&firsts, &event.clock).then_some(event.thread));
                firsts.push((event.actor, index));
            }
        }
        starters.extend(is_free(&firsts, clock).then_some(thread));
        if starters.iter().any(|starter| node.to_try.contains(starter)) {
            return;
        }
        match starters.iter().find(|starter| node.enabled.contains(starter)) {
            Some(starter) => node.to_try.push(*starter),
            // They wait there, for a reason that the clocks do not show.
            None => node.to_try.clone_from(&node.enabled),
        }
    }
}

impl Strategy for Exhaustive {
    fn hold(&mut self, Point { warp, group, instruction, registers, .. }: &Point) -> Mask {
        let op = &instruction.op;
        let performers = group.lanes & registers.lanes_passing(instruction.guard);
        if op.is_counted_barrier() {
            return 0;
        }
        let size = match op {
            Op::Load(transfer) | Op::Store(transfer) => transfer.bytes(),
            Op::Atomic(atomic) => atomic.ty.bytes(),
            _ => 0,
        };
        for lane in lanes(performers) {
            let start = op.address().map_or(0, |address| registers.address(address, lane));
            let owner = (Space::Shared.window() == Some((start >> 32) as u32)).then_some(warp.block.index);
            let thread = self.thread(*warp, lane);
            let bytes = start..start.saturating_add(size.into());
            *grown(&mut self.run.pending, thread) = Touch { owner, bytes, writes: !matches!(op, Op::Load(_)) };
        }
        performers
    }

    fn release(&mut self, held: &[Held]) -> Option<(usize, Mask)> {
        let depth = Some(self.run.events.len()).filter(|depth| *depth < MAX_ACCESSES)?;
        let ready = || {
            held.iter()
                .enumerate()
                .filter(|(_, held)| !held.idle)
                .flat_map(|(index, held)| lanes(held.group.lanes).map(move |lane| (index, lane)))
        };
        self.run.gave_up = true;
        if depth == self.path.len() {
            let node = self.new_node(ready().map(|(index, lane)| self.thread(held[index].warp, lane)).collect())?;
            self.path.push(node);
        }
        let chosen = self.path[depth].chosen;
        let choices = self.path[depth].enabled.len() as u64;
        if self.is_at_top() {
            self.run.branches *= choices;
            self.run.taken = xxh3_64_with_seed(&(chosen as u64).to_le_bytes(), self.run.taken);
            if !self.is_at_top() && !self.is_ours() {
                return None;
            }
        }
        self.run.gave_up = false;
        self.perform(chosen);
        ready()
            .find(|(index, lane)| self.thread(held[*index].warp, *lane) == chosen)
            .map(|(index, lane)| (index, 1 << lane))
    }

    fn is_spent(&self) -> bool {
        false
    }

    fn met(&mut self, block: BlockId, warps: u32, members: Mask) {
        let in_warp = |index: usize| lanes(members).map(move |lane| (WarpId { block, index: index as u32 }, lane));
        let threads: Vec<Thread> = lanes(warps).flat_map(in_warp).map(|(warp, lane)| self.thread(warp, lane)).collect();
        let mut all = Clock::default();
        threads.iter().for_each(|thread| all.join(grown(&mut self.run.clocks, *thread)));
        threads.iter().for_each(|thread| self.run.clocks[*thread].clone_from(&all));
    }
}
