//! What to record: which runs of a launch stand side by side, and which warps are watched in them.

use ir::Op;
use machine::{ALL_LANES, Fault, Model, Traced};
use report::recording::Topic;
use report::{Finding, Kind, Site, Witness};
use rustc_hash::FxHashSet;

use super::action::performers;
use super::session::{Session, Warp, replay, warp_of};
use super::sites::{Matcher, SiteQuery};
use crate::schedules::Token;
use crate::search::parting;
use crate::settings::Scheduling;
use checks::explain_fault;

const MAX_WARPS: usize = 4;
const MAX_WARPS_OF_KERNEL: usize = 3;
/// How far a launch is followed in search of warps worth watching.
const SCOUTED_STEPS: u64 = 1_000_000;

/// One recording to make.
pub(super) struct Request {
    pub topic: Topic,
    pub warps: Vec<Warp>,
    /// The others are held against the first.
    pub runs: Vec<Run>,
}

/// One schedule of a request.
pub(super) struct Run {
    pub title: String,
    pub scheduling: Scheduling,
    pub query: Option<SiteQuery>,
    pub fails: bool,
    pub ending: Option<String>,
    /// Whether it is left out if it shows nothing that another does not.
    pub is_optional: bool,
}

impl Run {
    fn new(title: impl Into<String>, scheduling: Scheduling) -> Run {
        Run { title: title.into(), scheduling, query: None, fails: false, ending: None, is_optional: false }
    }
}

impl Request {
    /// The run that shows the finding, next to one in lockstep; or, if a model of lockstep shows it, next to Volta.
    pub fn of_finding(
        session: &mut Session,
        own: &Scheduling,
        finding: &Finding,
        witness: Option<&Witness>,
    ) -> Request {
        let fault =
            session.replayer.reference.outcome.end.iter().flatten().find(|fault| !matches!(fault, Fault::BadAccess(_)));
        let stops = fault.is_some_and(|fault| {
            let own = explain_fault(session.context, fault).finding;
            (own.kind, own.detail) == (finding.kind, finding.detail)
                && own.sites.iter().all(|site| finding.sites.iter().any(|known| known.same_line(site)))
        });
        let query = SiteQuery::of(finding, stops);
        let plain = Scheduling { token: None, ..own.clone() };
        let is_steered = is_steered(session, own);
        let (mut beside, failing) = match witness.and_then(|witness| witness.schedule.parse::<Token>().ok()) {
            Some(token) => {
                let scheduling = Scheduling { fallthrough_first: token.fallthrough_first, token: Some(token), ..plain };
                let ending = witness.and_then(|witness| witness.difference.clone());
                (Run::new("lockstep", plain), Run { ending, ..Run::new("witness", scheduling) })
            }
            None if is_steered => (Run::new("lockstep", plain), Run::new("this schedule", own.clone())),
            None => {
                let (title, model) = match own.model {
                    Model::Volta => ("pascal's lockstep", Model::Pascal),
                    _ => ("volta", Model::Volta),
                };
                let beside = Run { is_optional: true, ..Run::new(title, Scheduling { model, ..plain.clone() }) };
                (beside, Run::new(own.model.name(), plain))
            }
        };
        // A race is in both runs, if only one shows its harm. Another fault may not be.
        beside.query = Some(SiteQuery { is_marked: finding.kind.needs_witness(), ..query.clone() });

        let switch = witness.and_then(|witness| witness.switches.first());
        let mut warps = warps_at(session, finding.sites.iter().chain(switch));
        if finding.kind == Kind::ScheduleDependent || warps.is_empty() {
            let mut sites = Matcher::new(session.context, &finding.sites);
            let mut seen = FxHashSet::default();
            let is_there = |step: &Traced| !sites.at(step.group.position).is_empty() && seen.insert(warp_of(step));
            add(&mut warps, scout(session, &failing.scheduling, is_there), 2);
        }
        let topic = Topic::of(finding, witness.map(|witness| &*witness.schedule));
        Request { topic, warps, runs: vec![beside, Run { query: Some(query), fails: true, ..failing }] }
    }

