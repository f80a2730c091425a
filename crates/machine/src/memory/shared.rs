//! Where a block's shared variables are stored: back to back, although their addresses are far apart.

use std::ops::Range;

use ir::{Kernel, Space};

use super::{MemoryObject, Region};

/// The addresses and the storage of a launch's shared variables.
pub(crate) struct SharedLayout {
    /// For each of the kernel's variables, its addresses and its storage, which is of whole 16-byte vectors.
    variables: Vec<(Region, Range<usize>)>,
    pub bytes: usize,
}

impl SharedLayout {
    pub fn new(kernel: &Kernel, dynamic_bytes: u32) -> SharedLayout {
        let mut layout = SharedLayout { variables: Vec::new(), bytes: 0 };
        for (index, variable) in (0..).zip(&kernel.shared) {
            let size = variable.size.unwrap_or(dynamic_bytes);
            let region = Region::in_window(Space::Shared, MemoryObject::Shared(index), variable.address, size);
            layout.variables.push((region, layout.bytes..layout.bytes + (size as usize).next_multiple_of(16)));
            layout.bytes += (size as usize).next_multiple_of(64);
        }
        layout
    }

    pub fn regions(&self) -> impl Iterator<Item = Region> {
        self.variables.iter().map(|(region, _)| *region)
    }

    #[inline(always)]
    pub fn region(&self, variable: u32) -> Option<Region> {
        Some(self.variables.get(variable as usize)?.0)
    }

    #[inline(always)]
    pub fn storage(&self, variable: u32) -> Range<usize> {
        self.variables[variable as usize].1.clone()
    }
}

/// A block's storage from where its variables start. A row of words then lies in whole cache lines.
#[inline(always)]
pub(crate) fn aligned(shared: &mut [u8]) -> &mut [u8] {
    let skipped = shared.as_ptr().align_offset(align_of::<crate::Row>());
    &mut shared[skipped..]
}
