//! Puts into words the races of asynchronous work, and those that only a cluster can have.

use ir::{Op, Proxy};
use machine::{BlockId, WarpId};
use report::{Kind, Lanes, MissingOrder};

use crate::context::LaunchContext;
use crate::findings::Draft;
use crate::races::conflict::{Race, RaceClass, Side};
use crate::races::footprint::AccessFlags;

/// What the program has left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lapse {
    /// Nothing orders an ordinary access before the work that comes second.
    BegunTooEarly,
    /// The work that comes first has not been waited for.
    NotAwaited,
    /// A `cp.async` has been waited for, but only the meeting of a warpgroup at its product hands it on.
    WarpgroupMeeting,
    NoProxyFence(Proxy),
    /// The same as `NotAwaited`, for a product's registers.
    Registers,
    /// The rest have one side, given twice.
    NoProductFence,
    ExitInFlight,
    OwnerMayNotHaveStarted,
    OwnerMayHaveExited,
    /// Two blocks of a cluster are ordered, but by nothing whose scope takes in both.
    NarrowScope,
}

pub(in crate::races) fn missing(lapse: Lapse) -> MissingOrder {
    match lapse {
        Lapse::NotAwaited | Lapse::Registers | Lapse::ExitInFlight => MissingOrder::CopyWait,
        Lapse::NoProxyFence(_) | Lapse::NoProductFence => MissingOrder::ProxyFence,
        Lapse::OwnerMayNotHaveStarted | Lapse::OwnerMayHaveExited => MissingOrder::ClusterBarrier,
        Lapse::BegunTooEarly | Lapse::WarpgroupMeeting => MissingOrder::Handover,
        Lapse::NarrowScope => MissingOrder::ClusterScope,
    }
}

pub(in crate::races) fn explain(context: LaunchContext, race: &Race, lapse: Lapse) -> Draft {
    let op = |side: &Side| &context.kernel()[side.position.pc].op;
    let [first, second] = &race.sides;
    let [earlier, later] = [first, second].map(|side| actor(op(side)));
    let subject = match lapse {
        Lapse::Registers | Lapse::NoProductFence => "the registers of a `wgmma`".into(),
        _ => context.object(race.object, race.base),
    };
    let (message, remark) = match lapse {
        Lapse::BegunTooEarly | Lapse::NotAwaited | Lapse::WarpgroupMeeting | Lapse::NarrowScope => (
            format!("{earlier} and {} race on {subject}", another(later, earlier)),
            "the same bytes, and nothing orders the two",
        ),
        Lapse::NoProxyFence(_) => (
            format!("{later} may not see an ordinary write to {subject}"),
            "the same bytes, with no proxy fence between",
        ),
        Lapse::Registers => (format!("{subject} are used before it is waited for"), "one of them here"),
        Lapse::NoProductFence => ("a warp's first `wgmma` has no `wgmma.fence` before it".into(), ""),
        Lapse::ExitInFlight => (format!("a block exits while a bulk copy may still be using {subject}"), ""),
        Lapse::OwnerMayNotHaveStarted => (format!("{earlier} uses {subject} of a block that may not have started"), ""),
        Lapse::OwnerMayHaveExited => (format!("{earlier} uses {subject} of a block that may have exited"), ""),
    };
    let mut sites = vec![site(context, race, first, "here")];
    sites.extend((!remark.is_empty()).then(|| site(context, race, second, remark)));
    let mut draft = Draft::new(Kind::DataRace, context.kernel_name(), message, sites);
    if !remark.is_empty() && lapse != Lapse::Registers {
        draft = draft.note(format!("both touch byte {} of {subject}", race.offset));
    }
    draft.subject = subject;
    let (note, help) = advice(race, lapse, op(first));
    draft.note(note).help(help)
}

fn actor(op: &Op) -> &'static str {
    match op {
        Op::Bulk(copy) if copy.has_tensor() => "a tensor copy",
        Op::Bulk(_) => "a bulk copy",
        Op::Product(_) => "a `wgmma`",
        _ if op.order().is_some_and(|order| order.delivers || order.asynchronous && !order.on_mbarrier) => {
            "an asynchronous copy"
        }
        _ => "a thread",
    }
}

fn another(actor: &str, known: &str) -> String {
    if actor == known {
        format!("another {}", actor.split_once(' ').map_or(actor, |(_, noun)| noun))
    } else {
        actor.into()
    }
}

fn site(context: LaunchContext, race: &Race, side: &Side, remark: &str) -> report::Site {
    let warp = WarpId { block: BlockId { index: side.block, slot: 0 }, index: side.warp };
    let verb = if side.flags.contains(AccessFlags::WRITES) { "write" } else { "read" };
    let who = match &context.kernel()[side.position.pc].op {
        Op::Product(_) => format!("a `wgmma` of {}", context.warp(warp)),
        op @ Op::Bulk(_) => format!("{} of {}", actor(op), context.thread(warp, side.lane)),
        _ => context.thread(warp, side.lane),
    };
    let lanes =
        Lanes { lane: side.lane as u32, byte: Some(race.offset as u32), ..context.lanes(warp, side.lanes, verb) };
    context.site(side.position, format!("{who} {verb}s {remark}")).by(lanes)
}

