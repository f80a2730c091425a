//! The addresses of shared variables.
//!
//! They lie far apart, so that an index past one does not land in the next, and each is as well aligned as ptxas makes it
//! in an optimised build, and no better. Swizzles depend on an address modulo 1024, and a `wgmma` descriptor has room
//! for only 18 bits of it, so a kernel with either gets smaller gaps.

use ptx::Variable;

use super::emitter::Emitter;
use super::variables::{alignment_of, size_of};
use crate::{Op, SharedVariable};

/// Dynamic shared memory comes first, since its size is not known here.
const DYNAMIC_ADDRESS: u32 = 0x4000;
const STATIC_START: u32 = 0x5_0000;
const GAP: u32 = 0x4000;
const RESERVED_BYTES: u32 = 1024;
const SWIZZLE_PERIOD: u32 = 1024;
/// What 18 bits hold beyond the most that a block can have.
const ROOM_FOR_GAPS: u32 = 27 * 1024;

/// What decides where ptxas puts a static variable.
struct Declared {
    size: u32,
    alignment: u32,
    /// The kernel's own come first, and then the others, each in the order of the text.
    rank: (bool, u32, u32),
}

/// The shared variables that a kernel has been found to use.
#[derive(Default)]
pub(super) struct SharedVariables {
    pub all: Vec<SharedVariable>,
    declared: Vec<Declared>,
    dynamic_alignment: u32,
    /// It depends on all of them, so the kernel is lowered a second time if it has one.
    pub plan: Option<Plan>,
}

/// Where the static variables go, in the order that they are met.
pub(super) enum Plan {
    /// Where each starts within 16 bytes.
    Apart(Vec<u32>),
    Close {
        addresses: Vec<u32>,
        dynamic_address: u32,
    },
}

impl Emitter<'_> {
    /// `None` if the addresses given so far will do.
    pub(super) fn plan_shared(&self) -> Option<Plan> {
        let SharedVariables { declared, dynamic_alignment, .. } = &self.shared;
        let is_swizzled = self.code.iter().any(|instruction| match &instruction.op {
            Op::Bulk(copy) => copy.has_tensor(),
            op => matches!(op, Op::Product(_)),
        });
        let gap = if is_swizzled { ROOM_FOR_GAPS / SWIZZLE_PERIOD / (declared.len() as u32 + 1) } else { 0 };
        let gap = u64::from(gap * SWIZZLE_PERIOD);
        let mut order: Vec<usize> = (0..declared.len()).collect();
        order.sort_by_key(|index| declared[*index].rank);
        let mut addresses = vec![0; declared.len()];
        let mut end = u64::from(RESERVED_BYTES);
        for index in order {
            let start = (end + gap).next_multiple_of(declared[index].alignment.into());
            addresses[index] = start as u32;
            end = start + u64::from(declared[index].size);
        }
        if is_swizzled {
            let dynamic_address = (end + gap).next_multiple_of((*dynamic_alignment).max(16).into()) as u32;
            return Some(Plan::Close { addresses, dynamic_address });
        }
        let misalignments: Vec<u32> = addresses.iter().map(|address| address % 16).collect();
        misalignments.iter().any(|bytes| *bytes != 0).then_some(Plan::Apart(misalignments))
    }
}

impl SharedVariables {
    /// All dynamic arrays are one variable.
    pub fn place_dynamic(&mut self, variable: &Variable) -> Result<u32, String> {
        self.dynamic_alignment = self.dynamic_alignment.max(alignment_of(variable)?);
        let address = match self.plan {
            Some(Plan::Close { dynamic_address, .. }) => dynamic_address,
            _ => DYNAMIC_ADDRESS,
        };
        if self.all.iter().all(|known| known.size.is_some()) {
            self.all.push(SharedVariable { name: variable.name.to_string(), address, size: None, reserved: false });
        }
        Ok(address)
    }

    pub fn place_static(&mut self, variable: &Variable, in_kernel: bool) -> Result<u32, String> {
        let size = size_of(variable)?;
        let index = self.declared.len();
        let address = match &self.plan {
            Some(Plan::Close { addresses, .. }) => addresses[index],
            Some(Plan::Apart(misalignments)) => self.after_the_rest().saturating_add(misalignments[index]),
            None => self.after_the_rest(),
        };
        let rank = (!in_kernel, variable.position.line, variable.position.column);
        self.declared.push(Declared { size, alignment: alignment_of(variable)?, rank });
        self.all.push(SharedVariable { name: variable.name.to_string(), address, size: Some(size), reserved: false });
        Ok(address)
    }

    /// The address of the shared memory that the system reserves; cooperative groups keep their scratch there.
    pub fn reserved(&mut self) -> u32 {
        if let Some(variable) = self.all.iter().find(|variable| variable.reserved) {
            return variable.address;
        }
        let address = if matches!(self.plan, Some(Plan::Close { .. })) { 0 } else { self.after_the_rest() };
        let name = "reserved shared memory".into();
        self.all.push(SharedVariable { name, address, size: Some(RESERVED_BYTES), reserved: true });
        address
    }

    fn after_the_rest(&self) -> u32 {
        let ends = self.all.iter().filter_map(|variable| Some(variable.address.saturating_add(variable.size?)));
        ends.max().map_or(STATIC_START, |end| (end / GAP + 2).saturating_mul(GAP))
    }
}
