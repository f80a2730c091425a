//! The host's own loads and stores.
//!
//! The pages that work in flight uses are guarded, and the host reports each access to one. While work is queued its bytes
//! may not be known, so then all pages are guarded, and the host's accesses are remembered for it to race with.
//!
//! The ends of registered memory share their pages with whatever else the program keeps there, and cannot be guarded. A
//! store to them shows as a change, and a load only by what the program does if the write comes late.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::party::{Party, Subject};
use crate::context::task::{State, Task};
use crate::context::{Context, Deed, Guard, Handle, HostAccess, Origin, PAGE_BYTES, Sighting, Track};
use crate::order::{Access, Chains, Clock, Manner};

/// Each splits a mapping, of which Linux allows a process about 65,000.
const MAX_GUARDS: usize = 8192;

/// What is known of the host's view of memory.
#[derive(Default)]
pub(crate) struct Guards {
    /// The addresses of the allocations that the host can see, and that may have work in flight.
    in_flight: BTreeSet<u64>,
    are_any_set: bool,
    /// Bytes in flight that cannot be guarded, by their address, as they were.
    snapshots: Vec<(u64, Vec<u8>)>,
    /// All that flags in the host's memory would hand over to it.
    pub flags_for_host: Option<Clock>,
}

impl Context {
    /// From now on the device touches memory, and the guards must not take that for the host's doing.
    pub(crate) fn begin_work(&mut self) {
        if self.order.guards.are_any_set {
            self.host.set_working(true);
        }
        self.observe_host();
        self.order.guards.snapshots.clear();
        self.order.are_guards_stale = true;
    }

    pub(crate) fn end_work(&mut self) {
        self.host.set_working(false);
        // Any thread but the one in this call may have read a flag meanwhile.
        let is_alone = |context: &Context| {
            context.caller.thread != Handle::NULL && context.host.threads().is_some_and(|threads| threads.count == 1)
        };
        if self.order.guards.flags_for_host.is_some() && !is_alone(self) {
            self.assume_flags_seen();
        }
    }

    /// Before memory that the host can see goes back to it.
    pub(crate) fn lift_guards(&mut self) {
        self.observe_host();
        self.order.guards.snapshots.clear();
        self.set_guards(&[]);
        self.order.are_guards_stale = true;
    }

    pub(super) fn note_accesses_to_guard(&mut self, clock: &Clock, accesses: &[Access]) {
        for access in accesses.iter().filter(|access| self.device.is_host_visible(access.base)) {
            self.order.guards.in_flight.insert(access.base);
            if access.manner.signals_host() {
                self.order.guards.flags_for_host.get_or_insert_default().join(clock);
            }
        }
    }

    fn assume_flags_seen(&mut self) {
        if let Some(released) = self.order.guards.flags_for_host.take() {
            self.order.host.join(&released);
            self.order.are_guards_stale = true;
        }
    }

    /// Judges what the host has done since the last look. That must come before any change to its clock or to memory.
    pub(crate) fn observe_host(&mut self) {
        for (address, before) in std::mem::take(&mut self.order.guards.snapshots) {
            let now = self.device.peek(address, before.len());
            let changed = (address..).zip(before.iter().zip(&now)).filter(|(_, (before, now))| before != now);
            let changed: Vec<Range<u64>> = changed.map(|(address, _)| address..address + 1).collect();
            if !changed.is_empty() {
                let party = self.host_party(Subject::HostBeforeCall, self.origin());
                self.judge_host(party, &changed, Deed::Write);
            }
            self.order.guards.snapshots.push((address, now));
        }
        if !self.order.guards.are_any_set {
            return;
        }
        for sighting in self.host.take_sightings() {
            match sighting {
                Sighting::Access(access) if access.is_in_host_function => self.judge_host_function(access),
                Sighting::Access(HostAccess { bytes, deed, origin, .. }) => {
                    let party = self.host_party(Subject::Host, origin);
                    self.judge_host(party, &[bytes], deed);
                }
                Sighting::Gap => self.assume_flags_seen(),
                Sighting::TooMany => {
                    self.findings.leave_out("some of the host's accesses to pages that it shares with work in flight");
                    self.assume_flags_seen();
                }
            }
        }
    }

