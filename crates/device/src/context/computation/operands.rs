//! Device memory, as a computation sees it.

use std::collections::BTreeMap;
use std::ops::Range;

use engine::Mark;
use report::{Finding, Kind, NoVerdict};

use super::Region;
use crate::context::Origin;
use crate::{Allocation, Device, Error, Result, is_device_address};

/// What stands for an undefined byte in a trial. It makes a NaN in every format of floats.
const POISON: u8 = 0xff;

/// What one run of a computation reads, and what it is to write.
pub struct Operands<'a> {
    device: &'a mut Device,
    origin: &'a Origin,
    is_trial: bool,
    pub(super) effects: Effects,
}

/// All that a run has done. Nothing has been written yet.
#[derive(Default)]
pub(super) struct Effects {
    /// The offsets that it has touched, by the allocation's address and by whether it writes them.
    pub touched: BTreeMap<(u64, bool), Vec<Range<u32>>>,
    pub writes: Vec<(Region, Vec<u8>)>,
    pub answer: Vec<u8>,
    /// The first that it has read.
    pub undefined: Option<Undefined>,
    pub fault: Option<Finding>,
}

/// A byte of an operand that has no defined value.
pub(super) struct Undefined {
    pub operand: String,
    pub allocation: Allocation,
    pub offset: usize,
    pub mark: Mark,
}

impl<'a> Operands<'a> {
    pub(super) fn new(device: &'a mut Device, origin: &'a Origin, is_trial: bool) -> Operands<'a> {
        Operands { device, origin, is_trial, effects: Effects::default() }
    }

    /// The elements, packed, as they were before the computation. `operand` is what findings call them.
    pub fn read(&mut self, operand: &str, region: &Region) -> Result<Vec<u8>> {
        let pieces = self.touch(operand, region, false)?;
        let mut values = vec![0; region.bytes() as usize];
        let mut rest = &mut values[..];
        for (allocation, bytes) in pieces {
            let piece = rest.split_off_mut(..bytes.len()).expect("the pieces add up to the region");
            self.device.memory.view(allocation.id).read(bytes.start, piece);
            for (run, mark) in self.device.engine.undefined_runs(allocation, bytes.clone()) {
                let first = || Undefined { operand: operand.into(), allocation, offset: run.start, mark };
                self.effects.undefined.get_or_insert_with(first);
                if self.is_trial {
                    let undefined = &mut piece[run.start - bytes.start..run.end - bytes.start];
                    undefined.fill(if undefined.iter().all(|byte| *byte == POISON) { 0 } else { POISON });
                }
            }
        }
        Ok(values)
    }

    /// The packed `values` land when the computation ends.
    pub fn write(&mut self, operand: &str, region: Region, values: Vec<u8>) -> Result {
        assert_eq!(values.len() as u64, region.bytes(), "the values of {operand} must fill its region");
        self.touch(operand, &region, true)?;
        self.effects.writes.push((region, values));
        Ok(())
    }

    /// Fails as a write would. A size that is wrong must be found before there is room made for its values.
    pub fn check_for_writing(&mut self, operand: &str, region: &Region) -> Result {
        self.check(operand, region, true)
    }

    /// Gives `bytes` to the call that waits for the computation.
    pub fn answer(&mut self, bytes: &[u8]) {
        self.effects.answer.extend(bytes);
    }

    /// Whether this run is only to see what depends on undefined bytes, and must leave no trace.
    pub fn is_trial(&self) -> bool {
        self.is_trial
    }

    /// Whether it has read undefined bytes so far.
    pub fn undefined(&self) -> bool {
        self.effects.undefined.is_some()
    }

    pub(super) fn touch(
        &mut self,
        operand: &str,
        region: &Region,
        writes: bool,
    ) -> Result<Vec<(Allocation, Range<usize>)>> {
        self.check(operand, region, writes)?;
        let pieces: Vec<_> = region.runs().flat_map(|run| self.device.memory.pieces(run)).collect();
        for (allocation, bytes) in &pieces {
            let touched = self.effects.touched.entry((allocation.base, writes)).or_default();
            touched.push(bytes.start as u32..bytes.end as u32);
        }
        Ok(pieces)
    }

    fn check(&mut self, operand: &str, region: &Region, writes: bool) -> Result {
        if region.bytes() == 0 {
            return Ok(());
        }
        let hull = region.hull();
        let hull = u64::try_from(hull.start).ok().zip(u64::try_from(hull.end).ok());
        let fits = hull.is_some_and(|(start, end)| {
            let usable =
                self.device.memory.pieces(start..end).filter(|(allocation, _)| !(writes && allocation.read_only));
            usable.map(|(_, bytes)| bytes.len() as u64).sum::<u64>() == end - start
        });
        if !fits {
            self.effects.fault = Some(self.explain_fault(operand, region, writes));
            return Err(Error::Fault);
        } else if region.bytes() > Allocation::MAX_SIZE {
            let gap = NoVerdict::new(format!("{operand} has {} bytes, past the limit of 4 GiB", region.bytes()));
            return Err(self.origin.blame(gap.with_help("check the program with a smaller input")).into());
        }
        Ok(())
    }

    fn explain_fault(&self, operand: &str, region: &Region, writes: bool) -> Finding {
        let address = region.address();
        let (place, label, help) = match self.device.allocation(address) {
            Some(allocation) if writes && allocation.read_only => (
                "in memory that is read-only",
                format!("{operand} is at offset {}", address - allocation.base),
                "write only to memory that is neither `__constant__` nor registered as read-only",
            ),
            Some(allocation) => {
                let Range { start: base, end } = self.device.memory.extent_of(allocation);
                let [first, last] = [region.hull().start, region.hull().end - 1].map(|byte| byte - i128::from(base));
                (
                    if first < 0 { "before the start of its allocation" } else { "past the end of its allocation" },
                    format!("{operand} takes bytes {first} to {last} of {}", end - base),
                    "check the sizes, leading dimensions and strides against what was allocated",
                )
            }
            None => {
                let place = match address {
                    0 => "through a null pointer",
                    _ if is_device_address(address) => "in memory that is not allocated, or has been freed",
                    _ => "outside all device memory",
                };
                let help = "pass device, managed or pinned memory that stays allocated until the work is done";
                (place, format!("{operand} is in no allocation"), help)
            }
        };
        let message =
            format!("`{}` {} {operand} {place}", self.origin.0.call(), if writes { "writes" } else { "reads" });
        let sites = Vec::from_iter(self.origin.site(label.clone()));
        let notes = Vec::from_iter(sites.is_empty().then_some(label));
        Finding { notes, help: Some(help.into()), ..Finding::new(Kind::OutOfBounds, String::new(), message, sites) }
    }
}
