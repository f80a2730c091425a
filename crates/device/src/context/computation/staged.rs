//! For a computation that cannot be a function of ours, because Python makes it. Its caller first claims the operands,
//! which puts the accesses in their stream, and then moves the bytes itself.

use engine::Mark;

use super::operands::Undefined;
use super::{Computation, Region};
use crate::Result;
use crate::context::{Call, StreamName};

const OPERAND: &str = "a tensor";

impl Call<'_> {
    /// Returns once it is the turn of these accesses. Their bounds and their order have been checked by then.
    pub fn claim(&mut self, stream: StreamName, regions: &[Region], writes: bool) -> Result {
        let regions = regions.to_vec();
        let touch = move |operands: &mut super::Operands| {
            regions.iter().try_for_each(|region| operands.touch(OPERAND, region, writes).map(drop))
        };
        self.compute_now(stream, Computation::new(touch))
    }

    /// Packs the elements into `values`. If any is undefined, sets a flag for each that is, and returns the mark for what
    /// depends on them. That blames the current call if it `computes`, and does not only move them.
    pub fn fetch(&mut self, region: &Region, values: &mut [u8], flags: &mut [u8], computes: bool) -> Option<Mark> {
        let pieces: Vec<_> = region.runs().flat_map(|run| self.device.memory.pieces(run)).collect();
        let element = region.element_bytes as usize;
        let mut first: Option<Undefined> = None;
        let mut start = 0;
        for (allocation, bytes) in pieces {
            self.device.memory.view(allocation.id).read(bytes.start, &mut values[start..][..bytes.len()]);
            for (run, mark) in self.device.engine.undefined_runs(allocation, bytes.clone()) {
                if first.is_none() {
                    flags.fill(0);
                    first = Some(Undefined { operand: OPERAND.into(), allocation, offset: run.start, mark });
                }
                let [from, to] = [run.start, run.end].map(|offset| start + offset - bytes.start);
                flags[from / element..to.div_ceil(element)].fill(1);
            }
            start += bytes.len();
        }
        let origin = self.origin();
        first.map(|undefined| if computes { self.mark_for(&origin, &undefined) } else { undefined.mark })
    }

    /// Writes packed `values`. The elements that `doubt` has a flag for get its mark.
    pub fn deliver(&mut self, region: &Region, values: &[u8], doubt: Option<(Mark, &[u8])>) {
        let element = region.element_bytes as usize;
        let spoilt = doubt.map(|(mark, flags)| {
            let flags = flags.iter().flat_map(|flag| std::iter::repeat_n(flag, element));
            (mark, Vec::from_iter(values.iter().zip(flags).map(|(byte, flag)| byte ^ flag)))
        });
        self.device.land(region, values, spoilt.as_ref().map(|(mark, others)| (*mark, &others[..])));
    }
}
