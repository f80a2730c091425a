//! Puts a race into words: both sides, why it may have worked, and what to change.

use ir::{CollectiveKind, Fence, Op, Order, Scope, Strength};
use machine::{BlockId, MemoryObject, WarpId};
use report::{AccessKind, Detail, Kind, Lanes, MissingOrder, RaceScope, Severity, Site};

use super::bulk;
use super::conflict::{Race, RaceClass, Side, Signal};
use super::footprint::AccessFlags;
use super::suspects::{self, Suspect};
use crate::context::{LaunchContext, lanes_that};
use crate::findings::{Cause, Draft, Findings, Lead};

/// Reports the races of one instruction, and leaves `races` empty.
#[cold]
pub(crate) fn report(context: LaunchContext, findings: &mut Findings, races: &mut Vec<Race>) {
    let cause = |race: &Race| {
        let positions = race.sides.map(|side| side.position);
        Cause::new(context.executable, kind(race), severity(race), positions)
            .with_detail(Detail::Race(detail(context, race)))
            .on(Some(context.object_key(race.object, race.base)))
    };
    let reader = |race: &Race| suspects::reader(context.kernel(), race).filter(|_| race.class == RaceClass::Race);
    for (race, (read, _)) in races.iter().filter_map(|race| Some((race, reader(race)?))) {
        findings.suspects.add_read(context.kernel(), race, read);
    }
    while !races.is_empty() {
        let mut race = races[0].clone();
        let key = |race: &Race| {
            (
                kind(race),
                race.class,
                race.signal,
                race.sides.map(|side| side.position),
                race.sides[0].block == race.sides[1].block,
            )
        };
        let its_key = key(&race);
        for alike in races.extract_if(.., |other| key(other) == its_key) {
            if alike.sides.map(warp_of) == race.sides.map(warp_of) {
                race.sides.iter_mut().zip(alike.sides).for_each(|(side, more)| side.lanes |= more.lanes);
            }
        }
        let first = race.sides[0];
        let lead = Lead {
            warp: Some((first.block, first.warp)),
            position: first.position,
            lanes: first.lanes,
            overtaker: Some(race.sides[1].position),
        };
        let cause = cause(&race);
        match reader(&race) {
            None => findings.record_with_lead(cause, lead, || explain(context, &race)),
            Some((read, write)) => findings.suspect(cause, || {
                let is_optimistic = suspects::is_optimistic(context, read, write);
                Suspect { cause, lead, draft: explain(context, &race), read: read.position, is_optimistic }
            }),
        }
    }
}

fn warp_of(side: Side) -> WarpId {
    WarpId { block: BlockId { index: side.block, slot: 0 }, index: side.warp }
}

fn kind(race: &Race) -> Kind {
    let is_between_lanes = warp_of(race.sides[0]) == warp_of(race.sides[1])
        && !matches!(race.signal, Signal::NotAwaited | Signal::NotCoherent | Signal::Lapse(_));
    if is_between_lanes { Kind::LockstepRace } else { Kind::DataRace }
}

fn severity(race: &Race) -> Severity {
    match race.class {
        RaceClass::Race => Severity::Error,
        RaceClass::KnownIdiom
        | RaceClass::VolatileNotAcquired
        | RaceClass::VolatileBetweenWarps
        | RaceClass::OnlyHeardOf
        | RaceClass::ReadBeforeShuffle
        | RaceClass::EqualByLuck => Severity::Warning,
        RaceClass::SameValue | RaceClass::Unchanged | RaceClass::OnlyAGuess => Severity::Note,
    }
}

