//! Turns what a check and a scan found into problems, each with what it needs.

use report::{AccessKind, Awaited, Detail, Finding, Kind, MissingOrder, RaceScope, Severity, Site};

use super::Observation;
use super::problem::Problem;
use super::repair::{NEEDS_ATOMICS, Need, Race};
use super::source::Scope;
use crate::scan::{Doubt, Rule, Suspect, has_run};

fn add(problems: &mut Vec<Problem>, new: Problem) {
    let mut akin: Vec<Problem> = problems.extract_if(.., |known| known.overlaps(&new)).collect();
    akin.push(new);
    problems.extend(akin.into_iter().reduce(|mut first, other| {
        first.absorb(other);
        first
    }));
}

/// The errors of the check and of the scan. A scan's warning adds what it knows about the lines of one of those.
pub fn all_in(observation: &Observation) -> Vec<Problem> {
    let mut problems = Vec::new();
    let findings = observation.report.iter().flat_map(|report| &report.findings);
    for finding in findings.filter(|finding| finding.severity == Severity::Error) {
        // Each call with no mask is a problem of its own, so that one that cannot be mended holds back no other.
        let is_maskless = finding.detail == Detail::Maskless;
        let parts = finding.sites.chunks(if is_maskless { 1 } else { usize::MAX });
        for sites in parts.chain(finding.sites.is_empty().then_some(&[][..])) {
            let finding = Finding { sites: sites.into(), witness: None, ..finding.clone() };
            let needs = vec![need_of(&finding)];
            add(&mut problems, Problem::new(finding, needs, true));
        }
    }
    let (errors, warnings): (Vec<_>, Vec<_>) = suspects(observation).partition(|(suspect, _)| suspect.doubt.is_none());
    errors.into_iter().for_each(|(_, problem)| add(&mut problems, problem));
    for (suspect, warning) in warnings {
        let is_within = |known: &&mut Problem| match suspect.rule {
            Rule::Race => {
                known.is_race() && warning.lines.is_subset(&known.lines) && suspect.doubt != Some(Doubt::Shape)
            }
            Rule::ActiveMask => known.overlaps(&warning) || known.is_race() && surrounds(known, &warning),
            Rule::Overwrite => known.overlaps(&warning),
            _ => false,
        };
        match problems.iter_mut().find(is_within) {
            // The lanes do meet between the accesses, and it is the mask that is wrong.
            Some(known) if suspect.rule == Rule::ActiveMask && known.is_race() => known.needs = warning.needs,
            Some(known) if suspect.rule == Rule::Overwrite => known.advice = Some(NEEDS_ATOMICS),
            Some(known) => _ = known.absorb(warning),
            None => {}
        }
    }
    problems.sort_by(|one, other| one.lines.cmp(&other.lines));
    problems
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
            rule: Rule::Maskless,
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
            let need = need_of(&finding);
            let has_run = observation.report.as_ref().is_some_and(|report| has_run(report, kernel, &suspect.sites));
            (suspect, Problem::new(finding, vec![need], has_run))
        },
    )
}

fn need_of(finding: &Finding) -> Need {
    match (finding.kind, finding.detail, &finding.sites[..]) {
        (_, Detail::Race(race), [_]) if race.missing == MissingOrder::SingleWriter => {
            Need::Advice(NEEDS_ATOMICS.into())
        }
        (_, Detail::Race(race), [first, second, ..]) => {
            let sides = [first.clone(), second.clone()];
            if race.scope == RaceScope::Grid || race.missing == MissingOrder::AcquireFence {
                return Need::Fences(sides);
            }
            let scope = if race.scope == RaceScope::Warp { Scope::Warp } else { Scope::Block };
            Need::Order(Race { sides, writes: race.accesses.map(|access| access.writes()), scope, attempts: 0 })
        }
        (Kind::ConvergenceAssumed, _, sites) => Need::Mask(sites.into()),
        (Kind::InactiveLaneRead, _, [shuffle, ..]) => Need::Mask(vec![shuffle.clone()]),
        (Kind::InvalidMask, _, [first, ..]) | (_, Detail::Deadlock(Awaited::Lanes), [first, ..]) => {
            Need::OtherMask(first.clone())
        }
        _ => Need::Advice(finding.help.clone().unwrap_or_else(|| "no edit to the synchronisation mends this".into())),
    }
}
