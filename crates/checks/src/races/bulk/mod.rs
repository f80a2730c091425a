//! Races of bulk copies, `st.async` and `wgmma`.
//!
//! **Method.** Such work is done at once, and judged as a thread of its own would be. When it begins, it is held against
//! the history of its bytes, with the clock of the thread that begins it; an ordinary write also needs one of the
//! `proxies`' fences. It then leaves `claims` on its bytes, with which any access races unless a wait for that very work
//! happens before it. The registers of `products` are claimed in the same way. The rules are the PTX ISA's, for
//! asynchronous operations and the async proxy.
//!
//! **What it can miss.** A missing `wgmma.fence` before any but a warp's first product, and a wait that is missing only
//! on a path that this schedule does not take.

mod claims;
mod explain;
mod products;
mod proxies;

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use claims::{Claim, Claims};
pub(crate) use explain::Lapse;
pub(super) use explain::{explain, missing};
use ir::{Handshake, Op, Order, Proxy, mbarrier};
use machine::{Access, Active, BlockId, Factor, Mask, MemoryObject, Place, Span, Transfer, WarpId, first_lane, lanes};
use products::Warpgroup;
use proxies::ProxyFences;
use rustc_hash::FxHashMap;

use super::Detector;
use super::conflict::{Race, RaceClass, RacyBytes, Side, Signal};
use super::footprint::{AccessFlags, Footprint, LINE_BYTES};
use super::tracker::{Due, Tracker, event};
use crate::pages::{for_each_line, grown};

/// The asynchronous work of a launch.
#[derive(Default)]
pub(super) struct Bulk {
    /// By slot.
    blocks: Vec<Block>,
    global: Claims,
    fences: ProxyFences,
}

#[derive(Default)]
struct Block {
    claims: Claims,
    /// By address.
    barriers: FxHashMap<u64, Mbarrier>,
    /// By warp and lane.
    threads: FxHashMap<(u32, usize), Thread>,
    warpgroups: Vec<Warpgroup>,
}

#[derive(Default)]
struct Mbarrier {
    tracker: Tracker,
    phase: u32,
    /// The phases to which work has reported, in ascending order.
    reported_to: Vec<u32>,
}

#[derive(Default)]
struct Thread {
    commits: u32,
    /// Its bulk groups, as far as they have read their sources, and as far as they are complete.
    read: Tracker,
    written: Tracker,
    /// What its next instruction reports to an `mbarrier`.
    unreported: Option<Rc<Work>>,
}

/// One copy, or one warp's part of a product.
struct Work {
    begun: Footprint,
    /// What to wait for before its source may be written, and before its destination may be touched.
    dues: OnceCell<[Due; 2]>,
}

/// Bytes of one line that a race is about.
#[derive(Clone, Copy)]
struct Spot {
    object: MemoryObject,
    base: u64,
    bytes: RacyBytes,
}

impl Bulk {
    fn block(&mut self, block: BlockId) -> &mut Block {
        grown(&mut self.blocks, block.slot as usize)
    }

    fn thread(&mut self, warp: WarpId, lane: usize) -> &mut Thread {
        self.block(warp.block).threads.entry((warp.index, lane)).or_default()
    }

    fn claims(&mut self, owner: BlockId, object: MemoryObject) -> &mut Claims {
        if matches!(object, MemoryObject::Shared(_)) { &mut self.block(owner).claims } else { &mut self.global }
    }

    pub fn start(&mut self, block: BlockId, cluster: BlockId) {
        *self.block(block) = Block::default();
        self.fences.forget_shared(cluster);
    }

    pub fn initialise_barrier(&mut self, warp: WarpId, access: &Access) {
        let barriers = &mut self.block(access.owner(warp)).barriers;
        lanes(access.lanes).for_each(|lane| _ = barriers.remove(&access.address(lane)));
    }

