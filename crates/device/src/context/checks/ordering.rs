//! Gives each piece of work its place in the order, and holds its accesses against the others'.
//!
//! All threads of the host count as one, since they order each other by means that we cannot see. For the same reason the
//! host is taken to know of a host function from its start.

use std::sync::Arc;

use engine::{LaunchName, LaunchOptions};
use ir::{Instruction, Pc};
use machine::{Executable, KernelId};
use report::Mode;
use rustc_hash::FxHashMap;

use super::diagram::Log;
use super::guards::Guards;
use super::party::{Party, Subject};
use super::races::Causes;
use crate::context::task::{Point, Points, Task};
use crate::context::{Context, Extent, KernelCall, MemoryKind, Place, Track, Work};
use crate::launch::Touches;
use crate::order::{Access, Bytes, Chains, Clock, Code, Hazard, History, Manner, Stamp, Strength};
use crate::{Allocation, Settings, Token};

/// The first few small launches are treated as if other work could run beside them. That costs next to nothing, and
/// spares most programs that make their second stream late from being run again.
const EARLY_SMALL_LAUNCHES: u64 = 64;
const SMALL_LAUNCH_THREADS: u64 = 1 << 14;

/// The order of a context's work.
#[derive(Default)]
pub(crate) struct Order {
    is_checked: bool,
    lists_every_access: bool,
    pub token: Option<Token>,
    /// What the host has waited for.
    pub host: Clock,
    pub points: Points,
    pub(super) chains: Chains,
    pub(super) history: History<Party>,
    pub(super) guards: Guards,
    pub are_guards_stale: bool,
    /// Whether the queue held any work when the program last went on.
    pub(super) is_any_work_deferred: bool,
    pub(super) causes: Causes,
    /// Only if a page is to be made.
    pub(super) log: Option<Log>,
    /// A graph with branches has been launched.
    pub has_branches: bool,
    /// A launch has been allowed to start early.
    has_early_launches: bool,
    small_launches: u64,
    issued: u64,
    /// How much work there has been with each fingerprint.
    ordinals: FxHashMap<u32, u64>,
    codes: FxHashMap<KernelId, Arc<Code>>,
}

impl Order {
    pub fn new(settings: &Settings) -> Order {
        Order {
            is_checked: settings.mode == Mode::Check || settings.lists_every_access,
            lists_every_access: settings.lists_every_access,
            token: settings.scheduling.token.clone(),
            log: settings.record.as_ref().map(|_| Log::default()),
            ..Order::default()
        }
    }

    pub fn is_checked(&self) -> bool {
        self.is_checked
    }

    fn code_of(&mut self, executable: &Executable) -> Arc<Code> {
        self.codes.entry(executable.id).or_insert_with(|| Arc::new(Code::of(&executable.kernel))).clone()
    }

    pub fn next_number(&mut self) -> u64 {
        self.issued += 1;
        self.issued
    }

    /// `None` for work that it would change nothing to make late.
    pub fn name(&mut self, work: &Work) -> Option<LaunchName> {
        let fingerprint = LaunchName::fingerprint_of_work(match work {
            Work::Kernel(call) => &call.kernel.0.kernel.name,
            Work::Transfer(_) => "a copy",
            Work::Fill(_) => "a fill",
            Work::Computation(_) => "a computation",
            _ => return None,
        });
        let ordinal = self.ordinals.entry(fingerprint).and_modify(|count| *count += 1).or_insert(1);
        Some(LaunchName { fingerprint, ordinal: *ordinal })
    }
}

impl Context {
    /// The host has seen these points reached.
    pub(in crate::context) fn join_host(&mut self, points: &[Point]) {
        self.observe_host();
        self.log_wait(points);
        points.iter().filter_map(Point::see).for_each(|reached| self.order.host.join(&reached.clock));
        self.order.are_guards_stale = true;
    }

    /// Listing bytes and being able to wait both cost time, which a program should not pay while nothing runs beside a launch.
    pub(crate) fn launch_options(&mut self, call: &KernelCall) -> LaunchOptions {
        let order = &mut self.order;
        let may_overlap = order.has_branches || self.streams.may_overlap() || self.device.has_host_visible_memory();
        let sizes = call.launch.grid.into_iter().chain(call.launch.block);
        let is_small = sizes.map(u64::from).fold(1, u64::saturating_mul) <= SMALL_LAUNCH_THREADS;
        order.small_launches += u64::from(is_small);
        let is_early = order.small_launches <= EARLY_SMALL_LAUNCHES;
        order.has_early_launches |= call.launch.starts_early;
        let is_wanted = may_overlap
            || order.has_early_launches
            || order.chains.have_forked()
            || order.lists_every_access
            || is_small && is_early && is_worth_listing(&call.kernel.0.kernel);
        LaunchOptions {
            records_accesses: order.is_checked && is_wanted,
            // Beside a large launch, that costs nothing.
            may_wait: may_overlap || self.streams.live.len() > 1 || !is_small || is_early,
        }
    }

