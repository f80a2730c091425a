//! Finds a finding's sites in a replay. A site is run many times, so what its lanes were seen to do tells which time.

use ir::{CollectiveKind, Op};
use machine::{Launch, Mask, Position, Traced, WARP_SIZE, first_lane, lanes};
use report::recording::Mark;
use report::{AccessKind, Detail, Finding, Frame, Kind, Lanes, Site};
use rustc_hash::FxHashMap;

use super::action::{MemoryMap, bytes_accessed, performers, routes};
use super::session::{Warp, warp_of};
use checks::LaunchContext;

const MAX_SITES: usize = 8;

/// What there is to look for.
#[derive(Clone)]
pub(super) struct SiteQuery {
    pub kind: Kind,
    pub sites: Vec<Site>,
    /// For a race, what its two sides do.
    pub accesses: Option<[AccessKind; 2]>,
    /// Whether the launch ends at the sites, so that it is their last showing that counts.
    pub ends_launch: bool,
    /// Whether the sites are to be pointed out, or only to be in the window.
    pub is_marked: bool,
}

impl SiteQuery {
    pub fn of(finding: &Finding, ends_launch: bool) -> SiteQuery {
        let kind = finding.kind;
        let is_seen = finding.sites.iter().any(|site| site.lanes.is_some());
        // The first two are the sides of the fault; those that nobody was seen at only share its cause.
        let is_side = |(index, site): &(usize, &Site)| *index < 2 || site.lanes.is_some() || !is_seen;
        let sites = finding.sites.iter().enumerate().take_while(is_side).take(MAX_SITES);
        let sites = sites.map(|(_, site)| site.clone()).collect();
        let accesses = if let Detail::Race(race) = finding.detail { Some(race.accesses) } else { None };
        SiteQuery { kind, sites, accesses, ends_launch: ends_launch || kind == Kind::Deadlock, is_marked: true }
    }
}

/// `None` if the lanes are of a launch with another shape.
pub(super) fn warp_in(launch: &Launch, lanes: &Lanes) -> Option<Warp> {
    let [x, y, z] = lanes.block;
    let [width, height, depth] = launch.grid;
    let is_there = x < width && y < height && z < depth && lanes.warp < launch.warps_per_block();
    is_there.then(|| (x.wrapping_add(width.wrapping_mul(y.wrapping_add(height.wrapping_mul(z)))), lanes.warp))
}

/// Says which of some sites a position is.
pub(super) struct Matcher<'a> {
    context: LaunchContext<'a>,
    sites: &'a [Site],
    known: FxHashMap<Position, Vec<usize>>,
}

impl<'a> Matcher<'a> {
    pub fn new(context: LaunchContext<'a>, sites: &'a [Site]) -> Matcher<'a> {
        Matcher { context, sites, known: FxHashMap::default() }
    }

    pub fn at(&mut self, position: Position) -> &[usize] {
        self.known.entry(position).or_insert_with(|| {
            let line = self.context.kernel().frames(position.pc)[0].line;
            let is_here = |site: &Site| {
                site.chain.first().is_some_and(|frame: &Frame| frame.line == line) && {
                    let here = self.context.site(position, "");
                    (&here.chain, &here.instruction) == (&site.chain, &site.instruction)
                }
            };
            (0..self.sites.len()).filter(|index| is_here(&self.sites[*index])).collect()
        })
    }
}

/// What a lane has been through.
#[derive(Clone, Copy, Default)]
pub(super) struct Past {
    pub barriers: u32,
    pub warp_barriers: u32,
    /// The numbers of its last step, and of the last after which others parted from it.
    pub step: u64,
    pub parting: u64,
    pub company: Mask,
}

/// A step that may be the one that a site means.
#[derive(Clone, Copy)]
struct Showing {
    number: u64,
    warp: Warp,
    lanes: Mask,
    /// Whether its lane does just what it was seen to do.
    is_exact: bool,
    past: Past,
}

/// Looks for the steps that a query's sites mean.
pub(super) struct SiteFinder<'a> {
    query: &'a SiteQuery,
    matcher: Matcher<'a>,
    places: &'a MemoryMap<'a>,
    /// For each site.
    best: Vec<Option<Showing>>,
    latest: Vec<Option<Showing>>,
    has_pair: bool,
}

