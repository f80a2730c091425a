//! What outlasts a launch: the taints in global memory, and where they came from.

use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use machine::{Active, Executable, Memory, Position, lanes};
use report::{Kind, Severity};
use rustc_hash::FxHashMap;

use super::explain::{self, Origin, Use};
use super::marks::Marks;
use super::registers::Tainted;
use crate::describe::{Scene, site};
use crate::findings::{Cause, Findings};

/// Numbers for things in kernels, which a taint can carry and a finding can explain after their launch.
struct Numbered<T> {
    items: Vec<(Arc<Executable>, T)>,
    numbers: FxHashMap<(usize, T), u32>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Numbered { items: Vec::new(), numbers: FxHashMap::default() }
    }
}

impl<T: Copy + Eq + Hash> Numbered<T> {
    fn number(&mut self, executable: &Arc<Executable>, item: T) -> u32 {
        *self.numbers.entry((Arc::as_ptr(executable) as usize, item)).or_insert_with(|| {
            self.items.push((executable.clone(), item));
            self.items.len() as u32 - 1
        })
    }
}

#[derive(Default)]
pub(crate) struct GlobalTaint {
    pub(super) marks: Marks,
    origins: Numbered<Origin>,
    stores: Numbered<Position>,
}

impl GlobalTaint {
    pub(super) fn origin(&mut self, scene: Scene, origin: Origin) -> u32 {
        self.origins.number(scene.executable, origin)
    }

    pub(super) fn store_site(&mut self, scene: Scene, position: Position) -> u32 {
        self.stores.number(scene.executable, position)
    }

    /// Reports that `active` uses the values of the tainted lanes, if there are any.
    pub(super) fn report(&self, scene: Scene, findings: &mut Findings, active: &Active, tainted: Tainted, usage: Use) {
        let mut last = None;
        for (lane, number) in lanes(tainted.lanes).filter_map(|lane| Some((lane, tainted.origin(lane)?))) {
            let (executable, origin) = &self.origins.items[number as usize];
            if last.replace(origin.position) != Some(origin.position) {
                let cause =
                    Cause::new(scene, Kind::InactiveLaneRead, Severity::Error, [origin.position, active.position]);
                let usage = || {
                    scene.site(active.position, format!("in {}, {}", scene.thread(active.warp, lane), usage.words()))
                };
                findings.record(cause, || explain::draft(executable, origin, usage()));
            }
        }
    }

    pub fn reach_host(&mut self, addresses: Range<u64>, findings: &mut Findings) {
        let mut distinct = FxHashMap::default();
        for (address, mark) in self.marks.within(addresses.clone()) {
            let (executable, origin) = &self.origins.items[mark.origin as usize];
            distinct.entry((Arc::as_ptr(executable), origin.position, mark.stored_at)).or_insert((address, mark));
        }
        let mut firsts: Vec<_> = distinct.into_values().collect();
        firsts.sort_by_key(|(address, _)| *address);
        for (_, mark) in firsts {
            let ((executable, origin), (storer, position)) =
                (&self.origins.items[mark.origin as usize], &self.stores.items[mark.stored_at as usize]);
            findings.add(explain::draft(executable, origin, site(storer, *position, Use::Host.words())));
        }
        self.clear(addresses);
    }

    /// The host reads pinned and managed memory unseen, so what a launch leaves there has reached it.
    pub fn reach_host_directly(&mut self, memory: &Memory, findings: &mut Findings) {
        let mut from = 0;
        while let Some((address, _)) = self.marks.first_in(from..u64::MAX) {
            let allocation = memory.containing(address);
            from = allocation.map_or(address + 1, |allocation| allocation.base + allocation.size);
            if allocation.is_some_and(|allocation| allocation.host_visible) {
                self.reach_host(address..from, findings);
            }
        }
    }

    pub fn clear(&mut self, addresses: Range<u64>) {
        self.marks.set(addresses, None);
    }

    pub fn copy(&mut self, to: u64, from: Range<u64>) {
        let moved: Vec<_> =
            self.marks.within(from.clone()).map(|(address, mark)| (address - from.start + to, mark)).collect();
        self.clear(to..to + (from.end - from.start));
        moved.into_iter().for_each(|(address, mark)| self.marks.set(address..address + 1, Some(mark)));
    }
}
