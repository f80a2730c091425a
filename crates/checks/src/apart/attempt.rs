//! One try at running a launch's blocks apart.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use machine::{Memory, Outcome, Plan};
use report::Mode;

use super::Claims;
use super::ledger::Ledger;
use crate::describe::Scene;
use crate::findings::Findings;
use crate::journal::Journal;
use crate::observer::AllChecks;
use crate::settings::Settings;
use crate::taint::GlobalTaint;
use crate::unchecked::Unchecked;
use crate::writable::Writable;

/// Each thread takes blocks about so many times, so that all end together.
const HELPINGS: u64 = 64;

#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    pub scene: Scene<'a>,
    pub settings: &'a Settings,
}

impl Attempt<'_> {
    /// `None` leaves memory as it was.
    pub(super) fn run(
        &self,
        threads: usize,
        shares_counters: bool,
        memory: &mut Memory,
        taint: &mut GlobalTaint,
    ) -> Option<(Outcome, Journal)> {
        let ledger =
            Arc::new(Ledger::new(Writable::of(self.scene.kernel(), self.scene.launch, memory), shares_counters));
        let (next, blocks) = (AtomicU64::new(0), self.scene.launch.blocks());
        let helping = blocks.div_ceil(threads as u64 * HELPINGS);
        let outcomes = taint.lend(|taint| {
            memory.share(threads, |memory| {
                let starts =
                    std::iter::repeat_with(|| next.fetch_add(helping, Relaxed)).take_while(|start| *start < blocks);
                let own = starts.flat_map(|start| start..blocks.min(start + helping)).map(|block| block as u32);
                self.work(&ledger, &mut own.take_while(|_| !ledger.is_spoiled()), memory, taint)
            })
        });
        let outcome = outcomes.into_iter().reduce(together)?;
        if ledger.is_spoiled() || self.settings.steps_passed(&outcome).is_some() {
            ledger.undo(memory);
            return None;
        }
        for allocation in
            outcome.touched.iter().filter_map(|id| memory.get(*id)).filter(|_| self.settings.mode == Mode::Check)
        {
            if !taint.shadow_of(allocation).is_all_defined() {
                ledger.for_each_written(allocation.id, |bytes| taint.define(allocation, bytes));
            }
        }
        Some((outcome, ledger.take_journal()))
    }

    /// One thread's part.
    fn work(
        &self,
        ledger: &Arc<Ledger>,
        blocks: &mut dyn Iterator<Item = u32>,
        memory: &mut Memory,
        taint: &GlobalTaint,
    ) -> Outcome {
        let (Attempt { scene, settings }, claims) = (*self, Claims::new(ledger));
        let plan = Plan { blocks: Some(blocks), ..settings.plan(scene.model) };
        let outcome = if self.settings.mode == Mode::Run {
            let mut observer = Unchecked { scene, claims: Some((claims, GlobalTaint::default())) };
            machine::launch(scene.executable, scene.launch, plan, memory, &mut observer)
        } else {
            let (spoiled, mut taint) = (ledger.clone(), taint.clone());
            let mut findings = Findings::new(Arc::new(move |_| spoiled.spoil()));
            let (outcome, _) = AllChecks::new(scene, memory, &mut findings, &mut taint).apart(claims).run(plan, memory);
            findings.flush();
            outcome
        };
        if !matches!(outcome.end, Ok(None)) || !outcome.output.is_empty() {
            ledger.spoil();
        }
        outcome
    }
}

fn together(mut all: Outcome, part: Outcome) -> Outcome {
    all.warp_instructions += part.warp_instructions;
    all.reached.iter_mut().zip(part.reached).for_each(|(all, part)| *all |= part);
    all.touched.extend(part.touched);
    all.touched.sort();
    all.touched.dedup();
    all
}
