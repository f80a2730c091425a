//! The pages of global memory that a launch has written, as they were before. With them it can be undone, and done again.

use std::collections::BTreeMap;
use std::ops::Range;

use ir::Pc;
use machine::{Access, AllocationId, Memory, Place};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::grown;
use crate::pages::{PAGE_BYTES, runs};
use crate::taint::{GlobalTaint, Page};

static ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];

#[derive(Clone, Default)]
pub(crate) struct Journal {
    written: WrittenPages,
    pages: Vec<Saved>,
}

/// By allocation, a bit for each page.
#[derive(Clone, Default)]
pub(crate) struct WrittenPages(Vec<Vec<u64>>);

#[derive(Clone)]
pub(crate) struct Saved {
    allocation: AllocationId,
    index: usize,
    /// `None` for zeros, which is what most output starts as.
    bytes: Option<Box<[u8]>>,
    shadow: Page,
    pub first_writer: Pc,
}

/// The first place at which memory is not as expected.
pub(crate) struct Mismatch {
    pub allocation: AllocationId,
    pub offset: usize,
    /// The aligned eight bytes around it: as they are, and as they were expected.
    pub words: [u64; 2],
    /// An instruction that wrote nearby.
    pub writer: Pc,
}

impl WrittenPages {
    /// Adds the pages that hold the first and the last of `bytes`, and gives `visit` the index of each that is new.
    #[inline(always)]
    pub fn add(&mut self, allocation: AllocationId, bytes: Range<usize>, mut visit: impl FnMut(usize)) {
        let is_written = grown(&mut self.0, allocation.0 as usize);
        for index in [bytes.start / PAGE_BYTES, (bytes.end - 1) / PAGE_BYTES] {
            let (word, bit) = (grown(is_written, index / 64), 1 << (index % 64));
            if std::mem::replace(word, *word | bit) & bit == 0 {
                visit(index);
            }
        }
    }
}

impl Saved {
    #[cold]
    pub fn new(
        first_writer: Pc,
        allocation: AllocationId,
        index: usize,
        memory: &[u8],
        taint: &mut GlobalTaint,
    ) -> Saved {
        let shadow = taint.shadow(allocation, memory.len()).page(index).clone();
        Saved { allocation, index, bytes: copy_of(&memory[page(index, memory.len())]), shadow, first_writer }
    }

    /// Puts back the bytes that `lines` has bits for. The others may be the host's, which has gone on meanwhile.
    pub fn restore(&self, memory: &mut Memory, lines: impl Iterator<Item = u64>) {
        let (now, before) = (&mut memory.bytes(self.allocation)[self.index * PAGE_BYTES..], self.bytes.as_deref());
        for (start, line) in (0..).step_by(64).zip(lines) {
            for run in runs(line).map(|run| start + run.start..start + run.end) {
                now[run.clone()].copy_from_slice(&before.unwrap_or(&ZEROS)[run]);
            }
        }
    }
}

impl Journal {
    pub fn of(pages: Vec<Saved>) -> Journal {
        Journal { pages, ..Journal::default() }
    }

    #[inline(always)]
    pub fn before_write(&mut self, writer: Pc, access: &Access, memory: &[u8], taint: &mut GlobalTaint) {
        if let Place::Global(allocation) = access.place {
            self.save(writer, allocation, access, memory, taint);
        }
    }

    #[inline(never)]
    fn save(
        &mut self,
        first_writer: Pc,
        allocation: AllocationId,
        access: &Access,
        memory: &[u8],
        taint: &mut GlobalTaint,
    ) {
        access.for_each_span(|span| {
            let save = |index| self.pages.push(Saved::new(first_writer, allocation, index, memory, taint));
            self.written.add(allocation, span.bytes, save);
        });
    }

    /// Exchanges the saved pages with those in memory.
    pub fn swap(&mut self, memory: &mut Memory, taint: &mut GlobalTaint) {
        for saved in &mut self.pages {
            let all = memory.bytes(saved.allocation);
            let (size, bytes) = (all.len(), page(saved.index, all.len()));
            let old = std::mem::replace(&mut saved.bytes, copy_of(&all[bytes.clone()]));
            all[bytes.clone()].copy_from_slice(old.as_deref().unwrap_or(&ZEROS[..bytes.len()]));
            saved.shadow =
                taint.shadow(saved.allocation, size).replace_page(saved.index, std::mem::take(&mut saved.shadow));
        }
    }

    /// Holds what this journal's launch left in `memory` against what another's did, whose pages are in `expected`.
    /// Returns a digest of the pages that differ, and the first difference.
    pub fn compare(&self, expected: &Journal, memory: &mut Memory) -> Option<(u64, Mismatch)> {
        let all: BTreeMap<_, _> =
            self.pages.iter().chain(&expected.pages).map(|it| ((it.allocation, it.index), it)).collect();
        let (mut digest, mut first) = (0, None);
        for ((allocation, index), saved) in all {
            let all = memory.bytes(allocation);
            let found = &all[page(index, all.len())];
            let wanted = saved.bytes.as_deref().unwrap_or(&ZEROS[..found.len()]);
            if found == wanted {
                continue;
            }
            digest = xxh3_64_with_seed(found, digest ^ (u64::from(allocation.0) << 32 | index as u64));
            first.get_or_insert_with(|| {
                let at = found.iter().zip(wanted).take_while(|(a, b)| a == b).count();
                let word = |bytes: &[u8]| {
                    u64::from_le_bytes(std::array::from_fn(|byte| bytes.get(at / 8 * 8 + byte).copied().unwrap_or(0)))
                };
                Mismatch {
                    allocation,
                    offset: index * PAGE_BYTES + at,
                    words: [word(found), word(wanted)],
                    writer: saved.first_writer,
                }
            });
        }
        Some((digest, first?))
    }
}

fn page(index: usize, size: usize) -> Range<usize> {
    index * PAGE_BYTES..size.min((index + 1) * PAGE_BYTES)
}

fn copy_of(bytes: &[u8]) -> Option<Box<[u8]>> {
    (*bytes != ZEROS[..bytes.len()]).then(|| bytes.into())
}
