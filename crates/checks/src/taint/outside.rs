//! Undefined values that are computed outside any kernel, by a library's call.
//!
//! Such a value's mark and its origin are one number, which has [`OUTSIDE`] set.

use std::ops::Range;
use std::sync::Arc;

use machine::{Allocation, Position};
use report::{Kind, Site};

use super::GlobalTaint;
use super::global::Stored;
use super::registers::{COMPUTED, FLAGS};
use super::shadow::Mark;
use crate::findings::{Draft, Findings};

const OUTSIDE: u32 = 1 << 27;

/// A call that has read undefined bytes.
pub struct OutsideRead {
    pub call: String,
    pub operand: String,
    pub site: Option<Site>,
    /// The first such byte, and the size of its allocation.
    pub offset: usize,
    pub size: u64,
}

/// Where the results of one such read come from.
pub(super) struct OutsideOrigin {
    read: OutsideRead,
    /// The kernel's code that made the bytes undefined, if they were written at all.
    source: Option<Site>,
}

impl GlobalTaint {
    pub fn undefined_runs(&mut self, allocation: Allocation, bytes: Range<usize>) -> Vec<(Range<usize>, Mark)> {
        self.shadow_of(allocation).undefined_runs(bytes)
    }

    /// The mark for what is computed from bytes that have `input`. In a chain of calls, the first is to blame.
    pub fn mark_results(&mut self, read: OutsideRead, input: Mark) -> Mark {
        if input & OUTSIDE != 0 {
            return input;
        }
        let source = self.stored(input).and_then(|stored| self.site_of_origin(stored.origin));
        self.outside.push(Arc::new(OutsideOrigin { read, source }));
        OUTSIDE | (self.outside.len() as u32 - 1)
    }

    pub fn undefine(&mut self, allocation: Allocation, runs: impl Iterator<Item = Range<usize>>, mark: Mark) {
        let shadow = self.shadow_of(allocation);
        runs.for_each(|bytes| shadow.set(bytes, Some(mark)));
    }

    /// Reports that a value with this mark or origin has reached the host. Says whether it is one of these.
    pub fn outside_reaches_host(&self, number: u32, findings: &mut Findings) -> bool {
        self.outside_origin(number).map(|origin| findings.add(origin.draft(String::new(), None))).is_some()
    }

    pub(super) fn outside_origin(&self, number: u32) -> Option<&OutsideOrigin> {
        (number & OUTSIDE != 0).then(|| &*self.outside[(number & !(FLAGS | OUTSIDE)) as usize])
    }
}

impl Stored {
    pub(super) fn outside(mark: Mark) -> Option<Stored> {
        (mark & OUTSIDE != 0).then(|| Stored { position: Position::default(), origin: mark | COMPUTED, bits: u32::MAX })
    }
}

impl OutsideOrigin {
    /// With no `usage` in a kernel, the value has reached the host.
    pub fn draft(&self, kernel: String, usage: Option<Site>) -> Draft {
        let OutsideRead { call, operand, site, offset, size } = &self.read;
        let fate = if usage.is_some() { "is used" } else { "reaches the host" };
        let message = format!("a value that `{call}` computes from undefined bytes of {operand} {fate}");
        let sites = [site.clone(), self.source.clone(), usage].into_iter().flatten().collect();
        let state = if self.source.is_some() { "holds an undefined value" } else { "nothing has written" };
        let mut draft = Draft::new(Kind::UninitializedRead, kernel, message, sites)
            .note(format!("the first is byte {offset} of an allocation of {size} bytes, which {state}"))
            .help(
                "write these bytes first, or keep the call to the part that was written; a `beta` of 0 leaves C unread",
            );
        draft.subject = format!("{operand} of `{call}`");
        draft
    }
}
