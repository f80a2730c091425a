//! Faults that share lines, and so are mended or left alone together.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use report::{Finding, Kind, Severity, Site};

use super::Observation;
use super::repair::{NEEDS_ATOMICS, Need, Race};
use super::source::{Scope, normalised};
use crate::scan::{Doubt, Habit, Suspect, has_run};

const ABSENT_LANES: &str = "it uses values shuffled from lanes that take no part, and no mask makes those defined. Keep \
    every lane in the shuffle, with a neutral value (0 for a sum) in the lanes past the end, or use a value only if its \
    source lane is below the count";

#[derive(Clone)]
pub struct Problem {
    /// The first that showed it.
    pub finding: Finding,
    pub needs: Vec<Need>,
    pub kernels: BTreeSet<String>,
    /// Whether a run came to its lines.
    pub has_run: bool,
    /// What to do if no edit mends it, where its faults tell.
    pub advice: Option<&'static str>,
    lines: BTreeSet<(PathBuf, u32)>,
}

fn line(site: &Site) -> (PathBuf, u32) {
    (normalised(Path::new(&site.frame.file)), site.frame.line)
}

impl Problem {
    fn new(finding: Finding, needs: Vec<Need>, has_run: bool) -> Problem {
        // The second site of these is only where the fault shows.
        let own = if matches!(finding.kind, Kind::InactiveLaneRead | Kind::InvalidMask) { 1 } else { usize::MAX };
        let overwrites = |need: &Need| matches!(need, Need::Order(race) if race.writes == [true; 2] && race.sides[0].same_line(&race.sides[1]));
        Problem {
            lines: finding.sites.iter().take(own).map(line).collect(),
            kernels: BTreeSet::from_iter([finding.kernel.clone()].into_iter().filter(|name| !name.is_empty())),
            advice: (finding.kind == Kind::InactiveLaneRead)
                .then_some(ABSENT_LANES)
                .or(needs.iter().any(overwrites).then_some(NEEDS_ATOMICS)),
            finding,
            needs,
            has_run,
        }
    }

    pub fn is_race(&self) -> bool {
        matches!(self.finding.kind, Kind::LockstepRace | Kind::DataRace)
    }

    fn is_about_masks(&self) -> bool {
        matches!(
            self.finding.kind,
            Kind::ConvergenceAssumed | Kind::InactiveLaneRead | Kind::InvalidMask | Kind::Deadlock
        )
    }

    pub fn overlaps(&self, other: &Problem) -> bool {
        let is_akin = self.finding.kind == other.finding.kind
            || self.is_race() && other.is_race()
            || self.is_about_masks() && other.is_about_masks();
        is_akin && (!self.lines.is_disjoint(&other.lines) || self.lines.is_empty() && other.lines.is_empty())
    }

    /// Returns whether `other` needed anything new.
    pub fn absorb(&mut self, other: Problem) -> bool {
        let count = self.needs.len();
        for need in other.needs {
            if !self.needs.iter().any(|known| is_same(known, &need)) {
                self.needs.push(need);
            }
        }
        for site in other.finding.sites.into_iter().filter(|site| other.lines.contains(&line(site))) {
            if !self.finding.sites.iter().any(|known| line(known) == line(&site)) {
                self.finding.sites.push(Site { label: String::new(), ..site });
            }
        }
        self.lines.extend(other.lines);
        self.kernels.extend(other.kernels);
        self.has_run |= other.has_run;
        self.advice = self.advice.or(other.advice);
        self.needs.len() > count
    }

    /// Looks further for the cause of the races that are still there. False if there is nowhere left to look.
    pub fn try_harder(&mut self, left: &Problem) -> bool {
        let mut is_changed = false;
        for need in self.needs.iter_mut().filter(|need| left.needs.iter().any(|left| is_same(need, left))) {
            if let Need::Order(Race { attempts: attempts @ ..2, .. }) = need {
                *attempts += 1;
                is_changed = true;
            }
        }
        is_changed
    }

    pub fn orders_warps(&self) -> bool {
        self.needs.iter().any(|need| matches!(need, Need::Fences(_) | Need::Order(Race { scope: Scope::Block, .. })))
    }
}

