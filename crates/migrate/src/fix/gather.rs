//! Turns what a check and a scan found into problems, each with what it needs.

use report::{AccessKind, Awaited, Detail, Finding, Kind, MissingOrder, RaceScope, Severity, Site};

use rustc_hash::FxHashMap;

use super::Observation;
use super::problem::Problem;
use super::repair::{NEEDS_ATOMICS, Need, Race};
use super::uniformity::Scope;
use crate::scan::{Doubt, Rule, Suspect, has_run};

/// For each kernel that ran, the smallest group that held all the threads of each of its launches.
pub type Spans = FxHashMap<String, RaceScope>;

/// Problems that overlap become one.
pub fn add(problems: &mut Vec<Problem>, new: Problem) {
    let mut akin: Vec<Problem> = problems.extract_if(.., |known| known.overlaps(&new)).collect();
    akin.push(new);
    problems.extend(akin.into_iter().reduce(|mut first, other| {
        first.absorb(other);
        first
    }));
}

/// The errors of the check and of the scan. A scan's warning adds what it knows about the lines of one of those.
pub fn all_in(observation: &Observation, spans: &Spans) -> Vec<Problem> {
    let mut problems = Vec::new();
    let findings = Vec::from_iter(observation.report.iter().flat_map(|report| &report.findings));
    // A race that the memory model allows is a fault all the same once something has come of it.
    let did_harm = |race: &Finding| {
        let mut errors = findings.iter().filter(|it| it.severity == Severity::Error);
        race.severity == Severity::Warning
            && matches!(race.detail, Detail::Race(_))
            && errors.any(|error| may_come_of(error, race))
    };
    for &finding in findings.iter().filter(|finding| finding.severity == Severity::Error || did_harm(finding)) {
        // Each call with no mask is a problem of its own, so that one that cannot be mended holds back no other.
        let is_maskless = finding.detail == Detail::Maskless;
        let parts = finding.sites.chunks(if is_maskless { 1 } else { usize::MAX });
        for sites in parts.chain(finding.sites.is_empty().then_some(&[][..])) {
            let finding = Finding { sites: sites.into(), witness: None, severity: Severity::Error, ..finding.clone() };
            let needs = vec![need_of(&finding)];
            add(&mut problems, Problem::new(finding, needs, true));
        }
    }
    let (errors, warnings): (Vec<_>, Vec<_>) = suspects(observation).partition(|(suspect, _)| suspect.doubt.is_none());
    errors.into_iter().for_each(|(_, problem)| add(&mut problems, problem));
    for (suspect, warning) in warnings.into_iter().filter(|(suspect, _)| suspect.scope == RaceScope::Warp) {
        let is_within = |known: &&mut Problem| match suspect.rule {
            Rule::Race => {
                known.is_race() && warning.lines.is_subset(&known.lines) && suspect.doubt != Some(Doubt::Shape)
            }
            Rule::ActiveMask => known.overlaps(&warning) || known.is_race() && surrounds(known, &warning),
            Rule::Overwrite | Rule::LostUpdate | Rule::CopyInFlight => known.overlaps(&warning),
            _ => false,
        };
        match problems.iter_mut().find(is_within) {
            // The lanes do meet between the accesses, and it is the mask that is wrong.
            Some(known) if suspect.rule == Rule::ActiveMask && known.is_race() => known.needs = warning.needs,
            Some(known) if suspect.rule == Rule::Overwrite => known.advice = Some(NEEDS_ATOMICS),
            // Only a run can tell whether indices from memory collide.
            Some(known)
                if suspect.rule == Rule::LostUpdate && suspect.doubt == Some(Doubt::Loaded) && known.has_run =>
            {
                known.advice = Some(NEEDS_ATOMICS)
            }
            Some(known) => _ = known.absorb(warning),
            None => {}
        }
    }
    for wider in races_between_warps(observation, spans) {
        if problems.iter().any(|known| known.overlaps(&wider)) && wider.limit.is_none() {
            add(&mut problems, wider);
        } else {
            problems
                .iter_mut()
                .filter(|known| known.overlaps(&wider))
                .for_each(|known| known.limit = known.limit.or(wider.limit));
        }
    }
    problems.sort_by(|one, other| one.lines.cmp(&other.lines));
    problems
}

