//! Finds the two accesses of a race that a witness makes change places.
//!
//! A finding's example is the first pair that nothing orders, and a witness may well leave that pair as it was.

use ir::Op;
use machine::{Mask, MemoryObject, Position, Traced, WARP_SIZE, lanes};
use report::recording::Mark;
use report::{AccessKind, Site};
use rustc_hash::FxHashMap;

use super::action::{bytes_accessed, performers};
use super::first_pass::FirstPass;
use super::session::{Session, Warp, warp_id, warp_of};
use checks::LaunchContext;

/// Of single lanes, in one run.
const MAX_ACCESSES: usize = 1 << 17;
const MAX_COMPARISONS: usize = 1 << 22;

/// One lane's access on a line of a race.
#[derive(Clone, Copy)]
pub(super) struct LaneAccess {
    identity: Identity,
    /// That of its step.
    number: u64,
    /// Which of the race's two sides it may be.
    sides: [bool; 2],
    kind: AccessKind,
    size: u32,
}

/// What makes an access the same one in another run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Identity {
    warp: Warp,
    lane: usize,
    position: Position,
    /// How often the lane has been at this position before.
    turn: u32,
    address: u64,
}

/// Takes down the accesses on the two lines of a race.
pub(super) struct AccessLog<'a> {
    context: LaunchContext<'a>,
    sites: &'a [Site],
    kinds: [AccessKind; 2],
    sides: FxHashMap<Position, [bool; 2]>,
    turns: FxHashMap<(Warp, Position), [u32; WARP_SIZE]>,
    pub accesses: Vec<LaneAccess>,
}

impl<'a> AccessLog<'a> {
    pub fn new(context: LaunchContext<'a>, sites: &'a [Site], kinds: [AccessKind; 2]) -> AccessLog<'a> {
        let (sides, turns, accesses) = Default::default();
        AccessLog { context, sites, kinds, sides, turns, accesses }
    }

    pub fn see(&mut self, step: &Traced, number: u64) {
        let kernel = self.context.kernel();
        let position = step.group.position;
        let op = &kernel[position.pc].op;
        let Some(operand) = op.address().filter(|_| self.accesses.len() < MAX_ACCESSES) else { return };
        let kind = match op {
            Op::Load(_) => AccessKind::Read,
            Op::Atomic(_) => AccessKind::Atomic,
            _ => AccessKind::Write,
        };
        let sides = *self.sides.entry(position).or_insert_with(|| {
            let here = self.context.site(position, "");
            [0, 1].map(|side| self.kinds[side] == kind && self.sites.get(side).is_some_and(|it| it.same_line(&here)))
        });
        if sides == [false; 2] {
            return;
        }
        let warp = warp_of(step);
        let turns = self.turns.entry((warp, position)).or_default();
        for lane in lanes(performers(kernel, step)) {
            let address = step.registers.address(operand, lane);
            let identity = Identity { warp, lane, position, turn: turns[lane], address };
            self.accesses.push(LaneAccess { identity, number, sides, kind, size: bytes_accessed(op) });
            turns[lane] += 1;
        }
    }
}

