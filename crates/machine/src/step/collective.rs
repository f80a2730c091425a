//! The results of shuffles, votes, matches and reductions, once their lanes have met.

use ir::{Collective, CollectiveKind, Kernel, Op, ShuffleMode, VoteMode};

use super::WarpContext;
use super::atomic::combine;
use super::common::truth;
use crate::simd::{Portable, Simd};
use crate::{CollectiveEvent, Group, Mask, Observer, Registers, Row, WarpId, first_lane, lanes};

const LANES: Row = {
    let mut numbers = [0; 32];
    let mut lane = 0;
    while lane < 32 {
        (numbers[lane], lane) = (lane as u32, lane + 1);
    }
    Row(numbers)
};
const NO_SOURCES: Row = Row([0; 32]);

/// Carries out the collective at which each of `groups` stands. They are all of one kind; `peers` says who meets whom.
pub(crate) fn meet(
    kernel: &Kernel,
    observer: &mut impl Observer,
    (warp, registers): (WarpId, &mut Registers),
    groups: &[Group],
    peers: &Row,
    live: Mask,
) {
    let collectives = || groups.iter().map(|group| (group.lanes, collective_at(kernel, group)));
    let kind = collective_at(kernel, &groups[0]).kind;

    // Each lane brings the operands of its own instruction. One that is not here reads as 0, as on hardware.
    let [mut low, mut high, mut operand, mut clamp] = [Row::default(); 4];
    for (lanes, collective) in collectives() {
        for (row, reg) in [&mut low, &mut high].into_iter().zip(collective.value.iter().flat_map(|value| value.regs()))
        {
            row.blend(lanes, &registers[reg]);
        }
        if let Some(route) = collective.route {
            operand.blend(lanes, &registers[route.0]);
            clamp.blend(lanes, &registers[route.1]);
        }
    }
    let present = groups.iter().fold(0, |all, group| all | group.lanes);
    let per_lane =
        |word: &dyn Fn(usize) -> u32| Row::from_fn(|lane| if present & 1 << lane != 0 { word(lane) } else { 0 });
    let equal_peers = |lane: usize| {
        peers[lane] & Portable.lanes_where(|other| (low[other] == low[lane]) & (high[other] == high[lane]))
    };

    let mut sources = Row::default();
    let (result, predicate) = match kind {
        CollectiveKind::Sync | CollectiveKind::Matrix => Default::default(),
        CollectiveKind::Shuffle(mode) => {
            let in_range;
            (sources, in_range) = route(mode, &operand, &clamp);
            (Row::from_fn(|lane| low[sources[lane] as usize % 32]), in_range)
        }
        CollectiveKind::Vote(mode) => {
            let ayes = Portable.mask(&low);
            (Row::from_fn(|lane| vote(mode, ayes, peers[lane])), Row::default())
        }
        CollectiveKind::MatchAny(_) => (per_lane(&equal_peers), Row::default()),
        CollectiveKind::MatchAll(_) => {
            let agree = per_lane(&|lane| truth(equal_peers(lane) == peers[lane]));
            (Row::from_fn(|lane| peers[lane] & agree[lane]), agree)
        }
        CollectiveKind::Reduce(operation, ty) => {
            let fold = |all: u32, word: u32| combine(operation, ty, all.into(), word.into(), false) as u32;
            let mut totals = Row::default();
            for lane in lanes(present).filter(|lane| first_lane(peers[*lane]) == *lane) {
                let total = lanes(peers[lane]).map(|peer| low[peer]).reduce(fold);
                totals.blend(peers[lane], &Row::splat(total.unwrap_or(0)));
            }
            (totals, Row::default())
        }
        CollectiveKind::Elect => {
            let leaders = Row::from_fn(|lane| first_lane(peers[lane]) as u32);
            (leaders, Row::from_fn(|lane| truth(leaders[lane] == lane as u32)))
        }
    };

    observer.collective(&CollectiveEvent { warp, kind, groups, peers, sources: &sources, live, registers });
    for (lanes, collective) in collectives() {
        for (reg, row) in [(collective.result, &result), (collective.predicate, &predicate)] {
            reg.into_iter().for_each(|reg| registers.write(reg, lanes, row));
        }
        if let Some(matrix) = &collective.matrix {
            super::matrix::execute(matrix, registers, lanes);
        }
    }
}

