//! `deadlock`. The machine proves that no thread can move on; this says who waits for whom.
//!
//! **Method.** Either every thread waits at a barrier or a collective, or the blocks come back to an earlier state with
//! memory unchanged (Brent's cycle detection). Lanes that are stuck only because their masks disagree are an
//! `invalid-mask`.
//!
//! **What it can miss.** A loop that keeps changing shared or global memory, and a deadlock that needs a schedule that
//! was not tried.

use ir::mbarrier::Outstanding;
use ir::{CollectiveKind, Handshake, Op};
use machine::{Deadlock, Mask, MemoryObject, StalledPhase, Wait, Waiter, collective_at};
use report::{Awaited, Detail, Kind, Lanes, counted};

use crate::barriers;
use crate::context::{LaunchContext, lane_list, lanes_that};
use crate::findings::Draft;
use crate::masks::intrinsic;

const MAX_SITES: usize = 8;

pub(crate) fn explain(context: LaunchContext, deadlock: &Deadlock) -> Draft {
    let is_at_matrix = |waiter: &&Waiter| {
        matches!(waiter.wait, Wait::Lanes { .. })
            && collective_at(context.kernel(), &waiter.group).kind == CollectiveKind::Matrix
    };
    let in_warp = |of: &Waiter| {
        let warp = of.warp;
        deadlock.waiters.iter().filter(move |other| other.warp == warp)
    };
    if let Some(waiter) = deadlock.waiters.iter().find(is_at_matrix) {
        return barriers::explain_matrix(
            context,
            "only part of a warp reaches a matrix instruction".into(),
            sites(context, in_warp(waiter)),
        );
    }
    let at_collectives = |of: &Waiter| -> Mask {
        in_warp(of)
            .filter(|other| matches!(other.wait, Wait::Lanes { .. }))
            .fold(0, |all, other| all | other.group.lanes)
    };
    let only_masks_disagree =
        |waiter: &Waiter| matches!(waiter.wait, Wait::Lanes { missing, .. } if missing & !at_collectives(waiter) == 0);
    let mismatch = deadlock.waiters.iter().find(|waiter| {
        only_masks_disagree(waiter)
            && in_warp(waiter).all(|other| !matches!(other.wait, Wait::Lanes { .. }) || only_masks_disagree(other))
    });
    if let Some(waiter) = mismatch {
        return Draft::new(Kind::InvalidMask, context.kernel_name(), "lanes wait on masks that can never agree", sites(context, in_warp(waiter)))
            .note("a lane waits until every lane of its mask that has not exited comes to the same kind of operation with the same mask")
            .help("give all the lanes that are to meet one mask, which names just them: take it with `__ballot_sync` before the branch that parts them");
    }

    let any = |holds: fn(Wait) -> bool| deadlock.waiters.iter().any(|waiter| holds(waiter.wait));
    let awaited = match () {
        () if any(|wait| wait == Wait::Turn) => Awaited::Turn,
        () if any(|wait| matches!(wait, Wait::Spin { .. })) => Awaited::Memory,
        () if any(|wait| matches!(wait, Wait::Lanes { .. })) => Awaited::Lanes,
        () => Awaited::Barrier,
    };
    let message = match awaited {
        Awaited::Lanes => "lanes wait for others of their mask that never come",
        _ => "no thread can ever move on",
    };
    let lacks_registers = |waiter: &Waiter| {
        matches!(context.kernel()[waiter.group.position.pc].op, Op::Handshake(Handshake::ResizeRegisters { .. }))
    };
    let sites = sites(context, deadlock.waiters.iter());
    let draft = Draft::new(Kind::Deadlock, context.kernel_name(), message, sites).detail(Detail::Deadlock(awaited));
    let draft = match awaited {
        Awaited::Turn => draft
            .note("under this model lanes in a loop never yield to the rest of their warp, which alone could end it")
            .help("do the guarded work and the release inside the loop, or let one lane of each warp take the lock"),
        Awaited::Memory if deadlock.waiters.iter().any(lacks_registers) => draft
            .note("a block keeps the registers that it starts with, so `setmaxnreg.inc` gets only what `setmaxnreg.dec` has given up")
            .help("lower the counts, until their mean over the block's warps is at most what `ptxas -v` says that the kernel uses"),
        Awaited::Memory if !deadlock.phases.is_empty() => explain_phases(context, draft, &deadlock.phases),
        Awaited::Memory if deadlock.waiters.iter().any(|waiter| handshake_of(context, waiter).is_some()) => draft
            .help("make every thread of the cluster that has not exited arrive at its barrier before it waits, and all four warps of a warpgroup run each `wgmma` and each commit"),
        Awaited::Memory => draft
            .note("the loop changes nothing in memory, and ends only if memory changes; no thread is left to change it")
            .help("make sure that some thread writes the awaited value, and that it stays until every waiter has seen it"),
        Awaited::Lanes => draft
            .note("before Volta a mask waited for nobody; since Volta every lane that it names must arrive, or exit")
            .help("name only the lanes that come here: take the mask with `__ballot_sync` before the branch that parts them"),
        Awaited::Barrier => draft.help("make every thread that a barrier counts reach that barrier"),
    };
    match deadlock.unstarted_blocks {
        0 => draft,
        blocks => draft
            .note(format!("{blocks} more blocks cannot start until one of these ends: no GPU holds them all at once")),
    }
}

