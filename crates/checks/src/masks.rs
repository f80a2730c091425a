//! `invalid-mask`, and `convergence-assumed` for the intrinsics that have no mask.
//!
//! **Method.** Each collective is held against the PTX ISA's rules for `membermask` and for a shuffle's width. Masks
//! that disagree show as lanes that never meet, which the deadlock check explains.
//!
//! **What it can miss.** A mask that is wrong only for other inputs, or only under a schedule that was not tried.

use ir::{AtomicOperation, Collective, CollectiveKind, ShuffleMode, VoteMode};
use machine::{ALL_LANES, CollectiveEvent, Group, Mask, WarpId, collective_at, first_lane, lanes};
use report::{Detail, Kind, Lanes};

use crate::context::{LaunchContext, lane_list, lanes_that};
use crate::findings::{Cause, Draft, Findings, Lead};

/// Says whether the masks were valid; if not, the meeting's results mean nothing.
pub(crate) fn check(context: LaunchContext, findings: &mut Findings, event: &CollectiveEvent) -> bool {
    let mut valid = true;
    for group in event.groups {
        let Collective { members, route, .. } = collective_at(context.kernel(), group);
        let offenders = |is_wrong: &dyn Fn(usize) -> bool| Group {
            lanes: lanes(group.lanes).filter(|lane| is_wrong(*lane)).fold(0, |all, lane| all | 1 << lane),
            ..*group
        };
        let invalid = Cause::error(context, Kind::InvalidMask, group.position);
        match members.map(|members| &event.registers[members]) {
            None if context.model.has_stack() => {}
            None => {
                let cause = Cause::error(context, Kind::ConvergenceAssumed, group.position);
                let lead = Lead { warp: None, position: group.position, lanes: ALL_LANES, overtaker: None };
                findings.record_with_lead(cause, lead, || explain_maskless(context, event, group));
            }
            Some(masks)
                if masks.0.iter().fold(!0, |all, mask| all & mask) & group.lanes != group.lanes
                    && lanes(group.lanes).any(|lane| masks[lane] & 1 << lane == 0) =>
            {
                let outsiders = offenders(&|lane| masks[lane] & 1 << lane == 0);
                findings.record(invalid, || {
                    explain_outsiders(context, event, outsiders, masks[first_lane(outsiders.lanes)])
                });
                valid = false;
            }
            Some(_) => {}
        }
        if let Some(clamps) = route
            .map(|(_, clamp)| &event.registers[clamp])
            .filter(|clamps| clamps.0.iter().fold(0, |all, clamp| all | clamp) >> 8 & 31 != 0)
        {
            let width = |lane: usize| 32 - (clamps[lane] >> 8 & 31);
            if let Some(lane) = lanes(group.lanes).find(|lane| !width(*lane).is_power_of_two()) {
                findings.record(invalid, || {
                    explain_width(context, event.warp, Group { lanes: 1 << lane, ..*group }, width(lane))
                });
                valid = false;
            }
        }
    }
    valid
}

fn explain_maskless(context: LaunchContext, event: &CollectiveEvent, group: &Group) -> Draft {
    let modern = intrinsic(event.kind);
    let legacy = modern.trim_end_matches("_sync");
    let site = context
        .site(
            group.position,
            format!("takes whichever lanes happen to be here: in this run, {}", lane_list(group.lanes)),
        )
        .by(context.lanes(event.warp, group.lanes, "happen to be"));
    let message = format!("`{legacy}` has no mask, and assumes that the warp is converged");
    let draft = Draft::new(Kind::ConvergenceAssumed, context.kernel_name(), message, vec![site])
        .note("before Volta the lanes on one path always ran together; since Volta they may part at any instruction, even straight after `__syncwarp`")
        .help(format!(
            "name the lanes that must take part; unless that is the whole warp, find them before the branch that leads here:\n\
             unsigned mask = __ballot_sync(0xffffffff, condition);\n\
             if (condition) {{ ... {modern}(mask, ...) ... }}"
        ));
    Draft { joins_any: true, ..draft.detail(Detail::Maskless) }
}

