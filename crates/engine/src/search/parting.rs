//! Finds where two runs of a launch part: the first instruction at which a thread gets other values.

use ir::{Kernel, Op, Pc};
use machine::{Group, Mask, Model, Plan, Strategy, Traced, WarpId, first_lane, lanes};
use report::{Parting, Site};
use rustc_hash::FxHashMap;

use super::replayer::Replayer;
use crate::settings::Scheduling;
use crate::value_types::show;
use checks::lanes_that;

/// Past so many, the rest of a run is not compared.
const MAX_VALUES: usize = 1 << 23;

/// A block and a warp in it.
type Warp = (u32, u32);

/// What threads get from other threads, in the order that each does.
pub(crate) struct Log<'k> {
    kernel: &'k Kernel,
    /// The lanes whose result is yet to be looked at.
    awaited: FxHashMap<Warp, Vec<Group>>,
}

impl<'k> Log<'k> {
    pub fn new(kernel: &'k Kernel) -> Log<'k> {
        Log { kernel, awaited: FxHashMap::default() }
    }

    /// Gives `receive` each lane of `step` that has just got a value, with where.
    pub fn step(&mut self, step: &Traced, mut receive: impl FnMut(Group, usize, u64)) {
        let awaited = self.awaited.entry((step.warp.block.index, step.warp.index)).or_default();
        awaited.retain_mut(|group| {
            let outputs = self.kernel[group.position.pc].op.outputs();
            for lane in lanes(group.lanes & step.group.lanes) {
                receive(
                    *group,
                    lane,
                    outputs
                        .iter()
                        .rev()
                        .fold(0u64, |all, reg| all.rotate_left(32) ^ u64::from(step.registers[*reg][lane])),
                );
            }
            group.lanes &= !step.group.lanes;
            group.lanes != 0
        });
        let instruction = &self.kernel[step.group.position.pc];
        // How often a flag is polled says nothing.
        let is_poll = instruction.op.order().is_some_and(|order| order.reads_flag);
        if !is_poll && (instruction.op.depends_on_order() || matches!(instruction.op, Op::Collective(_) | Op::Clock(_)))
        {
            awaited.push(Group {
                lanes: step.group.lanes & step.registers.lanes_passing(instruction.guard),
                ..step.group
            });
        }
    }
}

/// `None` if the launch comes out the same under `other`.
pub(crate) fn find(replayer: &mut Replayer, run: usize, other: &Scheduling, launch: u64) -> Option<Parting> {
    let under_other = |replayer: &mut Replayer, tracer: Option<&mut dyn FnMut(&Traced)>| {
        let mut strategy = other.token.as_ref().and_then(|token| token.strategy(replayer.reference.job.ticket.name));
        let strategy = strategy.as_deref_mut().map(|strategy| strategy as &mut dyn Strategy);
        let tracer = tracer.map(|tracer| tracer as &mut dyn FnMut(&Traced));
        replayer.run(Plan {
            model: other.model,
            fallthrough_first: other.fallthrough_first,
            strategy,
            tracer,
            ..Plan::default()
        })
    };
    let trial = under_other(replayer, None)?;
    let difference = trial.difference?;
    let context = replayer.context();

    let mut log = Log::new(context.kernel());
    let mut count = 0;
    let mut usual: FxHashMap<(Warp, usize), std::collections::VecDeque<(Pc, u64)>> = FxHashMap::default();
    let mut record = |step: &Traced| {
        log.step(step, |group, lane, value| {
            count += 1;
            if count < MAX_VALUES {
                usual
                    .entry(((step.warp.block.index, step.warp.index), lane))
                    .or_default()
                    .push_back((group.position.pc, value));
            }
        })
    };
    replayer.run(Plan { tracer: Some(&mut record), ..replayer.plan() });

    let mut log = Log::new(context.kernel());
    let mut first: Option<(WarpId, Group, [u64; 2])> = None;
    let mut compare = |step: &Traced| {
        let is_known = first.is_some();
        log.step(step, |group, lane, value| {
            let expected =
                usual.get_mut(&((step.warp.block.index, step.warp.index), lane)).and_then(|values| values.pop_front());
            if let Some((_, usual)) =
                expected.filter(|(pc, usual)| !is_known && *pc == group.position.pc && *usual != value)
            {
                first.get_or_insert((step.warp, Group { lanes: 0, ..group }, [value, usual])).1.lanes |=
                    (1 as Mask) << lane;
            }
        })
    };
    under_other(replayer, Some(&mut compare));

    let site: Option<Site> = first.filter(|_| trial.fault.is_none()).map(|(warp, group, [value, usual])| {
        let who = lanes_that(group.lanes, "get");
        let lane = first_lane(group.lanes);
        let outputs = context.kernel()[group.position.pc].op.outputs();
        let ty = outputs.first().and_then(|reg| replayer.types().get(*reg));
        let ty = ty.filter(|ty| ty.bytes().div_ceil(4) as usize == outputs.len());
        let [value, usual] = [value, usual].map(|bits| match ty {
            Some(ty) if show(value, ty) != show(usual, ty) => show(bits, ty),
            _ => format!("{bits:#x}"),
        });
        context
            .site(
                group.position,
                format!("in {}, {who} other values here: lane {lane} gets {value}, not {usual}", context.warp(warp)),
            )
            .by(context.lanes(warp, group.lanes, "get other values"))
    });
    Some(Parting {
        run,
        launch,
        kernel: context.kernel_name(),
        site,
        difference,
        reason: reason(other, trial.fault.is_some()).into(),
    })
}

fn reason(other: &Scheduling, stopped: bool) -> &'static str {
    match other.model {
        Model::Volta if other.token.is_some() => {
            "since Volta, lanes may part at any instruction; warps and blocks have always run in any order"
        }
        Model::OptIn if stopped => {
            "code for compute_60 has no yields, so lanes in a loop keep the rest of their warp from running even on a new GPU"
        }
        _ if stopped => {
            "before Volta a warp has one program counter: lanes in a loop never yield, and lanes cannot meet across instructions"
        }
        _ if other.fallthrough_first => {
            "the lanes that do not take a branch go first here; PTX leaves that order to the compiler"
        }
        Model::Fermi => "on Fermi, a path that returns early keeps the sides of a branch from rejoining",
        _ => {
            "before Volta, one side of a branch runs until it rejoins, and any lanes at a barrier stand for their warp"
        }
    }
}
