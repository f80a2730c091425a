//! Runs one launch again and again from the memory it began with, checks on, and says how each run came out.

use std::cell::OnceCell;
use std::sync::Arc;

use crate::schedules::{Delay, FixedDelays};
use checks::{Usage, Writable};
use ir::{Op, Type};
use machine::{AllocationId, Detached, Memory, MemoryObject, Model, Outcome, Plan, Position, Strategy, Switch};
use report::{Finding, Severity};
use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_64;

use crate::journal::{Mismatch, Undo};
use crate::run::{Execution, Job, Shared, Ticket, never_pauses};
use crate::value_types::{ValueTypes, show};
use checks::LaunchContext;
use checks::explain_fault;
use checks::{Draft, Findings};

use checks::GlobalTaint;

/// What a run costs beyond its instructions, and what each switch does, in instructions.
const COST_OF_RUN: u64 = 500;
const COST_OF_SWITCH: u64 = 30;
/// Parted lanes run an instruction each, so a run may take this many more than twice the reference run's.
const SPARE_STEPS: u64 = 2_000_000;

/// The run whose results the program gets.
#[derive(Clone)]
pub(crate) struct ReferenceRun<'a> {
    pub job: Job<'a>,
    pub outcome: &'a Outcome,
    pub undo: Undo,
    /// As [`Execution`] has them.
    pub first_blocks: &'a [u32],
}

/// Runs a launch again and again. Memory is as it was before the launch for as long as this lives.
pub(crate) struct Replayer<'a> {
    pub reference: ReferenceRun<'a>,
    pub(super) memory: &'a mut Memory,
    pub(super) taint: &'a mut GlobalTaint,
    /// The readers whose values a run with the reference run's outcome has dropped, or only steered by.
    excused: FxHashSet<Position>,
    /// Whether races of reads are decided by replays. If not, they count as errors.
    pub settles: bool,
    /// The memory that the host can see, while replays work on copies of it.
    detached: Vec<Detached>,
    /// What all runs so far have cost.
    pub work: u64,
    types: OnceCell<ValueTypes<'a>>,
    /// Whether the reference run is to be done again in the end.
    redoes: bool,
}

/// How a launch came out under another schedule.
pub(crate) struct Trial {
    pub switches: Vec<Switch>,
    pub fallthrough_first: bool,
    /// Equal for equal outcomes, and 0 for the reference run's.
    pub digest: u64,
    pub difference: Option<String>,
    pub errors: Vec<Draft>,
    /// The pairs of accesses that raced, each in the order that they ran.
    pub races: Vec<[Position; 2]>,
    /// What stopped it, if a fault did.
    pub fault: Option<Finding>,
}

impl ReferenceRun<'_> {
    pub fn has_run(&self, is_it: impl Fn(&Op) -> bool) -> bool {
        self.job
            .context
            .kernel()
            .code
            .iter()
            .zip(&self.outcome.reached)
            .any(|(instruction, reached)| *reached && is_it(&instruction.op))
    }
}

impl<'a> Replayer<'a> {
    pub fn new(mut reference: ReferenceRun<'a>, memory: &'a mut Memory, taint: &'a mut GlobalTaint) -> Replayer<'a> {
        let LaunchContext { executable, launch, .. } = reference.job.context;
        let writable = Writable::of(&executable.kernel, launch, memory);
        let is_used = |id: &AllocationId| writable.contains(*id) || reference.outcome.touched.contains(id);
        let seen_by_host: Vec<AllocationId> = memory.host_visible().filter(is_used).collect();
        let detached = seen_by_host.iter().filter_map(|id| memory.detach(*id)).collect();
        seen_by_host.iter().for_each(|id| reference.undo.follow(memory, *id));
        reference.undo.swap(memory, taint);
        Replayer {
            reference,
            memory,
            taint,
            excused: FxHashSet::default(),
            settles: false,
            detached,
            work: 0,
            types: OnceCell::new(),
            redoes: true,
        }
    }

    /// For a run that was made within another replayer, whose memory it leaves as it was.
    pub fn nested(mut reference: ReferenceRun<'a>, memory: &'a mut Memory, taint: &'a mut GlobalTaint) -> Replayer<'a> {
        reference.undo.swap(memory, taint);
        Replayer {
            reference,
            memory,
            taint,
            excused: FxHashSet::default(),
            settles: false,
            detached: Vec::new(),
            work: 0,
            types: OnceCell::new(),
            redoes: false,
        }
    }

    pub fn context(&self) -> LaunchContext<'a> {
        self.reference.job.context
    }

    pub fn types(&self) -> &ValueTypes<'a> {
        self.types.get_or_init(|| ValueTypes::of(self.context().kernel()))
    }

