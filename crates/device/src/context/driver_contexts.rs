//! What the driver API calls contexts: the primary one, which the runtime uses, and those that a program creates.
//!
//! All share this one [`Context`]. Each owns the memory that was allocated while it was current.

use std::collections::BTreeMap;

use report::Event;

use super::{Call, Context, Handle};
use crate::{Code, Result, require};

pub const PRIMARY_CONTEXT: Handle = Handle(0x100);

/// Which contexts are alive.
#[derive(Default)]
pub(super) struct DriverContexts {
    /// How often the program has retained the primary context.
    retains: u32,
    is_runtime_in_use: bool,
    /// With their flags.
    created: BTreeMap<Handle, u32>,
}

impl DriverContexts {
    fn is_primary_active(&self) -> bool {
        self.retains > 0 || self.is_runtime_in_use
    }

    fn count(&self) -> usize {
        self.created.len() + usize::from(self.is_primary_active())
    }
}

impl Context {
    pub fn is_primary_context_active(&self) -> bool {
        self.driver_contexts.is_primary_active()
    }

    /// The runtime retains it once, and never releases it.
    pub fn use_primary_context_for_runtime(&mut self) {
        if !std::mem::replace(&mut self.driver_contexts.is_runtime_in_use, true) {
            self.note_several_contexts();
        }
    }

    pub fn retain_primary_context(&mut self) -> Handle {
        self.driver_contexts.retains += 1;
        self.note_several_contexts();
        PRIMARY_CONTEXT
    }

    pub fn create_driver_context(&mut self, flags: u32) -> Handle {
        let handle = Handle::fresh();
        self.driver_contexts.created.insert(handle, flags);
        self.note_several_contexts();
        handle
    }

    /// Fails unless `context` is alive.
    pub fn flags_of_context(&mut self, context: Handle) -> Result<&mut u32> {
        match context {
            Handle::NULL => Err(Code::InvalidContext.because("no context is current in this thread")),
            PRIMARY_CONTEXT if self.is_primary_context_active() => Ok(&mut self.preferences.flags),
            _ => Ok(self.driver_contexts.created.get_mut(&context).ok_or(Code::ContextDestroyed)?),
        }
    }

    /// They share a default stream here, and a wait for one is a wait for all.
    fn note_several_contexts(&mut self) {
        if self.driver_contexts.count() > 1 {
            self.findings.send(Event::LeftOut("the order between the work of different contexts".into()));
        }
    }
}

impl Call<'_> {
    pub fn release_primary_context(&mut self) -> Result {
        require(self.is_primary_context_active(), Code::InvalidContext)?;
        self.driver_contexts.retains = self.driver_contexts.retains.saturating_sub(1);
        if self.is_primary_context_active() { Ok(()) } else { self.reset_primary_context() }
    }

    pub fn reset_primary_context(&mut self) -> Result {
        self.clear(PRIMARY_CONTEXT, !self.driver_contexts.created.is_empty())
    }

    pub fn destroy_driver_context(&mut self, context: Handle) -> Result {
        self.driver_contexts.created.remove(&context).ok_or(Code::InvalidContext)?;
        self.clear(context, self.driver_contexts.count() > 0)
    }

    fn clear(&mut self, context: Handle, are_others_alive: bool) -> Result {
        if are_others_alive {
            self.wait_for_device();
            return self.memory.owned_by(context).into_iter().try_for_each(|address| self.free(address, |_| true));
        }
        self.reset();
        Ok(())
    }
}