    /// A lane has taken an `mbarrier` from one state to another. Returns the phase that this counts towards.
    pub fn update_barrier(
        &mut self,
        warp: WarpId,
        access: &Access,
        lane: usize,
        order: Order,
        states: [u64; 2],
    ) -> Due {
        let work = order.delivers.then(|| self.thread(warp, lane).unreported.take()).flatten();
        let barrier = self.block(access.owner(warp)).barriers.entry(access.address(lane)).or_default();
        let due = barrier.tracker.due(barrier.phase);
        if let Some(work) = work {
            work.dues.get_or_init(|| [due.clone(), due.clone()]);
            barrier.reported_to.extend((barrier.reported_to.last() != Some(&due.number)).then_some(due.number));
        }
        // Had the copies been slower, it would have completed without those that were not announced yet.
        let left = mbarrier::outstanding(states[1]);
        if left.arrivals == 0 && left.bytes < 0 {
            barrier.tracker.distrust(barrier.phase);
        }
        barrier.phase += u32::from(mbarrier::completes_phase(states[0], states[1]));
        due
    }
}

impl Work {
    fn new(begun: Footprint, dues: Option<[Due; 2]>) -> Rc<Work> {
        Rc::new(Work { begun, dues: dues.map_or_else(OnceCell::new, OnceCell::from) })
    }
}

impl Spot {
    fn race(self, sides: [Footprint; 2], lapse: Lapse, class: RaceClass) -> Race {
        let first = self.bytes.line * LINE_BYTES + u64::from(self.bytes.bits.trailing_zeros());
        Race {
            sides: sides.map(Side::of),
            class,
            signal: Signal::Lapse(lapse),
            object: self.object,
            base: self.base,
            offset: first.saturating_sub(self.base),
            bytes: self.bytes,
        }
    }
}

