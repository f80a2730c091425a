//! The observer of a launch that is only run.

use machine::{Access, Active, BlockId, Observer, Position, Stretch, WarpId};

use crate::apart::Claims;
use crate::describe::Scene;
use crate::taint::GlobalTaint;

pub(crate) struct Unchecked<'a> {
    pub scene: Scene<'a>,
    /// If its blocks run apart. The journal wants a taint, of which there is none.
    pub claims: Option<(Claims<'a>, GlobalTaint)>,
}

impl Observer for Unchecked<'_> {
    fn block_finished(&mut self, _: BlockId) {
        self.claims.iter_mut().for_each(|(claims, _)| claims.block_finished());
    }

    fn pulse(&mut self, block: u32) -> Result<(), String> {
        self.claims.iter().try_for_each(|(claims, _)| claims.pulse())?;
        self.scene.meter.pulse(self.scene, block)
    }

    #[inline(always)]
    fn passes_over(&mut self, _: WarpId, _: Position, _: &Stretch) -> bool {
        true
    }

    #[inline(always)]
    fn load(&mut self, active: &Active, access: &Access, _: &[u8]) {
        if let Some((claims, _)) = &mut self.claims {
            claims.read(active, access);
        }
    }

    #[inline(always)]
    fn store(&mut self, active: &Active, access: &Access, memory: &[u8]) {
        if let Some((claims, taint)) = &mut self.claims {
            claims.write(active, access, memory, taint);
        }
    }

    fn before_atomic(&mut self, active: &Active, access: &Access, memory: &[u8]) {
        self.store(active, access, memory);
    }
}
