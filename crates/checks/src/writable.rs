//! Which allocations a launch may write. The rest are only read, so nothing about them need be remembered.

use ir::{Kernel, Pointer};
use machine::{AllocationId, Launch, Memory};

/// How far outside its allocation a pointer may start, as `array - 1` does.
const POINTER_SLACK: u64 = 1 << 16;

/// All of them if `None`. An index far out of bounds can write any other, too.
pub struct Writable(pub(crate) Option<Vec<AllocationId>>);

impl Writable {
    pub fn of(kernel: &Kernel, launch: &Launch, memory: &Memory) -> Writable {
        Writable(kernel.written_through.as_ref().and_then(|pointers| reached(pointers, launch, memory)))
    }

    #[inline(always)]
    pub fn contains(&self, allocation: AllocationId) -> bool {
        self.0.as_ref().is_none_or(|writable| writable.contains(&allocation))
    }
}

fn reached(pointers: &[Pointer], launch: &Launch, memory: &Memory) -> Option<Vec<AllocationId>> {
    let mut allocations = Vec::new();
    for pointer in pointers {
        let address = match *pointer {
            Pointer::Constant(address) => address,
            Pointer::Argument(offset) => u64::from_le_bytes(*launch.arguments.get(offset as usize..)?.first_chunk()?),
        };
        let known = allocations.len();
        let near = memory.overlapping(address.saturating_sub(POINTER_SLACK)..address.saturating_add(POINTER_SLACK));
        let segments = near.flat_map(|allocation| memory.overlapping(memory.extent_of(allocation)));
        allocations.extend(segments.map(|allocation| allocation.id));
        // A small number is an offset. A large one that points nowhere may be a pointer that an offset will bring back.
        let is_window =
            [ir::Space::Shared, ir::Space::Local].iter().any(|space| space.window() == Some((address >> 32) as u32));
        if allocations.len() == known && (address as i64).unsigned_abs() >> 32 != 0 && !is_window {
            return None;
        }
    }
    Some(allocations)
}