fn detail(context: LaunchContext, race: &Race) -> report::Race {
    let [first, second] = race.sides;
    let scope = match (first.block == second.block, first.warp == second.warp) {
        (true, true) => RaceScope::Warp,
        (true, false) => RaceScope::Block,
        (false, _) => RaceScope::Grid,
    };
    let order = |side: Side| context.kernel()[side.position.pc].op.order().unwrap_or(Order::PLAIN);
    let is_tally =
        order(first).update.is_some_and(|update| update.is_tally) && order(first).update == order(second).update;
    let is_volatile = race.sides.iter().any(|side| side.flags.contains(AccessFlags::VOLATILE));
    // With a lock or a flag about, what is missing is more likely a fence than an atomic.
    let has_signalled = race.signal != Signal::None
        && context
            .kernel()
            .code
            .iter()
            .any(|it| it.op.order().is_some_and(|order| order.reads_flag && !order.on_mbarrier));
    let is_copy = order(first).asynchronous
        && !order(first).on_mbarrier
        && first.flags.contains(AccessFlags::WRITES)
        && !order(second).asynchronous;
    // A fence can help only if a signal follows it.
    let may_signal = |side: Side| context.kernel().may_signal_after(&context.executable.call_chain(side.position));
    let missing = match (race.signal, scope) {
        (Signal::Lapse(lapse), _) => bulk::missing(lapse),
        (Signal::NotCoherent, _) => MissingOrder::CoherentRead,
        _ if is_copy => MissingOrder::CopyWait,
        _ if is_tally && !has_signalled && race.signal != Signal::NotAcquired => MissingOrder::Atomic,
        (Signal::NotAwaited, _) => MissingOrder::CopyWait,
        (_, RaceScope::Warp) if is_one_store(race) => MissingOrder::SingleWriter,
        (_, RaceScope::Warp) if context.model.has_stack() => MissingOrder::Barrier,
        (_, RaceScope::Block | RaceScope::Grid)
            if (first.flags & second.flags).contains(AccessFlags::STRONG) && !is_volatile =>
        {
            MissingOrder::AtomicScope
        }
        (_, RaceScope::Grid) if matches!(race.object, MemoryObject::Shared(_)) => MissingOrder::ClusterBarrier,
        (Signal::NotAcquired, _) => MissingOrder::AcquireFence,
        (Signal::NotReleased, _) if is_volatile && !has_signalled && !has_ticket(context) => MissingOrder::Barrier,
        (Signal::NotReleased, RaceScope::Grid) if !may_signal(first) && !may_signal(second) => MissingOrder::Barrier,
        (Signal::NotReleased, RaceScope::Grid) if has_block_scope(context) => MissingOrder::FenceScope,
        (Signal::NotReleased, RaceScope::Grid) => MissingOrder::ReleaseFence,
        _ => MissingOrder::Barrier,
    };
    report::Race { scope, accesses: race.sides.map(|side| access_kind(context, side)), missing }
}

fn is_one_store(Race { sides: [first, second], .. }: &Race) -> bool {
    first.position == second.position && first.flags.contains(AccessFlags::WRITES)
}

fn access_kind(context: LaunchContext, side: Side) -> AccessKind {
    match context.kernel()[side.position.pc].op {
        Op::Atomic(_) => AccessKind::Atomic,
        Op::Store(_) => AccessKind::Write,
        _ if side.flags.contains(AccessFlags::WRITES) => AccessKind::Write,
        _ => AccessKind::Read,
    }
}

fn has_ticket(context: LaunchContext) -> bool {
    context.kernel().code.iter().any(|it| matches!(&it.op, Op::Atomic(atomic) if atomic.result.is_some()))
}

fn has_block_scope(context: LaunchContext) -> bool {
    context.kernel().code.iter().any(|instruction| match &instruction.op {
        Op::Fence(Fence { scope, .. }) => *scope < Scope::Device,
        op => op.order().is_some_and(|order| matches!(order.strength, Strength::Atomic(Scope::Block | Scope::Cluster))),
    })
}

