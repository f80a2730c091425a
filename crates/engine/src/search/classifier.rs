//! What it means that a launch with no error comes out otherwise under another schedule.
//!
//! An error that a check finds there is an error. Other memory is one too, unless the kernel uses a value that may
//! rightly vary. Then it is a note, whose schedules are for the program's own check to judge.

use ir::{AtomicOperation, Op, Space, Strength};
use machine::Position;
use report::{Detail, Kind, Severity, Witness};

use super::replayer::{Replayer, Trial};
use crate::schedules::Choices;
use checks::{Draft, Findings, Summary};

/// Of each kind, for the program's own check.
const MAX_OUTCOMES: usize = 24;
/// Each costs a whole run of the program, however small the sample was that showed it.
const MAX_SAMPLED_OUTCOMES: usize = 3;
const MAX_SITES: usize = 4;
/// A note's further witnesses are seldom shown, so they are shrunk only while that costs little.
const FEW_SWITCHES: usize = 40;
const MAX_WORK_FOR_ALTERNATIVES: u64 = 2_000_000;

/// Turns the trials of one launch into findings.
pub(super) struct OutcomeClassifier {
    /// The strong accesses and the instructions that see convergence, as far as they are known.
    pub sites: Vec<Position>,
    outcomes: Vec<(Kind, u64)>,
    pub has_error: bool,
    has_optimistic_read: bool,
}

impl OutcomeClassifier {
    /// An error that the launch has already explains whatever other schedules show.
    pub fn new(&Summary { has_error, has_optimistic_read, .. }: &Summary) -> OutcomeClassifier {
        OutcomeClassifier { sites: Vec::new(), outcomes: Vec::new(), has_error, has_optimistic_read }
    }

    pub fn has_outcomes(&self) -> bool {
        !self.outcomes.is_empty()
    }

    /// Whether more trials could add nothing.
    pub fn is_sated(&self, replayer: &Replayer) -> bool {
        replayer.reference.job.blocks.is_some() && self.outcomes.len() >= MAX_SAMPLED_OUTCOMES
    }

    /// `parts_lanes` says whether `maker` may have parted lanes that ran together in the reference run.
    pub fn classify(
        &mut self,
        replayer: &mut Replayer,
        trial: &Trial,
        maker: Option<&Choices>,
        parts_lanes: bool,
        findings: &mut Findings,
    ) {
        let is_sample = replayer.reference.job.blocks.is_some();
        let shows_error = || !trial.errors.is_empty() || trial.digest != 0 && !replayer.has_run(may_rightly_vary);
        self.has_error |= is_sample && shows_error();
        if self.has_error {
            return;
        }
        // What follows the first error may only follow from it.
        if let Some(error) = trial.errors.first() {
            let shows = |other: &Trial| {
                other.errors.iter().any(|other| other.joins(error)) && (other.digest != 0 || trial.digest == 0)
            };
            let witness = replayer.witness(trial, maker, shows);
            let id = findings.add(error.clone());
            self.has_error = true;
            return findings.prove(id, Witness { parts_lanes, ..witness });
        }
        let blames_mask = parts_lanes && replayer.has_run(Op::sees_convergence);
        let kind = if blames_mask { Kind::ConvergenceAssumed } else { Kind::ScheduleDependent };
        let known = || self.outcomes.iter().filter(|(known, _)| *known == kind);
        if trial.digest == 0 || known().count() == MAX_OUTCOMES || known().any(|(_, digest)| *digest == trial.digest) {
            return;
        }
        self.has_error = !self.has_optimistic_read && !replayer.has_run(may_rightly_vary);
        let is_first = known().count() == 0;
        self.outcomes.push((kind, trial.digest));
        let is_cheap = trial.switches.len() < FEW_SWITCHES && replayer.work < MAX_WORK_FOR_ALTERNATIVES;
        let witness = match (self.has_error, is_first || maker.is_none() || is_cheap) {
            _ if is_sample => replayer.as_it_is(trial, maker),
            (true, _) => replayer.witness(trial, maker, |shorter| shorter.digest != 0),
            (false, true) => replayer.witness(trial, maker, |shorter| shorter.digest == trial.digest),
            (false, false) => replayer.as_it_is(trial, maker),
        };
        let mut draft = self.explain(replayer, kind);
        // Lines at which the schedule switches are the likeliest culprits.
        draft.finding.sites.sort_by_key(|site| !witness.switches.iter().any(|switch| switch.same_line(site)));
        draft.finding.sites.truncate(MAX_SITES);
        draft.finding.count = is_first.into();
        let id = findings.add(draft);
        findings.prove(id, Witness { parts_lanes, ..witness });
    }

    fn explain(&self, replayer: &Replayer, kind: Kind) -> Draft {
        let context = replayer.context();
        let blames_mask = kind == Kind::ConvergenceAssumed;
        let label = match blames_mask {
            true => "this tells only which lanes happen to be here together",
            false => "other threads may come before or after this",
        };
        let mut sites = Vec::new();
        for position in
            self.sites.iter().filter(|position| context.kernel()[position.pc].op.sees_convergence() == blames_mask)
        {
            let site = context.site(*position, label);
            if !sites.iter().any(|known| site.same_line(known)) {
                sites.push(site);
            }
        }
        let mut draft = match blames_mask {
            true => Draft::new(kind, context.kernel_name(), "the result depends on what `__activemask()` returns", sites)
                .detail(Detail::ActiveMask)
                .note("since Volta the lanes on one path may part at any instruction, so the active mask may be any part of them, and another at each call")
                .help("find the lanes that belong together before the branch that leads here:\nunsigned mask = __ballot_sync(0xffffffff, condition);"),
            false => Draft::new(kind, context.kernel_name(), "the result depends on the order in which threads run", sites)
                .note("no two accesses race, but each is atomic only by itself: other threads may run between any two")
                .help("make a test and the update that rests on it one atomic step, such as `atomicCAS`, or order the threads with a barrier"),
        };
        draft.finding.severity = if self.has_error { Severity::Error } else { Severity::Note };
        Draft { joins_any: true, ..draft }
    }
}

/// Atomics hand out slots in any order, sums of floats depend on theirs, and any thread may win an exchange.
fn may_rightly_vary(op: &Op) -> bool {
    match op {
        Op::Atomic(atomic) => {
            let replaces = matches!(atomic.operation, AtomicOperation::Exchange | AtomicOperation::CompareAndSwap);
            atomic.result.is_some() || atomic.ty.is_float() || replaces
        }
        Op::Bulk(copy) => copy.reduction.is_some(),
        Op::Store(store) => matches!(store.order.strength, Strength::Atomic(_)),
        Op::Load(load) if load.order.strength == Strength::Volatile => {
            load.order.reads_flag || load.address.space != Space::Shared
        }
        Op::Load(load) => load.order.is_strong(),
        op => matches!(op, Op::Clock(_) | Op::Malloc { .. }),
    }
}
