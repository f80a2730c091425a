//! The pages of global memory's shadow that a launch has changed, as they were before.

use std::ops::Range;

use machine::{Allocation, AllocationId, Memory};

use super::global::GlobalTaint;
use super::shadow::{Page, Shadow};
use crate::pages::PageSet;

/// With it, what a launch did to definedness can be undone, and done again.
#[derive(Clone, Default)]
pub struct TaintJournal {
    known: PageSet,
    pages: Vec<(AllocationId, usize, Page)>,
}

impl TaintJournal {
    /// Comes before a change to `bytes` of an allocation's `shadow`.
    #[inline(always)]
    pub(super) fn save(&mut self, allocation: AllocationId, shadow: &Shadow, bytes: Range<usize>) {
        self.known.add(allocation, bytes, |index| self.pages.push((allocation, index, shadow.page(index).clone())));
    }

    /// Makes `bytes` defined, in a way that can be undone.
    pub fn define(&mut self, taint: &mut GlobalTaint, allocation: Allocation, bytes: Range<usize>) {
        self.save(allocation.id, taint.shadow_of(allocation), bytes.clone());
        taint.define(allocation, bytes);
    }

    /// Exchanges the saved pages with the current ones.
    pub fn swap(&mut self, taint: &mut GlobalTaint, memory: &Memory) {
        for (id, index, page) in &mut self.pages {
            *page = taint.shadow(*id, memory.view(*id).len()).replace_page(*index, std::mem::take(page));
        }
    }
}
