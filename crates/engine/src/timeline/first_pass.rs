//! The first replay of a run: it keeps just enough of every step to say which ones matter.

use ir::{Op, Pc};
use machine::{Mask, Position, Traced, WARP_SIZE};
use report::recording::Mark;
use rustc_hash::FxHashMap;

use super::action::performers;
use super::overtaking::{AccessLog, LaneAccess};
use super::request::Run;
use super::session::{Session, StatementCounter, Warp, replay};
use super::sites::{Past, SiteFinder, remember};
use crate::search::parting::Log;
use checks::lanes_that;

/// Runs are held against each other only so far, and nothing else is looked for after that, unless it is a site.
const MAX_STATEMENTS: u64 = 200_000;
const MAX_VALUES: usize = 1 << 21;
/// A replay that ends before it has shown enough is made again, so many times as long.
const FIRST_STEPS: u64 = 250_000;
const GROWTH: u64 = 6;
/// Of one statement in one warp, so many runs are highlights: a shuffle loop has five.
const MAX_TURNS: u32 = 5;
const MAX_HIGHLIGHTS_OF_WARP: usize = 32;
const MAX_DELAYS: usize = 4;

/// The instruction, the value and the step's number.
type Received = (Pc, u64, u64);

/// What the first replay of a run has seen.
#[derive(Default)]
pub(super) struct FirstPass {
    pub statements: u64,
    pub marks: Vec<(u64, Mark)>,
    /// Steps that help to explain the marked ones.
    pub context: Vec<u64>,
    /// Steps at which lanes meet or part.
    pub highlights: Vec<u64>,
    /// The headline of the fault that stopped the run.
    pub fault: Option<String>,
    pub is_cut_short: bool,
    /// On the lines of a race.
    pub accesses: Vec<LaneAccess>,
    /// For the [`Track`](report::recording::Track)'s fields of these names.
    pub start: Option<u64>,
    pub gist: Option<String>,
    /// Who ran what.
    path: Vec<(usize, Mask, Position)>,
    /// By warp and lane, what it got from others.
    values: FxHashMap<(usize, usize), Vec<Received>>,
    /// How many instructions of the launch come before every 1024th statement.
    progress: Vec<u64>,
    instructions: u64,
}

const STRIDE: u64 = 1024;

impl FirstPass {
    pub fn of(session: &mut Session, warps: &[Warp], run: &Run) -> FirstPass {
        let longest = session.longest_run();
        let mut limit = session.steps_before(warps) * 5 / 4 + FIRST_STEPS;
        loop {
            let (first_pass, has_enough) = FirstPass::within(session, warps, run, limit);
            if has_enough || limit >= longest {
                return first_pass;
            }
            limit = longest.min(limit.saturating_mul(GROWTH));
        }
    }