impl<'a> SiteFinder<'a> {
    pub fn new(context: LaunchContext<'a>, places: &'a MemoryMap<'a>, query: &'a SiteQuery) -> SiteFinder<'a> {
        let matcher = Matcher::new(context, &query.sites);
        let none = vec![None; query.sites.len()];
        SiteFinder { query, matcher, places, best: none.clone(), latest: none, has_pair: false }
    }

    pub fn see(&mut self, step: &Traced, number: u64, pasts: &[Past; WARP_SIZE]) {
        if self.has_pair {
            return;
        }
        for index in self.matcher.at(step.group.position).to_vec() {
            let Some(showing) = self.showing(&self.query.sites[index], step, number, pasts) else { continue };
            if self.best[index].is_none_or(|best| showing.is_exact && !best.is_exact) {
                self.best[index] = Some(showing);
                // A value is used after it is made.
                if index == 0 && matches!(self.query.kind, Kind::InactiveLaneRead | Kind::UninitializedRead) {
                    self.best[1..].fill(None);
                }
            }
            if showing.is_exact || self.query.ends_launch {
                self.latest[index] = Some(showing);
            }
        }
        if let (true, [Some(first), Some(second), ..]) = (self.wants_pair(), &self.latest[..]) {
            let one = first.past;
            let other = second.past;
            let is_unordered = match self.query.kind {
                Kind::LockstepRace => (one.barriers, one.warp_barriers) == (other.barriers, other.warp_barriers),
                _ => first.warp.0 != second.warp.0 || one.barriers == other.barriers,
            };
            if is_unordered {
                (self.best[0], self.best[1], self.has_pair) = (Some(*first), Some(*second), true);
            }
        }
    }

    /// Whether the fault lies in two steps with no barrier between them.
    fn wants_pair(&self) -> bool {
        matches!(self.query.kind, Kind::LockstepRace | Kind::DataRace | Kind::BarrierDivergence)
            && !self.query.ends_launch
    }

    fn showing(&self, site: &Site, step: &Traced, number: u64, pasts: &[Past; WARP_SIZE]) -> Option<Showing> {
        let context = self.matcher.context;
        let warp = warp_of(step);
        let active = step.group.lanes;
        let (lanes, lane, is_exact) = match site.lanes.as_deref() {
            None => (active, first_lane(active), true),
            Some(seen) if warp_in(context.launch, seen) == Some(warp) && seen.mask & active != 0 => {
                (seen.mask & active, seen.lane as usize % WARP_SIZE, self.is_exact(seen, step))
            }
            Some(_) => return None,
        };
        Some(Showing { number, warp, lanes, is_exact, past: pasts[lane] })
    }

    fn is_exact(&self, seen: &Lanes, step: &Traced) -> bool {
        let kernel = self.matcher.context.kernel();
        let lane = seen.lane as usize % WARP_SIZE;
        let op = &kernel[step.group.position.pc].op;
        let doers = if matches!(op, Op::Branch(_)) { step.group.lanes } else { performers(kernel, step) };
        let access = op.address().map(|address| (step.registers.address(address, lane), bytes_accessed(op)));
        let collective = if let Op::Collective(collective) = op { Some(collective) } else { None };
        let members = collective.and_then(|collective| collective.members).map(|reg| step.registers[reg][lane]);
        let present = members.map_or(step.group.lanes, |members| members & step.standing.live);
        let touches = |byte: u32| {
            access.is_some_and(|(address, size)| {
                let offset = self.places.containing(address).map(|object| address - object.base);
                offset.is_some_and(|offset| (offset..offset + u64::from(size)).contains(&byte.into()))
            })
        };
        let reads_absent = |source: u32| {
            routes(op, step.registers).is_some_and(|(sources, _)| sources[lane] == source) && present >> source & 1 == 0
        };
        let must_be_bad = matches!(self.query.kind, Kind::OutOfBounds | Kind::Misaligned);
        doers >> lane & 1 != 0
            && seen.byte.is_none_or(touches)
            && seen.source.is_none_or(reads_absent)
            && seen.members.is_none_or(|mask| members == Some(mask))
            && (!must_be_bad || access.is_some_and(|(address, size)| self.places.is_bad(address, size)))
    }

    /// Whether the rest of the run could change nothing.
    pub fn is_over(&self) -> bool {
        let are_exact = self.best.iter().all(|best| best.is_some_and(|best| best.is_exact));
        self.has_pair || !self.query.ends_launch && !self.wants_pair() && are_exact
    }

    /// The sites' steps with their marks, and the steps that explain them.
    pub fn finish(self) -> (Vec<(u64, Mark)>, Vec<u64>) {
        let chosen = if self.query.ends_launch { &self.latest } else { &self.best };
        let mut marks = Vec::new();
        let mut context = Vec::new();
        for (index, showing) in chosen.iter().enumerate().filter_map(|(index, it)| Some((index, (*it)?))) {
            let label = self.query.sites[index].label.clone();
            let mark = Mark { label, lanes: showing.lanes, site: Some(index), lane: None };
            marks.extend(self.query.is_marked.then_some((showing.number, mark)));
            context.extend([showing.number, showing.past.parting]);
        }
        context.extend(self.best.iter().flatten().flat_map(|first| [first.number, first.past.parting]));
        (marks, context)
    }
}

/// Adds `step` to the pasts of its lanes.
pub(super) fn remember(pasts: &mut [Past; WARP_SIZE], op: &Op, step: &Traced, number: u64) {
    for lane in lanes(step.group.lanes) {
        let past = &mut pasts[lane];
        if past.company & !step.group.lanes != 0 {
            past.parting = past.step;
        }
        (past.step, past.company) = (number, step.group.lanes);
        match op {
            Op::Barrier(_) => past.barriers += 1,
            Op::Collective(collective) if collective.kind == CollectiveKind::Sync => past.warp_barriers += 1,
            _ => {}
        }
    }
}
