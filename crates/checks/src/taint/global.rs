//! What outlasts a launch: the undefined bytes of global memory, and where they came from.

use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use ir::{Kernel, Op};
use machine::{Active, Allocation, AllocationId, Executable, KernelId, Memory, Position, lanes};
use report::{Kind, Severity, Site};
use rustc_hash::{FxHashMap, FxHashSet};

use super::explain::{self, Origin, Reason, Use};
use super::outside::OutsideOrigin;
use super::registers::{COMPUTED, FLAGS, Tainted};
use super::shadow::{Mark, NEVER_WRITTEN, Shadow};
use crate::context::{LaunchContext, site};
use crate::findings::{Cause, Findings};
use crate::pages::grown;

/// Numbers for things in kernels, which a taint can carry and a finding can explain after their launch.
#[derive(Clone)]
struct Numbered<T> {
    items: Vec<(Arc<Executable>, T)>,
    numbers: FxHashMap<(KernelId, T), u32>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Numbered { items: Vec::new(), numbers: FxHashMap::default() }
    }
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    fn number(&mut self, executable: &Arc<Executable>, item: T) -> u32 {
        *self.numbers.entry((executable.id, item.clone())).or_insert_with(|| {
            self.items.push((executable.clone(), item));
            self.items.len() as u32 - 1
        })
    }
}

/// The definedness of global memory.
#[derive(Clone, Default)]
pub struct GlobalTaint {
    /// By allocation; `None` for one that nothing has touched.
    shadows: Vec<Option<Shadow>>,
    /// While it is lent, the shadows are here instead.
    lent: Arc<Vec<Option<Shadow>>>,
    origins: Numbered<Origin>,
    /// Marks count these from 1.
    stores: Numbered<Stored>,
    pub(super) outside: Vec<Arc<OutsideOrigin>>,
}

/// A copy of all the shadows of global memory.
#[derive(Clone)]
pub struct Shadows(Vec<Option<Shadow>>);

/// A taint that was put in a word of memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Stored {
    pub position: Position,
    pub origin: u32,
    /// In those of the word's bytes that are undefined at all, these bits are.
    pub bits: u32,
}

impl GlobalTaint {
    #[inline(always)]
    pub fn shadow(&mut self, id: AllocationId, size: usize) -> &mut Shadow {
        grown(&mut self.shadows, id.0 as usize).get_or_insert_with(|| first_shadow(&self.lent, id, size))
    }

    /// `None` if nothing has touched the allocation, so that all of it is unwritten.
    #[inline(always)]
    pub(crate) fn peek(&self, id: AllocationId) -> Option<&Shadow> {
        self.shadows.get(id.0 as usize).or(self.lent.get(id.0 as usize))?.as_ref()
    }

    /// Within `work`, a clone copies only the shadows that it uses.
    pub fn lend<T>(&mut self, work: impl FnOnce(&GlobalTaint) -> T) -> T {
        self.lent = Arc::new(std::mem::take(&mut self.shadows));
        let result = work(self);
        self.shadows = Arc::unwrap_or_clone(std::mem::take(&mut self.lent));
        result
    }

    pub fn shadows(&self) -> Shadows {
        Shadows(self.shadows.clone())
    }

    pub fn swap_shadows(&mut self, other: &mut Shadows) {
        std::mem::swap(&mut self.shadows, &mut other.0);
    }

    pub fn shadow_of(&mut self, allocation: Allocation) -> &mut Shadow {
        self.shadow(allocation.id, allocation.size as usize)
    }

    pub fn forget(&mut self, id: AllocationId) {
        *grown(&mut self.shadows, id.0 as usize) = None;
    }

    /// After a launch that nothing watched: whatever it touched, it may have written.
    pub fn trust(&mut self, kernel: &Kernel, touched: &[AllocationId], memory: &Memory) {
        if kernel.code.iter().any(|instruction| matches!(instruction.op, Op::Free(_))) {
            for (id, shadow) in (0..).map(AllocationId).zip(&mut self.shadows) {
                shadow.take_if(|shadow| {
                    memory.get(id).is_none_or(|live| live.size.div_ceil(4) as usize != shadow.size().div_ceil(4))
                });
            }
        }
        for allocation in touched.iter().filter_map(|id| memory.get(*id)) {
            self.define(allocation, 0..allocation.size as usize);
        }
    }

    pub(super) fn origin(&mut self, context: LaunchContext, origin: Origin) -> u32 {
        self.origins.number(context.executable, origin)
    }

