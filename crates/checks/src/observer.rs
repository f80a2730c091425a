//! Hands each of the machine's events to the checks that want it.

use std::ops::ControlFlow;

use ir::{Barrier, CollectiveKind, Copies, Fence, Function, Handshake, Op};
use machine::{
    Access, Active, AllocationId, AtomicEffect, BadAccess, BlockId, CollectiveEvent, Factor, Group, Memory, Observer,
    Outcome, Position, Transfer, Unsupported, View, WarpId,
};

use rustc_hash::FxHashMap;

use crate::barriers::BarrierCheck;
use crate::context::LaunchContext;
use crate::findings::Findings;
use crate::peers::PeerCheck;
use crate::races::{self, Detector, Usage};
use crate::taint::{Following, GlobalTaint, Taint, TaintJournal};
use crate::{barriers, bounds, masks};

/// A loop that looks for something out of bounds may never find it, so a launch goes on only so often.
const BAD_ACCESSES_TO_TOLERATE: u32 = 100_000;

/// Every check, for one run of one launch.
pub struct AllChecks<'a> {
    context: LaunchContext<'a>,
    findings: &'a mut Findings,
    races: Detector<'a>,
    taint: Taint<'a>,
    barriers: BarrierCheck,
    /// `None` unless the kernel has addresses in other blocks.
    peers: Option<PeerCheck>,
    bad_accesses: u32,
    in_lockstep: bool,
    has_products: bool,
    /// The size of the place that the current atomic is in.
    object_size: usize,
}

/// What a checked run leaves besides its findings.
pub struct Aftermath {
    /// Takes back what it did to the definedness of global memory.
    pub journal: TaintJournal,
    /// Whether it left an undefined value in global memory.
    pub has_tainted_global: bool,
    /// What became of the values of the reads that it followed.
    pub usages: FxHashMap<Position, Usage>,
    /// Why faults may have been missed, if they may.
    pub unsupported: Option<Unsupported>,
}

impl<'a> AllChecks<'a> {
    pub fn new(
        context: LaunchContext<'a>,
        memory: &Memory,
        findings: &'a mut Findings,
        taint: &'a mut GlobalTaint,
    ) -> Self {
        let races = Detector::new(&context.executable.kernel, context.launch, memory);
        AllChecks {
            context,
            findings,
            races,
            taint: Taint::new(context, taint),
            barriers: BarrierCheck::default(),
            peers: context.kernel().cluster.reaches_peers.then(PeerCheck::default),
            bad_accesses: 0,
            in_lockstep: context.model.has_stack(),
            has_products: context.kernel().code.iter().any(|instruction| matches!(instruction.op, Op::Product(_))),
            object_size: 0,
        }
    }

    /// For a caller who sees to it that no two blocks touch the same bytes, and who does not undo the run.
    pub fn with_isolated_blocks(mut self) -> Self {
        self.races.has_isolated_blocks = true;
        self.taint.journal = None;
        self
    }

    /// Follows the values of racing reads, and of nothing else.
    pub fn following(mut self, following: Following<'a>) -> Self {
        self.taint.following = Some(following);
        self.races.keeps_every_read = true;
        self
    }

    /// What it shares with other launches, for those that run while its own is paused.
    pub fn shared(&mut self) -> (&mut Findings, &mut GlobalTaint) {
        (self.findings, self.taint.global)
    }

    pub fn finish(mut self, outcome: &Outcome, memory: &Memory) -> Aftermath {
        self.taint.follow_to_host(outcome, memory);
        Aftermath {
            usages: self.taint.following.map(|following| following.usages()).unwrap_or_default(),
            journal: self.taint.journal.unwrap_or_default(),
            has_tainted_global: self.taint.has_tainted_global,
            unsupported: self
                .races
                .unsupported()
                .map(|message| Unsupported { message: message.into(), position: None }),
        }
    }

    #[inline(always)]
    fn check_peers(&mut self, active: &Active, access: &Access) {
        if let Some(peers) = &mut self.peers {
            peers.access(self.context, self.findings, active, access);
        }
    }

    #[inline(always)]
    fn report_races(&mut self) {
        if !self.races.found.is_empty() {
            races::report(self.context, self.findings, &mut self.races.found);
        }
    }
}