    fn host_party(&mut self, subject: Subject, origin: Origin) -> Arc<Party> {
        Arc::new(Party {
            subject,
            origin,
            issue: None,
            track: Track::Host,
            number: self.order.next_number(),
            name: None,
        })
    }

    fn judge_host(&mut self, party: Arc<Party>, ranges: &[Range<u64>], deed: Deed) {
        let accesses = self.host_accesses(ranges, deed);
        let mut clock = self.order.host.clone();
        let stamp = self.order.chains.extend(Chains::HOST, &mut clock);
        self.judge(&party, stamp, &mut clock, &accesses);
        self.order.are_guards_stale |= clock.stamps().skip(1).any(|stamp| !self.order.host.covers(stamp));
        self.order.host = clock;
        // All work that is yet to be issued comes after this.
        if self.order.is_any_work_deferred {
            self.order.guards.in_flight.extend(accesses.iter().map(|access| access.base));
            self.order.history.record(&party, stamp, &self.order.host, accesses);
        }
    }

    fn judge_host_function(&mut self, HostAccess { bytes, deed, origin, .. }: HostAccess) {
        let Some(index) = self.queue.tasks.iter().position(|task| matches!(task.state, State::Started)) else { return };
        let task = &self.queue.tasks[index];
        let party = Arc::new(Party { origin, issue: Some(task.operation.origin.clone()), ..Party::of(task) });
        let mut clock = task.clock.clone();
        if task.is_awaited_unseen {
            clock.join(&self.order.host);
        }
        let chain = task.chain.expect("it has started");
        let stamp = self.order.chains.place(&mut clock, Some(chain));
        let accesses = self.host_accesses(&[bytes], deed);
        self.judge(&party, stamp, &mut clock, &accesses);
        self.order.history.record(&party, stamp, &clock, accesses);
        self.order.host.join(&clock);
        self.queue.tasks[index].clock = clock;
        self.queue.tasks[index].chain = Some(stamp.chain);
    }

    /// `ranges` are ascending.
    fn host_accesses(&self, ranges: &[Range<u64>], deed: Deed) -> Vec<Access> {
        let hull = ranges.first().zip(ranges.last()).map_or(0..0, |(first, last)| first.start..last.end);
        let access = |allocation: crate::Allocation| {
            let offset = |address: u64| address.saturating_sub(allocation.base).min(allocation.size) as u32;
            let bytes = ranges.iter().map(|range| offset(range.start)..offset(range.end)).collect();
            Access {
                base: allocation.base,
                bytes,
                manner: Manner::of_host(deed == Deed::Write, deed == Deed::Poll),
                position: None,
            }
        };
        self.device.memory.overlapping(hull).map(access).collect()
    }

    /// Whenever the program is about to go on.
    pub(crate) fn refresh_guards(&mut self) {
        self.order.is_any_work_deferred = !self.queue.is_empty();
        self.compact_history(None);
        if !std::mem::take(&mut self.order.are_guards_stale) || !self.order.is_checked() {
            return;
        } else if !self.device.has_host_visible_memory() {
            return self.set_guards(&[]);
        }
        self.observe_host();
        self.order.guards.snapshots.clear();
        let host = &self.order.host;
        self.order.guards.flags_for_host.take_if(|flags| flags.stamps().all(|stamp| host.covers(stamp)));
        let is_unknown = |task: &Task| !task.operation.work.is_marker() && !matches!(task.state, State::Started);
        let mut guards = match self.queue.tasks.iter().any(is_unknown) {
            true => self.device.own_pages().map(|pages| Guard { pages, allows_reads: false }).collect(),
            false => self.guards_in_flight(),
        };
        guards.retain(|guard| !guard.pages.is_empty());
        if guards.len() > MAX_GUARDS {
            self.findings.leave_out("some of the host's accesses to memory in flight, which lies in too many pieces");
            self.assume_flags_seen();
            guards.truncate(MAX_GUARDS);
        }
        self.set_guards(&guards);
    }

    fn set_guards(&mut self, guards: &[Guard]) {
        if self.order.guards.are_any_set || !guards.is_empty() {
            self.host.guard(guards);
        }
        // Accesses that were made before the last guards fell are still to be judged.
        if guards.is_empty() {
            self.observe_host();
        }
        self.order.guards.are_any_set = !guards.is_empty();
    }

