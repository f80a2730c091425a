//! The nvcc flags that give a module the opt-in.

use std::collections::BTreeSet;

use fatbin::Kind;

use crate::driver::VOLTA;
use crate::{Code, Gpu};

const MAXWELL: u32 = 50;
const PASCAL: u32 = 60;
const AMPERE: u32 = 80;

/// Keeps machine code for every architecture that had some, adds it for `gpus`, and leaves no newer PTX.
pub(crate) fn flags(entries: &[Code], gpus: &[Gpu]) -> Vec<String> {
    // No toolkit of today compiles both for Ampere and for anything before Maxwell.
    let oldest = if gpus.iter().any(|gpu| gpu.0 >= AMPERE) { MAXWELL } else { 0 };
    let entries: Vec<&Code> = entries.iter().filter(|code| code.stored.arch >= oldest).collect();
    let source =
        entries.iter().filter(|code| code.opts_in()).filter_map(|code| code.virtual_arch).max().unwrap_or(PASCAL);
    let cubins = entries.iter().filter(|code| code.stored.kind == Kind::Cubin).map(|code| code.stored.arch);
    let machines: BTreeSet<u32> = cubins.chain(gpus.iter().map(|gpu| gpu.0)).collect();
    let old_ptx = entries.iter().filter(|code| code.is_ptx()).map(|code| code.stored.arch).filter(|&arch| arch < VOLTA);
    let ptx: BTreeSet<u32> = old_ptx.chain([source]).collect();

    let machine = |arch: u32| {
        let from = if arch < VOLTA { arch } else { source };
        format!("-gencode=arch=compute_{from},code=sm_{arch}")
    };
    let portable = |arch| format!("-gencode=arch=compute_{arch},code=compute_{arch}");
    machines.into_iter().map(machine).chain(ptx.into_iter().map(portable)).collect()
}
