//! The plain race detector: a full vector clock for each thread, and every access kept for each byte.

use std::collections::HashMap;

use ir::{AtomicOperation, Barrier, Copies, Fence, Kernel, Op, Order, Scope, Strength};
use machine::{
    Access, Active, AtomicEffect, BlockId, CollectiveEvent, Group, Launch, MemoryObject, Observer, View, WarpId, lanes,
};

#[derive(Clone, Default)]
struct Clock(Vec<u32>);

impl Clock {
    fn join(&mut self, other: &Clock) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| *ours = (*ours).max(*theirs));
    }
}

/// The pairs are by scope: block, then device.
#[derive(Clone, Default)]
struct Thread {
    clock: Clock,
    released: [Clock; 2],
    pending: [Clock; 2],
    /// How many groups of copies it has committed.
    commits: u32,
}

/// A scope's place in those pairs. These launches have no clusters but their blocks.
fn reach(scope: Scope) -> usize {
    usize::from(scope == Scope::Device)
}

/// A byte of an asynchronous copy that has not been waited for.
struct InFlight {
    thread: usize,
    location: Location,
    group: u32,
}

impl Thread {
    fn join(&mut self, other: &Thread) {
        self.clock.join(&other.clock);
        for scope in 0..2 {
            self.released[scope].join(&other.released[scope]);
            self.pending[scope].join(&other.pending[scope]);
        }
    }
}

struct Past {
    thread: usize,
    time: u32,
    writes: bool,
    /// Whether its thread got the value.
    reads: bool,
    strength: Strength,
    role: Role,
}

/// What an access is to one byte. A compare-and-swap of a word is how a field beside that byte is updated.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Narrow,
    SparedBySwap,
    Other,
}

/// An address, and the block whose shared memory it is in.
type Location = (u64, Option<u32>);

/// The plain detector, for one run of one kernel.
pub struct Reference<'a> {
    kernel: &'a Kernel,
    /// Rounded up to whole warps.
    per_block: usize,
    threads: Vec<Thread>,
    barriers: HashMap<(u32, usize), Thread>,
    history: HashMap<Location, Vec<Past>>,
    /// By location, and by the block that it is published to, if not to the device.
    published: HashMap<(Location, Option<u32>), Clock>,
    in_flight: Vec<InFlight>,
    pub found_race: bool,
}

impl<'a> Reference<'a> {
    pub fn new(kernel: &'a Kernel, launch: &Launch) -> Reference<'a> {
        let per_block = 32 * launch.warps_per_block() as usize;
        let count = per_block * launch.blocks() as usize;
        let thread = |own| Thread {
            clock: Clock((0..count).map(|other| u32::from(other == own)).collect()),
            ..Thread::default()
        };

        Reference {
            kernel,
            per_block,
            threads: (0..count).map(thread).collect(),
            barriers: HashMap::new(),
            history: HashMap::new(),
            published: HashMap::new(),
            in_flight: Vec::new(),
            found_race: false,
        }
    }

    fn thread(&self, warp: WarpId, lane: usize) -> usize {
        warp.block.index as usize * self.per_block + 32 * warp.index as usize + lane
    }

    fn tick(&mut self, thread: usize) {
        self.threads[thread].clock.0[thread] += 1;
    }

    /// Lets `members` learn all that any of them knows, and returns that.
    fn meet(&mut self, members: Vec<usize>) -> Thread {
        let mut all = Thread::default();
        members.iter().for_each(|member| all.join(&self.threads[*member]));
        for member in members {
            self.threads[member].join(&all);
            self.tick(member);
        }
        all
    }

    fn access(&mut self, active: &Active, access: &Access, order: Order, reads: bool, writes: bool, spared: u8) {
        let block = active.warp.block.index;
        for lane in lanes(access.lanes) {
            let thread = self.thread(active.warp, lane);
            let location = (access.address(lane), matches!(access.object, MemoryObject::Shared(_)).then_some(block));
            let scopes = match order.strength {
                Strength::Atomic(scope) => &[Some(block), None][..=reach(scope)],
                _ => &[],
            };
            for (scope, audience) in scopes.iter().enumerate().filter(|_| reads) {
                let found = self.published.entry((location, *audience)).or_default();
                let state = &mut self.threads[thread];
                if order.acquire { state.clock.join(found) } else { state.pending[scope].join(found) }
            }
            for byte in 0..u64::from(access.size) {
                let location = (location.0 + byte, location.1);
                let role = match u64::from(spared) >> byte & 1 {
                    1 => Role::SparedBySwap,
                    _ if access.size < 4 => Role::Narrow,
                    _ => Role::Other,
                };
                self.found_race |= self.in_flight.iter().any(|copy| copy.location == location);
                self.touch(thread, location, reads, writes, order.strength, role);
            }
            for (scope, audience) in scopes.iter().enumerate().filter(|_| writes) {
                let state = &self.threads[thread];
                let released = if order.release { &state.clock } else { &state.released[scope] };
                self.published.entry((location, *audience)).or_default().join(released);
            }
            self.tick(thread);
        }
    }

    fn touch(&mut self, thread: usize, location: Location, reads: bool, writes: bool, strength: Strength, role: Role) {
        let clock = &self.threads[thread].clock.0;
        let history = self.history.entry(location).or_default();

        let covers = |strength, one: usize, other: usize| match strength {
            Strength::Atomic(Scope::Block | Scope::Cluster) => one / self.per_block == other / self.per_block,
            _ => strength != Strength::Plain,
        };
        let is_ordered = |past: &Past| past.time <= clock[past.thread];
        self.found_race |= history.iter().enumerate().any(|(index, past)| {
            let both_cover =
                |strength, other| covers(strength, past.thread, other) && covers(past.strength, past.thread, other);
            let are_atomic = both_cover(strength, thread) && ![strength, past.strength].contains(&Strength::Volatile);
            // A strong write comes before whatever follows a strong read that saw it.
            let has_seen = |read: &Past| read.reads && is_ordered(read) && both_cover(read.strength, read.thread);
            let are_beside = [Role::Narrow, Role::SparedBySwap].iter().all(|it| [role, past.role].contains(it));
            let was_seen = || past.writes && history[index + 1..].iter().any(has_seen);
            (writes || past.writes) && !(are_beside || is_ordered(past) || are_atomic || was_seen())
        });
        history.push(Past { thread, time: clock[thread], reads, writes, strength, role });
    }
}

impl Observer for Reference<'_> {
    fn load(&mut self, active: &Active, access: &Access, _: View) {
        let Op::Load(load) = &self.kernel[active.position.pc].op else { unreachable!() };
        self.access(active, access, load.order, true, false, 0);
    }

