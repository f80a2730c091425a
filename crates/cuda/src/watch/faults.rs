//! What happens when the program touches a guarded page.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering;

use device::context::{Deed, PAGE_BYTES};
use libc::{REG_EFL, REG_ERR, REG_RAX, REG_RCX, REG_RDI, REG_RIP, REG_RSI, greg_t};

use super::instruction::{self, Effect};
use super::table::{self, Entry, IS_WORKING, Table, Trace, pages_of};

/// Makes the processor trap after one instruction.
const TRAP_FLAG: greg_t = 1 << 8;
/// Of a page fault's error code.
const WRITE: greg_t = 2;

thread_local! {
    /// The pages that are open for this thread's current instruction.
    static OPENED: Cell<[Option<u64>; 4]> = const { Cell::new([None; 4]) };
    /// A fault that no guard explained, and the table's generation then.
    static UNEXPLAINED: Cell<Option<(u64, u64)>> = const { Cell::new(None) };
}

/// Says whether the fault was ours, so that the program can go on.
pub fn on_fault(address: u64, registers: &mut [greg_t]) -> bool {
    let (guard, generation) = table::in_handler(|table| (table.guard_at(address), table.generation));
    let Some(guard) = guard else {
        // Another thread may have lifted the guard since. If not, the instruction faults again.
        return UNEXPLAINED.replace(Some((address, generation))) != Some((address, generation));
    };
    if IS_WORKING.load(Ordering::SeqCst) {
        table::in_handler(|table| table.leave_open(&guard.pages));
        return true;
    }
    let at = registers[REG_RIP as usize] as usize;
    let writes = registers[REG_ERR as usize] & WRITE != 0;
    let page = address / PAGE_BYTES * PAGE_BYTES;
    // An instruction that is fetched from the page would fault without the guard too.
    if (page..page + PAGE_BYTES).contains(&(at as u64)) {
        return false;
    }
    let (trace, function) = Trace::capture(Some(at));
    let effect = instruction::effect(registers, address, writes, function);
    table::in_handler(|table| match effect {
        Effect::Access(bytes, deed) => {
            table.log_access(bytes, deed, trace);
            step(table, page, registers);
        }
        Effect::Lock => {
            table.keep_open_for_futex(page);
            table.log(Entry::TooMany);
        }
        Effect::Repeat { to, from, element_bytes, length } => {
            repeat(table, to, from, element_bytes, registers, trace);
            registers[REG_RIP as usize] += length as greg_t;
        }
    });
    true
}

/// After the one instruction.
pub fn on_step(registers: &mut [greg_t]) {
    registers[REG_EFL as usize] &= !TRAP_FLAG;
    table::in_handler(|table| {
        OPENED.take().into_iter().flatten().for_each(|page| table.close(&(page..page + PAGE_BYTES)))
    });
}

/// Opens the page for one instruction. One that has made too many accesses gets it until the guards are next set.
fn step(table: &mut Table, page: u64, registers: &mut [greg_t]) {
    let pages = page..page + PAGE_BYTES;
    let mut opened = OPENED.get();
    match opened
        .iter_mut()
        .find(|slot| slot.is_none())
        .filter(|_| table.take_step(registers[REG_RIP as usize] as usize))
    {
        Some(slot) => {
            *slot = Some(page);
            OPENED.set(opened);
            table.open(&pages);
            registers[REG_EFL as usize] |= TRAP_FLAG;
        }
        None => {
            table.leave_open(&pages);
            table.log(Entry::TooMany);
        }
    }
}

/// Carries out a repeated instruction, which would otherwise trap for each element.
fn repeat(
    table: &mut Table,
    to: Range<u64>,
    from: Option<u64>,
    element_bytes: usize,
    registers: &mut [greg_t],
    trace: Trace,
) {
    let count = to.end - to.start;
    let sides = [from.map(|from| (from..from.saturating_add(count), Deed::Read)), Some((to.clone(), Deed::Write))];
    for (bytes, deed) in sides.iter().flatten() {
        if table.open(&pages_of(bytes)) {
            table.log_access(bytes.clone(), *deed, trace);
        }
    }
    let element = registers[REG_RAX as usize].to_le_bytes();
    // SAFETY: these are the accesses that the program's instruction was about to make.
    unsafe {
        match from {
            Some(from) => {
                std::arch::asm!("rep movsb", inout("rdi") to.start => _, inout("rsi") from => _, inout("rcx") count => _)
            }
            None if element_bytes == 1 => _ = libc::memset(to.start as _, element[0].into(), count as usize),
            None => {
                (to.step_by(element_bytes)).for_each(|at| (at as *mut u8).copy_from(element.as_ptr(), element_bytes))
            }
        }
    }
    sides.iter().flatten().for_each(|(bytes, _)| table.close(&pages_of(bytes)));
    registers[REG_RDI as usize] += count as greg_t;
    registers[REG_RSI as usize] += from.map_or(0, |_| count as greg_t);
    registers[REG_RCX as usize] = 0;
}
