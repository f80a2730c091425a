//! Memory as pages of 64-byte lines, so that a word holds a bit for each byte of a line.

use std::ops::Range;

use machine::Span;

pub(crate) const PAGE_BYTES: usize = 4096;
pub(crate) const PAGE_LINES: usize = PAGE_BYTES / 64;

/// Gives `visit` the index of each 64 bytes that a span reaches, and a bit for each byte of them that it has.
#[inline(always)]
pub(crate) fn for_each_line(Span { bytes, pattern }: &Span, mut visit: impl FnMut(usize, u64)) {
    let (mut line, mut rest) = (bytes.start / 64, u64::MAX << (bytes.start % 64));
    loop {
        let is_last = bytes.end <= (line + 1) * 64;
        visit(line, pattern & if is_last { rest & u64::MAX >> (bytes.end.wrapping_neg() % 64) } else { rest });
        if is_last {
            break;
        }
        (line, rest) = (line + 1, u64::MAX);
    }
}

#[inline(always)]
pub(crate) fn bits(bytes: Range<usize>) -> u64 {
    u64::MAX >> (64 - bytes.len()) << bytes.start
}

/// The runs of set bits.
pub(crate) fn runs(mut line: u64) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = (line != 0).then(|| line.trailing_zeros())?;
        let run = start as usize..(start + (line >> start).trailing_ones()) as usize;
        line &= !bits(run.clone());
        Some(run)
    })
}