    /// For what a kernel has done since it started or last went on.
    pub(in crate::context) fn order_kernel(&mut self, task: &mut Task, touches: Touches) {
        let Work::Kernel(KernelCall { kernel, .. }) = &task.operation.work else { return };
        if !self.order.is_checked {
            return;
        }
        let executable = kernel.0.clone();
        let mut early = Vec::new();
        let accesses: Vec<Access> = match touches {
            Touches::Bytes(accesses) => {
                let code = self.order.code_of(&executable);
                let convert = |accessed: engine::Accessed| {
                    let base = self.device.memory.get(accessed.allocation)?.base;
                    let bytes: Bytes = accessed.bytes.into_iter().collect();
                    let manner = Manner::of_instruction(
                        &executable.kernel,
                        &code,
                        accessed.position.pc,
                        accessed.writes,
                        &bytes,
                    );
                    let access = Access { base, bytes, manner, position: Some(accessed.position) };
                    early.extend(accessed.is_early.then(|| access.clone()));
                    Some(access)
                };
                accesses.into_iter().filter_map(convert).collect()
            }
            Touches::Allocations(allocations) => {
                let live = allocations.into_iter().filter_map(|id| self.device.memory.get(id));
                live.map(|allocation| Access::to_all(allocation.base, allocation.size, Strength::Unknown)).collect()
            }
        };
        // The host's store to the flag may have gone unseen, while the kernel ran beside it.
        if task.is_deferred && accesses.iter().any(|it| it.manner.polls() && self.device.is_host_visible(it.base)) {
            task.clock.join(&self.order.host);
        }
        self.judge_early_accesses(task, &early);
        self.order_around_flags(task, &executable, accesses);
    }

    /// A flag orders nothing that comes before its read, or after its write. So those accesses are steps of their own.
    fn order_around_flags(&mut self, task: &mut Task, executable: &Executable, mut accesses: Vec<Access>) {
        let waits = accesses.iter().any(|it| it.manner.polls());
        let signals = accesses.iter().any(|it| it.manner.may_release());
        if !waits && !signals {
            return self.order_step(task, accesses);
        }
        let code = self.order.code_of(executable);
        let mut take_plain = |is_wanted: &dyn Fn(&[Pc]) -> bool| {
            let is_plain = |access: &Access| access.manner.strength == Strength::Plain;
            let is_there = |access: &Access| access.position.is_some_and(|it| is_wanted(&executable.call_chain(it)));
            Vec::from_iter(accesses.extract_if(.., |access| is_plain(access) && is_there(access)))
        };
        let before = take_plain(&|calls| waits && code.is_before_every_wait(calls));
        let after = take_plain(&|calls| signals && code.is_after_every_signal(calls));
        for step in [before, accesses, after].into_iter().filter(|step| !step.is_empty()) {
            self.order_step(task, step);
        }
    }

    /// For work whose accesses are known before it runs.
    pub(in crate::context) fn order_other_work(&mut self, task: &mut Task) {
        if !self.order.is_checked {
            return;
        }
        let accesses = match &task.operation.work {
            Work::Transfer(copy) => {
                self.findings.note_copy(&task.operation.origin);
                [self.rows(copy.from, copy.extent, false), self.rows(copy.to, copy.extent, true)].concat()
            }
            Work::Fill(fill) => self.rows(fill.to, fill.extent, true),
            Work::Allocate { address, .. } | Work::Free(address) => self.whole(*address),
            _ => Vec::new(),
        };
        self.order_step(task, accesses);
        // A graph's memory comes back, and must not before it is freed.
        if let Work::Free(address) = task.operation.work
            && self.memory_kind(address) != Some(MemoryKind::Graph)
        {
            self.whole(address).into_iter().for_each(|segment| self.order.history.forget(segment.base));
        }
    }

    pub(in crate::context) fn order_computation(&mut self, task: &mut Task, accesses: Vec<Access>) {
        if self.order.is_checked {
            self.order_step(task, accesses);
        }
    }