fn explain_outsiders(context: LaunchContext, event: &CollectiveEvent, outsiders: Group, mask: u32) -> Draft {
    let named = if mask == 0 { "no lane".into() } else { lane_list(mask) };
    let label = format!("{} it with mask {mask:#010x}, which names {named}", lanes_that(outsiders.lanes, "call"));
    let message = format!("a lane calls `{}` without being in its own mask", intrinsic(event.kind));
    let lanes = Lanes { members: Some(mask), ..context.lanes(event.warp, outsiders.lanes, "call it from outside") };
    Draft::new(
        Kind::InvalidMask,
        context.kernel_name(),
        message,
        vec![context.site(outsiders.position, label).by(lanes)],
    )
    .note(format!(
        "first seen in {}; the result is undefined, although a GPU often ignores the mask while the warp is converged",
        context.warp(event.warp)
    ))
    .help("set one bit for each lane that takes part: bit 0 is lane 0, and the whole warp is 0xffffffff")
}

pub(crate) fn explain_divergent_mask(
    context: LaunchContext,
    warp: WarpId,
    group: Group,
    mask: Mask,
    missing: Mask,
) -> Draft {
    let name = intrinsic(collective_at(context.kernel(), &group).kind);
    let label =
        format!("{} it with mask {mask:#010x}, without {}", lanes_that(group.lanes, "call"), lane_list(missing));
    let message = format!("the lanes of a mask are not at one `{name}` together");
    let lanes = Lanes { members: Some(mask), ..context.lanes(warp, group.lanes, "call it") };
    Draft::new(Kind::InvalidMask, context.kernel_name(), message, vec![context.site(group.position, label).by(lanes)])
        .note(format!(
            "seen in {}; before Volta a warp has one program counter, so no lane can wait for another",
            context.warp(warp)
        ))
        .help("move the call out of the branch, or name only the lanes that come here")
}

fn explain_width(context: LaunchContext, warp: WarpId, group: Group, width: u32) -> Draft {
    let site = context
        .site(group.position, format!("{} a width of {width}", lanes_that(group.lanes, "give")))
        .by(context.lanes(warp, group.lanes, "give that width"));
    Draft::new(Kind::InvalidMask, context.kernel_name(), "a shuffle's width is not a power of two", vec![site])
        .note("the width cuts the warp into equal segments; it does not count the lanes that take part")
        .help("use a width of 1, 2, 4, 8, 16 or 32, and say who takes part with the mask")
}

/// What CUDA C++ calls a collective.
pub fn intrinsic(kind: CollectiveKind) -> &'static str {
    match kind {
        CollectiveKind::Sync => "__syncwarp",
        CollectiveKind::Shuffle(ShuffleMode::Index) => "__shfl_sync",
        CollectiveKind::Shuffle(ShuffleMode::Up) => "__shfl_up_sync",
        CollectiveKind::Shuffle(ShuffleMode::Down) => "__shfl_down_sync",
        CollectiveKind::Shuffle(ShuffleMode::Butterfly) => "__shfl_xor_sync",
        CollectiveKind::Vote(VoteMode::All) => "__all_sync",
        CollectiveKind::Vote(VoteMode::Any) => "__any_sync",
        CollectiveKind::Vote(VoteMode::Uniform) => "__uni_sync",
        CollectiveKind::Vote(VoteMode::Ballot) => "__ballot_sync",
        CollectiveKind::MatchAny(_) => "__match_any_sync",
        CollectiveKind::MatchAll(_) => "__match_all_sync",
        CollectiveKind::Reduce(AtomicOperation::Min, _) => "__reduce_min_sync",
        CollectiveKind::Reduce(AtomicOperation::Max, _) => "__reduce_max_sync",
        CollectiveKind::Reduce(AtomicOperation::And, _) => "__reduce_and_sync",
        CollectiveKind::Reduce(AtomicOperation::Or, _) => "__reduce_or_sync",
        CollectiveKind::Reduce(AtomicOperation::Xor, _) => "__reduce_xor_sync",
        CollectiveKind::Reduce(..) => "__reduce_add_sync",
        CollectiveKind::Elect => "elect.sync",
        CollectiveKind::Matrix => "mma",
    }
}