fn is_same(one: &Need, other: &Need) -> bool {
    let way = |site: &Site| Vec::from_iter(site.chain.iter().filter(|frame| frame.is_users()).map(|frame| frame.line));
    match (one, other) {
        (Need::Order(one), Need::Order(other)) => {
            (one.writes, one.scope, one.sides.each_ref().map(way))
                == (other.writes, other.scope, other.sides.each_ref().map(way))
                && one.sides.each_ref().map(line) == other.sides.each_ref().map(line)
        }
        (Need::Fences(one), Need::Fences(other)) => one.each_ref().map(line) == other.each_ref().map(line),
        (Need::Mask(one), Need::Mask(other)) => one.iter().map(line).eq(other.iter().map(line)),
        (Need::OtherMask(one), Need::OtherMask(other)) => line(one) == line(other),
        _ => one == other,
    }
}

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
        let is_maskless = finding.kind == Kind::ConvergenceAssumed && finding.message.contains("no mask");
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
        let is_within = |known: &&mut Problem| match suspect.habit {
            Habit::Race => {
                known.is_race() && warning.lines.is_subset(&known.lines) && suspect.doubt != Some(Doubt::Shape)
            }
            Habit::ActiveMask => known.overlaps(&warning) || known.is_race() && surrounds(known, &warning),
            Habit::Overwrite => known.overlaps(&warning),
            _ => false,
        };
        match problems.iter_mut().find(is_within) {
            // The lanes do meet between the accesses, and it is the mask that is wrong.
            Some(known) if suspect.habit == Habit::ActiveMask && known.is_race() => known.needs = warning.needs,
            Some(known) if suspect.habit == Habit::Overwrite => known.advice = Some(NEEDS_ATOMICS),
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
    suspects(observation).filter_map(|(suspect, problem)| match suspect.habit {
        Habit::OutsideMask | Habit::HeldBack | Habit::Barrier if suspect.doubt == Some(Doubt::Arguments) => {
            Some(problem)
        }
        Habit::AbsentLane if !problem.has_run => Some(problem),
        _ => None,
    })
}

/// Maskless calls that no kernel uses, unless a problem has their line.
pub fn add_unused(problems: &mut Vec<Problem>, sites: Vec<Site>) {
    for site in sites {
        let sites = vec![site];
        let suspect = Suspect {
            habit: Habit::Maskless,
            doubt: None,
            sites: sites.clone(),
            writes: [false; 2],
            subject: String::new(),
        };
        add(problems, Problem::new(suspect.finding(""), vec![Need::Mask(sites)], false));
    }
}

fn suspects(observation: &Observation) -> impl Iterator<Item = (&Suspect, Problem)> {
    observation.kernels.iter().flat_map(|kernel| kernel.suspects.iter().map(move |one| (one, &kernel.name))).map(
        |(suspect, kernel)| {
            let finding = suspect.finding(kernel);
            let need = match (suspect.habit, &suspect.sites[..]) {
                (Habit::Race, [first, second]) => Need::Order(Race {
                    sides: [first.clone(), second.clone()],
                    writes: suspect.writes,
                    scope: Scope::Warp,
                    attempts: 0,
                }),
                (Habit::Overwrite, _) => Need::Advice(NEEDS_ATOMICS.into()),
                _ => need_of(&finding),
            };
            let has_run = observation.report.as_ref().is_some_and(|report| has_run(report, kernel, &suspect.sites));
            (suspect, Problem::new(finding, vec![need], has_run))
        },
    )
}

fn need_of(finding: &Finding) -> Need {
    let race = |sides: [&Site; 2], scope| {
        let writes = sides.map(|site| !site.label.contains(" read"));
        Need::Order(Race { sides: sides.map(Site::clone), writes, scope, attempts: 0 })
    };
    let help = finding.help.clone().unwrap_or_else(|| "no edit to the synchronisation mends this".into());
    let lacks_fence = finding.message.contains("different blocks") || help.starts_with("put `__threadfence");
    match (finding.kind, &finding.sites[..]) {
        (Kind::LockstepRace | Kind::DataRace, [first, second, ..]) if lacks_fence => {
            Need::Fences([first.clone(), second.clone()])
        }
        (Kind::LockstepRace, [first, second, ..]) => race([first, second], Scope::Warp),
        (Kind::DataRace, [first, second, ..]) => race([first, second], Scope::Block),
        (Kind::ConvergenceAssumed, sites) => Need::Mask(sites.into()),
        (Kind::InactiveLaneRead, [shuffle, ..]) => Need::Mask(vec![shuffle.clone()]),
        (Kind::InvalidMask | Kind::Deadlock, [first, ..])
            if finding.message.contains("mask")
                || first.instruction.contains(".sync") && !first.instruction.starts_with("bar.sync") =>
        {
            Need::OtherMask(first.clone())
        }
        _ => Need::Advice(help),
    }
}
