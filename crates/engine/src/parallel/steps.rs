//! One thread's blocks on the plain step, with all the checks, for a launch that gangs have doubted.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use checks::pages::{for_each_line, grown};
use checks::{AllChecks, Findings, Marks, Plane};
use ir::{Scope, Strength};
use machine::{Access, Active, AllocationId, Audience, BlockId, Doubt, MemoryObject, Observer, Span, View};
use report::Mode;

use super::attempt::{Attempt, Finished, Part};
use super::saved_pages::PageSaver;

/// A block's list is not worth merging until it is this long.
const MIN_TO_MERGE: usize = 1 << 16;

/// Blocks may `share_counters` only where one thread runs them all, so that their atomics come in the serial order.
pub(super) fn work(attempt: &Attempt, shares_counters: bool) -> Part {
    let Attempt { job, memory, .. } = *attempt;
    let context = job.context;
    let blocks = &mut attempt.shares().flatten().take_while(|_| attempt.go_on().is_ok());
    let claims = Claims {
        attempt,
        shares_counters,
        list: Vec::new(),
        last: Vec::new(),
        marks: Marks::new(0),
        saver: attempt.saved.saver(),
    };
    let mut watchers = ((job, job.access_log()), claims);
    let outcome = if job.ticket.mode == Mode::Run {
        machine::launch_blocks(
            context.executable,
            context.launch,
            job.plan(),
            memory,
            blocks,
            &mut Audience(&mut watchers, &mut ()),
        )
    } else {
        let is_aborted = attempt.is_aborted.clone();
        let mut findings = Findings::new(Arc::new(move |_| is_aborted.store(true, Relaxed)));
        let mut taint = attempt.taint.clone();
        let mut checks = AllChecks::new(context, memory, &mut findings, &mut taint).with_isolated_blocks();
        let mut observers = Audience(&mut watchers, &mut checks);
        let outcome =
            machine::launch_blocks(context.executable, context.launch, job.plan(), memory, blocks, &mut observers);

        let aftermath = checks.finish(&outcome, memory);
        attempt.is_aborted.fetch_or(aftermath.has_tainted_global || aftermath.unsupported.is_some(), Relaxed);
        findings.flush();
        outcome
    };
    let ((_, log), mut claims) = watchers;
    claims.enter();
    let end = match matches!(outcome.end, Ok(None)) && outcome.output.is_empty() {
        true => attempt.go_on().map(|()| Finished { outcome, accesses: log.finish(), first_blocks: Vec::new() }),
        false => Err(Doubt::Other("there is something to report")),
    };
    Part { marks: claims.marks, end }
}

/// Bytes that a block has used.
#[derive(Clone, Copy)]
struct Claim {
    allocation: AllocationId,
    plane: Plane,
    start: u32,
    end: u32,
    /// As a span has it.
    pattern: u64,
}

/// An observer that lists a block's global accesses, and holds them against the marks of earlier blocks.
struct Claims<'a> {
    attempt: &'a Attempt<'a>,
    shares_counters: bool,
    list: Vec<Claim>,
    /// By instruction, where its last claim may be in the list. The next warp's tends to continue it.
    last: Vec<usize>,
    marks: Marks,
    saver: PageSaver<'a>,
}

impl Observer for Claims<'_> {
    #[inline(always)]
    fn load(&mut self, active: &Active, access: &Access, memory: View) {
        if let MemoryObject::Global(allocation) = access.object
            && self.attempt.writable.contains(allocation)
        {
            self.claim(active, allocation, access, Plane::Read, memory);
        }
    }

    #[inline(always)]
    fn store(&mut self, active: &Active, access: &Access, memory: View) {
        if let MemoryObject::Global(allocation) = access.object {
            self.claim(active, allocation, access, Plane::Written, memory);
        }
    }

    fn before_atomic(&mut self, active: &Active, access: &Access, memory: View) {
        if let MemoryObject::Global(allocation) = access.object {
            let strength = self.attempt.job.context.kernel()[active.position.pc].op.order().map(|order| order.strength);
            let is_counter = self.shares_counters && strength == Some(Strength::Atomic(Scope::Device));
            self.claim(active, allocation, access, if is_counter { Plane::Updated } else { Plane::Written }, memory);
        }
    }

    fn block_finished(&mut self, _: BlockId) {
        self.enter();
    }

    fn poll(&mut self, _: u32) -> Result<(), String> {
        self.attempt.go_on().map_err(|_| "the blocks cannot run each by itself".into())
    }
}

impl Claims<'_> {
    fn enter(&mut self) {
        let span = |claim: &Claim| Span { bytes: claim.start as usize..claim.end as usize, pattern: claim.pattern };
        let mut rivals = 0;
        for claim in &self.list {
            let planes = self.marks.of(claim.allocation);
            for_each_line(&span(claim), |line, bytes| rivals |= planes.rivals(claim.plane, line) & bytes);
        }
        for claim in self.list.drain(..) {
            let planes = self.marks.of(claim.allocation);
            for_each_line(&span(&claim), |line, bytes| _ = planes.add(claim.plane, line, bytes));
        }
        if rivals != 0 {
            self.attempt.is_aborted.store(true, Relaxed);
        }
    }

    #[inline(never)]
    fn claim(&mut self, active: &Active, allocation: AllocationId, access: &Access, plane: Plane, memory: View) {
        let pc = active.position.pc;
        if !self.attempt.writable.contains(allocation) {
            self.attempt.is_aborted.store(true, Relaxed);
        } else if self.list.len() >= MIN_TO_MERGE && self.list.len() + machine::WARP_SIZE > self.list.capacity() {
            self.merge();
        }
        let last = grown(&mut self.last, pc.index());
        access.for_each_span(
            #[inline(always)]
            |Span { bytes, pattern }| {
                let new = Claim { allocation, plane, start: bytes.start as u32, end: bytes.end as u32, pattern };
                if !self.list.get_mut(*last).is_some_and(|last| absorbs(last, &new)) {
                    *last = self.list.len();
                    self.list.push(new);
                }
                if plane != Plane::Read {
                    self.saver.save((active.warp.block.index, pc), allocation, bytes, memory);
                }
            },
        );
    }

    #[cold]
    fn merge(&mut self) {
        self.list.sort_unstable_by_key(|claim| (claim.allocation, claim.plane, claim.start, claim.end));
        self.list.dedup_by(|next, last| absorbs(last, next));
        self.list.reserve(self.list.len());
    }
}

/// Makes one claim of the two if they have one extent, or are solid and the second starts within the first or at its end.
#[inline(always)]
fn absorbs(first: &mut Claim, second: &Claim) -> bool {
    let joins = if first.pattern & second.pattern == u64::MAX {
        (first.start..=first.end).contains(&second.start)
    } else {
        (first.start, first.end) == (second.start, second.end)
    };
    joins && (first.allocation, first.plane) == (second.allocation, second.plane) && {
        (first.end, first.pattern) = (first.end.max(second.end), first.pattern | second.pattern);
        true
    }
}