    pub(super) fn mark(&mut self, context: LaunchContext, stored: Stored) -> Mark {
        self.stores.number(context.executable, stored) + 1
    }

    pub(super) fn stored(&self, mark: Mark) -> Option<Stored> {
        Stored::outside(mark).or_else(|| Some(self.stores.items[mark.checked_sub(1)? as usize].1))
    }

    /// `None` for one outside any kernel.
    pub(super) fn site_of_origin(&self, number: u32) -> Option<Site> {
        let (executable, origin) = self.origins.items.get((number & !FLAGS) as usize)?;
        Some(site(executable, origin.position, "the undefined value comes from here"))
    }

    /// Reports that `active` uses the values of the tainted lanes, if there are any.
    pub(super) fn report(
        &self,
        context: LaunchContext,
        findings: &mut Findings,
        active: &Active,
        tainted: &Tainted,
        usage: Use,
    ) {
        let mut last = None;
        for lane in lanes(tainted.lanes) {
            let usage = || {
                context
                    .site(active.position, format!("in {}, {}", context.thread(active.warp, lane), usage.words()))
                    .by(context.lanes(active.warp, tainted.lanes, "use the value"))
            };
            if let Some(origin) = self.outside_origin(tainted.origins[lane]) {
                let cause = Cause::error(context, Kind::UninitializedRead, active.position);
                return findings.record(cause, || origin.draft(context.kernel_name(), Some(usage())));
            }
            let (executable, origin) = &self.origins.items[(tainted.origins[lane] & !FLAGS) as usize];
            if last.replace(origin.position) != Some(origin.position) {
                let cause = Cause::new(executable, origin.kind(), Severity::Error, [origin.position, active.position]);
                findings.record_unless_raced(cause, || explain::draft(executable, origin, usage(), Severity::Error));
            }
        }
    }

    /// Each stored taint is reported once. What is merely unwritten stays so.
    pub fn reach_host(&mut self, allocation: Allocation, bytes: Range<usize>, findings: &mut Findings) {
        let mut seen = FxHashSet::default();
        for (bytes, mark) in self.shadow_of(allocation).undefined_runs(bytes) {
            if mark != NEVER_WRITTEN {
                self.define(allocation, bytes.clone());
            }
            if !seen.insert(mark) || self.stored(mark).is_some_and(|it| self.outside_reaches_host(it.origin, findings))
            {
                continue;
            }
            let Some((storer, Stored { position: store, origin: number, .. })) =
                mark.checked_sub(1).map(|index| &self.stores.items[index as usize])
            else {
                findings.add(explain::copied_unwritten(bytes.start, allocation.size));
                continue;
            };
            let (executable, origin) = &self.origins.items[(number & !FLAGS) as usize];
            let may_be_padding = number & COMPUTED == 0 && !matches!(origin.reason, Reason::Shuffle { .. });

            let severity = if may_be_padding { Severity::Warning } else { Severity::Error };
            let cause = Cause::new(executable, origin.kind(), severity, [origin.position, *store]);
            findings.record_unless_raced(cause, || {
                explain::draft(executable, origin, site(storer, *store, Use::Host.words()), severity)
            });
        }
    }

    /// The origins of the taints that an allocation holds.
    pub(super) fn origins_in(&mut self, allocation: Allocation) -> Vec<u32> {
        let runs = self.shadow_of(allocation).undefined_runs(0..allocation.size as usize);
        runs.into_iter().filter_map(|(_, mark)| Some(self.stored(mark)?.origin)).collect()
    }

    pub fn define(&mut self, allocation: Allocation, bytes: Range<usize>) {
        self.shadow_of(allocation).set(bytes, None);
    }

    pub fn copy(&mut self, to: Allocation, start: usize, from: Allocation, bytes: Range<usize>) {
        let runs = self.shadow_of(from).undefined_runs(bytes.clone());
        let shadow = self.shadow_of(to);
        let moved = |offset: usize| offset - bytes.start + start;
        shadow.set(start..moved(bytes.end), None);
        runs.into_iter().for_each(|(run, mark)| shadow.set(moved(run.start)..moved(run.end), Some(mark)));
    }
}

#[cold]
fn first_shadow(lent: &[Option<Shadow>], id: AllocationId, size: usize) -> Shadow {
    lent.get(id.0 as usize).cloned().flatten().unwrap_or_else(|| Shadow::unwritten(size))
}