/// A scan's races between warps or blocks. Those that no launch of a kernel that ran was wide enough for have a limit.
pub fn races_between_warps(observation: &Observation, spans: &Spans) -> impl Iterator<Item = Problem> {
    suspects(observation).filter(|(suspect, _)| suspect.scope > RaceScope::Warp).map(|(suspect, mut problem)| {
        problem.limit = spans.get(&problem.finding.kernel).copied().filter(|span| *span < suspect.scope);
        problem.finding.notes.clear();
        problem
    })
}

/// Whether a finding tells only what went wrong, and not why.
pub fn is_symptom(finding: &Finding) -> bool {
    matches!(finding.kind, Kind::ProgramFailed | Kind::ScheduleDependent | Kind::UninitializedRead | Kind::Assertion)
}

pub fn may_come_of(symptom: &Finding, race: &Finding) -> bool {
    is_symptom(symptom) && (symptom.kernel.is_empty() || symptom.kernel == race.kernel)
}

fn surrounds(race: &Problem, inner: &Problem) -> bool {
    inner.lines.last().is_some_and(|line| race.lines.first() < Some(line) && Some(line) < race.lines.last())
}

/// A scan's warnings that a patch must not bring: it would be wrong for some launch, though not for the one that ran.
pub fn hazards_in(observation: &Observation) -> impl Iterator<Item = Problem> {
    suspects(observation).filter_map(|(suspect, problem)| match suspect.rule {
        Rule::OutsideMask | Rule::HeldBack | Rule::Barrier if suspect.doubt == Some(Doubt::Arguments) => Some(problem),
        Rule::AbsentLane if !problem.has_run => Some(problem),
        _ => None,
    })
}

/// Maskless calls that no kernel uses, unless a problem has their line.
pub fn add_unused(problems: &mut Vec<Problem>, sites: Vec<Site>) {
    for site in sites {
        let sites = vec![site];
        let suspect = Suspect {
            is_in_shared: false,
            rule: Rule::Maskless,
            scope: RaceScope::Warp,
            takes_turns: false,
            doubt: None,
            sites: sites.clone(),
            accesses: [AccessKind::Read; 2],
            subject: String::new(),
        };
        add(problems, Problem::new(suspect.finding(""), vec![Need::Mask(sites)], false));
    }
}

fn suspects(observation: &Observation) -> impl Iterator<Item = (&Suspect, Problem)> {
    observation.kernels.iter().flat_map(|kernel| kernel.suspects.iter().map(move |one| (one, &kernel.name))).map(
        |(suspect, kernel)| {
            let finding = suspect.finding(kernel);
            let need = if suspect.scope == RaceScope::Grid { advice_of(&finding) } else { need_of(&finding) };
            let has_run = !suspect.takes_turns
                && observation.report.as_ref().is_some_and(|report| has_run(report, kernel, &suspect.sites));
            (suspect, Problem::new(finding, vec![need], has_run))
        },
    )
}

fn need_of(finding: &Finding) -> Need {
    match (finding.kind, finding.detail, &finding.sites[..]) {
        (_, Detail::Race(race), [first, rest @ ..]) => {
            let sides = [first.clone(), rest.first().unwrap_or(first).clone()];
            let writes = race.accesses.map(AccessKind::writes);
            match (race.missing, race.scope) {
                (MissingOrder::SingleWriter | MissingOrder::Atomic, _) => Need::Advice(NEEDS_ATOMICS.into()),
                (MissingOrder::AtomicScope, _) if race.accesses.contains(&AccessKind::Atomic) => advice_of(finding),
                (MissingOrder::AcquireFence | MissingOrder::ReleaseFence | MissingOrder::FenceScope, _)
                | (MissingOrder::Barrier | MissingOrder::AtomicScope, RaceScope::Grid) => Need::Fences(sides),
                (MissingOrder::Barrier | MissingOrder::AtomicScope, scope) => {
                    let scope = if scope == RaceScope::Warp { Scope::Warp } else { Scope::Block };
                    Need::Order(Race { sides, writes, scope, attempts: 0 })
                }
                _ => advice_of(finding),
            }
        }
        (Kind::ConvergenceAssumed, _, sites) => Need::Mask(sites.into()),
        (Kind::InactiveLaneRead, _, [shuffle, ..]) => Need::Mask(vec![shuffle.clone()]),
        (Kind::InvalidMask, _, [first, ..]) | (_, Detail::Deadlock(Awaited::Lanes), [first, ..]) => {
            Need::OtherMask(first.clone())
        }
        _ => advice_of(finding),
    }
}

fn advice_of(finding: &Finding) -> Need {
    Need::Advice(finding.help.clone().unwrap_or_else(|| "no edit to the synchronisation mends this".into()))
}
