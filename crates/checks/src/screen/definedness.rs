//! Sees to it that what gangs read in global memory was defined before the launch, or has been written by their block.

use machine::{AllocationId, Doubt, GangAccess, Span};
use rustc_hash::FxHashMap;

use super::global::GlobalScreen;
use super::log::ShapeRows;
use crate::{GlobalTaint, Shadow};

/// An access that reaches no further is first tried as one piece.
const SHORT_REACH: usize = 8 << 10;

/// The definedness of global memory, as one thread's blocks see it.
pub(super) struct Definedness<'a> {
    before: &'a GlobalTaint,
    /// What they have written, as far as a read has had to ask. To read another block's part of it is a conflict.
    written: FxHashMap<u32, Shadow>,
    /// How many entries of the block's log are in there.
    entries_known: usize,
}

impl<'a> Definedness<'a> {
    pub fn new(before: &'a GlobalTaint) -> Definedness<'a> {
        Definedness { before, written: FxHashMap::default(), entries_known: 0 }
    }

    #[inline(always)]
    pub fn is_all_defined(&self, allocation: AllocationId) -> bool {
        self.before.peek(allocation).is_some_and(Shadow::is_all_defined)
    }

    pub fn end_block(&mut self) {
        self.entries_known = 0;
    }

    #[inline(never)]
    pub fn read(
        &mut self,
        allocation: AllocationId,
        access: &GangAccess,
        global: &GlobalScreen,
        shapes: &ShapeRows,
    ) -> Result<(), Doubt> {
        let before = self.before.peek(allocation);
        let reach = Span::solid(access.reach.start as usize..access.reach.end as usize);
        let has_reach = |shadow: &Shadow| reach.bytes.len() <= SHORT_REACH && shadow.is_defined(&reach);
        if before.is_some_and(|shadow| has_reach(shadow) || spans(access).all(|span| shadow.is_defined(&span))) {
            return Ok(());
        }
        for logged in global.log.iter(shapes).skip(self.entries_known).filter(|logged| logged.entry.kind.writes()) {
            let shadow =
                self.written.entry(logged.entry.object).or_insert_with(|| Shadow::unwritten(u32::MAX as usize));
            let size = usize::from(logged.entry.size);
            logged.for_each_thread(|_, offset| shadow.define(&Span::solid(offset as usize..offset as usize + size)));
        }
        self.entries_known = global.log.entries.len();
        let shadows = [self.written.get(&allocation.0), before];
        let is_defined = |span: Span| shadows.iter().flatten().any(|shadow| shadow.is_defined(&span));
        match shadows[0].is_some_and(has_reach) || spans(access).all(is_defined) {
            true => Ok(()),
            false => Err(Doubt::Other("undefined global memory is read")),
        }
    }
}

fn spans(access: &GangAccess) -> impl Iterator<Item = Span> {
    access.offsets().map(|offset| Span::solid(offset as usize..(offset + access.size) as usize))
}