    /// By ascending address.
    fn guards_in_flight(&mut self) -> Vec<Guard> {
        // A host function that runs knows less than the host.
        let clock = self.queue.started_host_function().map_or(&self.order.host, |task| &task.clock).clone();
        let mut guards = Vec::new();
        for base in std::mem::take(&mut self.order.guards.in_flight) {
            let Some(own) = self.device.own_pages_of(base) else { continue };
            let [mut read, mut written] = [BTreeSet::new(), BTreeSet::new()];
            let mut unguarded_writers = Vec::new();
            for (party, access) in self.order.history.in_flight(base, &clock) {
                let pages = page_runs(access);
                if access.manner.writes && pages.iter().any(|(start, end)| *start < own.start || own.end < *end) {
                    unguarded_writers.push(party.clone());
                }
                if access.manner.writes { &mut written } else { &mut read }.extend(pages);
            }
            unguarded_writers.iter().for_each(|writer| self.doubt_unseen_loads(writer));
            if !read.is_empty() || !written.is_empty() || !self.queue.is_empty() {
                self.order.guards.in_flight.insert(base);
            }
            for guard in guards_of(read, written) {
                let pages = guard.pages.start.max(own.start)..guard.pages.end.min(own.end);
                if pages != guard.pages {
                    self.watch_ends(base, &guard, &own);
                }
                guards.push(Guard { pages, ..guard });
            }
        }
        guards
    }

    /// For the part of `guard` that lies outside an allocation's own pages.
    fn watch_ends(&mut self, base: u64, guard: &Guard, own: &Range<u64>) {
        let Some(allocation) = self.device.allocation(base) else { return };
        let bytes = guard.pages.start.max(base)..guard.pages.end.min(base + allocation.size);
        for end in [bytes.start..own.start.min(bytes.end), own.end.max(bytes.start)..bytes.end] {
            if !end.is_empty() && end.end - end.start <= 2 * PAGE_BYTES && self.queue.is_empty() {
                self.order
                    .guards
                    .snapshots
                    .push((end.start, self.device.peek(end.start, (end.end - end.start) as usize)));
            }
        }
        if !guard.allows_reads {
            self.findings.leave_out("the host's loads from registered memory, in pages that it only partly fills");
            self.assume_flags_seen();
        }
    }
}

/// The start and the end of each run of pages that an access touches.
fn page_runs(access: &Access) -> Vec<(u64, u64)> {
    let mut pages: Vec<(u64, u64)> = Vec::new();
    for run in access.bytes.runs() {
        let start = (access.base + u64::from(run.start)) / PAGE_BYTES * PAGE_BYTES;
        let end = (access.base + u64::from(run.end)).next_multiple_of(PAGE_BYTES);
        match pages.last_mut().filter(|last| last.1 >= start) {
            Some(last) => last.1 = end,
            None => pages.push((start, end)),
        }
    }
    pages
}

/// Ascending, and with no overlap.
fn guards_of(read: BTreeSet<(u64, u64)>, written: BTreeSet<(u64, u64)>) -> Vec<Guard> {
    // At each address, by how much the counts of the runs that are read and written change.
    let edges = |runs: BTreeSet<(u64, u64)>, kind: usize| {
        runs.into_iter().flat_map(move |(start, end)| [(start, kind, 1), (end, kind, -1)])
    };
    let mut edges: Vec<(u64, usize, i32)> = edges(read, 0).chain(edges(written, 1)).collect();
    edges.sort_unstable();
    let mut guards: Vec<Guard> = Vec::new();
    let mut counts = [0, 0];
    for (&(start, kind, change), &(end, ..)) in edges.iter().zip(edges.iter().skip(1)) {
        counts[kind] += change;
        let allows_reads = counts[1] == 0;
        match guards.last_mut() {
            _ if start == end || counts == [0, 0] => {}
            Some(last) if (last.pages.end, last.allows_reads) == (start, allows_reads) => last.pages.end = end,
            _ => guards.push(Guard { pages: start..end, allows_reads }),
        }
    }
    guards
}