    pub(in crate::context) fn forget_accesses_to(&mut self, base: u64) {
        self.order.history.forget(base);
    }

    pub(in crate::context) fn start_host_function(&mut self, task: &mut Task) {
        if self.order.is_checked {
            self.observe_host();
            self.order_step(task, Vec::new());
            self.meet_host(task);
        }
    }

    /// At the start and the end of a host function.
    pub(in crate::context) fn meet_host(&mut self, task: &mut Task) {
        if task.is_awaited_unseen {
            task.clock.join(&self.order.host);
        }
        self.order.host.join(&task.clock);
        self.order.are_guards_stale = true;
    }

    fn order_step(&mut self, task: &mut Task, accesses: Vec<Access>) {
        let stamp = self.order.chains.place(&mut task.clock, task.chain);
        task.chain = Some(stamp.chain);
        if self.order.chains.has_overflowed {
            self.findings.leave_out("races among more than 1,024 streams with work in flight");
        }
        self.log(task);
        let party = Arc::new(Party::of(task));
        self.judge(&party, stamp, &mut task.clock, &accesses);
        self.note_accesses_to_guard(&task.clock, &accesses);
        self.order.history.record(&party, stamp, &task.clock, accesses);
        // A call with no stream frees at once.
        if matches!((&party.subject, &party.track), (Subject::Free, Track::Host)) {
            self.order.host.join(&task.clock);
        }
        self.compact_history(Some(&task.clock));
    }

    /// Reports each conflict, and goes on as if its wait were there, so that one missing wait gives one finding.
    pub(super) fn judge(&mut self, party: &Arc<Party>, stamp: Stamp, clock: &mut Clock, accesses: &[Access]) {
        for conflict in self.order.history.check(party, stamp, clock, accesses) {
            if !matches!(conflict.hazard, Hazard::Volatile | Hazard::Optimistic | Hazard::SameValue | Hazard::Unknown) {
                clock.include(conflict.sides[0].stamp);
            }
            self.report_conflict(conflict, std::convert::identity);
        }
    }

    /// `running` is the clock of the task that is out of the queue.
    pub(super) fn compact_history(&mut self, running: Option<&Clock>) {
        if !self.order.history.has_grown() {
            return;
        }
        let order = &mut self.order;
        let undone = || self.queue.tasks.iter().map(|task| &task.clock).chain(running);
        let mut floor = order.host.clone();
        undone().for_each(|clock| floor.meet(clock));
        let points = order.points.live();
        let live = points
            .iter()
            .filter_map(Point::reached)
            .flat_map(|reached| [Some(&reached.clock), reached.early.as_ref().map(|(_, clock)| clock)])
            .flatten();
        let live = live.chain(undone()).chain([&order.host, order.chains.tips()]).chain(&order.guards.flags_for_host);
        order.history.compact(&floor, live);
    }

    /// A write to all that was allocated at `base`. A graph's memory may not be there yet.
    fn whole(&self, base: u64) -> Vec<Access> {
        let segments = self.find_allocation(base).into_iter().flat_map(|(_, size, _)| Allocation::segments(base, size));
        segments.map(|(base, size)| Access::to_all(base, size, Strength::Plain)).collect()
    }

    /// One for each segment, and none for pageable memory.
    fn rows(&self, place: Place, extent: Extent, writes: bool) -> Vec<Access> {
        let Some(first) = place.rows(extent).next() else { return Vec::new() };
        let access = |Allocation { base, size, .. }| {
            let offset = |address: u64| address.saturating_sub(base).min(size) as u32;
            let bytes: Bytes = place.rows(extent).map(|row| offset(row)..offset(row + extent.width)).collect();
            let count = bytes.count();
            (count > 0).then(|| Access { base, manner: Manner::of_copy(writes, count), bytes, position: None })
        };
        self.device.segments(first).filter_map(access).collect()
    }
}

/// With a loop even a small launch may be long. But one that polls may well be waiting for a stream that is yet to come.
fn is_worth_listing(kernel: &ir::Kernel) -> bool {
    let goes_back = |(pc, instruction): (Pc, &Instruction)| instruction.successors(pc).iter().any(|next| *next <= pc);
    let polls = |instruction: &Instruction| instruction.op.order().is_some_and(|order| order.reads_flag);
    kernel.code.iter().any(polls) || !(0..).map(Pc).zip(&kernel.code).any(goes_back)
}
