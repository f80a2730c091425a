//! What to record: which runs of a launch stand side by side, and which warps are watched in them.

use ir::Op;
use machine::{ALL_LANES, Fault, Model, Traced};
use report::recording::Topic;
use report::{Finding, Kind, Site, Witness};
use rustc_hash::FxHashSet;

use super::action::performers;
use super::clues::{Matcher, Trail};
use super::stage::{Stage, Warp, replay, warp_of};
use crate::checker::explain;
use crate::search::{Token, parting};
use crate::settings::Scheduling;

const MOST_WARPS: usize = 4;
const MOST_WARPS_OF_KERNEL: usize = 3;
/// How far a launch is followed in search of warps worth watching.
const SCOUTED_STEPS: u64 = 1_000_000;

pub(super) struct Shot {
    pub topic: Topic,
    pub warps: Vec<Warp>,
    /// The others are held against the first.
    pub takes: Vec<Take>,
}

/// One run.
pub(super) struct Take {
    pub title: String,
    pub scheduling: Scheduling,
    pub trail: Option<Trail>,
    pub fails: bool,
    pub ending: Option<String>,
    /// Whether it is left out if it shows nothing that another does not.
    pub is_optional: bool,
}

impl Take {
    fn new(title: impl Into<String>, scheduling: Scheduling) -> Take {
        Take { title: title.into(), scheduling, trail: None, fails: false, ending: None, is_optional: false }
    }
}

impl Shot {
    /// The run that shows the finding, next to one in lockstep; or, if a model of lockstep shows it, next to Volta.
    pub fn of_finding(stage: &mut Stage, own: &Scheduling, finding: &Finding, witness: Option<&Witness>) -> Shot {
        let fault = stage.lab.baseline.outcome.end.iter().flatten().find(|fault| !matches!(fault, Fault::BadAccess(_)));
        let stops = fault.is_some_and(|fault| explain(stage.scene, fault).finding.message == finding.message);
        let trail = Trail::of(finding, stops);
        let (plain, is_steered) = (Scheduling { token: None, ..own.clone() }, is_steered(stage, own));
        let (mut beside, failing) = match witness.and_then(|witness| witness.schedule.parse::<Token>().ok()) {
            Some(token) => {
                let scheduling = Scheduling { fallthrough_first: token.fallthrough_first, token: Some(token), ..plain };
                let ending = witness.and_then(|witness| witness.difference.clone());
                (Take::new("lockstep", plain), Take { ending, ..Take::new("witness", scheduling) })
            }
            None if is_steered => (Take::new("lockstep", plain), Take::new("this schedule", own.clone())),
            None => {
                let (title, model) = match own.model {
                    Model::Volta => ("pascal's lockstep", Model::Pascal),
                    _ => ("volta", Model::Volta),
                };
                let beside = Take { is_optional: true, ..Take::new(title, Scheduling { model, ..plain.clone() }) };
                (beside, Take::new(own.model.name(), plain))
            }
        };
        // A race is in both runs, if only one shows its harm. Another fault may not be.
        beside.trail = Some(Trail { is_marked: finding.kind.needs_witness(), ..trail.clone() });

        let switch = witness.and_then(|witness| witness.switches.first());
        let mut warps = warps_at(stage, finding.sites.iter().chain(switch));
        if finding.kind == Kind::ScheduleDependent || warps.is_empty() {
            let (mut sites, mut seen) = (Matcher::new(stage.scene, &finding.sites), FxHashSet::default());
            let is_there = |step: &Traced| !sites.at(step.group.position).is_empty() && seen.insert(warp_of(step));
            add(&mut warps, scout(stage, &failing.scheduling, is_there), 2);
        }
        let topic = Topic::of(finding, witness.map(|witness| &*witness.schedule));
        Shot { topic, warps, takes: vec![beside, Take { trail: Some(trail), fails: true, ..failing }] }
    }