    fn store(&mut self, active: &Active, access: &Access, _: View) {
        let Op::Store(store) = &self.kernel[active.position.pc].op else { unreachable!() };
        if !store.order.asynchronous {
            return self.access(active, access, store.order, false, true, 0);
        }
        for lane in lanes(access.lanes) {
            let thread = self.thread(active.warp, lane);
            for byte in 0..access.size {
                let location = (access.address(lane) + u64::from(byte), Some(active.warp.block.index));
                self.touch(thread, location, false, true, Strength::Plain, Role::Other);
                self.in_flight.push(InFlight { thread, location, group: self.threads[thread].commits });
            }
        }
    }

    fn copies(&mut self, active: &Active, copies: Copies) {
        for thread in lanes(active.lanes).map(|lane| self.thread(active.warp, lane)).collect::<Vec<_>>() {
            let Thread { clock, commits, .. } = &mut self.threads[thread];
            let Copies::Wait(left) = copies else {
                *commits += 1;
                continue;
            };
            for landed in self.in_flight.extract_if(.., |copy| copy.thread == thread && *commits - copy.group > left) {
                let past = Past {
                    thread,
                    time: clock.0[thread],
                    writes: true,
                    reads: false,
                    strength: Strength::Plain,
                    role: Role::Other,
                };
                self.history.entry(landed.location).or_default().push(past);
            }
        }
    }

    fn atomic(&mut self, active: &Active, access: &Access, effect: &AtomicEffect) {
        let Op::Atomic(atomic) = &self.kernel[active.position.pc].op else { unreachable!() };
        for lane in lanes(access.lanes) {
            let writes = effect.wrote >> lane & 1 != 0;
            let changes = (effect.found[lane] ^ effect.left[lane]).to_le_bytes();
            let is_spared = |byte: &usize| atomic.operation == AtomicOperation::CompareAndSwap && changes[*byte] == 0;
            let spared = (0..4).filter(is_spared).map(|byte| 1 << byte).sum();
            self.access(active, &access.within(1 << lane), atomic.order, atomic.result.is_some(), writes, spared);
        }
    }

    fn fence(&mut self, active: &Active, fence: Fence) {
        for lane in lanes(active.lanes) {
            let thread = self.thread(active.warp, lane);
            let Thread { clock, released, pending, .. } = &mut self.threads[thread];
            pending[..=reach(fence.scope)].iter().for_each(|pending| clock.join(pending));
            released[..=reach(fence.scope)].iter_mut().for_each(|released| released.join(clock));
            self.tick(thread);
        }
    }

    fn collective(&mut self, event: &CollectiveEvent) {
        let members = event.groups.iter().flat_map(|group| lanes(group.lanes));
        self.meet(members.map(|lane| self.thread(event.warp, lane)).collect());
    }

    fn barrier_reached(&mut self, warp: WarpId, id: usize, _: &Barrier, _: &[Group]) {
        let brought = self.meet((0..32).map(|lane| self.thread(warp, lane)).collect());
        self.barriers.entry((warp.block.index, id)).or_default().join(&brought);
    }

    fn block_synchronised(&mut self, block: BlockId, warps: u32) {
        let firsts = lanes(warps).map(|index| self.thread(WarpId { block, index: index as u32 }, 0));
        self.meet(firsts.flat_map(|first| first..first + 32).collect());
    }

    fn barrier_completed(&mut self, block: BlockId, id: usize, waiters: u32, _: bool) {
        let brought = self.barriers.remove(&(block.index, id)).unwrap();
        for index in lanes(waiters) {
            let first = self.thread(WarpId { block, index: index as u32 }, 0);
            self.threads[first..first + 32].iter_mut().for_each(|thread| thread.join(&brought));
        }
    }
}
