//! Finds the history of a line. Histories are made page by page, when first touched.

use ir::{Kernel, Pointer};
use machine::{Access, AllocationId, BlockId, Launch, Memory, Place};

use super::footprint::LINE_BYTES;
use super::history::Line;
use crate::grown;

const PAGE_LINES: usize = 32;
/// How far outside its allocation a pointer may start, as `array - 1` does.
const POINTER_SLACK: u64 = 1 << 16;

#[derive(Default)]
struct Pages(Vec<Option<Box<[Line; PAGE_LINES]>>>);

pub(super) struct Shadow {
    /// The allocations that the launch may write; all of them if `None`.
    writable: Option<Vec<AllocationId>>,
    global: Vec<Pages>,
    /// For each block's slot, one for each shared variable.
    shared: Vec<Pages>,
    shared_variables: usize,
}

/// A lane's offset, moved so that lines begin at aligned addresses and no element straddles two.
#[inline(always)]
pub(super) fn aligned_offset(access: &Access, lane: usize) -> u64 {
    access.base % LINE_BYTES + u64::from(access.offsets[lane])
}

impl Shadow {
    pub fn new(kernel: &Kernel, launch: &Launch, memory: &Memory) -> Shadow {
        let writable = kernel.written_through.as_ref().and_then(|pointers| writable(pointers, launch, memory));
        Shadow { writable, global: Vec::new(), shared: Vec::new(), shared_variables: kernel.shared.len() }
    }

    /// Whether reads of `place` need remembering.
    #[inline(always)]
    pub fn covers(&self, place: Place) -> bool {
        match place {
            Place::Shared(_) => true,
            Place::Global(id) => self.writable.as_ref().is_none_or(|writable| writable.contains(&id)),
            Place::Local | Place::Arguments => false,
        }
    }

    /// The same for a place that is being written, as an index far out of bounds can do to any.
    #[inline(always)]
    pub fn cover(&mut self, place: Place) -> bool {
        if matches!(place, Place::Global(_)) && !self.covers(place) {
            self.writable = None;
        }
        self.covers(place)
    }

    pub fn forget(&mut self, allocation: AllocationId) {
        if let Some(pages) = self.global.get_mut(allocation.0 as usize) {
            *pages = Pages::default();
        }
    }

    #[inline(always)]
    pub fn line(&mut self, block: BlockId, place: Place, line: u64) -> &mut Line {
        let pages = match place {
            Place::Global(id) => grown(&mut self.global, id.0 as usize),
            Place::Shared(variable) => {
                grown(&mut self.shared, block.slot as usize * self.shared_variables + variable as usize)
            }
            Place::Local | Place::Arguments => unreachable!("no other thread can reach these"),
        };
        let page = grown(&mut pages.0, line as usize / PAGE_LINES).get_or_insert_with(new_page);
        &mut page[line as usize % PAGE_LINES]
    }
}

#[cold]
fn new_page() -> Box<[Line; PAGE_LINES]> {
    Box::default()
}

fn writable(pointers: &[Pointer], launch: &Launch, memory: &Memory) -> Option<Vec<AllocationId>> {
    let mut allocations = Vec::new();
    for pointer in pointers {
        let address = match *pointer {
            Pointer::Constant(address) => address,
            Pointer::Argument(offset) => u64::from_le_bytes(*launch.arguments.get(offset as usize..)?.first_chunk()?),
        };
        let known = allocations.len();
        let near = memory.overlapping(address.saturating_sub(POINTER_SLACK)..address.saturating_add(POINTER_SLACK));
        allocations.extend(near.map(|allocation| allocation.id));
        // A small number is an offset. A large one that points nowhere may be a pointer that an offset will bring back.
        let is_window =
            [ir::Space::Shared, ir::Space::Local].iter().any(|space| space.window() == Some((address >> 32) as u32));
        if allocations.len() == known && (address as i64).unsigned_abs() >> 32 != 0 && !is_window {
            return None;
        }
    }
    Some(allocations)
}
