//! Taints on their way from lane to lane, and those that shuffles from absent lanes make.

use ir::{Collective, CollectiveKind, Reg};
use machine::{ALL_LANES, CollectiveEvent, Mask, Row, WARP_SIZE, collective_at, lanes};
use report::Lanes;

use super::explain::{Absence, FirstSeen, Origin, Reason};
use super::registers::Tainted;
use super::{Taint, matrix};

impl Taint<'_> {
    /// An invalid mask has its own finding, and is the cause of whatever follows from it.
    pub fn collective(&mut self, event: &CollectiveEvent, masks_are_valid: bool) {
        let present = event.groups.iter().fold(0, |all, group| all | group.lanes);
        let is_shuffle = matches!(event.kind, CollectiveKind::Shuffle(_));
        let mut strays: Mask = 0;
        if is_shuffle && self.following.is_none() && masks_are_valid && *event.peers != Row::splat(ALL_LANES) {
            strays = (0..WARP_SIZE).fold(0, |all, lane| all | (!event.peers[lane] >> event.sources[lane] & 1) << lane)
                & present;
        }
        if strays == 0 && self.existing(event.warp).is_none() {
            return;
        }
        let kernel = self.context.kernel();
        let collectives = || event.groups.iter().map(|group| (group, collective_at(kernel, group)));
        let mut results = Tainted::default();
        for (group, collective) in collectives() {
            for lane in lanes(group.lanes & strays) {
                let source = event.sources[lane] as usize;
                let reason = Reason::Shuffle {
                    lane,
                    source,
                    absence: Absence::of(self.context.launch, event, collective, source),
                };
                let seen = self.context.lanes(event.warp, event.peers[lane], "shuffle");
                let seen = FirstSeen(Lanes { lane: lane as u32, source: Some(source as u32), ..seen });
                results.add(
                    lane,
                    self.global.origin(self.context, Origin { position: group.position, reason, seen }),
                    u32::MAX,
                );
            }
        }

        let taints = self.registers(event.warp);
        if event.kind == CollectiveKind::Matrix {
            let matrices = collectives().filter_map(|(group, collective)| Some((group, collective.matrix.as_ref()?)));
            return matrices.for_each(|(group, matrix)| matrix::propagate(matrix, taints, group.lanes));
        }
        let gather = |regs: fn(&Collective) -> Vec<Reg>| {
            collectives()
                .map(|(group, collective)| taints.any_of(regs(collective), group.lanes))
                .fold(Tainted::default(), Tainted::or)
        };
        let values = gather(|collective| collective.value.iter().flat_map(|value| value.regs()).collect());
        let routes = gather(|collective| collective.route.into_iter().flat_map(<[Reg; 2]>::from).collect()).computed();
        for lane in lanes(present & !strays) {
            let givers = values.lanes & if is_shuffle { 1 << event.sources[lane] } else { event.peers[lane] };
            let Some(giver) = lanes(givers).next() else { continue };
            let bits = match event.kind {
                CollectiveKind::Shuffle(_) => values.bits(giver),
                CollectiveKind::Vote(ir::VoteMode::Ballot) => givers,
                _ => u32::MAX,
            };
            results.add(lane, values.origins[giver], bits);
        }
        let results = routes.or(results);
        for (group, collective) in collectives() {
            let predicate = if collective.route.is_some() { &routes } else { &results };
            for (reg, tainted) in [(collective.result, &results), (collective.predicate, predicate)] {
                reg.into_iter().for_each(|reg| taints.set(reg, group.lanes, tainted));
            }
        }
    }
}