    pub fn of_kernel(stage: &mut Stage, own: &Scheduling) -> Shot {
        let plain = Scheduling { token: None, ..own.clone() };
        let takes = match is_steered(stage, own) {
            true => vec![Take::new("lockstep", plain), Take::new("this schedule", own.clone())],
            false => vec![Take::new(own.model.name(), plain)],
        };
        Shot { topic: Topic::Kernel, warps: telling_warps(stage, own), takes }
    }

    pub fn of_runs(stage: &mut Stage, runs: &[(String, Scheduling)], launch: u64) -> Shot {
        let (mut takes, mut warps) = (Vec::new(), Vec::new());
        for (name, scheduling) in runs {
            let (longest, is_usual) = (stage.longest_run(), *scheduling == Scheduling::default());
            let mut take = Take { is_optional: !is_usual, ..Take::new(name, scheduling.clone()) };
            if let Some(trial) = replay(&mut stage.lab, scheduling, longest, &mut |_| ()) {
                let has_other_values = trial.difference.is_some() && trial.fault.is_none();
                let parting = has_other_values.then(|| parting::find(&mut stage.lab, 0, scheduling, launch)).flatten();
                let faults = trial.fault.iter().flat_map(|fault| &fault.sites);
                let own = warps_at(stage, faults.chain(parting.iter().flat_map(|parting| &parting.site)));
                add(&mut warps, own, MOST_WARPS);
                take.trail = trial.fault.as_ref().map(|fault| Trail::of(fault, true));
                (take.fails, take.ending) = (trial.fault.is_some(), trial.difference);
            }
            takes.insert(if is_usual { 0 } else { takes.len() }, take);
        }
        if warps.is_empty() {
            warps = telling_warps(stage, &Scheduling::default());
        }
        Shot { topic: Topic::Comparison { launch }, warps, takes }
    }
}

fn is_steered(stage: &Stage, scheduling: &Scheduling) -> bool {
    scheduling.token.as_ref().is_some_and(|token| token.strategy(stage.lab.baseline.name).is_some())
}

fn warps_at<'s>(stage: &Stage, sites: impl Iterator<Item = &'s Site>) -> Vec<Warp> {
    let mut warps = Vec::new();
    let seen = sites.filter_map(|site| site.lanes.as_deref());
    add(&mut warps, seen.filter_map(|lanes| super::clues::warp_in(stage.scene.launch, lanes)), MOST_WARPS);
    warps
}

fn add(warps: &mut Vec<Warp>, more: impl IntoIterator<Item = Warp>, most: usize) {
    for warp in more {
        if warps.len() < most && !warps.contains(&warp) {
            warps.push(warp);
        }
    }
}

/// The first warp, and the first that each show something new: a collective, one with lanes missing, a split, a delay.
fn telling_warps(stage: &mut Stage, scheduling: &Scheduling) -> Vec<Warp> {
    let (kernel, mut seen, mut warps) = (stage.scene.kernel(), FxHashSet::default(), vec![(0, 0)]);
    let is_news = |step: &Traced| {
        let (pc, lanes) = (step.group.position.pc, step.group.lanes);
        match kernel[pc].op {
            _ if step.standing.held != 0 => seen.insert(None),
            Op::Collective(_) => seen.insert(Some((pc, lanes == ALL_LANES))),
            Op::Branch(_) if ![0, lanes].contains(&performers(kernel, step)) => seen.insert(Some((pc, false))),
            _ => false,
        }
    };
    add(&mut warps, scout(stage, scheduling, is_news), MOST_WARPS_OF_KERNEL);
    warps
}

/// The first few warps that take a step that `is_wanted`.
fn scout(stage: &mut Stage, scheduling: &Scheduling, mut is_wanted: impl FnMut(&Traced) -> bool) -> Vec<Warp> {
    let mut warps = Vec::new();
    replay(&mut stage.lab, scheduling, SCOUTED_STEPS, &mut |step| {
        if warps.len() < MOST_WARPS && is_wanted(step) {
            add(&mut warps, [warp_of(step)], MOST_WARPS);
        }
    });
    warps
}