    pub(super) fn job(&self) -> Job<'a> {
        Job { ticket: Ticket { records_accesses: false, ..self.reference.job.ticket }, ..self.reference.job }
    }

    pub fn has_run(&self, is_it: impl Fn(&Op) -> bool) -> bool {
        self.reference.has_run(is_it)
    }

    /// The work at which to stop, having done so many more runs like the reference run, or for a short one `least` more.
    pub fn allowance(&self, runs: u64, least: u64) -> u64 {
        self.work + (runs * self.reference.outcome.warp_instructions).max(least)
    }

    /// The reference run's own plan.
    pub fn plan<'p>(&self) -> Plan<'p> {
        let max_steps = Some(2 * self.reference.outcome.warp_instructions + SPARE_STEPS);
        Plan { max_steps, ..self.reference.job.plan() }
    }

    pub fn steer(&mut self, strategy: &mut dyn Strategy) -> Option<Trial> {
        self.run(Plan { strategy: Some(strategy), ..self.plan() })
    }

    /// `None` if the run was given up, took too long or came to something that is not modelled.
    pub fn run(&mut self, plan: Plan) -> Option<Trial> {
        let context = LaunchContext { model: plan.model, ..self.context() };
        let fallthrough_first = plan.fallthrough_first;
        let mut findings = Findings::new(Arc::new(drop));
        let job = self.job();
        let shared = Shared { memory: self.memory, taint: self.taint, findings: &mut findings };
        let Execution { outcome, undo, .. } = job.run_checked(plan, shared, &mut never_pauses);
        let mut undo = undo.expect("a replay does not pause");
        self.work += COST_OF_RUN + outcome.warp_instructions + COST_OF_SWITCH * outcome.switches.len() as u64;
        let mismatch = undo.memory.compare(&self.reference.undo.memory, self.memory);
        undo.swap(self.memory, self.taint);

        let fault = outcome.end.ok()?.map(|fault| explain_fault(context, &fault));
        let usual_fault =
            self.reference.outcome.end.as_ref().ok()?.as_ref().map(|fault| explain_fault(self.context(), fault));
        let [ours, usual] = [&fault, &usual_fault].map(|fault| fault.as_ref().map(|draft| &draft.finding.message));
        let (digest, difference) = match (ours, mismatch) {
            _ if ours != usual => {
                let words =
                    ours.map_or("the kernel runs to its end".into(), |fault| format!("the kernel stops: {fault}"));
                (xxh3_64(words.as_bytes()), Some(words))
            }
            (None, Some((digest, mismatch))) => (digest, Some(self.describe(&mismatch, context.model))),
            _ => (0, None),
        };
        let races = findings.races();
        if self.settles && fault.is_none() {
            if digest == 0 {
                findings.settle(|read| self.excused.contains(&read).then_some(Usage::Dropped));
            }
            let readers = findings.suspects.readers();
            let delays: Vec<Delay> = outcome.switches.iter().map(Delay::of).collect();

            self.settle(&mut findings, (context.model, fallthrough_first), || {
                Some(Box::new(FixedDelays::new(&delays)))
            });
            if findings.all().all(|finding| finding.severity != Severity::Error) {
                self.excused.extend(readers.keys());
            }
        }
        fault.iter().for_each(|fault| _ = findings.add(fault.clone()));
        findings.flush();
        Some(Trial {
            switches: outcome.switches,
            fallthrough_first,
            digest,
            difference,
            errors: findings.into_errors(),
            races,
            fault: fault.map(|fault| fault.finding),
        })
    }

    /// PTX keeps no names of arguments, and a store names the size of an integer but not its sign.
    fn describe(&self, mismatch: &Mismatch, model: Model) -> String {
        let context = self.context();
        let allocation = self.memory.get(mismatch.allocation);
        let object = context
            .object(MemoryObject::Global(mismatch.allocation), allocation.map_or(0, |allocation| allocation.base));
        let store = context.kernel().text(mismatch.writer);
        let named = store.split(['.', ' ']).find_map(Type::named).unwrap_or(Type::U32).element();
        let inferred = self.types().written_by(mismatch.writer);
        let ty = match (inferred, named) {
            (Some(float @ (Type::F16 | Type::Bf16 | Type::F32 | Type::F64)), _) if !named.is_float() => float,
            (Some(Type::U8 | Type::U16 | Type::U32 | Type::U64), _) => named,
            (_, Type::U8) => Type::S8,
            (_, Type::U16) => Type::S16,
            (_, Type::U32) => Type::S32,
            (_, Type::U64) => Type::S64,
            _ => named,
        };
        let size = ty.bytes() as usize;
        let [found, usual] = mismatch.words.map(|word| show(word >> (mismatch.offset % 8 / size * size * 8), ty));
        let usually =
            if model == context.model { "in lockstep".into() } else { format!("under {}", context.model.name()) };
        let sample = self
            .reference
            .job
            .blocks
            .map(|blocks| format!("after {} of the blocks, ", blocks.len()))
            .unwrap_or_default();
        format!("{sample}element {} of {object} is {found}, {usually} {usual}", mismatch.offset / size)
    }
}

impl Drop for Replayer<'_> {
    fn drop(&mut self) {
        if self.redoes {
            self.reference.undo.swap(self.memory, self.taint);
        }
        self.detached.drain(..).for_each(|detached| self.memory.reattach(detached));
    }
}
