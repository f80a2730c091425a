//! Which bytes of one memory are undefined, and why. A page that is all defined, or all unwritten, costs nothing.

use std::ops::Range;

use machine::Span;

use crate::pages::{PAGE_BYTES, PAGE_LINES, bits, for_each_line, grown};

/// Why a word's undefined bytes are so: the number of a stored taint, or 0 if nothing has written them.
pub type Mark = u32;

pub(super) const NEVER_WRITTEN: Mark = 0;

/// The definedness of 4 KiB.
#[derive(Clone, Default, PartialEq)]
pub(super) enum Page {
    #[default]
    Unwritten,
    Defined,
    Mixed(Box<Mixed>),
}

/// A page with both defined and undefined bytes.
#[derive(Clone, PartialEq)]
pub(super) struct Mixed {
    /// A bit for each byte, and how many of these words have any. A small object has few, as there may be millions.
    undefined: Box<[u64]>,
    count: u32,
    /// One for each word; empty while all are [`NEVER_WRITTEN`].
    marks: Vec<Mark>,
}

/// The definedness of one memory object.
#[derive(Clone, Default, PartialEq)]
pub struct Shadow {
    size: usize,
    /// Those past the end are unwritten.
    pages: Vec<Page>,
    doubtful_pages: usize,
}

impl Shadow {
    pub fn unwritten(size: usize) -> Shadow {
        Shadow { size, pages: Vec::new(), doubtful_pages: size.div_ceil(PAGE_BYTES) }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    #[inline(always)]
    pub fn is_all_defined(&self) -> bool {
        self.doubtful_pages == 0
    }

    #[inline]
    pub(super) fn page(&self, index: usize) -> &Page {
        self.pages.get(index).unwrap_or(&Page::Unwritten)
    }

    pub(super) fn replace_page(&mut self, index: usize, page: Page) -> Page {
        self.doubtful_pages += usize::from(!matches!(page, Page::Defined));
        let old = std::mem::replace(grown(&mut self.pages, index), page);
        self.doubtful_pages -= usize::from(!matches!(old, Page::Defined));
        old
    }

    #[inline(always)]
    pub fn is_defined(&self, span: &Span) -> bool {
        let mut undefined = 0;
        for_each_line(
            span,
            #[inline(always)]
            |line, bytes| {
                undefined |= match self.page(line / PAGE_LINES) {
                    Page::Defined => 0,
                    Page::Unwritten => bytes,
                    Page::Mixed(page) => bytes & page.undefined_in(line % PAGE_LINES),
                }
            },
        );
        undefined == 0
    }

    /// For what one access writes. [`Shadow::set`] is faster for whole pages.
    #[inline(always)]
    pub fn define(&mut self, span: &Span) {
        for_each_line(
            span,
            #[inline(always)]
            |line, bytes| {
                let page = match self.pages.get_mut(line / PAGE_LINES) {
                    Some(Page::Defined) => return,
                    Some(Page::Mixed(page)) => page,
                    _ => self.mix(line / PAGE_LINES),
                };
                page.change(line % PAGE_LINES, |undefined| undefined & !bytes);
                if page.count == 0 {
                    self.replace_page(line / PAGE_LINES, Page::Defined);
                }
            },
        );
    }

    #[inline]
    pub(super) fn mark_at(&self, byte: usize) -> Option<Mark> {
        match self.page(byte / PAGE_BYTES) {
            Page::Defined => None,
            Page::Unwritten => Some(NEVER_WRITTEN),
            Page::Mixed(page) => (page.undefined_in(byte % PAGE_BYTES / 64) >> (byte % 64) & 1 != 0)
                .then(|| page.marks.get(byte % PAGE_BYTES / 4).copied().unwrap_or(NEVER_WRITTEN)),
        }
    }

    pub(super) fn undefined_runs(&self, bytes: Range<usize>) -> Vec<(Range<usize>, Mark)> {
        let mut runs: Vec<(Range<usize>, Mark)> = Vec::new();
        let mut add = |run: Range<usize>, mark| match runs.last_mut() {
            Some((last, same)) if last.end == run.start && *same == mark => last.end = run.end,
            _ => runs.push((run, mark)),
        };
        for (index, bytes) in chunks(bytes, PAGE_BYTES).filter(|_| !self.is_all_defined()) {
            let bytes = index * PAGE_BYTES + bytes.start..index * PAGE_BYTES + bytes.end;
            match self.page(index) {
                Page::Defined => {}
                Page::Unwritten => add(bytes, NEVER_WRITTEN),
                Page::Mixed(_) => bytes
                    .filter_map(|byte| Some((byte, self.mark_at(byte)?)))
                    .for_each(|(byte, mark)| add(byte..byte + 1, mark)),
            }
        }
        runs
    }

    /// Makes `bytes` undefined for the reason that `mark` gives, or defined if there is none.
    pub(super) fn set(&mut self, bytes: Range<usize>, mark: Option<Mark>) {
        for (index, bytes) in chunks(bytes, PAGE_BYTES) {
            let page = match (self.page(index), mark) {
                (Page::Defined, None) => continue,
                (_, None) if bytes.len() == self.page_bytes(index) => Page::Defined,
                (_, Some(NEVER_WRITTEN)) if bytes.len() == self.page_bytes(index) => Page::Unwritten,
                _ => match self.mix(index).set(bytes, mark) {
                    0 => Page::Defined,
                    _ => continue,
                },
            };
            self.replace_page(index, page);
        }
    }

    /// Makes all of it unwritten again.
    pub fn reset(&mut self) {
        self.pages.clear();
        self.doubtful_pages = self.size.div_ceil(PAGE_BYTES);
    }

    fn page_bytes(&self, index: usize) -> usize {
        (self.size - index * PAGE_BYTES).min(PAGE_BYTES)
    }

    /// The page, in the form that can be changed.
    #[inline(never)]
    fn mix(&mut self, index: usize) -> &mut Mixed {
        if !matches!(self.page(index), Page::Mixed(_)) {
            let unwritten = if matches!(self.page(index), Page::Unwritten) { self.page_bytes(index) } else { 0 };
            let undefined = vec![0; self.page_bytes(index).div_ceil(64)].into();
            let mut page = Box::new(Mixed { undefined, count: unwritten.div_ceil(64) as u32, marks: Vec::new() });
            page.undefined[..unwritten / 64].fill(u64::MAX);
            if unwritten % 64 != 0 {
                page.undefined[unwritten / 64] = bits(0..unwritten % 64);
            }
            self.replace_page(index, Page::Mixed(page));
        }
        let Page::Mixed(page) = &mut self.pages[index] else { unreachable!("it has just been made so") };
        page
    }
}

impl Mixed {
    /// Returns the count.
    fn set(&mut self, bytes: Range<usize>, mark: Option<Mark>) -> u32 {
        if let Some(mark) = mark.filter(|mark| *mark != NEVER_WRITTEN || !self.marks.is_empty()) {
            self.marks.resize(self.undefined.len() * 16, NEVER_WRITTEN);
            self.marks[bytes.start / 4..bytes.end.div_ceil(4)].fill(mark);
        }
        for (line, bytes) in chunks(bytes, 64) {
            self.change(
                line,
                |undefined| if mark.is_some() { undefined | bits(bytes) } else { undefined & !bits(bytes) },
            );
        }
        self.count
    }

