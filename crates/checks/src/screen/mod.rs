//! A quick proof that the blocks which gangs run have no race, and read nothing undefined. It explains nothing: where
//! the proof fails it doubts, and the launch goes to the plain step and the full checks.
//!
//! **Method.** Accesses are only written to a `log`, a few words for a whole gang's. Those to `shared` memory are judged
//! at the next barrier, and those to `global` memory at the block's end, by replaying the log on `stamps`. Most blocks
//! have the log that an earlier one had, and then its verdict stands. Between blocks, `marks` show who touched what.
//!
//! **What it doubts needlessly.** Order that comes from anything but a barrier for the whole block or a `__syncwarp` for
//! the whole warp, and any read of undefined bytes, even if the value is then dropped.

mod definedness;
mod footprints;
mod global;
mod log;
mod marks;
mod shared;
mod stamps;

use definedness::Definedness;
use global::GlobalScreen;
use ir::{Copies, Kernel, Op, Space};
use log::ShapeRows;
use machine::{Doubt, GangAccess, Interest, Launch, MemoryObject, Usage};
pub use marks::{Marks, Plane};
use shared::SharedScreen;

use crate::{GlobalTaint, Writable};

/// Screens the blocks that one thread runs, one after another.
pub struct Screen<'a> {
    writable: &'a Writable,
    shapes: ShapeRows,
    shared: SharedScreen,
    global: GlobalScreen,
    definedness: Option<Definedness<'a>>,
}

impl<'a> Screen<'a> {
    /// With no `taint`, all global memory counts as defined. If atomics are `deferred`, a block cannot see its own.
    pub fn new(
        kernel: &Kernel,
        launch: &Launch,
        writable: &'a Writable,
        taint: Option<&'a GlobalTaint>,
        are_atomics_deferred: bool,
    ) -> Screen<'a> {
        Screen {
            writable,
            shapes: ShapeRows::default(),
            shared: SharedScreen::new(kernel, launch, least_write(kernel, Space::Shared).min(4).ilog2()),
            global: GlobalScreen::new(least_write(kernel, Space::Global).ilog2(), are_atomics_deferred),
            definedness: taint.map(Definedness::new),
        }
    }

    #[inline]
    pub fn access(&mut self, access: &GangAccess) -> Result<Interest, Doubt> {
        match access.object {
            MemoryObject::Shared(variable) => {
                self.shapes.remember(access);
                self.shared.access(variable, access, &self.shapes)?;
            }
            MemoryObject::Global(allocation) => {
                let definedness = self.definedness.as_mut().filter(|_| access.usage != Usage::Store);
                let mut doubtful = definedness.filter(|it| !it.is_all_defined(allocation));
                if let Some(definedness) = &mut doubtful {
                    definedness.read(allocation, access, &self.global, &self.shapes)?;
                }
                if self.writable.contains(allocation) {
                    self.shapes.remember(access);
                    self.global.access(allocation, access)?;
                } else if access.usage != Usage::Load {
                    return Err(Doubt::Other("a write far out of bounds"));
                } else if doubtful.is_none() {
                    return Ok(Interest::Spent);
                }
            }
            MemoryObject::Local | MemoryObject::Arguments => {}
        }
        Ok(Interest::Lasting)
    }

    pub fn warps_synchronised(&mut self, warps: u32) {
        self.shared.log.add_meeting(warps);
        self.global.log.add_meeting(warps);
    }

    pub fn copies(&mut self, first_warp: u32, copies: Copies) -> Result<(), Doubt> {
        self.shared.copies(first_warp, copies)
    }

    pub fn block_synchronised(&mut self) -> Result<(), Doubt> {
        self.global.log.add_barrier();
        self.shared.end_interval(&self.shapes)
    }

    pub fn block_finished(&mut self) -> Result<(), Doubt> {
        self.definedness.iter_mut().for_each(Definedness::end_block);
        self.shared.end_block(&self.shapes)?;
        self.global.end_block(&self.shapes)
    }

    /// What its blocks have touched, an unfinished one included.
    pub fn into_marks(self) -> Marks {
        self.global.into_marks(&self.shapes)
    }
}

/// No two threads can race on a part of so many bytes without racing on all of them.
fn least_write(kernel: &Kernel, space: Space) -> u32 {
    let sizes = kernel.code.iter().filter_map(|instruction| match &instruction.op {
        op if op.address().is_none_or(|address| address.space != space && address.space != Space::Generic) => None,
        Op::Store(store) => Some(store.bytes()),
        Op::Atomic(atomic) => Some(atomic.ty.bytes()),
        _ => None,
    });
    sizes.fold(16, u32::min)
}