/// Whom a waiter waits for, if that is its cluster, its warpgroup or registers.
fn handshake_of(context: LaunchContext, waiter: &Waiter) -> Option<&'static str> {
    match context.kernel()[waiter.group.position.pc].op {
        Op::Handshake(Handshake::ClusterWait { .. }) => Some("the rest of the cluster"),
        Op::Handshake(Handshake::MeetWarpgroup { .. }) => Some("the rest of the warpgroup to come to its `wgmma`"),
        Op::Handshake(Handshake::WaitProducts { .. }) => Some("the rest of the warpgroup to commit its products"),
        Op::Handshake(Handshake::ResizeRegisters { .. }) => Some("other warps to give up registers"),
        _ => None,
    }
}

/// Says what each `mbarrier` lacks. Each is named for one block only, since the others tend to repeat them.
fn explain_phases(context: LaunchContext, mut draft: Draft, phases: &[StalledPhase]) -> Draft {
    let mut named = Vec::new();
    for &StalledPhase { waiter, variable, offset, completed, outstanding } in phases {
        if named.contains(&(variable, offset)) || named.len() == MAX_SITES {
            continue;
        }
        named.push((variable, offset));
        let Outstanding { parity, arrivals, expected, bytes } = outstanding;
        let object = context.object(MemoryObject::Shared(variable), 0);
        let barrier =
            format!("the `mbarrier` at byte {offset} of {object} in {}", context.block(waiter.warp.block.index));
        // The count goes on where a barrier is set up anew.
        let phase = if completed % 2 == parity {
            format!("phase {completed} (parity {parity})")
        } else {
            format!("a phase of parity {parity}")
        };
        let bytes = match bytes {
            ..0 => format!(
                ", and has been sent {} that it does not expect",
                counted(bytes.unsigned_abs().into(), "byte", "bytes")
            ),
            _ => format!(" and {}", counted(bytes as u64, "byte", "bytes")),
        };
        draft = draft.note(match expected {
            0 => format!("{barrier} expects no arrivals: it has not been initialised, or all have dropped out"),
            _ => format!(
                "{barrier} is in {phase}, which lacks {arrivals} of {}{bytes}",
                counted(expected.into(), "arrival", "arrivals")
            ),
        });
    }
    draft.help("give each phase as many arrivals as `mbarrier.init` counts and as many bytes as `expect_tx` announces, and flip the parity that is waited for each time the barrier comes round")
}

/// One site for each place and reason for waiting, the likeliest culprits first.
fn sites<'w>(context: LaunchContext, waiters: impl Iterator<Item = &'w Waiter>) -> Vec<report::Site> {
    let mut distinct: Vec<(&Waiter, usize)> = Vec::new();
    for waiter in waiters {
        match distinct
            .iter_mut()
            .find(|(known, _)| (known.group.position, known.wait) == (waiter.group.position, waiter.wait))
        {
            Some((_, others)) => *others += 1,
            None => distinct.push((waiter, 0)),
        }
    }
    distinct.sort_by_key(|(waiter, _)| match waiter.wait {
        Wait::Spin { .. } => 0,
        Wait::Lanes { .. } => 1,
        Wait::Barrier { .. } => 2,
        Wait::Turn => 3,
    });
    let site = |(waiter, others): (&Waiter, usize)| {
        let (verb, rest) = match waiter.wait {
            Wait::Lanes { mask, missing } => {
                let name = intrinsic(collective_at(context.kernel(), &waiter.group).kind);
                ("wait", format!("in `{name}` with mask {mask:#010x} for {}", lane_list(missing)))
            }
            Wait::Barrier { id, count: Some(count) } => ("wait", format!("at barrier {id} for {count} threads")),
            Wait::Barrier { id: 0, count: None } => ("wait", "for the rest of the block".into()),
            Wait::Barrier { id, count: None } => ("wait", format!("at barrier {id} for the rest of the block")),
            Wait::Turn => ("wait", "here for the rest of the warp".into()),
            Wait::Spin { .. } if let Some(awaited) = handshake_of(context, waiter) => {
                ("wait", format!("here for {awaited}"))
            }
            Wait::Spin { polls: true } => ("poll", "this for ever".into()),
            Wait::Spin { polls: false } => ("loop", "here for ever".into()),
        };
        let more = if others == 0 { String::new() } else { format!(" (and {others} more like it)") };
        let label = format!("in {}{more}, {} {rest}", context.warp(waiter.warp), lanes_that(waiter.group.lanes, verb));
        let members = if let Wait::Lanes { mask, .. } = waiter.wait { Some(mask) } else { None };
        let lanes = Lanes { members, ..context.lanes(waiter.warp, waiter.group.lanes, verb) };
        context.site(waiter.group.position, label).by(lanes)
    };
    distinct.into_iter().take(MAX_SITES).map(site).collect()
}
