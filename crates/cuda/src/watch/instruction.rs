//! Which bytes an interrupted x86-64 instruction touches. A fault tells only the first.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;

use device::context::Deed;
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use libc::greg_t;

use super::polling::is_polling;

const MAX_INSTRUCTION_BYTES: usize = 15;
/// glibc's `memmove` may jump into a variant of itself that starts up to so many bytes after it.
const MEMMOVE_REACH: usize = 256;
const DIRECTION_FLAG: greg_t = 1 << 10;
/// A signal's context numbers the registers otherwise than instructions do.
const REGISTERS: [c_int; 16] = {
    use libc::*;
    [
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9, REG_R10, REG_R11,
        REG_R12, REG_R13, REG_R14, REG_R15,
    ]
};

static C_LIBRARY: OnceLock<Range<usize>> = OnceLock::new();

/// What an instruction does to memory.
pub enum Effect {
    Access(Range<u64>, Deed),
    /// An atomic update within the C library, which may go on to wait on that word.
    Lock,
    /// A `rep movs` or a `rep stos`: its destination, and its source or the element that it repeats.
    Repeat {
        to: Range<u64>,
        from: Option<u64>,
        element_bytes: usize,
        length: usize,
    },
}

/// Does what a signal's handler must not: builds the decoder's tables, and finds the C library.
pub fn prepare() {
    _ = Decoder::new(64, &[0x90], DecoderOptions::NONE).decode();
    // SAFETY: the callback takes no data.
    unsafe { libc::dl_iterate_phdr(Some(find_c_library), std::ptr::null_mut()) };
}

unsafe extern "C" fn find_c_library(object: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
    // SAFETY: the loader describes an object that stays mapped during this call.
    let (base, segments) =
        unsafe { ((*object).dlpi_addr, std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into())) };
    let extent = |segment: &libc::Elf64_Phdr| {
        (base + segment.p_vaddr) as usize..(base + segment.p_vaddr + segment.p_memsz) as usize
    };
    let known = (libc::gnu_get_libc_version as *const ()).addr();
    let code =
        segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD).map(extent).find(|it| it.contains(&known));
    code.map_or(0, |code| C_LIBRARY.set(code).is_ok().into())
}

/// `address` is the one that faulted, and `function` the start of the function that holds the instruction.
pub fn effect(registers: &[greg_t], address: u64, writes: bool, function: usize) -> Effect {
    let at = registers[libc::REG_RIP as usize] as usize;
    let instruction = decode(at);
    let value = |register: c_int| registers[register as usize] as u64;
    let size = instruction.memory_size().size();
    let is_in_c_library = C_LIBRARY.get().is_some_and(|code| code.contains(&at));
    let copies = matches!(instruction.op1_kind(), OpKind::MemorySegRSI);
    if instruction.has_rep_prefix()
        && instruction.op0_kind() == OpKind::MemoryESRDI
        && registers[libc::REG_EFL as usize] & DIRECTION_FLAG == 0
    {
        let start = value(libc::REG_RDI);
        let to = start..start.saturating_add(value(libc::REG_RCX).saturating_mul(size as u64));
        let from = copies.then(|| value(libc::REG_RSI));
        return Effect::Repeat { to, from, element_bytes: size, length: instruction.len() };
    } else if is_in_c_library && (instruction.has_lock_prefix() || instruction.mnemonic() == Mnemonic::Xchg) {
        return Effect::Lock;
    }
    // The C library's searches and comparisons read whole vectors, past the end of what they are given.
    let reads_ahead =
        is_in_c_library && !writes && function.wrapping_sub((libc::memmove as *const ()).addr()) > MEMMOVE_REACH;
    let start = (0..instruction.op_count()).find(|&operand| instruction.op_kind(operand) == OpKind::Memory).and_then(
        |operand| {
            instruction.virtual_address(operand, 0, |register, _, _| match register {
                Register::ES | Register::CS | Register::SS | Register::DS => Some(0),
                _ if register.is_gpr() => Some(value(REGISTERS[register.full_register().number()])),
                _ => None,
            })
        },
    );
    let whole = start.map(|start| start..start + size as u64).filter(|bytes| bytes.contains(&address));
    let deed = match writes {
        true => Deed::Write,
        false if is_polling(&instruction) => Deed::Poll,
        false => Deed::Read,
    };
    Effect::Access(whole.filter(|_| !reads_ahead && !is_masked(&instruction)).unwrap_or(address..address + 1), deed)
}

pub fn decode(at: usize) -> Instruction {
    let decode = |length| {
        // SAFETY: the program runs the instruction or may go on to it, and the next page is read only if it reaches there.
        Decoder::with_ip(
            64,
            unsafe { std::slice::from_raw_parts(at as *const u8, length) },
            at as u64,
            DecoderOptions::NONE,
        )
        .decode()
    };
    let in_page = ((at | 4095) + 1 - at).min(MAX_INSTRUCTION_BYTES);
    Some(decode(in_page))
        .filter(|instruction| !instruction.is_invalid())
        .unwrap_or_else(|| decode(MAX_INSTRUCTION_BYTES))
}

fn is_masked(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    instruction.op_mask() != Register::None
        || matches!(instruction.mnemonic(), Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq)
}
