//! Work that the host computes on device memory, in the place of a library's kernels.
//!
//! It reads and writes through [`Operands`], so bounds and stream order are checked on exactly its bytes. If it has read
//! undefined bytes, it is run once more as a *trial*, with those bytes poisoned. The results that change are undefined, and
//! the others are not: padding that goes into a product spoils only the rows that it belongs to.

mod operands;
mod region;
mod staged;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use engine::{Mark, OutsideRead};
pub use operands::Operands;
use operands::{Effects, Undefined};
pub use region::Region;
use rustc_hash::FxHashMap;

use super::task::Task;
use super::{Call, Context, Origin, StreamName, Work};
use crate::order::{Access, Manner, Strength};
use crate::{Device, Result};

type Function = dyn Fn(&mut Operands) -> Result + Send + Sync;

/// A function from device memory to device memory. It may be run any number of times.
#[derive(Clone)]
pub struct Computation {
    function: Arc<Function>,
    answer: Arc<OnceLock<Vec<u8>>>,
}

/// The mark for what each place in the program computes from each cause of undefined bytes.
pub(super) type Marks = FxHashMap<(Origin, String, Mark), Mark>;

impl Computation {
    pub fn new(function: impl Fn(&mut Operands) -> Result + Send + Sync + 'static) -> Computation {
        Computation { function: Arc::new(function), answer: Arc::default() }
    }

    fn run(&self, device: &mut Device, origin: &Origin, is_trial: bool) -> (Result, Effects) {
        let mut operands = Operands::new(device, origin, is_trial);
        ((self.function)(&mut operands), operands.effects)
    }
}

impl Call<'_> {
    /// Waits for the stream, as a call must that hands a result to the host. Returns the computation's answer.
    pub fn compute_and_wait(&mut self, stream: StreamName, computation: Computation) -> Result<Vec<u8>> {
        self.require_uncaptured(stream)?;
        let stream = self.resolve(stream);
        let end = self.enqueue(stream, Work::Computation(computation.clone()), None);
        self.wait(&[end]);
        self.check_health()?;
        Ok(computation.answer.get().cloned().unwrap_or_default())
    }

    /// Returns once the computation has run. To the checks, the host has waited for nothing.
    pub fn compute_now(&mut self, stream: StreamName, computation: Computation) -> Result {
        self.require_uncaptured(stream)?;
        let stream = self.resolve(stream);
        let end = self.enqueue(stream, Work::Computation(computation), None);
        self.run_until(&[end]);
        self.check_health()
    }
}

impl Context {
    pub(super) fn compute(&mut self, task: &mut Task, computation: &Computation) -> Result {
        let origin = task.operation.origin.clone();
        let (outcome, effects) = computation.run(&mut self.device, &origin, false);
        let access = |((base, writes), runs): ((u64, bool), Vec<Range<u32>>)| {
            let manner = Manner::new(writes, Strength::Plain);
            Access { base, bytes: runs.into_iter().collect(), manner, position: None }
        };
        self.order_computation(task, effects.touched.into_iter().map(access).collect());
        if let Some(fault) = effects.fault {
            self.findings.add(fault);
        }
        outcome?;

        let trial = effects.undefined.map(|it| (it, computation.run(&mut self.device, &origin, true).1));
        for (index, (region, values)) in effects.writes.iter().enumerate() {
            let doubt = trial.as_ref().and_then(|(undefined, trial)| {
                let others = trial.writes.get(index).map_or(&[][..], |(_, others)| others);
                (others != values).then(|| (self.mark_for(&origin, undefined), others))
            });
            self.device.land(region, values, doubt);
        }
        if let Some((undefined, _)) = trial.filter(|(_, trial)| trial.answer != effects.answer) {
            let mark = self.mark_for(&origin, &undefined);
            self.device.engine.returned_to_host(mark);
        }
        _ = computation.answer.set(effects.answer);
        Ok(())
    }

    fn mark_for(&mut self, origin: &Origin, undefined: &Undefined) -> Mark {
        let Undefined { operand, allocation, offset, mark } = undefined;
        *self.marks.entry((origin.clone(), operand.clone(), *mark)).or_insert_with(|| {
            let read = OutsideRead {
                call: origin.0.call().into(),
                operand: operand.clone(),
                site: origin.site(format!("this reads undefined bytes of {operand}")),
                offset: *offset,
                size: allocation.size,
            };
            self.device.engine.mark_results(read, *mark)
        })
    }
}

impl Device {
    /// Writes packed `values`. The elements that `doubt` has other values for get its mark.
    fn land(&mut self, region: &Region, values: &[u8], doubt: Option<(Mark, &[u8])>) {
        let pieces: Vec<_> = region.runs().flat_map(|run| self.memory.pieces(run)).collect();
        let element = region.element_bytes as usize;
        let mut start = 0;
        for (allocation, bytes) in pieces {
            self.memory.view(allocation.id).write(bytes.start, &values[start..][..bytes.len()]);
            self.engine.written_by_host(allocation, bytes.clone());
            if let Some((mark, others)) = doubt {
                let differs = |offset: &usize| {
                    let first = (start + offset - bytes.start) / element * element;
                    values.get(first..first + element) != others.get(first..first + element)
                };
                let spoilt = bytes.clone().step_by(element).filter(differs);
                self.engine.undefine(allocation, spoilt.map(|offset| offset..bytes.end.min(offset + element)), mark);
                if allocation.host_visible {
                    self.engine.read_by_host(allocation, bytes.clone());
                }
            }
            start += bytes.len();
        }
    }
}