    #[inline(always)]
    fn change(&mut self, line: usize, to: impl FnOnce(u64) -> u64) {
        let Some(word) = self.undefined.get_mut(line) else { return };
        let old = *word;
        *word = to(old);
        self.count = self.count + u32::from(*word != 0) - u32::from(old != 0);
    }

    #[inline(always)]
    fn undefined_in(&self, line: usize) -> u64 {
        self.undefined.get(line).copied().unwrap_or(0)
    }
}

/// The chunks of `size` bytes that `bytes` touches: each one's index, and which of its bytes.
#[inline(always)]
fn chunks(bytes: Range<usize>, size: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    let end = if bytes.is_empty() { 0 } else { bytes.end.div_ceil(size) };
    (bytes.start / size..end)
        .map(move |index| (index, bytes.start.saturating_sub(index * size)..(bytes.end - index * size).min(size)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shadow_agrees_with_a_flag_for_each_byte() {
        let size = 3 * PAGE_BYTES + 100;
        let mut random = fastrand::Rng::with_seed(1);
        let mut shadow = Shadow::unwritten(size);
        let mut defined = vec![false; size];
        for _ in 0..2000 {
            let mut range = || {
                let start = random.usize(..size).saturating_sub(500);
                let longest = [4, 100, 3 * size][random.usize(..3)];
                start..size.min(start + random.usize(1..longest))
            };
            let changed = range();
            let asked = range();
            let mark = [None, None, None, Some(NEVER_WRITTEN), Some(7)][random.usize(..5)];
            match mark {
                None if random.bool() => shadow.define(&Span::solid(changed.clone())),
                _ => shadow.set(changed.clone(), mark),
            }
            defined[changed].fill(mark.is_none());
            assert_eq!(shadow.is_defined(&Span::solid(asked.clone())), !defined[asked.clone()].contains(&false));
            assert_eq!(shadow.is_all_defined(), !defined.contains(&false));
            let undefined = shadow.undefined_runs(asked.clone()).into_iter().flat_map(|(bytes, _)| bytes);
            assert!(undefined.eq(asked.filter(|byte| !defined[*byte])));
        }
    }
}