/// Why it is wrong, and what to change.
fn advice(race: &Race, lapse: Lapse, first: &Op) -> (&'static str, &'static str) {
    const FENCE_SHARED: &str = "let each thread that writes run `fence.proxy.async.shared::cta` after its writes, and before the barrier or the arrival that hands them over";
    let first_writes = race.sides[0].flags.contains(AccessFlags::WRITES);
    let is_in_bulk_group = matches!(first, Op::Bulk(copy) if copy.writes_global());
    match lapse {
        Lapse::BegunTooEarly => (
            "asynchronous work is ordered only after what the thread that begins it is ordered after",
            "let that thread first wait for the other access: at a barrier, or on an `mbarrier` at which the other thread arrives once it is done",
        ),
        Lapse::WarpgroupMeeting => (
            "a wait covers only the thread's own copies; a GPU begins a `wgmma` only once all four warps are there, but the ISA does not promise that",
            "put a barrier between the wait for the copies and the `wgmma`",
        ),
        Lapse::NotAwaited
            if matches!(first, Op::Store(_) | Op::Load(_)) && !first.order().is_some_and(|it| it.delivers) =>
        {
            (
                "a `cp.async` may read its source and land at any time until it is waited for; a barrier does not wait for it, and a wait covers only the thread's own copies",
                "let the thread that began the copy commit it and wait for it, and then pass a barrier, before the second access",
            )
        }
        Lapse::NotAwaited if matches!(first, Op::Product(_)) => (
            "a `wgmma` may read its operands at any time until it is waited for; a barrier does not wait for it, and a wait covers only its own warpgroup's committed groups",
            "let every warpgroup that reads the tile run `wgmma.commit_group` and `wgmma.wait_group`, and only then arrive at the barrier that the second access waits for",
        ),
        Lapse::NotAwaited | Lapse::ExitInFlight if is_in_bulk_group && first_writes => (
            "a bulk copy to global memory may land at any time until its thread has waited for its group; `wait_group.read` waits only until the source is read",
            "let the thread that began the copy run `cp.async.bulk.commit_group` and `cp.async.bulk.wait_group`, without `.read`, before it lets the second access go on",
        ),
        Lapse::NotAwaited | Lapse::ExitInFlight if is_in_bulk_group => (
            "a bulk copy may read its source at any time until its thread has waited for its group; a barrier does not wait for it",
            "let the thread that began the copy run `cp.async.bulk.commit_group` and `cp.async.bulk.wait_group.read`, and then pass a barrier, before the tile is used again or the block exits",
        ),
        Lapse::NotAwaited | Lapse::ExitInFlight => (
            "the copy is over only once the phase of the `mbarrier` that it reports to is complete, and that phase must expect all its bytes before its last arrival; no barrier and no `wait_group` waits for it",
            "first wait for that phase, with its parity; and check that `expect_tx` counts the bytes of every copy of the phase",
        ),
        Lapse::NoProxyFence(_) if race.class == RaceClass::KnownIdiom => (
            "the ISA asks for a proxy fence here too; but the write has been waited for or read back, and libraries rely on that being enough",
            FENCE_SHARED,
        ),
        Lapse::NoProxyFence(Proxy::Shared) => (
            "the copy engine and the tensor cores reach memory through the async proxy, which a barrier alone does not order with ordinary writes",
            FENCE_SHARED,
        ),
        Lapse::NoProxyFence(Proxy::Global) => (
            "the copy engine reaches memory through the async proxy, which a barrier or `__threadfence()` alone does not order with ordinary writes",
            "let each thread that writes run `fence.proxy.async.global` after its writes, and before the barrier or the flag that hands them over",
        ),
        Lapse::NoProxyFence(Proxy::TensorMapRelease | Proxy::TensorMapAcquire) => (
            "the copy engine keeps tensor maps in a cache of its own",
            "release the new map with `fence.proxy.tensormap::generic.release`, and run `fence.proxy.tensormap::generic.acquire` before the copy",
        ),
        Lapse::Registers => (
            "a `wgmma` may write its accumulators, and read the registers of A, at any time until its group is waited for",
            "run `wgmma.commit_group`, and a `wgmma.wait_group` whose count leaves that group out, before the second use",
        ),
        Lapse::NoProductFence => (
            "the ISA asks for one to order the registers; ptxas makes up for it, at a cost in speed",
            "put `wgmma.fence.sync.aligned` before each batch of products",
        ),
        Lapse::OwnerMayNotHaveStarted => (
            "the blocks of a cluster do not start at the same moment, and a block's shared memory exists only while it runs",
            "put `cluster.sync()` before the first use of another block's shared memory",
        ),
        Lapse::OwnerMayHaveExited => (
            "a block's shared memory exists only while it runs, and nothing keeps the owner from exiting before this access is over",
            "put `cluster.sync()` before the end of the kernel, or let the owner wait on an `mbarrier` that this access comes before",
        ),
        Lapse::NarrowScope => (
            "the two blocks meet, but only by relaxed operations or ones of block scope, which do not hand this write to another block",
            "release and acquire with cluster scope: `.release.cluster` on the arrival and `.acquire.cluster` on the wait, or `cluster.sync()`",
        ),
    }
}
