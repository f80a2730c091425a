//! Finds the history of a line. Histories are made page by page, when first touched.

use ir::Kernel;
use machine::{Access, AllocationId, BlockId, MemoryObject};

use super::footprint::LINE_BYTES;
use super::history::Line;
use crate::pages::{ByAllocation, grown};
use crate::writable::Writable;

const LINES_MADE_TOGETHER: usize = 32;

/// Empty until it is touched. The first has only one line for as long as that will do, as for a small `malloc`.
type Page = Box<[Line]>;

#[derive(Default)]
struct Pages(Vec<Page>);

/// The history of every line that can race.
pub(super) struct Histories {
    writable: Writable,
    global: ByAllocation<Pages>,
    /// The pages that global memory has, by allocation and index, and those that it has given back.
    in_use: Vec<(AllocationId, u32)>,
    spare: Vec<Page>,
    /// For each block's slot, one for each shared variable.
    shared: Vec<Pages>,
    shared_variables: usize,
}

/// A lane's offset, moved so that lines begin at aligned addresses and no element straddles two.
#[inline(always)]
pub(super) fn aligned_offset(access: &Access, lane: usize) -> u64 {
    access.base % LINE_BYTES + u64::from(access.offsets[lane])
}

impl Histories {
    pub fn new(kernel: &Kernel, writable: Writable) -> Histories {
        Histories {
            writable,
            global: ByAllocation::default(),
            in_use: Vec::new(),
            spare: Vec::new(),
            shared: Vec::new(),
            shared_variables: kernel.shared.len(),
        }
    }

    /// Whether reads of `object` need remembering.
    #[inline(always)]
    pub fn covers(&self, object: MemoryObject) -> bool {
        match object {
            MemoryObject::Shared(_) => true,
            MemoryObject::Global(id) => self.writable.contains(id),
            MemoryObject::Local | MemoryObject::Arguments => false,
        }
    }

    /// The same for a place that is being written, as an index far out of bounds can do to any.
    #[inline(always)]
    pub fn cover(&mut self, object: MemoryObject) -> bool {
        if matches!(object, MemoryObject::Global(_)) && !self.covers(object) {
            self.writable = Writable(None);
        }
        self.covers(object)
    }

    pub fn forget(&mut self, allocation: AllocationId) {
        *self.global.of(allocation) = Pages::default();
    }

    /// The lines keep their footprints, which whoever gets them next must forget by their time.
    pub fn recycle_global(&mut self) {
        let pages = self.in_use.drain(..);
        let pages = pages.filter_map(|(id, index)| self.global.of(id).0.get_mut(index as usize).map(std::mem::take));
        self.spare.extend(pages.filter(|page| page.len() == LINES_MADE_TOGETHER));
    }

    #[inline(always)]
    pub fn line(&mut self, block: BlockId, object: MemoryObject, line: u64) -> &mut Line {
        let pages = match object {
            MemoryObject::Global(id) => self.global.of(id),
            MemoryObject::Shared(variable) => {
                grown(&mut self.shared, block.slot as usize * self.shared_variables + variable as usize)
            }
            MemoryObject::Local | MemoryObject::Arguments => unreachable!("no other thread can reach these"),
        };
        let index = line as usize / LINES_MADE_TOGETHER;
        let page = grown(&mut pages.0, index);
        if line as usize % LINES_MADE_TOGETHER >= page.len() {
            if let (MemoryObject::Global(id), true) = (object, page.is_empty()) {
                self.in_use.push((id, index as u32));
            }
            enlarge(page, if line == 0 { 1 } else { LINES_MADE_TOGETHER }, &mut self.spare);
        }
        &mut page[line as usize % LINES_MADE_TOGETHER]
    }
}

#[cold]
fn enlarge(page: &mut Page, count: usize, spare: &mut Vec<Page>) {
    *page = spare.pop_if(|_| page.is_empty()).unwrap_or_else(|| {
        let mut lines = std::mem::take(page).into_vec();
        lines.reserve_exact(count - lines.len());
        lines.resize_with(count, Line::default);
        lines.into()
    });
}
