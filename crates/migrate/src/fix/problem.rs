//! Faults that share lines, and so are mended or left alone together.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use report::{Detail, Finding, Kind, MissingOrder, RaceScope, Site};

use super::repair::{NEEDS_ATOMICS, Need, Race};
use super::source::normalised;
use super::uniformity::Scope;

const ABSENT_LANES: &str = "it uses values shuffled from lanes that take no part, and no mask makes those defined. Keep \
    every lane in the shuffle, with a neutral value (0 for a sum) in the lanes past the end, or use a value only if its \
    source lane is below the count";

/// Faults of one kind on shared lines, with all that they need.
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
    /// The widest launch for which its needs are enough, if a wider one would race on its lines anyway.
    pub limit: Option<RaceScope>,
    pub lines: BTreeSet<(PathBuf, u32)>,
}

fn line(site: &Site) -> (PathBuf, u32) {
    (normalised(Path::new(&site.frame.file)), site.frame.line)
}

impl Problem {
    pub fn new(finding: Finding, needs: Vec<Need>, has_run: bool) -> Problem {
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
            limit: None,
        }
    }

    pub fn is_race(&self) -> bool {
        matches!(self.finding.kind, Kind::LockstepRace | Kind::DataRace)
    }

    fn gravity(&self) -> Option<(bool, RaceScope)> {
        let Detail::Race(race) = self.finding.detail else { return None };
        Some((race.missing != MissingOrder::Barrier, race.scope))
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
    pub fn absorb(&mut self, mut other: Problem) -> bool {
        let count = self.needs.len();
        // A fault is described by the gravest of its races, whose advice covers the others.
        if self.is_race() && other.gravity() > self.gravity() {
            std::mem::swap(&mut self.finding, &mut other.finding);
            std::mem::swap(&mut self.lines, &mut other.lines);
            self.finding.severity = other.finding.severity.min(self.finding.severity);
        }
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
        self.limit = self.limit.into_iter().chain(other.limit).min();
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
