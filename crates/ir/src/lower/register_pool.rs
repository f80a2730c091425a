//! Lowers `setmaxnreg`, by which the warps of a block trade registers.

use super::copies::constant;
use super::emitter::Emitter;
use super::operands;
use crate::Handshake;
use crate::modifiers::Modifiers;
use crate::refusal::{Lowered, malformed};

/// A multiprocessor has four register files, each with so many for every lane.
const FILES: u32 = 4;
const REGISTERS_IN_A_FILE: u32 = 512;
/// A thread gets a multiple of this.
const GRANULE: u32 = 8;
const MOST_REGISTERS: u32 = 256;

pub(super) fn resize(code: &mut Emitter, instruction: &ptx::Instruction, modifiers: &mut Modifiers) -> Lowered {
    modifiers.ignore(|name| matches!(name, "inc" | "dec" | "sync" | "aligned" | "u32"));
    let [count] = operands(instruction)?;
    let count = constant(count)?;
    if count > MOST_REGISTERS {
        return malformed(format!("a thread has at most {MOST_REGISTERS} registers"));
    }
    if let Some(at_start) = registers_at_start(code.program.function(code.functions[0])) {
        code.repeat_until_done(|done| Handshake::ResizeRegisters { surplus: count as i32 - at_start as i32, done });
    }
    Ok(())
}

/// The most that ptxas gives each thread. `None` if the directives leave that open; then it ignores the instruction.
fn registers_at_start(kernel: &ptx::Function) -> Option<u32> {
    let directive = |wanted: &str| {
        let (_, sizes) = kernel.directives.iter().find(|(name, _)| name == wanted)?;
        Some(sizes.iter().fold(1, |all: u32, size| all.saturating_mul(*size)))
    };
    if let Some(limit) = directive("maxnreg") {
        return Some(limit.min(MOST_REGISTERS).next_multiple_of(GRANULE));
    }
    let threads = directive("maxntid").or_else(|| directive("reqntid"))?;
    let warps = threads.div_ceil(32).saturating_mul(directive("minnctapersm")?);
    let share = REGISTERS_IN_A_FILE.checked_div(warps.div_ceil(FILES))?;
    Some(share.min(MOST_REGISTERS) / GRANULE * GRANULE)
}
