//! A superblock need not be watched if its warp has no taint, and all that it reads is defined.

use machine::{FixedAccess, MemoryObject, Span, Superblock, WarpId};

use super::Taint;
use crate::pages::grown;

/// Bytes of a shared variable that a superblock reads or writes.
pub(super) struct Touch {
    writes: bool,
    variable: usize,
    span: Span,
}

impl Taint<'_> {
    /// If so, what it writes counts as defined from now on.
    #[inline(always)]
    pub fn accepts_superblock(&mut self, warp: WarpId, superblock: &Superblock) -> bool {
        if self.is_in_play() && self.existing(warp).is_some() {
            return false;
        } else if superblock.accesses.is_empty() {
            return true;
        }
        let shadows = &mut self.blocks[warp.block.slot as usize].shared;
        if shadows.iter().all(|shadow| shadow.is_all_defined()) {
            return true;
        }
        let touches =
            grown(&mut self.superblocks, superblock.id as usize).get_or_insert_with(|| touches_of(superblock));
        for Touch { writes, variable, span } in touches {
            match &mut shadows[*variable] {
                shadow if shadow.is_all_defined() => {}
                shadow if *writes => shadow.define(span),
                shadow if shadow.is_defined(span) => {}
                _ => return false,
            }
        }
        true
    }
}

/// The reads come first.
#[cold]
fn touches_of(superblock: &Superblock) -> Vec<Touch> {
    let mut all = Vec::new();
    for FixedAccess { writes, access, .. } in &superblock.accesses {
        let MemoryObject::Shared(variable) = access.object else { unreachable!("only these are fixed") };
        access.for_each_span(|span| all.push(Touch { writes: *writes, variable: variable as usize, span }));
    }
    all.sort_by_key(|touch| (touch.writes, touch.variable, touch.span.bytes.start));
    all.dedup_by(|next, last| {
        let are_alike = (next.writes, next.variable) == (last.writes, last.variable);
        are_alike
            && next.span.pattern & last.span.pattern == u64::MAX
            && next.span.bytes.start <= last.span.bytes.end
            && {
                last.span.bytes.end = last.span.bytes.end.max(next.span.bytes.end);
                true
            }
    });
    all
}
