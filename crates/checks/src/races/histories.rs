//! Finds the history of a line. Histories are made page by page, when first touched.

use ir::Kernel;
use machine::{Access, AllocationId, BlockId, MemoryObject};

use super::footprint::LINE_BYTES;
use super::history::Line;
use crate::pages::grown;
use crate::writable::Writable;

const LINES_MADE_TOGETHER: usize = 32;

type Page = Box<[Line; LINES_MADE_TOGETHER]>;

#[derive(Default)]
struct Pages(Vec<Option<Page>>);

/// The history of every line that can race.
pub(super) struct Histories {
    writable: Writable,
    global: Vec<Pages>,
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
            global: Vec::new(),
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
        if let Some(pages) = self.global.get_mut(allocation.0 as usize) {
            *pages = Pages::default();
        }
    }

    /// The lines keep their footprints, which whoever gets them next must forget by their time.
    pub fn recycle_global(&mut self) {
        let pages = self.in_use.drain(..);
        self.spare.extend(pages.filter_map(|(id, index)| self.global[id.0 as usize].0.get_mut(index as usize)?.take()));
    }

    #[inline(always)]
    pub fn line(&mut self, block: BlockId, object: MemoryObject, line: u64) -> &mut Line {
        let pages = match object {
            MemoryObject::Global(id) => grown(&mut self.global, id.0 as usize),
            MemoryObject::Shared(variable) => {
                grown(&mut self.shared, block.slot as usize * self.shared_variables + variable as usize)
            }
            MemoryObject::Local | MemoryObject::Arguments => unreachable!("no other thread can reach these"),
        };
        let index = line as usize / LINES_MADE_TOGETHER;
        let page = grown(&mut pages.0, index).get_or_insert_with(|| {
            if let MemoryObject::Global(id) = object {
                self.in_use.push((id, index as u32));
            }
            self.spare.pop().unwrap_or_else(new_page)
        });
        &mut page[line as usize % LINES_MADE_TOGETHER]
    }
}

#[cold]
fn new_page() -> Page {
    Box::default()
}
