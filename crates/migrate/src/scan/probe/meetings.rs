//! Collectives and barriers: who waits for whom, and what they get.

use ir::{Collective, CollectiveKind, Op, ShuffleMode, VoteMode};

use super::paths::{Path, Wait};
use super::registers::{Register, Words};
use super::{Mask, Probe, first_lane, lanes, mask_where};
use crate::scan::barriers::{self, Stop};
use crate::scan::sighting::{Doubt, Habit, Position, Sighting, doubt_of};
use crate::scan::taint::Taint;

/// A mask is doubtful if arguments or loaded values make it, or decide which lanes use it.
fn doubt_about(mask: &Register, path: &Path) -> Option<Doubt> {
    doubt_of(mask.taint, Taint::ARGUMENTS).or(doubt_of(path.control(), Taint::SPLITS_WARP))
}

impl<'a> Probe<'_, 'a> {
    fn collective(&self, at: Position) -> &'a Collective {
        let Op::Collective(collective) = &self.kernel[at.pc].op else { unreachable!("the path waits at a collective") };
        collective
    }

    fn members(&self, path: &Path) -> &Register {
        self.register(self.collective(path.at).members.expect("only a mask makes lanes wait"))
    }

    pub(super) fn arrive(&mut self, path: &mut Path, at: Position) {
        let Op::Collective(collective) = &self.kernel[at.pc].op else {
            return (path.at, path.wait) = (at, Some(Wait::Barrier));
        };
        let Some(mask) = collective.members.map(|members| self.register(members)) else {
            return self.exchange(&[(at, path.lanes, path.control())], &[path.lanes; 32], true);
        };
        let is_invented = mask.taint.has(Taint::LOADED | Taint::ARGUMENTS) && !mask.taint.has(Taint::VOTED);
        let outside = lanes(path.lanes).find(|&lane| mask.words[lane] >> lane & 1 == 0);
        match outside {
            _ if is_invented => {}
            None => return (path.at, path.wait) = (at, Some(Wait::Collective)),
            Some(lane) => {
                let sighting = Sighting::new(Habit::OutsideMask, [at; 2], doubt_about(mask, path));
                self.trace.sightings.push(Sighting {
                    who: [lane as u32; 2],
                    value: mask.words[lane].into(),
                    ..sighting
                });
            }
        }
        self.assume_met(at, path.lanes);
    }

    /// Goes on past a mask that says nothing we can use, as if it were right.
    fn assume_met(&mut self, at: Position, lanes: Mask) {
        self.exchange(&[(at, lanes, Taint::LOADED)], &[lanes; 32], false);
        if self.collective(at).kind == CollectiveKind::Sync && lanes != self.live {
            self.may_have_waited(lanes);
        }
    }

    /// Lets go the lanes whose masks are complete, at whatever instructions they wait. False if there are none.
    pub(super) fn meet(&mut self) -> bool {
        let mut wanted: [Option<(CollectiveKind, Mask)>; 32] = [None; 32];
        for path in self.paths.iter().filter(|path| path.wait == Some(Wait::Collective)) {
            let kind = self.collective(path.at).kind;
            let masks = &self.members(path).words;
            lanes(path.lanes).for_each(|lane| wanted[lane] = Some((kind, masks[lane])));
        }
        let masks = wanted.map(|wanted| wanted.map_or(0, |(_, mask)| mask));
        let mut met = 0;
        let mut left = mask_where(|lane| wanted[lane].is_some());
        while left != 0 {
            let alike = mask_where(|lane| wanted[lane] == wanted[first_lane(left)]);
            met |= if masks[first_lane(left)] & self.live == alike { alike } else { 0 };
            left &= !alike;
        }

        let mut groups = Vec::new();
        for index in 0..self.paths.len() {
            let going = self.paths[index].lanes & met;
            if going != 0 {
                if going != self.paths[index].lanes {
                    let staying = self.paths[index].lanes & !met;
                    let staying = self.paths[index].split_off(staying);
                    self.paths.push(staying);
                }
                let path = &mut self.paths[index];
                groups.push((path.at, going, path.control()));
                (path.at.pc, path.wait) = (path.at.pc.next(), None);
            }
        }
        if met != 0 {
            self.exchange(&groups, &masks, true);
        }
        met != 0
    }

    /// With nothing else able to move, a path at a collective waits for lanes that will never come.
    pub(super) fn break_deadlock(&mut self) -> bool {
        let Some(index) = self.paths.iter().position(|path| path.wait == Some(Wait::Collective)) else { return false };
        let path = &self.paths[index];
        let lane = first_lane(self.paths[index].lanes);
        let mask = self.members(path).words[lane];
        let masks = &self.members(path).words;
        let missing = mask & self.live & !(path.lanes & mask_where(|lane| masks[lane] == mask));
        let other = self.paths.iter().find(|other| other.lanes & missing != 0).unwrap_or(path);
        let doubt = doubt_about(self.members(path), path).or(doubt_of(other.control(), Taint::SPLITS_WARP));
        let who = [lane, first_lane(other.lanes & missing)].map(|lane| lane as u32);
        let sighting =
            Sighting { who, value: mask.into(), ..Sighting::new(Habit::HeldBack, [path.at, other.at], doubt) };
        self.trace.sightings.push(sighting);

        self.assume_met(sighting.at[0], self.paths[index].lanes);
        // What follows a hang is not to be trusted.
        let path = &mut self.paths[index];
        (path.at.pc, path.wait, path.survived) = (path.at.pc.next(), None, path.survived | Taint::LOADED);
        true
    }

    /// Every path waits at a barrier.
    pub(super) fn pass_barrier(&mut self) {
        let mut stops = Vec::new();
        for mut path in std::mem::take(&mut self.paths) {
            let Op::Barrier(barrier) = &self.kernel[path.at.pc].op else { unreachable!("the path waits at a barrier") };
            let thread = 32 * self.warp + first_lane(path.lanes) as u32;
            stops.push(match barrier.aligned && barrier.count.is_none() {
                true => Stop::Barrier { at: path.at, control: path.control(), thread },
                false => Stop::Skipped(path.at),
            });
            if let Some(reduction) = barrier.reduction {
                let tally = u32::from(self.sample.loaded(self.trace.stops.len() as u64) % 2 == 1).wrapping_neg();
                self.write(reduction.result, path.lanes, &[tally; 32], Taint::LOADED);
            }
            (path.at.pc, path.wait) = (path.at.pc.next(), None);
            self.paths.push(path);
        }
        self.trace.sightings.extend(stops.iter().find_map(|stop| barriers::compare(&stops[..1], &[*stop])));
        self.trace.stops.push(stops[0]);
        self.order(Mask::MAX);
    }

    fn order(&mut self, mask: Mask) {
        let is_all = mask & self.live == self.live;
        self.accesses.order(if is_all { Mask::MAX } else { mask });
        if is_all {
            self.unsure = 0;
        }
    }

    /// Runs a collective for groups of lanes, each with its instruction and what decided that it came there.
    fn exchange(&mut self, groups: &[(Position, Mask, Taint)], masks: &Words, masks_are_real: bool) {
        let mut brought = Register::UNWRITTEN;
        let mut present = 0;
        for &(at, group, control) in groups {
            present |= group;
            if let Some(value) = self.collective(at).value {
                let register = self.register(value.reg);
                brought.set(group, present, &register.words, register.taint | control);
                brought.undefine(register.undefined & group, register.shuffle);
            }
        }
        let members = |lane: usize| masks[lane] & present;
        let agreeing = |lane: usize| members(lane) & mask_where(|other| brought.words[other] == brought.words[lane]);
        let voters = mask_where(|lane| brought.words[lane] != 0);
        let truth = |holds: bool| u32::from(holds).wrapping_neg();

        for &(at, group, _) in groups {
            let collective = self.collective(at);
            let taint = brought.taint | self.taint_of(collective.members);
            let each = |word: &dyn Fn(usize) -> u32| std::array::from_fn(word);
            let (words, taint) = match collective.kind {
                CollectiveKind::Sync => {
                    let mut left = group;
                    while left != 0 {
                        self.order(masks[first_lane(left)]);
                        left &= !masks[first_lane(left)];
                    }
                    continue;
                }
                CollectiveKind::Shuffle(mode) => {
                    self.shuffle(
                        at,
                        mode,
                        group,
                        &brought,
                        &each(&|lane| if masks_are_real { members(lane) } else { !0 }),
                    );
                    continue;
                }
                CollectiveKind::Vote(VoteMode::Ballot) => (each(&|lane| voters & members(lane)), taint | Taint::VOTED),
                CollectiveKind::Vote(VoteMode::Any) => (each(&|lane| truth(voters & members(lane) != 0)), taint),
                CollectiveKind::Vote(VoteMode::All) => (each(&|lane| truth(!voters & members(lane) == 0)), taint),
                CollectiveKind::MatchAny(_) => (each(&agreeing), taint | Taint::VOTED | Taint::THREAD),
                _ => (each(&|lane| truth(agreeing(lane) == members(lane))), Taint::LOADED),
            };
            for result in self.kernel[at.pc].op.outputs() {
                self.write(result, group, &words, taint);
            }
        }
    }

    fn shuffle(&mut self, at: Position, mode: ShuffleMode, group: Mask, brought: &Register, members: &Words) {
        let collective = self.collective(at);
        let Some((operand, clamp)) = collective.route else { return };
        let route = self.taint_of([operand, clamp]);
        let operand = self.register(operand).words;
        let clamp = self.register(clamp).words;
        let sources: [Option<usize>; 32] =
            std::array::from_fn(|lane| source(mode, lane as i32, operand[lane], clamp[lane]));
        let from = |lane: usize| sources[lane].unwrap_or(lane);
        if let Some(predicate) = collective.predicate {
            let in_range = sources.map(|source| u32::from(source.is_some()).wrapping_neg());
            self.write(predicate, group, &in_range, route | Taint::THREAD);
        }
        let Some(result) = collective.result else { return };
        self.write(result, group, &std::array::from_fn(|lane| brought.words[from(lane)]), brought.taint | route);
        let passed_on = group & mask_where(|lane| brought.undefined >> from(lane) & 1 == 1);
        self.register_mut(result).undefine(passed_on, brought.shuffle);
        if !route.has(Taint::LOADED | Taint::ARGUMENTS) {
            self.register_mut(result).undefine(group & mask_where(|lane| members[lane] >> from(lane) & 1 == 0), at);
        }
    }
}

/// The lane that `lane` reads, by the PTX ISA's rule for `shfl`; `None` if that is out of range.
fn source(mode: ShuffleMode, lane: i32, operand: u32, clamp: u32) -> Option<usize> {
    let step = operand as i32 & 31;
    let segment = clamp as i32 >> 8 & 31;
    let bound = lane & segment | clamp as i32 & 31 & !segment;
    let named = match mode {
        ShuffleMode::Up => lane - step,
        ShuffleMode::Down => lane + step,
        ShuffleMode::Butterfly => lane ^ step,
        ShuffleMode::Index => lane & segment | step & !segment,
    };
    (if mode == ShuffleMode::Up { named >= bound } else { named <= bound }).then_some(named as usize)
}
