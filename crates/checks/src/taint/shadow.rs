//! Which bytes of one memory are undefined, and why. A page that is all defined, or all unwritten, costs nothing.

use std::ops::Range;

pub(crate) const PAGE_BYTES: usize = 4096;

/// Why a word's undefined bytes are so: the number of a stored taint, or [`NEVER_WRITTEN`].
pub(super) type Mark = u32;

pub(super) const NEVER_WRITTEN: Mark = 0;

#[derive(Clone, Default, PartialEq)]
pub(crate) enum Page {
    #[default]
    Unwritten,
    Defined,
    Mixed(Box<Mixed>),
}

#[derive(Clone, PartialEq)]
pub(crate) struct Mixed {
    /// A bit for each byte, and how many are set.
    undefined: [u64; PAGE_BYTES / 64],
    count: u32,
    /// One for each word; empty while all are [`NEVER_WRITTEN`].
    marks: Vec<Mark>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Shadow {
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
    pub fn page(&self, index: usize) -> &Page {
        self.pages.get(index).unwrap_or(&Page::Unwritten)
    }

    pub fn replace_page(&mut self, index: usize, page: Page) -> Page {
        self.pages.resize_with(self.pages.len().max(index + 1), Page::default);
        self.doubtful_pages += usize::from(page != Page::Defined);
        let old = std::mem::replace(&mut self.pages[index], page);
        self.doubtful_pages -= usize::from(old != Page::Defined);
        old
    }

    #[inline]
    pub fn is_defined(&self, bytes: Range<usize>) -> bool {
        chunks(bytes, PAGE_BYTES).all(|(index, bytes)| match self.page(index) {
            Page::Defined => true,
            Page::Unwritten => false,
            Page::Mixed(page) => chunks(bytes, 64).all(|(word, bytes)| page.undefined[word] & bits(bytes) == 0),
        })
    }

    #[inline]
    pub(super) fn mark_at(&self, byte: usize) -> Option<Mark> {
        match self.page(byte / PAGE_BYTES) {
            Page::Defined => None,
            Page::Unwritten => Some(NEVER_WRITTEN),
            Page::Mixed(page) => (page.undefined[byte % PAGE_BYTES / 64] >> (byte % 64) & 1 != 0)
                .then(|| page.marks.get(byte % PAGE_BYTES / 4).copied().unwrap_or(NEVER_WRITTEN)),
        }
    }

    /// The undefined runs among `bytes`.
    pub(super) fn stretches(&self, bytes: Range<usize>) -> Vec<(Range<usize>, Mark)> {
        let mut stretches: Vec<(Range<usize>, Mark)> = Vec::new();
        let mut add = |run: Range<usize>, mark| match stretches.last_mut() {
            Some((last, same)) if last.end == run.start && *same == mark => last.end = run.end,
            _ => stretches.push((run, mark)),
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
        stretches
    }

    /// Makes `bytes` undefined for the reason that `mark` gives, or defined if there is none.
    #[inline]
    pub(super) fn set(&mut self, bytes: Range<usize>, mark: Option<Mark>) {
        for (index, bytes) in chunks(bytes, PAGE_BYTES) {
            match (self.pages.get_mut(index), mark) {
                (Some(Page::Defined), None) => {}
                (Some(Page::Mixed(page)), _) => {
                    page.set(bytes, mark);
                    if page.count == 0 {
                        self.replace_page(index, Page::Defined);
                    }
                }
                _ => self.set_in_plain_page(index, bytes, mark),
            }
        }
    }

    #[inline(never)]
    fn set_in_plain_page(&mut self, index: usize, bytes: Range<usize>, mark: Option<Mark>) {
        let all = 0..(self.size - index * PAGE_BYTES).min(PAGE_BYTES);
        let page = match mark {
            None if bytes == all => Page::Defined,
            Some(NEVER_WRITTEN) if bytes == all => Page::Unwritten,
            _ => {
                let mut page = Box::new(Mixed { undefined: [0; PAGE_BYTES / 64], count: 0, marks: Vec::new() });
                if *self.page(index) == Page::Unwritten {
                    page.set(all, Some(NEVER_WRITTEN));
                }
                page.set(bytes, mark);
                Page::Mixed(page)
            }
        };
        self.replace_page(index, page);
    }
}

impl Mixed {
    #[inline]
    fn set(&mut self, bytes: Range<usize>, mark: Option<Mark>) {
        if let Some(mark) = mark.filter(|mark| *mark != NEVER_WRITTEN || !self.marks.is_empty()) {
            self.marks.resize(PAGE_BYTES / 4, NEVER_WRITTEN);
            self.marks[bytes.start / 4..bytes.end.div_ceil(4)].fill(mark);
        }
        for (word, bytes) in chunks(bytes, 64) {
            let (word, bits) = (&mut self.undefined[word], bits(bytes));
            if mark.is_some() {
                self.count += (bits & !*word).count_ones();
                *word |= bits;
            } else {
                self.count -= if *word & bits == u64::MAX { 64 } else { (bits & *word).count_ones() };
                *word &= !bits;
            }
        }
    }
}

/// The chunks of `size` bytes that `bytes` touches: each one's index, and which of its bytes.
#[inline(always)]
fn chunks(bytes: Range<usize>, size: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    let end = if bytes.is_empty() { 0 } else { bytes.end.div_ceil(size) };
    (bytes.start / size..end)
        .map(move |index| (index, bytes.start.saturating_sub(index * size)..(bytes.end - index * size).min(size)))
}

#[inline(always)]
fn bits(bytes: Range<usize>) -> u64 {
    u64::MAX >> (64 - bytes.len()) << bytes.start
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shadow_agrees_with_a_flag_for_each_byte() {
        let (size, mut random) = (3 * PAGE_BYTES + 100, fastrand::Rng::with_seed(1));
        let (mut shadow, mut defined) = (Shadow::unwritten(size), vec![false; size]);
        for _ in 0..2000 {
            let mut range = || {
                let (start, longest) =
                    (random.usize(..size).saturating_sub(500), [4, 100, 3 * size][random.usize(..3)]);
                start..size.min(start + random.usize(..longest))
            };
            let (changed, asked) = (range(), range());
            let mark = [None, None, None, Some(NEVER_WRITTEN), Some(7)][random.usize(..5)];
            shadow.set(changed.clone(), mark);
            defined[changed].fill(mark.is_none());
            assert_eq!(shadow.is_defined(asked.clone()), !defined[asked.clone()].contains(&false));
            assert_eq!(shadow.is_all_defined(), !defined.contains(&false));
            let undefined = shadow.stretches(asked.clone()).into_iter().flat_map(|(bytes, _)| bytes);
            assert!(undefined.eq(asked.filter(|byte| !defined[*byte])));
        }
    }
}
