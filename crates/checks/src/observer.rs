//! Hands each of the machine's events to the checks that want it.

use std::ops::ControlFlow;

use ir::{Barrier, CollectiveKind, Fence};
use machine::{
    Access, Active, AllocationId, AtomicEffect, BadAccess, BlockId, Gap, Group, Meeting, Memory, Observer, WarpId,
};

use crate::barriers::Barriers;
use crate::describe::Scene;
use crate::findings::Findings;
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
    bad_accesses: u32,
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
            bad_accesses: 0,
        }
    }

    /// Says what kept the checks from seeing all of the launch, if anything did.
    pub fn finish(self) -> Option<Gap> {
        self.races.gap().map(|message| Gap { message: message.into(), position: None })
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
    }

    fn block_finished(&mut self, block: BlockId) {
        self.races.block_finished(block);
        self.report_races();
        self.taint.block_finished(block);
    }

    #[inline(always)]
    fn instruction(&mut self, active: &Active) {
        if self.taint.is_in_play() {
            self.taint.instruction(active, self.findings);
        }
    }

    #[inline(always)]
    fn load(&mut self, active: &Active, access: &Access, memory: &[u8]) {
        self.races.load(active, access, memory);
        self.report_races();
        if self.taint.is_in_play() {
            self.taint.load(active, access, self.findings);
        }
    }

    #[inline(always)]
    fn store(&mut self, active: &Active, access: &Access, memory: &[u8]) {
        self.races.store(active, access, memory);
        self.report_races();
        if self.taint.is_in_play() {
            self.taint.store(active, access);
        }
    }

    fn atomic(&mut self, active: &Active, access: &Access, effect: &AtomicEffect) {
        self.races.atomic(active, access, effect);
        self.report_races();
        if self.taint.is_in_play() {
            self.taint.atomic(active, access, self.findings);
        }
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
    }

    fn fence(&mut self, active: &Active, fence: Fence) {
        self.races.fence(active, fence);
    }

    fn meeting(&mut self, meeting: &Meeting) {
        let masks_are_valid = masks::check(self.scene, self.findings, meeting);
        if meeting.kind == CollectiveKind::Sync {
            self.races.meeting(meeting);
        }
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

    fn barrier_completed(&mut self, block: BlockId, id: usize, waiters: u32, counted: bool) {
        self.races.barrier_completed(block, id, waiters, counted);
        self.barriers.completed(block, id);
    }
}
