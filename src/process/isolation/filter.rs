//! The seccomp filter that hands system calls to the supervisor. Were there none, those calls would fail.
#![allow(unsafe_code, reason = "the kernel's prctl")]

use std::io;
use std::mem::offset_of;

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter, sock_fprog};

use super::rules::{self, FIRST_RECENT_CALL};

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;

/// It holds for this process and all that it starts.
pub fn install() -> io::Result<()> {
    let mut program = program();
    let program = sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    // SAFETY: the kernel only reads `program`, which points to `len` instructions.
    let is_installed = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, u64::from(libc::SECCOMP_MODE_FILTER), &raw const program) == 0
    };
    if is_installed { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn program() -> Vec<sock_filter> {
    let instruction = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let answer = |action: u32| instruction(BPF_RET, action, 0, 0);
    let trace_if =
        |test: u32, number: i64| [instruction(BPF_JMP | test, number as u32, 0, 1), answer(libc::SECCOMP_RET_TRACE)];

    // A 32-bit program numbers its calls otherwise.
    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        instruction(BPF_JMP | BPF_JEQ, AUDIT_ARCH_X86_64, 1, 0),
        answer(libc::SECCOMP_RET_KILL_PROCESS),
        load(offset_of!(seccomp_data, nr)),
    ];
    program.extend(trace_if(BPF_JGE, FIRST_RECENT_CALL));
    let watched = (0..FIRST_RECENT_CALL).filter(|&number| rules::rule(number, [0; 6]).is_some());
    program.extend(watched.flat_map(|number| trace_if(BPF_JEQ, number)));
    program.push(answer(libc::SECCOMP_RET_ALLOW));
    program
}
