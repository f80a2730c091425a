//! `deadlock`. The machine proves that no thread can move on; this says who waits for whom.
//!
//! Lanes that are stuck only because their masks disagree are an `invalid-mask`. A loop that keeps changing
//! shared or global memory is not recognised, and runs on.

use ir::{CollectiveKind, Op};
use machine::{Deadlock, Fault, Gap, Mask, Memory, Outcome, Wait, Waiter, collective_at};
use report::{DEADLOCK_OF_LANES, Kind, Lanes};

use crate::barriers;
use crate::describe::{Scene, lane_list, lanes_that};
use crate::findings::Draft;
use crate::masks::intrinsic;

const MAX_SITES: usize = 8;

/// Turns a deadlock into a gap if something that does not run beside the launch here might have ended it on a GPU.
pub(crate) fn allow_for_outsiders(scene: Scene, outcome: &mut Outcome, memory: &Memory, has_other_streams: bool) {
    let Ok(Some(Fault::Deadlock(Deadlock { waiters, polled, .. }))) = &outcome.end else { return };
    let Some(spinner) = waiters.iter().find(|waiter| matches!(waiter.wait, Wait::Spin { .. })) else { return };
    let position = spinner.group.position;
    // Lanes that try a lock while the rest of their warp gets no turn are waiting for that rest.
    if matches!(scene.kernel()[position.pc].op, Op::Atomic(_)) && waiters.iter().any(|waiter| waiter.wait == Wait::Turn)
    {
        return;
    }
    let writer = if polled.iter().filter_map(|id| memory.get(*id)).any(|allocation| allocation.host_visible) {
        "mapped or managed memory, which the host could write"
    } else if has_other_streams && !polled.is_empty() {
        "global memory, which work in another stream could write"
    } else {
        return;
    };
    let message = format!(
        "a loop waits for {writer}; if nothing does, it is a deadlock, but work that runs beside a launch is not modelled"
    );
    outcome.end = Err(Gap { message, position: Some(position) });
}

pub(crate) fn explain(scene: Scene, deadlock: &Deadlock) -> Draft {
    let is_at_matrix = |waiter: &&Waiter| {
        matches!(waiter.wait, Wait::Lanes { .. })
            && collective_at(scene.kernel(), &waiter.group).kind == CollectiveKind::Matrix
    };
    let in_warp = |of: &Waiter| {
        let warp = of.warp;
        deadlock.waiters.iter().filter(move |other| other.warp == warp)
    };
    if let Some(waiter) = deadlock.waiters.iter().find(is_at_matrix) {
        return barriers::explain_matrix(
            scene,
            "only part of a warp reaches a matrix instruction".into(),
            sites(scene, in_warp(waiter)),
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
        return Draft::new(Kind::InvalidMask, scene.kernel_name(), "lanes wait on masks that can never agree", sites(scene, in_warp(waiter)))
            .note("a lane waits until every lane of its mask that has not exited comes to the same kind of operation with the same mask")
            .help("give all the lanes that are to meet one mask, which names just them: take it with `__ballot_sync` before the branch that parts them");
    }

    let any = |holds: fn(Wait) -> bool| deadlock.waiters.iter().any(|waiter| holds(waiter.wait));
    let draft = Draft::new(
        Kind::Deadlock,
        scene.kernel_name(),
        if any(|wait| matches!(wait, Wait::Lanes { .. })) && !any(|wait| matches!(wait, Wait::Spin { .. })) {
            DEADLOCK_OF_LANES
        } else {
            "no thread can ever move on"
        },
        sites(scene, deadlock.waiters.iter()),
    );
    let draft = if any(|wait| wait == Wait::Turn) {
        draft
            .note("under this model lanes in a loop never yield to the rest of their warp, which alone could end it")
            .help("do the guarded work and the release inside the loop, or let one lane of each warp take the lock")
    } else if any(|wait| matches!(wait, Wait::Spin { .. })) {
        draft
            .note("the loop changes nothing in memory, and ends only if memory changes; no thread is left to change it")
            .help(
                "make sure that some thread writes the awaited value, and that it stays until every waiter has seen it",
            )
    } else if any(|wait| matches!(wait, Wait::Lanes { .. })) {
        draft
            .note("before Volta a mask waited for nobody; since Volta every lane that it names must arrive, or exit")
            .help("name only the lanes that come here: take the mask with `__ballot_sync` before the branch that parts them")
    } else {
        draft.help("make every thread that a barrier counts reach that barrier")
    };
    match deadlock.unstarted_blocks {
        0 => draft,
        blocks => draft
            .note(format!("{blocks} more blocks cannot start until one of these ends: no GPU holds them all at once")),
    }
}

/// One site for each place and reason for waiting, the likeliest culprits first.
fn sites<'w>(scene: Scene, waiters: impl Iterator<Item = &'w Waiter>) -> Vec<report::Site> {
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
                let name = intrinsic(collective_at(scene.kernel(), &waiter.group).kind);
                ("wait", format!("in `{name}` with mask {mask:#010x} for {}", lane_list(missing)))
            }
            Wait::Barrier { id, count: Some(count) } => ("wait", format!("at barrier {id} for {count} threads")),
            Wait::Barrier { id: 0, count: None } => ("wait", "for the rest of the block".into()),
            Wait::Barrier { id, count: None } => ("wait", format!("at barrier {id} for the rest of the block")),
            Wait::Turn => ("wait", "here for the rest of the warp".into()),
            Wait::Spin { polls: true } => ("poll", "this for ever".into()),
            Wait::Spin { polls: false } => ("loop", "here for ever".into()),
        };
        let more = if others == 0 { String::new() } else { format!(" (and {others} more like it)") };
        let label = format!("in {}{more}, {} {rest}", scene.warp(waiter.warp), lanes_that(waiter.group.lanes, verb));
        let members = if let Wait::Lanes { mask, .. } = waiter.wait { Some(mask) } else { None };
        let lanes = Lanes { members, ..scene.lanes(waiter.warp, waiter.group.lanes, verb) };
        scene.site(waiter.group.position, label).by(lanes)
    };
    distinct.into_iter().take(MAX_SITES).map(site).collect()
}
