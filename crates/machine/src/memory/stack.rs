//! A warp's local memory. Lanes are interleaved word by word, so the usual access, all at one offset, moves one row.

use crate::{Access, Row, lanes};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stack(Vec<Row>);

impl Stack {
    /// What hardware allows a thread.
    pub const MAX_BYTES: u32 = 512 << 10;

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Each lane's bytes from `skip` past its offset, to the end of that word.
    #[inline(always)]
    pub fn read(&self, access: &Access, skip: u32) -> Row {
        if let Some(offset) = access.uniform_offset().filter(|offset| (offset + skip).is_multiple_of(4)) {
            return self.0.get((offset + skip) as usize / 4).copied().unwrap_or_default();
        }
        let mut row = Row::default();
        for lane in lanes(access.lanes) {
            let offset = access.offsets[lane] + skip;
            row.0[lane] = self.0.get(offset as usize / 4).map_or(0, |words| words[lane] >> (offset % 4 * 8));
        }
        row
    }

    /// Writes the low `size` bytes of each lane's word.
    #[inline(always)]
    pub fn write(&mut self, access: &Access, skip: u32, size: u32, words: &Row) {
        if let Some(offset) = access.uniform_offset().filter(|_| size == 4) {
            return self.row(offset + skip).blend(access.lanes, words);
        }
        for lane in lanes(access.lanes) {
            let offset = access.offsets[lane] + skip;
            let (shift, word) = (offset % 4 * 8, &mut self.row(offset).0[lane]);
            let bits = u32::MAX >> (32 - 8 * size) << shift;
            *word = *word & !bits | words[lane] << shift & bits;
        }
    }

    #[inline(always)]
    fn row(&mut self, offset: u32) -> &mut Row {
        let index = offset as usize / 4;
        if index >= self.0.len() {
            self.0.resize(index + 1, Row::default());
        }
        &mut self.0[index]
    }
}