impl Detector<'_> {
    pub(super) fn begin_bulk_copy(&mut self, active: &Active, transfer: &Transfer) {
        let Op::Bulk(copy) = &self.kernel[active.position.pc].op else { unreachable!("only these copy in bulk") };
        let thread = self.bulk.thread(active.warp, first_lane(active.lanes));
        let group = copy.writes_global().then(|| [&thread.read, &thread.written].map(|it| it.due(thread.commits)));
        let work = Work::new(event(active, active.lanes, self.clocks.now()), group);
        thread.unreported = (!copy.writes_global()).then(|| work.clone());
        if let Some((place, _)) = transfer.map {
            self.for_each_spot(place, &transfer.read_of_map(), |detector, spot| {
                for proxy in [Proxy::TensorMapRelease, Proxy::TensorMapAcquire] {
                    detector.hold_against_history(active, place, spot, work.begun, proxy);
                }
            });
        }
        if let Some(place) = transfer.from {
            self.touch(active, place, transfer.read(), &work, AccessFlags::empty());
        }
        if let Some(place) = transfer.to {
            let atomic = if copy.reduction.is_some() { AccessFlags::STRONG } else { AccessFlags::empty() };
            self.histories.cover(place.object);
            self.touch(active, place, transfer.written(), &work, AccessFlags::WRITES | atomic);
        }
    }

    pub(super) fn begin_product(&mut self, active: &Active, factors: [Option<&Factor>; 2]) {
        let due = self.claim_registers(active);
        let work = Work::new(event(active, active.lanes, self.clocks.now()), Some([due.clone(), due]));
        for factor in factors.into_iter().flatten() {
            self.touch(active, factor.place, factor.read(), &work, AccessFlags::empty());
        }
    }

    /// `st.async` and `red.async` have been judged as ordinary accesses. That leaves what comes before they land.
    pub(super) fn begin_reported_store(&mut self, active: &Active, access: &Access, flags: AccessFlags) {
        for lane in lanes(access.lanes) {
            let work = Work::new(event(active, 1 << lane, self.clocks.now()), None);
            let RacyBytes { line, bits } = RacyBytes::at(access.address(lane), access.size);
            let claim = Claim { bytes: bits, flags, work: work.clone() };
            self.bulk.claims(access.owner(active.warp), access.object).add(line, claim, access.object, &self.clocks);
            self.bulk.thread(active.warp, lane).unreported = Some(work);
        }
    }

    pub(super) fn order_bulk_work(&mut self, active: &Active, handshake: Handshake) {
        let now = self.clocks.tick();
        match handshake {
            Handshake::CommitBulk => {
                lanes(active.lanes).for_each(|lane| self.bulk.thread(active.warp, lane).commits += 1)
            }
            Handshake::WaitBulk { left, only_reads } => {
                for lane in lanes(active.lanes) {
                    let Thread { commits, read, written, .. } = self.bulk.thread(active.warp, lane);
                    for tracker in [Some(read), (!only_reads).then_some(written)].into_iter().flatten() {
                        tracker.seen(commits.saturating_sub(left), event(active, 1 << lane, now));
                    }
                }
            }
            Handshake::ProxyFence(proxy) => self.bulk.fences.add(&self.clocks, active, proxy),
            _ => self.order_products(active, handshake),
        }
    }

    /// The lanes of `access` have each seen a phase of an `mbarrier` complete.
    pub(super) fn see_phase(&mut self, active: &Active, access: &Access) {
        for (address, mut waiters) in super::copies::by_address(access.lanes, |lane| access.address(lane)) {
            let barrier = self.bulk.block(active.warp.block).barriers.entry(address).or_default();
            // A wait tells phases apart only by their parity, so it would also have ended during the one before the last.
            if let Some(earlier) =
                barrier.phase.checked_sub(2).filter(|it| barrier.reported_to.binary_search(it).is_ok())
            {
                waiters &= !barrier.tracker.due(earlier).pending_for(&self.clocks, active.warp, waiters);
            }
            barrier.tracker.seen(barrier.phase, event(active, waiters, self.clocks.now()));
        }
    }

    fn touch(&mut self, active: &Active, place: Place, runs: Vec<Range<u32>>, work: &Rc<Work>, flags: AccessFlags) {
        let proxy = if matches!(place.object, MemoryObject::Shared(_)) { Proxy::Shared } else { Proxy::Global };
        let owner = place.peer.unwrap_or(active.warp.block);
        let new = Footprint { flags, ..work.begun };
        self.for_each_spot(place, &runs, |detector, spot| {
            detector.hold_against_history(active, place, spot, new, proxy);
            let claims = detector.bulk.claims(owner, place.object);
            // The lanes of a product have met, so it is enough that one of them has waited.
            let rivals = claims.rivals(spot.bytes, flags).filter(|claim| claim.is_open(&detector.clocks, active));
            detector.found.extend(rivals.take(1).map(|claim| claim.race_with(new, spot)));
            let claim = Claim { bytes: spot.bytes.bits, flags, work: work.clone() };
            claims.add(spot.bytes.line, claim, place.object, &detector.clocks);
        });
        if !self.in_flight.is_unused() {
            place.accesses(runs).for_each(|access| self.check_copies_in_bulk(active, &access, flags));
        }
    }

    /// Visits the bytes line by line, unless nothing in the launch can write them.
    fn for_each_spot(&mut self, place: Place, runs: &[Range<u32>], mut visit: impl FnMut(&mut Self, Spot)) {
        let mut lines: Vec<RacyBytes> = Vec::new();
        for run in runs.iter().filter(|_| self.histories.covers(place.object)) {
            let [start, end] = [run.start, run.end].map(|offset| (place.base + u64::from(offset)) as usize);
            for_each_line(&Span::solid(start..end), |line, bits| match lines.last_mut() {
                Some(last) if last.line == line as u64 => last.bits |= bits,
                _ => lines.push(RacyBytes { line: line as u64, bits }),
            });
        }
        lines.into_iter().for_each(|bytes| visit(self, Spot { object: place.object, base: place.base, bytes }));
    }

    /// Finds the ordinary accesses that `new` races with, or that it needs a fence to see.
    fn hold_against_history(&mut self, active: &Active, place: Place, spot: Spot, new: Footprint, proxy: Proxy) {
        let owner = place.peer.unwrap_or(active.warp.block);
        let block = self.clocks.block(active.warp.block);
        let line = self.histories.line(owner, place.object, spot.bytes.line - place.base / LINE_BYTES);
        if matches!(place.object, MemoryObject::Shared(_)) {
            line.forget_before(block.start);
        }
        let logs = line.rivals(spot.bytes.bits, new.flags);
        let overlaps = |old: &&Footprint| old.bytes & spot.bytes.bits != 0;
        for old in logs.into_iter().flatten().filter(overlaps) {
            let writes = old.flags.contains(AccessFlags::WRITES);
            if !writes && !new.flags.contains(AccessFlags::WRITES) {
                continue;
            }
            let spot = Spot { bytes: RacyBytes { bits: old.bytes & spot.bytes.bits, ..spot.bytes }, ..spot };
            let authors = old.lanes_within(spot.bytes.bits);
            let unordered = lanes(active.lanes).try_fold(authors, |authors, lane| {
                Some(block.unordered(old, authors, active.warp.index as usize, lane)).filter(|rest| *rest != 0)
            });
            let order = self.kernel[old.position.pc].op.order().unwrap_or(Order::PLAIN);
            let (lanes, lapse, class) = match unordered {
                Some(authors)
                    if order.asynchronous && writes && products::is_of_same_product(self.kernel, old, active) =>
                {
                    (authors, Lapse::WarpgroupMeeting, RaceClass::KnownIdiom)
                }
                Some(authors) => (authors, Lapse::BegunTooEarly, RaceClass::Race),
                None if !writes || order.on_mbarrier => continue,
                None if self.clusters.lacks_scope(self.kernel, old, active.warp.block, place.object, owner) => {
                    (authors, Lapse::NarrowScope, RaceClass::Race)
                }
                None => {
                    let was_read_back = logs[1].iter().any(|read| read.bytes & spot.bytes.bits != 0);
                    let class =
                        if order.asynchronous || was_read_back { RaceClass::KnownIdiom } else { RaceClass::Race };
                    (
                        self.bulk.fences.unfenced(&self.clocks, active, old, authors, proxy),
                        Lapse::NoProxyFence(proxy),
                        class,
                    )
                }
            };
            self.found.extend((lanes != 0).then(|| spot.race([Footprint { lanes, ..*old }, new], lapse, class)));
        }
        if new.flags == AccessFlags::WRITES {
            line.erase_all(spot.bytes.bits);
        }
    }

    /// Holds an ordinary access against the claims on its bytes.
    #[inline(never)]
    pub(super) fn check_claims(&mut self, active: &Active, access: &Access, flags: AccessFlags) {
        let claims = self.bulk.claims(access.owner(active.warp), access.object);
        let mut judged: Option<(Rc<Work>, AccessFlags, Mask)> = None;
        for lane in lanes(if claims.is_empty() { 0 } else { access.lanes }) {
            let spot = Spot {
                object: access.object,
                base: access.base,
                bytes: RacyBytes::at(access.address(lane), access.size),
            };
            for claim in claims.rivals(spot.bytes, flags) {
                judged.take_if(|(work, flags, _)| !Rc::ptr_eq(work, &claim.work) || *flags != claim.flags);
                let pending = || claim.pending_for(&self.clocks, active.warp, access.lanes);
                if judged.get_or_insert_with(|| (claim.work.clone(), claim.flags, pending())).2 >> lane & 1 != 0 {
                    let new = Footprint { flags, ..event(active, 1 << lane, self.clocks.now()) };
                    self.found.push(claim.race_with(new, spot));
                }
            }
        }
    }

    /// Its shared memory goes to another block, so no copy may still be using it.
    pub(super) fn finish_bulk_work(&mut self, block: BlockId) {
        let Some((line, claim)) = self.bulk.block(block).claims.first_unawaited(self.kernel, block) else { return };
        let address = (line * LINE_BYTES + u64::from(claim.bytes.trailing_zeros())) as u32;
        let variables = (0..).zip(&self.kernel.shared).filter(|(_, variable)| variable.address <= address);
        let Some((index, variable)) = variables.max_by_key(|(_, variable)| variable.address) else { return };
        let base = (line * LINE_BYTES) >> 32 << 32 | u64::from(variable.address);
        let spot = Spot { object: MemoryObject::Shared(index), base, bytes: RacyBytes { line, bits: claim.bytes } };
        let copy = Footprint { flags: claim.flags, ..claim.work.begun };
        // An H200 keeps the memory until a copy from or to global memory is over.
        let is_between_blocks = matches!(&self.kernel[copy.position.pc].op, Op::Bulk(it) if it.is_between_blocks());
        let class = if is_between_blocks { RaceClass::Race } else { RaceClass::KnownIdiom };
        self.found.push(spot.race([copy; 2], Lapse::ExitInFlight, class));
    }
}