    pub fn of_kernel(session: &mut Session, own: &Scheduling) -> Request {
        let plain = Scheduling { token: None, ..own.clone() };
        let runs = match is_steered(session, own) {
            true => vec![Run::new("lockstep", plain), Run::new("this schedule", own.clone())],
            false => vec![Run::new(own.model.name(), plain)],
        };
        Request { topic: Topic::Kernel, warps: telling_warps(session, own), runs }
    }

    pub fn of_runs(session: &mut Session, runs: &[(String, Scheduling)], launch: u64) -> Request {
        let mut shown = Vec::new();
        let mut warps = Vec::new();
        for (name, scheduling) in runs {
            let longest = session.longest_run();
            let is_usual = *scheduling == Scheduling::default();
            let mut run = Run { is_optional: !is_usual, ..Run::new(name, scheduling.clone()) };
            if let Some(trial) = replay(&mut session.replayer, scheduling, longest, &mut |_| ()) {
                let has_other_values = trial.difference.is_some() && trial.fault.is_none();
                let parting =
                    has_other_values.then(|| parting::find(&mut session.replayer, 0, scheduling, launch)).flatten();
                let faults = trial.fault.iter().flat_map(|fault| &fault.sites);
                let own = warps_at(session, faults.chain(parting.iter().flat_map(|parting| &parting.site)));
                add(&mut warps, own, MAX_WARPS);
                run.query = trial.fault.as_ref().map(|fault| SiteQuery::of(fault, true));
                (run.fails, run.ending) = (trial.fault.is_some(), trial.difference);
            }
            shown.insert(if is_usual { 0 } else { shown.len() }, run);
        }
        if warps.is_empty() {
            warps = telling_warps(session, &Scheduling::default());
        }
        Request { topic: Topic::Comparison { launch }, warps, runs: shown }
    }
}

fn is_steered(session: &Session, scheduling: &Scheduling) -> bool {
    scheduling.token.as_ref().is_some_and(|token| token.strategy(session.replayer.reference.job.ticket.name).is_some())
}

fn warps_at<'s>(session: &Session, sites: impl Iterator<Item = &'s Site>) -> Vec<Warp> {
    let mut warps = Vec::new();
    let seen = sites.filter_map(|site| site.lanes.as_deref());
    add(&mut warps, seen.filter_map(|lanes| super::sites::warp_in(session.context.launch, lanes)), MAX_WARPS);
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
fn telling_warps(session: &mut Session, scheduling: &Scheduling) -> Vec<Warp> {
    let kernel = session.context.kernel();
    let mut seen = FxHashSet::default();
    let mut warps = vec![(0, 0)];
    let is_news = |step: &Traced| {
        let pc = step.group.position.pc;
        let lanes = step.group.lanes;
        match kernel[pc].op {
            _ if step.standing.held != 0 => seen.insert(None),
            Op::Collective(_) => seen.insert(Some((pc, lanes == ALL_LANES))),
            Op::Branch(_) if ![0, lanes].contains(&performers(kernel, step)) => seen.insert(Some((pc, false))),
            _ => false,
        }
    };
    add(&mut warps, scout(session, scheduling, is_news), MAX_WARPS_OF_KERNEL);
    warps
}

/// The first few warps that take a step that `is_wanted`.
fn scout(session: &mut Session, scheduling: &Scheduling, mut is_wanted: impl FnMut(&Traced) -> bool) -> Vec<Warp> {
    let mut warps = Vec::new();
    replay(&mut session.replayer, scheduling, SCOUTED_STEPS, &mut |step| {
        if warps.len() < MAX_WARPS && is_wanted(step) {
            add(&mut warps, [warp_of(step)], MAX_WARPS);
        }
    });
    warps
}