fn explain(context: LaunchContext, race: &Race) -> Draft {
    if let Signal::Lapse(lapse) = race.signal {
        let mut draft = bulk::explain(context, race, lapse).detail(Detail::Race(detail(context, race)));
        draft.finding.severity = severity(race);
        return draft;
    }
    let [first, second] = race.sides;
    let subject = context.object(race.object, race.base);
    let detail = detail(context, race);
    let verb = |side: Side| match access_kind(context, side) {
        AccessKind::Atomic => "atomically update",
        AccessKind::Write => "write",
        AccessKind::Read => "read",
    };
    let (who, actors) = match kind(race) {
        Kind::LockstepRace => ("lanes of one warp", race.sides.map(|side| lanes_that(side.lanes, verb(side)))),
        _ => (
            match detail.scope {
                _ if detail.missing == MissingOrder::CopyWait => "an asynchronous copy and a thread",
                _ if detail.missing == MissingOrder::CoherentRead => "a write and a read-only load",
                RaceScope::Warp | RaceScope::Block => "warps of one block",
                RaceScope::Grid => "threads of different blocks",
            },
            race.sides.map(|side| format!("{} {}s", context.thread(warp_of(side), side.lane), verb(side))),
        ),
    };
    let site = |side: Side, label: String| {
        let lanes = context.lanes(warp_of(side), side.lanes, verb(side));
        context.site(side.position, label).by(Lanes { lane: side.lane as u32, byte: Some(race.offset as u32), ..lanes })
    };
    let sites = vec![
        site(first, format!("{} here", actors[0])),
        site(
            second,
            match detail.missing {
                MissingOrder::CoherentRead => {
                    format!("{} the same bytes, through a cache that may be stale", actors[1])
                }
                _ => format!("{} the same bytes, and nothing orders the two", actors[1]),
            },
        ),
    ];
    let example = match kind(race) {
        Kind::LockstepRace => format!(
            "for example, in {}, lane {} {}s byte {} of {subject}, and lane {} {}s it",
            context.warp(warp_of(first)),
            first.lane,
            verb(first),
            race.offset,
            second.lane,
            verb(second)
        ),
        _ => format!("both touch byte {} of {subject}", race.offset),
    };
    let mut draft = Draft::new(kind(race), context.kernel_name(), format!("{who} race on {subject}"), sites)
        .detail(Detail::Race(detail))
        .note(example);
    (draft.finding.severity, draft.subject) = (severity(race), subject);
    let updates = |side: &Side| {
        context.kernel()[side.position.pc].op.order().is_some_and(|it| it.update.is_some_and(|update| update.is_tally))
    };
    if detail.missing == MissingOrder::Barrier && race.sides.iter().all(updates) {
        draft = draft.note("both update the value in place; if their order does not matter, an atomic such as `atomicAdd` does it without a barrier");
    }
    if race.class == RaceClass::Race
        && detail.scope != RaceScope::Warp
        && race.sides.iter().any(|side| side.flags.contains(AccessFlags::VOLATILE))
    {
        draft = draft.note("`volatile` keeps the compiler from caching a value, but is no fence and no atomic");
    }
    match race.class {
        RaceClass::SameValue => draft.note("both write the same value, so their order cannot change the result"),
        RaceClass::OnlyHeardOf => draft
            .note("the reader's block passed a barrier and then raised a flag, which the writer's has seen; that is safe once the value read has been used, but the memory model asks for fences")
            .help("put `__threadfence()` before the flag is written, and again after it is read"),
        RaceClass::Unchanged => draft.note("the write puts back what its thread has read there, so the read gets one value either way"),
        RaceClass::ReadBeforeShuffle => draft
            .note("all these lanes read the value and then meet in a shuffle, so on a GPU the reads are over before the write; but a shuffle promises no order for memory")
            .help("put `__syncwarp()` between the two accesses, where both lanes reach it"),
        RaceClass::EqualByLuck => draft
            .note("each block writes a value of its own; with this input they are equal, and with another the last to write wins")
            .help("give each block its own part of the buffer, or combine the values with an atomic"),
        RaceClass::VolatileNotAcquired => draft
            .note("the writer fences before it signals, and the read is volatile, which today's GPUs honour; the memory model also asks for a fence in the reader")
            .help("put `__threadfence()` after the flag or the counter is read, before the second access"),
        RaceClass::OnlyAGuess => draft
            .note("the value read is only a guess that a compare-and-swap then checks, so a stale one does no harm"),
        RaceClass::VolatileBetweenWarps => draft
            .note(
                "the accesses are volatile, which the memory model allows, but which comes first is up to the schedule",
            )
            .help(match detail.scope {
                RaceScope::Grid => "if either order will do, use relaxed atomics; if not, hand the data over with a flag and fences, or in a later launch",
                _ => "put `__syncthreads()` between the two accesses",
            }),
        RaceClass::Race if detail.missing == MissingOrder::Atomic => draft
            .note("each thread loads, changes and stores in separate steps, so updates are lost on every GPU, in lockstep too; no barrier mends that")
            .help("make the update one atomic step, such as `atomicAdd(&total, value)`, or let one thread make it"),
        RaceClass::Race if detail.missing == MissingOrder::CoherentRead => draft
            .note("`__ldg`, textures and `const __restrict__` pointers read through a cache that no barrier or fence refreshes during a launch")
            .help("read what this launch writes with an ordinary load: leave out `__ldg`, or `__restrict__`"),
        RaceClass::Race if detail.missing == MissingOrder::CopyWait => draft
            .note("a copy may read its source and land at any time until it is waited for; a barrier does not wait for it, and a wait covers only the thread's own copies")
            .help("let the thread that began the copy commit it and wait for it, and then pass a barrier, before the second access; or wait on the phase of the `mbarrier` that tracks it"),
        RaceClass::Race if kind(race) == Kind::LockstepRace => within_a_warp(context, race, detail, draft),
        RaceClass::Race if is_one_store(race) && (detail.scope, detail.missing) == (RaceScope::Block, MissingOrder::Barrier) => draft
            .note("warps run in any order, on every GPU, and the value of the last to write stays")
            .help("let one thread write each address, or use an atomic, such as `atomicMax`; between turns of a loop, put `__syncthreads()`"),
        RaceClass::Race if is_one_store(race) && detail.missing == MissingOrder::Barrier && race.signal == Signal::NotReleased => draft
            .note("an atomic before the store does not keep the threads in that order, and the value of the last to write stays")
            .help("let one atomic write all that belongs together, such as a value and its index in 64 bits; or store in a later launch"),
        RaceClass::Race | RaceClass::KnownIdiom => between_warps(detail, draft),
    }
}