impl Observer for AllChecks<'_> {
    fn block_started(&mut self, block: BlockId) {
        self.races.block_started(block);
        self.taint.block_started(block);
    }

    fn block_finished(&mut self, block: BlockId) {
        self.races.block_finished(block);
        self.report_races();
        self.taint.block_finished(block);
    }

    #[inline(always)]
    fn instruction(&mut self, active: &Active) {
        if self.in_lockstep {
            self.races.in_lockstep(active);
        }
        if self.has_products {
            self.races.check_registers(active);
            self.report_races();
        }
        if self.taint.is_in_play() {
            self.taint.instruction(active, self.findings);
        }
    }

    #[inline(always)]
    fn load(&mut self, active: &Active, access: &Access, memory: View) {
        self.races.load(active, access, memory);
        self.report_races();
        self.check_peers(active, access);
        self.taint.load(active, access, memory.len(), self.findings);
        if self.taint.following.is_some() {
            self.taint.load_racy(active, access, self.races.now());
        }
    }

    #[inline(always)]
    fn store(&mut self, active: &Active, access: &Access, memory: View) {
        self.races.store(active, access, memory);
        self.report_races();
        self.check_peers(active, access);
        self.taint.store(active, access, memory.len());
    }

    fn before_atomic(&mut self, _: &Active, _: &Access, memory: View) {
        self.object_size = memory.len();
    }

    fn atomic(&mut self, active: &Active, access: &Access, effect: &AtomicEffect) {
        self.races.atomic(active, access, effect);
        self.report_races();
        self.check_peers(active, access);
        self.taint.atomic(active, access, effect, self.object_size, self.findings);
    }

    fn bad_access(&mut self, access: &BadAccess) -> ControlFlow<()> {
        self.bad_accesses += 1;
        if self.bad_accesses > BAD_ACCESSES_TO_TOLERATE {
            return ControlFlow::Break(());
        }
        bounds::report(self.context, self.findings, access);
        ControlFlow::Continue(())
    }

    fn poll(&mut self, _: u32) -> Result<(), String> {
        match &self.taint.following {
            Some(following) if following.has_error() => Err("a racing read is used".into()),
            _ => Ok(()),
        }
    }

    fn called(&mut self, active: &Active, function: &Function) {
        self.taint.called(active, function);
    }

    fn freed(&mut self, allocation: AllocationId) {
        self.races.freed(allocation);
        self.taint.global.forget(allocation);
    }

    fn fence(&mut self, active: &Active, fence: Fence) {
        self.races.fence(active, fence);
    }

    fn copies(&mut self, active: &Active, copies: Copies) {
        self.races.copies(active, copies);
    }

    fn bulk_copy(&mut self, active: &Active, transfer: &Transfer, memory: View) {
        self.races.bulk_copy(active, transfer, memory);
        self.report_races();
        if let Some(peers) = &mut self.peers {
            peers.bulk_copy(self.context, self.findings, active, transfer);
        }
        self.taint.bulk_copy(active, transfer);
    }

    fn product(&mut self, active: &Active, a: Option<&Factor>, b: &Factor) {
        self.races.product(active, a, b);
        self.report_races();
        self.taint.product(active, a, b);
    }

    fn handshake(&mut self, active: &Active, handshake: Handshake) {
        self.races.handshake(active, handshake);
    }

    fn collective(&mut self, event: &CollectiveEvent) {
        let masks_are_valid = masks::check(self.context, self.findings, event);
        self.races.collective(event);
        if event.kind == CollectiveKind::Matrix {
            barriers::check_whole_warp(self.context, self.findings, event);
        }
        self.taint.collective(event, masks_are_valid);
    }

    #[inline]
    fn barrier_reached(&mut self, warp: WarpId, id: usize, barrier: &Barrier, groups: &[Group]) {
        self.races.barrier_reached(warp, id, barrier, groups);
        self.barriers.reached(self.context, self.findings, warp, id, groups);
    }

    fn block_synchronised(&mut self, block: BlockId, warps: u32) {
        self.races.barrier_completed(block, 0, warps, false);
    }

    fn barrier_completed(&mut self, block: BlockId, id: usize, waiters: u32, counted: bool) {
        self.races.barrier_completed(block, id, waiters, counted);
        self.barriers.completed(block, id);
    }
}
