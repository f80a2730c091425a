//! A warp's local memory. Lanes are interleaved word by word, so the usual access, all at one offset, moves one row.

use ir::Pc;

use super::StackFlow;
use crate::{Access, Row, lanes};

/// The local memory of one warp's lanes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stack {
    pub rows: Vec<Row>,
    /// All since [`Stack::follow`], unless that has outgrown its budget.
    pub flow: Option<Box<StackFlow>>,
}

impl Stack {
    /// What hardware allows a thread.
    pub const MAX_BYTES: u32 = 512 << 10;

    pub fn clear(&mut self) {
        self.rows.clear();
        self.flow = None;
    }

    /// Notes the next so many accesses.
    pub fn follow(&mut self, accesses: u64) {
        self.flow = (accesses > 0).then(|| StackFlow::new(accesses).into());
    }

    #[cold]
    fn note(&mut self, pc: Pc, access: &Access, skip: u32, reads: bool, writes: bool) {
        self.flow.take_if(|flow| !flow.note(pc, access, skip, reads, writes));
    }

    /// Each lane's bytes from `skip` past its offset, to the end of that word.
    #[inline(always)]
    pub fn read(&mut self, pc: Pc, access: &Access, skip: u32) -> Row {
        if self.flow.is_some() {
            self.note(pc, access, skip, true, false);
        }
        if let Some(offset) = access.uniform_offset().filter(|offset| (offset + skip).is_multiple_of(4)) {
            return self.rows.get((offset + skip) as usize / 4).copied().unwrap_or_default();
        }
        let mut row = Row::default();
        for lane in lanes(access.lanes) {
            let offset = access.offsets[lane] + skip;
            row.0[lane] = self.rows.get(offset as usize / 4).map_or(0, |words| words[lane] >> (offset % 4 * 8));
        }
        row
    }

    /// Writes the low `size` bytes of each lane's word.
    #[inline(always)]
    pub fn write(&mut self, pc: Pc, access: &Access, skip: u32, size: u32, words: &Row) {
        if self.flow.is_some() {
            self.note(pc, access, skip, size < 4, true);
        }
        if let Some(offset) = access.uniform_offset().filter(|_| size == 4) {
            return self.row(offset + skip).blend(access.lanes, words);
        }
        for lane in lanes(access.lanes) {
            let offset = access.offsets[lane] + skip;
            let shift = offset % 4 * 8;
            let word = &mut self.row(offset).0[lane];
            let bits = u32::MAX >> (32 - 8 * size) << shift;
            *word = *word & !bits | words[lane] << shift & bits;
        }
    }

    #[inline(always)]
    fn row(&mut self, offset: u32) -> &mut Row {
        let index = offset as usize / 4;
        if index >= self.rows.len() {
            self.rows.resize(index + 1, Row::default());
        }
        &mut self.rows[index]
    }
}