fn within_a_warp(context: LaunchContext, race: &Race, detail: report::Race, mut draft: Draft) -> Draft {
    let [first, second] = race.sides;
    if detail.missing == MissingOrder::SingleWriter {
        return draft
            .note("which lane's value stays has never been defined; since Volta the lanes need not even write at the same time")
            .help("let one lane write each address, or use an atomic; between turns of a loop, put `__syncwarp()`");
    }
    draft = draft.note(match context.model.has_stack() {
        true => "lockstep orders only lanes that run together, and these have parted; the compiler decides which side goes first",
        false => {
            "before Volta the lanes of a warp ran in lockstep, so each finished the first access before any began the \
             second; since Volta every lane has its own program counter, and may run ahead"
        }
    });
    if context.model.has_stack() {
        return draft.help("do the second access after the lanes have rejoined: with no return inside the branch, or behind `__syncthreads()`");
    }
    let between = context.kernel().code.get(first.position.pc.index()..second.position.pc.index()).unwrap_or_default();
    let has_between = |is_it: fn(&Op) -> bool| between.iter().any(|instruction| is_it(&instruction.op));
    let order = |side: &Side| context.kernel()[side.position.pc].op.order();
    let is_volatile = |side: &Side| order(side).is_some_and(|order| order.strength == Strength::Volatile);
    if race.sides.iter().any(is_volatile) {
        draft = draft.note("`volatile` keeps the compiler from caching a value, but makes no lane wait for another");
    }
    if has_between(|op| matches!(op, Op::Collective(collective) if collective.kind != CollectiveKind::Sync)) {
        draft = draft.note("a shuffle or a vote makes lanes meet, but promises no order for their memory accesses");
    }
    if has_between(|op| matches!(op, Op::Fence(_))) {
        draft = draft.note("a fence orders one thread's own accesses, but makes no lane wait for another");
    }
    let is_one_statement = Site::same_line(&draft.finding.sites[0], &draft.finding.sites[1])
        && first.flags.contains(AccessFlags::WRITES) != second.flags.contains(AccessFlags::WRITES);
    draft.help(match () {
        () if detail.missing == MissingOrder::AcquireFence => {
            "put `__threadfence_block()` after the flag or the lock is read, before the second access"
        }
        () if is_one_statement => {
            "let all lanes read, then all write, with a `__syncwarp()` after each that every lane reaches:\n\
             auto value = ...;  // the reads\n\
             __syncwarp();\n\
             ... = value;       // the write\n\
             __syncwarp();"
        }
        () if has_between(|op| matches!(op, Op::Collective(collective) if collective.kind == CollectiveKind::Sync)) => {
            "make both lanes reach the `__syncwarp` between the two accesses, with a mask that names them both"
        }
        () => "put `__syncwarp()` between the two accesses, where both lanes reach it",
    })
}

fn between_warps(race: report::Race, draft: Draft) -> Draft {
    let same_block = race.scope != RaceScope::Grid;
    let fence = if same_block { "`__threadfence_block()`" } else { "`__threadfence()`" };
    match race.missing {
        MissingOrder::AtomicScope => draft
            .note("an atomic of block scope is atomic only towards threads of its own block")
            .help("use device scope, such as `atomicAdd` in place of `atomicAdd_block`"),
        MissingOrder::ClusterBarrier => draft
            .note("the blocks of a cluster run in any order, and `__syncthreads()` does not reach beyond its own")
            .help("put `cluster.sync()` between the two accesses; if its arrival is relaxed, put a fence of cluster scope before it"),
        MissingOrder::AcquireFence => draft
            .note("the first thread fences and then signals, and the second sees the signal, but has no fence of that scope after it")
            .help(format!("put {fence} after the flag or the counter is read, before the second access")),
        _ if same_block => draft
            .note("warps run in any order, on every GPU")
            .help("put `__syncthreads()` between the two accesses; if a flag or a lock is to order them, put `__threadfence_block()` before it is raised and after it is read"),
        MissingOrder::FenceScope => draft
            .note("the kernel fences or signals with block scope, which promises nothing to another block")
            .help("use device scope: `__threadfence()` before the flag or the counter is written, and again after it is read"),
        MissingOrder::ReleaseFence => draft
            .note("an atomic or a flag orders no other access by itself: the first thread has no fence between its access and a signal that the second saw")
            .help("put `__threadfence()` before the flag or the counter is written, and again after it is read"),
        _ => draft
            .note("blocks run in any order, and `__syncthreads()` does not reach beyond its own")
            .help("give each block its own part of the buffer, use atomics, or do the second access in a later launch"),
    }
}
