//! Operators that Python computes on the host. Their operands are read, and their results written, as work in a stream.

use std::ffi::c_char;
use std::sync::{LazyLock, Mutex, PoisonError};

use device::Result;
use device::context::Region;
use rustc_hash::FxHashSet;

use crate::foreign::{Ptr, StreamHandle};
use crate::process::context;
use crate::thread::Export;

/// `device.Operand` says what the fields mean.
#[repr(C)]
#[derive(Clone, Copy)]
struct Operand {
    address: u64,
    element_bytes: u64,
    rank: usize,
    axes: Ptr<[i64; 2]>,
    copy: Ptr<u8>,
    undefined: Ptr<u8>,
    cause: u64,
}

impl Operand {
    fn region(&self) -> Result<Region> {
        let axes = self.axes.get_all(self.rank)?.into_iter();
        let element = Region::new(self.address, self.element_bytes);
        Ok(axes.fold(element, |region, [count, stride]| region.by(count as u64, stride)))
    }

    fn count(&self, region: &Region) -> usize {
        (region.bytes() / self.element_bytes) as usize
    }
}

/// Findings name work after the call that issues it, which is now the operator.
fn enter(operator: Ptr<c_char>) -> Result {
    static NAMES: LazyLock<Mutex<FxHashSet<&'static str>>> = LazyLock::new(Mutex::default);
    let operator = operator.text()?;
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let name = names.get(operator.as_str()).copied().unwrap_or_else(|| operator.leak());
    names.insert(name);
    drop(names);
    crate::runtime::enter(Export::named(name));
    Ok(())
}

export! {
    fn warpcheckRead(operator: Ptr<c_char>, stream: StreamHandle, operands: Ptr<Operand>, count: usize, computes: bool) {
        enter(operator)?;
        let mut all = operands.get_all(count)?;
        let regions = all.iter().map(Operand::region).collect::<Result<Vec<_>>>()?;
        let mut context = context()?;
        context.claim(stream.name(), &regions, false)?;
        for (operand, region) in all.iter_mut().zip(&regions) {
            let copy = operand.copy.bytes_mut(region.bytes() as usize)?;
            let flags = operand.undefined.bytes_mut(operand.count(region))?;
            operand.cause = context.fetch(region, copy, flags, computes).map_or(0, |mark| u64::from(mark) + 1);
        }
        operands.set_all(&all)
    }

    fn warpcheckWrite(operator: Ptr<c_char>, stream: StreamHandle, operands: Ptr<Operand>, count: usize) {
        enter(operator)?;
        let all = operands.get_all(count)?;
        let regions = all.iter().map(Operand::region).collect::<Result<Vec<_>>>()?;
        let mut context = context()?;
        context.claim(stream.name(), &regions, true)?;
        for (operand, region) in all.iter().zip(&regions) {
            let flags = operand.undefined.bytes(operand.count(region)).ok();
            let doubt = flags.zip(operand.cause.checked_sub(1)).map(|(flags, mark)| (mark as u32, flags));
            context.deliver(region, operand.copy.bytes(region.bytes() as usize)?, doubt);
        }
        Ok(())
    }
}
