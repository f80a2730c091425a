//! The process that starts an isolated command, answers for its system calls, and then ends as it did.
#![allow(unsafe_code, reason = "the C library's fork, waitpid and fcntl")]

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, io};

use clap::Args;
use libc::c_int;
use rustix::process::{Resource, Rlimit, setrlimit};
use signal_hook::low_level::emulate_default_handler;

use super::filter;
use super::overlay::{Access, Overlay, Target};
use super::rules::{self, Operand, Rule};
use super::tracee::{self, Registers, Tracee};
use crate::error::{Context, Result};

/// How a stop at the end of a system call is told from a signal.
const CALL_ENDED: c_int = libc::SIGTRAP | 0x80;

/// What [`super::Sandbox::command`] asks for.
#[derive(Args)]
pub struct Options {
    /// In nanoseconds since 1970
    #[arg(long)]
    as_of: Option<u64>,
    sandbox: PathBuf,
    socket: PathBuf,
    /// The program, and then its arguments from its name on
    #[arg(last = true, required = true, num_args = 2..)]
    command: Vec<OsString>,
}

struct Supervisor {
    overlay: Overlay,
    socket: PathBuf,
    /// Every thread that the command has had.
    family: HashSet<Tracee>,
    /// The arguments of the calls under way whose paths were bent. Programs count on finding them afterwards.
    bent: HashMap<Tracee, [u64; 6]>,
}

/// What becomes of a call.
enum Decision {
    Proceed,
    /// It goes ahead with these arguments.
    Bend([u64; 6]),
    /// It does nothing, and succeeds.
    Pretend,
}

/// It must be called before any thread is started.
pub fn run(options: Options) -> Result<u8> {
    let status = supervise(options).context(|| "cannot isolate the program".into())?;
    status.signal().inspect(|&signal| _ = emulate_default_handler(signal));
    Ok(status.code().unwrap_or(1) as u8)
}

fn supervise(Options { as_of, sandbox, socket, command }: Options) -> io::Result<ExitStatus> {
    // Unlike 0, a limit of 1 also keeps a crash from the system's collector of core dumps.
    _ = setrlimit(Resource::Core, Rlimit { current: Some(1), maximum: Some(1) });
    let overlay = Overlay::create(&sandbox, as_of.map(|time| UNIX_EPOCH + Duration::from_nanos(time)))?;
    // SAFETY: there is no other thread, so the child has all of our state, and no lock in it is held.
    let first = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => {
            withhold_descriptors().and_then(|()| tracee::submit()).and_then(|()| filter::install())?;
            return Err(Command::new(&command[0]).arg0(&command[1]).args(&command[2..]).exec());
        }
        child => Tracee(child),
    };

    let mut supervisor = Supervisor { overlay, socket, family: HashSet::new(), bent: HashMap::new() };
    loop {
        let (tracee, status) = wait()?;
        if !libc::WIFSTOPPED(status) {
            if tracee == first {
                return Ok(ExitStatus::from_raw(status));
            }
        } else if supervisor.family.insert(tracee) && tracee == first {
            first.follow().and_then(|()| first.resume(0))?;
        } else if let Err(error) = supervisor.answer(tracee, status)
            // A thread may be killed while it is stopped.
            && error.raw_os_error() != Some(libc::ESRCH)
        {
            return Err(error);
        }
    }
}

