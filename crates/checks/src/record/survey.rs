//! The first replay of a run: it keeps just enough of every step to say which ones matter.

use ir::{Op, Pc};
use machine::{Mask, Position, Traced, WARP_SIZE};
use report::recording::Mark;
use rustc_hash::FxHashMap;

use super::action::performers;
use super::clues::{Hunt, Past, remember};
use super::shot::Take;
use super::stage::{Stage, Warp, Watch, replay};
use crate::describe::lanes_that;
use crate::search::parting::Log;

/// Runs are held against each other only so far, and nothing else is looked for after that, unless it is a site.
const MOST_STATEMENTS: u64 = 200_000;
const MOST_VALUES: usize = 1 << 21;
/// A replay that ends before it has shown enough is made again, so many times as long.
const FIRST_STEPS: u64 = 250_000;
const GROWTH: u64 = 6;
/// Of one statement in one warp, so many runs are highlights: a shuffle loop has five.
const MOST_TURNS: u32 = 5;
const MOST_HIGHLIGHTS_OF_WARP: usize = 32;
const MOST_DELAYS: usize = 4;

/// The instruction, the value and the step's number.
type Received = (Pc, u64, u64);

#[derive(Default)]
pub(super) struct Survey {
    pub statements: u64,
    pub marks: Vec<(u64, Mark)>,
    /// Steps that help to explain the marked ones.
    pub context: Vec<u64>,
    /// Steps at which lanes meet or part.
    pub highlights: Vec<u64>,
    /// The headline of the fault that stopped the run.
    pub fault: Option<String>,
    pub is_cut_short: bool,
    /// Who ran what.
    path: Vec<(usize, Mask, Position)>,
    /// By warp and lane, what it got from others.
    values: FxHashMap<(usize, usize), Vec<Received>>,
    /// How many instructions of the launch come before every 1024th statement.
    progress: Vec<u64>,
    instructions: u64,
}

const STRIDE: u64 = 1024;

impl Survey {
    pub fn of(stage: &mut Stage, warps: &[Warp], take: &Take) -> Survey {
        let (longest, mut limit) = (stage.longest_run(), stage.steps_before(warps) * 5 / 4 + FIRST_STEPS);
        loop {
            let (survey, has_enough) = Survey::within(stage, warps, take, limit);
            if has_enough || limit >= longest {
                return survey;
            }
            limit = longest.min(limit.saturating_mul(GROWTH));
        }
    }

    fn within(stage: &mut Stage, warps: &[Warp], take: &Take, limit: u64) -> (Survey, bool) {
        let (kernel, mut survey) = (stage.scene.kernel(), Survey::default());
        let (mut watch, mut log, mut logged) = (Watch::new(kernel, warps), Log::new(kernel), 0);
        let mut hunt = take.trail.as_ref().map(|trail| Hunt::new(stage.scene, &stage.places, trail));
        let mut states = vec![State::default(); warps.len()];
        let trial = replay(&mut stage.lab, &take.scheduling, limit, &mut |step| {
            let Some(watched) = watch.see(step) else { return };
            let (number, state) = (watched.number, &mut states[watched.warp]);
            let (op, doers) = (&kernel[step.group.position.pc].op, performers(kernel, step));
            if watched.begins_statement && number.is_multiple_of(STRIDE) {
                survey.progress.push(watch.instructions);
            }
            survey.instructions = watch.instructions;
            if number < MOST_STATEMENTS {
                survey.path.extend(watched.begins_statement.then_some((
                    watched.warp,
                    step.group.lanes,
                    step.group.position,
                )));
                if logged < MOST_VALUES {
                    log.step(step, |group, lane, value| {
                        logged += 1;
                        let entry = (group.position.pc, value, state.pasts[lane].step);
                        survey.values.entry((watched.warp, lane)).or_default().push(entry);
                    });
                }
                survey.highlights.extend(state.is_highlight(op, step, doers).then_some(number));
                if std::mem::replace(&mut state.held, step.standing.held) != state.held
                    && survey.context.len() < MOST_DELAYS
                {
                    survey.context.push(number);
                }
            }
            remember(&mut state.pasts, op, step, number);
            hunt.iter_mut().for_each(|hunt| hunt.see(step, number, &state.pasts));
            state.has_exited = matches!(op, Op::Exit) && doers == step.standing.live;
        });

        let have_exited = states.iter().all(|state| state.has_exited);
        let has_enough = have_exited || watch.statements > MOST_STATEMENTS && hunt.as_ref().is_none_or(Hunt::is_over);
        if let Some((marks, context)) = hunt.map(Hunt::finish) {
            survey.marks = marks;
            survey.context.extend(context);
        }
        (survey.statements, survey.is_cut_short) = (watch.statements, trial.is_none() && !have_exited);
        survey.fault = trial.as_ref().and_then(|trial| Some(trial.fault.as_ref()?.message.clone()));
        let has_enough = has_enough || trial.is_some() || watch.instructions < limit;
        (survey, has_enough)
    }

    /// So many instructions of the launch take in the statement with this number, and the few after it.
    pub fn instructions_through(&self, number: u64) -> u64 {
        self.progress.get((number / STRIDE) as usize + 2).copied().unwrap_or(self.instructions) + 1
    }

    /// The first step at which the two runs have other lanes at work, or at other statements.
    pub fn departure_from(&self, other: &Survey) -> Option<u64> {
        let common = self.path.iter().zip(&other.path).take_while(|(ours, theirs)| ours == theirs).count();
        (common < self.path.len().max(other.path.len())).then_some(common as u64)
    }

    /// The first step at which lanes get other values than in `other`, and that step's number there.
    pub fn first_other_values(&self, other: &Survey, title: &str) -> Option<((u64, Mark), u64)> {
        let of_lane = |(key, ours): (&(usize, usize), &Vec<Received>)| {
            let mut pairs = ours.iter().zip(other.values.get(key)?).take_while(|(ours, theirs)| ours.0 == theirs.0);
            pairs.find(|(ours, theirs)| ours.1 != theirs.1).map(|(ours, theirs)| (ours.2, key.1, theirs.2))
        };
        let firsts: Vec<(u64, usize, u64)> = self.values.iter().filter_map(of_lane).collect();
        let &(number, _, there) = firsts.iter().min()?;
        let lanes = firsts.iter().filter(|first| first.0 == number).fold(0, |all, first| all | 1 << first.1);
        let label = format!("{} other values than under {title}, for the first time", lanes_that(lanes, "get"));
        Some(((number, Mark { label, lanes, site: None }), there))
    }
}

/// Of one warp.
#[derive(Clone, Default)]
struct State {
    pasts: [Past; WARP_SIZE],
    held: Mask,
    has_exited: bool,
    turns: FxHashMap<Pc, u32>,
    highlights: usize,
}

impl State {
    fn is_highlight(&mut self, op: &Op, step: &Traced, doers: Mask) -> bool {
        let most_turns = match op {
            _ if self.highlights == MOST_HIGHLIGHTS_OF_WARP => return false,
            Op::Collective(_) => MOST_TURNS,
            Op::ActiveMask(_) | Op::Barrier(_) | Op::Atomic(_) => 1,
            Op::Branch(_) | Op::Pop { .. } | Op::Exit if doers != 0 && doers != step.group.lanes => 2,
            _ if self.highlights == 0 => 1,
            _ => return false,
        };
        let turns = self.turns.entry(step.group.position.pc).or_default();
        *turns += 1;
        self.highlights += usize::from(*turns <= most_turns);
        *turns <= most_turns
    }
}