/// Marks the pair in both runs, in place of the finding's example. Says whether there is one.
///
/// `misled` is the step at which lanes of `failing` first get other values, and those lanes. A pair that explains it is
/// preferred, and next the example itself.
pub(super) fn mark_pair(
    session: &Session,
    sites: &[Site],
    usual: &mut FirstPass,
    failing: &mut FirstPass,
    misled: Option<(u64, Mask)>,
) -> bool {
    let in_usual: FxHashMap<Identity, LaneAccess> = usual.accesses.iter().map(|it| (it.identity, *it)).collect();
    let both: Vec<[LaneAccess; 2]> =
        failing.accesses.iter().filter_map(|access| Some([*in_usual.get(&access.identity)?, *access])).collect();
    let bytes = |access: &LaneAccess| {
        let Identity { address, warp: (block, _), .. } = access.identity;
        let object = session.places.containing(address).map(|region| region.object);
        let size = if object == Some(MemoryObject::Local) { 0 } else { access.size };
        let owner = matches!(object, Some(MemoryObject::Shared(_))).then_some(block);
        (0..size.into()).map(move |offset| (owner, address.wrapping_add(offset)))
    };
    let mut second_sides: FxHashMap<_, Vec<&[LaneAccess; 2]>> = FxHashMap::default();
    for runs in both.iter().filter(|[access, _]| access.sides[1]) {
        bytes(&runs[0]).for_each(|byte| second_sides.entry(byte).or_default().push(runs));
    }

    let thread = |access: &LaneAccess| (access.identity.warp, access.identity.lane);
    let is_misled = |access: &LaneAccess| {
        misled.is_some_and(|(number, lanes)| number == access.number && lanes >> access.identity.lane & 1 != 0)
    };
    let second_sides = &second_sides;
    let pairs = both.iter().filter(|[access, _]| access.sides[0]).flat_map(|first| {
        let partners = move |byte| second_sides.get(&byte).into_iter().flatten().map(move |it| (first, *it, byte.1));
        bytes(&first[0]).flat_map(partners)
    });
    let swapped = pairs.take(MAX_COMPARISONS).filter(|(first, second, _)| {
        let order = |run: usize| first[run].number.cmp(&second[run].number);
        thread(&first[0]) != thread(&second[0]) && order(0) != order(1)
    });
    let rank = |(first, second, _): &(&[LaneAccess; 2], &[LaneAccess; 2], u64)| {
        let [first, second] = [&first[1], &second[1]];
        let is_example = is_example(sites, 0, first) && is_example(sites, 1, second);
        (!is_misled(first) && !is_misled(second), !is_example, first.number.min(second.number))
    };
    let Some((first, second, byte)) = swapped.min_by_key(rank) else { return false };
    for (run, first_pass) in [usual, failing].into_iter().enumerate() {
        mark(session, sites, first_pass, [first[run], second[run]], byte);
    }
    true
}

fn is_example(sites: &[Site], side: usize, access: &LaneAccess) -> bool {
    let Identity { warp: (_, warp), lane, .. } = access.identity;
    sites.get(side).and_then(|site| site.lanes.as_ref()).is_some_and(|it| (it.warp, it.lane) == (warp, lane as u32))
}

fn mark(session: &Session, sites: &[Site], first_pass: &mut FirstPass, pair: [LaneAccess; 2], address: u64) {
    let context = session.context;
    let bytes = match session.places.containing(address) {
        Some(region) => format!("byte {} of {}", address - region.base, context.object(region.object, region.base)),
        None => format!("address {address:#x}"),
    };
    let doing = |access: &LaneAccess| {
        let Identity { warp, lane, .. } = access.identity;
        let verb = match access.kind {
            AccessKind::Read => "reads",
            AccessKind::Write => "writes",
            AccessKind::Atomic => "atomically updates",
        };
        match pair[0].identity.warp == pair[1].identity.warp {
            true => format!("lane {lane} {verb}"),
            false => format!("{} {verb}", context.thread(warp_id(warp), lane)),
        }
    };
    for (side, access) in pair.iter().enumerate() {
        let lane = access.identity.lane;
        let example = first_pass.marks.iter().position(|(_, mark)| mark.site == Some(side));
        let example = example.map(|index| first_pass.marks.remove(index));
        // The finding's own words are kept where they are true of this step.
        let lanes_meant = sites.get(side).and_then(|site| site.lanes.as_ref()).map(|lanes| lanes.mask);
        let is_true = |(number, mark): &(u64, Mark)| {
            *number == access.number && Some(mark.lanes) == lanes_meant && is_example(sites, side, access)
        };
        let own = || (format!("{} {bytes}", doing(access)), 1 << lane);
        let (label, lanes) = example.filter(is_true).map_or_else(own, |(_, mark)| (mark.label, mark.lanes));
        first_pass.marks.push((access.number, Mark { label, lanes, site: Some(side), lane: Some(lane as u32) }));
    }
    let [earlier, later] = if pair[0].number <= pair[1].number { pair } else { [pair[1], pair[0]] };
    let when = if earlier.number == later.number { "in the step in which" } else { "before" };
    first_pass.gist = Some(format!("{} {bytes} {when} {} it", doing(&earlier), doing(&later)));
    first_pass.start = Some(earlier.number);
}