/// Whoever started warpcheck may have left it files to write to, as with `3> log`.
fn withhold_descriptors() -> io::Result<()> {
    let names = fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    for descriptor in names.filter_map(|name| name.to_str()?.parse().ok()).filter(|&it: &c_int| it > 2) {
        // SAFETY: the flag changes nothing until `execve`.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    Ok(())
}

fn wait() -> io::Result<(Tracee, c_int)> {
    let mut status = 0;
    // SAFETY: the call only fills in `status`.
    match unsafe { libc::waitpid(-1, &mut status, libc::__WALL) } {
        -1 => Err(io::Error::last_os_error()),
        thread => Ok((Tracee(thread), status)),
    }
}

impl Supervisor {
    /// Deals with one stop, and lets the thread go on.
    fn answer(&mut self, tracee: Tracee, status: c_int) -> io::Result<()> {
        match (status >> 16, libc::WSTOPSIG(status)) {
            (libc::PTRACE_EVENT_SECCOMP, _) => return self.begin_call(tracee),
            (libc::PTRACE_EVENT_EXEC, _) => _ = self.bent.remove(&tracee.other_thread()?),
            (1.., _) => _ = self.family.insert(tracee.other_thread()?),
            (_, CALL_ENDED) => {
                let mut registers = tracee.registers()?;
                self.bent.remove(&tracee).inspect(|arguments| registers.set_arguments(*arguments));
                tracee.set_registers(&registers)?;
            }
            // Every new thread begins with this one.
            (_, libc::SIGSTOP) => {}
            (_, signal) => return tracee.resume(signal),
        }
        tracee.resume(0)
    }

    fn begin_call(&mut self, tracee: Tracee) -> io::Result<()> {
        let mut registers = tracee.registers()?;
        match self.decide(tracee, &registers) {
            Ok(Decision::Proceed) => return tracee.resume(0),
            Ok(Decision::Bend(arguments)) => {
                self.bent.insert(tracee, registers.arguments());
                registers.set_arguments(arguments);
                return tracee.set_registers(&registers).and_then(|()| tracee.finish_call());
            }
            Ok(Decision::Pretend) => registers.skip_call(0),
            Err(error) => registers.skip_call(error.raw_os_error().unwrap_or(libc::EIO)),
        }
        tracee.set_registers(&registers).and_then(|()| tracee.resume(0))
    }

    /// An error is the call's own.
    fn decide(&mut self, tracee: Tracee, registers: &Registers) -> io::Result<Decision> {
        const ADDRESS_FAMILY_BYTES: u64 = 2;
        let allow_if = |is_allowed: bool, error| match is_allowed {
            true => Ok(Decision::Proceed),
            false => Err(io::Error::from_raw_os_error(error)),
        };
        match rules::rule(registers.number(), registers.arguments()).unwrap_or(Rule::Allow) {
            Rule::Allow => Ok(Decision::Proceed),
            Rule::Refuse(error) => allow_if(false, error),
            Rule::Paths(operands) => self.bend(tracee, registers, &operands),
            Rule::ChangeOpenFile(descriptor) => self.change_open_file(tracee, descriptor),
            Rule::Connect(address) => {
                let path = tracee.read_text(address.wrapping_add(ADDRESS_FAMILY_BYTES))?;
                allow_if(path == self.socket.as_os_str().as_bytes(), libc::ECONNREFUSED)
            }
            Rule::Reach(process) => allow_if(self.family.contains(&Tracee(process.wrapping_abs())), libc::EPERM),
        }
    }

    /// The new paths go on the thread's stack, below what it uses.
    fn bend(&mut self, tracee: Tracee, registers: &Registers, operands: &[Operand]) -> io::Result<Decision> {
        let mut arguments = registers.arguments();
        let mut free_stack = registers.free_stack();
        for &Operand { index, start, follows, access } in operands {
            let text = if arguments[index] == 0 { Vec::new() } else { tracee.read_text(arguments[index])? };
            // With no path, a call is about its descriptor, or fails.
            match (&text[..], access) {
                ([], Access::Change) if start != libc::AT_FDCWD => return self.change_open_file(tracee, start),
                ([], _) => return Ok(Decision::Proceed),
                _ => {}
            }
            let path = Path::new(OsStr::from_bytes(&text));
            let path = if path.is_absolute() { path.into() } else { tracee.path_of(start)?.join(path) };
            if let Target::Bent(path) = self.overlay.translate(&path, follows, access, &tracee.folder())? {
                free_stack = free_stack.wrapping_sub(path.as_os_str().len() as u64 + 1);
                tracee.write_text(free_stack, path.as_os_str().as_bytes())?;
                arguments[index] = free_stack;
            }
        }
        Ok(if arguments == registers.arguments() { Decision::Proceed } else { Decision::Bend(arguments) })
    }

    /// Even a file that is open only for reading can be given a new mode or time.
    fn change_open_file(&self, tracee: Tracee, descriptor: c_int) -> io::Result<Decision> {
        Ok(if self.overlay.holds(&tracee.path_of(descriptor)?) { Decision::Proceed } else { Decision::Pretend })
    }
}
