//! Hands each of the machine's events to the checks that want it.

use std::ops::ControlFlow;

use ir::{Barrier, CollectiveKind, Copies, Fence};
use machine::{
    Access, Active, AllocationId, AtomicEffect, BadAccess, BlockId, Gap, Group, Meeting, Memory, Observer, Outcome,
    Plan, Position, Stretch, WarpId,
};

use crate::apart::Claims;
use crate::barriers::Barriers;
use crate::describe::Scene;
use crate::findings::Findings;
use crate::journal::Journal;
use crate::races::{self, Detector};
use crate::taint::{GlobalTaint, Taint};
use crate::{barriers, bounds, masks};

/// A loop that looks for something out of bounds may never find it, so a launch goes on only so often.
const BAD_ACCESSES_TO_TOLERATE: u32 = 100_000;

pub(crate) struct AllChecks<'a> {
    scene: Scene<'a>,
    findings: &'a mut Findings,
    races: Detector<'a>,
    taint: Taint<'a>,
    barriers: Barriers,
    journal: Journal,
    /// Where blocks run apart, these keep the journal.
    claims: Option<Claims<'a>>,
    bad_accesses: u32,
    in_lockstep: bool,
    /// The size of the place that the current atomic is in.
    place_size: usize,
}

impl<'a> AllChecks<'a> {
    pub fn new(scene: Scene<'a>, memory: &Memory, findings: &'a mut Findings, taint: &'a mut GlobalTaint) -> Self {
        let races = Detector::new(&scene.executable.kernel, scene.launch, memory);
        AllChecks {
            scene,
            findings,
            races,
            taint: Taint::new(scene, taint),
            barriers: Barriers::default(),
            journal: Journal::default(),
            claims: None,
            bad_accesses: 0,
            in_lockstep: scene.model.has_stack(),
            place_size: 0,
        }
    }

    /// Leaves what blocks do to each other to `claims`.
    pub fn apart(mut self, claims: Claims<'a>) -> Self {
        (self.claims, self.races.is_apart) = (Some(claims), true);
        self
    }

    /// Runs the launch. The journal can undo it.
    pub fn run(mut self, plan: Plan, memory: &mut Memory) -> (Outcome, Journal) {
        let mut outcome = machine::launch(self.scene.executable, self.scene.launch, plan, memory, &mut self);
        if let (Ok(None), Some(message)) = (&outcome.end, self.races.gap()) {
            outcome.end = Err(Gap { message: message.into(), position: None });
        }
        (outcome, self.journal)
    }

    #[inline(always)]
    fn report_races(&mut self) {
        if !self.races.found.is_empty() {
            races::report(self.scene, self.findings, &mut self.races.found);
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
        match &mut self.claims {
            Some(claims) if self.taint.has_tainted_global => claims.spoil(),
            Some(claims) => claims.block_finished(),
            None => {}
        }
    }

    fn pulse(&mut self, block: u32) -> Result<(), String> {
        self.claims.iter().try_for_each(Claims::pulse)?;
        self.scene.meter.pulse(self.scene, block)
    }

    #[inline(always)]
    fn passes_over(&mut self, warp: WarpId, start: Position, stretch: &Stretch) -> bool {
        !self.in_lockstep && self.races.passes_over(warp, start, stretch) && self.taint.passes_over(warp, stretch)
    }

    #[inline(always)]
    fn instruction(&mut self, active: &Active) {
        if self.in_lockstep {
            self.races.in_lockstep(active);
        }
        if self.taint.is_in_play() {
            self.taint.instruction(active, self.findings);
        }
    }

    #[inline(always)]
    fn load(&mut self, active: &Active, access: &Access, memory: &[u8]) {
        self.races.load(active, access, memory);
        self.report_races();
        if let Some(claims) = &mut self.claims {
            claims.read(active, access);
        }
        self.taint.load(active, access, memory.len(), self.findings);
    }

    #[inline(always)]
    fn store(&mut self, active: &Active, access: &Access, memory: &[u8]) {
        self.races.store(active, access, memory);
        self.report_races();
        match &mut self.claims {
            Some(claims) => claims.write(active, access, memory, self.taint.global),
            None => self.journal.before_write(active.position.pc, access, memory, self.taint.global),
        }
        self.taint.store(active, access, memory.len());
    }

    fn before_atomic(&mut self, active: &Active, access: &Access, memory: &[u8]) {
        let pc = active.position.pc;
        match (&mut self.claims, self.scene.kernel()[pc].op.order()) {
            (Some(claims), Some(order)) => claims.update(active, access, order, memory, self.taint.global),
            _ => self.journal.before_write(pc, access, memory, self.taint.global),
        }
        self.place_size = memory.len();
    }

    fn atomic(&mut self, active: &Active, access: &Access, effect: &AtomicEffect) {
        self.races.atomic(active, access, effect);
        self.report_races();
        self.taint.atomic(active, access, self.place_size, self.findings);
    }

    fn bad_access(&mut self, access: &BadAccess) -> ControlFlow<()> {
        self.bad_accesses += 1;
        if self.bad_accesses > BAD_ACCESSES_TO_TOLERATE {
            return ControlFlow::Break(());
        }
        bounds::report(self.scene, self.findings, access);
        ControlFlow::Continue(())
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

    fn meeting(&mut self, meeting: &Meeting) {
        let masks_are_valid = masks::check(self.scene, self.findings, meeting);
        self.races.meeting(meeting);
        if meeting.kind == CollectiveKind::Matrix {
            barriers::check_whole_warp(self.scene, self.findings, meeting);
        }
        self.taint.meeting(meeting, masks_are_valid);
    }

    #[inline]
    fn barrier_reached(&mut self, warp: WarpId, id: usize, barrier: &Barrier, groups: &[Group]) {
        self.races.barrier_reached(warp, id, barrier, groups);
        self.barriers.reached(self.scene, self.findings, warp, id, groups);
    }

    fn block_synchronised(&mut self, block: BlockId, warps: u32) {
        self.races.barrier_completed(block, 0, warps, false);
    }

    fn barrier_completed(&mut self, block: BlockId, id: usize, waiters: u32, counted: bool) {
        self.races.barrier_completed(block, id, waiters, counted);
        self.barriers.completed(block, id);
    }
}
