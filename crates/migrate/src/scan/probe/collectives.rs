//! Collectives and barriers: who waits for whom, and what they get.

use ir::{Collective, CollectiveKind, Op, Reg, ShuffleMode, VoteMode};
use machine::{Mask, Row, first_lane, lanes};

use super::paths::{Path, Wait};
use super::registers::History;
use super::{Probe, mask_where};
use crate::scan::barriers::{self, Stop};
use crate::scan::candidate::{Candidate, Doubt, Position, Rule, doubt_of};
use crate::scan::provenance::Provenance;
use crate::scan::slice::Use;

/// A mask is doubtful if arguments or loaded values make it, or decide which lanes use it.
fn doubt_about(mask: &History, path: &Path) -> Option<Doubt> {
    doubt_of(mask.provenance, Provenance::ARGUMENTS).or(doubt_of(path.control(), Provenance::SPLITS_WARP))
}

impl<'a> Probe<'_, 'a> {
    fn collective(&self, at: Position) -> &'a Collective {
        let Op::Collective(collective) = &self.kernel[at.pc].op else { unreachable!("the path waits at a collective") };
        collective
    }

    fn members(&self, path: &Path) -> Reg {
        self.collective(path.at).members.expect("only a mask makes lanes wait")
    }

    pub(super) fn arrive(&mut self, path: &mut Path, at: Position) {
        let Op::Collective(collective) = &self.kernel[at.pc].op else {
            return (path.at, path.wait) = (at, Some(Wait::Barrier));
        };
        let is_shuffle = matches!(collective.kind, CollectiveKind::Shuffle(_));
        let passed_on = collective.value.filter(|_| is_shuffle).map(|value| value.reg);
        let inputs = self.kernel[at.pc].op.inputs().into_iter().filter(|reg| Some(*reg) != passed_on);
        self.record_use(inputs, path.lanes, Use::Surely);
        self.trace.collectives.insert(at);
        let Some(members) = collective.members else {
            return self.exchange(&[(at, path.lanes, path.control())], &Row::splat(path.lanes), true);
        };
        let mask = self.history(members);
        let masks = self.row(members);
        let is_invented =
            mask.provenance.has(Provenance::LOADED | Provenance::ARGUMENTS) && !mask.provenance.has(Provenance::VOTED);
        let outside = lanes(path.lanes).find(|&lane| masks[lane] >> lane & 1 == 0);
        match outside {
            _ if is_invented => {}
            None => return (path.at, path.wait) = (at, Some(Wait::Collective)),
            Some(lane) => {
                let candidate = Candidate::new(Rule::OutsideMask, [at; 2], doubt_about(mask, path));
                self.trace.candidates.push(Candidate { who: [lane as u32; 2], value: masks[lane].into(), ..candidate });
            }
        }
        self.assume_met(at, path.lanes);
    }

    /// Goes on past a mask that says nothing we can use, as if it were right.
    fn assume_met(&mut self, at: Position, lanes: Mask) {
        self.exchange(&[(at, lanes, Provenance::LOADED)], &Row::splat(lanes), false);
        if self.collective(at).kind == CollectiveKind::Sync && lanes != self.live {
            self.may_have_waited(lanes);
        }
    }

    /// Lets go the lanes whose masks are complete, at whatever instructions they wait. False if there are none.
    pub(super) fn meet(&mut self) -> bool {
        let mut wanted: [Option<(CollectiveKind, Mask)>; 32] = [None; 32];
        for path in self.paths.iter().filter(|path| path.wait == Some(Wait::Collective)) {
            let kind = self.collective(path.at).kind;
            let masks = self.row(self.members(path));
            lanes(path.lanes).for_each(|lane| wanted[lane] = Some((kind, masks[lane])));
        }
        let masks = Row(wanted.map(|wanted| wanted.map_or(0, |(_, mask)| mask)));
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
        let masks = self.row(self.members(path));
        let mask = masks[lane];
        let missing = mask & self.live & !(path.lanes & mask_where(|lane| masks[lane] == mask));
        let other = self.paths.iter().find(|other| other.lanes & missing != 0).unwrap_or(path);
        let doubt =
            doubt_about(self.history(self.members(path)), path).or(doubt_of(other.control(), Provenance::SPLITS_WARP));
        let who = [lane, first_lane(other.lanes & missing)].map(|lane| lane as u32);
        let candidate =
            Candidate { who, value: mask.into(), ..Candidate::new(Rule::HeldBack, [path.at, other.at], doubt) };
        self.trace.candidates.push(candidate);

        self.assume_met(candidate.at[0], self.paths[index].lanes);
        // What follows a hang is not to be trusted.
        let path = &mut self.paths[index];
        (path.at.pc, path.wait, path.survived) = (path.at.pc.next(), None, path.survived | Provenance::LOADED);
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
                self.write(reduction.result, path.lanes, &Row::splat(tally), Provenance::LOADED);
            }
            (path.at.pc, path.wait) = (path.at.pc.next(), None);
            self.paths.push(path);
        }
        self.trace.candidates.extend(stops.iter().find_map(|stop| barriers::compare(&stops[..1], &[*stop])));
        self.trace.stops.push(stops[0]);
        self.has_waited = false;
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
    fn exchange(&mut self, groups: &[(Position, Mask, Provenance)], masks: &Row, masks_are_real: bool) {
        let mut values = Row::default();
        let mut brought = History::UNWRITTEN;
        let mut present = 0;
        for &(at, group, control) in groups {
            present |= group;
            if let Some(value) = self.collective(at).value {
                let history = *self.history(value.reg);
                values.blend(group, self.row(value.reg));
                brought.write(group, present, history.provenance | control);
                brought.link(&mut self.trace.slice, group, present, history.node);
                brought.undefine(history.undefined & group, history.shuffle);
            }
        }
        let members = |lane: usize| masks[lane] & present;
        let agreeing = |lane: usize| members(lane) & mask_where(|other| values[other] == values[lane]);
        let voters = mask_where(|lane| values[lane] != 0);
        let truth = |holds: bool| u32::from(holds).wrapping_neg();

        for &(at, group, _) in groups {
            let collective = self.collective(at);
            let provenance = brought.provenance | self.provenance_of(collective.members);
            let each = |word: &dyn Fn(usize) -> u32| Row::from_fn(word);
            let (words, provenance) = match collective.kind {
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
                        (&values, &brought),
                        &each(&|lane| if masks_are_real { members(lane) } else { !0 }),
                    );
                    continue;
                }
                CollectiveKind::Vote(VoteMode::Ballot) => {
                    (each(&|lane| voters & members(lane)), provenance | Provenance::VOTED)
                }
                CollectiveKind::Vote(VoteMode::Any) => (each(&|lane| truth(voters & members(lane) != 0)), provenance),
                CollectiveKind::Vote(VoteMode::All) => (each(&|lane| truth(!voters & members(lane) == 0)), provenance),
                CollectiveKind::MatchAny(_) => (each(&agreeing), provenance | Provenance::VOTED | Provenance::THREAD),
                _ => (each(&|lane| truth(agreeing(lane) == members(lane))), Provenance::LOADED),
            };
            for result in self.kernel[at.pc].op.outputs() {
                self.write(result, group, &words, provenance);
            }
        }
    }

    fn shuffle(
        &mut self,
        at: Position,
        mode: ShuffleMode,
        group: Mask,
        (values, brought): (&Row, &History),
        members: &Row,
    ) {
        let collective = self.collective(at);
        let Some((operand, clamp)) = collective.route else { return };
        let route = self.provenance_of([operand, clamp]);
        let (sources, in_range) = machine::route(mode, self.row(operand), self.row(clamp));
        let from = |lane: usize| sources[lane] as usize;
        if let Some(predicate) = collective.predicate {
            self.write(predicate, group, &in_range, route | Provenance::THREAD);
        }
        let Some(result) = collective.result else { return };
        self.write(result, group, &Row::from_fn(|lane| values[from(lane)]), brought.provenance | route);
        let node = brought.node.map(|node| self.trace.slice.shuffle(node, group, sources));
        self.link(result, group, node);
        let passed_on = group & mask_where(|lane| brought.undefined >> from(lane) & 1 == 1);
        self.history_mut(result).undefine(passed_on, brought.shuffle);
        if !route.has(Provenance::LOADED | Provenance::ARGUMENTS) {
            self.history_mut(result).undefine(group & mask_where(|lane| members[lane] >> from(lane) & 1 == 0), at);
        }
    }
}
