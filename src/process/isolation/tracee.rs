//! A thread under `ptrace`, while it is stopped: its registers and its memory.
#![allow(unsafe_code, reason = "the C library's ptrace")]

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::{fs, io, mem};

use libc::{c_int, c_uint, pid_t, user_regs_struct};

/// A thread that we trace, by its id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tracee(pub pid_t);

/// A thread's registers at a system call.
#[derive(Clone, Copy)]
pub struct Registers(user_regs_struct);

/// Asks the parent to trace this process, and stops until it does.
pub fn submit() -> io::Result<()> {
    Tracee(0).request(libc::PTRACE_TRACEME, 0)?;
    signal_hook::low_level::raise(libc::SIGSTOP)
}

impl Tracee {
    /// Every thread and process that it starts is traced too, and all are killed if we end.
    pub fn follow(self) -> io::Result<()> {
        let children = libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE;
        let calls = libc::PTRACE_O_TRACESECCOMP | libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACEEXEC;
        self.request(libc::PTRACE_SETOPTIONS, (children | calls | libc::PTRACE_O_EXITKILL) as usize)
    }

    /// Lets it go on, with this signal unless that is 0.
    pub fn resume(self, signal: c_int) -> io::Result<()> {
        self.request(libc::PTRACE_CONT, signal as usize)
    }

    /// Lets it make its call, and stop once more.
    pub fn finish_call(self) -> io::Result<()> {
        self.request(libc::PTRACE_SYSCALL, 0)
    }

    /// The thread that it has just started; or after `execve`, the id that it had before.
    pub fn other_thread(self) -> io::Result<Tracee> {
        let mut id = 0u64;
        self.request(libc::PTRACE_GETEVENTMSG, &raw mut id as usize)?;
        Ok(Tracee(id as pid_t))
    }

    pub fn registers(self) -> io::Result<Registers> {
        // SAFETY: the structure holds only integers.
        let mut registers: user_regs_struct = unsafe { mem::zeroed() };
        self.request(libc::PTRACE_GETREGS, &raw mut registers as usize)?;
        Ok(Registers(registers))
    }

    pub fn set_registers(self, registers: &Registers) -> io::Result<()> {
        self.request(libc::PTRACE_SETREGS, &raw const registers.0 as usize)
    }

    /// The bytes before the next NUL.
    pub fn read_text(self, address: u64) -> io::Result<Vec<u8>> {
        let mut text = vec![0; libc::PATH_MAX as usize];
        // The read ends early where the memory does.
        let count = self.memory()?.read_at(&mut text, address)?;
        let length = text[..count].iter().position(|&byte| byte == 0);
        text.truncate(length.ok_or(io::Error::from_raw_os_error(libc::ENAMETOOLONG))?);
        Ok(text)
    }

    pub fn write_text(self, address: u64, text: &[u8]) -> io::Result<()> {
        self.memory()?.write_all_at(&[text, &[0]].concat(), address)
    }

    /// The path behind one of its descriptors, or its current folder for `AT_FDCWD`.
    pub fn path_of(self, descriptor: c_int) -> io::Result<PathBuf> {
        let name = if descriptor == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{descriptor}") };
        fs::read_link(self.folder().join(name))
    }

    /// What it knows as `/proc/self`.
    pub fn folder(self) -> PathBuf {
        format!("/proc/{}", self.0).into()
    }

    fn memory(self) -> io::Result<File> {
        File::options().read(true).write(true).open(self.folder().join("mem"))
    }

    fn request(self, request: c_uint, data: usize) -> io::Result<()> {
        // SAFETY: where a request takes `data` for a pointer, the methods above give one to a value of its type.
        match unsafe { libc::ptrace(request, self.0, 0usize, data) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

impl Registers {
    pub fn number(&self) -> i64 {
        self.0.orig_rax as i64
    }

    pub fn arguments(&self) -> [u64; 6] {
        let user_regs_struct { rdi, rsi, rdx, r10, r8, r9, .. } = self.0;
        [rdi, rsi, rdx, r10, r8, r9]
    }

    pub fn set_arguments(&mut self, arguments: [u64; 6]) {
        [self.0.rdi, self.0.rsi, self.0.rdx, self.0.r10, self.0.r8, self.0.r9] = arguments;
    }

    /// The stack below this address is not in use.
    pub fn free_stack(&self) -> u64 {
        const RED_ZONE: u64 = 128;
        self.0.rsp.wrapping_sub(RED_ZONE)
    }

    /// Makes the call do nothing, and fail with `error` unless that is 0.
    pub fn skip_call(&mut self, error: c_int) {
        self.0.orig_rax = u64::MAX;
        self.0.rax = -i64::from(error) as u64;
    }
}