impl<O: Observer> WarpContext<'_, '_, O> {
    /// Carries out a collective if `group` is all that its one mask waits for, and says whether it was.
    #[inline(always)]
    pub(super) fn meet_at_once(&mut self, simd: impl Simd, group: Group) -> bool {
        let kernel = self.kernel();
        let live = self.live;
        let registers = &mut self.warp.registers;
        let collective @ &Collective { kind, members: Some(members), .. } = collective_at(kernel, &group) else {
            return false;
        };
        if !simd.is_uniform(&registers[members]) || registers[members][0] & live != group.lanes {
            return false;
        }
        let warp = self.warp.id;
        let groups = &[group];
        let peers = &Row::splat(group.lanes);
        let mut observe = |sources: &Row, registers: &Registers| {
            self.grid.observer.collective(&CollectiveEvent { warp, kind, groups, peers, sources, live, registers })
        };
        match (kind, collective.value, collective.route, collective.result) {
            (CollectiveKind::Sync, ..) => observe(&NO_SOURCES, registers),
            (CollectiveKind::Vote(mode), Some(value), _, Some(result)) => {
                observe(&NO_SOURCES, registers);
                let outcome = vote(mode, simd.mask(&registers[value.reg]), group.lanes);
                simd.write(&mut registers[result], group.lanes, &Row::splat(outcome));
            }
            (CollectiveKind::Shuffle(mode), Some(value), Some((operand, clamp)), Some(result)) => {
                let (sources, in_range) = route(mode, &registers[operand], &registers[clamp]);
                let values = simd.select(group.lanes, &registers[value.reg], &Row::splat(0));
                observe(&sources, registers);
                simd.write(&mut registers[result], group.lanes, &simd.permute(&values, &sources));
                if let Some(predicate) = collective.predicate {
                    simd.write(&mut registers[predicate], group.lanes, &in_range);
                }
            }
            _ => meet(kernel, self.grid.observer, (warp, registers), groups, peers, live),
        }
        true
    }
}

#[inline(always)]
pub(crate) fn vote(mode: VoteMode, ayes: Mask, peers: Mask) -> u32 {
    match mode {
        VoteMode::Ballot => ayes & peers,
        VoteMode::All => truth(ayes & peers == peers),
        VoteMode::Any => truth(ayes & peers != 0),
        VoteMode::Uniform => truth(ayes & peers == peers || ayes & peers == 0),
    }
}

#[inline]
pub fn collective_at<'k>(kernel: &'k Kernel, group: &Group) -> &'k Collective {
    match &kernel[group.position.pc].op {
        Op::Collective(collective) => collective,
        _ => unreachable!("the group stands at a collective"),
    }
}

/// The lane that each lane reads, which is its own if the one it names is out of range; and whether it was in range.
#[inline(always)]
pub fn route(mode: ShuffleMode, operand: &Row, clamp: &Row) -> (Row, Row) {
    let segment = Row::from_fn(|lane| clamp[lane] >> 8 & 31);
    // Hidden from the compiler, which would simplify lane 0 and then fail to vectorise the rest.
    let own = std::hint::black_box(&LANES);
    let bound = Row::from_fn(|lane| own[lane] & segment[lane] | clamp[lane] & 31 & !segment[lane]);
    let step = Row::from_fn(|lane| operand[lane] & 31);
    let named = match mode {
        ShuffleMode::Up => Row::from_fn(|lane| own[lane].wrapping_sub(step[lane])),
        ShuffleMode::Down => Row::from_fn(|lane| own[lane] + step[lane]),
        ShuffleMode::Butterfly => Row::from_fn(|lane| own[lane] ^ step[lane]),
        ShuffleMode::Index => Row::from_fn(|lane| own[lane] & segment[lane] | step[lane] & !segment[lane]),
    };
    let in_range = Row::from_fn(|lane| {
        let named = named[lane] as i32;
        let bound = bound[lane] as i32;
        u32::from(if mode == ShuffleMode::Up { named >= bound } else { named <= bound }).wrapping_neg()
    });
    (Row::from_fn(|lane| named[lane] & in_range[lane] | own[lane] & !in_range[lane]), in_range)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Worked by hand from the lane arithmetic in the PTX ISA's section on `shfl.sync`.
    #[test]
    fn shuffles_route_as_the_isa_says() {
        use ShuffleMode::*;
        for (mode, clamp, lane, operand, source, in_range) in [
            (Index, 0x181f, 10, 11, 11, true),
            (Up, 0x1800, 9, 2, 9, false),
            (Down, 0x1f, 30, 2, 30, false),
            (Down, 0x1f, 30, 33, 31, true),
            (Butterfly, 0x181f, 9, 8, 1, true),
            (Butterfly, 0x181f, 1, 8, 1, false),
            (Down, 0xffff_ffff, 5, 1, 5, false),
        ] {
            let (sources, predicates) = route(mode, &Row::splat(operand), &Row::splat(clamp));
            assert_eq!((sources[lane], predicates[lane] != 0), (source, in_range), "{mode:?} {clamp:#x} lane {lane}");
        }
    }
}