    fn within(session: &mut Session, warps: &[Warp], run: &Run, limit: u64) -> (FirstPass, bool) {
        let kernel = session.context.kernel();
        let mut first_pass = FirstPass::default();
        let mut watch = StatementCounter::new(kernel, warps);
        let mut log = Log::new(kernel);
        let mut logged = 0;
        let mut finder = run.query.as_ref().map(|query| SiteFinder::new(session.context, &session.places, query));
        let race = run.query.as_ref().and_then(|query| Some((&query.sites, query.accesses?)));
        let mut accesses = race.map(|(sites, kinds)| AccessLog::new(session.context, sites, kinds));
        let mut states = vec![State::default(); warps.len()];
        let trial = replay(&mut session.replayer, &run.scheduling, limit, &mut |step| {
            let Some(watched) = watch.see(step) else { return };
            let number = watched.number;
            let state = &mut states[watched.warp];
            let op = &kernel[step.group.position.pc].op;
            let doers = performers(kernel, step);
            if watched.begins_statement && number.is_multiple_of(STRIDE) {
                first_pass.progress.push(watch.instructions);
            }
            first_pass.instructions = watch.instructions;
            if number < MAX_STATEMENTS {
                first_pass.path.extend(watched.begins_statement.then_some((
                    watched.warp,
                    step.group.lanes,
                    step.group.position,
                )));
                if logged < MAX_VALUES {
                    log.step(step, |group, lane, value| {
                        logged += 1;
                        let entry = (group.position.pc, value, state.pasts[lane].step);
                        first_pass.values.entry((watched.warp, lane)).or_default().push(entry);
                    });
                }
                first_pass.highlights.extend(state.is_highlight(op, step, doers).then_some(number));
                if std::mem::replace(&mut state.held, step.standing.held) != state.held
                    && first_pass.context.len() < MAX_DELAYS
                {
                    first_pass.context.push(number);
                }
            }
            accesses.iter_mut().for_each(|accesses| accesses.see(step, number));
            remember(&mut state.pasts, op, step, number);
            finder.iter_mut().for_each(|finder| finder.see(step, number, &state.pasts));
            state.has_exited = matches!(op, Op::Exit) && doers == step.standing.live;
        });

        first_pass.accesses = accesses.map(|log| log.accesses).unwrap_or_default();
        let have_exited = states.iter().all(|state| state.has_exited);
        let has_enough =
            have_exited || watch.statements > MAX_STATEMENTS && finder.as_ref().is_none_or(SiteFinder::is_over);
        if let Some((marks, context)) = finder.map(SiteFinder::finish) {
            first_pass.marks = marks;
            first_pass.context.extend(context);
        }
        (first_pass.statements, first_pass.is_cut_short) = (watch.statements, trial.is_none() && !have_exited);
        first_pass.fault = trial.as_ref().and_then(|trial| Some(trial.fault.as_ref()?.message.clone()));
        let has_enough = has_enough || trial.is_some() || watch.instructions < limit;
        (first_pass, has_enough)
    }

    /// So many instructions of the launch take in the statement with this number, and the few after it.
    pub fn instructions_through(&self, number: u64) -> u64 {
        self.progress.get((number / STRIDE) as usize + 2).copied().unwrap_or(self.instructions) + 1
    }

    /// The first step at which the two runs have other lanes at work, or at other statements.
    pub fn departure_from(&self, other: &FirstPass) -> Option<u64> {
        let common = self.path.iter().zip(&other.path).take_while(|(ours, theirs)| ours == theirs).count();
        (common < self.path.len().max(other.path.len())).then_some(common as u64)
    }

    /// The first step at which lanes get other values than in `other`, and that step's number there.
    pub fn first_other_values(&self, other: &FirstPass, title: &str) -> Option<((u64, Mark), u64)> {
        let of_lane = |(key, ours): (&(usize, usize), &Vec<Received>)| {
            let mut pairs = ours.iter().zip(other.values.get(key)?).take_while(|(ours, theirs)| ours.0 == theirs.0);
            pairs.find(|(ours, theirs)| ours.1 != theirs.1).map(|(ours, theirs)| (ours.2, key.1, theirs.2))
        };
        let firsts: Vec<(u64, usize, u64)> = self.values.iter().filter_map(of_lane).collect();
        let &(number, _, there) = firsts.iter().min()?;
        let lanes = firsts.iter().filter(|first| first.0 == number).fold(0, |all, first| all | 1 << first.1);
        let label = format!("{} other values than under {title}, for the first time", lanes_that(lanes, "get"));
        Some(((number, Mark { label, lanes, site: None, lane: None }), there))
    }

    /// A site is run many times. If the step with this number is one of them, it becomes the one that is marked.
    pub fn move_site_to(&mut self, number: u64) {
        let Some(&(_, lanes, position)) = self.path.get(number as usize) else { return };
        for (marked, mark) in self.marks.iter_mut().filter(|(marked, mark)| mark.site.is_some() && *marked != number) {
            if self.path.get(*marked as usize).is_some_and(|(_, _, site)| *site == position) {
                (*marked, mark.lanes) = (number, lanes);
            }
        }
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
            _ if self.highlights == MAX_HIGHLIGHTS_OF_WARP => return false,
            Op::Collective(_) => MAX_TURNS,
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
